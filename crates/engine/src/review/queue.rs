//! How a query enters the queue, and what its agent is told.

use std::sync::Arc;

use pgleash_gate::Refusal;
use pgleash_ledger::store::Store;

use super::weighing::Case;
use super::{
    Argument, Deed, Origin, Request, Review, ReviewError, ReviewRecord, Standing, State, Weighing,
};
use crate::{Engine, Failure, Reader, Visitor};

/// Entries that may wait: in all, and for one agent, so that none can crowd out the others.
const MAX_WAITING: (u32, u32) = (1000, 100);
const MAX_NOTE_BYTES: usize = 2000;

impl Engine {
    /// Lets a query that the plan gate objects to run if it has been approved, and else has it
    /// reviewed.
    pub(crate) async fn hear_objection(
        self: &Arc<Self>,
        weighing: &Weighing<'_>,
        objection: Refusal,
        origin: Origin,
        params: Vec<Argument>,
    ) -> Result<(), Failure> {
        let Some(case) = weighing.case(&origin.database, &params) else {
            return Err(told(
                objection,
                "To have it reviewed, send the query itself, without EXECUTE.",
            ));
        };
        let is_approved =
            || self.library.standing(&case.id).is_some_and(|it| case.is_approved(&it));
        if !is_approved() {
            self.catch_up_on_reviews().await;
        }
        if is_approved() {
            return Ok(());
        }
        let objection = self
            .library
            .standing(&case.id)
            .map_or(objection.clone(), |it| case.despite(&it, &objection));
        let request = || weighing.request(origin, params, Some(&objection));
        let advice = match self.enqueue(&case, request, None).await {
            Ok(standing) if case.is_approved(&standing) => return Ok(()),
            Ok(Standing { is_declined: true, note, .. }) => {
                format!(
                    "A reviewer has rejected queries of this shape{}",
                    note.map_or(".".to_owned(), |note| format!(": {note}"))
                )
            }
            Ok(_) => format!(
                "If the query is needed as it is, ask an operator to approve review {}.",
                case.id
            ),
            Err(error) => {
                return Err(told(
                    objection,
                    &format!("It has not been queued for review: {}.", for_agent(error)),
                ));
            }
        };
        let objection =
            Refusal { message: format!("{} (review {})", objection.message, case.id), ..objection };
        Err(told(objection, &advice).under_review(case.id))
    }

    /// An agent's own submission. Returns the entry's id, its standing, and whether the query may run now.
    pub async fn request_review(
        self: &Arc<Self>,
        (reader, visitor): (&Reader, &Visitor),
        (sql, params): (&str, Vec<Argument>),
        note: Option<String>,
    ) -> Result<(String, Standing, bool), Failure> {
        let submit = async {
            let (case, request) = reader.draft_request(visitor, sql, params).await?;
            let is_cheap = request.rule.is_none();
            self.catch_up_on_reviews().await;
            let standing = self.enqueue(&case, || Ok(request), checked_note(note)?).await?;
            let may_run = is_cheap || case.is_approved(&standing);
            Ok((case.id, standing, may_run))
        };
        submit.await.map_err(refusal)
    }

    /// A refusal that changes nothing takes no lock on the store.
    async fn enqueue(
        self: &Arc<Self>,
        case: &Case,
        request: impl FnOnce() -> Result<Request, ReviewError>,
        note: Option<String>,
    ) -> Result<Standing, ReviewError> {
        if let Some(known) = self.library.standing(&case.id).filter(|it| is_settled(case, it)) {
            self.library.note_sighting(&case.id);
            return Ok(Standing::clone(&known));
        }
        let (case, request) = (case.clone(), request()?);
        check_room(self.library.waiting(&request.origin.agent))?;
        let record = ReviewRecord::new(
            &request.origin.agent.clone(),
            note,
            Deed::Requested(Box::new(request)),
        );
        let work =
            move |store: &Store| enter(store, &case.id, record, |known| is_settled(&case, known));
        let review = self.keeping.queue.with(work).await?;
        self.catch_up_on_reviews().await;
        Ok(review.standing())
    }
}

/// An agent changes no entry that waits or was rejected, so reviewers decide on what they have seen.
fn is_settled(case: &Case, standing: &Standing) -> bool {
    standing.state != State::Approved || standing.is_declined || case.is_approved(standing)
}

/// Appends the request in `record`, unless the entry `stays` as it is.
pub(super) fn enter(
    store: &Store,
    id: &str,
    record: ReviewRecord,
    stays: impl Fn(&Standing) -> bool,
) -> Result<Review, ReviewError> {
    let amendment = store.amend_review(id)?;
    let earlier = match Review::read(id, &amendment.records()?)? {
        Some(known) if stays(&known.standing()) => return Ok(known),
        earlier => earlier,
    };
    if let Deed::Requested(request) = &record.deed
        && earlier.as_ref().is_none_or(|it| !it.state.is_waiting())
    {
        check_room(amendment.waiting(&request.origin.agent)?)?;
    }
    Review::append(earlier, id, record, amendment)
}

fn check_room((all, own): (u32, u32)) -> Result<(), ReviewError> {
    let full = |message| Err(ReviewError::Conflict(message));
    match MAX_WAITING {
        (_, most) if own >= most => {
            full(format!("this agent has {most} queries waiting for review already"))
        }
        (most, _) if all >= most => full(format!("{most} queries are waiting for review already")),
        _ => Ok(()),
    }
}

pub(crate) fn checked_note(note: Option<String>) -> Result<Option<String>, ReviewError> {
    match note.as_deref().map(str::trim).filter(|note| !note.is_empty()) {
        Some(note) if note.len() > MAX_NOTE_BYTES || note.contains('\0') => {
            Err(ReviewError::Invalid(format!("a note is text of up to {MAX_NOTE_BYTES} bytes")))
        }
        note => Ok(note.map(redact_note)),
    }
}

fn redact_note(note: &str) -> String {
    if pgleash_gate::is_secret(note) { pgleash_gate::MASK } else { note }.to_owned()
}

pub(super) fn refusal(error: ReviewError) -> Failure {
    match error {
        ReviewError::Failed(failure) => failure,
        ReviewError::Invalid(_) => Failure::refusal("22023", "review", for_agent(error)),
        _ => Failure::refusal("53400", "review", for_agent(error)),
    }
}

/// A fault of the store names its path.
fn for_agent(error: ReviewError) -> String {
    if !matches!(error, ReviewError::Unavailable(_)) {
        return error.to_string();
    }
    tracing::error!("{error}");
    "the state store cannot be used".to_owned()
}

fn told(objection: Refusal, advice: &str) -> Failure {
    let hint = format!("{} {advice}", objection.hint.as_deref().unwrap_or_default());
    Failure::from(objection).hint(hint)
}
