//! What the gate says of a statement, on the catalog that is at hand.

use std::sync::Arc;

use pgleash_gate::{Catalog, Context, INLINE_BYTES, SearchPath, Verdict};
use pgleash_policy::Policy;

use super::Observer;
use super::subject::Statement;
use crate::{Failure, bulk};

/// What an opinion rests on. When any of it changes, the statement is judged again.
#[derive(Clone)]
pub(super) struct Basis(Arc<Grounds>);

struct Grounds {
    catalog_version: u64,
    policy: Arc<Policy>,
    setting: String,
    search_path: SearchPath,
}

pub(super) struct Opinion {
    basis: Basis,
    pub verdict: Result<Verdict, Failure>,
}

impl Observer {
    /// `None` while the catalog cannot be read: traffic goes on without one.
    pub(super) async fn opinion(&mut self, statement: &Arc<Statement>) -> Option<Arc<Opinion>> {
        let Some(catalog) = self.access.database.observed_catalog().await else {
            let own = statement.clone();
            work_on(statement, move || own.masked().is_some()).await;
            return None;
        };
        let basis = self.basis(&catalog);
        let known = statement.opinion.lock().clone();
        if let Some(known) = known.filter(|known| Arc::ptr_eq(&known.basis.0, &basis.0)) {
            return Some(known);
        }
        let (engine, agent) = (self.access.engine().clone(), self.access.agent.clone());
        let own = statement.clone();
        let judge = move || {
            let statement = own;
            statement.masked();
            let context = Context {
                policy: &basis.0.policy,
                catalog: &catalog,
                search_path: &basis.0.search_path,
                fixed: &agent.settings,
                param_types: &statement.declared_types,
            };
            let verdict = match &statement.obstacle {
                Some(obstacle) => Err(obstacle.clone()),
                None => engine.gate.judge(&statement.text, &context).map_err(Failure::from),
            };
            statement.opinion.lock().insert(Arc::new(Opinion { basis, verdict })).clone()
        };
        work_on(statement, judge).await
    }

    fn basis(&mut self, catalog: &Catalog) -> Basis {
        let setting = self.settings.search_path().unwrap_or_default();
        let policy = &self.access.agent.policy;
        self.basis.take_if(|Basis(grounds)| {
            grounds.catalog_version != catalog.version()
                || !Arc::ptr_eq(&grounds.policy, policy)
                || grounds.setting != setting
        });
        let lay = || {
            Basis(Arc::new(Grounds {
                catalog_version: catalog.version(),
                policy: policy.clone(),
                setting: setting.to_owned(),
                search_path: catalog.search_path(&self.access.profile.user, setting),
            }))
        };
        self.basis.get_or_insert_with(lay).clone()
    }
}

/// A large statement is masked and judged off the I/O threads.
async fn work_on<T: Send + 'static>(
    statement: &Statement,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    match statement.text.len() > INLINE_BYTES {
        true => bulk::elsewhere(statement.text.len(), work).await,
        false => Some(work()),
    }
}
