//! All that the store needs of a database. Statements have parameters `$1`, `$2` and so on.

use super::value::{Column, Row, Value};
use super::{Fault, Store, StoreError};

/// What has become of the store since it was last used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Continuity {
    Unbroken,
    /// It may have been set back unseen, so it is to be read from its start.
    Interrupted,
    /// It is another one, such as a backup or an empty store in place of a lost one.
    Replaced,
}

#[derive(Clone, Copy)]
pub(super) enum Writing {
    /// No other process reads in order to write meanwhile.
    Alone,
    /// The statements only add to what is there, so others may too.
    Additive,
}

pub(super) trait Link: Send {
    /// For an error, with a leading space.
    fn place(&self) -> String;
    fn resume(&mut self) -> Result<Continuity, Fault>;
    fn is_another(&mut self) -> Result<bool, Fault>;
    fn has_news(&mut self) -> Result<bool, Fault>;
    /// Runs the statement with each set of values, and gives the rows of each run.
    fn run(&self, sql: &str, runs: Vec<Vec<Value>>) -> Result<Vec<Vec<Row>>, Fault>;
    fn begin(&self, writing: Writing) -> Result<(), Fault>;
    /// Whether the next writes must outlast a loss of power. Any write outlasts the process.
    fn set_durable(&self, is_durable: bool) -> Result<(), Fault>;
    fn roll_back(&self);
    /// `None` where a commit that fails has surely failed.
    fn transaction_id(&self) -> Result<Option<i64>, Fault>;
    fn has_committed(&self, transaction: i64) -> Result<bool, Fault>;
    /// True for one connection at a time, of those that ask.
    fn claim_lead(&self) -> Result<bool, Fault>;
}

/// The store's statements belong to it while it lives. Dropping it rolls back.
pub(super) struct Transaction<'a>(Option<&'a Store>);

impl Store {
    pub(super) fn select_each<T>(
        &self,
        sql: &str,
        runs: Vec<Vec<Value>>,
        read: impl Fn(&mut Row) -> Result<T, Fault>,
    ) -> Result<Vec<Vec<T>>, StoreError> {
        if runs.is_empty() {
            return Ok(Vec::new());
        }
        let read_all = |rows: Vec<Row>| rows.into_iter().map(|mut row| read(&mut row)).collect();
        let found = self.link.run(sql, runs).and_then(|it| it.into_iter().map(read_all).collect());
        found.map_err(|fault| self.error(fault))
    }

    pub(super) fn select<T>(
        &self,
        sql: &str,
        values: Vec<Value>,
        read: impl Fn(&mut Row) -> Result<T, Fault>,
    ) -> Result<Vec<T>, StoreError> {
        Ok(self.select_each(sql, vec![values], read)?.pop().unwrap_or_default())
    }

    pub(super) fn single<T: Column>(&self, sql: &str, values: Vec<Value>) -> Result<T, StoreError> {
        self.select(sql, values, Row::take)?.pop().ok_or_else(|| self.error(Fault::Damaged))
    }

    pub(super) fn execute_each(&self, sql: &str, runs: Vec<Vec<Value>>) -> Result<(), StoreError> {
        self.select_each(sql, runs, |_| Ok(())).map(drop)
    }

    /// Counts the rows that it returns.
    pub(super) fn execute(&self, sql: &str, values: Vec<Value>) -> Result<usize, StoreError> {
        Ok(self.select(sql, values, |_| Ok(()))?.len())
    }

    pub(super) fn begin(&self, writing: Writing) -> Result<Transaction<'_>, StoreError> {
        let transaction = Transaction(Some(self));
        let begun = self.link.set_durable(true).and_then(|()| self.link.begin(writing));
        begun.map(|()| transaction).map_err(|fault| self.error(fault))
    }
}

impl Transaction<'_> {
    pub fn commit(mut self) -> Result<(), StoreError> {
        self.0.map(|store| store.execute("commit", Vec::new())).transpose()?;
        self.0 = None;
        Ok(())
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        self.0.inspect(|store| store.link.roll_back());
    }
}
