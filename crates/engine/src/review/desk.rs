//! What operators do to reviews, by any door. The door has authenticated them; each act is recorded.

use std::sync::Arc;

use pgleash_ledger::store::Store;
use pgleash_ledger::{AuditLog, Event, Outcome, Record};
use pgleash_policy::Config;
use serde::Serialize;

use super::queue::{checked_note, enter};
use super::rehearsal::rehearse;
use super::{
    Argument, Deed, Review, ReviewError, ReviewRecord, Standing, State, Terms, Wishes, with_store,
};
use crate::operator::record_or_warn;
use crate::standpoint::Target;
use crate::{Actor, Engine, Reader, Visitor};

pub struct Desk {
    pub config: Arc<Config>,
    /// Needed for acts, which do not happen without a record.
    pub audit: Option<Arc<AuditLog>>,
}

pub enum Decision {
    Rehearse,
    Approve(Wishes),
    Reject,
}

#[derive(Serialize)]
pub struct Listed {
    pub id: String,
    #[serde(flatten)]
    pub standing: Standing,
    pub seen: i64,
    pub last_seen_at: String,
}

impl Decision {
    pub fn named(verb: &str, wishes: Wishes) -> Option<Self> {
        [Self::Rehearse, Self::Approve(wishes), Self::Reject]
            .into_iter()
            .find(|it| it.verb() == verb)
    }

    fn verb(&self) -> &'static str {
        match self {
            Self::Rehearse => "rehearse",
            Self::Approve(_) => "approve",
            Self::Reject => "reject",
        }
    }
}

impl Engine {
    pub fn desk(&self) -> Desk {
        Desk { config: self.config(), audit: Some(self.audit.clone()) }
    }
}

impl Desk {
    /// Those that wait come first, and among equals the latest.
    pub async fn list(&self) -> Result<Vec<Listed>, ReviewError> {
        let (_, stored) = with_store(&self.config, |store| Ok(store.reviews_since(0)?)).await?;
        let mut all = Vec::new();
        for it in stored.into_iter().rev() {
            let (standing, last_seen_at) =
                (Standing::read(&it)?, format!("{:.3}", it.last_seen_at));
            all.push(Listed { id: it.id, standing, seen: it.seen, last_seen_at });
        }
        all.sort_by_key(|it| !it.standing.state.is_waiting());
        Ok(all)
    }

    /// The start of an id will do.
    pub async fn show(&self, id: &str) -> Result<Review, ReviewError> {
        let prefix = id.trim().to_ascii_lowercase();
        with_store(&self.config, move |store| match &store.reviews_starting(&prefix)?[..] {
            [one] if !prefix.is_empty() => Review::read(&one.id, &store.review_records(&one.id)?)?
                .ok_or(ReviewError::Unknown(prefix)),
            [_, _, ..] => {
                Err(ReviewError::Invalid(format!("several reviews start with {prefix:?}")))
            }
            _ => Err(ReviewError::Unknown(prefix)),
        })
        .await
    }

    /// Queues a query as `agent` would send it. It takes the place of any earlier request of its shape.
    pub async fn submit(
        &self,
        actor: Actor<'_>,
        agent: Visitor,
        (sql, params): (&str, Vec<Argument>),
        note: Option<String>,
    ) -> Result<Review, ReviewError> {
        let act = async {
            self.check_audit()?;
            let has_sql = crate::policy_for_tools(&self.config, &agent)?.sql;
            let agent = Visitor { tool: (!has_sql).then(String::new), ..agent };
            let reader = Reader::aside(&self.config, &agent, Target::Production).await?;
            let (case, mut request) = reader.draft_request(&agent, sql, params).await?;
            actor.door.clone_into(&mut request.origin.door);
            let record = ReviewRecord::new(
                actor.name,
                checked_note(note)?,
                Deed::Requested(Box::new(request)),
            );
            with_store(&self.config, move |store| enter(store, &case.id, record, |_| false)).await
        };
        self.recorded(actor, "submit", "", act.await)
    }

    /// `seen` is how many records the entry had when the reviewer read it, where a door knows that.
    pub async fn decide(
        &self,
        actor: Actor<'_>,
        (id, seen): (&str, Option<usize>),
        decision: Decision,
        note: Option<String>,
    ) -> Result<Review, ReviewError> {
        let act = async {
            self.check_audit()?;
            let (review, note) = (self.show(id).await?, checked_note(note)?);
            let seen = seen.unwrap_or(review.records.len());
            let deed = match &decision {
                _ if seen != review.records.len() => return Err(changed()),
                _ if review.state.is_closed() => {
                    return Err(ReviewError::Conflict(format!(
                        "it is {} already",
                        review.state.name()
                    )));
                }
                Decision::Rehearse if review.request.write.is_some() => {
                    return Err(ReviewError::Invalid(
                        "a write is not rehearsed: its dry run on production is in the entry"
                            .into(),
                    ));
                }
                Decision::Rehearse => {
                    Deed::Rehearsed(Box::new(rehearse(&self.config, &review.request).await?))
                }
                Decision::Approve(wishes) => self.approval(actor.name, &review, wishes).await?,
                Decision::Reject if review.state == State::Rejected => {
                    return Err(ReviewError::Conflict("it has been rejected already".into()));
                }
                Decision::Reject => Deed::Rejected,
            };
            let record = ReviewRecord::new(actor.name, note, deed);
            with_store(&self.config, move |store| append(store, review, record)).await
        };
        self.recorded(actor, decision.verb(), id, Box::pin(act).await)
    }

    /// Whether it can be rehearsed.
    pub fn has_clone(&self, review: &Review) -> bool {
        review.request.write.is_none()
            && self
                .config
                .databases
                .get(&review.request.origin.database)
                .is_some_and(|it| it.clone.is_some())
    }

    async fn approval(
        &self,
        reviewer: &str,
        review: &Review,
        wishes: &Wishes,
    ) -> Result<Deed, ReviewError> {
        let conflict = |message: &str| Err(ReviewError::Conflict(message.to_owned()));
        match review.rehearsal().filter(|_| self.has_clone(review)) {
            None if self.has_clone(review) => return conflict("rehearse it first"),
            Some(it) if let Some(failure) = &it.failure => {
                return conflict(&format!("its rehearsal failed: {failure}"));
            }
            _ => {}
        }
        let first = review.endorsement();
        let terms = match &review.request.write {
            None => self.terms_of_query(review, wishes).await?,
            Some(_) if *wishes != Wishes::default() => {
                return Err(ReviewError::Invalid(
                    "a write is approved as it stands, with no parameters and no tool".into(),
                ));
            }
            Some(_) if review.state == State::Approved => {
                return conflict("it has been approved already");
            }
            Some(_) if review.state == State::Rejected => {
                return conflict(
                    "it has been rejected, and its agent may have proposed another in its place",
                );
            }
            Some(write)
                if write
                    .expires
                    .parse()
                    .is_ok_and(|it: jiff::Timestamp| it <= jiff::Timestamp::now()) =>
            {
                return conflict("it has expired");
            }
            Some(_) => {
                Terms { is_seconded: review.request.second_reviewer.is_some(), ..Terms::default() }
            }
        };
        match first.filter(|first| first.terms() == Some(&terms)) {
            Some(first) if first.by == reviewer => conflict(&format!(
                "{reviewer} has approved it already, and it needs a second, different reviewer"
            )),
            None if terms.is_seconded => Ok(Deed::Endorsed(terms)),
            _ => Ok(Deed::Approved(terms)),
        }
    }

    async fn terms_of_query(&self, review: &Review, wishes: &Wishes) -> Result<Terms, ReviewError> {
        let request = &review.request;
        // Under today's policy and inventory, which may be stricter than they were.
        let reader =
            Reader::aside(&self.config, &request.origin.visitor(), Target::Production).await?;
        let appraisal =
            reader.appraise(&request.sql, &request.params, &request.origin.settings).await?;
        let needs_second = request.second_reviewer.is_some()
            || appraisal.weigh().await?.second_reviewer().is_some();
        let terms = match review.endorsement().and_then(ReviewRecord::terms) {
            Some(terms) if *wishes == Wishes::default() => terms.clone(),
            _ => wishes.terms(review, &reader, needs_second).await?,
        };
        let declared = self.config.databases.get(&request.origin.database).map(|it| &it.queries);
        if terms
            .tool
            .as_ref()
            .zip(declared)
            .is_some_and(|(tool, declared)| declared.contains_key(&tool.name))
        {
            return Err(ReviewError::Conflict("the config has a query of that name".into()));
        }
        Ok(terms)
    }

    fn check_audit(&self) -> Result<(), ReviewError> {
        let works = self.audit.as_ref().is_some_and(|audit| !audit.is_failing());
        works
            .then_some(())
            .ok_or_else(|| ReviewError::Unavailable("the audit log cannot be written".into()))
    }

    fn recorded(
        &self,
        actor: Actor,
        verb: &str,
        id: &str,
        outcome: Result<Review, ReviewError>,
    ) -> Result<Review, ReviewError> {
        let review = outcome.as_ref().ok();
        let sql = format!("review {verb} {:.64}", review.map_or(id, |it| &it.id));
        // A database's error may quote the query.
        let message = outcome.as_ref().map_or_else(
            |error| pgleash_gate::redact(&error.to_string()).into_owned(),
            |it| it.state.name().to_owned(),
        );
        let record = Record {
            event: Event::Operator,
            outcome: review.map_or(Outcome::Error, |_| Outcome::Ok),
            database: review.map_or("", |it| &it.request.origin.database),
            sql: sql.trim_end(),
            message: Some(&message),
            ..actor.record()
        };
        record_or_warn(self.audit.as_deref(), &record);
        outcome
    }
}

/// Fails if the entry has more records by now than `review`, which the reviewer has decided on.
fn append(store: &Store, review: Review, record: ReviewRecord) -> Result<Review, ReviewError> {
    let id = review.id.clone();
    let amendment = store.amend_review(&id)?;
    if amendment.records()?.len() != review.records.len() {
        return Err(changed());
    }
    if let Some(tool) = record.terms().and_then(|terms| terms.tool.as_ref()) {
        for other in amendment.others()? {
            let Standing { database, approvals, .. } = Standing::read(&other)?;
            let mut tools = approvals.iter().flat_map(|terms| &terms.tool);
            if database == review.request.origin.database && tools.any(|it| it.name == tool.name) {
                return Err(ReviewError::Conflict(format!(
                    "review {} has a tool of that name",
                    other.id
                )));
            }
        }
    }
    Review::append(Some(review), &id, record, amendment)
}

fn changed() -> ReviewError {
    ReviewError::Conflict("the entry has changed meanwhile; look at it again".into())
}
