//! What a query needs to know of a table, whatever store holds it.

use serde_json::Value as Json;

use crate::time::check_time_of_day;
use crate::{Clock, Mistake, nearest};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    pub schema: String,
    pub name: String,
    /// Only those that the agent may read.
    pub columns: Vec<Column>,
    /// Sets of columns that are never NULL and that no two rows share; the best one for paging first.
    pub keys: Vec<Vec<usize>>,
    /// The leading columns of each index that keeps all rows in order.
    pub indexes: Vec<Vec<usize>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    /// As the store spells it.
    pub type_name: String,
    pub family: Family,
    /// For an array, that of its elements.
    pub nature: Nature,
    /// Of an enum.
    pub values: Vec<String>,
    pub is_nullable: bool,
    /// Only a lake's dialects need it.
    pub kind: crate::lake::Kind,
}

/// The types whose values a request must spell in a certain way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nature {
    Plain,
    Time(Clock),
    TimeOfDay { has_zone: bool },
    Json,
}

impl Nature {
    /// By Postgres's short name for a type that is no domain.
    pub fn of_type(name: &str) -> Self {
        match name {
            "json" | "jsonb" => Self::Json,
            "time" | "timetz" => Self::TimeOfDay { has_zone: name == "timetz" },
            _ => Clock::of_type(name).map_or(Self::Plain, Self::Time),
        }
    }

    pub(crate) fn check(self, title: &str, value: &Json) -> Result<(), Mistake> {
        match self {
            Self::Time(clock) => clock.check(title, value),
            Self::TimeOfDay { has_zone } => check_time_of_day(title, value, has_zone),
            Self::Plain | Self::Json => Ok(()),
        }
    }
}

/// What can be done with the values of a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Family {
    Integer,
    Decimal,
    Float,
    Text,
    /// Any other type with a total order: booleans, times, UUIDs, enums, bytes.
    Ordered,
    Array,
    /// It sorts, but has operators only as the enum under it, which no index serves.
    EnumDomain,
    /// May have neither order nor equality: JSON, geometry, composites.
    Opaque,
}

impl Family {
    pub(crate) fn is_ordered(self) -> bool {
        !matches!(self, Self::Array | Self::EnumDomain | Self::Opaque)
    }
}

impl Table {
    pub fn column(&self, name: &str) -> Result<usize, Mistake> {
        let names = || self.columns.iter().map(|column| column.name.as_str());
        find(name, names()).ok_or_else(|| {
            let is_part_of = |column| name.strip_prefix(column).is_some_and(|it| it.starts_with(['.', '-', ':']));
            let advice = if name.contains('(') {
                r#"A name cannot be an expression. To count or sum, use `aggregates`: [{"fn": "count"}]. "#
            } else if names().any(is_part_of) {
                "A part of a column, such as a time's month or a JSON key, cannot be named. \
                Filter with between for a period, and with contains for a key. "
            } else {
                ""
            };
            Mistake::new("42703", format!("{}.{} has no column \"{name}\"", self.schema, self.name))
                .hint(format!("{advice}The nearest are: {}.", nearest(name, names()).join(", ")))
        })
    }
}

/// The place of `name` among `names`: as it is spelled, or else the only one that differs in case.
pub fn find<'a>(name: &str, names: impl Iterator<Item = &'a str> + Clone) -> Option<usize> {
    names.clone().position(|known| known == name).or_else(|| {
        let mut alike = names.enumerate().filter(|(_, known)| known.eq_ignore_ascii_case(name));
        alike.next().filter(|_| alike.next().is_none()).map(|(at, _)| at)
    })
}
