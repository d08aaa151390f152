//! What an entry's records add up to.

use pgleash_gate::Plan;
use pgleash_ledger::store::{ReviewAmendment, StoredReview};
use serde::{Deserialize, Serialize};

use super::{Deed, Rehearsal, Request, ReviewError, ReviewRecord, Terms};

const EXPORT_FORMAT: u32 = 1;
const EXCERPT_CHARS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Pending,
    /// It waits for its second reviewer.
    Endorsed,
    Approved,
    Rejected,
    /// Of a write, as is the next.
    Committed,
    Expired,
}

/// As much of an entry as a list or the plan gate needs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Standing {
    pub state: State,
    pub database: String,
    pub agent: String,
    /// The start of it, on one line.
    pub sql: String,
    pub rule: Option<String>,
    pub reason: String,
    pub requested_at: String,
    /// Those that are in force. They outlast a return to review.
    pub approvals: Vec<Terms>,
    /// Its latest request was rejected, whether or not an earlier approval holds.
    pub is_declined: bool,
    /// Of its rejection, which the agent is told.
    pub note: Option<String>,
    #[serde(default)]
    pub is_write: bool,
}

/// One entry, whole. As JSON it is what is exported.
#[derive(Serialize)]
pub struct Review {
    format: u32,
    pub id: String,
    pub state: State,
    pub records: Vec<ReviewRecord>,
    /// The latest.
    #[serde(skip)]
    pub request: Request,
    /// Places among the records; so too the next two.
    #[serde(skip)]
    rehearsed: Option<usize>,
    #[serde(skip)]
    endorsed: Option<usize>,
    #[serde(skip)]
    approved: Vec<usize>,
}

impl State {
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::Pending | Self::Endorsed)
    }

    pub fn is_closed(self) -> bool {
        matches!(self, Self::Committed | Self::Expired)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Endorsed => "endorsed",
            Self::Approved => "approved",
            Self::Rejected => "rejected",
            Self::Committed => "committed",
            Self::Expired => "expired",
        }
    }
}

impl Standing {
    pub(crate) fn read(stored: &StoredReview) -> Result<Self, ReviewError> {
        serde_json::from_str(&stored.standing).map_err(|error| damaged(&stored.id, &error))
    }
}

impl Review {
    /// `None` if there are no records.
    pub(super) fn read(id: &str, records: &[String]) -> Result<Option<Self>, ReviewError> {
        let mut review = None;
        for record in records {
            let record = serde_json::from_str(record).map_err(|error| damaged(id, &error))?;
            review = Self::after(review, id, record);
        }
        Ok(review)
    }

    fn after(earlier: Option<Self>, id: &str, record: ReviewRecord) -> Option<Self> {
        let mut review = match (earlier, &record.deed) {
            (Some(review), _) => review,
            (None, Deed::Requested(request)) => Self {
                format: EXPORT_FORMAT,
                id: id.to_owned(),
                state: State::Pending,
                records: Vec::new(),
                request: Request::clone(request),
                rehearsed: None,
                endorsed: None,
                approved: Vec::new(),
            },
            (None, _) => return None,
        };
        let at = review.records.len();
        match &record.deed {
            Deed::Requested(request) => {
                (review.state, review.rehearsed, review.endorsed) = (State::Pending, None, None);
                review.request = Request::clone(request);
            }
            Deed::Rehearsed(_) => review.rehearsed = Some(at),
            Deed::Endorsed(_) => (review.state, review.endorsed) = (State::Endorsed, Some(at)),
            Deed::Approved(_) => {
                (review.state, review.endorsed) = (State::Approved, None);
                review.approved.push(at);
            }
            Deed::Committed | Deed::Expired => {
                let is_kept = matches!(record.deed, Deed::Committed);
                (review.state, review.endorsed) =
                    (if is_kept { State::Committed } else { State::Expired }, None);
                review.approved.clear();
            }
            Deed::Rejected => {
                // To turn down a request is not to withdraw what was approved before it.
                review.approved.retain(|_| review.state.is_waiting());
                let state =
                    if review.approved.is_empty() { State::Rejected } else { State::Approved };
                (review.state, review.endorsed) = (state, None);
            }
        }
        review.records.push(record);
        Some(review)
    }

    /// Stores `record` as the next of the entry that `earlier` is, or starts.
    pub(super) fn append(
        earlier: Option<Self>,
        id: &str,
        record: ReviewRecord,
        amendment: ReviewAmendment,
    ) -> Result<Self, ReviewError> {
        let is_request = matches!(record.deed, Deed::Requested(_));
        // A record that could not be read again would take its entry with it.
        let text = serde_json::to_string(&record).unwrap_or_default();
        let record = serde_json::from_str(&text)
            .map_err(|_| ReviewError::Invalid("its plan is nested too deeply to be kept".into()))?;
        let review =
            Self::after(earlier, id, record).ok_or_else(|| ReviewError::Unknown(id.into()))?;
        let standing = serde_json::to_string(&review.standing()).unwrap_or_default();
        let waits_for = review.state.is_waiting().then_some(&*review.request.origin.agent);
        amendment.append(&text, &standing, waits_for, is_request)?;
        Ok(review)
    }

    pub fn standing(&self) -> Standing {
        let Request { origin, sql, rule, reason, .. } = &self.request;
        let last =
            |is_wanted: fn(&Deed) -> bool| self.records.iter().rfind(|it| is_wanted(&it.deed));
        let rejection = last(|deed| !matches!(deed, Deed::Rehearsed(_)))
            .filter(|it| matches!(it.deed, Deed::Rejected));
        Standing {
            state: self.state,
            database: origin.database.clone(),
            agent: origin.agent.clone(),
            sql: sql
                .split_whitespace()
                .flat_map(|word| word.chars().chain([' ']))
                .take(EXCERPT_CHARS)
                .collect::<String>()
                .trim_end()
                .to_owned(),
            rule: rule.clone(),
            reason: reason.clone(),
            requested_at: last(|deed| matches!(deed, Deed::Requested(_)))
                .map(|it| it.time.clone())
                .unwrap_or_default(),
            approvals: self
                .approved
                .iter()
                .filter_map(|at| self.records[*at].terms())
                .cloned()
                .collect(),
            is_declined: rejection.is_some(),
            is_write: self.request.write.is_some(),
            note: rejection.and_then(|it| it.note.clone()),
        }
    }

    /// The last one of the latest request.
    pub fn rehearsal(&self) -> Option<&Rehearsal> {
        match &self.records[self.rehearsed?].deed {
            Deed::Rehearsed(rehearsal) => Some(rehearsal),
            _ => None,
        }
    }

    /// The first reviewer's record, while a second is awaited.
    pub fn endorsement(&self) -> Option<&ReviewRecord> {
        self.records.get(self.endorsed?)
    }

    /// Production's plan as the latest approval in force knew it.
    pub fn approved_plan(&self) -> Option<Plan> {
        production_plan(&self.records[..*self.approved.last()?])
    }

    /// Production's plan as it was last seen.
    pub fn production_plan(&self) -> Option<Plan> {
        production_plan(&self.records)
    }

    /// With each value on a line of its own. A later export only adds lines, and changes `state`.
    pub fn export(&self) -> String {
        serde_json::to_string_pretty(self).unwrap_or_default() + "\n"
    }
}

impl ReviewRecord {
    pub fn terms(&self) -> Option<&Terms> {
        match &self.deed {
            Deed::Endorsed(terms) | Deed::Approved(terms) => Some(terms),
            _ => None,
        }
    }

    pub fn verb(&self) -> &'static str {
        match self.deed {
            Deed::Requested(_) => "requested",
            Deed::Rehearsed(_) => "rehearsed",
            Deed::Endorsed(_) => "endorsed",
            Deed::Approved(_) => "approved",
            Deed::Rejected => "rejected",
            Deed::Committed => "committed",
            Deed::Expired => "expired",
        }
    }
}

fn production_plan(records: &[ReviewRecord]) -> Option<Plan> {
    records.iter().rev().find_map(|record| match &record.deed {
        Deed::Requested(request) => Plan::stored(&request.plan),
        Deed::Rehearsed(rehearsal) => Plan::stored(&rehearsal.production_plan),
        _ => None,
    })
}

fn damaged(id: &str, error: &serde_json::Error) -> ReviewError {
    ReviewError::Unavailable(format!("review {id} is damaged in the state store: {error}"))
}
