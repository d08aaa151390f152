//! One call of a tool. It is admitted like a connection, and its SQL takes the path of any other.

mod collector;
mod inspection;
mod lake;
mod long_row;
mod reader;
mod settings;
mod sheet;
mod value;

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::{BufMut, BytesMut};
use futures_util::Stream;
use pgleash_gate::{Catalog, MASK, MAX_SQL_BYTES, Refusal, redact};
use pgleash_ledger::{Outcome, Record};
use pgleash_upstream::relay::frame;
use tokio::time::Instant;

use crate::access::Access;
use crate::agent::Agent;
use crate::conversation::Conversation;
use crate::registration::Registration;
use crate::write::Order;
use crate::{Engine, Failure, Visitor};
pub(crate) use collector::Collector;
pub use inspection::Inspection;
use lake::LakeAccess;
pub use lake::{LakeView, Scan};
pub use sheet::{Column, Rows};

pub use reader::{Reader, policy_for_tools};
pub(crate) use settings::iso_style;
use settings::settings;
pub(crate) use value::json_of;

/// An admitted call that has paid its rate. It holds one of the agent's connections, and ends in
/// [`Caller::query`], [`Caller::scan`], [`Caller::write`], [`Caller::conclude`] or
/// [`Caller::refuse`], each of which records it.
pub struct Caller {
    place: Place,
    since: Instant,
    time_zone: Option<String>,
}

enum Place {
    Postgres(Access),
    Lake(Box<LakeAccess>),
}

/// What a tool may know of its agent, by the kind of its database.
pub enum Vantage {
    Postgres(Reader),
    Lake(Box<LakeView>),
}

pub struct Parameter {
    /// In Postgres's text format; `None` is NULL.
    pub text: Option<String>,
    /// 0 leaves it to the server.
    pub type_oid: u32,
}

/// How much of a result is wanted, within the policy's caps.
#[derive(Clone, Copy, Default)]
pub enum Extent {
    #[default]
    All,
    /// A lower cap.
    AtMost(u64),
    /// Further rows belong to the next page, and the columns after `shown` only serve its cursor.
    Page { size: u64, shown: usize },
}

/// Records a call that is dropped while it waits for its role's first backend.
struct Arriving<'a>(&'a Engine, Option<&'a Visitor>);

impl Drop for Arriving<'_> {
    fn drop(&mut self) {
        if let Some(visitor) = self.1 {
            self.0.record_unadmitted(visitor, &Failure::client_left());
        }
    }
}

impl Engine {
    /// `visitor` is authenticated, and names its tool.
    pub async fn call(self: &Arc<Self>, visitor: &Visitor) -> Result<Caller, Failure> {
        let since = Instant::now();
        let admitted = async {
            let is_lake = self.directory.lock().config.lakes.contains_key(&visitor.database);
            let place = match is_lake {
                true => Place::Lake(Box::pin(self.enter_lake(visitor, since)).await?.into()),
                false => Place::Postgres(Access::open(self, visitor).await?),
            };
            let (registration, agent) = place.parts();
            registration.client.status.is_logging_in.store(false, Relaxed);
            if self.audit.is_failing() {
                return Err(Failure::unrecorded());
            }
            agent.admit_call()?;
            Ok(Caller { place, since, time_zone: None })
        };
        let mut arriving = Arriving(self, Some(visitor));
        let admitted = admitted.await;
        arriving.1.take();
        admitted.inspect_err(|failure| self.record_unadmitted(visitor, failure))
    }

    async fn enter_lake(
        self: &Arc<Self>,
        visitor: &Visitor,
        since: Instant,
    ) -> Result<LakeAccess, Failure> {
        let (client, agent) = self.directory.lock().admit_to_lake(visitor)?;
        let registration = Registration::new(self, client);
        self.open_account(&agent).await;
        let view = LakeView::new(&agent, &registration.client.principal)?;
        Ok(LakeAccess { registration, agent, view, since })
    }

    /// For a call that has paid no rate, so the audit log may count it instead of listing it.
    pub fn record_unadmitted(&self, visitor: &Visitor, failure: &Failure) {
        let peer = visitor.peer.map(|peer| peer.to_string());
        let record = failure.describe(visitor.record(peer.as_deref()));
        self.directory.lock().meter(visitor).count(&record);
        self.audit.record_flood(&record);
    }
}

impl Place {
    fn parts(&self) -> (&Registration, &Agent) {
        match self {
            Self::Postgres(access) => (&access.registration, &access.agent),
            Self::Lake(access) => (&access.registration, &access.agent),
        }
    }

    fn postgres(self) -> Result<Access, Failure> {
        if let Self::Postgres(access) = self { Ok(access) } else { Err(Failure::lake_has_no_sql()) }
    }
}

impl Caller {
    pub fn vantage(&self) -> Vantage {
        match &self.place {
            Place::Postgres(access) => Vantage::Postgres(Reader::of(access)),
            Place::Lake(access) => Vantage::Lake(access.view.clone().into()),
        }
    }

    /// Its statement reads and writes times in this zone, whatever the agent's is.
    pub fn in_time_zone(&mut self, zone: &str) {
        self.time_zone = Some(zone.to_owned());
    }

    /// Its statement is one that the operator has written.
    pub fn runs_vetted_query(&mut self) {
        if let Place::Postgres(access) = &mut self.place {
            access.runs_vetted_query = true;
        }
    }

    /// Judges, runs and records one read. Dropping the future stops the query, and records that.
    pub async fn query(
        self,
        sql: &str,
        parameters: &[Parameter],
        extent: Extent,
        catalog: Arc<Catalog>,
    ) -> Result<Rows, Failure> {
        let batch = match encode(sql, parameters) {
            Ok(batch) => batch,
            Err(failure) => {
                self.refuse(sql, None, &failure)?;
                return Err(failure);
            }
        };
        let access = self.place.postgres()?;
        let audit_id = access.engine().audit.next_id();
        let collector = Collector::new(access.agent.policy.mcp, extent, catalog, audit_id);
        let settings = settings(&access.agent, &access.profile, self.time_zone);
        Conversation::answer_call(access, settings, (sql, batch), collector).await
    }

    /// The same in a lake. The store must do nothing until `batches` is polled, and stop when it is dropped.
    pub async fn scan(
        self,
        scan: Scan,
        batches: impl Stream<Item = Result<Vec<Vec<Option<String>>>, Failure>> + Unpin,
    ) -> Result<Rows, Failure> {
        match self.place {
            Place::Lake(access) => access.scan(scan, batches).await,
            Place::Postgres(_) => Err(not_one_read()),
        }
    }

    /// Answers and records a verb of guarded writes.
    pub async fn write(self, order: Order) -> Result<serde_json::Value, Failure> {
        crate::write::perform(&self.place.postgres()?, order).await
    }

    /// Records a call that ran no SQL, with the JSON of its `arguments`, in which secrets are
    /// masked. An answer, of so many `bytes`, may be given only if this succeeds.
    pub fn conclude(self, arguments: Option<String>, bytes: usize) -> Result<(), Failure> {
        let (params, now) = (Vec::from_iter(arguments.map(Some)), Instant::now());
        let (registration, agent) = self.place.parts();
        let record = Record {
            params: &params,
            bytes: bytes as u64,
            elapsed: now - self.since,
            ..registration.record()
        };
        registration.write(agent, &Record { outcome: Outcome::Ok, ..record }, now)
    }

    /// The same for a call that failed before its `sql`, if it has any, was judged.
    pub fn refuse(
        self,
        sql: &str,
        arguments: Option<String>,
        failure: &Failure,
    ) -> Result<(), Failure> {
        let sql = redact(&sql[..sql.floor_char_boundary(MAX_SQL_BYTES)]);
        let is_masked =
            matches!(sql, Cow::Owned(_)) || arguments.as_ref().is_some_and(|it| it.contains(MASK));
        let (params, now) = (Vec::from_iter(arguments.map(Some)), Instant::now());
        let (registration, agent) = self.place.parts();
        let record = Record {
            sql: &sql,
            params: &params,
            elapsed: now - self.since,
            ..registration.record()
        };
        let mut record = failure.describe(record);
        // A message may quote what has been masked.
        record.message.take_if(|_| is_masked);
        registration.write(agent, &record, now)
    }
}

/// A call has no session for a transaction, cursor or setting to live in.
pub(crate) fn not_one_read() -> Failure {
    Failure::refusal("42501", "statement", "each call runs one read, in a transaction of its own")
        .hint("Send a single SELECT, EXPLAIN or SHOW. Transactions, cursors and SET do not carry over between calls.")
}

/// The messages that a driver would send.
fn encode(sql: &str, parameters: &[Parameter]) -> Result<BytesMut, Failure> {
    if sql.len() > MAX_SQL_BYTES {
        return Err(Refusal::too_large(sql.len()).into());
    }
    if sql.contains('\0') {
        return Err(Failure::refusal(
            "22021",
            "encoding",
            "SQL text cannot hold the character U+0000",
        ));
    }
    let count = u16::try_from(parameters.len()).map_err(|_| {
        Failure::refusal("54000", "size", format!("a statement can have {} parameters", u16::MAX))
    })?;
    let mut batch = BytesMut::with_capacity(sql.len() + 128);
    frame::put(&mut batch, b'P', |body| {
        body.put_u8(0);
        frame::put_string(body, sql.as_bytes());
        body.put_u16(count);
        parameters.iter().for_each(|parameter| body.put_u32(parameter.type_oid));
    });
    frame::put(&mut batch, b'B', |body| {
        body.put_bytes(0, 4);
        body.put_u16(count);
        parameters.iter().for_each(|parameter| {
            frame::put_value(body, parameter.text.as_deref().map(str::as_bytes))
        });
        body.put_u16(0);
    });
    frame::put(&mut batch, b'D', |body| body.put_slice(b"P\0"));
    frame::put(&mut batch, b'E', |body| body.put_bytes(0, 5));
    frame::put_empty(&mut batch, b'S');
    Ok(batch)
}
