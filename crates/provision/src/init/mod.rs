//! One run of `init`: survey, plan, apply in one transaction, then try the new logins.

mod exposure;
mod files;
mod grants;
mod setup;
mod survey;

use std::path::PathBuf;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use pgleash_connect::{Dsn, mcp_url};
use pgleash_policy::{Listen, MAX_IDENTIFIER_BYTES, Secret, SecretString};
use serde::Serialize;
use tokio_postgres::Transaction;

use crate::ProvisionError;
use crate::catalog;
use crate::quote::identifier;
use crate::statement::{Note, Statement};
use grants::Role;
use setup::{Credential, Setup};
use survey::{Survey, role_comment};

const APPLICATION: &str = "pgleash init";

#[derive(Debug)]
pub struct Options {
    pub config: PathBuf,
    /// As the catalog spells them. Empty means those of an existing config's policies, or all.
    pub schemas: Vec<String>,
    pub reader: Option<String>,
    pub watchdog: Option<String>,
    pub agent: String,
    pub reset_passwords: bool,
    pub dry_run: bool,
}

#[derive(Serialize)]
pub struct Report {
    pub dry_run: bool,
    pub reader: String,
    pub watchdog: String,
    pub schemas: Vec<String>,
    /// With verifiers masked.
    pub sql: Vec<String>,
    /// The text of a new config; `None` if an existing one is kept.
    pub config: Option<String>,
    pub files: Vec<PathBuf>,
    pub notes: Vec<Note>,
    /// Why the server does not admit a new role.
    pub login_error: Option<String>,
    /// The agent's way in through the proxy. It holds the password, unless this is a dry run.
    pub dsn: String,
    /// `None` if the agent has no token.
    pub mcp_url: Option<String>,
    pub token_file: Option<PathBuf>,
}

pub async fn init(admin: &Dsn, options: &Options) -> Result<Report, ProvisionError> {
    let (reader, watchdog) = role_names(admin.database(), options)?;
    let setup = Setup::find(admin, options, &reader, &watchdog)?;
    if setup.config.databases.get(&setup.database).is_some_and(|it| it.inventory.is_some()) {
        return Err(ProvisionError::HasInventory);
    }
    let mut client = admin.client(APPLICATION).await?;
    let transaction = catalog::begin(&mut client).await?;
    let chosen =
        if options.schemas.is_empty() { setup.schemas() } else { Some(options.schemas.clone()) };
    let survey = Survey::take(&transaction, chosen.as_deref()).await?;
    let statements = grants::statements(
        &survey,
        &claim(&transaction, "reader", &setup.reader, admin, options).await?,
        &claim(&transaction, "watchdog", &setup.watchdog, admin, options).await?,
        &setup.policies(),
    );
    let notes = exposure::notes(&transaction, &survey, &reader).await?;

    let mut login_error = None;
    if !options.dry_run {
        apply(transaction, &statements, &setup).await?;
        login_error = try_logins(&setup).await.err();
    }
    let usable = survey.schemas.into_iter().filter(|schema| schema.is_usable());
    let token = setup.config.agents.get(&options.agent).and_then(|agent| agent.token.as_ref());
    let Listen { http, tls, .. } = &setup.config.listen;
    Ok(Report {
        mcp_url: token.and(*http).map(|http| mcp_url(http, tls.is_some(), &setup.database)),
        token_file: match token {
            Some(Secret::File(path)) => Some(path.clone()),
            _ => None,
        },
        dry_run: options.dry_run,
        reader,
        watchdog,
        schemas: usable.map(|schema| schema.name).collect(),
        sql: statements.iter().map(Statement::shown).collect(),
        dsn: agent_dsn(&setup, options),
        files: setup.files.into_iter().map(|file| file.path).collect(),
        config: setup.config_text,
        notes,
        login_error,
    })
}

/// The comment by which a later run knows a role as its own.
pub(crate) fn mark(duty: &str, database: &str) -> String {
    format!("pgleash init: {duty} of the database {}", identifier(database))
}

/// Roles belong to the whole server, so the defaults carry the database's name.
fn role_names(database: &str, options: &Options) -> Result<(String, String), ProvisionError> {
    let name = |given: &Option<String>, duty: &str| {
        let default = format!("pgleash_{duty}_{database}");
        given.clone().unwrap_or(default[..default.floor_char_boundary(MAX_IDENTIFIER_BYTES)].into())
    };
    let (reader, watchdog) = (name(&options.reader, "reader"), name(&options.watchdog, "watchdog"));
    let fits = |name: &str| (1..=MAX_IDENTIFIER_BYTES).contains(&name.len());
    if reader == watchdog || !fits(&reader) || !fits(&watchdog) {
        return Err(ProvisionError::RoleNames);
    }
    Ok((reader, watchdog))
}

/// Checks that the role is free to make or is an earlier run's, and decides on its password.
async fn claim<'a>(
    transaction: &Transaction<'_>,
    duty: &str,
    credential: &'a Credential,
    admin: &Dsn,
    options: &Options,
) -> Result<Role<'a>, ProvisionError> {
    let name = credential.dsn.user();
    let mark = mark(duty, admin.database());
    let exists = match role_comment(transaction, name).await? {
        Some(comment) if comment != mark => {
            return Err(ProvisionError::ForeignRole(identifier(name)));
        }
        comment => comment.is_some(),
    };
    let sets_password = !exists || options.reset_passwords;
    if credential.is_new && !sets_password {
        return Err(ProvisionError::PasswordUnknown(identifier(name)));
    }
    // One server's password must not be planted on another.
    if sets_password && credential.dsn.to_string() != admin.to_string() {
        let reason = format!("it is for {}, not {admin}", credential.dsn);
        return Err(ProvisionError::InTheWay { path: credential.origin.clone(), reason });
    }
    Ok(Role { name, mark, exists, password: credential.dsn.password().filter(|_| sets_password) })
}

/// The files come before the commit, so that no role ever has a password that nobody holds.
async fn apply(
    transaction: Transaction<'_>,
    statements: &[Statement],
    setup: &Setup,
) -> Result<(), ProvisionError> {
    for statement in statements {
        let outcome = transaction.batch_execute(&statement.sql()).await;
        outcome.map_err(|cause| ProvisionError::Refused { statement: statement.shown(), cause })?;
    }
    files::write_all(&setup.files)?;
    Ok(transaction.commit().await?)
}

async fn try_logins(setup: &Setup) -> Result<(), String> {
    for Credential { dsn, origin, .. } in [&setup.reader, &setup.watchdog] {
        dsn.client(APPLICATION).await.map_err(|error| {
            let (role, origin) = (identifier(dsn.user()), origin.display());
            format!("{role} cannot log in at {dsn} ({error}); admit it in pg_hba.conf, or correct the DSN by way of {origin}")
        })?;
    }
    Ok(())
}

fn agent_dsn(setup: &Setup, options: &Options) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    let encode = |text| utf8_percent_encode(text, RESERVED);
    let password = setup.agent_password.as_ref().map(SecretString::expose);
    let password =
        password.filter(|password| !options.dry_run && !password.starts_with("SCRAM-SHA-256$"));
    let password = password.map(|password| format!(":{}", encode(password))).unwrap_or_default();
    let address = setup.config.listen.postgres.first().unwrap_or(&pgleash_policy::DEFAULT_POSTGRES);
    format!("postgres://{}{password}@{address}/{}", encode(&options.agent), encode(&setup.database))
}
