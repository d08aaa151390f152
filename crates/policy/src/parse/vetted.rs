//! `[databases.*.queries.*]`.

use std::collections::BTreeMap;

use serde_json::Value as Json;
use toml::de::DeValue;

use super::node::{Node, Result};

use crate::{ParameterKind, QueryParameter, VettedQuery, check_argument_name, check_tool_name};

pub(super) fn queries(node: &Node) -> Result<BTreeMap<String, VettedQuery>> {
    let entry = |(name, node): &(&str, Node)| {
        check_tool_name(name).map_err(|why| node.error(why))?;
        Ok(((*name).to_owned(), query(node)?))
    };
    node.entries()?.iter().map(entry).collect()
}

fn query(node: &Node) -> Result<VettedQuery> {
    let table = node.table(&["description", "sql", "parameters", "max_rows"])?;
    Ok(VettedQuery {
        description: table.required("description", Node::text)?.trim().to_owned(),
        sql: table.required("sql", Node::text)?.to_owned(),
        parameters: table.or("parameters", Vec::new(), parameters)?,
        max_rows: table.optional("max_rows", Node::rows)?,
    })
}

fn parameters(node: &Node) -> Result<Vec<QueryParameter>> {
    let parameters = node.list(parameter)?;
    let mut names = std::collections::BTreeSet::new();
    match parameters.iter().find(|it| !names.insert(&it.name)) {
        Some(twin) => Err(node.error(format!("two parameters are named {:?}", twin.name))),
        None => Ok(parameters),
    }
}

fn parameter(node: &Node) -> Result<QueryParameter> {
    let table = node.table(&["name", "type", "description", "default", "optional", "choices"])?;
    let (kind, is_list) = table.required("type", parameter_type)?;
    let mut parameter = QueryParameter {
        name: table.required("name", argument_name)?,
        description: table.optional("description", Node::text)?.map(str::to_owned),
        kind,
        is_list: false,
        exact_type: None,
        default: None,
        choices: Vec::new(),
    };
    let choices = |list: &Node| list.list(|choice| value_of(&parameter, choice));
    (parameter.choices, parameter.is_list) = (table.or("choices", Vec::new(), choices)?, is_list);
    let default = table.optional("default", |default| value_of(&parameter, default))?;
    let is_optional = table.or("optional", false, Node::boolean)?;
    Ok(QueryParameter { default: default.or(is_optional.then_some(Json::Null)), ..parameter })
}

fn parameter_type(node: &Node) -> Result<(ParameterKind, bool)> {
    ParameterKind::parse(node.text()?.trim()).ok_or_else(|| {
        let names = ParameterKind::ALL.map(ParameterKind::name).join("`, `");
        node.error(format!("expected one of `{names}`, with `[]` for a list"))
    })
}

fn value_of(parameter: &QueryParameter, node: &Node) -> Result<Json> {
    let value = json(node)?;
    parameter.check(&value).map(|()| value).map_err(|expected| node.error(expected))
}

fn json(node: &Node) -> Result<Json> {
    let out_of_range = || node.error("this number is out of range; write it as a string");
    Ok(match node.value {
        DeValue::String(_) => node.any_text()?.into(),
        DeValue::Boolean(flag) => (*flag).into(),
        DeValue::Datetime(time) => time.to_string().into(),
        DeValue::Integer(number) => {
            i64::from_str_radix(number.as_str(), number.radix()).map_err(|_| out_of_range())?.into()
        }
        DeValue::Float(number) => {
            let number = number.as_str().parse().ok().and_then(serde_json::Number::from_f64);
            number.ok_or_else(out_of_range)?.into()
        }
        DeValue::Array(_) => node.list(json)?.into(),
        DeValue::Table(_) => {
            let field = |(key, node): &(&str, Node)| Ok(((*key).to_owned(), json(node)?));
            Json::Object(node.entries()?.iter().map(field).collect::<Result<_>>()?)
        }
    })
}

fn argument_name(node: &Node) -> Result<String> {
    let name = node.text()?;
    check_argument_name(name).map(|()| name.to_owned()).map_err(|why| node.error(why))
}
