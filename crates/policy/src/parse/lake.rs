//! A database with `lake`, and a policy's `lake`.

use std::time::Duration;

use super::node::{Node, Result, Table};
use crate::lake::is_folder_name;
use crate::{Bucket, Lake, LakeTerms, Location, Trino, is_private_url};

const LOCAL_REFRESH: Duration = Duration::from_secs(1);
const REMOTE_REFRESH: Duration = Duration::from_secs(10);

/// The keys that only a lake has.
pub(super) const KEYS: &[&str] = &["lake", "s3", "trino", "refresh"];

pub(super) fn lake(table: &Table, node: &Node) -> Result<Lake> {
    let (scheme, rest) = node.text()?.split_once("://").unwrap_or_default();
    let scheme = scheme.to_ascii_lowercase();
    let location = match &*scheme {
        "" => Location::Folder(node.path()?),
        "s3" => Location::Bucket(bucket(table, node, rest)?),
        "trino" => Location::Trino(trino(table, node, rest)?),
        _ => {
            return Err(
                node.error("expected a folder, s3://BUCKET/PREFIX or trino://CATALOG/SCHEMA")
            );
        }
    };
    for key in ["s3", "trino"].into_iter().filter(|key| *key != scheme) {
        if let Some(node) = table.get(key) {
            return Err(node.error(format!("goes only with a `lake` that starts with {key}://")));
        }
    }
    let refresh = if scheme.is_empty() { LOCAL_REFRESH } else { REMOTE_REFRESH };
    Ok(Lake {
        description: table.optional("description", Node::any_text)?.map(str::to_owned),
        location,
        refresh: table.or("refresh", refresh, Node::timeout)?,
        semantic_model: table.optional("semantic_model", Node::model_file)?,
    })
}

fn folders(node: &Node, path: &str) -> Result<Vec<String>> {
    let folders = path.trim_matches('/').split_terminator('/');
    match folders.clone().all(|it| is_folder_name(it) && !it.contains('*')) {
        true => Ok(folders.map(str::to_owned).collect()),
        false => Err(node.error("expected plain names with / between them: no `..`, no `*`")),
    }
}

fn url(node: &Node) -> Result<String> {
    let url = node.text()?.trim().trim_end_matches('/');
    match (url.starts_with("http://") || url.starts_with("https://")) && !url.contains('@') {
        true => Ok(url.to_owned()),
        false => Err(node.error("expected an http:// or https:// URL with no user name in it")),
    }
}

fn bucket(table: &Table, node: &Node, path: &str) -> Result<Bucket> {
    let (name, prefix) = path.split_once('/').unwrap_or((path, ""));
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
        return Err(node.error("expected s3://BUCKET/PREFIX; a server goes in `s3.endpoint`"));
    }
    let bucket = Bucket { name: name.into(), prefix: folders(node, prefix)?, ..Bucket::default() };
    let Some(node) = table.get("s3") else { return Ok(bucket) };
    let table = node.table(&["endpoint", "region", "access_key_id", "secret_access_key"])?;
    let id = table.optional("access_key_id", Node::secret)?;
    let secret = table.optional("secret_access_key", Node::secret)?;
    if id.is_some() != secret.is_some() {
        return Err(node.error("set both `access_key_id` and `secret_access_key`, or neither"));
    }
    Ok(Bucket {
        endpoint: table.optional("endpoint", url)?,
        region: table.optional("region", Node::text)?.map(str::to_owned),
        key: id.zip(secret),
        ..bucket
    })
}

fn trino(table: &Table, node: &Node, path: &str) -> Result<Trino> {
    let names = <[String; 2]>::try_from(folders(node, &path.to_lowercase())?).ok();
    let Some([catalog, schema]) = names.filter(|_| !path.contains([':', '@'])) else {
        return Err(node.error("expected trino://CATALOG/SCHEMA; the server goes in `trino.url`"));
    };
    table.required("trino", |node| {
        let table = node.table(&["url", "user", "password", "token", "ca"])?;
        let trino = Trino {
            url: table.required("url", url)?,
            catalog,
            schema,
            user: table.or("user", "pgleash".into(), |it| it.startup_name(it.text()?))?,
            password: table.optional("password", Node::secret)?,
            token: table.optional("token", Node::secret)?,
            ca: table.optional("ca", Node::path)?,
        };
        match (&trino.password, &trino.token) {
            (Some(_), Some(_)) => Err(node.error("set `password` or `token`, not both")),
            (Some(_), _) | (_, Some(_)) if !is_private_url(&trino.url) => {
                Err(node.error("a password or token needs an https:// `url`"))
            }
            _ => Ok(trino),
        }
    })
}

pub(super) fn terms(node: &Node) -> Result<LakeTerms> {
    let table = node.table(&[
        "prefix",
        "partition",
        "shared_tables",
        "hide_columns",
        "max_scan_bytes",
        "max_memory",
    ])?;
    let partition = |node: &Node| {
        let entries = node.entries()?.into_iter();
        entries.map(|(key, value)| Ok((key.to_owned(), value.scalar()?))).collect()
    };
    let column = |node: &Node| {
        let fault = "expected `column` or `table.column`, with a name that SQL would quote in \
            double quotes; there are no patterns, and a field is hidden with its whole column";
        let text = node.text()?;
        text.parse().map_err(|_| node.error(format!("{text:?}: {fault}")))
    };
    let default = LakeTerms::default();
    Ok(LakeTerms {
        prefix: table.or("prefix", default.prefix, |node| folders(node, node.text()?))?,
        partition: table.or("partition", default.partition, partition)?,
        shared_tables: table
            .or("shared_tables", Vec::new(), |list| list.list(|it| it.text().map(str::to_owned)))?,
        hide_columns: table.or("hide_columns", Vec::new(), |list| list.list(column))?,
        max_scan_bytes: table.or("max_scan_bytes", default.max_scan_bytes, Node::size)?,
        max_memory: table.or("max_memory", default.max_memory, Node::size)?,
    })
}
