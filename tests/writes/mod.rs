//! Guarded writes, judged from a superuser's side of the database.

mod approval;
mod catalog;
mod checks;
mod commit;
mod crash;
mod differential;
mod doors;
mod fleet;
mod oracle;
mod roles;
pub mod valve;

use pgleash_harness::{Config, Database, Endpoint, Http, OTHER_TOKEN, Postgres, Proxy, Run};
use serde_json::{Value, json};

use crate::PGLEASH;
use crate::proxy::scene::UNMETERED;
use crate::tools::scene::MANY_CALLS;
use oracle::Oracle;

const DBA: &str = "dba-token-0123456789abcdef";
const LEAD: &str = "lead-token-0123456789abcdef";
const WRITES: &str = "policies.analyst.writes";
const CLOSE: &str = "update tickets set status = 'closed' where id = 1";

/// schema.sql under policy.toml. The first agent is acme's, and the other globex's.
struct Scene {
    proxy: Proxy,
    db: Database,
    writer: Endpoint,
    config: Config,
}

impl Scene {
    async fn open(adjust: impl FnOnce(Config) -> Config) -> Self {
        Self::on(Postgres::shared(), |config, _| adjust(config)).await
    }

    /// `adjust` is also given the writing login.
    async fn on(server: &Postgres, adjust: impl FnOnce(Config, &Endpoint) -> Config) -> Self {
        let db = server.database().await;
        let (reader, writer) = (db.role("reader", "").await, db.role("writer", "").await);
        db.execute(
            &include_str!("schema.sql")
                .replace("READER", &reader.user)
                .replace("WRITER", &writer.user),
        )
        .await;
        db.execute_as_admin(&format!(
            "alter database {} set search_path = app; call app.fill()",
            db.name
        ))
        .await;
        let config = Config::new(&reader)
            .database(&format!("writer = '{}'", writer.dsn()))
            .policy("schemas = ['app']\ndeny_tables = ['denied']\nallow_functions = ['for_reads']")
            .policy("settings = { 'app.tenant' = '{tenant}' }")
            .policy(UNMETERED)
            .policy(MANY_CALLS)
            .set(WRITES, include_str!("policy.toml"))
            .agent("tenant = 'acme'")
            .set("agents.other", "tenant = 'globex'")
            .set("operators.dba", &format!("token = '{DBA}'"))
            .set("operators.lead", &format!("token = '{LEAD}'"));
        let config = adjust(config, &writer);
        Self { proxy: Proxy::start(PGLEASH, &config).await, db, writer, config }
    }

    fn acme(&self) -> Http {
        self.proxy.http()
    }

    fn globex(&self) -> Http {
        self.proxy.http().with_token(OTHER_TOKEN)
    }

    async fn oracle(&self) -> Oracle {
        Oracle::of(self.db.admin.wire().await, "^(app|vault)$").await
    }

    /// The arguments that name a proposal of acme's, which has had its dry run.
    async fn shown(&self, sql: &str) -> Value {
        let id = json!({"id": self.acme().ok("propose", json!({ "sql": sql })).await["id"]});
        self.acme().ok("dry_run", id.clone()).await;
        id
    }

    async fn value(&self, sql: &str) -> String {
        self.db.execute_as_admin(sql).await.value()
    }

    async fn status(&self) -> String {
        self.value("select status from tickets where (tenant, id) = ('acme', 1)").await
    }

    fn review(&self, token: &str, args: &[&str]) -> Run {
        Run::of(
            self.proxy.command(&[&["review"], args].concat()).env("PGLEASH_OPERATOR_TOKEN", token),
        )
    }

    async fn count(&self, note: &str) -> String {
        self.value(&format!("select count(*) from tickets where note = '{note}'")).await
    }

    async fn state(&self, id: &Value) -> Value {
        self.acme().ok("acts", id.clone()).await["acts"][0]["state"].take()
    }

    /// The audit lines about a proposal, each as its tool, outcome and state.
    fn history(&self, id: &Value) -> Vec<String> {
        let lines = self.proxy.audit().into_iter().filter(|it| it["write"]["id"] == id["id"]);
        lines
            .map(|it| {
                format!("{} {} {}", it["tool"], it["outcome"], it["write"]["state"])
                    .replace('"', "")
            })
            .collect()
    }
}
