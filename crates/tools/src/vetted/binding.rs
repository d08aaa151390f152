//! From a vetted query and its arguments to a statement and its parameters.

use pgleash_policy::{ParameterKind, QueryParameter, VettedQuery};
use pgleash_query::{Clock, Mistake, Value, nearest};
use serde_json::{Map, Value as Json};

use crate::lexeme::{Lexeme, lexemes};
use crate::parameter;

const TEXT: u32 = 25;
const TEXT_ARRAY: u32 = 1009;

pub(super) struct Statement {
    pub sql: String,
    pub types: Vec<u32>,
}

impl Statement {
    /// Postgres gives up on a parameter without a type if it meets `$1 IS NULL` before `status = $1`.
    /// So in such a test a constant stands for it: NULL or true, as its value among `texts` is.
    pub fn of(query: &VettedQuery, texts: &[Option<String>]) -> Self {
        let mut sql = query.sql.clone();
        let mut types: Vec<_> = query.parameters.iter().map(QueryParameter::type_oid).collect();
        let all = if types.contains(&0) { lexemes(&query.sql) } else { Vec::new() };
        for (at, lexeme) in all.iter().enumerate().rev() {
            let Some(index) = lexeme.parameter().and_then(|number| number.checked_sub(1)) else {
                continue;
            };
            if types.get(index) != Some(&0) || !is_null_test(&all, at) {
                continue;
            }
            let mut uses =
                (0..all.len()).filter(|other| all[*other].parameter() == Some(index + 1));
            if uses.all(|other| is_null_test(&all, other)) {
                types[index] = if query.parameters[index].is_list { TEXT_ARRAY } else { TEXT };
            } else {
                let is_given = texts.get(index).is_none_or(Option::is_some);
                let constant = if is_given { " true " } else { " NULL " };
                sql.replace_range(lexeme.start..lexeme.start + lexeme.text.len(), constant);
            }
        }
        Self { sql, types }
    }
}

/// Whether all that an `IS [NOT] NULL` tests is the lexeme at this place.
fn is_null_test(all: &[Lexeme], at: usize) -> bool {
    const BEFORE: &str = "( , select where having on and or not when then else";
    let is_tested = match &all[at + 1..] {
        [is, not, null, ..] if is.is_among("is") && not.is_among("not") => null.is_among("null"),
        [is, null, ..] if is.is_among("is") => null.is_among("null"),
        [first, ..] => first.is_among("isnull notnull"),
        [] => false,
    };
    is_tested && all[..at].last().is_some_and(|before| before.is_among(BEFORE))
}

/// The text of each parameter; `None` is NULL.
pub(super) fn texts(
    query: &VettedQuery,
    arguments: &Map<String, Json>,
) -> Result<Vec<Option<String>>, Mistake> {
    let names = || query.parameters.iter().map(|parameter| &*parameter.name);
    if let Some(unknown) = arguments.keys().find(|key| names().all(|name| name != *key)) {
        return Err(Mistake::invalid(format!("there is no argument \"{unknown}\"")).hint(
            match query.parameters.is_empty() {
                true => "This tool takes none.".to_owned(),
                false => format!("The nearest are: {}.", nearest(unknown, names()).join(", ")),
            },
        ));
    }
    let bind = |declared: &QueryParameter| {
        // Models in strict mode send null for what they leave out.
        let given = arguments.get(&declared.name).filter(|value| !value.is_null());
        let value = given.or(declared.default.as_ref());
        let value = value.ok_or_else(|| Mistake::invalid("this argument is required"));
        value.and_then(|value| text(declared, value)).map_err(|it| it.within(&declared.name))
    };
    query.parameters.iter().map(bind).collect()
}

pub(super) fn text(declared: &QueryParameter, value: &Json) -> Result<Option<String>, Mistake> {
    if value.is_null() {
        return Ok(None);
    }
    declared.check(value).map_err(Mistake::invalid)?;
    Value::check_numbers(value)?;
    let time = |clock: Clock, value: &Json| {
        clock.check("it", value).and_then(|()| parameter::single(value))
    };
    let single = |value: &Json| match declared.kind {
        ParameterKind::Date => time(Clock::Date, value),
        ParameterKind::Timestamp => time(Clock::Local, value),
        ParameterKind::Timestamptz => time(Clock::Instant, value),
        ParameterKind::Json => parameter::single(value).map(|_| Some(value.to_string())),
        _ => parameter::single(value),
    };
    match value.as_array().filter(|_| declared.is_list) {
        Some(items) => {
            parameter::array(items, |item| Ok(parameter::element(single(item)?))).map(Some)
        }
        None => single(value),
    }
}
