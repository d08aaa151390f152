//! Makes sure that a writer's DSN leads to the database that its agents read, and not to a copy.

use pgleash_connect::Dsn;

use super::Writer;
use crate::backend::Backend;
use crate::{UpstreamError, catalog};

/// A standby gives the same as its primary, and so does a server that was restored from its backup.
const LINEAGE: &str = "system_identifier, pg_catalog.current_database()";
const START: &str = ", extract(epoch from pg_catalog.pg_postmaster_start_time())";

impl Writer {
    pub(super) async fn check_identity(&self, backend: &mut Backend) -> Result<(), UpstreamError> {
        let (own, primary) = (Dsn::resolve(&self.dsn, None)?.to_string(), self.readers.primary());
        if own == primary.resolve()?.to_string() {
            return Ok(());
        }
        let reader = self.readers.authority().unwrap_or(primary).client("pgleash").await?;
        let is_standby = reader
            .query_typed_one("select pg_catalog.pg_is_in_recovery()", &[])
            .await?
            .try_get(0)?;
        let start = if is_standby { "" } else { START };
        let sql = format!(
            "select pg_catalog.concat_ws('/', {LINEAGE}{start}) from pg_catalog.pg_control_system()"
        );
        let theirs: String = reader.query_typed_one(&sql, &[]).await?.try_get(0)?;
        match catalog::ask(backend, &sql, None).await? == theirs {
            true => Ok(()),
            false => Err(UpstreamError::OtherDatabase(own.into())),
        }
    }
}
