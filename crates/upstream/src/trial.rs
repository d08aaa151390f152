//! Explains or runs a statement that no client waits for, in a transaction that is rolled back.

use bytes::{BufMut, BytesMut};
use pgleash_gate::Approved;
use postgres_protocol::message::frontend;
use scopeguard::ScopeGuard;

use crate::exchange::{Exchange, Row, values};
use crate::inquiry::begin;
use crate::relay::{MAX_PLAN, Settings, frame};
use crate::{Answer, Lease, Role, UpstreamError, Want};

#[derive(Clone, Copy)]
pub struct Trial<'a> {
    pub approved: &'a Approved,
    pub parameters: &'a [TrialParameter],
    pub settings: &'a Settings,
    /// The comment that says whose statement it is.
    pub byline: &'a str,
}

pub struct TrialParameter {
    pub type_oid: u32,
    pub is_binary: bool,
    pub value: Option<Vec<u8>>,
}

#[derive(Default)]
pub struct Yield {
    /// Each one's name and type.
    pub columns: Vec<(String, u32)>,
    pub first_rows: Vec<Row>,
    pub rows: u64,
    pub bytes: u64,
}

impl Role {
    /// The JSON of EXPLAIN with these further options; `None` if the statement runs no query,
    /// or if that is too long.
    pub async fn explain(
        &self,
        want: Want,
        trial: Trial<'_>,
        options: &str,
    ) -> Result<Answer<Option<String>>, UpstreamError> {
        let Some(sql) = trial.approved.explain(options) else { return Ok(Ok(None)) };
        let answer = self.try_out(want, trial, &sql, (1, MAX_PLAN as u64)).await?;
        Ok(answer.map(|it| it.first_rows.into_iter().flatten().flatten().next()))
    }

    /// Keeps so many rows, and stops once the result has passed `max_bytes`.
    pub async fn rehearse(
        &self,
        want: Want,
        trial: Trial<'_>,
        (kept, max_bytes): (usize, u64),
    ) -> Result<Answer<Yield>, UpstreamError> {
        self.try_out(want, trial, &trial.approved.sql(), (kept, max_bytes)).await
    }

    /// Dropping the future stops it.
    async fn try_out(
        &self,
        want: Want,
        trial: Trial<'_>,
        sql: &str,
        (kept, max_bytes): (usize, u64),
    ) -> Result<Answer<Yield>, UpstreamError> {
        let mut lease = scopeguard::guard(self.lease(want).await?, Lease::terminate);
        let backend = lease.backend();
        if trial.approved.runs_foreign_code() {
            backend.link.soil();
        }
        let mut exchange = Exchange::new(&mut backend.stream);
        exchange.longest_reply = max_bytes.max(MAX_PLAN as u64).try_into().unwrap_or(i32::MAX);
        begin(&mut exchange, trial.settings)?;
        put_statement(&mut exchange.requests, &[trial.byline, sql].concat(), trial.parameters)?;
        exchange.sync();
        exchange.query("ROLLBACK")?;
        let (mut result, mut settings) = (Yield::default(), trial.settings.iter());
        let outcome = exchange.finish_with(|row| {
            if settings.next().is_none() {
                (result.rows, result.bytes) =
                    (result.rows + 1, result.bytes + row.buffer().len() as u64);
                result
                    .first_rows
                    .extend((result.first_rows.len() < kept).then(|| values(row)).transpose()?);
            }
            (result.bytes <= max_bytes)
                .then_some(())
                .ok_or_else(|| UpstreamError::protocol("past the byte cap"))
        });
        let outcome = outcome.await;
        result.columns = exchange.descriptions.pop().unwrap_or_default().columns;
        if exchange.is_overlong || result.bytes > max_bytes {
            return Ok(Ok(Yield { bytes: u64::MAX, ..result }));
        }
        let outcome = outcome?;
        drop(ScopeGuard::into_inner(lease));
        Ok(outcome.map(|()| result))
    }
}

fn put_statement(
    requests: &mut BytesMut,
    sql: &str,
    parameters: &[TrialParameter],
) -> std::io::Result<()> {
    frontend::parse("", sql, parameters.iter().map(|it| it.type_oid), requests)?;
    frontend::describe(b'S', "", requests)?;
    frame::put(requests, b'B', |body| {
        body.put_bytes(0, 2);
        body.put_u16(parameters.len() as u16);
        parameters.iter().for_each(|it| body.put_u16(it.is_binary.into()));
        body.put_u16(parameters.len() as u16);
        parameters.iter().for_each(|it| frame::put_value(body, it.value.as_deref()));
        body.put_u16(0);
    });
    frontend::execute("", 0, requests)
}
