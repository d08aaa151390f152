//! Runs compiled statements over Parquet: embedded, with DataFusion, or through Trino.

mod embedded;
mod fresh;
mod trino;
mod workers;

use std::sync::Arc;

use pgleash_policy::{Lake, Location, Scope};
use pgleash_query::lake::{Fault, Lakes, Store};
use quick_cache::sync::Cache;

use embedded::{Embedded, Shared, Storage};
use trino::Trino;
use workers::Workers;

const LOCATIONS: usize = 256;

/// All of a process's lakes.
pub struct Engine {
    workers: Arc<Workers>,
    shared: Arc<Shared>,
    /// They keep connections and lists of tables.
    places: Cache<Location, Place>,
}

#[derive(Clone)]
enum Place {
    Files(Arc<embedded::Catalog>),
    Trino(Arc<trino::Server>),
}

impl Default for Engine {
    fn default() -> Self {
        Self { workers: Arc::default(), shared: Arc::default(), places: Cache::new(LOCATIONS) }
    }
}

impl Engine {
    fn place(&self, location: &Location) -> Result<Place, Fault> {
        // reqwest has no provider of its own here. This fails only if there is one already.
        Arc::unwrap_or_clone(pgleash_connect::provider()).install_default().ok();
        let files =
            |storage| Place::Files(embedded::Catalog::new(storage, self.shared.clone()).into());
        Ok(match location {
            Location::Folder(root) => files(Storage::folder(root)),
            Location::Bucket(bucket) => files(Storage::bucket(bucket)?),
            Location::Trino(server) => Place::Trino(trino::Server::new(server)?.into()),
        })
    }
}

impl Lakes for Engine {
    fn open(&self, lake: &Lake, scope: &Scope) -> Result<Arc<dyn Store>, Fault> {
        let place =
            self.places.get_or_insert_with(&lake.location, || self.place(&lake.location))?;
        let (workers, scope, refresh) =
            (self.workers.clone(), Arc::new(scope.clone()), lake.refresh);
        Ok(match place {
            Place::Files(catalog) => Arc::new(Embedded { workers, catalog, scope, refresh }),
            Place::Trino(server) => Arc::new(Trino { workers, server, scope, refresh }),
        })
    }
}

/// An error with its causes, which for a network's failure are what tells.
fn explained(error: &dyn std::error::Error) -> String {
    std::iter::successors(error.source(), |it| it.source()).fold(
        error.to_string(),
        |text, cause| {
            let cause = cause.to_string();
            if text.contains(&cause) { text } else { format!("{text}: {cause}") }
        },
    )
}
