//! The verbs that act on a proposal.

use std::borrow::Cow;

use jiff::Timestamp;
use pgleash_gate::{Verb, is_secret, masked_parameters, redact, secret_parameters};
use serde_json::Value as Json;

use super::commit::{changed, check_open};
use super::difference::difference;
use super::proposal::{Proposal, Stage};
use super::{Clerk, Order};
use crate::Failure;
use crate::review::{MAX_QUERY_BYTES, Origin, State, checked_note};

/// So much is stored of a statement that was refused. The audit log has all of it.
const REFUSED_BYTES: usize = 2000;

impl Clerk<'_> {
    /// `held` is left with the proposal that it was about.
    pub(super) async fn dispatch(
        &self,
        order: Order,
        held: &mut Option<Proposal>,
    ) -> Result<Json, Failure> {
        let (verb, text) = (order.verb, order.text.as_deref());
        let proposal = match verb {
            Verb::Discover => return self.discover(text).await,
            Verb::Acts => return self.acts(text).await,
            Verb::Whoami => return self.whoami().await,
            Verb::DryRun | Verb::Commit => {
                self.docket().load(text.unwrap_or_default(), &self.owner()).await?
            }
            Verb::Propose | Verb::ProposeAndCommit => self.draft(order)?,
        };
        self.sheet.lock().take_up(&proposal);
        let proposal = held.insert(proposal);
        let outcome = match verb {
            Verb::DryRun => self.dry_run(proposal).await,
            Verb::Propose => {
                self.propose(proposal).await.map(|()| self.answer(proposal, proposal.state(), None))
            }
            _ => {
                self.commit(proposal).await.map(|()| self.answer(proposal, proposal.state(), None))
            }
        };
        match &outcome {
            Err(failure) if proposal.version == 0 => {
                proposal.stage = refused(failure);
                proposal.sql.truncate(proposal.sql.floor_char_boundary(REFUSED_BYTES));
                proposal.params.clear();
                self.docket().save(proposal, None).await.ok();
            }
            Err(failure) if proposal.is_in_review && comes_of_the_rows(failure) => {
                self.retire(proposal, failure).await?
            }
            _ => {}
        }
        outcome
    }

    /// Were its rows to change back, it could be kept beside the one that is proposed in its place.
    async fn retire(&self, proposal: &mut Proposal, failure: &Failure) -> Result<(), Failure> {
        let mut ended = Proposal { stage: refused(failure), ..proposal.clone() };
        if !matches!(proposal.stage, Stage::Open) || !self.docket().save(&mut ended, None).await? {
            return Err(overtaken(proposal));
        }
        *proposal = ended;
        self.access.engine().close_review(&proposal.id, State::Expired).await
    }

    fn draft(
        &self,
        Order { text, params, note, settings, .. }: Order,
    ) -> Result<Proposal, Failure> {
        let sql = text.unwrap_or_default();

        let texts = || params.iter().flatten().chain([&sql]);
        let size: usize = texts().map(|it| it.len() + 4).sum();
        self.sheet.lock().sql = sql[..sql.floor_char_boundary(MAX_QUERY_BYTES)].to_owned();
        if size > MAX_QUERY_BYTES || params.len() > usize::from(u16::MAX) {
            let message = format!(
                "a proposal takes {MAX_QUERY_BYTES} bytes of SQL and values, and this one has {size}"
            );
            return Err(
                Failure::refusal("54000", "statement_size", message).hint("Propose it in parts.")
            );
        }
        if texts().any(|it| it.contains('\0')) {
            return Err(Failure::refusal(
                "22021",
                "encoding",
                "Postgres's text cannot hold the character U+0000",
            ));
        }
        let (redacted, labelled) = (redact(&sql), secret_parameters(&sql));
        let secret = params.iter().position(|it| it.as_deref().is_some_and(is_secret));
        if matches!(redacted, Cow::Owned(_)) || !labelled.is_empty() || secret.is_some() {
            self.sheet.lock().params =
                masked_parameters(&sql, params.iter().take(100).map(Option::as_deref));
            let place = secret.map_or_else(|| redacted.into_owned(), |at| format!("${}", at + 1));
            let message =
                "the write holds what looks like a password or a key, which no record may keep";
            return Err(Failure::refusal("42501", "writes.secret", message)
                .with_detail(format!("It is in: {place:.1000}"))
                .hint("Leave it out."));
        }
        let note = checked_note(note)
            .map_err(|error| Failure::refusal("22023", "arguments", error.to_string()))?;
        let (client, created) =
            (&self.access.registration.client, Timestamp::now().as_millisecond());
        Ok(Proposal {
            id: hex::encode(rand::random::<[u8; 8]>()),
            owner: self.owner(),
            site: client.site.clone(),
            origin: Origin {
                tenant: client.principal.tenant.clone(),
                ..Origin::of(&client.visitor, settings)
            },
            expires: created + self.writes.expires.as_millis() as i64,
            stage: Stage::Open,
            shown: None,
            is_in_review: false,
            version: 0,
            sql,
            params,
            note,
            created,
        })
    }

    async fn propose(&self, proposal: &mut Proposal) -> Result<(), Failure> {
        self.check(proposal).await?;
        self.docket().save(proposal, None).await.map(drop)
    }

    async fn dry_run(&self, proposal: &mut Proposal) -> Result<Json, Failure> {
        self.await_other_commit(proposal).await?;
        check_open(proposal)?;
        let execution = self.execute(proposal).await?;
        execution.transaction.roll_back().await;
        if let Some(reviewed) = proposal.shown.as_ref().filter(|_| proposal.is_in_review) {
            return match difference(reviewed, &execution.effect) {
                Some(difference) => Err(changed(proposal, difference)),
                None => Ok(self.answer(
                    proposal,
                    self.state_of(proposal).await?.0,
                    Some(&execution.effect),
                )),
            };
        }
        proposal.shown = Some(execution.effect);
        if !self.docket().save(proposal, None).await? {
            return Err(overtaken(proposal));
        }
        Ok(self.answer(proposal, proposal.state(), None))
    }
}

fn refused(failure: &Failure) -> Stage {
    Stage::Refused(format!("{:.REFUSED_BYTES$}", failure.message().trim_start_matches("pgleash: ")))
}

/// And not of the moment, the policy or the schema.
fn comes_of_the_rows(failure: &Failure) -> bool {
    match failure.rule() {
        Some(rule) => [
            "writes.changed",
            "writes.max_rows",
            "writes.table",
            "writes.assertions",
            "row_security",
            "size",
        ]
        .contains(&rule),
        None => {
            ["21", "22", "23", "44", "P0"].iter().any(|class| failure.code().starts_with(class))
        }
    }
}

fn overtaken(proposal: &Proposal) -> Failure {
    Failure::postgres(
        "40001",
        format!("pgleash: another call has changed proposal {} meanwhile", proposal.id),
    )
    .hint("Repeat this call, with the same id.")
}
