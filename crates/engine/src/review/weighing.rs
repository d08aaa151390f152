//! A query and its plan, in the terms of the review queue.

use std::borrow::Cow;

use pgleash_gate::{
    MASK, Plan, Refusal, Scales, Shape, SlotValue, is_secret, redact, secret_parameters,
};
use ring::digest::{SHA256, digest};

use super::{Argument, Origin, Request, ReviewError, Standing, Terms};

/// Of a query with its parameters, and of its plan.
pub(crate) const MAX_QUERY_BYTES: usize = 100_000;
const MAX_PLAN_BYTES: usize = 2_000_000;
/// Enough that no agent can search for a query with the id of an approved one.
const ID_BYTES: usize = 8;

pub(crate) struct Weighing<'a> {
    pub scales: Scales<'a>,
    pub plan: Plan,
    json: String,
}

/// What an approval is held against.
#[derive(Clone)]
pub(crate) struct Case {
    pub id: String,
    /// Of each slot of the shape; `None` is NULL.
    values: Vec<Option<String>>,
    outline: String,
    needs_second: bool,
}

impl<'a> Weighing<'a> {
    pub fn new(scales: Scales<'a>, json: Option<String>) -> Result<Self, Refusal> {
        Ok(Self { scales, plan: Plan::parse(json.as_deref())?, json: json.unwrap_or_default() })
    }

    /// One text can mean other tables on another search path, so those are part of the id.
    /// `None` for an EXECUTE, whose text is not the query's.
    pub fn case(&self, database: &str, params: &[Argument]) -> Option<Case> {
        let Scales { query, catalog, .. } = self.scales;
        let shape = Shape::of(query.query()?).ok()?;
        let identity = serde_json::json!([database, shape.text, catalog.relations_named(query)]);
        let value = |value| match value {
            SlotValue::Constant(text) => Some(text),
            SlotValue::Parameter(number) => params.get(number.checked_sub(1)?)?.text.clone(),
        };
        Some(Case {
            id: hex::encode(&digest(&SHA256, identity.to_string().as_bytes()).as_ref()[..ID_BYTES]),
            values: shape.slots.into_iter().map(|slot| value(slot.value)).collect(),
            outline: self.outline(),
            needs_second: self.second_reviewer().is_some(),
        })
    }

    pub fn into_text(self) -> String {
        self.json
    }

    pub(super) fn outline(&self) -> String {
        self.plan.outline(self.scales.catalog)
    }

    pub(super) fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }

    pub(super) fn second_reviewer(&self) -> Option<String> {
        let confidential = self.scales.catalog.confidential_in(self.scales.query);
        let unlimited = || {
            self.plan.unlimited_read(self.scales).map(|table| {
                format!("it may read most of {table}, and no LIMIT of its own halves its result")
            })
        };
        confidential.map(|table| format!("{table} is confidential")).or_else(unlimited)
    }

    pub fn request(
        &self,
        origin: Origin,
        params: Vec<Argument>,
        objection: Option<&Refusal>,
    ) -> Result<Request, ReviewError> {
        let sql = self.scales.query.query().unwrap_or_default();
        let texts = || params.iter().filter_map(|it| it.text.as_deref());
        if sql.len() + texts().map(str::len).sum::<usize>() > MAX_QUERY_BYTES
            || self.json.len() > MAX_PLAN_BYTES
        {
            return Err(too_large());
        }
        if matches!(redact(sql), Cow::Owned(_))
            || !secret_parameters(sql).is_empty()
            || texts().any(|it| it == MASK || is_secret(it))
        {
            return Err(ReviewError::Invalid(
                "it holds a password or a key, which no record may keep".into(),
            ));
        }
        Ok(Request {
            origin,
            sql: sql.to_owned(),
            params,
            rule: objection.map(|it| it.rule.to_owned()),
            reason: objection
                .map_or("it was submitted, and the plan gate has no objection", |it| {
                    it.message.trim_start_matches("pgleash: ")
                })
                .to_owned(),
            second_reviewer: self.second_reviewer(),
            outline: self.outline(),
            plan: self.json(),
            write: None,
        })
    }
}

impl Case {
    pub(super) fn is_approved(&self, standing: &Standing) -> bool {
        standing
            .approvals
            .iter()
            .any(|terms| self.has_plan_of(terms) && (terms.is_seconded || !self.needs_second))
    }

    /// `objection`, with why no approval lifts it.
    pub(super) fn despite(&self, standing: &Standing, objection: &Refusal) -> Refusal {
        let any = |fits: fn(&Self, &Terms) -> bool| {
            standing.approvals.iter().any(|terms| fits(self, terms))
        };
        let (rule, but) = match () {
            () if standing.approvals.is_empty() => return objection.clone(),
            () if any(Self::has_plan_of) => {
                (objection.rule, "this query was approved by one reviewer, where it needs two")
            }
            () if any(Self::has_constants_of) => {
                ("plan.drift", "this query was approved with another plan")
            }
            () => (objection.rule, "this query was approved only with other constants"),
        };
        let cause = objection.message.trim_start_matches("pgleash: ");
        Refusal { rule, message: format!("pgleash: {but}, and now {cause}"), ..objection.clone() }
    }

    fn has_plan_of(&self, terms: &Terms) -> bool {
        self.has_constants_of(terms) && terms.outlines.contains(&self.outline)
    }

    fn has_constants_of(&self, terms: &Terms) -> bool {
        terms
            .constants
            .iter()
            .zip(&self.values)
            .all(|(fixed, value)| fixed.is_none() || fixed == value)
    }
}

pub(super) fn too_large() -> ReviewError {
    ReviewError::Invalid(format!(
        "a review takes {MAX_QUERY_BYTES} bytes of SQL and parameters, and {MAX_PLAN_BYTES} of plan"
    ))
}
