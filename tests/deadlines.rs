//! How soon a runaway query is gone from the server, by the server's own log.
//!
//! A binary of its own, whose tests take turns, so that no other test competes for the cores.
#![cfg(test)]

use std::time::{SystemTime, UNIX_EPOCH};

use pgleash_harness::{Endpoint, Postgres, Protocol, Shop, Wire, eventually};
use tokio::sync::Mutex;

/// Seconds, like every time here.
const TIMEOUT: f64 = 0.5;
const CANCELLED_WITHIN: f64 = 0.25;
const TERMINATED_WITHIN: f64 = 1.5;

const RUNAWAY: &str = "select count(*) from orders a, orders b, orders c";
const FUNCTIONS: &str = "
    create function app.unleash() returns text language plpgsql
        as $$ begin return set_config('statement_timeout', '0', false); end $$;
    create function app.server_timeout() returns text language plpgsql
        as $$ begin return current_setting('statement_timeout'); end $$;
    create function app.stubborn() returns int language plpgsql as $$
    begin
        loop
            begin
                perform pg_sleep(3600);
            exception when query_canceled then
                raise log 'trapped a cancel';
            end;
        end loop;
    end $$";

static TURN: Mutex<()> = Mutex::const_new(());

struct Watched {
    shop: Shop,
    watchdog: Endpoint,
    wire: Wire,
}

/// When a statement's time ran out, and the backend that ran it.
struct Overrun {
    deadline: f64,
    pid: String,
}

impl Watched {
    async fn open() -> Watched {
        let db = Postgres::shared().fixture().await;
        db.execute(FUNCTIONS).await;
        let watchdog = db.role("watchdog", "in role pg_signal_backend").await;
        db.execute_as_admin(&format!(
            "alter role {} set log_statement = 'all'; alter role {} set max_parallel_workers = 0",
            watchdog.user, db.owner.user
        ))
        .await;
        let Endpoint { user, password, .. } = &watchdog;
        let shop = Shop::serve(env!("CARGO_BIN_EXE_pgleash"), db, |config| {
            config
                .database(&format!("watchdog = {{ user = '{user}', password = '{password}' }}"))
                .database("pool_size = 1")
                .policy("allow_functions = ['unleash', 'server_timeout', 'stubborn']")
                .policy(&format!("timeout = '{}ms'\nmax_bytes = '10GB'", TIMEOUT * 1000.0))
        })
        .await;
        Watched { wire: shop.wire().await, shop, watchdog }
    }

    /// Sends `sql`, and does not wait for its answer.
    async fn overrun(&mut self, protocol: Protocol, sql: &str) -> Overrun {
        let pid = self.wire.run("select pg_backend_pid()").await.value();
        let sent = now();
        self.wire.statement(protocol, sql).send().await;
        Overrun { deadline: sent + TIMEOUT, pid }
    }

    async fn turn_statement_timeout_off(&mut self) {
        self.wire.run("begin").await.ok();
        self.wire.run("select unleash()").await.ok();
        assert_eq!(self.wire.run("select server_timeout()").await.value(), "0");
    }

    /// Checks that the watchdog's role called `function` no sooner than the deadline, that the backend
    /// then logged `effect`, and how late.
    async fn assert_stopped(&self, overrun: &Overrun, function: &str, effect: &str, within: f64) {
        let sent = overrun.deadline - TIMEOUT;
        let stopped = logged(sent, &format!("[{}]", overrun.pid), effect).await;
        let signalled = logged(sent, &format!(" {}@", self.watchdog.user), function).await;
        // The log cuts its times to whole milliseconds.
        assert!(overrun.deadline - 0.001 <= signalled && signalled <= stopped);
        let late = stopped - overrun.deadline;
        assert!(late <= within, "{effect}: {late:.3} s after the deadline");
    }

    async fn assert_cancelled(&mut self, overrun: &Overrun) {
        assert_eq!(self.wire.replies().await.code(), Some("57014"));
        let effect = "canceling statement due to user request";
        self.assert_stopped(overrun, "pg_cancel_backend", effect, CANCELLED_WITHIN).await;
    }

    async fn assert_terminated(&self, overrun: &Overrun) {
        let effect = "terminating connection due to administrator command";
        self.assert_stopped(overrun, "pg_terminate_backend", effect, TERMINATED_WITHIN).await;
        self.assert_gone(overrun).await;
    }

    /// By the server's clock, the backend is idle or has exited in time.
    async fn assert_gone(&self, Overrun { pid, deadline }: &Overrun) {
        let mut admin = self.shop.db.admin.wire().await;
        let sql = format!(
            "select case when not exists (select from pg_stat_activity where pid = {pid} and state <> 'idle')
             then extract(epoch from clock_timestamp()) end"
        );
        let mut gone = None;
        eventually("the query is gone", async || {
            gone = admin.run(&sql).await.value().parse::<f64>().ok();
            gone.is_some()
        })
        .await;
        let late = gone.unwrap() - deadline;
        assert!(late <= TERMINATED_WITHIN, "gone {late:.3} s after the deadline");
    }
}

fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64()
}

/// The time of the first line since `since` that names `who` and says `what`.
async fn logged(since: f64, who: &str, what: &str) -> f64 {
    let mut found = None;
    eventually(&format!("{who} logs {what}"), async || {
        let log = Postgres::shared().log();
        let lines = log.lines().filter(|line| line.contains(who) && line.contains(what));
        found =
            lines.filter_map(|line| line.split(' ').next()?.parse().ok()).find(|at| *at >= since);
        found.is_some()
    })
    .await;
    found.unwrap()
}

#[tokio::test]
async fn the_watchdog_cancels_a_runaway_within_250_ms() {
    let _turn = TURN.lock().await;
    let mut watched = Watched::open().await;
    for protocol in Protocol::BOTH {
        let overrun = watched.overrun(protocol, RUNAWAY).await;
        watched.assert_cancelled(&overrun).await;
    }
    watched.turn_statement_timeout_off().await;
    let overrun = watched.overrun(Protocol::Simple, RUNAWAY).await;
    watched.assert_cancelled(&overrun).await;
}

#[tokio::test]
async fn the_watchdog_terminates_one_that_traps_the_cancel_within_1500_ms() {
    let _turn = TURN.lock().await;
    let mut watched = Watched::open().await;
    watched.turn_statement_timeout_off().await;
    let overrun = watched.overrun(Protocol::Simple, "select stubborn()").await;
    assert_eq!(watched.wire.replies().await.code(), Some("57014"));
    watched
        .assert_stopped(&overrun, "pg_cancel_backend", "trapped a cancel", CANCELLED_WITHIN)
        .await;
    watched.assert_terminated(&overrun).await;

    watched.wire.run("rollback").await.ok();
    assert_ne!(watched.wire.run("select pg_backend_pid()").await.value(), overrun.pid);
}

#[tokio::test]
async fn a_query_whose_client_does_not_read_is_gone_within_1500_ms() {
    let _turn = TURN.lock().await;
    let mut watched = Watched::open().await;
    let overrun = watched.overrun(Protocol::Simple, "select repeat('x', 100000) from orders").await;
    logged(overrun.deadline - TIMEOUT, &format!(" {}@", watched.watchdog.user), "_backend").await;
    watched.assert_gone(&overrun).await;
}

#[tokio::test]
async fn a_revoked_agents_query_is_gone_within_a_second() {
    let _turn = TURN.lock().await;
    let Watched { shop, .. } = Watched::open().await;
    let config = std::fs::read_to_string(shop.proxy.folder().join("pgleash.toml")).unwrap();
    assert!(shop.proxy.reload(config.replace("500ms", "50s")).await);
    let mut wire = shop.wire().await;
    let pid = wire.run("select pg_backend_pid()").await.value();
    wire.query(RUNAWAY).send().await;
    eventually("it runs", async || !shop.proxy.audit_of(RUNAWAY).is_empty()).await;
    shop.proxy.cli(&["agent", "revoke", "bot"]).ok();
    let revoked = now();
    assert_eq!(wire.replies().await.code(), Some("28000"));
    let closed = now();
    let stopped =
        logged(revoked - 1.0, &format!("[{pid}]"), "canceling statement due to user request").await;
    assert!(
        closed.max(stopped) - revoked <= 1.0,
        "closed after {:.3} s, stopped after {:.3} s",
        closed - revoked,
        stopped - revoked
    );
}
