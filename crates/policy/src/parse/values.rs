//! Single values by type and range. The ranges leave room for any later arithmetic.

use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use toml::de::DeValue;

use super::error::{ConfigError, suggestion};
use super::node::{Node, Result};
use crate::{Login, MAX_IDENTIFIER_BYTES, ModelFile, Name, PasswordCommand, Secret, check_tenant};

const MAX_ROWS: u64 = 1_000_000_000_000_000;
const MAX_SIZE: ByteSize = ByteSize::pb(1000);
/// Postgres counts timeouts in 32-bit milliseconds, which end a little past this.
const MAX_TIMEOUT_DAYS: u64 = 24;
/// A third of the life of an RDS token.
const PASSWORD_CACHE: Duration = Duration::from_mins(5);

impl<'a> Node<'a> {
    pub fn boolean(&self) -> Result<bool> {
        self.value.as_bool().ok_or_else(|| self.expected("true or false"))
    }

    pub fn any_text(&self) -> Result<&'a str> {
        match self.value.as_str() {
            Some(text) if text.contains('\0') => Err(self.error("must not hold a zero byte")),
            Some(text) => Ok(text),
            None => Err(self.expected("a string in \"quotes\"")),
        }
    }

    pub fn text(&self) -> Result<&'a str> {
        let text = self.any_text()?;
        if text.trim().is_empty() { Err(self.error("must not be empty")) } else { Ok(text) }
    }

    /// Text, or a number or boolean that stands for its text.
    pub fn scalar(&self) -> Result<String> {
        Ok(match self.value {
            DeValue::Integer(number) if number.radix() == 10 => number.as_str().to_owned(),
            DeValue::Boolean(flag) => flag.to_string(),
            _ => self.any_text()?.to_owned(),
        })
    }

    pub fn tenant(&self) -> Result<String> {
        let name = self.scalar()?;
        check_tenant(&name).map_err(|reason| self.error(reason))?;
        Ok(name)
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text()?;
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        chosen.map(|(_, choice)| *choice).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            self.error(format!("expected one of `{}`", names.join("`, `")))
        })
    }

    /// The name of a `kind` of thing that the config must define.
    pub fn reference(&self, kind: &str, defined: &[&str]) -> Result<String> {
        let name = self.text()?;
        if defined.binary_search(&name).is_ok() {
            return Ok(name.to_owned());
        }
        Err(self.undefined(kind, defined))
    }

    pub fn undefined(&self, kind: &str, defined: &[&str]) -> ConfigError {
        let name = self.value.as_str().unwrap_or_default();
        // A DSN may have been put where its database's name belongs.
        let shown =
            if name.contains([':', '=']) { "of that name".to_owned() } else { format!("{name:?}") };
        self.error(format!("there is no {kind} {shown}; {}", suggestion(name, defined)))
    }

    fn whole(&self) -> Option<u64> {
        let integer = self.value.as_integer()?;
        u64::from_str_radix(integer.as_str(), integer.radix()).ok()
    }

    fn number(&self, max: u64) -> Result<u64> {
        let number = self.whole().filter(|number| (1..=max).contains(number));
        number.ok_or_else(|| {
            self.error(format!("expected a whole number from 1 to {max}, without quotes"))
        })
    }

    pub fn rows(&self) -> Result<u64> {
        self.number(MAX_ROWS)
    }

    pub fn few(&self) -> Result<u8> {
        let count = self.whole().and_then(|count| count.try_into().ok());
        count.ok_or_else(|| self.error("expected a whole number from 0 to 255, without quotes"))
    }

    pub fn connections(&self) -> Result<u32> {
        Ok(self.number(1_000_000_000)? as u32)
    }

    /// Postgres admits no more backends than this.
    pub fn pool_size(&self) -> Result<u32> {
        Ok(self.number(262_143)? as u32)
    }

    pub fn rate(&self) -> Result<NonZeroU32> {
        Ok(NonZeroU32::new(self.number(u32::MAX.into())? as u32).unwrap_or(NonZeroU32::MIN))
    }

    pub fn size(&self) -> Result<ByteSize> {
        let size = match self.value {
            DeValue::String(text) => text.trim().parse().ok(),
            _ => self.whole().map(ByteSize::b),
        };
        size.filter(|size| (ByteSize::b(1)..=MAX_SIZE).contains(size))
            .ok_or_else(|| self.error("expected a size such as \"64MB\", from 1B to 1000PB"))
    }

    pub fn timeout(&self) -> Result<Duration> {
        self.duration(MAX_TIMEOUT_DAYS)
    }

    pub fn duration(&self, max_days: u64) -> Result<Duration> {
        let range = Duration::from_millis(1)..=Duration::from_hours(24 * max_days);
        let duration = self.value.as_str().and_then(parse_duration);
        duration.filter(|duration| range.contains(duration)).ok_or_else(|| {
            self.error(format!("expected a duration such as \"15s\", from 1ms to {max_days}d"))
        })
    }

    pub fn address(&self) -> Result<SocketAddr> {
        socket_address(self.value.as_str().unwrap_or_default()).map_err(|reason| self.error(reason))
    }

    pub fn path(&self) -> Result<PathBuf> {
        let text = self.text()?;
        // Errors about a file show its path, so a secret must not pass for one.
        if text.contains("://") || text.contains("password=") || text.contains('\n') {
            return Err(self.error("expected the path of a file, not its content or a URL"));
        }
        Ok(self.source.file.parent().unwrap_or(Path::new("")).join(text))
    }

    pub fn model_file(&self) -> Result<ModelFile> {
        Ok(ModelFile { path: self.path()?, text: "".into() })
    }

    pub fn name(&self) -> Result<Name> {
        self.text()?.parse().map_err(|error| self.error(format!("not a valid name: {error}")))
    }

    pub fn schema(&self) -> Result<String> {
        match self.name()? {
            Name { schema: None, name } => Ok(name),
            _ => Err(self.error("expected a schema's name alone, without a dot")),
        }
    }

    pub fn secret(&self) -> Result<Secret> {
        if self.value.is_str() {
            return Ok(Secret::Literal(self.text()?.into()));
        }
        let forms = "a string, { file = \"...\" } or { env = \"...\" }";
        if !self.value.is_table() {
            return Err(self.expected(forms));
        }
        let table = self.table(&["file", "env"])?;
        match (table.get("file"), table.get("env")) {
            (Some(file), None) => Ok(Secret::File(file.path()?)),
            (None, Some(env)) => Ok(Secret::Env(env.variable()?)),
            _ => Err(self.error(format!("expected just one of {forms}"))),
        }
    }

    /// A secret, or the program that prints it.
    pub fn upstream_password(&self) -> Result<Secret> {
        if self.value.get("command").is_none() {
            return self.secret();
        }
        let table = self.table(&["command", "cache"])?;
        let words = table.required("command", |list| list.list(Node::any_text))?;
        let Some((program, arguments)) = words.split_first() else {
            return Err(table.missing("command", "expected a program and its arguments"));
        };
        Ok(Secret::Command(PasswordCommand {
            program: program.to_string(),
            arguments: arguments.iter().map(|it| (*it).into()).collect(),
            folder: Path::new(".").join(self.source.file.parent().unwrap_or(Path::new(""))),
            cache: table.or("cache", PASSWORD_CACHE, Node::timeout)?,
        }))
    }

    fn variable(&self) -> Result<String> {
        let name = self.text()?;
        match name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c)) {
            true => Ok(name.to_owned()),
            false => Err(self.error("expected the name of an environment variable, without a $")),
        }
    }

    pub fn dsn(&self) -> Result<Secret> {
        let secret = self.secret()?;
        if let Secret::Literal(dsn) = &secret {
            (self.source.check_dsn)(dsn.expose()).map_err(|reason| self.error(reason))?;
        }
        Ok(secret)
    }

    pub fn login(&self) -> Result<Login> {
        let table = self.table(&["user", "password"])?;
        Ok(Login {
            user: table.required("user", |user| user.startup_name(user.text()?))?,
            password: table.optional("password", Node::upstream_password)?,
        })
    }

    /// A user or database name, which travels in a start-up packet.
    pub fn startup_name(&self, name: &str) -> Result<String> {
        if name.is_empty() || name.len() > MAX_IDENTIFIER_BYTES || name.contains(char::is_control) {
            return Err(self.error("a name has 1 to 63 bytes, and no control characters"));
        }
        Ok(name.to_owned())
    }
}

pub(crate) fn socket_address(text: &str) -> std::result::Result<SocketAddr, &'static str> {
    let address = match text.strip_prefix("localhost:") {
        Some(port) => port.parse().ok().map(|port| (Ipv4Addr::LOCALHOST, port).into()),
        None => text.parse().ok(),
    };
    address.ok_or("expected an IP address and port such as \"127.0.0.1:6432\"")
}

/// Such as `15s` or `1h 30m`.
pub fn parse_duration(text: &str) -> Option<Duration> {
    // humantime panics on some sums near the largest duration.
    (text.matches(char::is_numeric).count() <= 11).then(|| humantime::parse_duration(text).ok())?
}
