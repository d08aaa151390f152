//! The verbs that change nothing: `discover`, `acts` and `whoami`.

use std::time::Instant;

use pgleash_gate::Offer;
use pgleash_policy::Operation;
use serde_json::{Map, Value as Json, json};

use super::Clerk;
use super::proposal::{Proposal, Stage, time};
use crate::Failure;
use crate::review::{Standing, State};

const MOST_ACTS: u32 = 50;
/// A list of acts has no more of a statement or a value.
const EXCERPT_CHARS: usize = 1000;
/// Past so many tables, columns are listed only on request.
const MOST_DETAILED: usize = 20;

impl Clerk<'_> {
    pub(super) async fn discover(&self, table: Option<&str>) -> Result<Json, Failure> {
        let surveyed = async { Ok(self.writer.survey(&self.scope, Some(Instant::now())).await?) };
        let (survey, agent, setting) = (
            self.interruptibly(surveyed).await?,
            self.access.agent.clone(),
            self.search_path().to_owned(),
        );
        let offers = self.access.agent.parse_elsewhere(0, move || {
            survey.in_context(&agent.policy, &agent.settings, &setting, pgleash_gate::discover)
        });
        let mut offers = offers.await??;
        if let Some(wanted) = table {
            let name = wanted.parse::<pgleash_policy::Name>().ok();
            offers.retain(|it| {
                name.as_ref().is_some_and(|name| {
                    name.matches(it.table.schema.as_deref().unwrap_or_default(), &it.table.name)
                })
            });
            if offers.is_empty() {
                return Err(Failure::refusal(
                    "42501",
                    "writes.tables",
                    format!("this agent cannot change a table {wanted:.200}"),
                )
                .hint("Call discover without a table for those that it can."));
            }
        }
        let is_detailed = offers.len() <= MOST_DETAILED;
        let mut answer = self.limits();
        answer["tables"] = offers.iter().map(|it| offer(it, is_detailed)).collect();
        if !is_detailed {
            answer["next"] = json!("Call discover with a table for its columns.");
        }
        Ok(answer)
    }

    pub(super) async fn whoami(&self) -> Result<Json, Failure> {
        let survey =
            self.interruptibly(async { Ok(self.writer.survey(&self.scope, None).await?) }).await?;
        let client = &self.access.registration.client;
        Ok(json!({
            "agent": client.visitor.agent,
            "tenant": client.principal.tenant,
            "database": client.visitor.database,
            "policy": self.access.agent.policy.name,
            "role": self.access.profile.user,
            "writer": survey.role,
            "writes": self.limits(),
        }))
    }

    fn limits(&self) -> Json {
        json!({
            "max_rows": self.writes.max_rows,
            "approval": if self.writes.needs_approval { "required" } else { "none" },
            "expires": humantime::format_duration(self.writes.expires).to_string(),
            "assertions": Vec::from_iter(self.writes.assertions.keys()),
        })
    }

    /// The latest, or one with its rows.
    pub(super) async fn acts(&self, id: Option<&str>) -> Result<Json, Failure> {
        let owner = self.owner();
        let proposals = match id {
            Some(id) => vec![self.docket().load(id, &owner).await?],
            None => {
                let stored = self
                    .docket()
                    .with(move |store| store.latest_proposals(&owner, MOST_ACTS))
                    .await?;
                stored.into_iter().map(Proposal::read).collect::<Result<_, _>>()?
            }
        };
        let mut acts = Vec::new();
        for proposal in &proposals {
            let (state, reason) = self.state_of(proposal).await?;
            let mut act = if id.is_some() {
                self.answer(proposal, state, None)
            } else {
                json!({"id": proposal.id, "state": state})
            };
            let excerpt = |text: &String| match text
                .char_indices()
                .nth(EXCERPT_CHARS)
                .filter(|_| id.is_none())
            {
                Some((end, _)) => format!("{}…", &text[..end]),
                None => text.clone(),
            };
            let params = proposal.params.iter().take(if id.is_some() { usize::MAX } else { 20 });
            (act["time"], act["sql"]) =
                (json!(time(proposal.created)), json!(excerpt(&proposal.sql)));
            act["params"] = params.map(|it| json!(it.as_ref().map(excerpt))).collect();
            (act["row_count"], act["reason"]) =
                (json!(proposal.effect().map(|it| it.row_count())), json!(reason));
            acts.push(act);
        }
        Ok(json!({ "acts": acts }))
    }

    /// With why it was refused or rejected.
    pub(super) async fn state_of(
        &self,
        proposal: &Proposal,
    ) -> Result<(&'static str, Option<String>), Failure> {
        let is_decidable = proposal.is_in_review && matches!(proposal.stage, Stage::Open);
        let review = if is_decidable { self.review_of(proposal).await? } else { None };
        Ok(match (&proposal.stage, review.map(|it| it.0)) {
            (Stage::Refused(reason), _) => (proposal.state(), Some(reason.clone())),
            (_, Some(Standing { state: State::Rejected, note, .. })) => ("rejected", note),
            (_, Some(it)) if it.state == State::Approved && !proposal.has_expired() => {
                ("approved", None)
            }
            _ => (proposal.state(), None),
        })
    }

    /// With its revision. It is read from the store, so that a decision holds at once.
    pub(super) async fn review_of(
        &self,
        proposal: &Proposal,
    ) -> Result<Option<(Standing, i64)>, Failure> {
        let id = proposal.id.clone();
        let stored = self.docket().with(move |store| store.review(&id)).await?;
        stored
            .map(|it| {
                Ok((
                    Standing::read(&it).map_err(|error| super::proposal::unavailable(&error))?,
                    it.revision,
                ))
            })
            .transpose()
    }
}

fn offer(offer: &Offer, is_detailed: bool) -> Json {
    let names = |operations: &[Operation]| Vec::from_iter(operations.iter().map(|it| it.name()));
    let columns = offer.columns.iter().map(|it| {
        json!({"name": it.name, "type": it.type_name, "has_default": it.has_default, "operations": names(&it.operations)})
    });
    let refused = offer.refused.iter().map(|(operation, why)| {
        (operation.name().to_owned(), json!(why.message.trim_start_matches("pgleash: ")))
    });
    json!({
        "table": offer.table.to_string(),
        "operations": names(&offer.operations),
        "columns": is_detailed.then(|| Json::from_iter(columns)),
        "key": offer.key,
        "refused": Map::from_iter(refused),
    })
}
