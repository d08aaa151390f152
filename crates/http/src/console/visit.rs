//! A request from a signed-in operator. No page or act can be reached without one.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{FromRequest, Request};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Html, html};
use pgleash_engine::Visitor;
use subtle::ConstantTimeEq;

use super::session::Session;
use super::{DOOR, layout};
use crate::door::Hall;
use crate::login::stranger;
use crate::operator::Operator;

pub(super) struct Visit {
    pub hall: Arc<Hall>,
    pub operator: Operator,
    pub session: Arc<Session>,
    pub request: Parts,
    /// Of the form, or for a GET of the address.
    pub fields: Fields,
}

#[derive(Clone)]
pub(super) struct Fields(pub BTreeMap<String, String>);

impl FromRequest<Arc<Hall>> for Visit {
    type Rejection = Response;

    async fn from_request(request: Request, hall: &Arc<Hall>) -> Result<Self, Response> {
        let (request, body) = request.into_parts();
        let is_act = request.method == Method::POST;
        let Some(session) = hall.sessions.find(hall, &request) else {
            let next =
                request.uri.path_and_query().filter(|_| !is_act).map_or("", |it| it.as_str());
            return Err(Redirect::to(&Fields(BTreeMap::new()).link(
                "/console/login",
                "next",
                next,
            ))
            .into_response());
        };
        let (client, visitor) = stranger(&request, DOOR);
        client.has_shown_a_token();
        let visitor = Visitor { agent: session.operator.clone(), ..visitor };
        let fields = match is_act {
            true => Fields::parse(
                &hall
                    .read(&visitor, body)
                    .await
                    .map_err(|it| layout::refusal(it.status, &it.sentence()))?,
            ),
            false => Fields::of_query(&request),
        };
        if is_act && !bool::from(fields.text("seal").as_bytes().ct_eq(session.seal.as_bytes())) {
            return Err(layout::refusal(
                StatusCode::FORBIDDEN,
                "That form is not from this session. Load its page again.",
            ));
        }
        Ok(Self { hall: Arc::clone(hall), operator: visitor.into(), session, request, fields })
    }
}

impl Visit {
    pub fn seal(&self) -> Html {
        html! { input type="hidden" name="seal" value=(self.session.seal); }
    }

    /// After an act, so that loading the page again does not repeat it.
    pub fn go_to(&self, path: &str, news: String) -> Response {
        *self.session.news.lock() = Some(news);
        Redirect::to(path).into_response()
    }
}

impl Fields {
    pub fn parse(encoded: &[u8]) -> Self {
        Self(form_urlencoded::parse(encoded).into_owned().collect())
    }

    pub fn of_query(request: &Parts) -> Self {
        Self::parse(request.uri.query().unwrap_or_default().as_bytes())
    }

    /// Without white space around it; `None` if it was left empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    pub fn owned(&self, name: &str) -> Option<String> {
        self.get(name).map(str::to_owned)
    }

    /// `path` with these fields, of which one has another value.
    pub fn link(&self, path: &str, name: &str, value: &str) -> String {
        let others = self.0.iter().filter(|(other, value)| *other != name && !value.is_empty());
        format!(
            "{path}?{}",
            form_urlencoded::Serializer::new(String::new())
                .extend_pairs(others)
                .append_pair(name, value)
                .finish()
        )
    }
}
