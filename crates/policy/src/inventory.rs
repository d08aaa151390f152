//! What the operator has decided about each table and column. Whatever is not listed is hidden.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InventoryFile {
    pub path: PathBuf,
    /// Whoever loads the config fills it in. Until then it lists nothing.
    pub listed: Arc<Inventory>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inventory {
    /// Where the views are.
    pub schema: String,
    /// By schema and name, as the catalog spells them.
    pub tables: BTreeMap<(String, String), ListedTable>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedTable {
    pub sensitivity: Sensitivity,
    /// The name of its view. `None` if it is hidden or restricted.
    pub view: Option<String>,
    pub comment: Option<String>,
    pub columns: BTreeMap<String, ListedColumn>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedColumn {
    pub sensitivity: Sensitivity,
    pub access: Access,
    pub comment: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sensitivity {
    Public,
    Internal,
    Confidential,
    Restricted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Open,
    Masked(Mask),
    Hidden,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mask {
    Redact,
    /// Keeps so many characters at each end.
    Partial {
        first: u8,
        last: u8,
    },
    Hash,
    Truncate(DateUnit),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateUnit {
    Year,
    Quarter,
    Month,
    Week,
    Day,
    Hour,
}

impl Inventory {
    pub const FORMAT: u64 = 1;
    pub const DEFAULT_SCHEMA: &str = "agent_api";

    pub fn table(&self, schema: &str, name: &str) -> Option<&ListedTable> {
        self.tables.get(&(schema.to_owned(), name.to_owned()))
    }
}

impl Default for Inventory {
    fn default() -> Self {
        Self { schema: Self::DEFAULT_SCHEMA.to_owned(), tables: BTreeMap::new() }
    }
}

impl ListedTable {
    /// For tables that share rows.
    pub fn shows_more_of(&self, column: &str, other: &Self) -> bool {
        let theirs = other.access(column);
        theirs != Access::Open && ![Access::Hidden, theirs].contains(&self.access(column))
    }

    pub fn access(&self, column: &str) -> Access {
        let listed = self.columns.get(column).filter(|_| self.view.is_some());
        listed.map_or(Access::Hidden, |column| column.access)
    }
}

impl Sensitivity {
    pub(crate) const ALL: [Self; 4] =
        [Self::Public, Self::Internal, Self::Confidential, Self::Restricted];

    pub fn name(self) -> &'static str {
        match self {
            Self::Public => "public",
            Self::Internal => "internal",
            Self::Confidential => "confidential",
            Self::Restricted => "restricted",
        }
    }
}

impl Access {
    pub fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Masked(_) => "masked",
            Self::Hidden => "hidden",
        }
    }
}

impl Mask {
    /// Each with its defaults.
    pub(crate) const ALL: [Self; 4] = [
        Self::Redact,
        Self::Partial { first: 0, last: 4 },
        Self::Hash,
        Self::Truncate(DateUnit::Year),
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Redact => "redact",
            Self::Partial { .. } => "partial",
            Self::Hash => "hash",
            Self::Truncate(_) => "truncate",
        }
    }
}

impl DateUnit {
    pub(crate) const ALL: [Self; 6] =
        [Self::Year, Self::Quarter, Self::Month, Self::Week, Self::Day, Self::Hour];

    /// As `date_trunc` takes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Year => "year",
            Self::Quarter => "quarter",
            Self::Month => "month",
            Self::Week => "week",
            Self::Day => "day",
            Self::Hour => "hour",
        }
    }
}
