//! What the database holds, and what the administrator may grant.

use pgleash_policy::nearest;
use tokio_postgres::{Row, Transaction};

use crate::ProvisionError;
use crate::quote::identifier;

pub(crate) struct Survey {
    pub administrator: String,
    pub database: String,
    pub can_grant_connect: bool,
    /// The chosen ones.
    pub schemas: Vec<Schema>,
}

pub(crate) struct Schema {
    pub name: String,
    of_extension: bool,
    pub can_grant_usage: bool,
    open_to_all: bool,
    /// `grantable` is all that the schema holds.
    pub whole: bool,
    /// Tables and views, less those of extensions, which set their own rights.
    pub grantable: Vec<String>,
    pub withheld: Vec<String>,
    /// Roles that create tables here: those that the administrator may act for, and the others.
    pub own_creators: Vec<String>,
    pub other_creators: Vec<String>,
}

const ADMINISTRATOR: &str = "
    select rolname, current_database(), rolsuper or rolcreaterole,
           has_database_privilege(current_database(), 'connect with grant option'),
           has_database_privilege('public', current_database(), 'connect')
    from pg_roles where rolname = current_user";

impl Survey {
    /// `None` chooses every schema that is not an extension's.
    pub async fn take(
        transaction: &Transaction<'_>,
        chosen: Option<&[String]>,
    ) -> Result<Self, ProvisionError> {
        let row = transaction.query_one(ADMINISTRATOR, &[]).await?;
        let administrator = identifier(row.try_get(0)?);
        let (database, can_grant_connect): (String, bool) = (row.try_get(1)?, row.try_get(3)?);
        if !row.try_get(2)? {
            return Err(ProvisionError::NoAdministrator(administrator));
        }
        if !can_grant_connect && !row.try_get(4)? {
            let what = format!("CONNECT on the database {}", identifier(&database));
            return Err(ProvisionError::CannotGrant { administrator, what });
        }

        let rows = transaction.query(include_str!("schemas.sql"), &[]).await?;
        let all = rows.iter().map(Schema::read).collect::<Result<Vec<_>, _>>()?;
        let survey =
            Self { administrator, database, can_grant_connect, schemas: choose(all, chosen)? };
        survey.check_anything_is_grantable()?;
        Ok(survey)
    }

    fn check_anything_is_grantable(&self) -> Result<(), ProvisionError> {
        let some_granted =
            self.schemas.iter().any(|schema| schema.is_usable() && !schema.grantable.is_empty());
        match self
            .schemas
            .iter()
            .find(|schema| !schema.grantable.is_empty() || !schema.withheld.is_empty())
        {
            Some(schema) if !some_granted => Err(ProvisionError::CannotGrant {
                administrator: self.administrator.clone(),
                what: format!("SELECT on anything in the schema {}", identifier(&schema.name)),
            }),
            _ => Ok(()),
        }
    }
}

fn choose(mut all: Vec<Schema>, chosen: Option<&[String]>) -> Result<Vec<Schema>, ProvisionError> {
    let names = || all.iter().map(|schema| schema.name.as_str());
    if let Some(missing) =
        chosen.into_iter().flatten().find(|name| !names().any(|own| own == *name))
    {
        let hint =
            nearest(missing, names()).map(|name| format!("; did you mean {}?", identifier(name)));
        return Err(ProvisionError::NoSchema {
            name: identifier(missing),
            hint: hint.unwrap_or_default(),
        });
    }
    all.retain(|schema| {
        chosen.map_or(!schema.of_extension, |chosen| chosen.contains(&schema.name))
    });
    Ok(all)
}

impl Schema {
    fn read(row: &Row) -> Result<Self, tokio_postgres::Error> {
        Ok(Self {
            name: row.try_get("name")?,
            of_extension: row.try_get("of_extension")?,
            can_grant_usage: row.try_get("can_grant_usage")?,
            open_to_all: row.try_get("open_to_all")?,
            whole: row.try_get("whole")?,
            grantable: row.try_get("grantable")?,
            withheld: row.try_get("withheld")?,
            own_creators: row.try_get("own_creators")?,
            other_creators: row.try_get("other_creators")?,
        })
    }

    /// Whether the reader can be let in at all.
    pub fn is_usable(&self) -> bool {
        self.can_grant_usage || self.open_to_all
    }
}

/// `None` if there is no such role; else its comment.
pub(crate) async fn role_comment(
    transaction: &Transaction<'_>,
    role: &str,
) -> Result<Option<String>, tokio_postgres::Error> {
    let sql =
        "select coalesce(shobj_description(oid, 'pg_authid'), '') from pg_roles where rolname = $1";
    transaction.query_opt(sql, &[&role]).await?.map(|row| row.try_get(0)).transpose()
}
