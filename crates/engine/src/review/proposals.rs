//! A proposed write's entry in the queue. It has the proposal's id, is decided once, and closes with it.

use std::sync::Arc;

use pgleash_ledger::store::Store;
use serde_json::Value as Json;

use super::queue::{enter, refusal};
use super::{Argument, Deed, Origin, ProposedWrite, Request, Review, ReviewRecord, State};
use crate::{Engine, Failure};

/// Who closes an entry.
const PROXY: &str = "pgleash";

impl Engine {
    pub(crate) async fn submit_write(
        self: &Arc<Self>,
        id: String,
        origin: Origin,
        (sql, params, note): (String, Vec<Option<String>>, Option<String>),
        write: ProposedWrite,
        second_reviewer: Option<String>,
    ) -> Result<(), Failure> {
        let agent = origin.agent.clone();
        let request = Request {
            params: params.into_iter().map(Argument::of_text).collect(),
            rule: Some("writes.approval".to_owned()),
            reason: format!("it {}", write.effect.summary()),
            outline: String::new(),
            plan: Json::Null,
            write: Some(write),
            origin,
            sql,
            second_reviewer,
        };
        let record = ReviewRecord::new(&agent, note, Deed::Requested(Box::new(request)));
        self.amend(move |store| enter(store, &id, record, |_| true).map(drop)).await
    }

    /// A rejection outlasts the proposal's end.
    pub(crate) async fn close_review(
        self: &Arc<Self>,
        id: &str,
        state: State,
    ) -> Result<(), Failure> {
        let id = id.to_owned();
        self.amend(move |store| {
            let amendment = store.amend_review(&id)?;
            let review = Review::read(&id, &amendment.records()?)?;
            let stays = |it: &Review| {
                it.state == state
                    || state == State::Expired
                        && matches!(it.state, State::Rejected | State::Committed)
            };
            let Some(review) = review.filter(|it| !stays(it)) else { return Ok(()) };
            let deed = if state == State::Committed { Deed::Committed } else { Deed::Expired };
            Review::append(Some(review), &id, ReviewRecord::new(PROXY, None, deed), amendment)
                .map(drop)
        })
        .await
    }

    async fn amend(
        self: &Arc<Self>,
        work: impl FnOnce(&Store) -> Result<(), super::ReviewError> + Send + 'static,
    ) -> Result<(), Failure> {
        self.keeping.queue.with(work).await.map_err(refusal)?;
        self.catch_up_on_reviews().await;
        Ok(())
    }
}
