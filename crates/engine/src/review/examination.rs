//! What an agent would be told of a statement, which is neither run, recorded nor queued.

use std::collections::BTreeMap;
use std::time::Duration;

use pgleash_gate::{Plan, Refusal, Verdict};
use pgleash_ledger::store::Store;
use pgleash_policy::Config;

use super::{Argument, ReviewError, Standing, with_store};
use crate::standpoint::Target;
use crate::{Barred, Reader, Visitor};

pub struct Examination {
    pub verdict: Result<Verdict, Refusal>,
    pub plan: Option<Plan>,
    /// The entry that the statement has in the review queue, if the plan gate objects to it.
    pub review: Option<String>,
    /// The plan gate will have its say once the statement has values to be planned with.
    is_plan_open: bool,
    /// Set if its plan is in doubt.
    probation: Option<Duration>,
}

impl Examination {
    /// What there is to add to a statement that is allowed.
    pub fn remark(&self) -> Option<String> {
        let approved = self
            .review
            .as_ref()
            .map(|id| format!("its plan passes by the approval in review {id}"));
        let doubt = self.probation.map(|limit| format!("its plan is cheap only if the planner's guesses hold, so unless approved it is stopped after {limit:?}"));
        approved.or(doubt).or(self.is_plan_open.then(|| {
            "it reaches a large table, so its plan will be judged with its values".to_owned()
        }))
    }
}

/// `wants_plan` has a query on small tables explained too.
pub async fn examine(
    config: &Config,
    visitor: &Visitor,
    (sql, params): (&str, &[Argument]),
    wants_plan: bool,
) -> Result<Examination, ReviewError> {
    let only = |verdict| Examination {
        verdict,
        plan: None,
        review: None,
        is_plan_open: false,
        probation: None,
    };
    let reader = match Reader::aside(config, visitor, Target::Production).await {
        Err(Barred::Refused(failure)) if failure.rule() == Some("sql") => {
            return Ok(only(Err(Refusal::new("42501", "sql", failure.message().to_owned()))));
        }
        reader => reader?,
    };
    let (verdict, appraisal) = match reader.judge_as_sent(sql, params, &BTreeMap::new()).await? {
        Ok(judged) => judged,
        Err(refusal) => return Ok(only(Err(refusal))),
    };
    if let Err(refusal) = appraisal.sizes.check_copy(&appraisal.approved, appraisal.policy()) {
        return Ok(only(Err(refusal)));
    }
    let has_query = appraisal.approved.query().is_some();
    let is_plan_open = has_query && appraisal.approved.parameter_count() > params.len();
    if !has_query || is_plan_open || !(wants_plan || appraisal.calls_for_plan()) {
        return Ok(Examination {
            is_plan_open: is_plan_open && appraisal.calls_for_plan(),
            ..only(Ok(verdict))
        });
    }
    let weighing = appraisal.weigh().await?;
    let (mut objection, mut review) = (appraisal.objection(&weighing), None);
    if let Some((refusal, case)) = objection.clone().zip(weighing.case(&visitor.database, params))
        && Store::exists(config)
    {
        let id = case.id.clone();
        let stored = with_store(config, move |store| Ok(store.reviews_starting(&id)?)).await?;
        if let Some(standing) = stored.first().map(Standing::read).transpose()? {
            objection = (!case.is_approved(&standing)).then(|| case.despite(&standing, &refusal));
            review = Some(case.id);
        }
    }
    let probation = appraisal.doubt(&weighing).map(|_| appraisal.policy().plan.probation);
    Ok(Examination {
        plan: Some(weighing.plan),
        review,
        probation,
        ..only(objection.map_or(Ok(verdict), Err))
    })
}
