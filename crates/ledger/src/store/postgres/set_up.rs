//! Readies a new connection and, for a proxy that starts, the schema.

use tokio_postgres::Client;

use crate::store::{Fault, PATIENCE};

/// What takes a store from each format to the next.
const MIGRATIONS: [&str; 1] = [include_str!("format-1.sql")];
const FORMAT: i64 = MIGRATIONS.len() as i64;

/// A proxy that has frozen or vanished must not keep its locks, and a role that does not own the
/// tables must get an error and not an empty list of revocations.
const SETTINGS: &str = "set search_path = pgleash; set row_security = off; set jit = off;
    set default_transaction_isolation = 'read committed';
    set idle_in_transaction_session_timeout = '3s'; set idle_session_timeout = '2min';
    select set_config('synchronous_commit', 'on', false) where current_setting('synchronous_commit') in ('off', 'local')";

/// What is to be done about a schema that is missing, or of an earlier format.
#[derive(Clone, Copy)]
pub(in crate::store) enum Lack {
    /// The DSN may be wrong, and an empty store would pass for one with no revocations.
    Refuse,
    Mend,
    /// Mend it, and roll that back.
    Rehearse,
}

pub(super) async fn set_up(client: &Client, lack: Lack) -> Result<(), Fault> {
    client
        .batch_execute(&format!("set statement_timeout = {}; {SETTINGS}", PATIENCE.as_millis()))
        .await?;
    let sql = "select case when pg_is_in_recovery() then 'it is a standby; name the primary'
        when current_setting('transaction_read_only')::bool then 'it is read-only'
        when current_setting('server_encoding') not in ('UTF8', 'SQL_ASCII') then 'its encoding is not UTF8' end";
    if let Some(objection) = client.query_typed_one(sql, &[]).await?.try_get(0)? {
        return Err(Fault::Postgres(objection));
    }
    match (format(client).await?, lack) {
        (FORMAT, _) => Ok(()),
        (later, _) if later > FORMAT => Err(Fault::Later(later)),
        (_, Lack::Refuse) => Err(Fault::NotMade),
        (earlier, Lack::Mend) => {
            migrate(client, "commit").await?;
            if earlier == 0 {
                tracing::warn!(
                    "made a new, empty state store; if this fleet has one already, state_store names the wrong database"
                );
            }
            Ok(())
        }
        (_, Lack::Rehearse) => migrate(client, "rollback").await,
    }
}

/// The catalog is read as a table, since its cache may not have heard of another's commit yet.
async fn format(client: &Client) -> Result<i64, Fault> {
    let sql = "select from pg_tables where (schemaname, tablename) = ('pgleash', 'format')";
    if client.query_typed(sql, &[]).await?.is_empty() {
        return Ok(0);
    }
    Ok(client.query_typed_one("select number from pgleash.format", &[]).await?.try_get(0)?)
}

/// Of several processes that start at once, one does it.
async fn migrate(client: &Client, end: &str) -> Result<(), Fault> {
    client.batch_execute("begin; select pg_advisory_xact_lock(hashtext('pgleash.format'))").await?;
    // IF NOT EXISTS would need the right to make one all the same.
    let sql = "select from pg_namespace where nspname = 'pgleash'";
    if client.query_typed(sql, &[]).await?.is_empty() {
        client.batch_execute("create schema pgleash").await.map_err(|error| {
            let cause = Fault::from(error);
            Fault::Postgres(format!(
                "{cause}; have the role own the database, or a schema pgleash in it"
            ))
        })?;
    }
    for (migration, next) in MIGRATIONS.iter().zip(1..).skip(format(client).await? as usize) {
        client.batch_execute(&format!("{migration}; update format set number = {next}")).await?;
    }
    Ok(client.batch_execute(end).await?)
}
