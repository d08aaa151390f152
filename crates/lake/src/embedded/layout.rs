//! The columns of one file, and whether they can be read as those of its table.

use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use parquet::arrow::{parquet_column, parquet_to_arrow_schema};
use parquet::basic::{ConvertedType, Type};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescPtr;
use pgleash_query::Column;
use pgleash_query::lake::Kind;

use super::types::{data_type, kind};

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Layout {
    pub schema: SchemaRef,
    pub columns: Vec<Stored>,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Stored {
    pub name: String,
    /// `None` is a type that cannot be read.
    pub kind: Option<Kind>,
    /// It holds no value, so its type is its writer's guess.
    pub is_vacant: bool,
    /// A double would keep all of its values.
    fits_double: bool,
}

impl Layout {
    pub fn of(footer: &ParquetMetaData) -> Result<Self, ParquetError> {
        let descriptor = footer.file_metadata().schema_descr();
        let (plain, mut leaves) =
            (parquet_to_arrow_schema(descriptor, None)?, descriptor.columns().iter());
        let schema = Schema::new(
            plain.fields().iter().map(|it| as_meant(it, &mut leaves)).collect::<Vec<_>>(),
        );
        let stored = |field: &Field| {
            let leaf = parquet_column(descriptor, &schema, field.name()).map(|(leaf, _)| leaf);
            let always = |holds: fn(&Statistics, u64) -> bool| {
                let known = |group: &RowGroupMetaData| {
                    let statistics = leaf.and_then(|leaf| group.columns().get(leaf)?.statistics());
                    group.num_rows() == 0
                        || statistics.is_some_and(|it| holds(it, group.num_rows() as u64))
                };
                footer.row_groups().iter().all(known)
            };
            let kind = kind(field);
            let fits_double = match kind {
                Some(Kind::Integer(64)) => always(are_small),
                Some(Kind::Decimal(precision, _)) => precision <= 15,
                _ => true,
            };
            let is_vacant = always(|it, rows| it.null_count_opt() == Some(rows));
            Stored { name: field.name().clone(), kind, is_vacant, fits_double }
        };
        Ok(Self {
            columns: schema.fields().iter().map(|it| stored(it)).collect(),
            schema: schema.into(),
        })
    }

    /// Arrow would convert nearly anything, whether or not the values mean the same.
    pub fn check(&self, columns: &[&Column]) -> Result<(), String> {
        for Column { name, kind, .. } in columns {
            let mut own = self.columns.iter().filter(|it| it.name == *name);
            let alike = || self.columns.iter().find(|it| it.name.eq_ignore_ascii_case(name));
            return Err(match (own.next(), own.next()) {
                (Some(_), Some(_)) => format!("it has two columns named \"{name}\""),
                (Some(own), _) if own.is_vacant => continue,
                (Some(Stored { kind: None, .. }), _) => {
                    format!("its column \"{name}\" is not of type {kind}")
                }
                (Some(Stored { kind: Some(own), fits_double, .. }), _)
                    if kind.merged(own).as_ref() != Some(kind)
                        || *kind == Kind::Double && !fits_double =>
                {
                    format!(
                        "its column \"{name}\" is of type {own}, and that of other files {kind}"
                    )
                }
                (None, _) if let Some(own) = alike() => {
                    format!("it spells the column \"{name}\" of other files \"{}\"", own.name)
                }
                _ => continue,
            });
        }
        Ok(())
    }
}

fn are_small(statistics: &Statistics, rows: u64) -> bool {
    let is_small =
        |end: Option<&i64>| end.is_some_and(|it| it.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS);
    match statistics {
        Statistics::Int64(own) if own.null_count_opt() != Some(rows) => {
            is_small(own.min_opt()) && is_small(own.max_opt())
        }
        _ => true,
    }
}

/// `leaves` are the file's columns, from the field's first on.
fn as_meant(field: &Field, leaves: &mut std::slice::Iter<ColumnDescPtr>) -> Field {
    let meant = match field.data_type() {
        DataType::List(item) => DataType::List(as_meant(item, leaves).into()),
        DataType::Map(entry, is_sorted) => {
            DataType::Map(as_meant(entry, leaves).into(), *is_sorted)
        }
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|it| as_meant(it, leaves)).collect())
        }
        own => match leaves.next().map(|leaf| (leaf.physical_type(), leaf.converted_type())) {
            // Spark's is an instant, and may lie beyond what nanoseconds can count.
            Some((Type::INT96, _)) => data_type(&Kind::Instant(6)),
            Some((Type::BYTE_ARRAY, ConvertedType::ENUM)) => DataType::Utf8,
            _ => own.clone(),
        },
    };
    field.clone().with_data_type(meant)
}
