//! A client of the HTTP door, with a connection for each request.

use std::net::SocketAddr;

use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::PATIENCE;

#[derive(Clone)]
pub struct Http {
    pub address: SocketAddr,
    pub database: String,
    headers: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub head: String,
    pub text: String,
}

impl Http {
    pub fn new(address: SocketAddr, database: &str, token: &str) -> Http {
        Http { address, database: database.into(), headers: Vec::new() }
            .with("Host", "localhost")
            .with("Connection", "close")
            .with("Content-Type", "application/json")
            .with("Accept", "application/json, text/event-stream")
            .with_token(token)
    }

    pub fn with_token(&self, token: &str) -> Http {
        self.with("Authorization", &format!("Bearer {token}"))
    }

    pub fn at(&self, address: SocketAddr) -> Http {
        Http { address, ..self.clone() }
    }

    pub fn in_database(&self, database: &str) -> Http {
        Http { database: database.into(), ..self.clone() }
    }

    /// Adds or replaces a header.
    pub fn with(&self, name: &str, value: &str) -> Http {
        let mut http = self.without(name);
        http.headers.push((name.into(), value.into()));
        http
    }

    pub fn without(&self, name: &str) -> Http {
        let mut http = self.clone();
        http.headers.retain(|(other, _)| other != name);
        http
    }

    /// A tool, through the JSON door.
    pub async fn call(&self, tool: &str, arguments: Value) -> Response {
        self.send("POST", &format!("tools/{tool}"), &arguments.to_string()).await
    }

    /// The answer of a call that must succeed.
    pub async fn ok(&self, tool: &str, arguments: Value) -> Value {
        let response = self.call(tool, arguments.clone()).await;
        assert_eq!(response.status, 200, "{tool} {arguments}: {}", response.text);
        response.json()
    }

    /// What is under `error` in the answer of a call that must fail.
    pub async fn error(&self, tool: &str, arguments: Value) -> Value {
        let response = self.call(tool, arguments.clone()).await;
        assert!(response.status >= 400, "{tool} {arguments}: {}", response.text);
        response.json()["error"].take()
    }

    /// Each has `name`, `description` and `inputSchema`.
    pub async fn list(&self) -> Vec<Value> {
        let response = self.send("GET", "tools", "").await;
        assert_eq!(response.status, 200, "{}", response.text);
        response.json()["tools"].as_array().unwrap().clone()
    }

    /// An MCP request with the id 1.
    pub async fn rpc(&self, method: &str, params: Value) -> Response {
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        self.send("POST", "mcp", &message.to_string()).await
    }

    /// `path` is under the database's, unless it starts with a slash.
    pub async fn send(&self, method: &str, path: &str, body: &str) -> Response {
        Response::read(&mut self.begin(method, path, body).await).await
    }

    /// Sends a request, and leaves its answer unread.
    pub async fn begin(&self, method: &str, path: &str, body: &str) -> TcpStream {
        let mut socket = TcpStream::connect(self.address).await.unwrap();
        socket.write_all(self.request(method, path, body).as_bytes()).await.unwrap();
        socket
    }

    /// As it goes on the wire.
    pub fn request(&self, method: &str, path: &str, body: &str) -> String {
        let base =
            if path.starts_with('/') { String::new() } else { format!("/db/{}/", self.database) };
        let headers: String =
            self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let length = body.len();
        format!("{method} {base}{path} HTTP/1.1\r\n{headers}Content-Length: {length}\r\n\r\n{body}")
    }
}

impl Response {
    /// Reads no further than the response, so the connection can serve another.
    pub async fn read(socket: &mut (impl AsyncRead + Unpin)) -> Response {
        let read = async {
            let mut head = Vec::new();
            while !head.ends_with(b"\r\n\r\n") {
                head.push(socket.read_u8().await.expect("closed before a response"));
            }
            let head = String::from_utf8(head).unwrap();
            let status = head.split(' ').nth(1).unwrap().parse().unwrap();
            let response = Response { status, head, text: String::new() };
            let length = response.header("content-length").map_or(0, |it| it.parse().unwrap());
            let mut body = vec![0; length];
            socket.read_exact(&mut body).await.unwrap();
            Response { text: String::from_utf8(body).unwrap(), ..response }
        };
        tokio::time::timeout(PATIENCE, read).await.expect("no response")
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(": "));
        headers.find(|(other, _)| other.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }
}
