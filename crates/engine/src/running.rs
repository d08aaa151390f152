//! The statements that are under way, as an operator sees and cancels them.

use std::time::Duration;

use pgleash_ledger::{Outcome, Record};

use crate::interrupt::Request;
use crate::{Actor, Engine, Visitor};

/// A statement that has run or streamed for long enough to get a `started` record.
pub struct Running {
    /// That record's.
    pub id: u64,
    /// Without its password.
    pub visitor: Visitor,
    pub tenant: Option<String>,
    /// With secrets masked.
    pub sql: String,
    pub server: Option<String>,
    pub elapsed: Duration,
}

impl Engine {
    /// The longest first.
    pub fn running(&self) -> Vec<Running> {
        let directory = self.directory.lock();
        let all = directory.clients.values().filter_map(|client| {
            let started = client.status.running()?;
            Some(Running {
                id: started.id,
                visitor: Visitor { password: None, ..client.visitor.clone() },
                tenant: client.principal.tenant.clone(),
                sql: started.sql,
                server: started.server,
                elapsed: started.since.elapsed(),
            })
        });
        let mut all: Vec<_> = all.collect();
        all.sort_by_key(|it| std::cmp::Reverse(it.elapsed));
        all
    }

    /// False if that statement has ended. Its connection stays open.
    pub fn cancel(&self, id: u64, actor: Actor) -> bool {
        let directory = self.directory.lock();
        let client = directory
            .clients
            .values()
            .find(|it| it.status.running().is_some_and(|it| it.id == id))
            .cloned();
        drop(directory);
        client.iter().for_each(|client| client.interrupt.raise(Request::Cancel));
        self.record_act(&Record {
            outcome: client.as_ref().map_or(Outcome::Error, |_| Outcome::Ok),
            database: client.as_ref().map_or("", |it| &it.visitor.database),
            sql: &format!("cancel {id}"),
            ..actor.record()
        });
        client.is_some()
    }
}
