//! The tables of a Postgres database, copied to Parquet and shown by Trino, behind one proxy.

use pgleash_harness::{Config, Database, Http, Postgres, Proxy};

use crate::PGLEASH;
use crate::scene::{Folder, UNMETERED};
use crate::servers::{in_trino, trino_keys};

const COLUMNS: &str = "select c.relname, a.attname, format_type(a.atttypid, a.atttypmod)
    from pg_class c join pg_attribute a on a.attrelid = c.oid and a.attnum > 0
    where c.relnamespace = 'public'::regnamespace and c.relkind in ('r', 'm') order by 1, a.attnum";

pub struct Copies {
    pub postgres: Http,
    pub embedded: Http,
    pub trino: Http,
    _held: (Proxy, Folder, Database),
}

/// How a column gets from Postgres through CSV to Parquet, and from there to Trino.
struct Passage {
    exported: String,
    imported: String,
    stored: String,
    shown: String,
}

impl Passage {
    fn of(name: &str, type_name: &str) -> Passage {
        let name = format!("\"{name}\"");
        let own = |sql: &str| sql.replace('$', &name);
        let (exported, imported, stored, shown) = match type_name {
            "text[]" => ("to_json($)", "$::json::text[]", "array(varchar)", "$"),
            "bytea" => ("encode($, 'hex')", "unhex($)", "varbinary", "$"),
            "uuid" => ("$", "$::uuid", "varbinary", "cast($ as uuid)"),
            "timestamp with time zone" => {
                ("$", "$::timestamptz", "timestamp(6)", "with_timezone($, 'UTC')")
            }
            "timestamp without time zone" => ("$", "$::timestamp", "timestamp(6)", "$"),
            "text" | "jsonb" | "character varying(20)" => ("$", "$", "varchar", "$"),
            _ => ("$", &*format!("$::{type_name}"), &*type_name.replace("numeric", "decimal"), "$"),
        };
        let named = |sql: &str| format!("{} as {name}", own(sql));
        Passage {
            exported: named(exported),
            imported: named(imported),
            stored: format!("{name} {stored}"),
            shown: named(shown),
        }
    }
}

impl Copies {
    /// A table with the column `region` is partitioned by it. `model` is a semantic model for all three.
    pub async fn of(
        sql: &str,
        model: Option<&str>,
        adjust: impl FnOnce(Config) -> Config,
    ) -> Copies {
        let db = Postgres::shared().database_with("template template0 lc_collate 'C'").await;
        db.execute(&format!("set timezone = 'UTC'; {sql}")).await;
        db.execute(&format!("alter database {} set timezone = 'UTC'", db.name)).await;
        let (folder, schema) = (Folder::new(), &db.name);
        let (mut copies, mut statements) = (
            Vec::new(),
            format!("create schema hive.{schema}; create schema hive.{schema}_files;"),
        );
        for columns in db.execute(COLUMNS).await.rows().chunk_by(|a, b| a[0] == b[0]) {
            let (table, all) = (
                &columns[0][0],
                Vec::from_iter(columns.iter().map(|it| Passage::of(&it[1], &it[2]))),
            );
            let list =
                |part: fn(&Passage) -> &str| all.iter().map(part).collect::<Vec<_>>().join(", ");
            let csv = folder.join(&format!("{table}.csv"));
            let export = format!(
                "\\copy (select {} from {table}) to '{}' csv header",
                list(|it| &it.exported),
                csv.display()
            );
            assert!(db.owner.psql(&[&export]).code == Some(0));
            let read = "all_varchar = true, header = true, allow_quoted_nulls = false, delim = ',', quote = '\"', escape = '\"'";
            let has_regions = columns.iter().any(|it| it[1] == "region");
            let (target, partitioned) = match has_regions {
                true => {
                    (format!("{table} partition_by region"), ", partitioned_by = array['region']")
                }
                false => (format!("{table}/rows.parquet"), ""),
            };
            copies.push((
                target,
                format!("select {} from read_csv('{table}.csv', {read})", list(|it| &it.imported)),
            ));
            statements += &format!(
                "create table hive.{schema}_files.{table} ({}) with (format = 'PARQUET', external_location = 'file://{}'{partitioned});
                create view hive.{schema}.{table} as select {} from hive.{schema}_files.{table};",
                list(|it| &it.stored), folder.join(table).display(), list(|it| &it.shown),
            );
            if has_regions {
                statements += &format!(
                    "call hive.system.sync_partition_metadata('{schema}_files', '{table}', 'ADD');"
                );
            }
        }
        folder.write(&Vec::from_iter(copies.iter().map(|(target, query)| (&**target, &**query))));
        in_trino(&statements);

        let with_model = if model.is_some() { "semantic_model = 'model.yaml'" } else { "" };
        let config = Config::new(&db.owner)
            .database(with_model)
            .set("databases.embedded", &format!("{}\n{with_model}", folder.keys()))
            .set(
                "databases.trino",
                &format!("{}\nrefresh = '1h'\n{with_model}", trino_keys(schema)),
            )
            .policy(&format!("databases = ['shop', 'embedded', 'trino']\n{UNMETERED}"));
        let mut proxy = Proxy::new(PGLEASH, adjust(config));
        std::fs::write(proxy.folder().join("model.yaml"), model.unwrap_or_default()).unwrap();
        proxy.restart().await;
        let [postgres, embedded, trino] =
            ["shop", "embedded", "trino"].map(|it| proxy.http().in_database(it));
        Copies { postgres, embedded, trino, _held: (proxy, folder, db) }
    }
}
