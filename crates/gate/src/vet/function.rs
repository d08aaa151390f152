//! Which functions may run. A user's label proves nothing, so only a body that can be read counts.

use super::{Step, Trust, Vet, within};
use crate::catalog::{Effect, Function, is_built_in};
use crate::refusal::{Refusal, Result};
use crate::walk::Reference;
use crate::{Context, settings};

impl<'a> Vet<'a> {
    pub(super) fn function(&mut self, step: &Step<'a>, function: &'a Function) -> Result<()> {
        let Context { catalog, policy, .. } = *self.context;
        let allowed = self.writes.map_or(&policy.allow_functions, |it| &it.allow_functions);
        let is_listed = catalog.is_among(function, allowed);
        let name = || catalog.name_of(function);
        match function.effect {
            Some(Effect::Harmless) => {
                self.reach.runs_foreign_code |=
                    !matches!(&*function.language, "c" | "internal" | "sql");
                self.reach.resolves_late |=
                    !is_built_in(function.oid) && !matches!(&*function.language, "c" | "internal");
            }
            Some(Effect::Sleeps) if is_listed || step.trust != Trust::Agent => {}
            // Whatever the policy says, this one could undo READ ONLY.
            Some(Effect::Sets) => return Err(refuse_effect(&function.name, Effect::Sets)),
            _ if is_listed => self.note_foreign_code(),
            Some(effect) => return Err(refuse_effect(&function.name, effect)),
            None if function.steps.is_some() => {
                let steps = function.steps.iter().flatten().map(|oid| Reference::function(*oid));
                self.follow(step, step.trust, steps.chain(made_types(function)));
            }
            None if self.is_strict(step) && function.is_definer => {
                return Err(unjudged(format_args!("function {} is SECURITY DEFINER", name())));
            }
            None if &*function.language == "sql" => return self.sql_function(step, function),
            None if self.is_strict(step) => {
                return Err(unjudged(format_args!(
                    "function {} is written in {}, which cannot be judged",
                    name(),
                    function.language
                )));
            }
            None => {
                self.note_foreign_code();
                return self.check_mentions(function);
            }
        }
        Ok(())
    }

    /// Whether code that cannot be judged is refused here.
    fn is_strict(&self, step: &Step) -> bool {
        step.trust == Trust::Agent || self.writes.is_some() && step.trust != Trust::Policy
    }

    fn sql_function(&mut self, step: &Step<'a>, function: &'a Function) -> Result<()> {
        let mut step = step.clone();
        for (name, value) in function.settings.iter().filter_map(|setting| setting.split_once('='))
        {
            self.reach.depends_on_agent |= name != "search_path";
            if name == "search_path" {
                step.path = value;
            } else if !settings::is_safe_in_function(name, self.context) && self.is_strict(&step) {
                let function = self.context.catalog.name_of(function);
                return Err(unjudged(format_args!("function {function} sets {name}")));
            }
        }
        self.follow(&step, step.trust, made_types(function));
        for tree in function.defaults.iter().chain(&function.body) {
            self.tree(&step, step.trust, tree)?;
        }
        self.reach.resolves_late |= function.body.is_none();
        let source = function.source.as_deref().filter(|_| function.body.is_none());
        source.map_or(Ok(()), |source| self.text(&step, Some(function), source)).map_err(
            |refusal| {
                let name = self.context.catalog.name_of(function);
                within(&format!("function {name}"), refusal, "allow_functions")
            },
        )
    }

    /// A view's code that cannot be judged passes, unless it plainly names a denied table.
    fn check_mentions(&self, function: &Function) -> Result<()> {
        let Context { catalog, policy, .. } = *self.context;
        let source = function.source.as_deref().unwrap_or_default();
        let mut words = source.split(|c: char| !c.is_alphanumeric() && c != '_');
        let denied = words.find_map(|word| {
            let listed =
                policy.deny_tables.iter().find(|name| name.name.eq_ignore_ascii_case(word));
            listed.cloned().or_else(|| {
                let mut named = catalog.relations.named(&word.to_ascii_lowercase());
                named.find(|it| catalog.is_restricted(it)).map(|it| catalog.name_of(it))
            })
        });
        denied.map_or(Ok(()), |denied| {
            let message = format!(
                "function {} names {denied}, which policy \"{}\" denies",
                catalog.name_of(function),
                policy.name
            );
            Err(Refusal::forbidden("deny_tables", message))
        })
    }
}

fn made_types(function: &Function) -> impl Iterator<Item = Reference> {
    let types = function.other_types.iter().chain([&function.result]);
    types.filter(|oid| !is_built_in(**oid)).map(|oid| Reference::Type(*oid))
}

fn refuse_effect(name: &str, effect: Effect) -> Refusal {
    let message = format!("function {name} {}", effect.reason());
    match effect {
        Effect::Writes => {
            Refusal::write(message).hint("This connection is read-only. Leave out the call.")
        }
        Effect::RunsSql => {
            Refusal::forbidden("function", message).hint("Write the inner query as a subquery.")
        }
        _ => Refusal::forbidden("function", message).hint("Leave out the call."),
    }
}

fn unjudged(message: impl std::fmt::Display) -> Refusal {
    Refusal::forbidden("function", message)
        .hint("Write the query without it, or ask the operator to allow it with allow_functions. If a built-in function of that name is meant, put pg_catalog. before it.")
}
