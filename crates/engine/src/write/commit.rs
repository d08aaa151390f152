//! Keeps a write, at most once.
//!
//! With the write done and its transaction open, a claim that names the transaction is stored. Only one
//! process can store it, and only that one sends COMMIT. Whatever then goes wrong, `recovery` asks
//! Postgres what has become of that transaction.

use std::time::Duration;

use pgleash_ledger::Outcome;
use pgleash_upstream::writer::Setback;

use super::Clerk;
use super::difference::difference;
use super::execution::{ATTEMPTS, Execution, failure, pause};
use super::proposal::{Claim, Proposal, Stage, time};
use crate::Failure;
use crate::review::{ProposedWrite, State};

/// How often a commit that another has claimed is looked at.
const GLANCE: Duration = Duration::from_millis(20);

/// What a proposal's review has come to.
enum Leave {
    /// With the review's revision, if it took one.
    Given(Option<i64>),
    ToBeAsked,
    Awaited,
}

impl Clerk<'_> {
    /// It is then committed or pending. One of version 0 is not stored yet.
    pub(super) async fn commit(&self, proposal: &mut Proposal) -> Result<(), Failure> {
        let mut made = 0;
        loop {
            self.await_other_commit(proposal).await?;
            if matches!(proposal.stage, Stage::Committed(_)) {
                return Ok(());
            }
            check_open(proposal)?;
            let leave = self.leave(proposal).await?;
            if matches!(leave, Leave::Awaited) {
                return Ok(());
            }
            made += 1;
            match self.attempt_commit(proposal, leave).await {
                Ok(true) => return Ok(()),
                Ok(false) if made < ATTEMPTS => pause(made).await,
                Ok(false) => {
                    return Err(Failure::postgres(
                        "40001",
                        "pgleash: other transactions keep getting in this write's way",
                    ));
                }
                // Its twin may have changed the rows first.
                Err(failure) => match self.reload(proposal).await {
                    Ok(true) if made < ATTEMPTS => continue,
                    _ => return Err(failure),
                },
            }
            self.reload(proposal).await?;
        }
    }

    /// Returns whether another has changed it.
    async fn reload(&self, proposal: &mut Proposal) -> Result<bool, Failure> {
        let version = proposal.version;
        if version > 0 {
            *proposal = self.docket().load(&proposal.id, &proposal.owner).await?;
        }
        Ok(proposal.version != version)
    }

    pub(super) async fn await_other_commit(&self, proposal: &mut Proposal) -> Result<(), Failure> {
        if !matches!(proposal.stage, Stage::Committing(_)) {
            return Ok(());
        }
        let id = proposal.id.clone();
        let settled = self.interruptibly(async {
            loop {
                // Its own process will usually have ended it by then.
                tokio::time::sleep(GLANCE).await;
                self.reload(proposal).await?;
                if !matches!(proposal.stage, Stage::Committing(_))
                    || self.access.engine().recover(proposal, &self.writer).await?
                {
                    return Ok(());
                }
            }
        });
        settled.await.map_err(|cause| in_doubt(&id, &cause))
    }

    async fn leave(&self, proposal: &Proposal) -> Result<Leave, Failure> {
        if !proposal.is_in_review {
            return Ok(if self.writes.needs_approval {
                Leave::ToBeAsked
            } else {
                Leave::Given(None)
            });
        }
        let Some((standing, revision)) = self.review_of(proposal).await? else {
            return Ok(Leave::ToBeAsked);
        };
        match standing.state {
            State::Approved => Ok(Leave::Given(Some(revision))),
            State::Pending | State::Endorsed => Ok(Leave::Awaited),
            _ => {
                let note = standing.note.map(|it| format!(": {it}")).unwrap_or_default();
                Err(Failure::refusal(
                    "42501",
                    "writes.approval",
                    format!("a reviewer has rejected this write{note}"),
                )
                .hint("Do not propose it again as it is.")
                .under_review(proposal.id.clone()))
            }
        }
    }

    /// False if it is to be tried again.
    async fn attempt_commit(&self, proposal: &mut Proposal, leave: Leave) -> Result<bool, Failure> {
        // No person is asked about an effect that cannot even be repeated at once.
        let has_trial = matches!(leave, Leave::ToBeAsked) && proposal.shown.is_none();
        if has_trial {
            let trial = self.execute(proposal).await?;
            trial.transaction.roll_back().await;
            proposal.shown = Some(trial.effect);
        }
        let Execution { transaction, outcome, effect } = self.execute(proposal).await?;
        if let Some(difference) =
            proposal.shown.as_ref().and_then(|shown| difference(shown, &effect))
        {
            transaction.roll_back().await;
            return Err(if has_trial {
                unsteady(difference)
            } else {
                changed(proposal, difference)
            });
        }
        self.passed(if proposal.shown.is_some() { &["effect"] } else { &[] });
        let Leave::Given(revision) = leave else {
            let confidential = transaction
                .write
                .confidential
                .as_ref()
                .map(|table| format!("{table} is confidential"));
            transaction.roll_back().await;
            let effect = proposal.shown.clone().unwrap_or(effect);
            return self
                .ask_for_approval(
                    proposal,
                    ProposedWrite { effect, expires: time(proposal.expires) },
                    confidential,
                )
                .await;
        };
        self.passed(if revision.is_some() { &["approval"] } else { &[] });
        let (lookup, settings) = (transaction.write.faces[0].lookup(), self.settings(proposal));
        let settings =
            settings.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        let [began, _] = outcome.times;
        let claim = Claim {
            effect,
            xid: outcome.xid,
            server_life: outcome.server_life,
            began,
            lookup,
            settings,
        };
        let mut claimed =
            Proposal { stage: Stage::Committing(Box::new(claim)), ..proposal.clone() };
        let is_claimed = async {
            check_open(proposal)?;
            self.docket().save(&mut claimed, revision).await
        }
        .await;
        if !matches!(is_claimed, Ok(true)) {
            transaction.roll_back().await;
            return is_claimed;
        }
        *proposal = claimed;
        if let Err(unrecorded) = self.record(Some(proposal), Outcome::Started, None) {
            transaction.roll_back().await;
            return Err(unrecorded);
        }
        // From here on no cancel may have the agent told that nothing was kept.
        let committed = tokio::time::timeout(self.access.timeout(), transaction.commit()).await;
        if let Ok(Ok(())) = committed {
            let record = |it: &Proposal| self.record(Some(it), Outcome::Ok, None);
            let concluded = self.access.engine().conclude(proposal, record).await;
            return concluded.map(|()| true).map_err(|cause| in_doubt(&proposal.id, &cause));
        }
        self.await_other_commit(proposal).await?;
        match committed {
            _ if matches!(proposal.stage, Stage::Committed(_)) => Ok(true),
            Ok(Err(Setback::Server(at, error))) if error.code != "40001" => {
                Err(failure(Setback::Server(at, error)))
            }
            _ => Ok(false),
        }
    }

    /// The effect is fixed before any reviewer can see it.
    async fn ask_for_approval(
        &self,
        proposal: &mut Proposal,
        write: ProposedWrite,
        confidential: Option<String>,
    ) -> Result<bool, Failure> {
        let (engine, most) = (self.access.engine(), self.writes.second_reviewer_above);
        if write.effect.row_count() == 0 {
            let message = "this write changes no row, so there is nothing to approve";
            return Err(
                Failure::refusal("55000", "writes.approval", message).hint("Check its WHERE.")
            );
        }
        if engine.config().operators.is_empty() {
            return Err(Failure::refusal(
                "55000",
                "writes.approval",
                "this write needs an operator's approval, and the config has no operator",
            )
            .hint("Tell whoever runs the proxy."));
        }
        let mut fixed =
            Proposal { shown: Some(write.effect.clone()), is_in_review: true, ..proposal.clone() };
        if !self.docket().save(&mut fixed, None).await? {
            return Ok(false);
        }
        *proposal = fixed;
        let mass = (write.effect.row_count() > most)
            .then(|| format!("it changes more than {}", super::effect::rows(most)));
        let Proposal { id, origin, sql, params, note, .. } = proposal.clone();
        engine
            .submit_write(id, origin, (sql, params, note), write, confidential.or(mass))
            .await
            .map(|()| true)
    }
}

pub(super) fn check_open(proposal: &Proposal) -> Result<(), Failure> {
    let (what, hint) = match &proposal.stage {
        Stage::Open if !proposal.has_expired() => return Ok(()),
        Stage::Open => (format!("has expired, at {}", time(proposal.expires)), "Propose it again."),
        Stage::Refused(reason) => (format!("was refused: {reason}"), "Propose another."),
        Stage::Committing(_) | Stage::Committed(_) => ("has been committed".to_owned(), "acts shows what it has changed."),
        Stage::Unknown => (
            "was being committed when the database failed, and nothing can tell whether that took effect".to_owned(),
            "It will not be tried again. Read the rows before you propose another.",
        ),
    };
    Err(Failure::refusal("55000", "writes.proposal", format!("proposal {} {what}", proposal.id))
        .hint(hint))
}

const STEADYING: &str = "A value that differs in each run must be given as a parameter, \
    or if a trigger sets it, be listed by the operator in new_by_nature.";

pub(super) fn changed(proposal: &Proposal, difference: String) -> Failure {
    let (what, next) = match proposal.is_in_review {
        true => ("its reviewers were shown", "Propose it again, to have the new effect approved."),
        false => {
            ("its dry run showed", "Call dry_run again, and commit if the new effect is right.")
        }
    };
    Failure::refusal(
        "55000",
        "writes.changed",
        format!("the write would no longer have the effect that {what}"),
    )
    .with_detail(difference)
    .hint(format!("Nothing was kept. {next} {STEADYING}"))
}

fn unsteady(difference: String) -> Failure {
    Failure::refusal(
        "55000",
        "writes.changed",
        "the effect of this write differs between two runs, so it cannot be approved",
    )
    .with_detail(difference)
    .hint(STEADYING)
}

fn in_doubt(id: &str, cause: &Failure) -> Failure {
    let cause = cause.message().trim_start_matches("pgleash: ");
    Failure::postgres("08007", format!("pgleash: it is not known yet whether proposal {id} has been committed: {cause}"))
        .hint(format!("Call commit with the id {id}, which tells, and never applies it twice. Do not propose it again."))
}
