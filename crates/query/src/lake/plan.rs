//! A metric's plan as rows to select from.

use jiff::tz::TimeZone;

use super::dialect::{Target, Typed};
use super::expression::Made;
use super::filter::{Writer, balanced};
use super::select::columns_of;
use super::{Dialect, Kind, Rows};
use crate::Mistake;
use crate::metric::{BROKEN_CLAIM, Cell, Claim, Expr, Part, Plan, Slot};
use crate::postgres::{add_clause, join, quote};

/// The column that says whether a join has found a row.
const FOUND: &str = "\"pgleash: found\"";

/// A part's expressions.
struct Piece {
    from: String,
    conditions: Vec<String>,
    dimensions: Vec<Typed>,
    aggregates: Vec<Typed>,
}

impl Plan<'_> {
    /// Its columns are those of [`Plan::result`].
    pub fn to_lake(&self, dialect: Dialect) -> Result<Rows, Mistake> {
        let target = self.target(dialect)?;
        let (pieces, dimensions) = self.pieces(&target)?;
        let mut writer = Writer::new(&target, Vec::new());
        let mut selects = Vec::new();
        for (own, piece) in pieces.iter().enumerate() {
            let keys: Vec<_> =
                piece.dimensions[..self.grouped].iter().map(|it| dialect.comparable(it)).collect();
            let mut outputs: Vec<_> =
                keys.iter().zip(0..).map(|(it, d)| format!("{it} AS d{d}")).collect();
            for (part, other) in pieces.iter().enumerate() {
                for (value, at) in other.aggregates.iter().zip(0..) {
                    let sql = if part == own { &value.sql } else { "NULL" };
                    outputs.push(format!("{} AS a{part}_{at}", dialect.cast(sql, &value.kind)));
                }
            }
            let mut sql = format!("SELECT {} FROM {}", outputs.join(", "), piece.from);
            let mut conditions = piece.conditions.clone();
            conditions.extend(
                Some(writer.all(&self.filters, &piece.dimensions)?).filter(|it| !it.is_empty()),
            );
            add_clause(&mut sql, " WHERE ", balanced(&conditions, "AND"));
            add_clause(&mut sql, " GROUP BY ", self.positions());
            selects.push(sql);
        }
        let mut from = format!("({}) AS p", selects.join(" UNION ALL "));
        if pieces.len() > 1 {
            // Each group has one row from each part that has it, so `max` only picks that one.
            let slots = pieces.iter().zip(0..).flat_map(|(piece, part)| {
                (0..piece.aggregates.len()).map(move |at| (piece, part, at))
            });
            let mut outputs: Vec<_> = (0..self.grouped).map(|d| format!("p.d{d}")).collect();
            for (piece, part, at) in slots {
                let value =
                    Typed::new(format!("p.a{part}_{at}"), piece.aggregates[at].kind.clone());
                outputs.push(format!(
                    "{} AS a{part}_{at}",
                    target.aggregate("max", false, &[value])?.sql
                ));
            }
            let mut sql = format!("SELECT {} FROM {from}", outputs.join(", "));
            add_clause(&mut sql, " GROUP BY ", self.positions());
            from = format!("({sql}) AS p");
        }
        let values = self.values(&target, &pieces, &dimensions)?;
        let outputs = values.iter().zip(0..).map(|(it, at)| format!("{} AS r{at}", it.sql));
        let mut sql = format!("(SELECT {} FROM {from}", join(outputs, ", "));
        let guards = self.claims.iter().zip(0..).map(|(claim, at)| guard(&target, claim, at));
        add_clause(&mut sql, " WHERE ", guards.collect::<Result<Vec<_>, _>>()?.join(" AND "));
        let mut tables: Vec<_> = self.sources.values().map(|it| it.table.clone()).collect();
        tables.sort_by(|a, b| a.name.cmp(&b.name));
        tables.dedup();
        Ok(Rows {
            from: sql + ")",
            parameters: writer.parameters,
            columns: values
                .into_iter()
                .zip(0..)
                .map(|(it, at)| Typed::new(format!("t.r{at}"), it.kind))
                .collect(),
            tables,
            is_aggregated: true,
            target,
        })
    }

    /// The short names of the types of the result, and then of the dimensions.
    pub fn lake_types(&self, dialect: Dialect) -> Result<Vec<String>, Mistake> {
        let target = self.target(dialect)?;
        let (pieces, dimensions) = self.pieces(&target)?;
        let values = self.values(&target, &pieces, &dimensions)?;
        Ok(values.iter().map(|it| &it.kind).chain(&dimensions).map(Kind::short_name).collect())
    }

    fn target(&self, dialect: Dialect) -> Result<Target, Mistake> {
        let name = if self.time_zone.is_empty() { "UTC" } else { &self.time_zone };
        let unknown = |_| Mistake::invalid(format!("this system has no time zone {name}"));
        Ok(Target { dialect, zone: TimeZone::get(name).map_err(unknown)? })
    }

    fn positions(&self) -> String {
        join((1..=self.grouped).map(|at| at.to_string()), ", ")
    }

    /// With each dimension converted to the kind, also returned, that all the parts have it in.
    fn pieces(&self, target: &Target) -> Result<(Vec<Piece>, Vec<Kind>), Mistake> {
        let pieces = self.parts.iter().map(|part| piece(target, part));
        let (mut pieces, mut kinds) = (pieces.collect::<Result<Vec<_>, _>>()?, Vec::new());
        for at in 0..self.dimensions.columns.len() {
            let values: Vec<_> = pieces.iter().map(|it| it.dimensions[at].clone()).collect();
            let (values, kind) = target.unify(&values)?;
            for (piece, sql) in pieces.iter_mut().zip(values) {
                piece.dimensions[at] = Typed::new(sql, kind.clone());
            }
            kinds.push(kind);
        }
        Ok((pieces, kinds))
    }

    fn values(
        &self,
        target: &Target,
        pieces: &[Piece],
        dimensions: &[Kind],
    ) -> Result<Vec<Typed>, Mistake> {
        let grouped = dimensions[..self.grouped].iter().zip(0..);
        let mut values: Vec<_> =
            grouped.map(|(kind, d)| Typed::new(format!("p.d{d}"), kind.clone())).collect();
        let slot = |slot @ &Slot { part, aggregate }: &Slot| {
            let sql = self.slot_value(*slot, format!("p.a{part}_{aggregate}"));
            Typed::new(sql, pieces[part].aggregates[aggregate].kind.clone())
        };
        for metric in &self.metrics {
            values.push(target.expression(metric, &slot)?);
        }
        for source in self.sources.values() {
            let Some(at) = source.refreshed_at else { continue };
            let latest = target.aggregate("max", false, &columns_of(source.table, "s")[at..=at])?;
            let sql = format!("(SELECT {} FROM {} AS s)", latest.sql, quote(&source.table.name));
            values.push(Typed::new(sql, latest.kind));
        }
        Ok(values)
    }
}

fn piece(target: &Target, part: &Part) -> Result<Piece, Mistake> {
    let tables = [part.table].into_iter().chain(part.joins.iter().map(|join| join.table));
    let columns: Vec<_> =
        tables.zip(0..).map(|(it, at)| columns_of(it, &format!("t{at}"))).collect();
    let cell = |cell: &Cell| match cell.column.or_else(|| part.joins[cell.table - 1].plain_key()) {
        Some(at) => columns[cell.table][at].clone(),
        None => Typed::new(format!("t{}.{FOUND}", cell.table), Kind::Boolean),
    };
    let value = |expr: &Expr<Cell>| target.expression(expr, &cell);
    let mut from = format!("{} AS t0", quote(&part.table.name));
    for (joined, at) in part.joins.iter().zip(1..) {
        let equal = |(own, key): &(Expr<Cell>, Expr<usize>)| {
            let key = target.expression(key, &|column| columns[at][*column].clone())?;
            Ok(target.comparands(&[value(own)?, key])?.join(" = "))
        };
        let on = joined.on.iter().map(equal).collect::<Result<Vec<_>, Mistake>>()?.join(" AND ");
        let mut rows = quote(&joined.table.name);
        if joined.plain_key().is_none() {
            rows = format!("(SELECT *, true AS {FOUND} FROM {rows})");
        }
        from += &format!(" LEFT JOIN {rows} AS t{at} ON {on}");
    }
    let condition = |it| Ok(target.convert(&value(it)?, &Kind::Boolean)?.sql);
    let all = |exprs: &[Expr<Cell>]| exprs.iter().map(value).collect::<Result<_, _>>();
    Ok(Piece {
        from,
        conditions: part.conditions.iter().map(condition).collect::<Result<_, Mistake>>()?,
        dimensions: all(&part.dimensions)?,
        aggregates: all(&part.aggregates)?,
    })
}

/// Holds, or fails the statement. A lake vouches for no key, so every join has one.
fn guard(target: &Target, claim: &Claim, at: usize) -> Result<String, Mistake> {
    let columns = columns_of(claim.table, "k");
    let key = |expr| -> Made { target.expression(expr, &|at: &usize| columns[*at].clone()) };
    let keys = claim.columns.iter().map(|it| Ok(target.dialect.comparable(&key(it)?)));
    let keys = keys.collect::<Result<Vec<_>, Mistake>>()?;
    let known = join(keys.iter().map(|key| format!("{key} IS NOT NULL")), " AND ");
    Ok(format!(
        "(SELECT CAST('{BROKEN_CLAIM}{at}, rows: ' || CAST(max(n) AS varchar) AS integer) FROM \
         (SELECT count(*) AS n FROM {} AS k WHERE {known} GROUP BY {}) AS g WHERE n > 1) IS NULL",
        quote(&claim.table.name),
        keys.join(", "),
    ))
}
