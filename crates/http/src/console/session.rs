//! An operator's login. A session lasts only while its token does, so a rotated or removed token ends it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{COOKIE, ORIGIN, SET_COOKIE};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use parking_lot::Mutex;
use pgleash_ledger::Event;
use pgleash_policy::SecretString;
use tokio::time::Instant;

use super::visit::{Fields, Visit};
use super::{DOOR, layout};
use crate::door::Hall;
use crate::operator::Operator;
use crate::tokens::Holder;

const NAME: &str = "pgleash_session";
const LIFE: Duration = Duration::from_hours(12);
/// For each operator. One more ends the oldest.
const MAX_SESSIONS: usize = 20;
const MAX_LOGIN_BYTES: usize = 8 * 1024;

#[derive(Default)]
pub(crate) struct Sessions(Mutex<HashMap<String, Arc<Session>>>);

pub(super) struct Session {
    id: String,
    pub operator: String,
    token: SecretString,
    /// Each form has it, and no other site can read it.
    pub seal: String,
    began: Instant,
    /// What the last act did, until a page has said so.
    pub news: Mutex<Option<String>>,
}

impl Sessions {
    pub(super) fn find(&self, hall: &Hall, request: &Parts) -> Option<Arc<Session>> {
        let cookies = request
            .headers
            .get_all(COOKIE)
            .iter()
            .flat_map(|it| it.as_bytes().split(|byte| *byte == b';'));
        let mut ids = cookies
            .filter_map(|it| str::from_utf8(it).ok()?.trim().strip_prefix(NAME)?.strip_prefix('='));
        let session = ids.find_map(|id| self.0.lock().get(id).cloned())?;
        let holder = hall.terms.load().tokens.find(session.token.expose().as_bytes());
        let holds = matches!(holder, Some(Holder::Operator(name)) if name == session.operator);
        (holds && session.began.elapsed() < LIFE).then_some(session)
    }

    fn open(&self, operator: &str, token: &str) -> String {
        let [id, seal] = [(); 2].map(|()| hex::encode(rand::random::<[u8; 32]>()));
        let mut all = self.0.lock();
        all.retain(|_, it| it.began.elapsed() < LIFE);
        let own = || all.values().filter(|it| it.operator == operator);
        if let Some(oldest) =
            own().min_by_key(|it| it.began).filter(|_| own().count() >= MAX_SESSIONS).cloned()
        {
            all.remove(&oldest.id);
        }
        let session = Session {
            id: id.clone(),
            operator: operator.into(),
            token: token.into(),
            seal,
            began: Instant::now(),
            news: Mutex::default(),
        };
        all.insert(id.clone(), Arc::new(session));
        id
    }
}

pub(super) async fn form(State(hall): State<Arc<Hall>>, request: Parts) -> Response {
    page(&hall, &Fields::of_query(&request), None)
}

pub(super) async fn log_in(State(hall): State<Arc<Hall>>, request: Parts, body: Body) -> Response {
    let fields =
        Fields::parse(&axum::body::to_bytes(body, MAX_LOGIN_BYTES).await.unwrap_or_default());
    let token = fields.text("token").trim_start_matches('\u{feff}');
    let operator = match hall.log_in_operator_by(Some(token.as_bytes()), &request, DOOR).await {
        Ok(visitor) => Operator::from(visitor),
        Err(failed) if failed.status == StatusCode::UNAUTHORIZED => {
            return page(&hall, &fields, Some("That is no operator's token."));
        }
        Err(failed) => return page(&hall, &fields, Some(&failed.sentence())),
    };
    hall.engine.record_operator(operator.actor(), Event::Login, "");
    // The browser's own word holds behind an ingress too.
    let is_https =
        request.headers.get(ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let (id, secure) =
        (hall.sessions.open(&operator.name, token), if is_https { "; Secure" } else { "" });
    let next = fields
        .get("next")
        .filter(|it| it.starts_with("/console/") && it.bytes().all(|byte| byte.is_ascii_graphic()));
    let cookie = format!("{NAME}={id}; Path=/console; HttpOnly; SameSite=Lax{secure}");
    ([(SET_COOKIE, cookie)], Redirect::to(next.unwrap_or("/console/reviews"))).into_response()
}

pub(super) async fn log_out(visit: Visit) -> Response {
    visit.hall.sessions.0.lock().remove(&visit.session.id);
    ([(SET_COOKIE, format!("{NAME}=; Path=/console; Max-Age=0"))], Redirect::to("/console/login"))
        .into_response()
}

fn page(hall: &Hall, fields: &Fields, fault: Option<&str>) -> Response {
    let content = html! {
        @if let Some(fault) = fault { p.notice.bad role="alert" { (fault) } }
        @if hall.engine.config().operators.is_empty() {
            p { "The config names no operator. Add one, and reload the proxy:" }
            pre.sql { "[operators.NAME]\ntoken = { file = \"NAME.token\" }" }
        } @else {
            form.stack method="post" action="/console/login" {
                input type="hidden" name="next" value=(fields.text("next"));
                label { "Operator's token" input type="password" name="token" required autofocus autocomplete="current-password"; }
                button.primary { "Sign in" }
            }
        }
    };
    layout::alone(
        if fault.is_some() { StatusCode::UNAUTHORIZED } else { StatusCode::OK },
        "Sign in",
        content,
    )
}
