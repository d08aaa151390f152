//! Makes sure that a writer's DSN leads to the database that its agents read, and not to a copy.

use pgleash_connect::Dsn;

use super::Writer;
use crate::backend::Backend;
use crate::{UpstreamError, catalog};

/// A standby gives the same as its primary.
const IDENTITY: &str = "select pg_catalog.concat_ws('/', system_identifier, pg_catalog.current_database()) from pg_catalog.pg_control_system()";

impl Writer {
    pub(super) async fn check_identity(&self, backend: &mut Backend) -> Result<(), UpstreamError> {
        let (own, primary) = (Dsn::resolve(&self.dsn, None)?.to_string(), self.readers.primary());
        if own == primary.resolve()?.to_string() {
            return Ok(());
        }
        let reader = self.readers.authority().unwrap_or(primary).client("pgleash").await?;
        let theirs: String = reader.query_typed_one(IDENTITY, &[]).await?.try_get(0)?;
        match catalog::ask(backend, IDENTITY, None).await? == theirs {
            true => Ok(()),
            false => Err(UpstreamError::OtherDatabase(own.into())),
        }
    }
}
