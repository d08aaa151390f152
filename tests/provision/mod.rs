//! `pgleash provision` and `pgleash doctor`, run by an administrator who is no superuser, and
//! judged from the database's side.

mod doctor;
mod inventory;
mod masks;
mod plans;
mod row_security;
mod tenants;
mod writes;

use std::fs;
use std::path::PathBuf;

use pgleash_harness::{Config, Database, Endpoint, Postgres, Proxy, Replies, Run, Wire};
use serde_json::Value;

use crate::PGLEASH;

const INVENTORY: &str = "shop.inventory.toml";
const SECRETS: [&str; 5] = ["SECRET", "1980-07", "15:09", "09:26", "987654"];

/// A database, and the operator's folder with a config whose roles do not exist yet.
struct Site {
    db: Database,
    proxy: Proxy,
    config: Config,
}

impl Site {
    /// With schema.sql, and the inventory that is proposed for it.
    async fn shop() -> Self {
        let site = Self::with(include_str!("schema.sql")).await;
        site.provision(&["inventory"]).ok();
        site.set_column("seen_at", r#"access = "masked", mask = "truncate", to = "day""#);
        site
    }

    async fn with(schema: &str) -> Self {
        let db = Postgres::shared().database().await;
        db.execute_as_admin(&format!("alter role {} createrole", db.owner.user)).await;
        db.execute(schema).await;
        let reader = db.owner.as_user(&format!("{}_reader", db.name), "reader-secret");
        let watchdog = format!(
            "watchdog = {{ user = '{}_watchdog', password = {{ file = 'secrets/watchdog' }} }}",
            db.name
        );
        let config = Config::new(&reader)
            .database(&format!("inventory = '{INVENTORY}'\n{watchdog}"))
            .policy("mcp.queries_per_minute = 10000");
        Self { proxy: Proxy::new(PGLEASH, &config), db, config }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.proxy.folder().join(name)
    }

    fn configure(&mut self, adjust: impl FnOnce(Config) -> Config) {
        self.config = adjust(self.config.clone());
        fs::write(self.path("pgleash.toml"), self.config.to_string()).unwrap();
    }

    fn provision(&self, args: &[&str]) -> Run {
        Run::of(
            self.proxy
                .command(&["provision"])
                .args(args)
                .env("PGLEASH_ADMIN_DSN", self.db.owner.dsn()),
        )
    }

    /// What a plan would run.
    fn pending(&self) -> Vec<String> {
        let report: Value =
            serde_json::from_str(&self.provision(&["plan", "--json"]).ok()).unwrap();
        let steps = report["databases"][0]["steps"].as_array().unwrap();
        steps
            .iter()
            .flat_map(|step| step["sql"].as_array().unwrap())
            .map(|sql| sql.as_str().unwrap().into())
            .collect()
    }

    #[track_caller]
    fn apply(&self) -> String {
        self.provision(&["apply"]).ok()
    }

    fn inventory(&self) -> String {
        fs::read_to_string(self.path(INVENTORY)).unwrap()
    }

    fn write_inventory(&self, text: &str) {
        fs::write(self.path(INVENTORY), text).unwrap();
    }

    /// Replaces the entry of the first column of this name.
    fn set_column(&self, name: &str, fields: &str) {
        let text = self.inventory();
        let line = text.lines().find(|line| line.starts_with(&format!("{name} = {{"))).unwrap();
        self.write_inventory(&text.replacen(line, &format!("{name} = {{ {fields} }}"), 1));
    }

    fn set_table(&self, name: &str, key: &str, value: &str) {
        let text = self.inventory();
        let (before, rest) = text.split_once(&format!("[tables.\"{name}\"]\n")).unwrap();
        let line = rest.lines().find(|line| line.starts_with(key)).unwrap();
        self.write_inventory(&format!(
            "{before}[tables.\"{name}\"]\n{}",
            rest.replacen(line, &format!("{key} = \"{value}\""), 1)
        ));
    }

    fn reader(&self) -> Endpoint {
        self.db.owner.as_user(&format!("{}_reader", self.db.name), "reader-secret")
    }

    /// A client of Postgres itself, in the agents' role and with its one soft limit lifted.
    async fn direct(&self) -> Wire {
        let mut wire = self.reader().wire().await;
        wire.run("set default_transaction_read_only = off").await.ok();
        wire
    }

    /// The doctor's exit code for a sound set-up: Postgres 14 lets PUBLIC create in `public`.
    async fn expected_verdict(&self) -> i32 {
        i32::from(self.db.server_version().await < 150_000)
    }

    async fn ask(&self, sql: &str) -> String {
        self.db.execute_as_admin(sql).await.value()
    }
}

#[track_caller]
fn assert_fails(run: &Run, reason: &str) {
    assert!(run.code == Some(1) && run.stderr.contains(reason), "{run:?}");
}

/// Rows, errors and notices alike.
#[track_caller]
fn assert_no_secret(text: &str, context: &str) {
    assert!(
        !SECRETS.iter().any(|secret| text.contains(secret)),
        "{context} shows a secret: {text:.2000}"
    );
}

fn everything(replies: &Replies) -> String {
    format!("{:?}{:?}{:?}", replies.rows(), replies.error(), replies.notices())
}
