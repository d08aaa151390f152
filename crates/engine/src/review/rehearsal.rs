//! Runs a query under review on the clone, as production would run it.

use pgleash_policy::Config;
use tokio::time::Instant;

use super::appraisal::{Appraisal, GRACE};
use super::likeness::Likeness;
use super::{Rehearsal, Request, ReviewError};
use crate::standpoint::Target;
use crate::{Barred, Failure, Reader};

const SAMPLE_ROWS: usize = 20;
const SAMPLE_CELL_CHARS: usize = 500;
const MOST_MISJUDGED: usize = 5;

/// Production is asked only for its plan. A query that fails on the clone is an outcome, not an error.
pub(super) async fn rehearse(config: &Config, request: &Request) -> Result<Rehearsal, ReviewError> {
    let (Request { origin, sql, params, .. }, visitor) = (request, request.origin.visitor());
    let on_clone = |error: Barred| match ReviewError::from(error) {
        ReviewError::Unavailable(cause) => {
            ReviewError::Unavailable(format!("the clone cannot be used: {cause}"))
        }
        other => other,
    };
    let clone = Reader::aside(config, &visitor, Target::Clone).await.map_err(on_clone)?;
    let production = Reader::aside(config, &visitor, Target::Production).await?;
    let real = production.appraise(sql, params, &origin.settings).await?;
    let relations = real.catalog.relations_read(&real.approved);
    let likeness = Likeness::of(&production, &relations).await?;
    let warnings = likeness.check_clone(&Likeness::of(&clone, &relations).await?)?;

    let search_path = real.settings.search_path().unwrap_or_default().to_owned();
    let mut settings = likeness.tuning;
    settings.extend(
        origin
            .settings
            .clone()
            .into_iter()
            .chain([("search_path".to_owned(), search_path.clone())]),
    );
    let unlike = |error| {
        ReviewError::Conflict(format!("the clone differs from production in structure: {error}"))
    };
    let copy = clone.appraise(sql, params, &settings).await.map_err(unlike)?;
    let (on_production, planned) = (real.weigh().await?, copy.weigh().await?);
    let mut rehearsal = Rehearsal {
        sql: copy.approved.sql().into_owned(),
        search_path,
        timeout_ms: copy.policy().timeout.as_millis() as u64,
        row_cap: copy.approved.row_cap(),
        production_outline: on_production.outline(),
        production_plan: on_production.json(),
        plan: planned.json(),
        warnings,
        ..Rehearsal::default()
    };
    if planned.outline() != rehearsal.production_outline {
        rehearsal.warnings.push(format!(
            "the clone plans it as {}, and production as {}",
            planned.outline(),
            rehearsal.production_outline
        ));
    }
    if let Err(failure) = run(&copy, &mut rehearsal).await {
        rehearsal.failure = Some(failure.message().trim_start_matches("pgleash: ").to_owned());
    }
    Ok(rehearsal)
}

async fn run(copy: &Appraisal, rehearsal: &mut Rehearsal) -> Result<(), Failure> {
    let (reader, max_bytes, began) =
        (&copy.reader, copy.policy().max_bytes.as_u64(), Instant::now());
    let outcome = reader
        .within(GRACE, reader.role.rehearse(reader.want(), copy.trial(), (SAMPLE_ROWS, max_bytes)))
        .await;
    rehearsal.elapsed_ms = began.elapsed().as_micros() as f64 / 1000.0;
    let result = outcome?;
    let cut = |text: String| match text.char_indices().nth(SAMPLE_CELL_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    };
    let shown =
        result.first_rows.into_iter().take(rehearsal.row_cap.try_into().unwrap_or(usize::MAX));
    rehearsal.rows = shown.map(|row| row.into_iter().map(|cell| cell.map(cut)).collect()).collect();
    rehearsal.columns = result.columns.into_iter().map(|(name, _)| name).collect();
    rehearsal.row_count = result.rows.min(rehearsal.row_cap);
    if result.bytes > max_bytes {
        return Err(Failure::over_cap(pgleash_upstream::relay::Cap::Bytes(max_bytes)));
    }
    if result.rows > rehearsal.row_cap {
        rehearsal.warnings.push(format!(
            "it has more rows than the cap of {}, which an approval does not lift",
            rehearsal.row_cap
        ));
    }
    let analysed = copy.explain(", ANALYZE, BUFFERS").await?;
    rehearsal.analysed_plan = analysed.json();
    let misjudged =
        analysed.plan.lines().into_iter().filter(|line| line.is_misjudged).take(MOST_MISJUDGED);
    rehearsal.warnings.extend(misjudged.map(|line| {
        let (node, actual) =
            (format!("{} {}", line.title, line.subject), line.actual_rows.unwrap_or_default());
        format!(
            "{} was estimated at {:.0} rows and gave {actual:.0}",
            node.trim_end(),
            line.estimated_rows
        )
    }));
    Ok(())
}
