//! The sections about the process itself: `[listen]`, `[log]`, `[audit]` and `[console]`.

use std::time::Duration;

use super::node::{Node, Result, Table};
use crate::{
    Audit, Config, Console, DEFAULT_HTTP, DEFAULT_POSTGRES, Listen, Log, LogFormat, Tls, UnixSocket,
};

pub(super) fn listen(node: &Node) -> Result<Listen> {
    let keys = ["postgres", "unix", "http", "allowed_hosts", "allowed_origins", "tls", "plaintext"];
    let table = node.table(&keys)?;
    let default = Listen::default();
    let tls = table.optional("tls", tls)?;
    let plaintext = table.or("plaintext", default.plaintext, Node::boolean)?;
    let address = |node: &Node| {
        let address = node.address()?;
        if !address.ip().to_canonical().is_loopback() && tls.is_none() && !plaintext {
            return Err(node.error(
                "off loopback, a listener needs `tls = { cert = \"...\", key = \"...\" }` or `plaintext = true`",
            ));
        }
        Ok(address)
    };
    let postgres = table.or("postgres", DEFAULT_POSTGRES, address)?;
    let http = table.or("http", DEFAULT_HTTP, address)?;
    let unix = table.optional("unix", |node| unix_socket(node, postgres.port()))?;
    match table.get("http").or(table.get("postgres")) {
        Some(node) if postgres == http && http.port() != 0 => {
            Err(node.error("the two listeners need different ports"))
        }
        _ => Ok(Listen {
            postgres: vec![postgres],
            unix,
            http: Some(http),
            allowed_hosts: table.or("allowed_hosts", Vec::new(), |list| list.list(host))?,
            allowed_origins: table.or("allowed_origins", Vec::new(), |list| list.list(origin))?,
            tls,
            plaintext,
            ..default
        }),
    }
}

fn host(node: &Node) -> Result<String> {
    let name = node.text()?.trim_end_matches('.').to_ascii_lowercase();
    match name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte)) {
        true => Ok(name),
        false => Err(node.error("expected a host name alone, such as \"pgleash.example.com\"")),
    }
}

fn origin(node: &Node) -> Result<String> {
    let text = node.text()?.trim_end_matches('/').to_ascii_lowercase();
    match text.split_once("://").filter(|(_, place)| !place.contains(['/', '*', ' '])) {
        Some(("https", _)) => Ok(text.trim_end_matches(":443").to_owned()),
        Some(("http", _)) => Ok(text.trim_end_matches(":80").to_owned()),
        Some(_) => Ok(text),
        None => Err(node.error("expected an origin, such as \"https://app.example.com\"")),
    }
}

fn unix_socket(node: &Node, port: u16) -> Result<UnixSocket> {
    let table = node.table(&["dir", "mode", "group"])?;
    let default = UnixSocket::new(table.required("dir", Node::path)?, port);
    let mode = |node: &Node| {
        let mode = u32::from_str_radix(node.text()?, 8).ok().filter(|mode| *mode <= 0o777);
        mode.ok_or_else(|| node.error("expected permissions in octal, such as \"0770\""))
    };
    Ok(UnixSocket {
        mode: table.or("mode", default.mode, mode)?,
        group: table.optional("group", Node::text)?.map(str::to_owned),
        ..default
    })
}

pub(super) fn console(node: &Node, agents: &[&str]) -> Result<Console> {
    let table = node.table(&["admin_users", "stats_users"])?;
    let users =
        |key| table.or(key, Vec::new(), |list| list.list(|it| it.reference("agent", agents)));
    Ok(Console {
        admin_users: users("admin_users")?,
        stats_users: users("stats_users")?,
        ..Console::default()
    })
}

fn tls(node: &Node) -> Result<Tls> {
    let table = node.table(&["cert", "key"])?;
    Ok(Tls { cert: table.required("cert", Node::path)?, key: table.required("key", Node::path)? })
}

pub(super) fn log(node: &Node) -> Result<Log> {
    let table = node.table(&["format", "level"])?;
    let default = Log::default();
    let formats = [("text", LogFormat::Text), ("json", LogFormat::Json)];
    let levels = ["off", "error", "warn", "info", "debug", "trace"].map(|level| (level, level));
    Ok(Log {
        format: table.or("format", default.format, |format| format.choice(&formats))?,
        level: table.or("level", default.level, |level| Ok(level.choice(&levels)?.to_owned()))?,
        ..default
    })
}

impl Config {
    pub(super) fn read_state_store(&mut self, root: &Table) -> Result<()> {
        self.state_store = root.optional("state_store", Node::dsn)?;
        self.state_store_grace = root.or("state_store_grace", self.state_store_grace, |node| {
            let grace = node.duration(366)?;
            // A store that is up is read five times a second.
            match grace >= Duration::from_secs(1) {
                true => Ok(grace),
                false => Err(node.error("it must be at least 1s")),
            }
        })?;
        Ok(())
    }
}

pub(super) fn audit(node: &Node) -> Result<Audit> {
    let table = node.table(&["rotate_at", "retention", "stdout"])?;
    Ok(Audit {
        rotate_at: table.or("rotate_at", Audit::default().rotate_at, Node::size)?,
        retention: table.optional("retention", |retention| retention.duration(36_525))?,
        stdout: table.or("stdout", false, Node::boolean)?,
    })
}
