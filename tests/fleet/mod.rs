//! Several proxies on one Postgres state store, and the audit log on standard output.

mod cancels;
mod outage;
mod sharing;
mod stdout;
mod store;

use pgleash_harness::{Config, Database, Postgres, Proxy, Shop, Wire};

use crate::PGLEASH;
use crate::identity::shop;

/// The shop's proxy and a second one. They share no folder.
struct Fleet {
    shop: Shop,
    second: Proxy,
    store: Database,
    config: Config,
}

impl Fleet {
    async fn open(adjust: impl FnOnce(Config) -> Config) -> Self {
        let (store, mut kept) = (Postgres::shared().database().await, None);
        let shop = shop(|it| kept.insert(adjust(it.state_store(&store.owner))).clone()).await;
        let config = kept.unwrap();
        Self { second: Proxy::start(PGLEASH, &config).await, shop, store, config }
    }

    fn proxies(&self) -> [&Proxy; 2] {
        [&self.shop.proxy, &self.second]
    }

    /// Runs a script on the store while no proxy can connect to it.
    async fn close_store(&self) -> Wire {
        let (mut inside, name) = (self.store.admin.wire().await, &self.store.name);
        self.shop
            .db
            .execute_as_admin(&format!("alter database {name} allow_connections false"))
            .await;
        let others = "select pg_terminate_backend(pid, 10000) from pg_stat_activity
            where datname = current_database() and pid <> pg_backend_pid() and backend_type = 'client backend'";
        while inside.run(others).await.ok().row_count() > 0 {}
        inside
    }

    async fn reopen_store(&self) {
        let sql = format!("alter database {} allow_connections true", self.store.name);
        self.shop.db.execute_as_admin(&sql).await;
    }
}

/// The SQLSTATE with which the second agent is turned away, if it is.
async fn others_refusal(proxy: &Proxy) -> Option<String> {
    Wire::login(&proxy.other_agent(), &[]).await.err().map(|it| it.code)
}
