//! Why a command stopped.

use std::io;
use std::path::PathBuf;

use pgleash_connect::{ConnectError, DsnError, FileError, SecretError};
use pgleash_policy::ConfigError;
use tokio_postgres::error::SqlState;

#[derive(Debug, thiserror::Error)]
pub enum ProvisionError {
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Dsn(#[from] DsnError),
    #[error(transparent)]
    Secret(#[from] SecretError),
    #[error("these options would make a config that is not valid: {}: {}", .0.key, .0.message)]
    Config(#[from] ConfigError),
    #[error("{0} cannot create roles; log in as a superuser or as a role with CREATEROLE")]
    NoAdministrator(String),
    #[error("the reader and the watchdog need two different role names of 1 to 63 bytes")]
    RoleNames,
    #[error("there is no schema {name} to grant in this database{hint}")]
    NoSchema { name: String, hint: String },
    #[error(
        "{administrator} may not grant {what}; log in as its owner, or as a member of that role"
    )]
    CannotGrant { administrator: String, what: String },
    #[error(
        "the role {0} exists, and init did not make it for this use; choose another name with --role and --watchdog-role"
    )]
    ForeignRole(String),
    #[error(
        "the role {0} exists from an earlier init, whose config may be in use; give that config with --config, or other names with --role and --watchdog-role, or replace the passwords with --reset-passwords"
    )]
    PasswordUnknown(String),
    #[error("{} exists and is never overwritten, but {reason}; choose another config with --config", path.display())]
    InTheWay { path: PathBuf, reason: String },
    #[error("this config has an inventory, so its roles are for `pgleash provision apply` to keep")]
    HasInventory,
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{0}")]
    Inventory(String),
    #[error("the inventory does not fit the database:\n  {}", .0.join("\n  "))]
    Misfit(Vec<String>),
    #[error("the {0} exists, and pgleash did not make it for this use, so it is left alone; {1}")]
    Foreign(String, &'static str),
    #[error("the role {0} exists, and {file} does not; put its password there, or replace that with --reset-passwords", file = .1.display())]
    PasswordLost(String, PathBuf),
    #[error("the role {0} fits `tenants.user`, and {file} does not exist; put it back if it is lost, or set all tenants' passwords with --reset-passwords and no --tenant", file = .1.display())]
    KeyLost(String, PathBuf),
    #[error("nothing was changed, since {0}; hide that view, mend it, or list it in allow_views")]
    Bypass(String),
    #[error("{0}")]
    Target(String),
    #[error(
        "`{0}` had no effect, so nothing was changed; log in as the object's owner, or as a member of that role"
    )]
    Ineffective(String),
    #[error("the catalog's answer cannot be read: {0}")]
    Answer(#[from] serde_json::Error),
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("the server refused `{statement}`, so nothing was changed: {}", reason(cause))]
    Refused { statement: String, cause: tokio_postgres::Error },
    #[error("the server failed: {}", reason(.0))]
    Server(tokio_postgres::Error),
}

impl From<tokio_postgres::Error> for ProvisionError {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Server(error)
    }
}

fn reason(error: &tokio_postgres::Error) -> String {
    let Some(error) = error.as_db_error() else { return error.to_string() };
    // A hint to use CASCADE would drop what is not ours.
    let hint = error.hint().filter(|hint| !hint.contains("CASCADE"));
    let hint = hint.or(match *error.code() {
        SqlState::INSUFFICIENT_PRIVILEGE => {
            Some("log in as the object's owner, or as a member of that role")
        }
        SqlState::LOCK_NOT_AVAILABLE => {
            Some("an open transaction uses the object; pg_locks shows which")
        }
        _ => None,
    });
    [Some(error.message()), error.detail(), hint]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join("; ")
}
