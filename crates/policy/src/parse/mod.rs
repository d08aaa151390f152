//! From a config file's text to a checked [`Config`].
//!
//! The document is walked by hand, as serde's messages quote values and know no key path.

mod access;
mod error;
mod identity;
mod inventory;
mod lake;
mod node;
mod process;
mod refine;
mod tenancy;
mod values;
mod vetted;
mod writes;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use toml::de::{DeTable, DeValue};

use crate::config::STATE_DIR;
use crate::{Audit, CONSOLE_DATABASE, Config, Console, Listen, Log, Policy};
pub(crate) use access::MODES;
pub(crate) use error::suggestion;
pub use error::{ConfigError, nearest};
use node::{DsnCheck, Node, Result, Source, Table};
pub use values::parse_duration;
pub(crate) use values::socket_address;

/// What this parser reads, for editors. `tests/release/schema.rs` holds the two together.
pub const JSON_SCHEMA: &str = include_str!("schema.json");

const ROOT_KEYS: &[&str] = &[
    "state_dir",
    "state_store",
    "state_store_grace",
    "mode",
    "listen",
    "log",
    "audit",
    "console",
    "databases",
    "policies",
    "agents",
    "issuers",
    "operators",
    "review",
];

impl Config {
    /// Relative paths resolve against the folder of `file`.
    pub fn parse(text: &str, file: &Path) -> Result<Self> {
        Self::parse_with(text, file, &|_| Ok(()))
    }

    /// Also reports, with its line, what `check_dsn` finds wrong with a DSN written in the file.
    pub fn parse_with(text: &str, file: &Path, check_dsn: DsnCheck) -> Result<Self> {
        with_root(text, file, check_dsn, config)
    }
}

fn with_root<T>(
    text: &str,
    file: &Path,
    check_dsn: DsnCheck,
    read: impl FnOnce(&Node) -> Result<T>,
) -> Result<T> {
    let source = Source::new(text, file, check_dsn);
    let (document, errors) = DeTable::parse_recoverable(text);
    let document = DeValue::Table(document.into_inner());
    let root = Node::root(&source, &document);
    match errors.iter().min_by_key(|error| error.span().map(|span| span.start)) {
        Some(error) => Err(syntax_error(&root, text, error)),
        None => read(&root),
    }
}

/// Names the key only if it starts on the same line, and ends before the fault: what follows
/// a fault may be a piece of a secret that was taken for a key.
fn syntax_error(root: &Node, text: &str, error: &toml::de::Error) -> ConfigError {
    let span = error.span().unwrap_or_default();
    let line = text.lines().nth(root.source.line(span.start) - 1).unwrap_or_default();
    let hint = match line.contains(['\u{a0}', '“', '”', '‘', '’']) {
        true => "; the line has a no-break space or a curly quote",
        false => "",
    };
    let message = format!("not valid TOML: {}{hint}", error.message());
    let fault = root.source.error(span.start, "", message);
    let key = match root.value_before(span.start) {
        _ if error.message() == "duplicate key" => {
            text.get(span).map(|key| key.escape_debug().to_string())
        }
        Some((start, key)) if root.source.line(start) == fault.line => Some(key),
        _ => None,
    };
    ConfigError { key: key.unwrap_or_default(), ..fault }
}

fn config(root: &Node) -> Result<Config> {
    let table = root.table(ROOT_KEYS)?;
    let state_dir =
        table.or("state_dir", root.source.file.with_file_name(STATE_DIR), Node::path)?;
    let listen = table.or("listen", Listen::default(), process::listen)?;
    let log = table.or("log", Log::default(), process::log)?;
    let audit = table.or("audit", Audit::default(), process::audit)?;

    let databases = section(&table, "databases", |_, node| access::database(node))?;
    let names: Vec<_> = databases.keys().map(String::as_str).collect();
    let base = access::with_mode(&table, &Policy::default())?;
    let policies = section(&table, "policies", |name, node| {
        access::policy(name, node, &base, Some(&names)).map(Arc::new)
    })?;
    let agents =
        section(&table, "agents", |_, node| access::agent_with_credentials(node, &policies))?;
    let names: Vec<_> = agents.keys().map(String::as_str).collect();
    let console = table.or("console", Console::default(), |node| process::console(node, &names))?;
    if databases.is_empty() {
        return Err(table.missing("databases", "add a [databases.NAME] section with a `primary`"));
    }

    let mut config =
        Config { state_dir, listen, log, audit, policies, agents, console, ..Config::default() };
    databases.into_iter().for_each(|(name, declared)| config.declare(name, declared));
    config.read_state_store(&table)?;
    config.check_tenants(&table)?;
    config.read_identities(&table)?;
    Ok(Config {
        warnings: [root.source.warnings.take(), config.write_warnings()].concat(),
        ..config
    })
}

fn section<T>(
    root: &Table,
    key: &str,
    read: impl Fn(&str, &Node) -> Result<T>,
) -> Result<BTreeMap<String, T>> {
    let entries = root.or(key, Vec::new(), Node::entries)?;
    let entry = |(name, node): &(&str, Node)| {
        if !node.value.is_table() {
            return Err(node.expected(&format!("a section such as [{key}.NAME]")));
        }
        if key == "databases" && *name == CONSOLE_DATABASE {
            return Err(node.error("this name is reserved for the admin console"));
        }
        Ok((node.startup_name(name)?, read(name, node)?))
    };
    entries.iter().map(entry).collect()
}
