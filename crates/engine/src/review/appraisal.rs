//! Judges and explains a query as an agent, outside any conversation.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use pgleash_gate::{
    Approved, Catalog, Context, Kind, Refusal, Scales, Sizes, Verdict, is_built_in,
};
use pgleash_policy::Policy;
use pgleash_upstream::relay::Settings;
use pgleash_upstream::{Trial, TrialParameter};

use super::weighing::{Case, MAX_QUERY_BYTES, too_large};
use super::{Argument, Origin, Request, ReviewError, Weighing};
use crate::{Failure, Reader, Visitor};

/// The server's own timeout comes first, since that needs no process of ours to outlive it.
pub(super) const GRACE: Duration = Duration::from_secs(1);

/// A message that the gate has passed, ready to be tried.
pub(super) struct Appraisal {
    pub reader: Reader,
    pub approved: Approved,
    pub catalog: Arc<Catalog>,
    pub sizes: Arc<Sizes>,
    pub settings: Settings,
    parameters: Vec<TrialParameter>,
}

impl Reader {
    /// `settings` are the client's. The inner error is the gate's.
    pub(super) async fn judge_as_sent(
        &self,
        sql: &str,
        params: &[Argument],
        settings: &BTreeMap<String, String>,
    ) -> Result<Result<(Verdict, Appraisal), Refusal>, Failure> {
        let own = [
            ("client_encoding", "UTF8".to_owned()),
            ("statement_timeout", self.policy().timeout.as_millis().to_string()),
        ];
        let path = ("search_path".to_owned(), self.profile.search_path.clone());
        let own = own.map(|(name, value)| (name.to_owned(), value));
        let settings: Settings = [path]
            .into_iter()
            .chain(settings.clone())
            .chain(self.agent.settings.clone())
            .chain(own)
            .collect();
        let parameter = |it: &Argument| TrialParameter {
            type_oid: built_in(it.type_oid),
            is_binary: it.binary.is_some(),
            value: it.binary.as_ref().map_or_else(
                || it.text.clone().map(String::into_bytes),
                |hex| hex::decode(hex).ok(),
            ),
        };
        let parameters: Vec<_> = params.iter().map(parameter).collect();
        let catalog = self.fresh_catalog().await?;
        let search_path =
            catalog.search_path(self.role(), settings.search_path().unwrap_or_default());
        let (reader, sql, known) = (self.clone(), Arc::<str>::from(sql), catalog.clone());
        let types: Vec<_> = parameters.iter().map(|it| it.type_oid).collect();
        let judged = self.agent.parse_elsewhere(sql.len(), move || {
            let (policy, fixed) = (reader.policy(), &reader.agent.settings);
            reader.gate.judge(
                &sql,
                &Context {
                    policy,
                    catalog: &known,
                    search_path: &search_path,
                    fixed,
                    param_types: &types,
                },
            )
        });
        let sizes = Arc::clone(&self.database.sizes());
        Ok(judged.await?.map(|verdict| {
            let approved = verdict[0].clone();
            (
                verdict,
                Appraisal { reader: self.clone(), approved, catalog, sizes, settings, parameters },
            )
        }))
    }

    /// For one plain query, with a value for each of its parameters.
    pub(super) async fn appraise(
        &self,
        sql: &str,
        params: &[Argument],
        settings: &BTreeMap<String, String>,
    ) -> Result<Appraisal, ReviewError> {
        let (_, appraisal) =
            self.judge_as_sent(sql, params, settings).await?.map_err(Failure::from)?;
        let approved = &appraisal.approved;
        if *approved.kind() != Kind::Read || approved.query() != Some(approved.text().trim()) {
            return Err(ReviewError::Invalid(
                "only a query can be reviewed: SELECT, WITH, VALUES or TABLE".into(),
            ));
        }
        let (needed, given) = (approved.parameter_count(), params.len());
        if needed > given {
            return Err(ReviewError::Invalid(format!(
                "the query has {needed} parameters, and {given} values were given"
            )));
        }
        Ok(appraisal)
    }

    pub(super) async fn draft_request(
        &self,
        visitor: &Visitor,
        sql: &str,
        params: Vec<Argument>,
    ) -> Result<(Case, Request), ReviewError> {
        if sql.len() > MAX_QUERY_BYTES || params.len() > usize::from(u16::MAX) {
            return Err(too_large());
        }
        let origin = Origin::of(visitor, BTreeMap::new());
        let appraisal = self.appraise(sql, &params, &origin.settings).await?;
        let weighing = appraisal.weigh().await?;

        let case = weighing.case(&origin.database, &params).ok_or_else(too_large)?;
        let objection = appraisal.objection(&weighing).or_else(|| appraisal.doubt(&weighing));
        Ok((case, weighing.request(origin, params, objection.as_ref())?))
    }
}

impl Appraisal {
    pub fn policy(&self) -> &Policy {
        self.reader.policy()
    }

    pub fn trial(&self) -> Trial<'_> {
        let Self { approved, parameters, settings, reader, .. } = self;
        Trial { approved, parameters, settings, byline: &reader.agent.byline }
    }

    pub async fn explain(&self, options: &str) -> Result<Weighing<'_>, Failure> {
        let explained = self.reader.role.explain(self.reader.want(), self.trial(), options);
        let json = self.reader.within(GRACE, explained).await?;
        let scales = Scales {
            query: &self.approved,
            catalog: &self.catalog,
            sizes: &self.sizes,
            limits: &self.policy().plan,
        };
        Ok(Weighing::new(scales, json)?)
    }

    pub async fn weigh(&self) -> Result<Weighing<'_>, Failure> {
        self.explain("").await
    }

    pub fn calls_for_plan(&self) -> bool {
        self.sizes.call_for_plan(&self.approved, &self.policy().plan)
    }

    pub fn doubt(&self, weighing: &Weighing) -> Option<Refusal> {
        weighing.plan.doubt(weighing.scales).filter(|_| self.calls_for_plan())
    }

    pub fn objection(&self, weighing: &Weighing) -> Option<Refusal> {
        weighing
            .plan
            .judge(weighing.scales, self.approved.rows_of_cursor())
            .err()
            .filter(|_| self.calls_for_plan())
    }
}

/// A type of the user's has another number in each database, so it is left for the server to infer.
pub(super) fn built_in(type_oid: u32) -> u32 {
    if is_built_in(type_oid) { type_oid } else { 0 }
}
