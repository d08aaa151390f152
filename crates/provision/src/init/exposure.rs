//! What `init` leaves to the operator: rights that PUBLIC holds, which others may rely on, and
//! grants that are not the administrator's to make.

use tokio_postgres::Transaction;

use super::grants::future_tables;
use super::survey::{Schema, Survey};
use crate::quote::{identifier, qualified, summary};
use crate::statement::Note;

/// The query's kind, what it means, and what to revoke.
const KINDS: &[(&str, &str, Option<&str>)] = &[
    ("write", "PUBLIC may write to", Some("INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER ON")),
    ("sequence", "PUBLIC may advance the sequences", Some("USAGE, UPDATE ON SEQUENCE")),
    ("create_schema", "PUBLIC may create schemas in the database", Some("CREATE ON DATABASE")),
    ("create", "PUBLIC may create objects in the schemas", Some("CREATE ON SCHEMA")),
    ("temp", "PUBLIC may create temporary tables in the database", Some("TEMPORARY ON DATABASE")),
    ("large_object", "PUBLIC may create large objects with", Some("EXECUTE ON FUNCTION")),
    ("definer", "PUBLIC may call, with their owner's rights,", None),
    ("row_security", "Row-level security applies to the reader, which may see no rows in", None),
];

pub(crate) async fn notes(
    transaction: &Transaction<'_>,
    survey: &Survey,
    reader: &str,
) -> Result<Vec<Note>, tokio_postgres::Error> {
    let schemas: Vec<_> = survey.schemas.iter().map(|schema| &schema.name).collect();
    let mut found = Vec::new();
    for row in transaction.query(include_str!("exposure.sql"), &[&schemas]).await? {
        let (schema, name): (Option<&str>, &str) = (row.try_get("schema")?, row.try_get("name")?);
        let object = schema.map_or_else(|| identifier(name), |schema| qualified(schema, name));
        found.push((row.try_get::<_, String>("kind")?, object));
    }
    let public = KINDS.iter().filter_map(|(kind, meaning, right)| {
        let objects: Vec<_> =
            found.iter().filter(|(own, _)| own == kind).map(|(_, object)| object.clone()).collect();
        (!objects.is_empty()).then(|| Note {
            message: format!("{meaning} {}", summary(&objects)),
            fix: right.map(|right| format!("REVOKE {right} {} FROM PUBLIC", objects.join(", "))),
        })
    });
    let reader = identifier(reader);
    let withheld =
        survey.schemas.iter().flat_map(|schema| withheld(schema, &survey.administrator, &reader));
    Ok(withheld.chain(public).collect())
}

fn withheld(schema: &Schema, administrator: &str, reader: &str) -> Vec<Note> {
    let name = identifier(&schema.name);
    if !schema.is_usable() {
        let message = format!(
            "The reader cannot read the schema {name}: {administrator} may not grant USAGE on it"
        );
        return vec![Note { message, fix: None }];
    }
    let tables: Vec<_> =
        schema.withheld.iter().map(|table| qualified(&schema.name, table)).collect();
    let present = (!tables.is_empty()).then(|| Note {
        message: format!("Only their owners can let the reader read {}", summary(&tables)),
        fix: Some(format!("GRANT SELECT ON {} TO {reader}", tables.join(", "))),
    });
    let future = schema.other_creators.iter().map(|creator| Note {
        message: format!(
            "Only {} can let the reader read its future tables in {name}",
            identifier(creator)
        ),
        fix: Some(future_tables(creator, &schema.name, reader)),
    });
    present.into_iter().chain(future).collect()
}
