//! An expression in the Postgres dialect. Each binds more tightly than any operator.

use crate::metric::{Aggregate, Clock, Expr, Form, Grain};
use crate::postgres::join;

/// What Postgres lacks of Ossie's expression language.
const FUNCTIONS: &str = include_str!("functions.txt");

impl<L> Expr<L> {
    pub(super) fn to_postgres(&self, zone: &str, leaf: &dyn Fn(&L) -> String) -> String {
        let (form, operands) = match self {
            Self::Leaf(own) => return leaf(own),
            Self::Node(form, operands) => (form, operands),
        };
        let operands: Vec<_> = operands.iter().map(|it| it.to_postgres(zone, leaf)).collect();
        match form {
            Form::Literal(text) if text.starts_with("INTERVAL") => format!("({text})"),
            Form::Literal(text) => text.clone(),
            Form::Operator(sql) => fill_operator(sql, &operands),
            Form::Divide => fill("($1 * 1.0 / nullif($2, 0))", &operands),
            Form::Case => {
                let (pairs, otherwise) = operands.as_chunks();
                let whens = pairs
                    .iter()
                    .map(|[condition, result]| format!("WHEN {condition} THEN {result}"));
                let otherwise = otherwise.iter().map(|result| format!("ELSE {result}"));
                format!("(CASE {} END)", join(whens.chain(otherwise), " "))
            }
            Form::Cast(name) => format!("CAST({} AS {})", operands[0], type_name(name)),
            Form::Call(name) => call(name, &operands),
            Form::Aggregate(Aggregate { name, is_distinct: false }) => call(name, &operands),
            Form::Aggregate(Aggregate { name, .. }) => {
                format!("{name}(DISTINCT {})", operands.join(", "))
            }
            Form::Period(grain, clock) => period(*grain, *clock, &operands[0], zone),
        }
    }
}

fn period(grain: Grain, clock: Clock, time: &str, zone: &str) -> String {
    let local = match (grain, clock) {
        // As instants, the two hours that share a name in autumn stay apart.
        (Grain::Hour, Clock::Instant) => return format!("date_trunc('hour', {time}, '{zone}')"),
        (Grain::Hour, _) => return format!("date_trunc('hour', {time})"),
        (Grain::Day, Clock::Date) => return time.into(),
        (_, Clock::Date) => format!("CAST({time} AS timestamp)"),
        (_, Clock::Local) => time.into(),
        (_, Clock::Instant) => format!("{time} AT TIME ZONE '{zone}'"),
    };
    match grain {
        Grain::Day => format!("CAST({local} AS date)"),
        _ => format!("CAST(date_trunc('{}', {local}) AS date)", grain.name()),
    }
}

fn type_name(name: &str) -> &str {
    match &*name.to_ascii_uppercase() {
        "STRING" => "text",
        "DOUBLE" => "double precision",
        "TIMESTAMP_NTZ" => "timestamp",
        _ => name,
    }
}

fn call(name: &str, operands: &[String]) -> String {
    let key = format!("{name}/{} ", operands.len());
    match (FUNCTIONS.lines().find_map(|line| line.strip_prefix(&key)), name.split_once(' ')) {
        (Some(sql), _) => fill(sql.trim_start(), operands),
        (None, Some(("extract", part))) => format!("extract({part} FROM {})", operands.join(", ")),
        (None, Some(("dateadd", part))) if operands.len() == 2 => {
            fill(&format!("($2 + $1 * INTERVAL '1 {part}')"), operands)
        }
        (None, Some((name, part))) => format!("{name}('{part}', {})", operands.join(", ")),
        // Postgres's own pass over NULL.
        (None, None) if matches!(name, "greatest" | "least") => {
            let known = join(operands.iter().map(|it| format!("{it} IS NOT NULL")), " AND ");
            format!("(CASE WHEN {known} THEN {name}({}) END)", operands.join(", "))
        }
        (None, None) => format!("{name}({})", operands.join(", ")),
    }
}

/// Each `{}` takes the next operand.
pub(crate) fn fill_operator(sql: &str, operands: &[String]) -> String {
    let operands = operands.iter().map(String::as_str).chain([""]);
    let pieces = sql.split("{}").zip(operands).flat_map(<[_; 2]>::from);
    format!("({})", pieces.collect::<String>())
}

/// `$1` takes the first operand.
pub(crate) fn fill(sql: &str, operands: &[String]) -> String {
    let mut pieces = sql.split('$');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (number, rest) = piece.split_at(1);
        filled.extend([&operands[usize::from(number.as_bytes()[0] - b'1')], rest]);
    }
    filled
}
