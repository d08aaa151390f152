//! Learns whose request it is before any of its body is read.

use std::sync::Arc;
use std::time::Duration;

use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use percent_encoding::percent_decode_str;
use pgleash_connect::Network;
use pgleash_engine::{Identity, Unidentified, Visitor, policy_for_tools};
use pgleash_tools::ToolError;
use tokio::time::{sleep, timeout};

use crate::connection::Client;
use crate::door::Hall;
use crate::operator;
use crate::reply::Failed;
use crate::tokens::Holder;

/// A right token this long is no guess, so it does not wait behind wrong ones. Behind an ingress
/// all clients have one address, and a single bad one would hold up every agent.
const UNGUESSABLE_BYTES: usize = 20;
/// With the longest pause, this is within a stranger's stay.
const LONGEST_QUEUE: Duration = Duration::from_millis(2500);
const RECORDED_NAME_BYTES: usize = 128;

enum Bearer {
    Declared(Holder),
    Issued(Identity),
}

impl Hall {
    /// The agent behind a request for `/db/NAME/...`, if it may use that database.
    pub async fn log_in(&self, request: &Parts, door: &'static str) -> Result<Visitor, Failed> {
        let (client, mut visitor) = stranger(request, door);
        visitor.database = segment(request, 2);
        match self.identify(bearer_token(request), &visitor).await? {
            Bearer::Declared(Holder::Agent(name)) => visitor.agent = name,
            Bearer::Issued(identity) => identity.vest(&mut visitor),
            Bearer::Declared(Holder::Operator(_)) => {
                return Err(self.refuse(&visitor, "an operator's token calls no tools"));
            }
        }
        let admitted = self.engine.check_standing(&visitor).and_then(|()| {
            client.has_shown_a_token();
            policy_for_tools(&self.engine.config(), &visitor).map(drop)
        });
        if let Err(failure) = admitted {
            self.record_refusal(&visitor, failure.rule().unwrap_or("databases"));
            return Err(ToolError::from(failure).into());
        }
        Ok(visitor)
    }

    /// The operator behind a request, under the name of `agent`.
    pub async fn log_in_operator(
        &self,
        request: &Parts,
        door: &'static str,
    ) -> Result<Visitor, Failed> {
        self.log_in_operator_by(bearer_token(request), request, door).await
    }

    pub async fn log_in_operator_by(
        &self,
        token: Option<&[u8]>,
        request: &Parts,
        door: &'static str,
    ) -> Result<Visitor, Failed> {
        let (client, visitor) = stranger(request, door);
        let Bearer::Declared(Holder::Operator(agent)) = self.identify(token, &visitor).await?
        else {
            return Err(self.refuse(&visitor, "this path takes only an operator's token"));
        };
        client.has_shown_a_token();
        Ok(Visitor { agent, ..visitor })
    }

    async fn identify(&self, token: Option<&[u8]>, visitor: &Visitor) -> Result<Bearer, Failed> {
        let Some(token) = token else {
            return Err(self.refuse(visitor, "the request has no bearer token"));
        };
        let bearer = self.find_bearer(token).await.map_err(|reason| match reason {
            Unidentified::Unknown => self.refuse(visitor, "the bearer token is not valid"),
            Unidentified::Unfit(_) => self.refuse(visitor, &reason.to_string()),
            Unidentified::NoKeys => {
                self.record_refusal(visitor, "token");
                ToolError::new("08004", "token", reason.to_string()).into()
            }
        });
        if bearer.is_err() || token.len() < UNGUESSABLE_BYTES {
            Box::pin(self.slow_guesses(Network::of(visitor.peer), bearer.is_ok())).await?;
        }
        bearer
    }

    async fn find_bearer(&self, token: &[u8]) -> Result<Bearer, Unidentified> {
        let tokens = Arc::clone(&self.terms.load().tokens);
        if let Some(holder) = tokens.find(token) {
            return Ok(Bearer::Declared(holder));
        }
        match Box::pin(self.engine.identify_bearer(token)).await {
            Ok(identity) => Ok(Bearer::Issued(identity)),
            Err(reason) => Box::pin(tokens.search(token)).await.map(Bearer::Declared).ok_or(reason),
        }
    }

    fn refuse(&self, visitor: &Visitor, message: &str) -> Failed {
        self.record_refusal(visitor, "token");
        let hint = "Send the agent's token in the header `Authorization: Bearer TOKEN`.";
        let hint = if visitor.door == operator::DOOR {
            hint.replace("the agent's", "an operator's")
        } else {
            hint.into()
        };
        ToolError::new("28000", "token", message).with_hint(hint).into()
    }

    async fn slow_guesses(&self, network: Network, is_right: bool) -> Result<(), ToolError> {
        let turn = timeout(LONGEST_QUEUE, self.throttle.turn(network, "", is_right)).await;
        let message = "too many wrong tokens have come from this address";
        let pause = turn.map_err(|_| ToolError::new("53400", "token", message))?;
        if !pause.is_zero() {
            sleep(pause).await;
        }
        Ok(())
    }

    fn record_refusal(&self, visitor: &Visitor, rule: &str) {
        let mut visitor = visitor.clone();
        visitor.database.truncate(visitor.database.floor_char_boundary(RECORDED_NAME_BYTES));
        self.engine.record_failed_login(&visitor, rule);
    }
}

pub(crate) fn stranger(request: &Parts, door: &'static str) -> (Arc<Client>, Visitor) {
    let client = request.extensions.get::<Arc<Client>>().cloned().unwrap_or_default();
    let (peer, local, tls) = (client.peer, client.local, client.tls.clone());
    (client, Visitor { door, peer, local, tls, ..Visitor::default() })
}

/// Of the request's path, counted from 1.
pub(crate) fn segment(request: &Parts, number: usize) -> String {
    let segment = request.uri.path().split('/').nth(number).unwrap_or_default();
    percent_decode_str(segment).decode_utf8_lossy().into_owned()
}

fn bearer_token(request: &Parts) -> Option<&[u8]> {
    let (scheme, token) = request.headers.get(AUTHORIZATION)?.as_bytes().split_at_checked(7)?;
    let token = token.trim_ascii();
    // `$(cat FILE)` keeps a byte order mark.
    let token = token.strip_prefix("\u{feff}".as_bytes()).unwrap_or(token);
    scheme.eq_ignore_ascii_case(b"bearer ").then_some(token)
}
