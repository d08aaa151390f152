//! Who an agent is, and what it may spend: stored and minted credentials, issuers' tokens, budgets.

mod agents;
pub mod budgets;
mod folder;
mod issuer;
mod issuers;
mod operators;
mod upstream;

use pgleash_harness::{Config, Endpoint, Http, Postgres, Proxy, Shop, Wire};
use serde_json::Value;

use crate::PGLEASH;

/// Runs until it is stopped, and costs no CPU.
pub const ENDLESS: &str = "select pg_sleep(3600)";

/// With `numbers`, of 1,000 rows.
pub async fn shop(adjust: impl FnOnce(Config) -> Config) -> Shop {
    let db = Postgres::shared().database().await;
    db.execute("create table numbers (n int primary key); insert into numbers select generate_series(1, 1000)").await;
    let config = Config::new(&db.owner).policy("allow_functions = ['pg_sleep']\ntimeout = '1h'\ntransaction_timeout = '1h'\nmcp.queries_per_minute = 10000");
    Shop { proxy: Proxy::start(PGLEASH, adjust(config)).await, db }
}

/// What `agent add` and `agent mint` print.
pub struct Credential(pub Value);

impl Credential {
    pub fn from_cli(proxy: &Proxy, args: &[&str]) -> Self {
        Self(
            serde_json::from_str(&proxy.cli(&[&["agent"], args, &["--json"]].concat()).ok())
                .unwrap(),
        )
    }

    pub fn field(&self, name: &str) -> &str {
        self.0[name].as_str().unwrap()
    }

    pub fn endpoint(&self, proxy: &Proxy) -> Endpoint {
        proxy.endpoint().as_user(self.field("user"), self.field("password"))
    }

    pub fn http(&self, proxy: &Proxy) -> Http {
        proxy.http().with_token(self.field("token"))
    }

    /// At the Postgres door, and at the HTTP door.
    pub async fn works(&self, proxy: &Proxy) -> [bool; 2] {
        [
            Wire::login(&self.endpoint(proxy), &[]).await.is_ok(),
            self.http(proxy).send("GET", "tools", "").await.status == 200,
        ]
    }
}

/// The texts of the statements that sleep in the shop's database.
pub async fn sleepers(shop: &Shop) -> Vec<String> {
    let sql = "select query from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep' order by 1";
    shop.db.execute_as_admin(sql).await.rows().concat()
}
