//! A backend of the writing role, with statements sent in batches and their results read back as text.

use bytes::{BufMut, BytesMut};
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;
use scopeguard::ScopeGuard;
use tokio_postgres::fallible_iterator::FallibleIterator;

use crate::exchange::{Exchange, Row, server_error, values};
use crate::relay::frame;
use crate::{Lease, ServerError, UpstreamError};

/// Of all the results of one batch.
pub const MAX_RESULT_BYTES: usize = 4 << 20;

/// Dropping it ends the backend, and with it any transaction.
pub(super) struct Line {
    lease: ScopeGuard<Lease, fn(Lease)>,
    requests: BytesMut,
    /// The names that this batch prepares.
    preparing: Vec<&'static str>,
    has_ended_well: bool,
}

#[derive(Default)]
pub struct Table {
    /// Each one's name and type.
    pub columns: Vec<(String, u32)>,
    pub rows: Vec<Row>,
}

pub enum Setback {
    /// With how many of the batch's statements had succeeded.
    Server(usize, Box<ServerError>),
    TooLarge,
    Lost(UpstreamError),
}

impl Table {
    pub fn value(&self) -> Option<&str> {
        self.rows.first()?.first()?.as_deref()
    }
}

impl Line {
    pub fn new(lease: Lease) -> Self {
        let lease = scopeguard::guard(lease, Lease::terminate as fn(Lease));
        Self { lease, requests: BytesMut::new(), preparing: Vec::new(), has_ended_well: true }
    }

    pub fn lease(&mut self) -> &mut Lease {
        &mut self.lease
    }

    /// Has the statement analysed, which locks its tables, and neither planned nor run.
    pub fn parse(&mut self, name: &str, sql: &str) {
        frame::put(&mut self.requests, b'P', |body| {
            frame::put_string(body, name.as_bytes());
            frame::put_string(body, sql.as_bytes());
            body.put_u16(0);
        });
    }

    pub fn queue<'v>(&mut self, sql: &str, values: impl IntoIterator<Item = Option<&'v str>>) {
        self.parse("", sql);
        self.execute("", values);
    }

    /// The same for one of our own, which the backend keeps prepared.
    pub fn queue_kept<'v>(
        &mut self,
        name: &'static str,
        sql: &str,
        values: impl IntoIterator<Item = Option<&'v str>>,
    ) {
        let backend = self.lease.backend();
        if backend.process.is_behind_pooler() {
            return self.queue(sql, values);
        }
        if !backend.kept.contains(&name) && !self.preparing.contains(&name) {
            self.preparing.push(name);
            frame::put(&mut self.requests, b'C', |body| {
                frame::put_string(body, format!("S{name}").as_bytes())
            });
            self.parse(name, sql);
        }
        self.execute(name, values);
    }

    fn execute<'v>(&mut self, name: &str, values: impl IntoIterator<Item = Option<&'v str>>) {
        let values = Vec::from_iter(values);
        frame::put(&mut self.requests, b'B', |body| {
            body.put_u8(0);
            frame::put_string(body, name.as_bytes());
            body.put_u16(0);
            body.put_u16(values.len() as u16);
            values.iter().for_each(|it| frame::put_value(body, it.map(str::as_bytes)));
            body.put_u16(0);
        });
        frame::put(&mut self.requests, b'D', |body| body.put_slice(b"P\0"));
        frame::put(&mut self.requests, b'E', |body| body.put_bytes(0, 5));
    }

    /// Sends what is queued, and gives a table for each statement.
    pub async fn run(&mut self) -> Result<Vec<Table>, Setback> {
        frontend::sync(&mut self.requests);
        let (backend, preparing) = (self.lease.backend(), std::mem::take(&mut self.preparing));
        let mut exchange = Exchange::new(&mut backend.stream);
        (exchange.requests, exchange.longest_reply) =
            (self.requests.split(), MAX_RESULT_BYTES as i32);
        let (mut tables, mut table, mut bytes, mut error) = (Vec::new(), Table::default(), 0, None);
        self.has_ended_well = false;
        let mut is_running = false;
        let read = async {
            while bytes <= MAX_RESULT_BYTES {
                match exchange.next().await? {
                    Message::RowDescription(body) => {
                        table.columns = body
                            .fields()
                            .map(|it| Ok((it.name().into(), it.type_oid())))
                            .collect()?;
                    }
                    Message::DataRow(row) => {
                        bytes += row.buffer().len();
                        table.rows.push(values(&row)?);
                    }
                    Message::BindComplete => is_running = true,
                    Message::CommandComplete(_) => {
                        tables.push(std::mem::take(&mut table));
                        is_running = false;
                    }
                    Message::ErrorResponse(body) => error = Some(server_error(&body)),
                    Message::ReadyForQuery(_) => break,
                    _ => {}
                }
            }
            Ok(())
        };
        let read = read.await;
        if exchange.is_overlong || bytes > MAX_RESULT_BYTES {
            return Err(Setback::TooLarge);
        }
        read.map_err(Setback::Lost)?;
        self.has_ended_well = true;
        if let Some(mut error) = error {
            // Until then the context is a parameter's.
            error.has_context &= is_running;
            return Err(Setback::Server(tables.len(), error));
        }
        backend.kept.extend(preparing);
        Ok(tables)
    }

    /// Whether the backend can be told anything more.
    pub fn is_sound(&self) -> bool {
        self.has_ended_well
    }

    /// For a backend that is outside any transaction.
    pub fn give_back(self) {
        if self.has_ended_well {
            drop(ScopeGuard::into_inner(self.lease));
        }
    }
}

impl From<UpstreamError> for Setback {
    fn from(error: UpstreamError) -> Self {
        Self::Lost(error)
    }
}
