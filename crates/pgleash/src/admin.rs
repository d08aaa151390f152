//! The administrator's login, which no config holds.

use anyhow::Context;
use pgleash_connect::Dsn;

/// From the command line, or else from the environment.
pub fn given(argument: Option<String>) -> anyhow::Result<Option<Dsn>> {
    let text = argument.or_else(|| std::env::var("PGLEASH_ADMIN_DSN").ok());
    text.as_deref().map(parse).transpose()
}

pub fn required(argument: Option<String>, flag: &str) -> anyhow::Result<Dsn> {
    given(argument)?
        .with_context(|| format!("give an administrator's DSN with {flag} or in PGLEASH_ADMIN_DSN"))
}

/// PGPASSWORD keeps the password out of the process list.
pub fn parse(text: &str) -> anyhow::Result<Dsn> {
    let dsn = Dsn::parse(text)?;
    Ok(match (dsn.password(), std::env::var("PGPASSWORD")) {
        (None, Ok(password)) => dsn.with(&[("password", &password)])?,
        _ => dsn,
    })
}
