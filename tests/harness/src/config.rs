//! A proxy's config file, built up from a working default.

use std::fmt;

use toml::{Table, Value};

use crate::Endpoint;

pub const DATABASE: &str = "shop";
pub const AGENT: &str = "bot";
/// A second agent under the same policy.
pub const OTHER_AGENT: &str = "other";
/// Of both agents.
pub const PASSWORD: &str = "agent-secret";
pub const TOKEN: &str = "bot-token-0123456789abcdef";
pub const OTHER_TOKEN: &str = "other-token-0123456789abcdef";

#[derive(Clone)]
pub struct Config(Table);

impl Config {
    /// `upstream` as [`DATABASE`], on free ports, with the default limits as policy `analyst`.
    pub fn new(upstream: &Endpoint) -> Config {
        Config::without_database().database(&format!("primary = '{}'", upstream.dsn()))
    }

    pub fn without_database() -> Config {
        let agent =
            |token| format!("policy = 'analyst'\npassword = '{PASSWORD}'\ntoken = '{token}'");
        Config(Table::new())
            .set("", "state_dir = 'state'")
            .set("listen", "postgres = '127.0.0.1:0'\nhttp = '127.0.0.1:0'")
            .set("log", "format = 'json'")
            .policy(&format!("databases = ['{DATABASE}']"))
            .agent(&agent(TOKEN))
            .set(&format!("agents.{OTHER_AGENT}"), &agent(OTHER_TOKEN))
    }

    /// [`Config::new`] with the policy that tests/gate/fixture.sql is written for.
    pub fn for_fixture(upstream: &Endpoint) -> Config {
        Config::new(upstream)
            .policy("schemas = ['app']\ndeny_tables = ['app.secrets', 'app.payroll']")
    }

    /// Adds or replaces keys in the table at a dotted path, which is "" for the top level.
    pub fn set(mut self, path: &str, lines: &str) -> Config {
        let table = path.split_terminator('.').fold(&mut self.0, |table, key| {
            table.entry(key).or_insert(Value::Table(Table::new())).as_table_mut().unwrap()
        });
        table.extend(lines.parse::<Table>().unwrap());
        self
    }

    pub fn database(self, lines: &str) -> Config {
        self.set(&format!("databases.{DATABASE}"), lines)
    }

    /// Makes it one of a fleet, whose state is in this database.
    pub fn state_store(self, store: &Endpoint) -> Config {
        self.set("", &format!("state_store = '{}'", store.dsn()))
    }

    pub fn policy(self, lines: &str) -> Config {
        self.set("policies.analyst", lines)
    }

    pub fn agent(self, lines: &str) -> Config {
        self.set(&format!("agents.{AGENT}"), lines)
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
