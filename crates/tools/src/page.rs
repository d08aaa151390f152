//! Reads one page of a checked query, and makes the cursor of the next.

use pgleash_engine::{Extent, Rows};
use pgleash_query::postgres::Compiled;
use pgleash_query::{Page, Position, Query, lake};

use crate::ToolError;
use crate::answer::{Advice, Answer};
use crate::call::Call;
use crate::lake::Lake;

pub(crate) struct Paged {
    pub rows: Rows,
    next: Option<String>,
    /// What was run.
    pub compiled: Compiled,
}

impl Paged {
    pub fn answer(&self, call: &Call) -> Answer {
        Answer::new(&self.rows, &call.policy.mcp, self.next.as_deref(), &Advice::STRUCTURED)
    }
}

/// `query` is at its first page. `unpaged` compiles it for Postgres, without LIMIT and OFFSET.
pub(crate) async fn read(
    call: &mut Call<'_>,
    mut query: Query<'_>,
    page: Option<&Page>,
    unpaged: impl Fn(&Query) -> Compiled,
) -> Result<Paged, ToolError> {
    let (cursors, visitor, first) = (&call.toolbox.cursors, call.visitor, unpaged(&query));
    let scope = (&visitor.agent, &visitor.database, &first);
    let compiled = match cursor(page) {
        Some(cursor) => {
            query.position = cursors.open(cursor, &scope)?;
            query.paged(unpaged(&query))
        }
        None => query.paged(first.clone()),
    };
    let extent = Extent::Page { size: size(page), shown: query.shown };
    let rows = call.run_compiled(&compiled, extent).await?;
    let next = next(&query, &rows).map(|position| cursors.seal(&position, &scope));
    Ok(Paged { rows, next, compiled })
}

/// The same from these rows of a lake.
pub(crate) async fn scan(
    call: &mut Call<'_>,
    (lake, from): (&Lake, &lake::Rows),
    mut query: Query<'_>,
    page: Option<&Page>,
) -> Result<Paged, ToolError> {
    let (cursors, visitor) = (&call.toolbox.cursors, call.visitor);
    // One agent may act for many tenants, whose SQL is the same.
    let areas: Vec<_> = lake.view.scope.areas().map(|it| (&it.prefix, &it.partition)).collect();
    let first = from.unpaged(&query)?;
    let scope = (&visitor.agent, &visitor.database, areas, first.compiled.clone());
    let statement = match cursor(page) {
        Some(cursor) => {
            query.position = cursors.open(cursor, &scope)?;
            from.unpaged(&query)?
        }
        None => first,
    };
    let statement = lake::Rows::paged(statement, &query);
    let rows = call.scan(lake, &statement, (size(page), query.shown)).await?;
    query.is_keyed &= statement.can_resume_after(&query, &rows.last);
    let next = next(&query, &rows).map(|position| cursors.seal(&position, &scope));
    Ok(Paged { rows, next, compiled: statement.compiled })
}

fn cursor(page: Option<&Page>) -> Option<&str> {
    page?.after.as_deref().filter(|it| !it.is_empty())
}

/// A page that the policy makes smaller than was asked for counts as cut.
fn size(page: Option<&Page>) -> u64 {
    page.and_then(|page| page.size).unwrap_or(u64::MAX)
}

/// If not even one row fits, a cursor would lead to the same page for ever.
fn next(query: &Query, rows: &Rows) -> Option<Position> {
    let last = |output: usize| rows.last.get(output)?.as_deref();
    (rows.has_more && rows.count > 0).then(|| query.next_position(rows.count, last))
}
