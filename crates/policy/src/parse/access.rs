//! The sections about who reads what: `[databases.*]`, `[policies.*]` and `[agents.*]`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;

use super::lake;
use super::node::{Node, Result, Table};
use super::writes::{writer, writes};
use crate::policy::audit_allowance;
use crate::{
    Agent, Amended, Budget, Config, Database, InventoryFile, Lake, McpLimits, Mode, Names, OnLimit,
    PlanLimits, Policy, Secret,
};

const DATABASE_KEYS: &[&str] = &[
    "description",
    "primary",
    "replicas",
    "watchdog",
    "pool_size",
    "max_replica_lag",
    "primary_fallback",
    "queries",
    "semantic_model",
    "password",
    "inventory",
    "connection_limit",
    "tenants",
    "writer",
    "clone",
];

pub(crate) const MODES: &[(&str, Mode)] = &[("enforce", Mode::Enforce), ("observe", Mode::Observe)];

const POLICY_KEYS: &[&str] = &[
    "mode",
    "databases",
    "schemas",
    "deny_tables",
    "allow_functions",
    "allow_views",
    "sql",
    "queries",
    "copy_out",
    "max_rows",
    "max_catalog_rows",
    "max_bytes",
    "on_limit",
    "timeout",
    "transaction_timeout",
    "idle_in_transaction",
    "queries_per_minute",
    "max_connections",
    "audit_bytes_per_minute",
    "mcp",
    "budget",
    "login",
    "settings",
    "plan",
    "lake",
    "writes",
    "writer",
];

const AGENT_KEYS: &[&str] =
    &["policy", "password", "token", "login", "writer", "settings", "tenant"];

pub(super) enum Declared {
    Postgres(Box<Database>),
    Lake(Box<Lake>),
}

impl Config {
    pub(super) fn declare(&mut self, name: String, declared: Declared) {
        match declared {
            Declared::Postgres(database) => drop(self.databases.insert(name, *database)),
            Declared::Lake(lake) => drop(self.lakes.insert(name, *lake)),
        }
    }
}

pub(super) fn database(node: &Node) -> Result<Declared> {
    let table = node.table(&[DATABASE_KEYS, lake::KEYS].concat())?;
    let first = |keys: &[&str]| {
        let mut own = keys.iter().filter(|key| !["description", "semantic_model"].contains(key));
        own.find_map(|key| table.get(key))
    };
    match (table.get("lake"), first(DATABASE_KEYS), first(lake::KEYS)) {
        (Some(_), Some(other), _) => Err(other.error("does not go with `lake`")),
        (Some(node), ..) => Ok(Declared::Lake(lake::lake(&table, node)?.into())),
        (None, _, Some(other)) => Err(other.error("goes only with `lake`")),
        (None, ..) => Ok(Declared::Postgres(postgres(&table)?.into())),
    }
}

fn postgres(table: &Table) -> Result<Database> {
    let description = table.optional("description", Node::any_text)?.map(str::to_owned);
    let password = table.optional("password", Node::upstream_password)?;
    let dsn = |node: &Node| {
        let (dsn, password) = (node.dsn()?, password.clone());
        Ok(match password {
            Some(_) => {
                Secret::Amended(Box::new(Amended { dsn, database: None, user: None, password }))
            }
            None => dsn,
        })
    };
    let tenancy = table.optional("tenants", super::tenancy::tenancy)?;
    if let Some(node) = table.get("watchdog").filter(|_| tenancy.is_some()) {
        return Err(
            node.error("does not go with `tenants`: each tenant's role cancels its own statements")
        );
    }
    if let Some(node) =
        table.get("password").filter(|_| tenancy.as_ref().is_some_and(|it| it.key.is_some()))
    {
        return Err(node.error("does not go with `tenants.key`"));
    }
    let default = Database::new(table.required("primary", dsn)?);
    Ok(Database {
        description,
        replicas: table.or("replicas", Vec::new(), |list| list.list(dsn))?,
        clone: table.optional("clone", Node::dsn)?,
        writer: table.optional("writer", writer)?,
        tenancy,
        inventory: (table.optional("inventory", Node::path)?)
            .map(|path| InventoryFile { path, listed: Arc::default() }),
        connection_limit: table.optional("connection_limit", Node::pool_size)?,
        queries: table.or("queries", BTreeMap::new(), super::vetted::queries)?,
        semantic_model: table.optional("semantic_model", Node::model_file)?,
        watchdog: table.optional("watchdog", Node::login)?,
        pool_size: table.or("pool_size", default.pool_size, Node::pool_size)?,
        max_replica_lag: table.or("max_replica_lag", default.max_replica_lag, Node::timeout)?,
        primary_fallback: table.or("primary_fallback", default.primary_fallback, Node::boolean)?,
        ..default
    })
}

/// `base` with the `mode` that stands at the top of the file.
pub(super) fn with_mode(root: &Table, base: &Policy) -> Result<Policy> {
    Ok(Policy { mode: root.or("mode", base.mode, |node| node.choice(MODES))?, ..base.clone() })
}

/// `databases` is `None` if any name may be served.
pub(super) fn policy(
    name: &str,
    node: &Node,
    default: &Policy,
    databases: Option<&[&str]>,
) -> Result<Policy> {
    let table = node.table(POLICY_KEYS)?;
    if let Some(node) = table.get("writes")
        && !table.or("sql", default.sql, Node::boolean)?
    {
        return Err(node.error("does not go with `sql = false`: a proposal is SQL"));
    }
    let database = |item: &Node| match databases {
        Some(defined) => item.reference("database", defined),
        None => item.startup_name(item.text()?),
    };
    let any_database = default.any_database && table.get("databases").is_none();
    let names = |key| table.or(key, Vec::new(), |list| list.list(Node::name)).map(Names::from_iter);
    let on_limit = [("error", OnLimit::Error), ("truncate", OnLimit::Truncate)];
    let rate = table.or("queries_per_minute", default.queries_per_minute, Node::rate)?;
    Ok(Policy {
        name: name.to_owned(),
        mode: table.or("mode", default.mode, |node| node.choice(MODES))?,
        any_database,
        databases: match any_database {
            true => Vec::new(),
            false => table.required("databases", |list| list.list(database))?,
        },
        schemas: table.optional("schemas", |list| list.list(Node::schema))?,
        deny_tables: names("deny_tables")?,
        allow_functions: names("allow_functions")?,
        allow_views: names("allow_views")?,
        sql: table.or("sql", default.sql, Node::boolean)?,
        queries: table.optional("queries", |list| list.list(|it| it.text().map(str::to_owned)))?,
        copy_out: table.or("copy_out", default.copy_out, Node::boolean)?,
        max_rows: table.or("max_rows", default.max_rows, Node::rows)?,
        max_catalog_rows: table.or("max_catalog_rows", default.max_catalog_rows, Node::rows)?,
        max_bytes: table.or("max_bytes", default.max_bytes, Node::size)?,
        on_limit: table.or("on_limit", default.on_limit, |node| node.choice(&on_limit))?,
        timeout: table.or("timeout", default.timeout, Node::timeout)?,
        transaction_timeout: table.or(
            "transaction_timeout",
            default.transaction_timeout,
            Node::timeout,
        )?,
        idle_in_transaction: table.or(
            "idle_in_transaction",
            default.idle_in_transaction,
            Node::timeout,
        )?,
        queries_per_minute: rate,
        budget: table.optional("budget", budget)?,
        writes: table.optional("writes", writes)?,
        login: table.optional("login", Node::login)?,
        writer: table.optional("writer", writer)?,
        settings: settings(&table)?,
        mcp: table.or("mcp", default.mcp, |node| mcp_limits(node, default.mcp))?,
        plan: table.or("plan", default.plan, |node| plan_limits(node, default.plan))?,
        lake: table.or("lake", default.lake.clone(), lake::terms)?,
        max_connections: table.or("max_connections", default.max_connections, Node::connections)?,
        audit_bytes_per_minute: table.or(
            "audit_bytes_per_minute",
            audit_allowance(rate),
            Node::size,
        )?,
    })
}

fn mcp_limits(node: &Node, default: McpLimits) -> Result<McpLimits> {
    let table = node.table(&["max_rows", "max_bytes", "max_cell_chars", "queries_per_minute"])?;
    let characters =
        |node: &Node| node.rows().map(|count| usize::try_from(count).unwrap_or(usize::MAX));
    Ok(McpLimits {
        max_rows: table.or("max_rows", default.max_rows, Node::rows)?,
        max_bytes: table.or("max_bytes", default.max_bytes, Node::size)?,
        max_cell_chars: table.or("max_cell_chars", default.max_cell_chars, characters)?,
        queries_per_minute: table.or(
            "queries_per_minute",
            default.queries_per_minute,
            Node::rate,
        )?,
    })
}

fn plan_limits(node: &Node, default: PlanLimits) -> Result<PlanLimits> {
    let table = node.table(&["enabled", "large_table", "max_cost", "probation"])?;
    Ok(PlanLimits {
        is_enabled: table.or("enabled", default.is_enabled, Node::boolean)?,
        large_table: table.or("large_table", default.large_table, Node::size)?,
        max_cost: table.optional("max_cost", Node::rows)?,
        probation: table.or("probation", default.probation, Node::timeout)?,
    })
}

fn budget(node: &Node) -> Result<Budget> {
    let table = node.table(&["window", "time", "rows", "bytes"])?;
    let rows = table.optional("rows", Node::rows)?;
    let budget = Budget {
        window: table.or("window", Duration::from_hours(1), |node| node.duration(366))?,
        time: table.optional("time", |node| node.duration(36_525))?,
        rows,
        // Or `string_agg` would pack a whole table into a few rows.
        bytes: table.optional("bytes", Node::size)?.or(rows.map(ByteSize::kb)),
    };
    match (budget.time, budget.bytes) {
        (None, None) => Err(node.error("set at least one of `time`, `rows` and `bytes`")),
        _ => Ok(budget),
    }
}

type Policies = BTreeMap<String, Arc<Policy>>;

pub(super) fn agent(node: &Node, policies: &Policies) -> Result<Agent> {
    let table = node.table(AGENT_KEYS)?;
    let settings = settings(&table)?;
    let policy = table.required("policy", |name| match policies.get(name.text()?) {
        Some(policy) => Ok(policy),
        None => Err(name.undefined("policy", &Vec::from_iter(policies.keys().map(String::as_str)))),
    })?;
    if let Some(name) = settings.keys().find(|name| policy.settings.contains_key(*name)) {
        return Err(table.missing("settings", &format!("its policy sets {name} already")));
    }
    Ok(Agent {
        policy: policy.name.clone(),
        tenant: table.optional("tenant", Node::tenant)?,
        password: table.optional("password", Node::secret)?,
        token: table.optional("token", Node::secret)?,
        login: table.optional("login", Node::login)?,
        writer: table.optional("writer", writer)?,
        settings,
        ..Agent::default()
    })
}

/// Outside a PgBouncer lane, nothing else could prove who an agent is.
pub(super) fn agent_with_credentials(node: &Node, policies: &Policies) -> Result<Agent> {
    let agent = agent(node, policies)?;
    if agent.password.is_none() && agent.token.is_none() {
        let table = node.table(AGENT_KEYS)?;
        return Err(table.missing("password", "an agent needs a `password` or a `token`"));
    }
    Ok(agent)
}

fn settings(table: &Table) -> Result<BTreeMap<String, String>> {
    let mut settings = BTreeMap::new();
    table.optional("settings", |node| collect_settings(node, "", &mut settings))?;
    Ok(settings)
}

/// TOML reads an unquoted `app.tenant` as nested tables, so those are joined again.
fn collect_settings(
    node: &Node,
    prefix: &str,
    settings: &mut BTreeMap<String, String>,
) -> Result<()> {
    for (key, node) in node.entries()? {
        let name = format!("{prefix}{}", key.to_ascii_lowercase());
        let is_word = |part: &str| {
            part.starts_with(|c: char| c.is_alphabetic() || c == '_')
                && part.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '$')
        };
        if !name.split('.').all(is_word) {
            return Err(node.error("not a valid name for a setting"));
        }
        if node.value.is_table() {
            collect_settings(&node, &format!("{name}."), settings)?;
            continue;
        }
        let value = node.scalar()?;
        if settings.insert(name, value).is_some() {
            return Err(node.error("is set twice; the names of settings ignore letter case"));
        }
    }
    Ok(())
}
