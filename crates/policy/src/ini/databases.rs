//! The `[databases]` section.

use std::collections::BTreeMap;

use super::entry::{Entry, Pairs, Result};
use super::reader::Reader;
use super::settings::Settings;
use super::{pooling, tls};
use crate::spelling::dsn_pair;
use crate::{
    Agent, AuthQuery, CONSOLE_DATABASE, Config, Database, FallbackDatabase, Pooling, Secret,
    SocketOptions,
};

const FALLBACK: &str = "*";

const KEYS: &[&str] = &[
    "dbname",
    "host",
    "port",
    "user",
    "password",
    "auth_user",
    "auth_dbname",
    "auth_query",
    "client_encoding",
    "datestyle",
    "timezone",
    "application_name",
    "pool_size",
    "min_pool_size",
    "reserve_pool",
    "reserve_pool_size",
    "query_wait_timeout",
    "max_db_connections",
    "max_db_client_connections",
    "server_lifetime",
    "load_balance_hosts",
    "pool_mode",
    "connect_query",
];

/// As Postgres spells them.
const PARAMETERS: [&str; 4] = ["client_encoding", "DateStyle", "TimeZone", "application_name"];

/// What all databases have in common.
struct Shared<'a> {
    settings: &'a Settings,
    reader: &'a Reader<'a>,
    agents: &'a BTreeMap<String, Agent>,
    pool_size: u32,
    pooling: Pooling,
    transport: Vec<(&'static str, String)>,
}

/// Needs the config's agents, whose passwords serve a `user` that has none.
pub(super) fn add(
    config: &mut Config,
    lines: &BTreeMap<String, Entry>,
    settings: &Settings,
    reader: &Reader,
) -> Result<()> {
    let shared = Shared {
        settings,
        reader,
        agents: &config.agents,
        pool_size: settings.get("default_pool_size").number()?,
        pooling: pooling::general(settings)?,
        transport: [tls::for_servers(settings, reader)?, keepalives(&config.listen.socket)]
            .concat(),
    };
    for (name, line) in lines {
        if name == CONSOLE_DATABASE {
            return Err(line.error("this name is reserved for the admin console"));
        }
        let pairs = line.pairs(KEYS)?;
        let database = shared.database(line, &pairs)?;
        if name == FALLBACK {
            let has_dbname = pairs.get("dbname").is_some();
            config.fallback_database = Some(FallbackDatabase { template: database, has_dbname });
        } else {
            config.databases.insert(name.clone(), database);
        }
    }
    Ok(())
}

/// `own` gives a database's value for a key, which goes before the general one.
pub(super) fn auth_query(
    settings: &Settings,
    own: impl Fn(&str) -> Option<String>,
) -> Option<AuthQuery> {
    let text = |key| own(key).or_else(|| settings.get(key).text());
    Some(AuthQuery {
        user: text("auth_user")?,
        sql: text("auth_query")?,
        database: text("auth_dbname"),
    })
}

impl Shared<'_> {
    fn database(&self, line: &Entry, pairs: &Pairs) -> Result<Database> {
        // These reach the log, and one that lacks its value takes the next pair, maybe the password.
        let mut shown = ["host", "dbname", "user"].into_iter().filter_map(|key| pairs.get(key));
        if let Some(entry) = shown.find(|entry| entry.value.starts_with("password=")) {
            return Err(entry.error("has no value"));
        }
        let dsn = self.dsn(&line.key, pairs);
        self.reader.surroundings.check_dsn(&dsn).map_err(|reason| line.error(reason))?;
        if let (None, Some(password)) = (pairs.get("user"), pairs.get("password")) {
            self.reader.warn(password, "has no effect without `user`");
        }
        let parameter = |name: &str| Some((name.to_owned(), pairs.text(&name.to_lowercase())?));
        Ok(Database {
            pool_size: pairs.read("pool_size", Entry::decimal)?.unwrap_or(self.pool_size),
            logs_in_as_client: pairs.get("user").is_none(),
            parameters: PARAMETERS.into_iter().filter_map(parameter).collect(),
            auth_query: auth_query(self.settings, |key| pairs.text(key)),
            pooling: pooling::of_database(pairs, &self.pooling)?,
            own_keys: pairs.keys(),
            ..Database::new(Secret::Literal(dsn.into()))
        })
    }

    fn dsn(&self, name: &str, pairs: &Pairs) -> String {
        let user = pairs.text("user");
        let stored = |user| match self.agents.get(user)?.password.as_ref()? {
            Secret::Literal(password) => Some(password.expose().to_owned()),
            _ => None,
        };
        let own = [
            ("host", pairs.text("host").or_else(|| self.settings.get("unix_socket_dir").text())),
            ("port", pairs.text("port")),
            ("dbname", pairs.text("dbname").or((name != FALLBACK).then(|| name.to_owned()))),
            ("password", user.as_ref().and_then(|user| pairs.text("password").or(stored(user)))),
            // Each client's name takes its place. The system user would, but a container may have none.
            ("user", user.or_else(|| Some(CONSOLE_DATABASE.to_owned()))),
        ];
        let own = own.iter().filter_map(|(key, value)| Some(dsn_pair(key, value.as_ref()?)));
        let transport = self.transport.iter().map(|(key, value)| dsn_pair(key, value));
        own.chain(transport).collect::<Vec<_>>().join(" ")
    }
}

/// In libpq's terms, where 0 is the system's default too.
fn keepalives(socket: &SocketOptions) -> Vec<(&'static str, String)> {
    vec![
        ("keepalives", u8::from(socket.keepalive).to_string()),
        ("keepalives_idle", socket.keepalive_idle.unwrap_or_default().as_secs().to_string()),
        (
            "keepalives_interval",
            socket.keepalive_interval.unwrap_or_default().as_secs().to_string(),
        ),
        ("keepalives_count", socket.keepalive_count.unwrap_or_default().to_string()),
        ("tcp_user_timeout", socket.user_timeout.unwrap_or_default().as_millis().to_string()),
    ]
}
