//! Time zones and calendars, on columns. Arrow's own have no rules after 2099, and fail on a time
//! that the clocks skip.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, TimestampMicrosecondArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type, TimeUnit, TimestampMicrosecondType};
use datafusion::arrow::error::ArrowError;
use datafusion::error::Result;
use jiff::civil::DateTime;
use jiff::{Span, Timestamp};
use pgleash_query::lake::{Datum, Kind, TimeZone};

use super::types::UTC;

const SECOND: i64 = 1_000_000;

fn fault(text: impl ToString) -> ArrowError {
    ArrowError::ParseError(text.to_string())
}

/// A constant, which is the same in each row.
fn word(operand: &ArrayRef) -> Result<String> {
    let first = cast(&operand.slice(0, operand.len().min(1)), &DataType::Utf8)?;
    Ok(first.as_string::<i32>().iter().flatten().next().unwrap_or(UTC).into())
}

fn zone(operand: &ArrayRef) -> Result<TimeZone> {
    Ok(TimeZone::get(&word(operand)?).map_err(fault)?)
}

/// Without a zone. That of an instant is UTC, so its counts stay the same.
fn microseconds(times: &ArrayRef) -> Result<TimestampMicrosecondArray> {
    let times = cast(times, &DataType::Timestamp(TimeUnit::Microsecond, None))?;
    Ok(times.as_primitive::<TimestampMicrosecondType>().clone())
}

fn offset(zone: &TimeZone, at: i64) -> i64 {
    let near = Timestamp::from_second(at.div_euclid(SECOND)).unwrap_or(Timestamp::MAX);
    i64::from(zone.to_offset(near).seconds()) * SECOND
}

fn civil(at: i64) -> Result<DateTime, ArrowError> {
    Ok(TimeZone::UTC.to_datetime(Timestamp::from_microsecond(at).map_err(fault)?))
}

fn count(local: DateTime, zone: &TimeZone) -> i64 {
    (Datum::instant_of(local, zone) / 1_000) as i64
}

/// Of instants and a zone.
pub(super) fn local(operands: &[ArrayRef]) -> Result<ArrayRef> {
    let (times, zone) = (microseconds(&operands[0])?, zone(&operands[1])?);
    let shown = |at: i64| at.saturating_add(offset(&zone, at));
    Ok(Arc::new(if zone == TimeZone::UTC { times } else { times.unary(shown) }))
}

/// Of local times and a zone.
pub(super) fn instant(operands: &[ArrayRef]) -> Result<ArrayRef> {
    let zone = zone(&operands[1])?;
    let instants: TimestampMicrosecondArray =
        microseconds(&operands[0])?.try_unary(|at| civil(at).map(|local| count(local, &zone)))?;
    Ok(Arc::new(instants.with_timezone(UTC)))
}

/// Of texts, and the zone of those that have no offset.
pub(super) fn parse_instant(operands: &[ArrayRef]) -> Result<ArrayRef> {
    let (texts, zone) = (cast(&operands[0], &DataType::Utf8)?, zone(&operands[1])?);
    let parse = |text: &str| match Datum::of_time(&Kind::Instant(6), text.trim(), &zone) {
        Some(Datum::Instant(at)) => Ok(at.div_euclid(1_000) as i64),
        _ => Err(fault(format_args!("\"{text}\" is not a time in ISO 8601"))),
    };
    let instants = texts.as_string::<i32>().iter().map(|text| text.map(parse).transpose());
    Ok(Arc::new(instants.collect::<Result<TimestampMicrosecondArray, _>>()?.with_timezone(UTC)))
}

/// The instant at which each one's hour began, on the clocks of a zone.
pub(super) fn hour(operands: &[ArrayRef]) -> Result<ArrayRef> {
    let zone = zone(&operands[1])?;
    let start = |at: i64| {
        at.saturating_sub(at.saturating_add(offset(&zone, at)).rem_euclid(3_600 * SECOND))
    };
    let starts: TimestampMicrosecondArray = microseconds(&operands[0])?.unary(start);
    Ok(Arc::new(starts.with_timezone(UTC)))
}

/// Of a unit, how many, and local times.
pub(super) fn shift(operands: &[ArrayRef]) -> Result<ArrayRef> {
    let (unit, counts) = (word(&operands[0])?, cast(&operands[1], &DataType::Int64)?);
    let (unit, factor) = if unit == "quarter" { ("month", 3) } else { (&*unit, 1) };
    let one: Span = format!("{factor} {unit}").parse().unwrap_or_default();
    let shifted = |(at, times): (i64, i64)| {
        let local =
            civil(at)?.checked_add(one.checked_mul(times).map_err(fault)?).map_err(fault)?;
        Ok::<_, ArrowError>(count(local, &TimeZone::UTC))
    };
    let times = microseconds(&operands[2])?;
    let pairs = times.iter().zip(counts.as_primitive::<Int64Type>());
    let all = pairs.map(|(at, times)| at.zip(times).map(shifted).transpose());
    Ok(Arc::new(all.collect::<Result<TimestampMicrosecondArray, _>>()?))
}
