//! Lays measures and dimensions out as a [`Plan`] over the tables that an agent may read.

use std::collections::BTreeMap;

use super::dimension::Dimension;
use super::model::{Column, Measure};
use super::routes::Route;
use super::{Cell, Claim, Clock, Expr, Form, Join, Metric, Part, Plan, Slot, Source, View};
use crate::{Family, Nature, Table};

const MAX_NAME_BYTES: usize = 63;

/// What the model needs, and the agent's view of the store does not have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lack {
    pub dataset: usize,
    /// `None` if it is the whole table.
    pub column: Option<String>,
}

/// A part while it is being made.
struct Draft<'a, 'm> {
    /// The first of its measures, which all have the same rows and the same dimensions.
    like: &'m Measure,
    part: Part<'a>,
    /// Of each join.
    routes: Vec<Route>,
}

struct Planner<'a, 'v> {
    view: &'v View<'a>,
    claims: Vec<Claim<'a>>,
    sources: BTreeMap<usize, Source<'a>>,
}

impl<'a> View<'a> {
    /// The `metrics` must share their time zone, and offer each dimension. The first `grouped` of
    /// those are grouped by.
    pub(super) fn lay_out(
        &self,
        metrics: &[&Metric],
        dimensions: &[Dimension],
        grouped: usize,
    ) -> Result<Plan<'a>, Lack> {
        let mut planner = Planner { view: self, claims: Vec::new(), sources: BTreeMap::new() };
        let needs_time = dimensions.iter().any(|dimension| dimension.field.is_none());
        let (mut drafts, mut formulas) = (Vec::<Draft>::new(), Vec::new());
        for metric in metrics {
            formulas.push(metric.formula.expand(&mut |at| {
                let measure = &metric.measures[*at];
                let shares_rows = |Draft { like, .. }: &Draft| {
                    (like.home, &like.filters) == (measure.home, &measure.filters)
                        && (!needs_time || like.time == measure.time)
                };
                let part = drafts.iter().position(shares_rows).unwrap_or(drafts.len());
                if part == drafts.len() {
                    drafts.push(planner.start(measure, dimensions)?);
                }
                let bound = planner.bind(&mut drafts[part], &measure.aggregate)?;
                let aggregates = &mut drafts[part].part.aggregates;
                let aggregate =
                    aggregates.iter().position(|it| *it == bound).unwrap_or_else(|| {
                        aggregates.push(bound);
                        aggregates.len() - 1
                    });
                Ok(Expr::Leaf(Slot { part, aggregate }))
            })?);
        }
        let titles = dimensions[..grouped].iter().map(|dimension| &dimension.title);
        let titles: Vec<_> = titles.chain(metrics.iter().map(|it| &it.name)).cloned().collect();
        let Planner { claims, sources, .. } = planner;
        let refreshed = sources.values().filter(|source| source.refreshed_at.is_some());
        // A metric may be of any type. As an integer, it can be compared with any number.
        let columns = dimensions[..grouped].iter().map(|it| it.column.clone());
        let columns = columns
            .chain(metrics.iter().map(|it| nullable(&it.name, "number", Family::Integer)))
            .chain(
                refreshed
                    .zip(1..)
                    .map(|(_, n)| nullable(&format!("refreshed.{n}"), "", Family::Ordered)),
            );
        Ok(Plan {
            time_zone: metrics[0].time_zone.clone(),
            parts: drafts.into_iter().map(|draft| draft.part).collect(),
            dimensions: made_up(dimensions.iter().map(|it| it.column.clone()), 0),
            grouped,
            filters: Vec::new(),
            metrics: formulas,
            result: made_up(columns, grouped),
            claims,
            sources,
            titles,
        })
    }

    pub(super) fn table(&self, dataset: usize) -> Result<&'a Table, Lack> {
        self.tables[dataset].as_deref().ok_or(Lack { dataset, column: None })
    }

    pub(super) fn column(&self, dataset: usize, name: &str) -> Result<usize, Lack> {
        let names = self.table(dataset)?.columns.iter().map(|column| &*column.name);
        crate::table::find(name, names).ok_or_else(|| Lack { dataset, column: Some(name.into()) })
    }
}

pub(super) fn nullable(name: &str, type_name: &str, family: Family) -> crate::Column {
    let (name, type_name) = (name.into(), type_name.into());
    crate::Column {
        name,
        type_name,
        family,
        nature: Nature::Plain,
        values: Vec::new(),
        is_nullable: true,
        kind: crate::lake::Kind::Unknown,
    }
}

/// A table whose first `key` columns tell its rows apart.
fn made_up(columns: impl Iterator<Item = crate::Column>, key: usize) -> Table {
    let shortened = |(at, mut column): (usize, crate::Column)| {
        if column.name.len() > MAX_NAME_BYTES {
            column.name.truncate(column.name.floor_char_boundary(MAX_NAME_BYTES - 8));
            column.name += &format!("..{at}");
        }
        column
    };
    let columns = columns.enumerate().map(shortened).collect();
    let (schema, name, indexes) = Default::default();
    Table { schema, name, columns, keys: vec![(0..key).collect()], indexes }
}

impl<'a> Planner<'a, '_> {
    fn start<'m>(
        &mut self,
        like: &'m Measure,
        dimensions: &[Dimension],
    ) -> Result<Draft<'a, 'm>, Lack> {
        let (joins, conditions, aggregates) = Default::default();
        let part = Part {
            table: self.read(like.home)?,
            joins,
            conditions,
            dimensions: Vec::new(),
            aggregates,
        };
        let mut draft = Draft { like, part, routes: Vec::new() };
        for filter in &like.filters {
            let condition = self.bind(&mut draft, filter)?;
            draft.part.conditions.push(condition);
        }
        for dimension in dimensions {
            let value = self.value(dimension, like)?;
            let value = self.bind(&mut draft, &value)?;
            draft.part.dimensions.push(value);
        }
        Ok(draft)
    }

    /// Of a dimension, for each row of the measure.
    fn value(&self, dimension: &Dimension, measure: &Measure) -> Result<Expr<Column>, Lack> {
        let (model, lack) = (self.view.model, || Lack { dataset: measure.home, column: None });
        let reference = dimension.field.as_ref().or(measure.time.as_ref()).ok_or_else(lack)?;
        let route = model.route(measure.home, &reference.to).map_err(|_| lack())?;
        let value = model.along(&route, &model.field(reference).expr);
        let Some((clock, is_stored_so)) = self.view.clock(reference) else { return Ok(value) };
        let as_clock =
            |value: Expr<_>, clock: Clock| value.within(Form::Cast(clock.type_name().into()));
        let value = if is_stored_so { value } else { as_clock(value, clock) };
        Ok(match dimension.grain {
            None => value,
            // The parts may tell the time differently, and their hours must be of one type.
            Some(grain @ super::Grain::Hour) if clock == Clock::Local && dimension.has_instants => {
                as_clock(value, Clock::Instant).within(Form::Period(grain, Clock::Instant))
            }
            Some(grain) => value.within(Form::Period(grain, clock)),
        })
    }

    fn read(&mut self, dataset: usize) -> Result<&'a Table, Lack> {
        let table = self.view.table(dataset)?;
        let summary = self.view.model.datasets[dataset].precalculated.as_ref();
        let refreshed_at = summary.and_then(|it| it.refreshed_at.as_ref());
        let refreshed_at = refreshed_at.map(|name| self.view.column(dataset, name)).transpose()?;
        self.sources.insert(dataset, Source { table, refreshed_at });
        Ok(table)
    }

    fn bind(&mut self, draft: &mut Draft<'a, '_>, expr: &Expr<Column>) -> Result<Expr<Cell>, Lack> {
        expr.expand(&mut |Column { route, name }| {
            self.cell(draft, route, name.as_deref()).map(Expr::Leaf)
        })
    }

    fn cell(
        &mut self,
        draft: &mut Draft<'a, '_>,
        route: &[usize],
        name: Option<&str>,
    ) -> Result<Cell, Lack> {
        let view = self.view;
        let dataset = view.model.end_of(draft.like.home, route);
        let column = name.map(|name| view.column(dataset, name)).transpose()?;
        let Some((last, before)) = route.split_last() else { return Ok(Cell { table: 0, column }) };
        if let Some(join) = draft.routes.iter().position(|joined| joined == route) {
            return Ok(Cell { table: join + 1, column });
        }
        let mut on = Vec::new();
        for (from, to) in &view.model.relationships[*last].columns {
            let to = to.expand(&mut |name| view.column(dataset, name).map(Expr::Leaf))?;
            on.push((self.bind(draft, &view.model.along(before, from))?, to));
        }
        let table = self.read(dataset)?;
        let columns: Vec<_> = on.iter().map(|(_, value)| value.clone()).collect();
        let is_vouched =
            table.keys.iter().any(|key| key.iter().all(|it| columns.contains(&Expr::Leaf(*it))));
        let is_claimed = self.claims.iter().any(|it| it.columns == columns && it.table == table);
        if !is_vouched && !is_claimed {
            self.claims.push(Claim { table, columns });
        }
        draft.part.joins.push(Join { table, on });
        draft.routes.push(route.to_vec());
        Ok(Cell { table: draft.routes.len(), column })
    }
}
