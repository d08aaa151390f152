//! One request of the workload: what must come back, and what did.

use std::time::{Duration, Instant};

use pgleash_harness::{Endpoint, Http, Replies, Wire};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

pub const TIMEOUT: Duration = Duration::from_secs(2);
/// A read may wait for a backend and run, each for a `timeout`, and be tried once more. Stopping it
/// takes up to two seconds.
pub const LONGEST_REQUEST: Duration = Duration::from_secs(4 * TIMEOUT.as_secs() + 2);
pub const CLOSED: &str = "closed";
pub const READ_ONLY: &str = "25006";

#[derive(Clone, Debug)]
pub struct Request {
    pub sql: String,
    /// It is in the text or the parameters of this request and of no other.
    pub marker: String,
    /// The first cell of each row.
    pub echo: String,
    /// A number of rows, or a SQLSTATE.
    pub expected: Result<usize, &'static str>,
}

#[derive(Debug, Default)]
pub struct Answer {
    /// The first cell of each row.
    pub cells: Vec<String>,
    /// A SQLSTATE, or [`CLOSED`].
    pub error: Option<String>,
}

#[derive(Debug)]
pub struct Exchange {
    /// `None` for a login.
    pub request: Option<Request>,
    pub answer: Answer,
    pub took: Duration,
}

impl Request {
    /// `@` in the text stands for the marker, which the rows echo.
    pub fn new(sql: &str, marker: &str, expected: Result<usize, &'static str>) -> Request {
        let sql = sql.replace('@', marker);
        Request { sql, marker: marker.into(), echo: marker.into(), expected }
    }
}

impl Answer {
    pub fn closed() -> Answer {
        Answer { cells: Vec::new(), error: Some(CLOSED.into()) }
    }

    pub fn of(replies: &Replies) -> Answer {
        let error = replies.code().or(replies.status().is_none().then_some(CLOSED));
        let cells = replies.rows().into_iter().map(|mut row| row.swap_remove(0)).collect();
        Answer { cells, error: error.map(Into::into) }
    }

    fn of_tool(body: &Value) -> Answer {
        let Some(rows) = body["rows"].as_array() else {
            let code = body["error"]["code"].as_str().unwrap_or_else(|| panic!("no code: {body}"));
            return Answer { cells: Vec::new(), error: Some(code.into()) };
        };
        Answer {
            cells: rows.iter().map(|row| row[0].as_str().unwrap().into()).collect(),
            error: None,
        }
    }
}

impl Exchange {
    /// Fails the test at a hang, at another request's row, and at a wrong result that passes for whole.
    pub async fn of(request: Option<Request>, answer: impl Future<Output = Answer>) -> Exchange {
        let began = Instant::now();
        let answer = tokio::time::timeout(LONGEST_REQUEST, answer).await;
        let answer = answer.unwrap_or_else(|_| panic!("a hang: {request:?}"));
        if let Some(request) = &request {
            let stray = answer.cells.iter().find(|cell| **cell != request.echo);
            assert_eq!(stray, None, "another's row: {request:?}");
            if answer.error.is_none() {
                assert_eq!(Ok(answer.cells.len()), request.expected, "{request:?}");
            }
        }
        Exchange { request, answer, took: began.elapsed() }
    }

    /// The error, unless the request is meant to get it.
    pub fn failure(&self) -> Option<&str> {
        let meant = self.request.as_ref().and_then(|request| request.expected.err());
        self.answer.error.as_deref().filter(|code| Some(*code) != meant)
    }
}

pub async fn log_in(to: &Endpoint, slot: &mut Option<Wire>) -> Answer {
    let Ok(mut wire) = Wire::try_open(to.address).await else { return Answer::closed() };
    wire.startup(3 << 16, &[("user", &to.user), ("database", &to.database)]);
    let answer = Answer::of(&wire.authenticate(&to.password).await);
    *slot = answer.error.is_none().then_some(wire);
    answer
}

pub async fn call_json(http: &Http, sql: &str) -> Answer {
    let body = post(http, "tools/query", json!({"sql": sql})).await;
    body.as_ref().map_or_else(Answer::closed, Answer::of_tool)
}

pub async fn call_mcp(http: &Http, sql: &str) -> Answer {
    let params = json!({"name": "query", "arguments": {"sql": sql}});
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    let Some(body) = post(http, "mcp", call).await else { return Answer::closed() };
    match body["result"]["content"][0]["text"].as_str() {
        Some(text) => Answer::of_tool(&serde_json::from_str(text).unwrap()),
        None => Answer::of_tool(&body),
    }
}

/// `None` unless a whole answer came.
async fn post(http: &Http, path: &str, body: Value) -> Option<Value> {
    let mut socket = TcpStream::connect(http.address).await.ok()?;
    socket.write_all(http.request("POST", path, &body.to_string()).as_bytes()).await.ok()?;
    let mut response = String::new();
    socket.read_to_string(&mut response).await.ok()?;
    serde_json::from_str(response.split_once("\r\n\r\n")?.1).ok()
}
