//! The store as the schema `pgleash` of a Postgres database.

mod session;
mod set_up;

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use pgleash_connect::{ConnectError, Dsn};
use pgleash_policy::Secret;
use tokio_postgres::Client;
use tokio_postgres::types::{ToSql, Type};

use super::link::{Continuity, Link, Writing};
use super::value::{Column, Row, Value, values};
use super::{Fault, StoreError};
use session::Session;
pub(super) use set_up::Lack;

/// Calls that have queued behind a connection that failed must not each wait for their own.
const PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Postgres {
    dsn: Secret,
    /// Any fault ends it, since nobody can tell what state that has left it in.
    session: RefCell<Option<Session>>,
    place: String,
    /// Differs for a store that has been made again.
    identity: String,
    setback: Option<(Instant, String)>,
}

impl Postgres {
    pub fn open(dsn: &Secret) -> Result<Self, StoreError> {
        let mut link = Self::new(dsn);
        link.connect().map_err(|fault| StoreError::new(link.place(), fault))?;
        Ok(link)
    }

    pub fn prepare(dsn: &Secret, lack: Lack) -> Result<(), StoreError> {
        let mut link = Self::new(dsn);
        link.open_session(lack).map_err(|fault| StoreError::new(link.place(), fault))
    }

    fn new(dsn: &Secret) -> Self {
        let (session, place, identity) = Default::default();
        Self { dsn: dsn.clone(), session, place, identity, setback: None }
    }

    fn open_session(&mut self, lack: Lack) -> Result<(), Fault> {
        let mut dsn = Dsn::resolve(&self.dsn, None)?;
        self.place = format!(" at {dsn}");
        if dsn.hosts().count() > 1 {
            dsn = dsn.with(&[("target_session_attrs", "primary")]).map_err(ConnectError::from)?;
        }
        let session = Session::open(dsn)?;
        session.call(move |client| async move { set_up::set_up(&client, lack).await })?;
        self.session = Some(session).into();
        Ok(())
    }

    fn connect(&mut self) -> Result<Continuity, Fault> {
        self.open_session(Lack::Refuse)?;
        Ok(if self.is_another()? { Continuity::Replaced } else { Continuity::Interrupted })
    }

    fn single<T: Column>(&self, sql: &str, values: Vec<Value>) -> Result<T, Fault> {
        self.run(sql, vec![values])?.into_iter().flatten().next().ok_or(Fault::Damaged)?.take()
    }

    fn call<T, F>(&self, work: impl FnOnce(Arc<Client>) -> F) -> Result<T, Fault>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Fault>> + Send + 'static,
    {
        let lost = || Fault::Postgres("the connection has been lost".into());
        let session = self.session.take().ok_or_else(lost)?;
        let outcome = session.call(work)?;
        self.session.replace(Some(session));
        Ok(outcome)
    }

    fn batch(&self, sql: &'static str) -> Result<(), Fault> {
        self.call(move |client| async move { Ok(client.batch_execute(sql).await?) })
    }
}

impl Link for Postgres {
    fn place(&self) -> String {
        self.place.clone()
    }

    fn resume(&mut self) -> Result<Continuity, Fault> {
        if self.session.get_mut().as_ref().is_some_and(Session::is_open) {
            return Ok(Continuity::Unbroken);
        }
        if let Some((_, fault)) = self.setback.as_ref().filter(|(at, _)| at.elapsed() < PAUSE) {
            return Err(Fault::Postgres(fault.clone()));
        }
        self.connect().inspect_err(|fault| self.setback = Some((Instant::now(), fault.to_string())))
    }

    fn is_another(&mut self) -> Result<bool, Fault> {
        let sql = "select oid || '/' || 'revision'::regclass::oid from pg_database where datname = current_database()";
        let identity = self.single(sql, Vec::new())?;
        Ok(std::mem::replace(&mut self.identity, identity) != self.identity)
    }

    fn has_news(&mut self) -> Result<bool, Fault> {
        Ok(true)
    }

    /// The runs share one round trip.
    fn run(&self, sql: &str, runs: Vec<Vec<Value>>) -> Result<Vec<Vec<Row>>, Fault> {
        let sql = sql.to_owned();
        self.call(move |client| async move {
            try_join_all(runs.iter().map(|values| query(&client, &sql, values))).await
        })
    }

    /// A row's lock, since one on a table would wait for autovacuum.
    fn begin(&self, writing: Writing) -> Result<(), Fault> {
        self.batch(match writing {
            Writing::Alone => "begin; select from revision for update",
            Writing::Additive => "begin",
        })
    }

    fn set_durable(&self, _: bool) -> Result<(), Fault> {
        Ok(())
    }

    fn roll_back(&self) {
        self.batch("rollback").ok();
    }

    fn transaction_id(&self) -> Result<Option<i64>, Fault> {
        self.single("select pg_current_xact_id()::text::bigint", Vec::new())
    }

    /// After a failover it may be one that this server has not come to yet.
    fn has_committed(&self, transaction: i64) -> Result<bool, Fault> {
        let sql = "select case when id < pg_current_xact_id() then pg_xact_status(id) end from cast($1::text as xid8) id";
        match self.single::<Option<String>>(sql, values![transaction])?.as_deref() {
            Some("in progress") => {
                Err(Fault::Postgres("an earlier commit has not ended yet".into()))
            }
            status => Ok(status == Some("committed")),
        }
    }

    fn claim_lead(&self) -> Result<bool, Fault> {
        let sql = "select pg_try_advisory_lock('reviews'::regclass::oid::bigint)::int::bigint";
        Ok(self.single::<i64>(sql, Vec::new())? == 1)
    }
}

async fn query(client: &Client, sql: &str, values: &[Value]) -> Result<Vec<Row>, Fault> {
    let rows = client.query_typed(sql, &Vec::from_iter(values.iter().map(parameter))).await?;
    let read = |row: &tokio_postgres::Row| {
        let values = (0..row.len()).map(|at| value(row, at));
        Ok(Row(values.collect::<Result<Vec<_>, _>>()?.into_iter()))
    };
    rows.iter().map(read).collect::<Result<_, tokio_postgres::Error>>().map_err(Fault::from)
}

fn parameter(value: &Value) -> (&(dyn ToSql + Sync), Type) {
    match value {
        Value::Null => (&None::<&str>, Type::UNKNOWN),
        Value::Integer(number) => (number, Type::INT8),
        Value::Text(text) => (text, Type::TEXT),
        Value::Bytes(bytes) => (bytes, Type::BYTEA),
    }
}

fn value(row: &tokio_postgres::Row, at: usize) -> Result<Value, tokio_postgres::Error> {
    Ok(match *row.columns()[at].type_() {
        Type::INT8 => row.try_get::<_, Option<i64>>(at)?.into(),
        Type::BYTEA => row.try_get::<_, Option<&[u8]>>(at)?.into(),
        _ => row.try_get::<_, Option<&str>>(at)?.into(),
    })
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Postgres(pgleash_connect::explain(&error))
    }
}
