//! `read_rows`: a query without SQL.

use pgleash_query::lake::Rows;
use pgleash_query::{Condition, Function, ReadRows, Table};
use serde_json::{Value as Json, json};

use crate::call::Call;
use crate::lake::Lake;
use crate::source::Source;
use crate::{Definition, ToolError, page, repair};

pub(crate) fn definition() -> Definition {
    let description = "Read rows of one table or view without SQL: filter, sort, group, aggregate and page. \
        If the answer has `next`, there are more rows: repeat the call with page.after set to it.";
    let names = json!({"type": "array", "items": {"type": "string"}});
    let functions = ["count", "count_distinct", "sum", "avg", "min", "max"];
    let mut properties = json!({
        "from": {"type": "string", "description": "name or schema.name"},
        "columns": {"type": "array", "items": {"type": "string"}, "description": "Default: all, or those of group_by."},
        "group_by": names,
        "aggregates": list_of(
            json!({
                "fn": {"type": "string", "enum": functions},
                "column": {"type": "string", "description": "Leave out to count rows."},
                "as": {"type": "string"},
            }),
            &["fn"],
        ),
    });
    for (key, schema) in refinements() {
        properties[key] = schema;
    }
    Definition::new("read_rows", description, properties, &["from"])
}

/// The schemas of `where`, `order_by` and `page`.
pub(crate) fn refinements() -> [(&'static str, Json); 3] {
    let operators =
        "eq ne lt lte gt gte in not_in between contains starts_with is_null is_not_null";
    let group = json!({"type": "array", "items": {"type": "object"}});
    let condition = json!({
        "column": {"type": "string"},
        "op": {"type": "string", "enum": operators.split(' ').collect::<Vec<_>>()},
        "value": {"description": "A list for in and not_in, [low, high] for between. contains and starts_with \
            match plain text, in the same case; on JSON, contains takes an object or list. Times are ISO 8601; \
            a date means its whole day."},
        "any": group,
        "all": group,
        "not": {"type": "object"},
    });
    let mut conditions = list_of(condition, &[]);
    conditions["description"] = json!(
        "All must hold. Each is {column, op, value}, or one group of such: {any}, {all} or {not}."
    );
    let order = json!({
        "column": {"type": "string", "description": "A column, or the name of a result."},
        "direction": {"type": "string", "enum": ["asc", "desc"]},
    });
    let page = json!({"size": {"type": "integer", "minimum": 1}, "after": {"type": "string"}});
    [
        ("where", conditions),
        ("order_by", list_of(order, &["column"])),
        ("page", json!({"type": "object", "properties": page})),
    ]
}

fn list_of(properties: Json, required: &[&str]) -> Json {
    json!({"type": "array", "items": crate::definition::object(properties, required)})
}

pub(crate) async fn read_rows(call: &mut Call<'_>) -> Result<String, ToolError> {
    let request: ReadRows = call.arguments()?;
    if let Source::Lake(lake) = &call.source {
        return Box::pin(from_lake(&lake.clone(), call, &request)).await;
    }
    let max_rows = call.policy.max_rows;
    // A column may have been added since the table was last looked at.
    let has_columns =
        |table: &Table| !request.check(table, max_rows).is_err_and(|it| it.code == "42703");

    let table = match call.toolbox.tables.find(call.reader()?, &request.from, has_columns).await {
        // An agent that can send SQL could read the name in the system catalogs.
        Err(error) if &*error.code == "42501" && !call.policy.sql => {
            return Err(call.no_such_table(&request.from, error.rule).await);
        }
        found => found?,
    };
    let query = request.check(&table, max_rows)?;
    match page::read(call, query, request.page.as_ref(), |query| query.postgres_unpaged()).await {
        Ok(paged) => Ok(paged.answer(call).finish()),
        Err(error) if &*error.code == "42883" => Err(unsupported(error, &request, &table)),
        Err(error) => Err(repair::of_tables(error, std::iter::once(&*table))),
    }
}

async fn from_lake(
    lake: &Lake,
    call: &mut Call<'_>,
    request: &ReadRows,
) -> Result<String, ToolError> {
    let table = match lake.find(&request.from).await? {
        Ok(listed) => lake.table(&listed)?,
        Err(rule) => return Err(call.no_such_table(&request.from, rule).await),
    };
    let query = request.check(&table, call.policy.max_rows)?;
    let rows = Rows::of(&table, lake.store()?.dialect(), lake.zone()?);
    Ok(page::scan(call, (lake, &rows), query, request.page.as_ref()).await?.answer(call).finish())
}

/// Postgres would advise a cast or another operator, in SQL that the agent cannot change.
fn unsupported(mut error: ToolError, request: &ReadRows, table: &Table) -> ToolError {
    let is_cause = |name: &String| {
        table.column(name).is_ok_and(|at| repair::names_type(&error, &table.columns[at].type_name))
    };
    let aggregate = request.aggregates.iter().position(|it| {
        let is_called = error.message.contains(&format!("{}(", it.function.name()));
        (is_called || it.function == Function::CountDistinct) && it.column.iter().any(is_cause)
    });
    let compares = |it: &Condition| !it.value.is_null() && it.column.iter().any(is_cause);
    let places = [
        ("aggregates", aggregate),
        ("group_by", request.group_by.iter().position(is_cause)),
        ("order_by", request.order_by.iter().position(|it| is_cause(&it.column))),
        ("where", request.conditions.iter().position(compares)),
    ];
    if let Some((key, Some(at))) = places.into_iter().find(|(_, at)| at.is_some()) {
        error.message = format!("{key}[{at}]: {error}").into();
    }
    error.with_hint("A column of this type cannot be used in this way. Use another, or read its values in `columns`.")
}
