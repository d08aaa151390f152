//! SIGTERM: what has started is finished, and nothing else begins.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pgleash_harness::{
    AGENT, Config, DATABASE, Database, Endpoint, Http, PASSWORD, Postgres, Protocol, Proxy,
    Response, TOKEN, Wire, eventually,
};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::PGLEASH;
use crate::proxy::scene::{UNMETERED, wait_for_backends, wait_for_naps};
use crate::tools::scene::MANY_CALLS;

const MODES: [&str; 2] = ["mode = 'enforce'", "mode = 'observe'"];

fn config(db: &Database, policy: &str) -> Config {
    Config::new(&db.owner)
        .policy("allow_functions = ['pg_sleep', 'witnessed']")
        .policy(UNMETERED)
        .policy(MANY_CALLS)
        .policy(policy)
}

async fn start(policy: &str) -> (Proxy, Database) {
    let db = Postgres::shared().database().await;
    (Proxy::start(PGLEASH, config(&db, policy)).await, db)
}

async fn begin_drain(proxy: &Proxy) {
    proxy.terminate();
    eventually("it drains", async || proxy.get("/readyz").await.0 == 503).await;
}

async fn assert_dismissed(mut wire: Wire) {
    assert_eq!(wire.replies().await.code(), Some("57P01"));
}

#[tokio::test]
async fn statements_outlast_ten_seconds_and_a_wait_for_a_backend() {
    let db = Postgres::shared().database().await;
    let config = config(&db, "timeout = '30s'").database("pool_size = 2");
    let mut proxy = Proxy::start(PGLEASH, config).await;
    let (mut long, mut queued) = (proxy.wire().await, proxy.wire().await);
    let slow = "select 1 from pg_sleep(11)";
    long.query(slow).send().await;
    let http = proxy.http().without("Connection");
    let mut call = http.begin("POST", "tools/query", &json!({"sql": slow}).to_string()).await;
    wait_for_naps(&db, 2).await;
    queued.query("select 2").send().await;
    begin_drain(&proxy).await;

    let refused = http.call("query", json!({"sql": "select 3"})).await;
    assert_eq!((refused.status, refused.header("retry-after")), (503, Some("1")));
    assert_eq!(long.replies().await.value(), "1");
    assert_eq!(queued.replies().await.value(), "2");
    let answer = Response::read(&mut call).await;
    assert_eq!(answer.json()["rows"], json!([[1]]));
    assert_eq!(answer.header("connection"), Some("close"));
    assert_dismissed(long).await;
    assert_dismissed(queued).await;
    assert_eq!(proxy.wait().await.code(), Some(0));
}

#[tokio::test]
async fn transactions_pipelines_streams_and_cancels_go_on() {
    let run = async |mode| {
        let (mut proxy, db) = start(&format!("{mode}\ntimeout = '50s'")).await;
        let (mut open, mut piped) = (proxy.wire().await, proxy.wire().await);
        let (mut streamed, mut endless) = (proxy.wire().await, proxy.wire().await);
        open.run("begin").await.ok();
        (0..4).for_each(|_| _ = piped.extended("select 1 from pg_sleep(0.6)", &[]).sync());
        piped.send().await;
        streamed.query("select repeat('x', 4000) from generate_series(1, 4000)").send().await;
        endless.query("select pg_sleep(600)").send().await;
        wait_for_backends(&db, 1, "query like '%pg_sleep(600)%'").await;
        begin_drain(&proxy).await;
        sleep(Duration::from_secs(2)).await;

        assert_eq!(open.run("select 1").await.value(), "1");
        open.run("commit").await.ok();
        for _ in 0..4 {
            assert_eq!(piped.replies().await.value(), "1");
        }
        assert_eq!(streamed.replies().await.ok().row_count(), 4000);
        endless.canceller().cancel().await;
        assert_eq!(endless.replies().await.code(), Some("57014"));
        for wire in [open, piped, streamed, endless] {
            assert_dismissed(wire).await;
        }
        assert_eq!(proxy.wait().await.code(), Some(0));
    };
    futures_util::future::join_all(MODES.map(run)).await;
}

#[tokio::test]
async fn a_held_cursor_is_read_to_its_end() {
    let (mut proxy, _db) = start("").await;
    let mut wire = proxy.wire().await;
    wire.run("declare c cursor with hold for select generate_series(1, 3)").await.ok();
    begin_drain(&proxy).await;
    sleep(Duration::from_millis(1200)).await;
    assert_eq!(wire.run("fetch all c").await.ok().row_count(), 3);
    wire.run("close c").await.ok();
    assert_dismissed(wire).await;
    assert_eq!(proxy.wait().await.code(), Some(0));
}

#[tokio::test]
async fn a_pipeline_with_no_end_is_cut_between_two_transactions() {
    let run = async |mode| {
        let (mut proxy, _db) = start(&format!("{mode}\ntimeout = '2s'")).await;
        let (mut wire, nap) = (proxy.wire().await, "select 1 from pg_sleep(0.05)");
        (0..4).for_each(|_| _ = wire.query(nap));
        wire.send().await;
        begin_drain(&proxy).await;
        let mut answered = 0;
        let farewell = loop {
            let replies = wire.query(nap).replies().await;
            match replies.error() {
                None => answered += 1,
                Some(error) => break error.code.clone(),
            }
        };
        drop(wire);
        assert_eq!((farewell.as_str(), proxy.wait().await.code()), ("57P01", Some(0)));
        let lines = proxy.audit_of(nap).into_iter().filter(|it| it["outcome"] != "started");
        assert_eq!(lines.map(|it| it["outcome"].clone()).collect::<Vec<_>>(), vec!["ok"; answered]);
    };
    futures_util::future::join_all(MODES.map(run)).await;
}

#[tokio::test]
async fn an_observed_statement_has_its_policys_time_and_no_more() {
    let (mut proxy, db) =
        start("mode = 'observe'\ntimeout = '100ms'\ntransaction_timeout = '1s'").await;
    let mut wire = proxy.wire().await;
    wire.query("select pg_sleep(600)").send().await;
    wait_for_naps(&db, 1).await;
    assert_eq!(proxy.stop().await.code(), Some(0));
    assert_dismissed(wire).await;
    wait_for_naps(&db, 0).await;
}

/// What clients of two proxies share.
#[derive(Default)]
struct Fleet {
    /// The Postgres door's and the HTTP door's.
    addresses: Mutex<Vec<(SocketAddr, SocketAddr)>>,
    tickets: AtomicUsize,
    answered: Mutex<BTreeSet<usize>>,
    is_over: AtomicBool,
}

impl Fleet {
    fn point_at(&self, proxies: &[Proxy]) {
        let addresses = proxies.iter().map(|it| (it.endpoint().address, it.http_address()));
        *self.addresses.lock().unwrap() = addresses.collect();
    }

    fn address(&self, turn: usize) -> (SocketAddr, SocketAddr) {
        self.addresses.lock().unwrap()[turn % 2]
    }

    fn statement(&self) -> (usize, String) {
        let ticket = self.tickets.fetch_add(1, SeqCst);
        (ticket, format!("select witnessed({ticket})"))
    }

    async fn serves_on(&self) {
        let answered = || self.answered.lock().unwrap().len();
        let target = answered() + 40;
        eventually("more is answered", async || answered() > target).await;
    }

    async fn use_wire(self: Arc<Self>, mut turn: usize, protocol: Protocol, in_block: bool) {
        while !self.is_over.load(SeqCst) {
            turn += 1;
            let (user, password, database) = (AGENT.into(), PASSWORD.into(), DATABASE.into());
            let door = Endpoint { address: self.address(turn).0, user, password, database };
            // The harness takes a closed port for a failure.
            let Ok(client) = door.try_client().await else {
                sleep(Duration::from_millis(10)).await;
                continue;
            };
            let run = async |sql: &str| match protocol {
                Protocol::Simple => client.simple_query(sql).await.is_ok(),
                Protocol::Extended => client.query_typed(sql, &[]).await.is_ok(),
            };
            for _ in 0..20 {
                if in_block && !run("begin").await {
                    break;
                }
                let (ticket, sql) = self.statement();
                if !run(&sql).await {
                    assert!(!in_block, "an open transaction was cut short");
                    break;
                }
                self.answered.lock().unwrap().insert(ticket);
                assert!(!in_block || run("commit").await, "an open transaction was cut short");
            }
        }
    }

    async fn use_http(self: Arc<Self>, mut turn: usize) {
        while !self.is_over.load(SeqCst) {
            turn += 1;
            let http = Http::new(self.address(turn).1, DATABASE, TOKEN).without("Connection");
            let Ok(mut socket) = TcpStream::connect(http.address).await else {
                sleep(Duration::from_millis(10)).await;
                continue;
            };
            for _ in 0..20 {
                let (ticket, sql) = self.statement();
                let request = http.request("POST", "tools/query", &json!({"sql": sql}).to_string());
                socket.write_all(request.as_bytes()).await.ok();
                let Ok(first) = socket.read_u8().await else { break };
                let response = Response::read(&mut [first].as_slice().chain(&mut socket)).await;
                if response.status != 200 {
                    assert_eq!(response.json()["error"]["code"], "57P01");
                    break;
                }
                self.answered.lock().unwrap().insert(ticket);
            }
        }
    }
}

#[tokio::test]
async fn a_rolling_restart_under_load_answers_all_that_postgres_began() {
    let db = Postgres::shared().database().await;
    // The server's log outlives the rollback.
    db.execute(&format!(
        "create function witnessed(ticket int) returns int language plpgsql as $$ begin
             raise log '{} began %', ticket; perform pg_sleep(0.03); return ticket;
         end $$",
        db.name
    ))
    .await;
    let config = config(&db, "timeout = '50s'").database("pool_size = 3");
    let mut proxies = [Proxy::start(PGLEASH, &config).await, Proxy::start(PGLEASH, &config).await];
    let (fleet, mut clients) = (Arc::new(Fleet::default()), JoinSet::new());
    fleet.point_at(&proxies);
    for turn in 0..2 {
        for protocol in Protocol::BOTH {
            clients.spawn(fleet.clone().use_wire(turn, protocol, false));
            clients.spawn(fleet.clone().use_wire(turn, protocol, true));
            clients.spawn(fleet.clone().use_http(turn));
        }
    }
    for at in [0, 1, 0, 1] {
        fleet.serves_on().await;
        assert_eq!(proxies[at].stop().await.code(), Some(0));
        proxies[at].restart().await;
        fleet.point_at(&proxies);
    }
    fleet.is_over.store(true, SeqCst);
    clients.join_all().await;

    let (log, mark) = (Postgres::shared().log(), format!("{} began ", db.name));
    let began: BTreeSet<usize> =
        log.lines().filter_map(|line| line.split_once(&mark)?.1.parse().ok()).collect();
    let answered = fleet.answered.lock().unwrap();
    println!("{} sent, {} begun", fleet.tickets.load(SeqCst), began.len());
    assert_eq!(began, *answered);
    assert!(fleet.tickets.load(SeqCst) > began.len(), "no client met a restart");
    let lines = proxies.iter().flat_map(Proxy::audit);
    let outcomes = lines.filter(|it| it["sql"].as_str().is_some_and(|it| it.contains("witnessed")));
    assert_eq!(outcomes.filter(|it| it["outcome"] == "ok").count(), began.len());
}
