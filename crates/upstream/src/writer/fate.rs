//! What has become of a transaction whose COMMIT was never answered.

use super::Writer;
use super::line::{Line, Setback};
use super::transaction::{SERVER_LIFE, apply, numbered};
use crate::relay::Settings;
use crate::{UpstreamError, Want};

/// Postgres's error for an id that it has not given out yet.
const IN_THE_FUTURE: &str = "22023";

pub enum Fate {
    Committed,
    Aborted,
    InProgress,
    /// The server has since crashed or been replaced, so it may have given that id to another, or never
    /// have had it. This is whether it says that the id has committed, if it still knows.
    Hearsay(Option<bool>),
}

impl Writer {
    /// `began` is the transaction's start, which a crash's reset of the statistics would come after.
    pub async fn fate(&self, xid: &str, server_life: &str, began: &str) -> Result<Fate, Setback> {
        let mut line = Line::new(self.notary.borrow().await?);
        line.queue("select pg_catalog.pg_is_in_recovery()", []);
        let sql = format!(
            "select pg_catalog.pg_xact_status($1), {SERVER_LIFE} = $2 and pg_catalog.pg_stat_get_bgwriter_stat_reset_time() < $3"
        );
        line.queue(&sql, [xid, server_life, began].map(Some));
        let mut outcome = line.run().await;
        if matches!(&outcome, Err(Setback::Server(1, error)) if error.code == IN_THE_FUTURE) {
            line.queue("select pg_catalog.pg_is_in_recovery()", []);
            line.queue("select 'aborted', false", []);
            outcome = line.run().await;
        }
        line.give_back();
        let values: Vec<_> = outcome?.into_iter().flat_map(|it| it.rows).flatten().collect();
        match Vec::from_iter(values.iter().map(Option::as_deref))[..] {
            [Some("f"), Some("in progress"), _] => Ok(Fate::InProgress),
            [Some("f"), Some("aborted"), Some("t")] => Ok(Fate::Aborted),
            [Some("f"), Some("committed"), Some("t")] => Ok(Fate::Committed),
            [Some("f"), status, _] => Ok(Fate::Hearsay(status.map(|it| it == "committed"))),
            // It may not have replayed the commit yet.
            _ => Err(UpstreamError::NoPrimary.into()),
        }
    }

    /// Runs a face's lookup, read-only.
    pub async fn look_up(
        &self,
        sql: &str,
        keys: &str,
        settings: &Settings,
    ) -> Result<Vec<(usize, String)>, Setback> {
        let mut line = Line::new(self.pool.lease(Want::default()).await?);
        apply(&mut line, settings.iter().chain([("transaction_read_only", "on")]));
        line.queue(sql, [Some(keys)]);
        let tables = line.run().await;
        line.give_back();
        tables.map(numbered)
    }
}
