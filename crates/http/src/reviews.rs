//! The operator's API for reviews: what `pgleash review` does, from another machine.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::Response;
use pgleash_engine::review::{Argument, Decision, Review, ReviewError};
use pgleash_engine::{ActError, Visitor};
use pgleash_tools::ToolError;
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use crate::door::Hall;
use crate::login::segment;
use crate::operator::{DOOR, Operator, read};
use crate::reply::{self, Failed};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Submission {
    pub agent: String,
    pub database: String,
    pub tenant: Option<String>,
    pub sql: String,
    #[serde(default)]
    pub params: Vec<Option<String>>,
    pub note: Option<String>,
}

#[derive(Deserialize)]
struct Remarks {
    note: Option<String>,
    /// How many the entry had when the reviewer read it.
    records: Option<usize>,
    #[serde(flatten)]
    wishes: Map<String, Json>,
}

pub(crate) async fn list(
    State(hall): State<Arc<Hall>>,
    request: Parts,
) -> Result<Response, Failed> {
    hall.log_in_operator(&request, DOOR).await?;
    Ok(reply::json(json!({ "reviews": hall.engine.desk().list().await? }).to_string()))
}

pub(crate) async fn show(
    State(hall): State<Arc<Hall>>,
    request: Parts,
) -> Result<Response, Failed> {
    hall.log_in_operator(&request, DOOR).await?;
    Ok(reply::json(hall.engine.desk().show(&segment(&request, 3)).await?.export()))
}

pub(crate) async fn submit(
    State(hall): State<Arc<Hall>>,
    request: Parts,
    body: Body,
) -> Result<Response, Failed> {
    let operator = hall.log_in_operator(&request, DOOR).await?;
    let submission = read(&hall.read(&operator, body).await?)?;
    Ok(reply::json(Operator::from(operator).submit(&hall, submission).await?.export()))
}

/// `/operator/reviews/ID/ACT`
pub(crate) async fn act(
    State(hall): State<Arc<Hall>>,
    request: Parts,
    body: Body,
) -> Result<Response, Failed> {
    let operator = hall.log_in_operator(&request, DOOR).await?;
    let Remarks { note, records, wishes } = read(&hall.read(&operator, body).await?)?;
    let wishes = read(Json::Object(wishes).to_string().as_bytes())?;
    let decision = Decision::named(&segment(&request, 4), wishes).ok_or_else(no_such_act)?;
    let decided =
        Operator::from(operator).decide(&hall, (segment(&request, 3), records), decision, note);
    Ok(reply::json(decided.await?.export()))
}

pub(crate) fn no_such_act() -> Failed {
    let error = ToolError::new("08P01", "path", "there is no such act")
        .with_hint("Use rehearse, approve or reject.");
    Failed::new(StatusCode::NOT_FOUND, error)
}

impl Submission {
    pub async fn visitor(&self, hall: &Hall) -> Result<Visitor, ActError> {
        let (config, agent, tenant) =
            (hall.engine.config(), self.agent.clone(), self.tenant.clone());
        let (visitor, _) = hall
            .engine
            .with_registrar(move |_, _| Visitor::of_agent(&config, &agent, tenant.as_deref()))
            .await?;
        Ok(Visitor { database: self.database.clone(), ..visitor })
    }
}

impl Operator {
    pub async fn submit(self, hall: &Hall, submission: Submission) -> Result<Review, Failed> {
        let (agent, Submission { sql, params, note, .. }) =
            (submission.visitor(hall).await?, submission);
        let params = params.into_iter().map(Argument::of_text).collect();
        let review =
            Box::pin(hall.engine.desk().submit(self.actor(), agent, (&sql, params), note)).await?;
        hall.engine.catch_up_on_reviews().await;
        Ok(review)
    }

    /// The act goes on, and is recorded, though the operator hangs up. Once this returns it is in force.
    pub async fn decide(
        self,
        hall: &Hall,
        (id, seen): (String, Option<usize>),
        decision: Decision,
        note: Option<String>,
    ) -> Result<Review, Failed> {
        let desk = hall.engine.desk();
        let decided =
            tokio::spawn(
                async move { desk.decide(self.actor(), (&id, seen), decision, note).await },
            )
            .await;
        hall.engine.catch_up_on_reviews().await;
        Ok(decided.map_err(|error| ReviewError::Unavailable(error.to_string()))??)
    }
}

impl From<ReviewError> for Failed {
    fn from(error: ReviewError) -> Self {
        let (status, code) = match error {
            ReviewError::Failed(failure) => return ToolError::from(failure).into(),
            ReviewError::Invalid(_) => (StatusCode::BAD_REQUEST, "22023"),
            ReviewError::Unknown(_) => (StatusCode::NOT_FOUND, "42704"),
            ReviewError::Conflict(_) => (StatusCode::CONFLICT, "55000"),
            ReviewError::Unavailable(_) => (StatusCode::SERVICE_UNAVAILABLE, "58030"),
        };
        Self::new(status, ToolError::new(code, "review", error.to_string()))
    }
}
