//! Loads the catalog snapshot that the gate judges against.

use std::sync::Arc;

use futures_util::future::join3;
use pgleash_gate::{Catalog, Sizes};
use pgleash_policy::spelling::array;
use tokio_postgres::types::{FromSql, ToSql, Type};
use tokio_postgres::{Client, Error, Row};

use crate::UpstreamError;
use crate::backend::Backend;

/// A name in the queries must not resolve to a user's object, and compiling them takes longer
/// than running them.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED, READ ONLY;
    SET LOCAL search_path = pg_catalog, pg_temp;
    SET LOCAL standard_conforming_strings = on; SET LOCAL jit = off";

/// At 50,000 tables, hash joins take half the time of an index lookup for each table.
const HASH_JOINS: &str = "SET LOCAL enable_nestloop = off; SET LOCAL work_mem = '32MB'";

/// For when `sizes.sql` meets a lock after all, or the role may not see locks.
const NOTED_SIZES: &str = "select coalesce(json_agg(json_build_array(
        oid::int8, array[relpages::float8 * current_setting('block_size')::int, reltuples])), '[]')::text
    from pg_class where relkind in ('r', 'm') and oid >= 16384 and relpages > 0";

/// Differs whenever a verdict could.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fingerprint(Vec<Option<i64>>);

/// Differs once any transaction that wrote has ended, or the server's config has been reloaded.
/// A standby has none, since its snapshot does not list its open transactions.
pub(crate) async fn moment(client: &Client) -> Result<Option<String>, Error> {
    let sql = "select case when not pg_catalog.pg_is_in_recovery() then
        pg_catalog.concat(pg_catalog.pg_current_snapshot(), ' ', pg_catalog.pg_conf_load_time()) end";
    client.query_typed_one(sql, &[]).await?.try_get(0)
}

/// Whether a relation, function or type in any schema has this name.
pub(crate) async fn has_name(client: &Client, name: &str) -> Result<bool, Error> {
    let sql =
        "select exists (select from pg_catalog.pg_class where relname operator(pg_catalog.=) $1)
        or exists (select from pg_catalog.pg_proc where proname operator(pg_catalog.=) $1)
        or exists (select from pg_catalog.pg_type where typname operator(pg_catalog.=) $1)";
    client.query_typed_one(sql, &[(&name, Type::NAME)]).await?.try_get(0)
}

pub async fn fingerprint(client: &Client) -> Result<Fingerprint, Error> {
    let begin = format!("{BEGIN}; {HASH_JOINS}");
    query(client, &begin, include_str!("fingerprint.sql"), &[]).await?.try_get(0).map(Fingerprint)
}

/// Loads a snapshot in which the search paths of `roles` and of the client's own role resolve.
pub async fn load(client: &Client, roles: &[String]) -> Result<Catalog, Error> {
    let row =
        query(client, BEGIN, &with_fields(include_str!("load.sql")), &[(&roles, Type::TEXT_ARRAY)])
            .await?;
    off_thread(move || row.try_get(0)).await.map(|Loaded(catalog)| catalog)
}

pub(crate) async fn sizes(client: &Client, catalog: Arc<Catalog>) -> Result<Sizes, UpstreamError> {
    let begin = format!("{BEGIN}; {HASH_JOINS}; SET LOCAL lock_timeout = '100ms'");
    let row = match query(client, &begin, include_str!("sizes.sql"), &[]).await {
        Ok(row) => row,
        Err(_) => query(client, BEGIN, NOTED_SIZES, &[]).await?,
    };
    let json: String = row.try_get(0)?;
    let sizes = off_thread(move || Sizes::parse(&json, &catalog)).await;
    sizes.map_err(|error| UpstreamError::protocol(&error.to_string()))
}

pub(crate) async fn fingerprint_over(backend: &mut Backend) -> Result<String, UpstreamError> {
    ask(backend, include_str!("fingerprint.sql"), None).await
}

pub(crate) async fn load_over(
    backend: &mut Backend,
    roles: &[String],
) -> Result<Catalog, UpstreamError> {
    let roles = array(roles);
    let json = ask(backend, &with_fields(include_str!("load.sql")), Some(&roles)).await?;
    let loaded = off_thread(move || serde_json::from_str(&json).map(Catalog::new)).await;
    loaded.map_err(|error| UpstreamError::protocol(&error.to_string()))
}

/// Over a backend that clients have used, and may have left any setting on. A query that takes
/// an `argument` answers in bytea.
pub(crate) async fn ask(
    backend: &mut Backend,
    sql: &str,
    argument: Option<&str>,
) -> Result<String, UpstreamError> {
    let rows = backend.ask(|exchange| {
        exchange.longest_reply = i32::MAX;
        exchange.query(&format!(
            "{BEGIN}; SET LOCAL client_encoding = UTF8; SET LOCAL statement_timeout = 0"
        ))?;
        exchange.execute(sql, argument, argument.is_some())?;
        exchange.query("ROLLBACK")
    });
    Ok(rows.await?.into_iter().flatten().flatten().next().unwrap_or_default())
}

pub(crate) fn with_fields(sql: &str) -> String {
    sql.replace("{fields}", include_str!("fields.sql"))
}

/// Indexing a large catalog takes too long for an I/O thread.
pub(crate) async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(done) => done,
        Err(error) => match error.try_into_panic() {
            Ok(panic) => std::panic::resume_unwind(panic),
            Err(_shutting_down) => std::future::pending().await,
        },
    }
}

/// All three requests are sent at once, so a caller that gives up leaves no transaction open.
async fn query(
    client: &Client,
    begin: &str,
    sql: &str,
    parameters: &[(&(dyn ToSql + Sync), Type)],
) -> Result<Row, Error> {
    let (begin, row, end) = join3(
        client.batch_execute(begin),
        client.query_typed_one(sql, parameters),
        client.batch_execute("ROLLBACK"),
    )
    .await;
    begin.and(end).and(row)
}

struct Loaded(Catalog);

impl FromSql<'_> for Loaded {
    fn from_sql(_: &Type, raw: &[u8]) -> Result<Self, Box<dyn std::error::Error + Sync + Send>> {
        Ok(Self(Catalog::new(serde_json::from_str(&String::from_utf8_lossy(raw))?)))
    }

    fn accepts(ty: &Type) -> bool {
        *ty == Type::BYTEA
    }
}
