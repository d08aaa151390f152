//! Readies a new connection, and the schema if that is missing or of an earlier format.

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

pub(super) async fn set_up(client: &Client) -> Result<(), Fault> {
    client
        .batch_execute(&format!("set statement_timeout = {}; {SETTINGS}", PATIENCE.as_millis()))
        .await?;
    let sql =
        "select pg_is_in_recovery(), current_setting('server_encoding') in ('UTF8', 'SQL_ASCII')";
    let server = client.query_typed_one(sql, &[]).await?;
    if server.try_get(0)? {
        return Err(Fault::Postgres("it is a standby; name the primary".into()));
    }
    if !server.try_get::<_, bool>(1)? {
        return Err(Fault::Postgres("the database's encoding is not UTF8".into()));
    }
    if format(client).await? < FORMAT {
        migrate(client).await?;
    }
    match format(client).await? {
        FORMAT => Ok(()),
        later => Err(Fault::Later(later)),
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
async fn migrate(client: &Client) -> Result<(), Fault> {
    client.batch_execute("begin; select pg_advisory_xact_lock(hashtext('pgleash.format'))").await?;
    // IF NOT EXISTS would need the right to make one all the same.
    let sql = "select from pg_namespace where nspname = 'pgleash'";
    if client.query_typed(sql, &[]).await?.is_empty() {
        client.batch_execute("create schema pgleash").await?;
    }
    for (migration, next) in MIGRATIONS.iter().zip(1..).skip(format(client).await? as usize) {
        client.batch_execute(&format!("{migration}; update format set number = {next}")).await?;
    }
    Ok(client.batch_execute("commit").await?)
}
