//! The catalog as a writing role finds it on its own server, and the proof that it is still so.
//!
//! A write's own snapshot is older than its locks, so another backend takes the digest. One over the whole
//! catalog would take many times as long as the write.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use parking_lot::Mutex;
use pgleash_gate::{Anatomy, Catalog, Context, Footprint};
use pgleash_policy::spelling::array;
use pgleash_policy::{Policy, Writes};

use super::Writer;
use super::line::{Line, Setback};
use crate::catalog::{self, off_thread, with_fields};
use crate::{Lease, UpstreamError};

/// Agents can make up footprints without end.
const MAX_FOOTPRINTS: usize = 4096;
/// A name in the query must not resolve to a user's object. Small catalogs would be read whole.
const DIGEST_SETTINGS: &str = "select pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true),
    pg_catalog.set_config('plan_cache_mode', 'force_generic_plan', true), pg_catalog.set_config('jit', 'off', true),
    pg_catalog.set_config('enable_seqscan', 'off', true), pg_catalog.set_config('enable_bitmapscan', 'off', true)";

/// Whose writes a survey is for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Scope {
    reader: String,
    /// The names of the listed tables, without their schemas.
    tables: Vec<String>,
}

pub struct Survey {
    pub catalog: Arc<Catalog>,
    anatomy: Anatomy,
    /// The writing role.
    pub role: String,
    anatomy_text: String,
    /// For each footprint, a digest that it had while the catalog was as surveyed.
    digests: Mutex<HashMap<Footprint, String>>,
}

#[derive(Default)]
pub(super) struct Surveys {
    latest: Mutex<HashMap<Scope, (Instant, Arc<Survey>)>>,
    /// Held while one is made. It has the last catalog, with its fingerprint.
    making: tokio::sync::Mutex<Option<(String, Arc<Catalog>)>>,
}

impl Scope {
    pub fn new(reader: &str, writes: &Writes) -> Self {
        Self {
            reader: reader.to_owned(),
            tables: writes.tables.iter().map(|it| it.name.name.clone()).collect(),
        }
    }
}

impl Survey {
    /// Runs `work` of the gate's as the writing role, on that search path.
    pub fn in_context<T>(
        &self,
        policy: &Arc<Policy>,
        fixed: &BTreeMap<String, String>,
        search_path: &str,
        work: impl FnOnce(&Context, &Anatomy) -> T,
    ) -> T {
        let (catalog, search_path) =
            (&*self.catalog, &self.catalog.search_path(&self.role, search_path));
        work(&Context { policy, catalog, search_path, fixed, param_types: &[] }, &self.anatomy)
    }

    pub fn digest_of(&self, footprint: &Footprint) -> Option<String> {
        self.digests.lock().get(footprint).cloned()
    }
}

impl Writer {
    /// One that was begun `after` that moment, or else the latest.
    pub async fn survey(
        &self,
        scope: &Scope,
        after: Option<Instant>,
    ) -> Result<Arc<Survey>, UpstreamError> {
        let known = || self.surveys.latest.lock().get(scope).cloned();
        let recent = || known().filter(|(began, _)| Some(*began) > after).map(|it| it.1);
        if let Some(survey) = recent() {
            return Ok(survey);
        }
        let mut last = self.surveys.making.lock().await;
        if let Some(survey) = recent() {
            return Ok(survey);
        }
        let began = Instant::now();
        let mut lease = scopeguard::guard(self.notary.borrow().await?, Lease::terminate);
        let (role, backend) = (lease.backend().profile.user.clone(), lease.backend());
        let fingerprint = catalog::fingerprint_over(backend).await? + &role;
        let catalog = match last.as_ref().filter(|it| it.0 == fingerprint) {
            Some((_, catalog)) => catalog.clone(),
            None => {
                self.check_identity(backend).await?;
                Arc::new(catalog::load_over(backend, &[]).await?.under(self.inventory.as_ref()))
            }
        };
        *last = Some((fingerprint, catalog.clone()));
        let asked = serde_json::json!({"reader": scope.reader, "tables": scope.tables}).to_string();
        let anatomy_text =
            catalog::ask(backend, &with_fields(include_str!("anatomy.sql")), Some(&asked)).await?;
        drop(scopeguard::ScopeGuard::into_inner(lease));
        let survey = match known() {
            Some((_, same))
                if Arc::ptr_eq(&same.catalog, &catalog) && same.anatomy_text == anatomy_text =>
            {
                same
            }
            _ => {
                let (anatomy, anatomy_text) =
                    off_thread(move || (serde_json::from_str(&anatomy_text), anatomy_text)).await;
                let anatomy =
                    anatomy.map_err(|error| UpstreamError::protocol(&error.to_string()))?;
                Arc::new(Survey { catalog, anatomy, role, anatomy_text, digests: Mutex::default() })
            }
        };
        self.surveys.latest.lock().insert(scope.clone(), (began, survey.clone()));
        Ok(survey)
    }

    /// Surveys anew, and notes the footprint's digest unless it has changed meanwhile.
    pub async fn vouch(&self, scope: &Scope, footprint: &Footprint) -> Result<(), Setback> {
        let before = self.digest(scope, footprint).await?;
        let survey = self.survey(scope, Some(Instant::now())).await?;
        if self.digest(scope, footprint).await? == before {
            let mut digests = survey.digests.lock();
            if digests.len() >= MAX_FOOTPRINTS {
                digests.clear();
            }
            digests.insert(footprint.clone(), before);
        }
        Ok(())
    }

    /// As of this moment.
    pub async fn digest(&self, scope: &Scope, footprint: &Footprint) -> Result<String, Setback> {
        let Footprint {
            relations,
            types,
            relation_names,
            function_names,
            type_names,
            schema_names,
        } = footprint;
        let numbers = [relations, types].map(|oids| array(oids.iter().map(u32::to_string)));
        let names = [relation_names, function_names, type_names, schema_names].map(array);
        let values =
            numbers.iter().chain(&names).chain([&scope.reader]).map(|it| Some(it.as_str()));
        let mut line = Line::new(self.notary.borrow().await?);
        line.queue_kept("pgleash_digest_settings", DIGEST_SETTINGS, []);
        line.queue_kept("pgleash_digest", include_str!("digest.sql"), values);
        let tables = line.run().await;
        line.give_back();
        Ok(tables?.last().and_then(|it| it.value()).unwrap_or_default().to_owned())
    }
}
