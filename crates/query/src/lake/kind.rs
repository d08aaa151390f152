//! The types of a lake, under Postgres's names.

use std::fmt;

use crate::postgres::join;
use crate::{Clock, Column, Family, Nature};

/// Of a decimal, in both engines.
pub(super) const MAX_PRECISION: u8 = 38;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Of a column that holds only NULL, and of a literal that takes the type of what is beside it.
    #[default]
    Unknown,
    Boolean,
    /// Of 16, 32 or 64 bits.
    Integer(u8),
    /// Its precision and scale.
    Decimal(u8, u8),
    Real,
    Double,
    Text,
    Bytes,
    Uuid,
    Date,
    /// This and the next two have so many digits after the second.
    Time(u8),
    Local(u8),
    Instant(u8),
    List(Box<Self>),
    Struct(Vec<(String, Self)>),
    Map(Box<Self>, Box<Self>),
}

impl Kind {
    pub fn is_nested(&self) -> bool {
        matches!(self, Self::List(_) | Self::Struct(_) | Self::Map(..))
    }

    pub(super) fn is_float(&self) -> bool {
        matches!(self, Self::Real | Self::Double)
    }

    pub(super) fn is_number(&self) -> bool {
        self.is_float() || self.digits().is_some()
    }

    /// It is written as JSON, where a list of plain values is a Postgres array.
    pub(super) fn is_json(&self) -> bool {
        if let Self::List(item) = self { item.is_nested() } else { self.is_nested() }
    }

    /// Those of an exact number, before and after its point.
    pub(super) fn digits(&self) -> Option<(u8, u8)> {
        match *self {
            Self::Integer(..=16) => Some((5, 0)),
            Self::Integer(..=32) => Some((10, 0)),
            Self::Integer(_) => Some((19, 0)),
            Self::Decimal(precision, scale) => Some((precision.saturating_sub(scale), scale)),
            _ => None,
        }
    }

    pub(super) fn decimal(whole: u8, scale: u8) -> Self {
        Self::Decimal(whole.saturating_add(scale).clamp(1, MAX_PRECISION), scale)
    }

    pub(super) fn clock(&self) -> Option<Clock> {
        match self {
            Self::Date => Some(Clock::Date),
            Self::Local(_) => Some(Clock::Local),
            Self::Instant(_) => Some(Clock::Instant),
            _ => None,
        }
    }

    /// The one that holds the values of both.
    pub fn merged(&self, other: &Self) -> Option<Self> {
        use Kind::{Double, Instant, Integer, List, Local, Map, Struct, Time, Unknown};
        Some(match (self, other) {
            (own, other) if own == other => own.clone(),
            (Unknown, known) | (known, Unknown) => known.clone(),
            (Integer(a), Integer(b)) => Integer(*a.max(b)),
            (Time(a), Time(b)) => Time(*a.max(b)),
            (Local(a), Local(b)) => Local(*a.max(b)),
            (Instant(a), Instant(b)) => Instant(*a.max(b)),
            (List(a), List(b)) => List(a.merged(b)?.into()),
            (Map(a, x), Map(b, y)) => Map(a.merged(b)?.into(), x.merged(y)?.into()),
            (Struct(own), Struct(others)) => {
                let mut fields = own.clone();
                for (name, kind) in others {
                    match fields.iter_mut().find(|field| field.0 == *name) {
                        Some((_, known)) => *known = known.merged(kind)?,
                        None => fields.push((name.clone(), kind.clone())),
                    }
                }
                Struct(fields)
            }
            (a, b) if a.is_number() && b.is_number() => match a.digits().zip(b.digits()) {
                Some((a, b)) => Self::decimal(a.0.max(b.0), a.1.max(b.1)),
                None => Double,
            },
            _ => return None,
        })
    }

    /// Postgres's short name for the type, or for a nested one what its text is.
    pub fn short_name(&self) -> String {
        let name = match self {
            Self::Boolean => "bool",
            Self::Integer(bits) => return format!("int{}", bits / 8),
            Self::Decimal(..) => "numeric",
            Self::Real => "float4",
            Self::Double => "float8",
            Self::Time(_) => "time",
            Self::Local(_) => "timestamp",
            Self::Instant(_) => "timestamptz",
            _ if self.is_json() => "json",
            Self::List(item) => return item.short_name() + "[]",
            _ => return self.to_string(),
        };
        name.into()
    }

    pub fn column(&self, name: &str) -> Column {
        let item = if let Self::List(item) = self { item } else { self };
        let nature =
            if self.is_json() { Nature::Json } else { Nature::of_type(&item.short_name()) };
        let family = match self {
            Self::Integer(_) => Family::Integer,
            Self::Decimal(..) => Family::Decimal,
            Self::Real | Self::Double => Family::Float,
            Self::Text | Self::Unknown => Family::Text,
            _ if self.is_json() => Family::Opaque,
            Self::List(_) => Family::Array,
            _ => Family::Ordered,
        };
        let (name, type_name, kind) = (name.into(), self.to_string(), self.clone());
        Column { name, type_name, family, nature, values: Vec::new(), is_nullable: true, kind }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Boolean => "boolean",
            Self::Integer(..=16) => "smallint",
            Self::Integer(..=32) => "integer",
            Self::Integer(_) => "bigint",
            Self::Decimal(precision, scale) => return write!(f, "numeric({precision},{scale})"),
            Self::Real => "real",
            Self::Double => "double precision",
            Self::Text | Self::Unknown => "text",
            Self::Bytes => "bytea",
            Self::Uuid => "uuid",
            Self::Date => "date",
            Self::Time(_) => "time without time zone",
            Self::Local(_) => Clock::Local.type_name(),
            Self::Instant(_) => Clock::Instant.type_name(),
            Self::List(item) => return write!(f, "{item}[]"),
            Self::Map(key, value) => return write!(f, "map({key}, {value})"),
            Self::Struct(fields) => {
                let fields = fields.iter().map(|(name, kind)| format!("{name} {kind}"));
                return write!(f, "struct({})", join(fields, ", "));
            }
        })
    }
}
