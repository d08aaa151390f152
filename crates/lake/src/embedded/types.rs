//! Between Arrow's types and values, and ours.

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Field, Float32Type, Float64Type, Int16Type, Int32Type,
    Int64Type, Time64NanosecondType, TimeUnit, TimestampMicrosecondType, TimestampMillisecondType,
    TimestampNanosecondType,
};

use pgleash_query::lake::{DAY, Datum, Kind};

pub(super) const UTC: &str = "UTC";

pub(super) fn kind(field: &Field) -> Option<Kind> {
    use DataType as Arrow;
    let digits = |unit: &TimeUnit| match unit {
        TimeUnit::Second | TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    };
    Some(match field.data_type() {
        Arrow::Null => Kind::Unknown,
        Arrow::Boolean => Kind::Boolean,
        Arrow::Int8 | Arrow::UInt8 | Arrow::Int16 => Kind::Integer(16),
        Arrow::UInt16 | Arrow::Int32 => Kind::Integer(32),
        Arrow::UInt32 | Arrow::Int64 => Kind::Integer(64),
        Arrow::UInt64 => Kind::Decimal(20, 0),
        Arrow::Float16 | Arrow::Float32 => Kind::Real,
        Arrow::Float64 => Kind::Double,
        Arrow::Decimal32(precision, scale)
        | Arrow::Decimal64(precision, scale)
        | Arrow::Decimal128(precision, scale)
        | Arrow::Decimal256(precision @ ..=38, scale) => {
            Kind::Decimal(*precision, (*scale).try_into().ok()?)
        }
        Arrow::Utf8 | Arrow::Utf8View => Kind::Text,
        Arrow::FixedSizeBinary(16) if field.extension_type_name() == Some("arrow.uuid") => {
            Kind::Uuid
        }
        Arrow::Binary | Arrow::BinaryView | Arrow::FixedSizeBinary(_) => Kind::Bytes,
        Arrow::Date32 => Kind::Date,
        Arrow::Time32(unit) | Arrow::Time64(unit) => Kind::Time(digits(unit)),
        Arrow::Timestamp(unit, None) => Kind::Local(digits(unit)),
        Arrow::Timestamp(unit, Some(_)) => Kind::Instant(digits(unit)),
        Arrow::List(item) => Kind::List(kind(item)?.into()),
        Arrow::Struct(fields) => Kind::Struct(
            fields.iter().map(|it| Some((it.name().clone(), kind(it)?))).collect::<Option<_>>()?,
        ),
        Arrow::Map(entry, _) if let Arrow::Struct(pair) = entry.data_type() => {
            Kind::Map(kind(pair.first()?)?.into(), kind(pair.get(1)?)?.into())
        }
        // Arrow's reader drops an interval's months.
        _ => return None,
    })
}

/// What every file's column of this kind is read as.
pub(super) fn data_type(kind: &Kind) -> DataType {
    let unit = |digits: &u8| match digits {
        ..=3 => TimeUnit::Millisecond,
        4..=6 => TimeUnit::Microsecond,
        _ => TimeUnit::Nanosecond,
    };
    let field = |name: &str, kind| Field::new(name, data_type(kind), true);
    match kind {
        Kind::Boolean => DataType::Boolean,
        Kind::Integer(..=16) => DataType::Int16,
        Kind::Integer(..=32) => DataType::Int32,
        Kind::Integer(_) => DataType::Int64,
        Kind::Decimal(precision, scale) => DataType::Decimal128(*precision, *scale as i8),
        Kind::Real => DataType::Float32,
        Kind::Double => DataType::Float64,
        Kind::Text | Kind::Unknown => DataType::Utf8View,
        Kind::Bytes | Kind::Uuid => DataType::BinaryView,
        Kind::Date => DataType::Date32,
        Kind::Time(_) => DataType::Time64(TimeUnit::Nanosecond),
        Kind::Local(digits) => DataType::Timestamp(unit(digits), None),
        Kind::Instant(digits) => DataType::Timestamp(unit(digits), Some(UTC.into())),
        Kind::List(item) => DataType::List(field("element", item).into()),
        Kind::Struct(fields) => {
            DataType::Struct(fields.iter().map(|(name, it)| field(name, it)).collect())
        }
        Kind::Map(key, value) => {
            let pair = vec![field("key", key).with_nullable(false), field("value", value)];
            DataType::Map(Field::new_struct("key_value", pair, false).into(), false)
        }
    }
}

/// From an array of [`data_type`].
pub(super) fn datum(array: &dyn Array, row: usize, kind: &Kind) -> Datum {
    // The greatest count is how DuckDB writes infinity.
    let time = |count: i64, most: i64, unit: i128| match count {
        _ if count == most => Datum::Text("infinity".into()),
        _ if count == -most => Datum::Text("-infinity".into()),
        _ => Datum::at(kind, i128::from(count) * unit),
    };
    match kind {
        _ if array.is_null(row) => Datum::Null,
        Kind::Boolean => Datum::Boolean(array.as_boolean().value(row)),
        Kind::Integer(..=16) => {
            Datum::Exact(array.as_primitive::<Int16Type>().value(row).to_string())
        }
        Kind::Integer(..=32) => {
            Datum::Exact(array.as_primitive::<Int32Type>().value(row).to_string())
        }
        Kind::Integer(_) => Datum::Exact(array.as_primitive::<Int64Type>().value(row).to_string()),
        Kind::Decimal(..) => {
            Datum::Exact(array.as_primitive::<Decimal128Type>().value_as_string(row))
        }
        Kind::Real => Datum::Real(array.as_primitive::<Float32Type>().value(row)),
        Kind::Double => Datum::Double(array.as_primitive::<Float64Type>().value(row)),
        Kind::Text | Kind::Unknown => Datum::Text(array.as_string_view().value(row).into()),
        Kind::Bytes => Datum::Bytes(array.as_binary_view().value(row).into()),
        Kind::Uuid => {
            let digits = hex::encode(array.as_binary_view().value(row));
            let groups =
                [0..8, 8..12, 12..16, 16..20, 20..32].map(|it| digits.get(it).unwrap_or_default());
            Datum::Text(groups.join("-"))
        }
        Kind::Date => {
            time(array.as_primitive::<Date32Type>().value(row).into(), i32::MAX.into(), DAY)
        }
        Kind::Time(_) => {
            Datum::Time(array.as_primitive::<Time64NanosecondType>().value(row).into())
        }
        Kind::Local(digits) | Kind::Instant(digits) => match digits {
            ..=3 => time(
                array.as_primitive::<TimestampMillisecondType>().value(row),
                i64::MAX,
                1_000_000,
            ),
            4..=6 => {
                time(array.as_primitive::<TimestampMicrosecondType>().value(row), i64::MAX, 1_000)
            }
            _ => time(array.as_primitive::<TimestampNanosecondType>().value(row), i64::MAX, 1),
        },
        Kind::List(item) => {
            let items = array.as_list::<i32>().value(row);
            Datum::List((0..items.len()).map(|at| datum(&items, at, item)).collect())
        }
        Kind::Struct(fields) => {
            let fields = fields.iter().zip(array.as_struct().columns());
            Datum::Entries(
                fields
                    .map(|((name, kind), it)| (Datum::Text(name.clone()), datum(it, row, kind)))
                    .collect(),
            )
        }
        Kind::Map(key, value) => {
            let pairs = array.as_map().value(row);
            let pair = |at| (datum(pairs.column(0), at, key), datum(pairs.column(1), at, value));
            Datum::Entries((0..pairs.len()).map(pair).collect())
        }
    }
}
