//! The plan gate, reviews and rehearsals, and the operator's console.

mod approval;
mod cohorts;
mod console;
mod doors;
mod plans;
mod queue;
mod rehearsal;

use pgleash_harness::{Config, Database, Diagnostic, Endpoint, Http, Postgres, Proxy, Run};
use serde_json::Value;

use crate::PGLEASH;

const DBA: &str = "dba-token-0123456789abcdef";
const LEAD: &str = "lead-token-0123456789abcdef";
/// It reads all of `activity`, and one reviewer can approve it.
const TOP: &str = "select id, note from activity where kind <> 'none' order by note limit 3";

struct Scene {
    proxy: Proxy,
    db: Database,
    /// The owner's login there.
    clone: Endpoint,
    config: Config,
}

impl Scene {
    /// With no clone in its config.
    async fn open(adjust: impl FnOnce(Config) -> Config) -> Self {
        let db = Postgres::shared().database().await;
        db.execute(include_str!("schema.sql")).await;
        Self::serve(db, false, adjust).await
    }

    async fn with_clone(adjust: impl FnOnce(Config) -> Config) -> Self {
        let db = Postgres::shared().database().await;
        db.execute(include_str!("schema.sql")).await;
        Self::serve(db, true, adjust).await
    }

    async fn serve(db: Database, has_clone: bool, adjust: impl FnOnce(Config) -> Config) -> Self {
        let clone = db.owner.in_database(&format!("{}_clone", db.name));
        let mut config = Config::new(&db.owner)
            .policy("plan.large_table = '4MB'\nqueries_per_minute = 100000\nmcp.queries_per_minute = 100000")
            .set("operators.dba", &format!("token = '{DBA}'"))
            .set("operators.lead", &format!("token = '{LEAD}'"));
        if has_clone {
            let copy = format!(
                "create database {} template {} owner {}",
                clone.database, db.name, clone.user
            );
            Postgres::shared().superuser().wire().await.run(&copy).await.ok();
            config = config.database(&format!("clone = '{}'", clone.dsn()));
        }
        let config = adjust(config);
        Self { proxy: Proxy::start(PGLEASH, &config).await, db, clone, config }
    }

    async fn refusal(&self, sql: &str) -> Diagnostic {
        let replies = self.proxy.wire().await.run(sql).await;
        replies.error().unwrap_or_else(|| panic!("it passed: {sql}")).clone()
    }

    /// The id under which a refused query is reviewed.
    async fn refused(&self, sql: &str) -> String {
        review_id(&self.refusal(sql).await.message)
    }

    async fn passes(&self, sql: &str) -> bool {
        self.proxy.wire().await.run(sql).await.error().is_none()
    }

    /// `pgleash review`, by the holder of this token.
    fn review(&self, token: &str, args: &[&str]) -> Run {
        Run::of(
            self.proxy.command(&[&["review"], args].concat()).env("PGLEASH_OPERATOR_TOKEN", token),
        )
    }

    fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.review(DBA, &[args, &["--json"]].concat()).ok()).unwrap()
    }

    fn state(&self, id: &str) -> Value {
        self.json(&["show", id])["state"].take()
    }

    fn api(&self, token: &str) -> Http {
        self.proxy.http().with_token(token)
    }
}

#[track_caller]
fn review_id(message: &str) -> String {
    let (_, rest) =
        message.rsplit_once("(review ").unwrap_or_else(|| panic!("no review: {message}"));
    rest.trim_end_matches(')').to_owned()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}

#[track_caller]
fn assert_fails(run: Run, cause: &str) {
    assert!(!run.succeeded() && run.stderr.contains(cause), "not {cause:?}: {run:?}");
}
