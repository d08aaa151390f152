//! Reads a known agent's request, within limits.

use std::collections::hash_map::{Entry, HashMap};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use parking_lot::Mutex;
use pgleash_engine::{Failure, Visitor, policy_for_tools};
use tokio::time::timeout;

use crate::door::Hall;
use crate::reply::Failed;

/// Room for the largest statement, escaped, and its parameters.
pub(crate) const MAX_BODY_BYTES: usize = 4 * 1024 * 1024;
/// Once parsed, a value of two bytes takes 32, and an object some 600.
const MAX_VALUES: usize = 200_000;
const MAX_OBJECTS: usize = 25_000;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// An agent may always have this many bodies on their way, and else its `max_connections`.
const USUAL_ARRIVALS: u32 = 32;

/// How many bodies of each agent are on their way. The engine counts a call only once it is whole.
#[derive(Default)]
pub(crate) struct Arrivals(Mutex<HashMap<Sender, u32>>);

/// An agent and its tenant.
type Sender = (String, Option<String>);

struct Arrival<'a> {
    arrivals: &'a Arrivals,
    sender: Sender,
    others: u32,
}

impl Arrivals {
    fn begin(&self, visitor: &Visitor) -> Arrival<'_> {
        let sender =
            (visitor.agent.clone(), visitor.pass.as_ref().and_then(|pass| pass.tenant.clone()));
        let mut counts = self.0.lock();
        let count = counts.entry(sender.clone()).or_default();
        *count += 1;
        Arrival { arrivals: self, sender, others: *count - 1 }
    }
}

impl Drop for Arrival<'_> {
    fn drop(&mut self) {
        if let Entry::Occupied(mut count) =
            self.arrivals.0.lock().entry(std::mem::take(&mut self.sender))
        {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }
}

impl Hall {
    fn max_connections(&self, visitor: &Visitor) -> u32 {
        let config = self.engine.config();
        policy_for_tools(&config, visitor).map_or(0, |it| it.max_connections)
    }

    /// Without the byte order mark that a file may bring along.
    pub async fn read(&self, visitor: &Visitor, body: Body) -> Result<Bytes, Failed> {
        let failed = |status, code, message: String| {
            let failure = Failure::refusal(code, "body", message);
            self.engine.record_unadmitted(visitor, &failure);
            Failed::new(status, failure.into())
        };
        let too_large = || {
            let message = format!("the request's body is larger than {MAX_BODY_BYTES} bytes");
            failed(StatusCode::PAYLOAD_TOO_LARGE, "54000", message)
        };
        if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
            return Err(too_large());
        }
        let arrival = self.arrivals.begin(visitor);
        if arrival.others >= USUAL_ARRIVALS && arrival.others >= self.max_connections(visitor) {
            let message = format!("this agent is still sending {} other requests", arrival.others);
            return Err(failed(StatusCode::TOO_MANY_REQUESTS, "53300", message));
        }
        match timeout(BODY_TIMEOUT, Limited::new(body, MAX_BODY_BYTES).collect()).await {
            Ok(Ok(body)) => {
                let bytes = body.to_bytes();
                if has_too_many_values(&bytes) {
                    let message = format!(
                        "the request's body can have {MAX_VALUES} JSON values, and {MAX_OBJECTS} objects"
                    );
                    return Err(failed(StatusCode::PAYLOAD_TOO_LARGE, "54000", message));
                }
                Ok(if bytes.starts_with("\u{feff}".as_bytes()) { bytes.slice(3..) } else { bytes })
            }
            Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
            Ok(Err(error)) => Err(failed(StatusCode::BAD_REQUEST, "08P01", error.to_string())),
            Err(_) => {
                let message = format!("the request's body did not arrive within {BODY_TIMEOUT:?}");
                Err(failed(StatusCode::REQUEST_TIMEOUT, "57014", message))
            }
        }
    }
}

/// Counts without parsing, and an empty list or object twice.
fn has_too_many_values(json: &[u8]) -> bool {
    if json.len() <= MAX_OBJECTS {
        return false;
    }
    let (mut values, mut objects, mut is_in_string) = (1, 0, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => _ = bytes.next(),
            _ if is_in_string => {}
            b',' | b'[' => values += 1,
            b'{' => (values, objects) = (values + 1, objects + 1),
            _ => {}
        }
    }
    values > MAX_VALUES || objects > MAX_OBJECTS
}
