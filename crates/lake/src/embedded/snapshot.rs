//! A table at one moment: its files, and the columns that they have between them.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::Statistics;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::scalar::ScalarValue;
use futures_util::{StreamExt, TryStreamExt, stream};
use pgleash_policy::Scope;
use pgleash_query::Column;
use pgleash_query::lake::{Fault, Kind, Listed};

use super::layout::{Layout, Stored};
use super::listing::{AT_ONCE, Found, Look, look};
use super::storage::{Object, name_of};
use super::types::data_type;
use super::{Catalog, partition};

/// Only what the scope shows is in it, so no plan can name a hidden column or another's file.
pub(super) struct Snapshot {
    pub listed: Arc<Listed>,
    pub schema: TableSchema,
    pub files: Vec<Arc<File>>,
    /// Those that have turned out not to be Parquet.
    strays: Vec<Object>,
}

pub(super) struct File {
    pub found: Found,
    /// Its columns and its number of rows. A fault counts only for a query that needs the file.
    pub outline: Outline,
    /// One for each of the table's partition columns.
    pub values: Vec<ScalarValue>,
    pub statistics: OnceLock<Option<Arc<Statistics>>>,
}

type Outline = Result<(Arc<Layout>, u64), Fault>;

impl Snapshot {
    pub fn broken(name: &str, scope: &Scope, fault: Fault) -> Self {
        let listed = Listed { fault: Some(fault), ..Listed::new(name, &[], scope) }.into();
        let schema = TableSchema::builder(Schema::empty().into()).build();
        Self { listed, schema, files: Vec::new(), strays: Vec::new() }
    }

    /// `None` if it has no Parquet file. Only the files that `old` lacks are read.
    pub async fn of(
        catalog: &Catalog,
        (name, scope): (&str, &Scope),
        mut found: Vec<Found>,
        old: Option<Arc<Self>>,
    ) -> Result<Option<Arc<Self>>, Fault> {
        let known_strays: HashSet<_> = old.iter().flat_map(|old| &old.strays).collect();
        let strays = found.extract_if(.., |it| known_strays.contains(&it.object));
        let mut strays: Vec<_> = strays.map(|it| it.object).collect();
        let files = || old.iter().flat_map(|old| &old.files);
        if !found.is_empty() && files().map(|file| &file.found).eq(&found) {
            return Ok(old);
        }
        let known: HashMap<_, _> =
            files().map(|file| (&file.found.object, &file.outline)).collect();
        let read = |found: Found| {
            let known = known.get(&found.object).map(|it| (*it).clone());
            async move {
                let outline =
                    if known.is_some() { known } else { outline(catalog, &found.object).await? };
                Ok::<_, Fault>((found, outline))
            }
        };
        let mut outlines = stream::iter(found).map(read).buffered(AT_ONCE);
        let (mut files, mut layouts) = (Vec::new(), HashSet::new());
        while let Some((found, outline)) = outlines.try_next().await? {
            let Some(mut outline) = outline else {
                strays.push(found.object);
                continue;
            };
            // Thousands of files have a few layouts between them.
            if let Ok((layout, _)) = &mut outline {
                *layout = layouts.get(layout).unwrap_or(layout).clone();
                layouts.insert(layout.clone());
            }
            files.push(File { found, outline, values: Vec::new(), statistics: OnceLock::new() });
        }
        (!files.is_empty())
            .then(|| Self::assemble(name, scope, files, strays).map(Arc::new))
            .transpose()
    }

    fn assemble(
        name: &str,
        scope: &Scope,
        mut files: Vec<File>,
        strays: Vec<Object>,
    ) -> Result<Self, Fault> {
        let partitions = partition_columns(&files);
        let mut columns = stored_columns(&files);
        columns.retain(|(name, _)| !partitions.iter().any(|it| it.0 == *name));
        columns.extend(partitions.iter().cloned());
        let mut listed = Listed::new(name, &columns, scope);
        let (keys, stored): (Vec<_>, Vec<_>) = listed
            .table
            .columns
            .iter()
            .partition(|it| partitions.iter().any(|key| key.0 == it.name));
        for file in &mut files {
            let value =
                |key: &&Column| partition::value(&key.kind, file.partition(&key.name).flatten());
            let values = keys.iter().map(value).collect::<Result<_, _>>();
            file.values = values.map_err(|error| file.found.object.corrupt(error))?;
        }
        let fields = |columns: &[&Column]| {
            columns
                .iter()
                .map(|it| Arc::new(Field::new(&it.name, data_type(&it.kind), true)))
                .collect::<Vec<_>>()
        };
        let schema = TableSchema::builder(Schema::new(fields(&stored)).into());
        let schema = schema.with_table_partition_cols(fields(&keys)).build();
        listed.partitioned_by = keys.iter().map(|key| key.name.clone()).collect();
        listed.rows = Some(
            files.iter().flat_map(|it| &it.outline).fold(0u64, |sum, it| sum.saturating_add(it.1)),
        );
        let mut seen = HashSet::new();
        let check = |file: &File| {
            let (layout, _) = file.outline.clone()?;
            if seen.insert(Arc::as_ptr(&layout)) {
                layout.check(&stored).map_err(|cause| file.found.object.corrupt(cause))?;
            }
            file.check_partitions(&keys)
        };
        listed.fault = files.iter().try_for_each(check).err();
        Ok(Self {
            listed: listed.into(),
            schema,
            files: files.into_iter().map(Arc::new).collect(),
            strays,
        })
    }
}

impl File {
    /// The values of a partition column that only the file itself has would be taken for NULL.
    pub fn check_partitions(&self, keys: &[&Column]) -> Result<(), Fault> {
        let is_stored =
            |name: &str| self.outline.iter().any(|it| it.0.schema.index_of(name).is_ok());
        match keys.iter().find(|key| self.partition(&key.name).is_none() && is_stored(&key.name)) {
            Some(Column { name, .. }) => Err(self
                .found
                .object
                .corrupt(format!("it is in no folder {name}=..., as other files are"))),
            None => Ok(()),
        }
    }

    /// `None` if its path does not name the column.
    pub fn partition(&self, column: &str) -> Option<Option<&str>> {
        self.found.partitions.iter().find(|(key, _)| key == column).map(|(_, it)| it.as_deref())
    }
}

/// `None` for a stray file.
async fn outline(catalog: &Catalog, object: &Object) -> Result<Option<Outline>, Fault> {
    let read = async {
        if look(name_of(&object.path)) == Look::Doubtful {
            let start = 0..object.size.min(4);
            if catalog.storage.read(object, &[start]).await? != [&b"PAR1"[..]] {
                return Ok(None);
            }
        }
        let footer = catalog.footer(object).await?;
        let layout = Layout::of(&footer).map_err(|it| object.corrupt(it))?;
        Ok(Some((Arc::new(layout), footer.file_metadata().num_rows().max(0) as u64)))
    };
    match read.await {
        Err(fault @ Fault::Corrupt { .. }) => Ok(Some(Err(fault))),
        read => read.map(|outline| outline.map(Ok)),
    }
}

/// Where two files cannot agree on a type, the first one's stands. The scan finds the other.
fn stored_columns(files: &[File]) -> Vec<(String, Option<Kind>)> {
    let (mut columns, mut places, mut seen) =
        (Vec::<(&Stored, Option<Kind>)>::new(), HashMap::new(), HashSet::new());
    let layouts = files.iter().flat_map(|file| &file.outline).map(|(layout, _)| layout);
    for own in layouts.filter(|it| seen.insert(Arc::as_ptr(it))).flat_map(|it| &it.columns) {
        let at = *places.entry(&own.name).or_insert(columns.len());
        match (columns.get_mut(at), &own.kind) {
            (None, _) => columns.push((own, own.kind.clone())),
            _ if own.is_vacant => {}
            (Some(column), _) if column.0.is_vacant => *column = (own, own.kind.clone()),
            (Some((_, Some(known))), Some(kind)) => {
                *known = known.merged(kind).unwrap_or(known.clone())
            }
            _ => {}
        }
    }
    columns.into_iter().map(|(first, kind)| (first.name.clone(), kind)).collect()
}

fn partition_columns(files: &[File]) -> Vec<(String, Option<Kind>)> {
    let mut seen = HashSet::new();
    let keys = files.iter().flat_map(|file| &file.found.partitions).map(|(key, _)| key);
    let column = |key: &String| {
        let values = files.iter().filter_map(|file| file.partition(key)?);
        (key.clone(), Some(partition::kind_of(values)))
    };
    keys.filter(|key| seen.insert(*key)).map(column).collect()
}
