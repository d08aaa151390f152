//! What an agent may read, and its limits.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use bytesize::ByteSize;

use crate::tenancy::PLACEHOLDER;
use crate::{LakeTerms, Login, Names, Writer, Writes};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    pub name: String,
    pub mode: Mode,
    pub databases: Vec<String>,
    /// Every database, whatever `databases` lists.
    pub any_database: bool,
    /// As the catalog spells them. `None` is all that the role can read.
    pub schemas: Option<Vec<String>>,
    pub deny_tables: Names,
    pub allow_functions: Names,
    pub allow_views: Names,
    pub sql: bool,
    /// The vetted queries that its agents have. `None` is all of them.
    pub queries: Option<Vec<String>>,
    pub copy_out: bool,
    pub max_rows: u64,
    pub max_catalog_rows: u64,
    pub max_bytes: ByteSize,
    pub on_limit: OnLimit,
    pub timeout: Duration,
    pub transaction_timeout: Duration,
    pub idle_in_transaction: Duration,
    pub queries_per_minute: NonZeroU32,
    pub max_connections: u32,
    pub audit_bytes_per_minute: ByteSize,
    pub mcp: McpLimits,
    pub plan: PlanLimits,
    pub lake: LakeTerms,
    pub budget: Option<Budget>,
    /// For those of its agents that have none of their own.
    pub login: Option<Login>,
    /// The same for their writes.
    pub writer: Option<Writer>,
    pub writes: Option<Writes>,
    /// Fixed for its agents. A value may have `{tenant}` in it.
    pub settings: BTreeMap<String, String>,
}

/// What one agent may use within any `window`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    pub window: Duration,
    pub time: Option<Duration>,
    pub rows: Option<u64>,
    pub bytes: Option<ByteSize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Enforce,
    /// Everything passes, and the audit says what would have been refused.
    Observe,
}

impl Policy {
    /// What its agents' tool calls run under. No lane has ever carried them, so there is nothing to observe.
    pub fn for_tools(&self) -> Self {
        let max_rows = self.max_rows.min(self.mcp.max_rows);
        Self {
            mode: Mode::Enforce,
            copy_out: false,
            max_rows,
            max_catalog_rows: self.max_catalog_rows.min(self.mcp.max_rows),
            on_limit: OnLimit::Truncate,
            mcp: McpLimits {
                max_rows,
                max_bytes: self.max_bytes.min(self.mcp.max_bytes),
                ..self.mcp
            },
            ..self.clone()
        }
    }

    pub fn sets_tenant(&self) -> bool {
        self.settings.values().any(|value| value.contains(PLACEHOLDER))
    }

    pub fn settings_for(&self, tenant: Option<&str>) -> impl Iterator<Item = (String, String)> {
        let fill = move |value: &String| value.replace(PLACEHOLDER, tenant.unwrap_or_default());
        self.settings.iter().map(move |(name, value)| (name.clone(), fill(value)))
    }

    pub fn has_query(&self, name: &str) -> bool {
        self.queries.as_ref().is_none_or(|names| names.iter().any(|own| own == name))
    }

    pub fn admits(&self, database: &str) -> bool {
        self.any_database || self.databases.iter().any(|name| name == database)
    }
}

/// For tool calls, whose answers go into a model's context. The policy's own limits hold as well.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct McpLimits {
    pub max_rows: u64,
    /// Of the rows, as JSON.
    pub max_bytes: ByteSize,
    pub max_cell_chars: usize,
    pub queries_per_minute: NonZeroU32,
}

impl Default for McpLimits {
    fn default() -> Self {
        const CALLS_PER_MINUTE: NonZeroU32 = NonZeroU32::new(30).unwrap();
        Self {
            max_rows: 500,
            max_bytes: ByteSize::kb(400),
            max_cell_chars: 4_000,
            queries_per_minute: CALLS_PER_MINUTE,
        }
    }
}

/// For the plan gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PlanLimits {
    pub is_enabled: bool,
    /// Only a statement that reaches a larger table has its plan judged.
    pub large_table: ByteSize,
    /// In the planner's units.
    pub max_cost: Option<u64>,
    /// How long a query may run whose plan is cheap only if the planner's guesses hold.
    pub probation: Duration,
}

impl Default for PlanLimits {
    fn default() -> Self {
        Self {
            is_enabled: true,
            large_table: ByteSize::gb(1),
            max_cost: None,
            probation: Duration::from_secs(2),
        }
    }
}

/// What happens to a result that passes `max_rows` or `max_bytes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnLimit {
    Error,
    Truncate,
}

const QUERIES_PER_MINUTE: NonZeroU32 = NonZeroU32::new(1200).unwrap();

impl Default for Policy {
    fn default() -> Self {
        Self {
            name: "default".to_owned(),
            mode: Mode::Enforce,
            databases: Vec::new(),
            any_database: false,
            schemas: None,
            deny_tables: Names::default(),
            allow_functions: Names::default(),
            allow_views: Names::default(),
            sql: true,
            queries: None,
            copy_out: false,
            max_rows: 10_000,
            max_catalog_rows: 250_000,
            max_bytes: ByteSize::mb(64),
            on_limit: OnLimit::Error,
            timeout: Duration::from_secs(15),
            transaction_timeout: Duration::from_secs(60),
            idle_in_transaction: Duration::from_secs(15),
            queries_per_minute: QUERIES_PER_MINUTE,
            max_connections: 20,
            audit_bytes_per_minute: audit_allowance(QUERIES_PER_MINUTE),
            mcp: McpLimits::default(),
            plan: PlanLimits::default(),
            lake: LakeTerms::default(),
            budget: None,
            login: None,
            writer: None,
            writes: None,
            settings: BTreeMap::new(),
        }
    }
}

/// Grows with the rate, so that an agent with ordinary statements meets its query limit first.
pub(crate) fn audit_allowance(queries_per_minute: NonZeroU32) -> ByteSize {
    ByteSize::kb(16 * u64::from(queries_per_minute.get())).max(ByteSize::mb(16))
}
