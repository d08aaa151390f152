//! Paced clients of each habit. Like an application, each logs in again when its connection ends.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pgleash_harness::{Endpoint, Http, OTHER_TOKEN, Protocol, Proxy, Wire, eventually};
use tokio::task::JoinSet;

use super::request::{Answer, Exchange, READ_ONLY, Request, call_json, call_mcp, log_in};

pub const SCHEMA: &str = "
    create table items (id int primary key, name text);
    insert into items select n, 'item ' || n from generate_series(0, 999) n;
    create function scribble(text) returns text language plpgsql as $$
    begin
        -- A primary of Postgres 15 allows this, and only the rollback is left.
        perform set_config('transaction_read_only', null, true) where not pg_is_in_recovery();
        update items set name = $1 where id = 0;
        return $1;
    end $$;";

const PAUSE: Duration = Duration::from_millis(100);
const ECHO: &str = "select '@' from items limit 3";
/// Several buffers' worth, over a fifth of a second, so that most faults find it under way.
const STREAM: &str = "select '@', repeat('x', 8000), pg_sleep(0.01) from items limit 20";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Habit {
    Simple,
    Extended,
    Prepared,
    Lookup,
    Transaction,
    Stream,
    Write,
    Newcomer,
    Json,
    Mcp,
}

const HABITS: [Habit; 10] = {
    use Habit::*;
    [Simple, Extended, Prepared, Lookup, Transaction, Stream, Write, Newcomer, Json, Mcp]
};

pub struct Turn {
    pub began: Instant,
    pub ended: Instant,
    pub exchanges: Vec<Exchange>,
}

impl Turn {
    pub fn is_good(&self) -> bool {
        self.exchanges.iter().all(|exchange| exchange.failure().is_none())
    }
}

type History = Arc<Mutex<Vec<Turn>>>;

pub struct Workload {
    histories: Vec<History>,
    is_over: Arc<AtomicBool>,
    clients: JoinSet<()>,
}

impl Workload {
    /// The two agents take the habits in turn.
    pub fn on(proxy: &Proxy) -> Workload {
        let (histories, is_over, clients) = Default::default();
        let mut workload = Workload { histories, is_over, clients };
        let agents = [
            (proxy.endpoint(), proxy.http()),
            (proxy.other_agent(), proxy.http().with_token(OTHER_TOKEN)),
        ];
        for (habit, (endpoint, http)) in HABITS.into_iter().zip(agents.into_iter().cycle()) {
            let (wire, has_prepared, turn, asked, exchanges) = Default::default();
            let client =
                Client { habit, endpoint, http, wire, has_prepared, turn, asked, exchanges };
            let history = History::default();
            workload.histories.push(history.clone());
            workload.clients.spawn(client.run(history, workload.is_over.clone()));
        }
        workload
    }

    /// Waits until this holds of every client's turns so far.
    pub async fn until_each(&mut self, what: &str, holds: impl Fn(&[Turn]) -> bool) {
        eventually(what, async || {
            self.clients.try_join_next().transpose().expect("a client has failed the test");
            self.histories.iter().all(|history| holds(&history.lock().unwrap()))
        })
        .await;
    }

    /// Each client's turns.
    pub async fn finish(&mut self) -> Vec<Vec<Turn>> {
        self.is_over.store(true, SeqCst);
        std::mem::take(&mut self.clients).join_all().await;
        self.histories.iter().map(|history| std::mem::take(&mut *history.lock().unwrap())).collect()
    }
}

struct Client {
    habit: Habit,
    endpoint: Endpoint,
    http: Http,
    wire: Option<Wire>,
    has_prepared: bool,
    turn: usize,
    asked: usize,
    exchanges: Vec<Exchange>,
}

impl Client {
    async fn run(mut self, history: History, is_over: Arc<AtomicBool>) {
        while !is_over.load(SeqCst) {
            let began = Instant::now();
            self.take_turn().await;
            let exchanges = std::mem::take(&mut self.exchanges);
            history.lock().unwrap().push(Turn { began, ended: Instant::now(), exchanges });
            self.turn += 1;
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// Ends early if there is no connection.
    async fn take_turn(&mut self) -> Option<()> {
        if !matches!(self.habit, Habit::Json | Habit::Mcp) && self.wire.is_none() {
            self.exchanges.push(Exchange::of(None, log_in(&self.endpoint, &mut self.wire)).await);
            self.has_prepared = false;
        }
        let either = Protocol::BOTH[self.turn % 2];
        match self.habit {
            Habit::Simple => self.say(Protocol::Simple, ECHO, Ok(3)).await,
            Habit::Extended => self.say(Protocol::Extended, ECHO, Ok(3)).await,
            Habit::Prepared => self.run_prepared().await,
            Habit::Lookup => self.look_up().await,
            Habit::Transaction => {
                let begin = "begin isolation level serializable -- @";
                self.say(either, begin, Ok(0)).await?;
                self.say(either, ECHO, Ok(3)).await?;
                self.say(either, "select '@', pg_sleep(0.05)", Ok(1)).await?;
                self.say(either, "commit -- @", Ok(0)).await
            }
            Habit::Stream => self.say(either, STREAM, Ok(20)).await,
            Habit::Write => {
                self.say(either, "update items set name = '@'", Err(READ_ONLY)).await?;
                self.scribble(either).await
            }
            Habit::Newcomer => {
                self.say(Protocol::Simple, ECHO, Ok(3)).await?;
                self.wire.take().map(drop)
            }
            Habit::Json | Habit::Mcp => {
                let request = self.request(ECHO, Ok(3));
                let (http, sql) = (&self.http, request.sql.clone());
                self.exchanges.push(match self.habit {
                    Habit::Json => Exchange::of(Some(request), call_json(http, &sql)).await,
                    _ => Exchange::of(Some(request), call_mcp(http, &sql)).await,
                });
                Some(())
            }
        }
    }

    async fn run_prepared(&mut self) -> Option<()> {
        let request = self.request("select $1::text from items limit 3", Ok(3));
        let wire = self.wire.as_mut()?;
        if !self.has_prepared {
            wire.close_statement("echo").parse("echo", &request.sql, &[]);
        }
        wire.bind("", "echo", &[&request.marker]).execute("", 0).sync();
        self.hear(request).await?;
        self.has_prepared |= self.exchanges.last()?.failure().is_none();
        Some(())
    }

    /// The proxy prepares this itself.
    async fn look_up(&mut self) -> Option<()> {
        let key = self.turn % 1000;
        let request = self.request(&format!("select name from items where id = {key} -- @"), Ok(1));
        self.wire.as_mut()?.query(&request.sql);
        self.hear(Request { echo: format!("item {key}"), ..request }).await
    }

    /// A write that the gate lets through. Postgres refuses it, or else it is rolled back.
    async fn scribble(&mut self, protocol: Protocol) -> Option<()> {
        self.say(protocol, "select scribble('@')", Ok(1)).await?;
        let Exchange { request, answer, .. } = self.exchanges.last_mut()?;
        if let Some(code) = [READ_ONLY, "25001", "0A000"]
            .into_iter()
            .find(|code| answer.error.as_deref() == Some(code))
        {
            request.as_mut()?.expected = Err(code);
        }
        Some(())
    }

    fn request(&mut self, sql: &str, expected: Result<usize, &'static str>) -> Request {
        self.asked += 1;
        Request::new(sql, &format!("<{:?} {}>", self.habit, self.asked), expected)
    }

    async fn say(
        &mut self,
        protocol: Protocol,
        sql: &str,
        expected: Result<usize, &'static str>,
    ) -> Option<()> {
        let request = self.request(sql, expected);
        self.wire.as_mut()?.statement(protocol, &request.sql);
        self.hear(request).await
    }

    async fn hear(&mut self, request: Request) -> Option<()> {
        let mut wire = self.wire.take()?;
        let answer = async {
            let replies = wire.replies().await;
            self.wire = replies.status().map(|_| wire);
            Answer::of(&replies)
        };
        self.exchanges.push(Exchange::of(Some(request), answer).await);
        Some(())
    }
}
