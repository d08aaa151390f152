//! Takes a proposal through every check: the gate, the catalog under lock, the plan, and then what
//! only running it can show.

use std::sync::Arc;
use std::time::{Duration, Instant};

use pgleash_gate::{ApprovedWrite, INLINE_BYTES, Plan, Refusal, Scales, judge_write, redact};
use pgleash_ledger::store::Amount;
use pgleash_upstream::writer::{MAX_RESULT_BYTES, Outcome, Setback, Survey, Transaction};
use pgleash_upstream::{ServerError, Want};

use super::Clerk;
use super::effect::{Effect, rows};
use super::observation::observe;
use super::proposal::Proposal;
use crate::{Failure, bulk};

/// How often a write starts over because the catalog has changed or another transaction got in its way.
pub(super) const ATTEMPTS: u32 = 8;
/// No change of the catalog can lift these refusals.
const FINAL_RULES: [&str; 4] = ["syntax", "statement_size", "writes.statement", "setting"];

/// A write that has passed every check, in a transaction that is still open.
pub(super) struct Execution {
    pub transaction: Transaction,
    pub outcome: Outcome,
    pub effect: Effect,
}

/// Why an attempt has ended.
enum Halt {
    Again(Failure),
    Failed(Failure),
}

impl<T: Into<Failure>> From<T> for Halt {
    fn from(failure: T) -> Self {
        Self::Failed(failure.into())
    }
}

impl Clerk<'_> {
    /// All the checks that run nothing.
    pub(super) async fn check(&self, proposal: &Proposal) -> Result<(), Failure> {
        self.persevere(|| async {
            let (mut transaction, survey) = self.open(proposal).await?;
            let weighed = self.weigh(&mut transaction, &survey).await;
            transaction.roll_back().await;
            weighed.map(drop)
        })
        .await
    }

    pub(super) async fn execute(&self, proposal: &Proposal) -> Result<Execution, Failure> {
        let execution = self.persevere(|| async {
            let (mut transaction, survey) = self.open(proposal).await?;
            match self.run(&mut transaction, &survey).await {
                Ok((outcome, effect)) => Ok(Execution { transaction, outcome, effect }),
                Err(halt) => {
                    transaction.roll_back().await;
                    Err(halt)
                }
            }
        });
        execution.await
    }

    /// Within the agent's timeout and budget, and until it cancels.
    async fn persevere<T, F: Future<Output = Result<T, Halt>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<T, Failure> {
        let account = self.access.agent.account.as_ref();
        account.map_or(Ok(()), |it| it.admit(true))?;
        let _stopwatch = account.and_then(|it| it.stopwatch(tokio::time::Instant::now()));
        let attempts = async {
            let mut made = 0;
            loop {
                made += 1;
                self.sheet.lock().checks.clear();
                match attempt().await {
                    Ok(done) => return Ok(done),
                    Err(Halt::Again(failure)) if made < ATTEMPTS => {
                        if failure.rule().is_none() {
                            pause(made).await;
                        }
                    }
                    Err(Halt::Again(failure) | Halt::Failed(failure)) => return Err(failure),
                }
            }
        };
        self.interruptibly(attempts).await
    }

    /// Gives a transaction that holds the write's locks, while the catalog is as the gate has seen it.
    async fn open(&self, proposal: &Proposal) -> Result<(Transaction, Arc<Survey>), Halt> {
        let (mut survey, began) = (self.writer.survey(&self.scope, None).await?, Instant::now());
        let mut verdict = self.judge(proposal, &survey).await?;
        if verdict.as_ref().is_err_and(|it| !FINAL_RULES.contains(&it.rule)) {
            survey = self.writer.survey(&self.scope, Some(began)).await?;
            verdict = self.judge(proposal, &survey).await?;
        }
        let write = Arc::new(verdict?);
        let (needed, given) = (write.reading().parameter_count(), proposal.params.len());
        if needed != given {
            let message =
                format!("the statement has {needed} parameters, and {given} values were given");
            return Err(Failure::refusal("22023", "arguments", message)
                .hint("Give one for each of $1, $2, ...")
                .into());
        }
        self.passed(&[
            "statement",
            "table",
            "columns",
            "reads",
            "functions",
            "triggers",
            "rules",
            "cascades",
        ]);
        if survey.digest_of(&write.footprint).is_none() {
            return Err(self.look_again(&write).await);
        }
        let want = Want { agent: self.access.agent.number, ..Want::default() };
        // Two writes that each keep an assertion could break it together.
        let is_serializable = !self.writes.assertions.is_empty();
        let statement = (write.clone(), &proposal.params[..], &*self.access.agent.byline);
        let begun =
            self.writer.begin(want, statement, &self.settings(proposal), is_serializable).await;
        let (transaction, locked) = begun.map_err(|it| self.halt(it, &write))?;
        let halt = match (self.is_current(&write, &survey).await, locked) {
            (Ok(true), Ok(())) => {
                self.passed(&["catalog"]);
                return Ok((transaction, survey));
            }
            (Ok(false), _) => None,
            (Err(halt), _) => Some(halt),
            (_, Err(setback)) => Some(self.halt(setback, &write)),
        };
        transaction.roll_back().await;
        Err(match halt {
            Some(halt) => halt,
            None => self.look_again(&write).await,
        })
    }

    async fn is_current(&self, write: &ApprovedWrite, survey: &Survey) -> Result<bool, Halt> {
        let digest = self
            .writer
            .digest(&self.scope, &write.footprint)
            .await
            .map_err(|it| self.halt(it, write))?;
        Ok(Some(digest) == survey.digest_of(&write.footprint))
    }

    async fn look_again(&self, write: &ApprovedWrite) -> Halt {
        let vouched = self.writer.vouch(&self.scope, &write.footprint).await;
        vouched.map_or_else(|it| self.halt(it, write), |()| catalog_changed())
    }

    async fn judge(
        &self,
        proposal: &Proposal,
        survey: &Arc<Survey>,
    ) -> Result<Result<ApprovedWrite, Refusal>, Failure> {
        let (agent, survey, sql) =
            (self.access.agent.clone(), survey.clone(), Arc::<str>::from(&*proposal.sql));
        let (usual, own) =
            (self.search_path().to_owned(), proposal.origin.settings.get("search_path").cloned());
        let judge = move || {
            let on = |setting: &str| {
                survey.in_context(&agent.policy, &agent.settings, setting, |context, anatomy| {
                    judge_write(&sql, context, anatomy)
                })
            };
            // A trigger finds its tables on the search path, so a client must not choose that.
            match (own.as_deref().map(on).transpose()?, on(&usual)) {
                (Some(meant), write)
                    if !write.as_ref().is_ok_and(|it| it.means_the_same_as(&meant)) =>
                {
                    let message = format!(
                        "pgleash: a write runs on the search path {usual}, where its names mean something else"
                    );
                    let hint = Some("Put its schema before each name.".to_owned());
                    Err(Refusal { hint, ..Refusal::new("42501", "search_path", message) })
                }
                (_, write) => write,
            }
        };
        match proposal.sql.len() {
            ..=INLINE_BYTES => Ok(judge()),
            bytes => self.access.agent.parse_elsewhere(bytes, judge).await,
        }
    }

    /// Gives what it is told after its probation, if its plan is cheap only by the planner's guesses.
    async fn weigh(
        &self,
        transaction: &mut Transaction,
        survey: &Survey,
    ) -> Result<Option<Refusal>, Halt> {
        let write = transaction.write.clone();
        let json = transaction.explain().await.map_err(|it| self.halt(it, &write))?;
        let (sizes, limits) =
            (Arc::clone(&self.access.database.sizes()), &self.access.agent.policy.plan);
        let scales =
            Scales { query: write.reading(), catalog: &survey.catalog, sizes: &sizes, limits };
        let mut doubt = None;
        if sizes.call_for_plan(write.reading(), limits) {
            let plan = bulk::in_place(json.as_ref().map_or(0, String::len), || {
                Plan::parse(json.as_deref())
            })?;
            plan.judge(scales, None)?;
            doubt = plan.doubt(scales);
        }
        self.passed(&["plan"]);
        Ok(doubt)
    }

    async fn run(
        &self,
        transaction: &mut Transaction,
        survey: &Survey,
    ) -> Result<(Outcome, Effect), Halt> {
        let (write, max_rows, limits) =
            (transaction.write.clone(), self.writes.max_rows, &self.access.agent.policy.plan);
        let halt = |setback| self.halt(setback, &write);
        let is_weighed = self.access.database.sizes().call_for_plan(write.reading(), limits);
        let doubt = if is_weighed { self.weigh(transaction, survey).await? } else { None };
        let executed = transaction.execute(max_rows + 1);
        let executed = match doubt {
            Some(doubt) => {
                tokio::time::timeout(limits.probation, executed).await.map_err(|_| doubt)?
            }
            None => executed.await,
        };
        let mut outcome = executed.map_err(halt)?;
        self.passed(&["constraints"]);
        if let Some(why) = &outcome.uncounted {
            let message = format!("the rows that this write changes cannot be counted: {why}");
            return Err(Failure::refusal("42501", "writes.max_rows", message)
                .hint("Tell the operator.")
                .into());
        }
        let (effect, obstacle) =
            observe(transaction, &mut outcome, &survey.catalog, max_rows).await.map_err(halt)?;
        if effect.row_count() > max_rows {
            return Err(too_many(max_rows)
                .with_detail(format!("With its side effects it {}.", effect.summary()))
                .into());
        }
        obstacle.map_or(Ok(()), Err)?;
        self.passed(&["row_limit"]);
        self.check_assertions(transaction).await?;
        if write.outlasts_locks && !self.is_current(&write, survey).await? {
            return Err(catalog_changed());
        }
        Ok((outcome, effect))
    }

    async fn check_assertions(&self, transaction: &mut Transaction) -> Result<(), Halt> {
        let assertions = &self.writes.assertions;
        if assertions.is_empty() {
            return Ok(());
        }
        let failing = transaction
            .first_failing(assertions.values())
            .await
            .map_err(|it| self.halt(it, &transaction.write))?;
        let Some((name, error)) =
            failing.and_then(|(at, error)| Some((assertions.keys().nth(at)?, error)))
        else {
            self.passed(&["assertions"]);
            return Ok(());
        };
        let refusal = |what| {
            Failure::refusal("42501", "writes.assertions", format!("the assertion {name} {what}"))
        };
        Err(match error {
            // It may quote what the agent must not read.
            Some(error) => {
                tracing::warn!(
                    "policies.{}.writes.assertions.{name}: {error}",
                    self.access.agent.policy.name
                );
                refusal("cannot be run")
                    .hint("Tell the operator, who finds the cause in the proxy's log.")
            }
            None => refusal("would not hold after this write")
                .hint("Propose a write that keeps it, or ask the operator what it requires."),
        }
        .into())
    }

    fn halt(&self, setback: Setback, write: &ApprovedWrite) -> Halt {
        let error = match setback {
            Setback::Server(_, error)
                if error.code == "42704" && error.message.contains(ApprovedWrite::OVERRUN) =>
            {
                return too_many(self.writes.max_rows).into();
            }
            // A trigger is given whole rows, and may quote any of them.
            Setback::Server(_, error)
                if error.has_context && write.runs_foreign_code && write.has_hidden_columns =>
            {
                let (policy, cause) = (&self.access.agent.policy.name, error.to_string());
                tracing::info!("policies.{policy}.writes: a write has failed: {}", redact(&cause));
                Box::new(ServerError {
                    code: error.code,
                    message:
                        "pgleash: this write has failed, in words that may quote a hidden column"
                            .to_owned(),
                    hint: Some("The operator finds them in the proxy's log.".to_owned()),
                    ..ServerError::default()
                })
            }
            Setback::Server(_, error) => error,
            other => return failure(other).into(),
        };
        let mut failure = Failure::postgres(&error.code, error.message);
        failure = error.hint.into_iter().fold(failure, Failure::hint);
        failure = error.position.into_iter().fold(failure, Failure::at);
        // Postgres leaves out of it only what the writing role may not read.
        let detail = error.detail.filter(|_| !write.has_hidden_columns && !write.has_side_effects);
        failure = detail.into_iter().fold(failure, Failure::with_detail);
        let quoted = failure.message().len() + failure.detail().map_or(0, |it| it.len());
        self.charge(Amount { bytes: quoted as i64, ..Amount::default() });
        match &*error.code {
            "40001" | "40P01" => Halt::Again(failure),
            "55P03" => failure
                .hint("Another transaction holds what this write needs. Try again shortly.")
                .into(),
            "57014" => Failure::too_slow(self.access.timeout()).into(),
            _ => failure.into(),
        }
    }
}

/// Parts those that have got in each other's way.
pub(super) async fn pause(attempts: u32) {
    tokio::time::sleep(Duration::from_micros(rand::random_range(
        0..1000 << attempts.min(ATTEMPTS),
    )))
    .await;
}

pub(super) fn failure(setback: Setback) -> Failure {
    match setback {
        Setback::Server(_, error) => Failure::postgres(&error.code, error.message),
        Setback::Lost(error) => error.into(),
        Setback::TooLarge => Failure::refusal(
            "54000",
            "size",
            format!("the rows of a write may take {MAX_RESULT_BYTES} bytes, before and after"),
        )
        .hint("Change fewer rows at a time."),
    }
}

fn catalog_changed() -> Halt {
    Halt::Again(
        Failure::refusal("40001", "catalog", "the schema keeps changing under this write")
            .hint("Try again shortly."),
    )
}

fn too_many(max_rows: u64) -> Failure {
    Failure::refusal("54000", "writes.max_rows", format!("the write would change more than {} (writes.max_rows)", rows(max_rows)))
        .hint("Narrow its WHERE, or propose it in parts. Rows that cascades and triggers change count too.")
}
