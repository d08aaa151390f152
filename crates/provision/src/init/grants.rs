//! The statements that make the two roles. Each is safe to run again.

use std::sync::Arc;

use pgleash_policy::{Policy, SecretString};
use postgres_protocol::escape::escape_literal;

use super::survey::{Schema, Survey};
use crate::quote::{identifier, qualified};
use crate::statement::{Statement, backstops};

pub(crate) struct Role<'a> {
    pub name: &'a str,
    /// The comment by which a later run knows the role as its own.
    pub mark: String,
    pub exists: bool,
    /// `None` keeps the one that it has.
    pub password: Option<&'a SecretString>,
}

pub(crate) fn statements(
    survey: &Survey,
    reader: &Role,
    watchdog: &Role,
    policies: &[Arc<Policy>],
) -> Vec<Statement> {
    let name = identifier(reader.name);
    let set = |(setting, value)| format!("ALTER ROLE {name} SET {setting} = '{value}'");
    let mut grants: Vec<_> = backstops(policies).into_iter().map(set).collect();
    // A member may signal this role's backends and see when they started, and nobody else's.
    // pg_signal_backend and pg_read_all_stats would reach every application on the server.
    grants.push(format!("GRANT {name} TO {}", identifier(watchdog.name)));
    if survey.can_grant_connect {
        grants
            .push(format!("GRANT CONNECT ON DATABASE {} TO {name}", identifier(&survey.database)));
    }
    let usable = survey.schemas.iter().filter(|schema| schema.is_usable());
    grants.extend(usable.flat_map(|schema| schema_grants(schema, &name)));
    [reader, watchdog]
        .into_iter()
        .flat_map(role)
        .chain(grants.into_iter().map(Statement::from))
        .collect()
}

fn role(role: &Role) -> Vec<Statement> {
    let name = identifier(role.name);
    let mut statements = Vec::new();
    if !role.exists {
        statements.push(format!("CREATE ROLE {name} LOGIN").into());
        statements.push(format!("COMMENT ON ROLE {name} IS {}", escape_literal(&role.mark)).into());
    }
    statements.extend(role.password.map(|password| Statement::password(&name, password)));
    statements.push(format!("ALTER ROLE {name} SET default_transaction_read_only = on").into());
    statements
}

/// Not pg_read_all_data, which covers sequences and every database on the server.
fn schema_grants(schema: &Schema, reader: &str) -> Vec<String> {
    let name = identifier(&schema.name);
    let mut grants = Vec::new();
    if schema.can_grant_usage {
        grants.push(format!("GRANT USAGE ON SCHEMA {name} TO {reader}"));
    }
    if !schema.whole {
        grants.extend(schema.grantable.chunks(100).map(|tables| {
            let tables: Vec<_> =
                tables.iter().map(|table| qualified(&schema.name, table)).collect();
            format!("GRANT SELECT ON {} TO {reader}", tables.join(", "))
        }));
    } else if !schema.grantable.is_empty() {
        grants.push(format!("GRANT SELECT ON ALL TABLES IN SCHEMA {name} TO {reader}"));
    }
    grants.extend(
        schema.own_creators.iter().map(|creator| future_tables(creator, &schema.name, reader)),
    );
    grants
}

pub(crate) fn future_tables(creator: &str, schema: &str, reader: &str) -> String {
    let (creator, schema) = (identifier(creator), identifier(schema));
    format!(
        "ALTER DEFAULT PRIVILEGES FOR ROLE {creator} IN SCHEMA {schema} GRANT SELECT ON TABLES TO {reader}"
    )
}
