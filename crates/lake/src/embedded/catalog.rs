//! The tables of one lake, as each scope last found them.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use pgleash_policy::{Area, Scope};
use pgleash_query::lake::Fault;

use super::listing::{self, AT_ONCE, Root};
use super::snapshot::Snapshot;
use super::{Shared, Storage};
use crate::fresh::Fresh;

type Roots = Arc<[(String, Root)]>;

pub(crate) struct Catalog {
    pub(super) storage: Storage,
    pub(super) shared: Arc<Shared>,
    /// Tells its files from those of other lakes.
    pub(super) number: u64,
    roots: Fresh<Vec<String>, Roots>,
    snapshots: Fresh<(Arc<Scope>, String), Option<Arc<Snapshot>>>,
}

impl Catalog {
    pub fn new(storage: Storage, shared: Arc<Shared>) -> Self {
        let number = shared.footers.next_lake();
        Self { storage, shared, number, roots: Fresh::default(), snapshots: Fresh::default() }
    }

    /// All, or those with these `names` in any letter case, as they were at most `life` ago.
    pub(super) async fn tables(
        &self,
        scope: &Arc<Scope>,
        names: Option<&[String]>,
        life: Duration,
    ) -> Result<Vec<Arc<Snapshot>>, Fault> {
        let mut looks = Vec::new();
        for area in scope.areas() {
            let list = |_| async { Ok(listing::roots(&self.storage, area).await?.into()) };
            for (name, root) in &*self.roots.get(&area.prefix, life, list).await? {
                let is_wanted =
                    names.is_none_or(|all| all.iter().any(|it| it.eq_ignore_ascii_case(name)));
                if is_wanted && scope.area_of(name) == Some(area) {
                    looks.push(self.table((scope.clone(), name.clone()), root.clone(), area, life));
                }
            }
        }
        let found: Vec<_> = stream::iter(looks).buffered(AT_ONCE / 4).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn table(
        &self,
        key: (Arc<Scope>, String),
        root: Root,
        area: &Area,
        life: Duration,
    ) -> Result<Option<Arc<Snapshot>>, Fault> {
        let (scope, name) = &key;
        let look = |old: Option<Option<Arc<Snapshot>>>| async move {
            match listing::files(&self.storage, &root, area).await {
                Ok(found) => Snapshot::of(self, (name, scope), found, old.flatten()).await,
                Err(fault @ (Fault::Query { .. } | Fault::Corrupt { .. })) => {
                    Ok(Some(Snapshot::broken(name, scope, fault).into()))
                }
                Err(fault) => Err(fault),
            }
        };
        self.snapshots.get(&key, life, look).await
    }
}
