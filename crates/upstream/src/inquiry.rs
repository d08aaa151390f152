//! The proxy's own questions about tables and statements, asked as an agent's role.

use pgleash_gate::Approved;
use postgres_protocol::IsNull;
use postgres_protocol::message::frontend;
use scopeguard::ScopeGuard;

use crate::exchange::Exchange;
use crate::relay::Settings;
use crate::{Lease, Role, ServerError, UpstreamError, Want, catalog};

/// The server's error, where the connection is sound and the question was not.
pub type Answer<T> = Result<T, Box<ServerError>>;

/// A statement as Postgres has parsed it.
#[derive(Debug, Default)]
pub struct Description {
    pub parameter_types: Vec<u32>,
    /// Each one's name and type.
    pub columns: Vec<(String, u32)>,
}

/// How far a statement is taken. It is never executed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    Parse,
    /// Also planned, with NULL for each parameter, which is when Postgres checks the grants.
    Bind,
}

const NOT_GRANTED: &str = "42501";

impl Role {
    /// `sql` takes `argument` as `$1`, and answers with one bytea of UTF-8. Dropping the future
    /// stops it.
    pub async fn inquire(
        &self,
        want: Want,
        sql: &'static str,
        argument: &str,
    ) -> Result<Answer<String>, UpstreamError> {
        let mut lease = scopeguard::guard(self.lease(want).await?, Lease::terminate);
        let answer = catalog::ask(lease.backend(), sql, Some(argument)).await;
        drop(ScopeGuard::into_inner(lease));
        match answer {
            Err(UpstreamError::Server(error)) => Ok(Err(error)),
            other => other.map(Ok),
        }
    }

    /// `types` are those declared for its parameters. Dropping the future stops it.
    pub async fn describe(
        &self,
        want: Want,
        (approved, types): (&Approved, &[u32]),
        settings: &Settings,
        depth: Depth,
    ) -> Result<Answer<Description>, UpstreamError> {
        let mut lease = scopeguard::guard(self.lease(want).await?, Lease::terminate);
        let backend = lease.backend();
        let mut exchange = Exchange::new(&mut backend.stream);
        begin(&mut exchange, settings)?;
        let nulls = vec![None; types.len().max(approved.parameter_count())];
        queue(&mut exchange, &approved.sql(), types, (depth == Depth::Bind).then_some(&nulls))?;
        exchange.sync();
        exchange.query("ROLLBACK")?;
        let outcome = exchange.finish().await?;
        let mut descriptions = exchange.descriptions;
        if approved.runs_foreign_code() {
            backend.link.soil();
        }
        drop(ScopeGuard::into_inner(lease));
        let is_parsed = descriptions.len() > settings.iter().count();
        Ok(match outcome {
            // Any other error of a Bind may come from the NULLs.
            Err(error) if !is_parsed || error.code == NOT_GRANTED => Err(error),
            _ => Ok(descriptions.pop().unwrap_or_default()),
        })
    }
}

/// Opens a read-only transaction under `settings`, each of which leaves a description.
pub(crate) fn begin(exchange: &mut Exchange, settings: &Settings) -> Result<(), UpstreamError> {
    exchange.query("BEGIN READ ONLY; SET LOCAL client_encoding = UTF8")?;
    for (name, value) in settings.iter() {
        let sql = "select pg_catalog.set_config($1, $2, true)";
        queue(exchange, sql, &[], Some(&[Some(name), Some(value)]))?;
        frontend::execute("", 0, &mut exchange.requests)?;
    }
    Ok(())
}

/// Parse and Describe, and Bind if there are `values`.
fn queue(
    exchange: &mut Exchange,
    sql: &str,
    types: &[u32],
    values: Option<&[Option<&str>]>,
) -> Result<(), UpstreamError> {
    let requests = &mut exchange.requests;
    frontend::parse("", sql, types.iter().copied(), requests)?;
    frontend::describe(b'S', "", requests)?;
    let Some(values) = values else { return Ok(()) };
    let put = |value: &Option<&str>, body: &mut bytes::BytesMut| {
        body.extend_from_slice(value.unwrap_or_default().as_bytes());
        Ok(if value.is_some() { IsNull::No } else { IsNull::Yes })
    };
    frontend::bind("", "", None, values, put, None, requests)
        .map_err(|_| UpstreamError::protocol("there are too many parameters to send"))
}
