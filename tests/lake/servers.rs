//! One Trino and one S3 for all tests. Each stops when this process's end closes its input.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

use crate::scene::Folder;

pub static TRINO: LazyLock<Server> = LazyLock::new(|| Server::start("trino"));
pub static S3: LazyLock<Server> = LazyLock::new(|| Server::start("s3"));

pub struct Server {
    /// Its key in a database's section.
    pub line: String,
    _script: Child,
}

impl Server {
    fn start(name: &str) -> Server {
        let mut script =
            Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/lake-servers"));
        let mut script =
            script.arg(name).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(script.stdout.take().unwrap()).lines().next();
        Server { line: line.expect("the server did not start").unwrap(), _script: script }
    }

    pub fn url(&self) -> &str {
        self.line.split('"').nth(1).unwrap()
    }

    pub fn secret(&self) -> &str {
        self.line.split('"').nth(5).unwrap()
    }
}

/// The rows of the last statement.
pub fn in_trino(statements: &str) -> Value {
    serde_json::from_str(&Folder::new().python(&["trino", TRINO.url()], statements)).unwrap()
}

/// The keys of a database that is this schema of Trino's.
pub fn trino_keys(schema: &str) -> String {
    format!("lake = 'trino://hive/{schema}'\n{}", TRINO.line)
}
