//! The enforcing relay against a model backend, which fails anywhere and whose replies arrive in
//! any pieces.
//!
//! An agent's statement runs as itself, under its client's settings, in a read-only transaction
//! that is never committed. The client gets exactly the rows that fit its caps. The link ends idle.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};

use bytes::BytesMut;
use pgleash_gate::{Approved, Gate, Isolation, Modes};
use pgleash_upstream::relay::frame::{self, Fields};
use pgleash_upstream::relay::{
    Arguments, Condition, Event, Form, Link, Meter, Report, Savepoint, Settings, Statement,
};

use super::Dice;
use super::backend::{Backend, Portal, Task, frames};
use super::catalog::judge;

const TENANT: &str = "app.tenant";

static QUERIES: LazyLock<[Approved; 3]> = LazyLock::new(|| {
    ["select 1", "select * from orders where id = 5", "table orders"]
        .map(|sql| judge(&Gate::new(0), sql, &[]).unwrap().remove(0))
});

#[derive(Default)]
struct Server {
    backend: Backend,
    transaction: Option<Transaction>,
    /// Outside a transaction.
    tenant: Option<String>,
    /// The text and tenant of each execution that an agent has asked for.
    due: VecDeque<(String, Option<String>)>,
    caps: (u64, u64),
    /// What the client is to get.
    owed: BytesMut,
}

#[derive(Default)]
struct Transaction {
    tenant: Option<String>,
    has_agents_work: bool,
    has_failed: bool,
}

pub fn check(data: &[u8]) -> bool {
    let dice = &mut Dice::new(data);
    let (mut link, mut server, mut has_rows) = (Link::new("app"), Server::default(), false);
    if dice.one_in(8) {
        link.behind_pooler();
    }
    while !dice.is_spent() {
        let tenant = dice.pick(&[None, Some("a"), Some("b")]);
        let settings =
            Arc::new(Settings::default().with("search_path", Some("app")).with(TENANT, tenant));
        let isolation = dice.one_in(4).then_some(Isolation::RepeatableRead);
        link.begin(Modes { isolation, deferrable: None }, &settings);
        let mut statements = Vec::new();
        loop {
            for _ in 0..=dice.below(3) {
                server.due.push_back((
                    request(&mut link, &mut statements, &settings, dice),
                    tenant.map(str::to_owned),
                ));
            }
            let is_last = !dice.one_in(3);
            if is_last {
                link.rollback()
            } else {
                link.sync()
            }
            server.caps = (dice.pick(&[9, 1, 2]), dice.pick(&[u64::MAX, 12, 40, 70_000]));
            let has_failed = server.serve(&link.outbound().split(), dice);
            has_rows |= !server.owed.is_empty();
            let was_muted = deliver(&mut link, &mut server, has_failed, dice);
            if is_last || has_failed || was_muted {
                break;
            }
        }
        // As the pool does.
        if link.condition() == Condition::InTransaction {
            server.end_transaction().unwrap();
            link.rolled_back();
        }
        assert!(link.condition() == Condition::Idle && server.transaction.is_none());
    }
    has_rows
}

/// Has the link run a new statement or an earlier one, and returns its text.
fn request(
    link: &mut Link,
    statements: &mut Vec<Arc<Statement>>,
    settings: &Arc<Settings>,
    dice: &mut Dice,
) -> String {
    if statements.is_empty() || dice.one_in(2) {
        let approved = QUERIES[dice.below(QUERIES.len())].clone();
        let form = dice.pick(&[Form::Unnamed, Form::Named, Form::Lookup]);
        let version = dice.below(2) as u64;
        statements.push(Arc::new(Statement::new(
            approved,
            form,
            &[],
            (version, settings),
            |sql| sql.as_bytes().into(),
        )));
    }
    let statement = &statements[dice.below(statements.len())];
    match dice.below(8) {
        5 => link.parse(statement),
        6 => link.forget(statement),
        7 => link.savepoint(Savepoint::Make(1)),
        _ => {}
    }
    link.bind(b"", statement, Arguments::NONE);
    link.execute(b"", statement, 0);
    link.mark();
    match statement.approved().lookup().filter(|_| statement.form() == Form::Lookup) {
        Some(lookup) => lookup.sql.to_string(),
        None => statement.approved().sql().into_owned(),
    }
}

/// True if the link was muted on the way, as it is at a cap that ends a statement.
fn deliver(link: &mut Link, server: &mut Server, has_failed: bool, dice: &mut Dice) -> bool {
    let (replies, owed) = (server.backend.replies.split(), server.owed.split());
    let fresh = || Meter::new(server.caps.0, server.caps.1);
    let (mut client, mut meter, mut rest) = (BytesMut::new(), fresh(), &replies[..]);
    let (mut was_told, mut was_muted) = (false, false);
    while !rest.is_empty() {
        assert_eq!(link.condition(), Condition::Busy);
        let piece = dice.pick(&[usize::MAX, 1, 3, 6, 17, 200, Link::CHUNK]).min(rest.len());
        link.inbound().extend_from_slice(rest.split_off(..piece).unwrap());
        while let Some(event) = link.relay(&mut client, &mut meter).unwrap() {
            match event {
                Event::Ended(_) => meter = fresh(),
                Event::Failed(_) => was_told = true,
                Event::Capped(_) if dice.one_in(2) => {
                    link.mute();
                    was_muted = true;
                }
                Event::Capped(_) | Event::Reached => {}
                other => panic!("{other:?}"),
            }
        }
    }
    assert!(link.is_answered() && !link.is_mid_row());
    assert!(frames(&owed).starts_with(&frames(&client)), "the client got other rows");
    assert!(was_muted || (client == owed && was_told == has_failed), "the client missed something");
    was_muted
}

impl Server {
    /// True if a request has failed.
    fn serve(&mut self, requests: &[u8], dice: &mut Dice) -> bool {
        let mut has_failed = false;
        for (tag, body) in frames(requests) {
            if b"PBDE".contains(&tag) && !self.backend.is_skipping && dice.one_in(48) {
                self.fail();
            }
            has_failed |= self.backend.is_skipping;
            match self.backend.take(tag, body) {
                Some(Task::Execute(portal)) => self.execute(&portal, dice),
                Some(Task::Fail(code)) => panic!("the link is wrong about a name: {code}"),
                Some(Task::Sync) => {
                    let status =
                        self.transaction.as_ref().map(|it| if it.has_failed { b"E" } else { b"T" });
                    self.backend.reply(b'Z', status.unwrap_or(b"I"));
                }
                None => {}
            }
        }
        assert!(has_failed || self.due.is_empty());
        self.due.clear();
        has_failed
    }

    fn fail(&mut self) {
        self.backend.fail("57014");
        self.transaction.iter_mut().for_each(|it| it.has_failed = true);
    }

    fn end_transaction(&mut self) -> Option<Transaction> {
        self.backend.portals.clear();
        self.transaction.take()
    }

    fn execute(&mut self, (sql, arguments): &Portal, dice: &mut Dice) {
        match (&**sql, &mut self.transaction) {
            (_, None) => {
                assert!(sql.starts_with("BEGIN READ ONLY"), "{sql:?} outside a transaction");
                self.transaction =
                    Some(Transaction { tenant: self.tenant.clone(), ..Transaction::default() });
            }
            ("ROLLBACK", _) => drop(self.end_transaction()),
            ("COMMIT", Some(transaction)) => {
                assert!(!transaction.has_agents_work);
                self.tenant = self.end_transaction().unwrap().tenant;
            }
            ("SAVEPOINT s1", _) => {}
            (_, Some(transaction)) if sql.contains("set_config") => {
                // After the formats and the count.
                let mut fields = Fields(&arguments[6..]);
                let mut value =
                    || fields.value().unwrap().map(|it| String::from_utf8_lossy(it).into_owned());
                if value().unwrap() == TENANT {
                    transaction.tenant = value();
                }
                self.backend.reply(b'D', b"\0\x01\0\0\0\x01f");
            }
            (_, Some(transaction)) => {
                transaction.has_agents_work = true;
                assert_eq!(self.due.pop_front(), Some((sql.clone(), transaction.tenant.clone())));
                self.send_rows(dice);
                if dice.one_in(16) {
                    return self.fail();
                }
            }
        }
        self.backend.reply(b'C', b"OK\0");
    }

    fn send_rows(&mut self, dice: &mut Dice) {
        let ((mut rows, mut bytes), mut is_capped) = (self.caps, false);
        for number in 0..dice.below(5) {
            let (mut reply, is_row) = (BytesMut::new(), !dice.one_in(6));
            let length = dice.pick(&[2, 7, 30, Link::CHUNK - frame::HEADER, Link::CHUNK]);
            match is_row {
                true => frame::put(&mut reply, b'D', |row| {
                    row.extend_from_slice(&vec![number as u8; length])
                }),
                false => Report::new("NOTICE", "00000", b"!").encode(b'N', &mut reply),
            }
            let fits = reply.len() as u64 <= bytes;
            is_capped |= is_row && (!fits || rows == 0);
            if fits && !(is_row && is_capped) {
                (rows, bytes) = (rows - u64::from(is_row), bytes - reply.len() as u64);
                self.owed.extend_from_slice(&reply);
            }
            self.backend.replies.extend_from_slice(&reply);
        }
    }
}
