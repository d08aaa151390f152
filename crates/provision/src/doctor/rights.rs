//! What the roles may do besides reading.

use serde::Deserialize;

use super::Severity::{Serious, Warning};
use super::holders::{Object, Right};
use super::{Examination, Severity};
use crate::quote::{identifier, plain, summary};
use crate::{ProvisionError, catalog};

const RIGHTS: &str = concat!(include_str!("readable.sql"), include_str!("rights.sql"));

/// The query's kind, the check, its weight, what it means, and what to revoke.
const KINDS: &[(&str, &str, Severity, &str, &str)] = &[
    ("write", "write", Serious, "may write to", "INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER ON"),
    ("maintain", "write", Serious, "may lock, vacuum and refresh", "MAINTAIN ON"),
    (
        "future",
        "write",
        Serious,
        "may write to each new table, by the default privileges",
        "INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER ON TABLES",
    ),
    ("owner", "write", Serious, "has an owner's rights on", ""),
    ("database_owner", "write", Serious, "has an owner's rights on the database", ""),
    ("create", "write", Serious, "may create objects in the schema", "CREATE ON SCHEMA"),
    ("create_schema", "write", Serious, "may create schemas in the database", "CREATE ON DATABASE"),
    (
        "temp",
        "write",
        Warning,
        "may create temporary tables in the database",
        "TEMPORARY ON DATABASE",
    ),
    ("large_object", "write", Warning, "may create large objects with", "EXECUTE ON FUNCTION"),
    ("sequence", "sequence", Serious, "may advance the sequence", "ALL ON SEQUENCE"),
    ("sequence_read", "sequence", Warning, "may read the sequence", "ALL ON SEQUENCE"),
    ("definer", "definer", Serious, "may call, with its owner's rights,", "EXECUTE ON ROUTINE"),
    (
        "dblink",
        "dblink",
        Serious,
        "may open connections that no transaction of its own binds, with",
        "EXECUTE ON FUNCTION",
    ),
    ("files", "powers", Serious, "may reach the server's files with", "EXECUTE ON FUNCTION"),
    ("server", "foreign", Serious, "may use the foreign server", "USAGE ON FOREIGN SERVER"),
    (
        "wrapper",
        "foreign",
        Serious,
        "may define foreign servers with",
        "USAGE ON FOREIGN DATA WRAPPER",
    ),
    ("foreign_table", "foreign", Warning, "may read from another server through", "SELECT ON"),
];

/// Postgres's own roles, by what a member may do.
const PREDEFINED: &[(&str, &str, Severity, &str)] = &[
    ("pg_write_all_data", "write", Serious, "may write to every table and sequence"),
    ("pg_maintain", "write", Serious, "may lock, vacuum and refresh every table"),
    ("pg_read_server_files", "powers", Serious, "may read the server's files"),
    ("pg_write_server_files", "powers", Serious, "may write the server's files"),
    ("pg_execute_server_program", "powers", Serious, "may run programs on the server"),
    ("pg_signal_backend", "powers", Serious, "may end other applications' sessions"),
    (
        "pg_read_all_data",
        "powers",
        Warning,
        "may read every table of every database, future ones too",
    ),
    ("pg_read_all_stats", "powers", Warning, "may see other applications' SQL"),
];

/// Role settings that look like limits.
const SOFT_LIMITS: [&str; 4] = [
    "statement_timeout",
    "transaction_timeout",
    "idle_in_transaction_session_timeout",
    "default_transaction_read_only",
];

#[derive(Deserialize)]
struct Held {
    kind: String,
    /// `None` is PUBLIC.
    holder: Option<String>,
    objects: Vec<Object>,
}

impl Examination<'_> {
    pub(super) fn check_powers(&mut self) {
        for reach in self.holders.each() {
            let holder = Some(reach.holder.as_str());
            for power in &reach.powers {
                let check = if power == "BYPASSRLS" { "row_security" } else { "powers" };
                let right = Right { severity: Serious, check, effect: format!("has {power}") };
                self.findings.push(
                    self.holders.finding(right, holder, |role| {
                        vec![format!("ALTER ROLE {role} NO{power}")]
                    }),
                );
            }
            if let Some(&(_, check, severity, effect)) =
                PREDEFINED.iter().find(|(name, ..)| *name == reach.holder)
            {
                self.findings.push(self.holders.finding(
                    Right { severity, check, effect: effect.into() },
                    holder,
                    |_| Vec::new(),
                ));
            }
        }
    }

    pub(super) async fn check_rights(&mut self) -> Result<(), ProvisionError> {
        let all: Vec<Held> =
            catalog::ask(self.transaction, RIGHTS, &[&self.holders.names()]).await?;
        for Held { kind, holder, objects } in all {
            let Some(&(_, check, severity, effect, privilege)) =
                KINDS.iter().find(|it| it.0 == kind)
            else {
                continue;
            };
            let holder = holder.as_deref();
            // The operator has read a function that a policy allows.
            let is_allowed = |it: &Object| {
                kind == "definer"
                    && self.policies_of(holder).any(|policy| it.is_among(&policy.allow_functions))
            };
            let (allowed, others): (Vec<_>, Vec<_>) = objects.into_iter().partition(is_allowed);
            for (severity, objects) in [(severity, others), (Warning, allowed)] {
                let names: Vec<_> = objects.into_iter().map(|it| it.quoted).collect();
                let revoke = |role: &str| match &*kind {
                    "owner" => vec![format!("REASSIGN OWNED BY {role} TO CURRENT_USER")],
                    "database_owner" => {
                        vec![format!("ALTER DATABASE {} OWNER TO CURRENT_USER", names.concat())]
                    }
                    "future" => names
                        .iter()
                        .map(|scope| {
                            format!(
                                "ALTER DEFAULT PRIVILEGES {scope} REVOKE {privilege} FROM {role}"
                            )
                        })
                        .collect(),
                    _ => self.holders.revoke(privilege, &names, role),
                };
                if !names.is_empty() {
                    let right =
                        Right { severity, check, effect: format!("{effect} {}", summary(&names)) };
                    self.findings.push(self.holders.finding(right, holder, revoke));
                }
            }
        }
        Ok(())
    }

    /// In a tenant's database.
    pub(super) async fn check_other_tenants(
        &mut self,
        database: &str,
    ) -> Result<(), ProvisionError> {
        let sql = "select has_database_privilege('public', current_database(), 'connect')";
        if self.transaction.query_one(sql, &[]).await?.try_get(0)? {
            let effect =
                format!("may connect to {}, and so may every other tenant's role", plain(database));
            let right = Right { severity: Warning, check: "tenants", effect };
            self.findings.push(self.holders.finding(right, None, |public| {
                let database = identifier(database);
                let keep = |role: &String| {
                    format!("GRANT CONNECT ON DATABASE {database} TO {}", identifier(role))
                };
                self.holders
                    .roles
                    .iter()
                    .map(keep)
                    .chain([format!("REVOKE CONNECT ON DATABASE {database} FROM {public}")])
                    .collect()
            }));
        }
        Ok(())
    }

    /// Any role can change its own settings. They are a fine backstop behind a limit that it cannot change.
    pub(super) fn check_limits(&mut self) {
        for role in self.roles {
            let Some(own) = self.holders.own(&role.name) else { continue };
            let is_serious_write = |it: &&super::Finding| {
                it.severity == Serious && ["write", "sequence"].contains(&it.check)
            };
            let writes = self
                .findings
                .iter()
                .filter(is_serious_write)
                .filter(|it| it.roles.contains(&role.name));
            let fix: Vec<_> = writes.flat_map(|it| it.fix.clone()).collect();
            let is_all_there_is = |name: &&str| {
                if *name == "default_transaction_read_only" {
                    !fix.is_empty()
                } else {
                    !role.is_enforced()
                }
            };
            let soft: Vec<_> = SOFT_LIMITS
                .into_iter()
                .filter(|it| own.settings.iter().any(|own| own == it))
                .filter(is_all_there_is)
                .collect();
            let (name, has_limit) = (plain(&role.name), own.connection_limit >= 0);
            if !soft.is_empty() {
                let message = format!(
                    "{name} can lift {} with SET; only revoked rights and an enforcing policy bind it",
                    soft.join(", ")
                );
                self.report(Warning, "limits", &role.name, message, fix);
            }
            if !has_limit {
                let fix = format!(
                    "ALTER ROLE {} CONNECTION LIMIT {}",
                    identifier(&role.name),
                    role.connection_limit
                );
                self.report(
                    Warning,
                    "limits",
                    &role.name,
                    format!("{name} has no connection limit"),
                    vec![fix],
                );
            }
        }
    }
}
