//! From what a reviewer asks for to the terms of an approval, and the tool that they may name.

use std::collections::{BTreeMap, BTreeSet};

use pgleash_gate::{Shape, SlotValue};
use pgleash_policy::{
    ParameterKind, QueryParameter, VettedQuery, check_argument_name, check_tool_name,
};
use serde::Deserialize;

use super::{Request, Review, ReviewError, Terms, Tool};
use crate::{Failure, Reader};

const MAX_DESCRIPTION_BYTES: usize = 2000;

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Wishes {
    /// Every constant that can be a parameter becomes one.
    pub all_parameters: bool,
    /// The name for each value that becomes one, by the number of its [`Liftable`].
    pub parameters: BTreeMap<usize, String>,
    pub tool: Option<String>,
    pub description: Option<String>,
}

/// A value of the query that is a parameter, or can become one.
#[derive(serde::Serialize)]
pub struct Liftable {
    pub number: usize,
    /// A constant, or `$n = VALUE`.
    pub value: String,
    pub name: String,
    pub is_parameter: bool,
    #[serde(skip)]
    slot: usize,
}

impl Request {
    pub fn liftable(&self) -> Vec<Liftable> {
        let slots = Shape::of(&self.sql).map(|shape| shape.slots).unwrap_or_default();
        let (mut found, mut seen) = (Vec::new(), BTreeSet::new());
        for (at, slot) in slots.into_iter().enumerate() {
            let (value, name, is_parameter) = match (slot.value, slot.name) {
                (SlotValue::Constant(text), Some(name)) => (text, name, false),
                (SlotValue::Parameter(n), name) if seen.insert(n) => {
                    (format!("${n} = {}", self.value_of(n)), name.unwrap_or(format!("p{n}")), true)
                }
                _ => continue,
            };
            found.push(Liftable { number: found.len() + 1, value, name, is_parameter, slot: at });
        }
        found
    }

    fn value_of(&self, parameter: usize) -> &str {
        self.params
            .get(parameter.wrapping_sub(1))
            .and_then(|it| it.text.as_deref())
            .unwrap_or("NULL")
    }
}

impl Wishes {
    /// `reader` is the request's agent on production.
    pub(super) async fn terms(
        &self,
        review: &Review,
        reader: &Reader,
    ) -> Result<Terms, ReviewError> {
        let request = &review.request;
        let shape = Shape::of(&request.sql).map_err(Failure::from)?;
        let liftable = request.liftable();
        if let Some(number) =
            self.parameters.keys().find(|number| !(1..=liftable.len()).contains(number))
        {
            return Err(invalid(format!(
                "there is no value {number}; the query has {} that can be parameters",
                liftable.len()
            )));
        }
        // The query's own parameters keep their numbers, and constants of one name share the next.
        let mut parameters: Vec<_> =
            (1..=request.params.len()).map(|n| (format!("p{n}"), None)).collect();
        let (own, lifted): (Vec<_>, Vec<_>) = liftable.iter().partition(|it| it.is_parameter);
        let mut numbers = vec![None; shape.slots.len()];
        for it in own.into_iter().chain(lifted) {
            let wished = self.parameters.get(&it.number);
            let name = wished.unwrap_or(&it.name).clone();
            check_argument_name(&name)
                .map_err(|why| invalid(format!("{name:?} cannot name a parameter: {why}")))?;
            if let SlotValue::Parameter(n) = shape.slots[it.slot].value {
                parameters
                    .get_mut(n.wrapping_sub(1))
                    .into_iter()
                    .for_each(|it| it.0 = name.clone());
            } else if wished.is_some() || self.all_parameters {
                let known = parameters.iter().position(|(other, _)| *other == name);
                numbers[it.slot] = Some(known.unwrap_or(parameters.len()) + 1);
                parameters.extend(known.is_none().then_some((name, Some(&it.value))));
            }
        }
        let fixed = shape.slots.iter().zip(&numbers).map(|(slot, number)| match &slot.value {
            SlotValue::Constant(text) if number.is_none() => Some(text.clone()),
            _ => None,
        });
        let rehearsed = review.rehearsal().map(|it| it.production_outline.clone());
        let tool = match &self.tool {
            Some(name) => {
                Some(self.tool(name, shape.with_parameters(&numbers), &parameters, reader).await?)
            }
            None if self.description.is_some() => {
                return Err(invalid("a description is for a tool, which needs a name"));
            }
            None => None,
        };
        Ok(Terms {
            constants: fixed.collect(),
            outlines: rehearsed.into_iter().chain([request.outline.clone()]).collect(),
            tool,
        })
    }

    /// `parameters` has each one's name, and the constant that it stands for.
    async fn tool(
        &self,
        name: &str,
        sql: String,
        parameters: &[(String, Option<&String>)],
        reader: &Reader,
    ) -> Result<Tool, ReviewError> {
        check_tool_name(name)
            .map_err(|why| invalid(format!("{name:?} cannot name a tool: {why}")))?;
        let description = self
            .description
            .as_deref()
            .map(str::trim)
            .filter(|it| (1..=MAX_DESCRIPTION_BYTES).contains(&it.len()));
        let description = description.ok_or_else(|| invalid(format!("a tool needs a description of up to {MAX_DESCRIPTION_BYTES} bytes, which tells a model when to use it")))?;
        if BTreeSet::from_iter(parameters.iter().map(|it| &it.0)).len() < parameters.len() {
            return Err(invalid("two of the query's own parameters have one name"));
        }
        let misfit = |failure: Failure| {
            invalid(format!(
                "the query cannot be a tool with these parameters: {}",
                ReviewError::from(failure)
            ))
        };
        let types = reader.parameter_types(&sql).await.map_err(misfit)?;
        let typed = parameters
            .iter()
            .zip(&types)
            .map(|((name, constant), type_name)| (name.clone(), kind(type_name, *constant)));
        let tool = Tool {
            name: name.to_owned(),
            description: description.to_owned(),
            sql,
            parameters: typed.collect(),
        };
        let oids: Vec<_> = tool.query().parameters.iter().map(QueryParameter::type_oid).collect();
        reader.describe(&tool.sql, &oids).await.map_err(misfit)?;
        Ok(tool)
    }
}

/// Follows "approved".
impl std::fmt::Display for Terms {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let values =
            |count| if count == 1 { "1 value".to_owned() } else { format!("{count} values") };
        match self.constants.iter().filter(|it| it.is_none()).count() {
            0 => write!(out, "as it stands"),
            free => write!(out, "with {} free to change", values(free)),
        }?;
        let Some(Tool { name, parameters, .. }) = &self.tool else { return Ok(()) };
        let parameters: Vec<_> =
            parameters.iter().map(|(name, kind)| format!("{name} {kind}")).collect();
        write!(out, ", as the tool {name}({})", parameters.join(", "))
    }
}

impl Tool {
    /// No argument has a default: the reviewed values may be one tenant's.
    pub(super) fn query(&self) -> VettedQuery {
        let parameter = |(name, kind): &(String, String)| {
            let (kind, is_list) =
                ParameterKind::parse(kind).unwrap_or((ParameterKind::String, false));
            QueryParameter {
                name: name.clone(),
                description: None,
                kind,
                is_list,
                default: None,
                choices: Vec::new(),
            }
        };
        let (description, sql) = (self.description.clone(), self.sql.clone());
        VettedQuery {
            description,
            sql,
            parameters: self.parameters.iter().map(parameter).collect(),
            max_rows: None,
        }
    }
}

/// For a parameter that Postgres has given this type.
fn kind(type_name: &str, constant: Option<&String>) -> String {
    let element = type_name.trim_end_matches("[]");
    let kind = match element {
        "int2" | "int4" | "int8" if constant.is_none_or(|it| !it.contains('.')) => "integer",
        "int2" | "int4" | "int8" | "numeric" | "float4" | "float8" => "number",
        "bool" => "boolean",
        "jsonb" => "json",
        "date" | "timestamp" | "timestamptz" | "uuid" => element,
        _ => "string",
    };
    format!("{kind}{}", &type_name[element.len()..])
}

fn invalid(message: impl Into<String>) -> ReviewError {
    ReviewError::Invalid(message.into())
}
