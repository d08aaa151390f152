//! The TOML config that a pgbouncer.ini names: finer policies, and who gets them.

use std::path::Path;
use std::sync::Arc;

use super::node::{DsnCheck, Node, Result};
use super::{ROOT_KEYS, access, process, section, with_root};
use crate::{Agent, Config, Policy};

impl Config {
    /// `base` has the defaults of the file's policies.
    pub(crate) fn refine(
        &mut self,
        text: &str,
        file: &Path,
        base: &Policy,
        check_dsn: DsnCheck,
    ) -> Result<()> {
        with_root(text, file, check_dsn, |root| {
            let table = root.table(ROOT_KEYS)?;
            for node in ["listen", "log", "console"].iter().filter_map(|key| table.get(key)) {
                node.warn("has no effect, since the pgbouncer.ini decides this");
            }
            self.state_dir = table.or("state_dir", self.state_dir.clone(), Node::path)?;
            self.read_state_store(&table)?;
            self.audit = table.or("audit", self.audit.clone(), process::audit)?;
            let base = access::with_mode(&table, base)?;
            self.policies.insert(base.name.clone(), Arc::new(base.clone()));

            let databases = section(&table, "databases", |name, node| {
                let is_taken = self.databases.contains_key(name);
                if is_taken {
                    node.warn("has no effect, since the pgbouncer.ini has a database of this name");
                }
                access::database(node).map(|declared| (!is_taken).then_some(declared))
            })?;
            for (name, declared) in databases {
                declared.into_iter().for_each(|declared| self.declare(name.clone(), declared));
            }

            let names = self.databases.keys().chain(self.lakes.keys());
            let mut names: Vec<_> = names.map(String::as_str).collect();
            names.sort_unstable();
            let names = self.fallback_database.is_none().then_some(&names[..]);
            self.policies.extend(section(&table, "policies", |name, node| {
                access::policy(name, node, &base, names).map(Arc::new)
            })?);

            let agents = section(&table, "agents", |name, node| {
                let user = self.agent(name).cloned().unwrap_or_default();
                let agent = access::agent(node, &self.policies)?;
                // A misspelt name would leave the real user with the default policy.
                if agent.password.is_none()
                    && !self.agents.contains_key(name)
                    && !self.asks_for_users()
                {
                    node.warn("is no user of the pgbouncer.ini or its auth_file");
                }
                Ok(Agent {
                    password: agent.password.or(user.password),
                    pooling: user.pooling,
                    ..agent
                })
            })?;
            self.agents.extend(agents);
            self.check_tenants(&table)?;
            self.read_identities(&table)?;
            self.warnings.extend([root.source.warnings.take(), self.write_warnings()].concat());
            Ok(())
        })
    }

    fn asks_for_users(&self) -> bool {
        let fallback = self.fallback_database.iter().map(|fallback| &fallback.template);
        self.databases.values().chain(fallback).any(|database| database.auth_query.is_some())
    }
}
