//! The operator's API: what `pgleash agent` does, for programs that start agents.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::Response;
use pgleash_engine::{Act, ActError, ActOutcome, Actor, Visitor};
use pgleash_tools::ToolError;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::door::Hall;
use crate::login::segment;
use crate::reply::{self, Failed};

pub(crate) const DOOR: &str = "operator";

pub(crate) async fn list(
    State(hall): State<Arc<Hall>>,
    request: Parts,
) -> Result<Response, Failed> {
    hall.log_in_operator(&request, DOOR).await?;
    let agents = hall.engine.with_registrar(|registrar, _| Ok(registrar.list()?)).await?;
    Ok(reply::json(json!({ "agents": agents }).to_string()))
}

pub(crate) async fn add(
    State(hall): State<Arc<Hall>>,
    request: Parts,
    body: Body,
) -> Result<Response, Failed> {
    let operator = hall.log_in_operator(&request, DOOR).await?;
    let act = Act::Add(read(&hall.read(&operator, body).await?)?);
    perform(&hall, operator, act).await
}

/// `/operator/agents/NAME/ACT`
pub(crate) async fn act(
    State(hall): State<Arc<Hall>>,
    request: Parts,
    body: Body,
) -> Result<Response, Failed> {
    let operator = hall.log_in_operator(&request, DOOR).await?;
    let (name, body) = (segment(&request, 3), hall.read(&operator, body).await?);
    let act = match &*segment(&request, 4) {
        "mint" => Act::Mint(name, read(&body)?),
        "revoke" => Act::Revoke(name),
        "restore" => Act::Restore(name),
        _ => {
            let error = ToolError::new("08P01", "path", "there is no such act")
                .with_hint("Use mint, revoke or restore.");
            return Err(Failed::new(StatusCode::NOT_FOUND, error));
        }
    };
    perform(&hall, operator, act).await
}

async fn perform(hall: &Hall, operator: Visitor, act: Act) -> Result<Response, Failed> {
    Ok(reply::json(json!(Operator::from(operator).perform(hall, act).await?).to_string()))
}

/// An authenticated operator.
#[derive(Clone)]
pub(crate) struct Operator {
    pub name: String,
    door: &'static str,
    address: Option<String>,
}

impl From<Visitor> for Operator {
    fn from(Visitor { agent, door, peer, .. }: Visitor) -> Self {
        Self { name: agent, door, address: peer.map(|peer| peer.to_string()) }
    }
}

impl Operator {
    pub fn actor(&self) -> Actor<'_> {
        Actor { name: &self.name, door: self.door, address: self.address.as_deref() }
    }

    pub async fn perform(self, hall: &Hall, act: Act) -> Result<ActOutcome, ActError> {
        hall.engine
            .with_registrar(move |mut registrar, audit| {
                registrar.perform(&act, self.actor(), Some(audit))
            })
            .await
    }
}

pub(crate) fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T, ToolError> {
    let body = if body.trim_ascii().is_empty() { b"{}" } else { body };
    serde_json::from_slice(body).map_err(|error| {
        ToolError::new("22023", "arguments", format!("the body does not fit: {error}"))
    })
}

impl From<ActError> for Failed {
    fn from(error: ActError) -> Self {
        let (status, code, rule) = match error {
            ActError::Invalid(_) => (StatusCode::BAD_REQUEST, "22023", "arguments"),
            ActError::Unknown(_) => (StatusCode::NOT_FOUND, "42704", "agent"),
            ActError::Conflict(_) => (StatusCode::CONFLICT, "55000", "agent"),
            ActError::Unrecorded => (StatusCode::SERVICE_UNAVAILABLE, "58030", "audit"),
            ActError::Store(_) => (StatusCode::SERVICE_UNAVAILABLE, "58030", "store"),
        };
        Self::new(status, ToolError::new(code, rule, error.to_string()))
    }
}
