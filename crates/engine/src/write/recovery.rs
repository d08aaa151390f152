//! Ends what an agent or a process has left unfinished: a commit in doubt, or the review of a
//! proposal that has expired.

use std::sync::{Arc, Weak};
use std::time::Duration;

use jiff::Timestamp;
use pgleash_ledger::{Outcome, Record};
use pgleash_upstream::writer::{Fate, Writer};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use super::effect::image;
use super::execution::failure;
use super::observation::key_list;
use super::proposal::{Claim, Proposal, Stage};
use super::record::entry;
use crate::principal::Principal;
use crate::review::State;
use crate::{Engine, Failure};

const PERIOD: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(10);
/// How long `acts` and a repeated commit know of a proposal.
const MEMORY: Duration = Duration::from_hours(30 * 24);
const FORGETTING_PERIOD: Duration = Duration::from_hours(1);

pub(crate) async fn sweep(engine: Weak<Engine>) {
    let mut forgotten = None::<Instant>;
    while let Some(engine) = engine.upgrade() {
        let forgets = forgotten.is_none_or(|it| it.elapsed() > FORGETTING_PERIOD);
        let due = engine.docket.with(move |store| {
            if forgets {
                store.forget_proposals_before(Timestamp::now() - MEMORY)?;
            }
            store.due_proposals(Timestamp::now())
        });
        let due = due.await;
        forgotten = if forgets && due.is_ok() { Some(Instant::now()) } else { forgotten };
        for mut proposal in due.iter().flatten().filter_map(|it| Proposal::read(it.clone()).ok()) {
            if let Ok(Err(failure)) = timeout(PATIENCE, engine.attend(&mut proposal)).await {
                tracing::debug!(proposal = proposal.id, "cannot be ended yet: {failure}");
            }
        }
        drop(engine);
        sleep(if due.is_ok() { PERIOD } else { PATIENCE }).await;
    }
}

impl Engine {
    async fn attend(self: &Arc<Self>, proposal: &mut Proposal) -> Result<(), Failure> {
        if !matches!(proposal.stage, Stage::Committing(_)) {
            self.close_review(&proposal.id, State::Expired).await?;
            return self.docket.save(proposal, None).await.map(drop);
        }
        // Its agent may have been revoked or removed since.
        let (config, nobody) = (self.config(), Default::default());
        let who = Principal::of(&config, &proposal.origin.visitor())
            .and_then(|it| it.declaration(&config).map(|it| (it.0.clone(), it.1.clone())));
        let (agent, policy) = who.unwrap_or(nobody);
        let dsn = config.writer(&proposal.site, &agent, &policy).map_err(super::no_writer)?;
        let writer = self.directory.lock().upstream(&proposal.site)?.writer(&dsn);
        self.recover(proposal, &writer).await.map(drop)
    }

    /// Returns whether the proposal is out of doubt.
    pub(super) async fn recover(
        self: &Arc<Self>,
        proposal: &mut Proposal,
        writer: &Writer,
    ) -> Result<bool, Failure> {
        let Stage::Committing(claim) = &proposal.stage else { return Ok(true) };
        let is_kept = match writer
            .fate(&claim.xid, &claim.server_life, &claim.began)
            .await
            .map_err(failure)?
        {
            Fate::InProgress => return Ok(false),
            Fate::Committed => Some(true),
            Fate::Aborted => Some(false),
            Fate::Hearsay(word) => {
                let is_in_place = is_in_place(claim, writer).await?;
                word.filter(|it| *it == is_in_place)
            }
        };
        let (stage, message) = match is_kept {
            Some(false) => (Stage::Open, "its commit was cut short, and nothing was kept"),
            None => (
                Stage::Unknown,
                "its commit was cut short, and nothing can tell whether it was kept",
            ),
            Some(true) => {
                let record = |it: &Proposal| {
                    self.record_recovery(
                        it,
                        Outcome::Ok,
                        "its commit was not answered, and has taken effect",
                    )
                };
                return self.conclude(proposal, record).await.map(|()| true);
            }
        };
        let mut ended = Proposal { stage, ..proposal.clone() };
        self.record_recovery(&ended, Outcome::Error, message)?;
        if ended.is_in_review && (ended.has_expired() || matches!(ended.stage, Stage::Unknown)) {
            self.close_review(&ended.id, State::Expired).await?;
        }
        let is_saved = self.docket.save(&mut ended, None).await?;
        if is_saved {
            *proposal = ended;
        }
        Ok(is_saved)
    }

    /// For a commit that has taken effect. Its claim goes last, so that whatever is cut short is done again.
    pub(super) async fn conclude(
        self: &Arc<Self>,
        proposal: &mut Proposal,
        record: impl FnOnce(&Proposal) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let Stage::Committing(claim) = &proposal.stage else { return Ok(()) };
        let mut committed = Proposal {
            stage: Stage::Committed(Box::new(claim.effect.clone())),
            shown: None,
            ..proposal.clone()
        };
        record(&committed)?;
        if !committed.is_in_review
            || self.close_review(&committed.id, State::Committed).await.is_ok()
        {
            self.docket.save(&mut committed, None).await.ok();
        }
        *proposal = committed;
        Ok(())
    }

    fn record_recovery(
        &self,
        proposal: &Proposal,
        outcome: Outcome,
        message: &str,
    ) -> Result<(), Failure> {
        let (mut write, rows) = entry(proposal, true);
        write["recovered"] = json!(true);
        let record = Record {
            outcome,
            agent: &proposal.origin.agent,
            tenant: proposal.origin.tenant.as_deref(),
            database: &proposal.origin.database,
            door: &proposal.origin.door,
            tool: Some("commit"),
            sql: &proposal.sql,
            params: &proposal.params,
            message: Some(message),
            write: Some(&write),
            rows,
            ..Record::default()
        };
        self.audit.record(&record).map_err(|_| Failure::unrecorded())
    }
}

/// Whether the target's rows are as the write left them, and not as it found them.
async fn is_in_place(claim: &Claim, writer: &Writer) -> Result<bool, Failure> {
    let (Some(lookup), Some(table)) = (&claim.lookup, claim.effect.tables.first()) else {
        return Ok(false);
    };
    let own = Vec::from_iter(
        claim.effect.changes.iter().filter(|it| it.table == 0 && it.before != it.after),
    );
    let rows = own
        .iter()
        .enumerate()
        .filter_map(|(at, it)| Some((at, it.after.as_ref().or(it.before.as_ref())?)));
    let settings = claim.settings.clone().into_iter().collect();
    let found = match writer.look_up(lookup, &key_list(rows, &table.key), &settings).await {
        Err(pgleash_upstream::writer::Setback::Server(_, error)) if !error.is_circumstantial() => {
            return Ok(false);
        }
        found => found.map_err(failure)?,
    };
    let mut present = vec![None; own.len()];
    found.into_iter().for_each(|(at, record)| {
        present
            .get_mut(at)
            .into_iter()
            .for_each(|it| *it = Some(image(&record, table.columns.len())))
    });
    Ok(!own.is_empty() && own.iter().zip(present).all(|(change, row)| change.after == row))
}
