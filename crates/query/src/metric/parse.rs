//! Reads Ossie's expression language. Only what is known here reaches a store.

use sqlparser::ast::{
    self, BinaryOperator, CastKind, CeilFloorKind, DateTimeField, DuplicateTreatment, FunctionArg,
    FunctionArgExpr, FunctionArguments, Ident, InTarget, ObjectName, OrderBySort, TrimWhereField,
    UnaryOperator, Value,
};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::{Aggregate, Expr, Form};

const MAX_BYTES: usize = 64 << 10;
const MAX_DEPTH: usize = 200;
/// The SQL of some functions has an operand twice, so nesting them doubles it at each level.
const DEPTH_OF_A_DOUBLING: usize = 25;

pub(super) const NO_WINDOWS: &str =
    "a window function is not supported in a semantic model; put it in a view";

/// The parts of a dotted name. The last is `*` for the rows that `COUNT(*)` counts.
pub(super) type Name = Vec<String>;

type Parsed = Result<Expr<Name>, String>;

pub(super) fn expression(text: &str) -> Parsed {
    convert(&whole(text, |parser| parser.parse_expr())?, 0)
}

pub(super) fn name(text: &str) -> Result<Name, String> {
    Ok(whole(text, |parser| parser.parse_multipart_identifier())?.iter().map(folded).collect())
}

fn whole<T>(
    text: &str,
    parse: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
) -> Result<T, String> {
    if text.len() > MAX_BYTES || text.contains('\0') {
        return Err(format!("an expression can have {MAX_BYTES} bytes, and no U+0000"));
    }
    let parser = Parser::new(&PostgreSqlDialect {}).with_recursion_limit(MAX_DEPTH);
    let parsed = parser.try_with_sql(text).and_then(|mut parser| {
        let parsed = parse(&mut parser)?;
        parser.expect_token(&Token::EOF).map(|_| parsed)
    });
    parsed.map_err(|error| match error {
        ParserError::TokenizerError(cause) | ParserError::ParserError(cause) => {
            format!("the expression is not valid SQL: {cause}")
        }
        ParserError::RecursionLimitExceeded => too_deep(),
    })
}

fn too_deep() -> String {
    format!("an expression can be nested {MAX_DEPTH} deep")
}

fn folded(ident: &Ident) -> String {
    if ident.quote_style.is_some() { ident.value.clone() } else { ident.value.to_ascii_lowercase() }
}

fn parts(name: &ObjectName) -> impl Iterator<Item = &Ident> {
    name.0.iter().filter_map(|part| part.as_ident())
}

fn unsupported(what: impl std::fmt::Display) -> String {
    format!("{what} is not supported in a semantic model; put it in a view")
}

fn convert(expr: &ast::Expr, depth: usize) -> Parsed {
    use ast::Expr as Sql;
    if depth > MAX_DEPTH {
        return Err(too_deep());
    }
    let node = |form: Form, operands: &[&Sql]| {
        let operands = operands.iter().map(|operand| convert(operand, depth + 1));
        Ok(Expr::Node(form, operands.collect::<Result<_, String>>()?))
    };
    let operator = |sql: &str, operands: &[&Sql]| node(Form::Operator(sql.into()), operands);
    let call = |name: &str, operands: &[&Sql]| node(Form::Call(name.into()), operands);
    let not_if = |negated: &bool, parsed: Parsed| match negated {
        true => Ok(parsed?.within(Form::Operator("NOT {}".into()))),
        false => parsed,
    };
    const PLAIN: &CeilFloorKind = &CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
    match expr {
        Sql::Identifier(name) => Ok(Expr::Leaf(vec![folded(name)])),
        Sql::CompoundIdentifier(name) => Ok(Expr::Leaf(name.iter().map(folded).collect())),
        Sql::Nested(inner) => convert(inner, depth + 1),
        Sql::Value(value) => literal(&value.value),
        Sql::TypedString(typed) => Ok(literal(&typed.value.value)?.within(cast(&typed.data_type))),
        Sql::Interval(interval) if matches!(*interval.value, Sql::Value(_)) => {
            Ok(Expr::literal(interval.to_string()))
        }
        Sql::BinaryOp { left, op, right } => match op {
            BinaryOperator::Divide => node(Form::Divide, &[left, right]),
            BinaryOperator::Modulo => call("mod", &[left, right]),
            _ => operator(&format!("{{}} {op} {{}}"), &[left, right]),
        },
        // Postgres takes the sign first, and mathematics the power.
        Sql::UnaryOp { op: UnaryOperator::Minus, expr: inner }
            if matches!(**inner, Sql::BinaryOp { .. }) =>
        {
            Err(format!("{expr} can be read in two ways; add parentheses"))
        }
        Sql::UnaryOp {
            op: op @ (UnaryOperator::Not | UnaryOperator::Minus | UnaryOperator::Plus),
            expr,
        } => operator(&format!("{op} {{}}"), &[expr]),
        Sql::IsNull(inner) => operator("{} IS NULL", &[inner]),
        Sql::IsNotNull(inner) => operator("{} IS NOT NULL", &[inner]),
        Sql::IsTrue(inner) => operator("{} IS TRUE", &[inner]),
        Sql::IsNotTrue(inner) => operator("{} IS NOT TRUE", &[inner]),
        Sql::IsFalse(inner) => operator("{} IS FALSE", &[inner]),
        Sql::IsNotFalse(inner) => operator("{} IS NOT FALSE", &[inner]),
        Sql::IsDistinctFrom(a, b) => operator("{} IS DISTINCT FROM {}", &[a, b]),
        Sql::IsNotDistinctFrom(a, b) => operator("{} IS NOT DISTINCT FROM {}", &[a, b]),
        Sql::AtTimeZone { timestamp, time_zone } => {
            operator("{} AT TIME ZONE {}", &[timestamp, time_zone])
        }
        Sql::AnyOp { left, compare_op, right, .. } => {
            operator(&format!("{{}} {compare_op} ANY ({{}})"), &[left, right])
        }
        Sql::In { expr, target: InTarget::List(list), negated, .. } => {
            let operands: Vec<_> = std::iter::once(&**expr).chain(list).collect();
            let sql = format!("{{}} IN ({})", vec!["{}"; list.len()].join(", "));
            not_if(negated, operator(&sql, &operands))
        }
        Sql::Between { expr, negated, low, high } => {
            not_if(negated, operator("{} BETWEEN {} AND {}", &[expr, low, high]))
        }
        Sql::Like { negated, any: false, expr: text, pattern, escape_char }
        | Sql::ILike { negated, any: false, expr: text, pattern, escape_char } => {
            let like = if matches!(expr, Sql::Like { .. }) { "{} LIKE {}" } else { "{} ILIKE {}" };
            not_if(
                negated,
                match escape_char {
                    Some(escape) => {
                        operator(&format!("{like} ESCAPE {{}}"), &[text, pattern, escape])
                    }
                    None => operator(like, &[text, pattern]),
                },
            )
        }
        Sql::Cast {
            kind: CastKind::Cast | CastKind::DoubleColon,
            expr,
            data_type,
            format: None,
        } => node(cast(data_type), &[expr]),
        Sql::Case { operand, conditions, else_result, .. } => {
            let (mut operands, mut terms) = (Vec::new(), 0);
            for when in conditions {
                operands.push(match operand {
                    Some(operand) => operator("{} = {}", &[operand, &when.condition])?,
                    None => convert(&when.condition, depth + 1)?,
                });
                // Each WHEN repeats the operand.
                terms += operands.last().map_or(0, |condition| condition.walk().count());
                if terms > MAX_BYTES {
                    return Err(format!("a CASE can have {MAX_BYTES} terms in its conditions"));
                }
                operands.push(convert(&when.result, depth + 1)?);
            }
            operands.extend(else_result.as_ref().map(|it| convert(it, depth + 1)).transpose()?);
            Ok(Expr::Node(Form::Case, operands))
        }
        Sql::Extract { field, expr, .. } => call(&dated("extract", &field.to_string())?, &[expr]),
        Sql::Ceil { expr, field } if field == PLAIN => call("ceil", &[expr]),
        Sql::Floor { expr, field } if field == PLAIN => call("floor", &[expr]),
        Sql::Position { expr, r#in } => call("charindex", &[expr, r#in]),
        Sql::Substring { expr, substring_from: Some(from), substring_for, .. } => {
            match substring_for {
                Some(length) => call("substring", &[expr, from, length]),
                None => call("substring", &[expr, from]),
            }
        }
        Sql::Trim { trim_where, trim_what, expr, trim_characters } => {
            let name = match trim_where {
                Some(TrimWhereField::Leading) => "ltrim",
                Some(TrimWhereField::Trailing) => "rtrim",
                _ => "trim",
            };
            let characters =
                trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
            call(name, &std::iter::once(&**expr).chain(characters).collect::<Vec<_>>())
        }
        Sql::Function(called) => function(called, depth + 1),
        other => Err(unsupported(other)),
    }
}

fn literal(value: &Value) -> Parsed {
    match value {
        Value::SingleQuotedString(text) => {
            Ok(Expr::literal(pgleash_policy::spelling::string(text)))
        }
        Value::Number(..) | Value::Boolean(_) | Value::Null => Ok(Expr::literal(value.to_string())),
        other => Err(unsupported(other)),
    }
}

fn cast(data_type: &ast::DataType) -> Form {
    Form::Cast(data_type.to_string())
}

fn dated(function: &str, part: &str) -> Result<String, String> {
    match part.trim_matches('\'').to_ascii_lowercase() {
        part if part.bytes().all(|byte| byte.is_ascii_lowercase()) => {
            Ok(format!("{function} {part}"))
        }
        _ => Err(format!("{part} is not a date part, such as day or month")),
    }
}

fn function(function: &ast::Function, depth: usize) -> Parsed {
    let name = parts(&function.name).map(|part| match part.quote_style {
        Some(_) => part.to_string(),
        None => folded(part),
    });
    let mut name = name.collect::<Vec<_>>().join(".");
    let (mut arguments, is_distinct) = match &function.args {
        _ if function.over.is_some() => return Err(NO_WINDOWS.into()),
        FunctionArguments::None => (&[][..], false),
        FunctionArguments::List(list) if list.clauses.is_empty() => {
            (&*list.args, list.duplicate_treatment == Some(DuplicateTreatment::Distinct))
        }
        _ => return Err(unsupported(function)),
    };
    if let ("dateadd" | "datediff" | "date_part", [part, rest @ ..]) = (&*name, arguments) {
        let function = if name == "date_part" { "extract" } else { &name };
        (name, arguments) = (dated(function, &part.to_string())?, rest);
    }
    let doubles = matches!(&*name, "greatest" | "least") || name.starts_with("datediff ");
    let depth = depth + if doubles { DEPTH_OF_A_DOUBLING } else { 0 };
    let operand = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => convert(expr, depth),
        _ if name != "count" || is_distinct => Err(unsupported(function)),
        FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => Ok(Expr::Leaf(vec!["*".into()])),
        FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(dataset)) => {
            Ok(Expr::Leaf(parts(dataset).map(folded).chain(["*".into()]).collect()))
        }
        _ => Err(unsupported(function)),
    };
    let mut operands = arguments.iter().map(operand).collect::<Result<Vec<_>, _>>()?;
    if !Aggregate::NAMES.split(' ').any(|known| known == name) {
        return match is_distinct || function.filter.is_some() || !function.within_group.is_empty() {
            true => Err(unsupported(format_args!("the aggregate {name}"))),
            false => Ok(scalar(name, operands)),
        };
    }
    match (&*name, operands.len(), &*function.within_group) {
        ("percentile_cont" | "percentile_disc", 1, [order])
            if matches!(order.options.sort, None | Some(OrderBySort::Asc)) =>
        {
            operands.push(convert(&order.expr, depth)?);
        }
        ("approx_percentile", 2, []) => operands.reverse(),
        (name, 1, []) if !name.contains("percentile") => {}
        _ => return Err(unsupported(function)),
    }
    // Every one of these passes over NULL.
    if let Some(condition) = &function.filter
        && let Some(value) = operands.pop()
    {
        operands.push(value.only_if(convert(condition, depth)?));
    }
    Ok(Expr::Node(Form::Aggregate(Aggregate { name, is_distinct }), operands))
}

/// A function that chooses among its operands becomes a CASE, which tells a condition from a value.
fn scalar(name: String, mut operands: Vec<Expr<Name>>) -> Expr<Name> {
    match (&*name, operands.len()) {
        ("if" | "iff", 3) => Expr::Node(Form::Case, operands),
        ("nvl2", 3) => {
            let has_value = operands.remove(0).within(Form::Operator("{} IS NOT NULL".into()));
            operands.insert(0, has_value);
            Expr::Node(Form::Case, operands)
        }
        _ => Expr::Node(Form::Call(name), operands),
    }
}
