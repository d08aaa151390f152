//! Loads a config in either form, and remembers the texts that it was made from.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::{IpAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};

use pgleash_policy::{Config, ConfigError, Inventory, Overrides, Surroundings};

use crate::files::read_text;
use crate::{ConnectError, Dsn, FileError, TlsError};

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("databases.{0}: {1}")]
    Dsn(String, ConnectError),
    #[error("TLS setup failed: {0}")]
    Tls(TlsError),
}

/// Checks DSNs written in the file too, but reads no secret that a TOML config keeps outside it.
pub fn load_config(path: &Path) -> Result<Config, LoadError> {
    ConfigSource::named(path).load()
}

/// Needs no right to read passwords, and reads no semantic model or inventory.
pub fn load_outline(path: &Path) -> Result<Config, LoadError> {
    let mut source = ConfigSource::named(path);
    source.overrides.skip_credentials = true;
    source.load()
}

/// Reads the files of each DSN, which are otherwise first read for a new backend.
pub fn check_server_certificates(config: &Config) -> Result<(), LoadError> {
    let fallback = config.fallback_database.iter().map(|fallback| ("*", &fallback.template));
    let named = config.databases.iter().map(|(name, database)| (name.as_str(), database));
    for (name, database) in named.chain(fallback) {
        for dsn in database.replicas.iter().chain([&database.primary]) {
            let dsn = Dsn::resolve(dsn, None).map_err(|it| LoadError::Dsn(name.to_owned(), it))?;
            dsn.check_certificates().map_err(LoadError::Tls)?;
        }
    }
    Ok(())
}

/// Reads each file once, so that the console's SET does not take up an edit that is under way.
#[derive(Clone)]
pub struct ConfigSource {
    path: PathBuf,
    is_ini: bool,
    overrides: Overrides,
    texts: RefCell<BTreeMap<PathBuf, String>>,
}

impl ConfigSource {
    /// A pgbouncer.ini if the name ends in `.ini`, and TOML otherwise.
    pub fn named(path: &Path) -> Self {
        let is_ini = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("ini"));
        Self { is_ini, ..Self::ini(path) }
    }

    /// A pgbouncer.ini of any name.
    pub fn ini(path: &Path) -> Self {
        let (overrides, texts) = Default::default();
        Self { path: path.to_owned(), is_ini: true, overrides, texts }
    }

    pub fn is_ini(&self) -> bool {
        self.is_ini
    }

    pub fn load(&mut self) -> Result<Config, LoadError> {
        let text = self.text(&self.path)?;
        let mut config = match self.is_ini {
            true => Config::from_ini(&text, &self.path, &self.overrides, self)?,
            false => Config::parse_with(&text, &self.path, &|dsn| self.check_dsn(dsn))?,
        };
        // Reading the audit log must not depend on a model.
        for database in config.databases.values_mut().filter(|_| !self.overrides.skip_credentials) {
            if let Some(model) = &mut database.semantic_model {
                model.text = self.text(&model.path)?.into();
            }
            if let Some(file) = &mut database.inventory {
                file.listed = Inventory::parse(&self.text(&file.path)?, &file.path)?.into();
            }
        }
        let models = config.lakes.values_mut().filter_map(|lake| lake.semantic_model.as_mut());
        for model in models.filter(|_| !self.overrides.skip_credentials) {
            model.text = self.text(&model.path)?.into();
        }
        self.overrides.running.clone_from(&config.console.keys);
        Ok(config)
    }

    /// The next load reads every file anew, and SET no longer counts.
    pub fn forget_all(&mut self) {
        self.texts.get_mut().clear();
        self.overrides.set.clear();
    }

    /// The next load reads this file anew.
    pub fn forget(&mut self, file: &Path) {
        self.texts.get_mut().remove(file);
    }

    /// Overrides a key of `[pgbouncer]` from the next load on.
    pub fn set(&mut self, key: &str, value: &str) {
        self.overrides.set.insert(key.to_ascii_lowercase(), value.to_owned());
    }

    fn text(&self, path: &Path) -> Result<String, FileError> {
        if let Some(text) = self.texts.borrow().get(path) {
            return Ok(text.clone());
        }
        let text = read_text(path)?;
        self.texts.borrow_mut().insert(path.to_owned(), text.clone());
        Ok(text)
    }
}

impl Surroundings for ConfigSource {
    fn read(&self, path: &Path) -> Result<String, String> {
        self.text(path).map_err(|error| error.to_string())
    }

    fn resolve(&self, host: &str) -> Result<Vec<IpAddr>, String> {
        match (host, 0).to_socket_addrs() {
            Ok(found) => Ok(found.map(|address| address.ip()).collect()),
            Err(error) => Err(format!("cannot resolve {host:?}: {error}")),
        }
    }

    fn check_dsn(&self, dsn: &str) -> Result<(), String> {
        Dsn::parse(dsn).map(drop).map_err(|error| error.to_string())
    }
}
