//! Admits a statement under the agent's rates, and takes it through the gate.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use pgleash_gate::{Approved, Catalog, Context, INLINE_BYTES, Kind, Refusal, SearchPath, Verdict};
use pgleash_upstream::relay::{Form, Statement};

use super::record::Subject;
use super::step::Reply;
use super::{Conversation, Halt};
use crate::agent::Agent;
use crate::forecast::counts_as_query;
use crate::{Encoding, Engine, Failure};

/// Longer than any COMMIT or ROLLBACK that a driver sends.
const SHORT_TEXT: usize = 64;

/// What a verdict rests on. When any of it changes, the statement is judged again.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Basis {
    revision: u32,
    catalog_version: u64,
    search_path: SearchPath,
    encoding: Encoding,
}

/// A statement that has passed the gate.
pub(super) struct Prepared {
    /// The whole message that it came in.
    pub text: Arc<str>,
    pub declared_types: Vec<u32>,
    pub statement: Arc<Statement>,
    pub basis: Basis,
    pub origin: Origin,
    /// Its Parse has paid for its first execution.
    pub prepaid: AtomicBool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Query,
    /// A Parse without a name.
    Unnamed,
    Named,
    /// What a PREPARE statement has stored under its name.
    Sql,
}

impl Prepared {
    pub fn approved(&self) -> &Approved {
        self.statement.approved()
    }

    /// It has parameters or rows, so the client's own Parse, Bind and Execute go to a backend.
    /// Of any other statement only the Execute does anything.
    pub fn is_relayed(&self) -> bool {
        matches!(
            self.approved().kind(),
            Kind::Read | Kind::Declare { .. } | Kind::Fetch { .. } | Kind::Execute { .. }
        )
    }

    pub fn parameter_types(&self) -> &[u32] {
        let own = self.verb().map_or(&self.declared_types, |call| &call.parameter_types);
        self.statement.shape().map_or(own, |shape| &shape.parameter_types)
    }

    pub fn size(&self) -> usize {
        self.text.len() + size_of_val(&*self.declared_types)
    }
}

impl Conversation {
    /// Reads a statement's text, which from here on is what an error is recorded against.
    pub(super) fn read_text(&mut self, bytes: &[u8]) -> Result<Arc<str>, Failure> {
        let decoded = self.encoding.decode(bytes);
        let is_valid = decoded.is_some();
        let text: Arc<str> = decoded.unwrap_or_else(|| String::from_utf8_lossy(bytes)).into();
        self.subject = Subject::Text(text.clone());
        if !is_valid {
            self.admit_query(None, false)?;
            return Err(Failure::misencoded(self.encoding));
        }
        Ok(text)
    }

    /// Judges a new statement, and charges it to the agent's rate.
    pub(super) async fn judge(
        &mut self,
        text: &Arc<str>,
        types: &[u32],
    ) -> Result<(Verdict, Basis), Halt> {
        let catalog = self.catalog().await?;
        let mut is_paid = false;
        if text.len() <= INLINE_BYTES {
            let basis = self.basis(&catalog);
            let verdict =
                consult(self.access.engine(), &self.access.agent, &catalog, &basis, text, types);
            self.admit_query(verdict.as_ref().ok().and_then(|verdict| verdict.first()), false)?;
            match verdict {
                Ok(verdict) => return Ok((verdict, basis)),
                Err(refusal) if !refusal.wants_fresh_catalog() => return Err(refusal.into()),
                Err(_) => is_paid = true,
            }
        }
        if !is_paid {
            self.admit_query(None, false)?;
        }
        Box::pin(self.judge_thoroughly(catalog, text, types)).await
    }

    /// `prepared`, judged again if its verdict or its form no longer holds.
    pub(super) async fn revalidate(
        &mut self,
        prepared: Arc<Prepared>,
    ) -> Result<Arc<Prepared>, Halt> {
        let catalog = self.catalog().await?;
        let may_stay = !self.attempt.without_reuse || prepared.statement.form() != Form::Lookup;
        if may_stay
            && self.basis(&catalog) == prepared.basis
            && prepared.statement.holds_under(self.transaction.settings())
        {
            return Ok(prepared);
        }
        if prepared.text.len() > INLINE_BYTES
            && self.basis(&catalog).search_path != prepared.basis.search_path
        {
            // The client has asked for a costly parse.
            self.admit_query(None, false)?;
        }
        // Postgres must read the very characters that the gate has read.
        if self.encoding.decode(&self.encoding.encode(&prepared.text)).as_deref()
            != Some(&*prepared.text)
        {
            let message = format!(
                "the statement cannot be written in client_encoding {}",
                self.encoding.name()
            );
            return Err(Failure::refusal("42501", "encoding", message)
                .hint("Prepare it again.")
                .into());
        }
        let types = prepared.declared_types.clone();
        let (verdict, basis) =
            Box::pin(self.judge_thoroughly(catalog, &prepared.text, &types)).await?;
        let renewed =
            self.prepare(prepared.text.clone(), sole(verdict)?, types, basis, prepared.origin);
        if let Some(shape) = prepared.statement.shape() {
            renewed.statement.promise(shape);
        }
        Ok(renewed)
    }

    pub(super) fn prepare(
        &self,
        text: Arc<str>,
        approved: Approved,
        declared_types: Vec<u32>,
        basis: Basis,
        origin: Origin,
    ) -> Arc<Prepared> {
        // Only the first statement of an attempt can be run again if the backend's copy is stale.
        let is_first = self.attempt.is_repeatable()
            && !self.steps.iter().any(|step| matches!(step.reply, Reply::Result(_)));
        let may_reuse = is_first && !self.attempt.without_reuse && self.encoding == Encoding::UTF8;
        // Keeping a statement costs the server more than running it once.
        let will_recur = approved.is_repeat() || origin == Origin::Named;
        let form = match approved.kind() {
            Kind::Read if may_reuse && will_recur && approved.lookup().is_some() => Form::Lookup,
            Kind::Read if origin == Origin::Named => Form::Named,
            _ => Form::Unnamed,
        };
        let encoding = self.encoding;
        let statement = Statement::new(
            approved,
            form,
            &declared_types,
            (basis.catalog_version, self.transaction.settings()),
            |sql| encoding.encode(sql),
        );
        let prepaid = AtomicBool::new(true);
        Arc::new(Prepared {
            text,
            declared_types,
            statement: Arc::new(statement.signed(&self.access.agent.byline)),
            basis,
            origin,
            prepaid,
        })
    }

    /// Refuses while a statement could not be recorded, or would be over the agent's share of the log.
    pub(super) fn admit_record(&self, approved: Option<&Approved>) -> Result<(), Failure> {
        let is_exit = |approved: &Approved| {
            matches!(
                approved.kind(),
                Kind::Commit { chain: false } | Kind::Rollback { chain: false }
            ) && approved.text().len() <= SHORT_TEXT
        };
        if self.transaction.is_block() && approved.is_some_and(is_exit) {
            return Ok(());
        }
        if self.access.engine().audit.is_failing() {
            return Err(Failure::unrecorded());
        }
        self.access.agent.admit_record(self.now)
    }

    pub(super) fn admit_query(
        &mut self,
        approved: Option<&Approved>,
        prepaid: bool,
    ) -> Result<(), Failure> {
        self.admit_record(approved)?;
        if !counts_as_query(approved) || self.attempt.is_paid() || prepaid {
            Ok(())
        } else {
            self.access.agent.admit_query()
        }
    }

    async fn catalog(&mut self) -> Result<Arc<Catalog>, Halt> {
        match self.access.database.catalog() {
            Ok(catalog) => Ok(catalog),
            Err(_) => Box::pin(self.fresh_catalog()).await,
        }
    }

    fn basis(&mut self, catalog: &Catalog) -> Basis {
        let setting = self.transaction.settings().search_path().unwrap_or_default();
        let (catalog_version, encoding) = (catalog.version(), self.encoding);
        match &self.basis {
            Some((basis, from))
                if (basis.catalog_version, basis.encoding, &**from)
                    == (catalog_version, encoding, setting) =>
            {
                basis.clone()
            }
            _ => {
                let search_path = catalog.search_path(&self.access.profile.user, setting);
                let basis =
                    Basis { revision: self.revision, catalog_version, search_path, encoding };
                self.basis.insert((basis, setting.to_owned())).0.clone()
            }
        }
    }

    async fn fresh_catalog(&mut self) -> Result<Arc<Catalog>, Halt> {
        // A pause waits for the open transactions, so they must not wait for it.
        if self.pins.iter().next().is_none() {
            self.queue_for(self.access.resumed()).await?;
        }
        let database = self.access.database.clone();
        Ok(self.wait_for(database.refresh_catalog(), Self::too_slow).await??)
    }

    /// A name that the snapshot lacks may have been created since.
    async fn judge_thoroughly(
        &mut self,
        catalog: Arc<Catalog>,
        text: &Arc<str>,
        types: &[u32],
    ) -> Result<(Verdict, Basis), Halt> {
        let version = catalog.version();
        let mut outcome = self.judge_on(catalog, text, types).await?;
        if let Err(refusal) = &outcome
            && refusal.wants_fresh_catalog()
        {
            self.transaction.check_not_failed()?;
            let database = self.access.database.clone();
            if let Some(name) = &refusal.missing
                && self.wait_for(database.lacks(name), Self::too_slow).await?
            {
                return Ok(outcome?);
            }
            let catalog = self.fresh_catalog().await?;
            if catalog.version() != version {
                outcome = self.judge_on(catalog, text, types).await?;
            }
        }
        Ok(outcome?)
    }

    /// Large statements are parsed off the I/O threads.
    async fn judge_on(
        &mut self,
        catalog: Arc<Catalog>,
        text: &Arc<str>,
        types: &[u32],
    ) -> Result<Result<(Verdict, Basis), Refusal>, Halt> {
        let basis = self.basis(&catalog);
        let bytes = text.len();
        let (engine, agent) = (self.access.engine().clone(), self.access.agent.clone());
        let (text, types) = (text.clone(), types.to_vec());
        let judge = move || {
            consult(&engine, &agent, &catalog, &basis, &text, &types)
                .map(|verdict| (verdict, basis))
        };
        if bytes <= INLINE_BYTES {
            return Ok(judge());
        }
        let elsewhere = self.access.agent.parse_elsewhere(bytes, judge);
        Ok(self.wait_for(elsewhere, Self::too_slow).await??)
    }
}

fn consult(
    engine: &Engine,
    agent: &Agent,
    catalog: &Catalog,
    basis: &Basis,
    text: &Arc<str>,
    param_types: &[u32],
) -> Result<Verdict, Refusal> {
    let (policy, fixed, search_path) = (&agent.policy, &agent.settings, &basis.search_path);
    engine.gate.judge(text, &Context { policy, catalog, search_path, fixed, param_types })
}

/// The one statement of a Parse.
pub(super) fn sole(mut verdict: Verdict) -> Result<Approved, Failure> {
    let several =
        || Failure::postgres("42601", "cannot insert multiple commands into a prepared statement");
    verdict.pop().filter(|_| verdict.is_empty()).ok_or_else(several)
}
