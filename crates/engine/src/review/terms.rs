//! From what a reviewer asks for to the terms of an approval, and the tool that they may name.

use std::collections::{BTreeMap, BTreeSet};

use pgleash_gate::{Shape, SlotValue, revealed};
use pgleash_policy::{
    ParameterKind, QueryParameter, VettedQuery, check_argument_name, check_tool_name,
};
use pgleash_upstream::Depth;
use serde::Deserialize;

use super::appraisal::built_in;
use super::{Request, Review, ReviewError, Terms, Tool, ToolParameter};
use crate::{Failure, Reader};

const MAX_DESCRIPTION_BYTES: usize = 2000;
const INT8: u32 = 20;
const NUMERIC: u32 = 1700;
const FRACTIONAL: [u32; 3] = [700, 701, NUMERIC];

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
pub struct Liftable {
    pub number: usize,
    /// A constant, or `$n = VALUE`.
    pub value: String,
    pub name: String,
    pub is_parameter: bool,
    slot: usize,
}

/// A parameter of the approved query.
struct Place {
    name: String,
    /// As it was reviewed.
    value: Option<String>,
    type_oid: u32,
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
        is_seconded: bool,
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
        let places = (1..).zip(&request.params).map(|(n, it)| Place {
            name: format!("p{n}"),
            value: it.text.clone(),
            type_oid: built_in(it.type_oid),
        });
        let mut places: Vec<_> = places.collect();
        let (own, lifted): (Vec<_>, Vec<_>) = liftable.iter().partition(|it| it.is_parameter);
        let (mut numbers, mut free) = (vec![None; shape.slots.len()], Vec::new());
        for it in own.into_iter().chain(lifted) {
            let (wished, slot) = (self.parameters.get(&it.number), &shape.slots[it.slot]);
            if !(it.is_parameter || wished.is_some() || self.all_parameters) {
                continue;
            }
            let name = wished.unwrap_or(&it.name).clone();
            check_argument_name(&name)
                .map_err(|why| invalid(format!("{name:?} cannot name a parameter: {why}")))?;
            free.push(format!("value {} ({}, {:.40})", it.number, it.name, it.value));
            match (&slot.value, places.iter().position(|other| other.name == name)) {
                (SlotValue::Parameter(n), _) => places
                    .get_mut(n.wrapping_sub(1))
                    .into_iter()
                    .for_each(|it| it.name = name.clone()),
                (_, Some(known)) if places[known].value.as_ref() == Some(&it.value) => {
                    numbers[it.slot] = Some(known + 1)
                }
                (_, Some(_)) => {
                    return Err(invalid(format!("two different values would both be {name}")));
                }
                (_, None) => {
                    let type_oid = if slot.is_number {
                        it.value.parse::<i64>().map_or(NUMERIC, |_| INT8)
                    } else {
                        0
                    };
                    places.push(Place { name, value: Some(it.value.clone()), type_oid });
                    numbers[it.slot] = Some(places.len());
                }
            }
        }
        let fixed = shape.slots.iter().zip(&numbers).map(|(slot, number)| match &slot.value {
            SlotValue::Constant(text) if number.is_none() => Some(text.clone()),
            _ => None,
        });
        let path = request
            .origin
            .settings
            .get("search_path")
            .filter(|path| **path != reader.profile.search_path);
        let tool = match (&self.tool, path) {
            (Some(_), Some(path)) => {
                return Err(invalid(format!(
                    "a tool has the role's search path, and this query was sent on {path}; submit it with its schemas named"
                )));
            }
            (Some(name), None) => {
                Some(self.tool(name, shape.with_parameters(&numbers), &places, reader).await?)
            }
            (None, _) if self.description.is_some() => {
                return Err(invalid("a description is for a tool, which needs a name"));
            }
            (None, _) => None,
        };
        let rehearsed = review.rehearsal().map(|it| it.production_outline.clone());
        let outlines = rehearsed.into_iter().chain([request.outline.clone()]).collect();
        Ok(Terms { constants: fixed.collect(), free, outlines, is_seconded, tool })
    }

    async fn tool(
        &self,
        name: &str,
        sql: String,
        places: &[Place],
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
        if BTreeSet::from_iter(places.iter().map(|it| &it.name)).len() < places.len() {
            return Err(invalid("two of the query's own parameters have one name"));
        }
        // A whole number that is compared with fractions may become one.
        let inferred = reader
            .description(&sql, &[], Depth::Parse)
            .await
            .map(|(it, _)| it.parameter_types)
            .unwrap_or_default();
        let is_fractional =
            |at: usize| inferred.get(at).is_some_and(|oid| FRACTIONAL.contains(oid));
        let declared = places.iter().enumerate().map(|(at, it)| {
            if it.type_oid == INT8 && is_fractional(at) { NUMERIC } else { it.type_oid }
        });
        let described = reader.description(&sql, &Vec::from_iter(declared), Depth::Bind).await;
        let (described, catalog) = described.map_err(|failure| {
            invalid(format!(
                "the query cannot be a tool with these parameters: {}",
                ReviewError::from(failure)
            ))
        })?;
        let parameters =
            places.iter().zip(described.parameter_types).map(|(place, oid)| ToolParameter {
                name: place.name.clone(),
                kind: kind(&catalog.name_of_type(catalog.base(oid))),
                type_oid: built_in(oid),
            });
        Ok(Tool {
            name: name.to_owned(),
            description: description.to_owned(),
            sql,
            parameters: parameters.collect(),
        })
    }
}

/// Follows "approved".
impl std::fmt::Display for Terms {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.free[..] {
            [] => write!(out, "as it stands"),
            free => write!(out, "with {} free to change", revealed(&free.join(" and "))),
        }?;
        let Some(Tool { name, parameters, .. }) = &self.tool else { return Ok(()) };
        let parameters: Vec<_> =
            parameters.iter().map(|it| format!("{} {}", it.name, it.kind)).collect();
        write!(out, ", as the tool {name}({})", parameters.join(", "))
    }
}

impl Tool {
    /// No argument has a default: the reviewed values may be one tenant's.
    pub(super) fn query(&self) -> VettedQuery {
        let parameter = |ToolParameter { name, kind, type_oid }: &ToolParameter| {
            let (kind, is_list) =
                ParameterKind::parse(kind).unwrap_or((ParameterKind::String, false));
            QueryParameter {
                name: name.clone(),
                description: None,
                kind,
                is_list,
                exact_type: Some(*type_oid),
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
fn kind(type_name: &str) -> String {
    let element = type_name.trim_end_matches("[]");
    let kind = match element {
        "int2" | "int4" | "int8" => "integer",
        "numeric" | "float4" | "float8" => "number",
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
