//! The gate as a library, on catalogs loaded from Postgres.

mod cache;
mod catalog;
mod check;
mod corpus;
mod lookup;
mod overloads;
mod policy;
mod positions;
mod refusals;
mod size;
mod verdicts;

use std::collections::BTreeMap;
use std::sync::Arc;

use pgleash_gate::{Approved, Catalog, Context, Gate, Refusal, SearchPath, Verdict};
use pgleash_harness::{Database, Postgres};
use pgleash_policy::{Names, Policy};

const CACHE_BYTES: u64 = 4 << 20;

/// A gate, and all that it judges by.
struct Court {
    db: Database,
    gate: Gate,
    catalog: Catalog,
    policy: Arc<Policy>,
    path: SearchPath,
    fixed: BTreeMap<String, String>,
}

impl Court {
    /// On the fixture, with the policy that it is written for.
    async fn fixture() -> Court {
        let mut court = Court::on(Postgres::shared().fixture().await).await;
        court.amend(|policy| {
            policy.schemas = Some(vec!["app".into()]);
            policy.deny_tables = names(&["app.secrets", "app.payroll"]);
        });
        court.set_path("app");
        court
    }

    /// On a database that holds only `script`, with the default policy.
    async fn with(script: &str) -> Court {
        let db = Postgres::shared().database().await;
        db.execute(script).await;
        Court::on(db).await
    }

    async fn on(db: Database) -> Court {
        let catalog = load(&db, &[]).await;
        Court {
            path: catalog.search_path(&db.owner.user, "\"$user\", public"),
            gate: Gate::new(CACHE_BYTES),
            policy: Arc::default(),
            fixed: BTreeMap::new(),
            catalog,
            db,
        }
    }

    /// Runs a script as the owner, and loads the catalog again.
    async fn change(&mut self, script: &str) {
        self.db.execute(script).await;
        self.catalog = load(&self.db, &[]).await;
    }

    fn amend(&mut self, change: impl FnOnce(&mut Policy)) {
        let mut policy = (*self.policy).clone();
        change(&mut policy);
        self.policy = Arc::new(policy);
    }

    fn set_path(&mut self, setting: &str) {
        self.path = self.catalog.search_path(&self.db.owner.user, setting);
    }

    fn context(&self) -> Context<'_> {
        let Court { catalog, policy, path, fixed, .. } = self;
        Context { policy, catalog, search_path: path, fixed, param_types: &[] }
    }

    fn judge(&self, sql: &str) -> Result<Verdict, Refusal> {
        self.judge_typed(sql, &[])
    }

    fn judge_typed(&self, sql: &str, param_types: &[u32]) -> Result<Verdict, Refusal> {
        self.gate.judge(&sql.into(), &Context { param_types, ..self.context() })
    }

    #[track_caller]
    fn approved(&self, sql: &str) -> Approved {
        match self.judge(sql).as_deref() {
            Ok([approved]) => approved.clone(),
            other => panic!("{sql:.200}: {other:?}"),
        }
    }

    /// The rule that refuses it, or "allowed".
    fn rule(&self, sql: &str) -> &'static str {
        self.judge(sql).map_or_else(|refusal| refusal.rule, |_| "allowed")
    }
}

async fn load(db: &Database, roles: &[String]) -> Catalog {
    pgleash_upstream::catalog::load(&db.owner.client().await, roles).await.unwrap()
}

fn names(names: &[&str]) -> Names {
    names.iter().map(|name| name.parse().unwrap()).collect()
}

fn cases(file: &str) -> impl Iterator<Item = &str> {
    file.lines().filter(|line| !line.is_empty() && !line.starts_with("--"))
}

#[track_caller]
fn assert_none(faults: &[String]) {
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
}
