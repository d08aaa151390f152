//! Which files make up a table, within a scope.

use futures_util::{StreamExt, stream};
use pgleash_policy::Area;
use pgleash_query::lake::Fault;

use super::partition::{self, Pair};
use super::storage::{Object, Storage, name_of};

pub(super) const MAX_FILES: usize = 100_000;
pub(super) const LINK: &str = "it is a symbolic link, and those are not followed";
/// Of requests to a store.
pub(super) const AT_ONCE: usize = 16;

const PARQUET: [&str; 3] = ["parquet", "parq", "pq"];
/// Of a file that is being written, or of a copy, which would count its rows twice.
const TEMPORARY: [&str; 9] =
    ["tmp", "temp", "crc", "bak", "old", "part", "partial", "inprogress", "_copying_"];
const CODECS: [&str; 9] = ["lzo", "snappy", "gz", "gzip", "zst", "zstd", "br", "brotli", "lz4"];

/// What a file's name says of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Look {
    Parquet,
    /// Hive and Trino give their files no ending, and Spark some `.c000`. The first bytes decide.
    Doubtful,
    Stray,
}

pub(super) fn look(name: &str) -> Look {
    let lower = name.to_ascii_lowercase();
    let mut endings = lower.split('.').skip(1).collect::<Vec<_>>().into_iter().rev();
    match endings.find(|ending| !CODECS.contains(ending)) {
        _ if is_hidden(name) => Look::Stray,
        Some(ending) if PARQUET.contains(&ending) => Look::Parquet,
        Some(ending) if TEMPORARY.contains(&ending) => Look::Stray,
        _ => Look::Doubtful,
    }
}

/// Such as `_SUCCESS`, `_temporary` and `.part-0.crc`.
fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || name.starts_with('_') && !name.contains('=')
}

/// A table, as the folder above it shows it.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Root {
    Folder(String),
    File(Object),
    /// Such as `a/` and `a.parquet`, with their name.
    Several(String),
}

/// With their names.
pub(super) async fn roots(storage: &Storage, area: &Area) -> Result<Vec<(String, Root)>, Fault> {
    let mut children = storage.list(&area.prefix.join("/"), false).await?;
    children.folders.sort();
    children.objects.sort();
    let is_table = |it: &Object| match look(name_of(&it.path)) {
        Look::Doubtful => it.version.is_none() && !name_of(&it.path).contains('.'),
        look => look == Look::Parquet,
    };
    let folders = children.folders.into_iter().map(|path| (path.clone(), Root::Folder(path)));
    let files =
        children.objects.into_iter().filter(is_table).map(|it| (it.path.clone(), Root::File(it)));
    let mut roots = std::collections::BTreeMap::new();
    for (path, root) in folders.chain(files) {
        let mut name = name_of(&path);
        while look(name_of(&path)) == Look::Parquet
            && let Some((stem, ending)) = name.rsplit_once('.')
            && PARQUET.iter().chain(&CODECS).any(|it| it.eq_ignore_ascii_case(ending))
        {
            name = stem;
        }
        if !is_hidden(name) && !name.contains('=') {
            roots.entry(name.to_owned()).or_insert_with(Vec::new).push(root);
        }
    }
    let single = |(name, mut all): (String, Vec<Root>)| {
        let root = if all.len() == 1 { all.pop()? } else { Root::Several(name.clone()) };
        Some((name, root))
    };
    Ok(roots.into_iter().filter_map(single).collect())
}

/// A file that may hold rows, and the partitions that its path names.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Found {
    pub object: Object,
    pub partitions: Vec<Pair>,
}

/// In the order of their paths.
pub(super) async fn files(
    storage: &Storage,
    root: &Root,
    area: &Area,
) -> Result<Vec<Found>, Fault> {
    let table = match root {
        Root::Folder(path) => path,
        Root::File(_) | Root::Several(_) if !area.partition.is_empty() => return Ok(Vec::new()),
        Root::File(object) if object.version.is_none() => return Err(object.corrupt(LINK)),
        Root::File(object) => {
            return Ok(vec![Found { object: object.clone(), partitions: Vec::new() }]);
        }
        Root::Several(name) => {
            let message = format!("several files or folders of the lake give the name {name}");
            return Err(Fault::Query { code: "42P09", message });
        }
    };
    let below =
        |path: &str| path[table.len()..].split('/').skip(1).map(String::from).collect::<Vec<_>>();
    let (mut level, mut found, mut format) = (vec![table.clone()], Vec::new(), None);
    while !level.is_empty() {
        // Until the scope's partition is reached, only the folders that lead to it are listed.
        let list = |path: String| {
            let is_inside = partition::admits(area, &partition::pairs(&below(&path))) == Some(true);
            async move { storage.list(&path, is_inside).await }
        };
        let mut lists =
            stream::iter(std::mem::take(&mut level)).map(list).buffer_unordered(AT_ONCE);
        while let Some(children) = lists.next().await.transpose()? {
            for path in children.folders {
                let steps = below(&path);
                format = format.or_else(|| table_format(area, &steps));
                if !is_hidden(name_of(&path))
                    && partition::admits(area, &partition::pairs(&steps)) != Some(false)
                {
                    level.push(path);
                }
            }
            for object in children.objects {
                let steps = below(&object.path);
                format = format.or_else(|| table_format(area, &steps));
                if steps.iter().any(|it| is_hidden(it)) {
                    continue;
                } else if object.version.is_none()
                    && partition::admits(area, &partition::pairs(&steps)) != Some(false)
                {
                    // It may stand for any partitions below it.
                    return Err(object.corrupt(LINK));
                }
                let partitions = partition::pairs(&steps[..steps.len() - 1]);
                if object.version.is_some()
                    && look(name_of(&object.path)) != Look::Stray
                    && partition::admits(area, &partitions) == Some(true)
                {
                    found.push(Found { object, partitions });
                }
            }
            if found.len() + level.len() > MAX_FILES {
                return Err(too_many_files(table));
            }
        }
    }
    if let Some(format) = format.filter(|_| !found.is_empty()) {
        let message = format!(
            "{table} is a table of {format}, whose files hold deleted rows too; read it through Trino"
        );
        return Err(Fault::Query { code: "0A000", message });
    }
    found.sort_by(|a, b| a.object.cmp(&b.object));
    Ok(found)
}

/// One whose log says which of its files count.
fn table_format(area: &Area, steps: &[String]) -> Option<&'static str> {
    let has = |name: &str| steps.iter().any(|step| step == name);
    match steps {
        _ if partition::admits(area, &partition::pairs(steps)) == Some(false) => None,
        _ if has("_delta_log") => Some("Delta Lake"),
        _ if has(".hoodie") => Some("Hudi"),
        [.., folder, file] if folder == "metadata" && file.ends_with(".metadata.json") => {
            Some("Iceberg")
        }
        _ => None,
    }
}

pub(super) fn too_many_files(table: &str) -> Fault {
    let message =
        format!("{table} has over {MAX_FILES} files; compact it, or read it through Trino");
    Fault::Query { code: "54000", message }
}
