//! Moves the state of a single proxy into a fleet's store.

use std::path::Path;

use pgleash_policy::Secret;

use super::link::Writing;
use super::{FILE, Fault, MOVED_FILE, Postgres, Sqlite, Store, StoreError};

/// With what orders their rows.
const TABLES: [(&str, &str); 6] = [
    ("agents", "1"),
    ("credentials", "1"),
    ("spending", "1"),
    ("reviews", "1"),
    ("review_records", "1"),
    ("proposals", "rowid"),
];
/// Rows in one round trip, which must end in time.
const BATCH: usize = 200;

impl Store {
    /// Does it if there is a file, and then renames that. No proxy may be using it.
    pub(super) fn adopt_file(dsn: &Secret, state_dir: &Path) -> Result<(), StoreError> {
        let file = state_dir.join(FILE);
        if !file.exists() {
            return Ok(());
        }
        let (source, target) =
            (Self::on(Sqlite::open(file.clone()))?, Self::on(Postgres::open(dsn))?);
        let transaction = target.begin(Writing::Alone)?;
        if source.has_history()? && target.has_history()? {
            return Err(target.error(Fault::Occupied(file)));
        }
        for (table, order) in TABLES {
            let sql = format!("select * from {table} order by {order}");
            let rows = source.select(&sql, Vec::new(), |row| Ok(Vec::from_iter(&mut row.0)))?;
            let places =
                Vec::from_iter((1..=rows.first().map_or(0, Vec::len)).map(|at| format!("${at}")));
            let sql = format!(
                "insert into {table} values ({}) on conflict do nothing",
                places.join(", ")
            );
            rows.chunks(BATCH).try_for_each(|rows| target.execute_each(&sql, rows.to_vec()))?;
        }
        let latest = source.revision()?.into();
        target.execute("update revision set latest = latest + $1", vec![latest])?;
        transaction.commit()?;
        drop(source);
        let moved = state_dir.join(MOVED_FILE);
        std::fs::rename(&file, &moved).map_err(|fault| target.error(fault.into()))?;
        tracing::info!(
            "{} has been copied into state_store, and is now {}",
            file.display(),
            moved.display()
        );
        Ok(())
    }

    fn has_history(&self) -> Result<bool, StoreError> {
        let sql = "select latest + (select count(*) from reviews) + (select count(*) from proposals) from revision";
        Ok(self.single::<i64>(sql, Vec::new())? > 0)
    }
}
