//! Where the two engines spell the same thing differently. The embedded engine's functions that
//! start with `pg_` are our own.

use jiff::tz::TimeZone;

use super::Kind;
use crate::postgres::{join, quote};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    DataFusion,
    Trino,
}

/// An expression that binds more tightly than any operator.
#[derive(Clone, Debug)]
pub(super) struct Typed {
    pub sql: String,
    pub kind: Kind,
}

impl Typed {
    pub fn new(sql: impl Into<String>, kind: Kind) -> Self {
        Self { sql: sql.into(), kind }
    }
}

/// A dialect, and the time zone that a statement is read in.
#[derive(Clone)]
pub(super) struct Target {
    pub dialect: Dialect,
    pub zone: TimeZone,
}

impl Dialect {
    /// A string literal.
    pub fn string(text: &str) -> String {
        pgleash_policy::spelling::string(text)
    }

    pub(super) fn pick<T>(self, embedded: T, trino: T) -> T {
        if self == Self::DataFusion { embedded } else { trino }
    }

    pub(super) fn cast(self, sql: &str, kind: &Kind) -> String {
        let name = match kind {
            Kind::Decimal(precision, scale) => format!("decimal({precision}, {scale})"),
            Kind::Double => "double".into(),
            Kind::Text | Kind::Unknown => "varchar".into(),
            Kind::Bytes => self.pick("bytea", "varbinary").into(),
            Kind::Uuid => self.pick("bytea", "uuid").into(),
            Kind::Time(digits) => self.pick("time".into(), format!("time({digits})")),
            Kind::Local(digits) => format!("timestamp({digits})"),
            Kind::Instant(digits) => format!("timestamp({digits}) with time zone"),
            _ => kind.to_string(),
        };
        format!("CAST({sql} AS {name})")
    }

    /// A value of `kind` from a string that `literal::fit` has made.
    pub(super) fn constant(self, string: &str, kind: &Kind) -> String {
        match (kind, self) {
            (Kind::Text | Kind::Unknown, _) => string.into(),
            (Kind::Bytes | Kind::Uuid, Self::DataFusion) => format!("pg_unhex({string})"),
            (Kind::Bytes | Kind::Uuid, Self::Trino) => {
                self.cast(&format!("from_hex({string})"), kind)
            }
            _ => self.cast(string, kind),
        }
    }

    /// For comparing, grouping and sorting. Arrow orders floats by their bits, in which there are two
    /// zeros and many NaNs. The call also keeps Parquet's statistics out of it: they ignore NaN.
    pub(super) fn comparable(self, value: &Typed) -> String {
        match value.kind.is_float() {
            true if self == Self::DataFusion => format!("pg_float({})", value.sql),
            true => format!("({} + {})", value.sql, self.cast("0", &value.kind)),
            false => value.sql.clone(),
        }
    }

    /// For a select list. Trino would name an instant's own zone, in which two hours may look the same.
    pub(super) fn output(self, Typed { sql, kind }: &Typed) -> String {
        match (self, kind) {
            (Self::Trino, Kind::Instant(_)) => format!("at_timezone({sql}, 'UTC')"),
            _ => sql.clone(),
        }
    }

    pub(super) fn field(self, record: &str, name: &str) -> String {
        let by_name = format!("get_field({record}, {})", Self::string(name));
        self.pick(by_name, format!("{record}.{}", quote(name)))
    }

    pub(super) fn has_element(self, list: &str, value: &str) -> String {
        format!("{}({list}, {value})", self.pick("pg_has", "contains"))
    }

    /// Text that differs wherever two nested values do.
    pub(super) fn spelling(self, sql: &str, kind: &Kind) -> String {
        // An inner lambda's `v` hides the outer one's only in its own body.
        let each =
            |list: &str, kind| format!("transform({list}, v -> {})", self.spelling("v", kind));
        let parts = match kind {
            _ if self == Self::DataFusion => return format!("pg_spelling({sql})"),
            Kind::List(item) => each(sql, item),
            Kind::Map(key, value) => {
                let (keys, values) = (format!("map_keys({sql})"), format!("map_values({sql})"));
                format!("{} || {}", each(&keys, key), each(&values, value))
            }
            Kind::Struct(fields) => {
                let fields =
                    fields.iter().map(|(name, it)| self.spelling(&self.field(sql, name), it));
                format!("IF({sql} IS NOT NULL, ARRAY[{}])", join(fields, ", "))
            }
            Kind::Bytes => return format!("to_hex({sql})"),
            _ => return self.cast(sql, &Kind::Text),
        };
        format!("json_format(CAST({parts} AS json))")
    }
}

impl Target {
    pub fn zone_literal(&self) -> String {
        Dialect::string(self.zone.iana_name().unwrap_or("UTC"))
    }

    /// What the clocks of `zone`, which is SQL, show at an instant.
    pub fn local(&self, instant: &str, zone: &str) -> Typed {
        let trino = format!("CAST(at_timezone({instant}, {zone}) AS timestamp(6))");
        Typed::new(self.dialect.pick(format!("pg_local({instant}, {zone})"), trino), Kind::Local(6))
    }

    pub fn instant(&self, local: &str, zone: &str) -> Typed {
        let name = self.dialect.pick("pg_instant", "with_timezone");
        Typed::new(format!("{name}({local}, {zone})"), Kind::Instant(6))
    }
}
