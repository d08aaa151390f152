//! The roles of a plan: one for each login of the config, the watchdog, and the views' owner.

use std::collections::BTreeSet;

use pgleash_policy::{Login, Mode, SecretString};

use super::Planner;
use super::grants::{Object, extension_schemas};
use super::view::View;
use crate::quote::{identifier, literal, plain};
use crate::statement::{Note, Statement, Step, backstops};
use crate::target::AgentRole;
use crate::{ProvisionError, init};

const RENAME: &str = "name a new role in the config, which `apply` will make. A role serves one inventory's `schema`";

impl<'a> Planner<'a> {
    /// Settles which roles this plan governs.
    pub(super) fn claim_roles(&mut self) -> Result<(), ProvisionError> {
        let schema = &self.names.schema;
        for role in &self.target.roles {
            let reads_views = role
                .policies
                .iter()
                .any(|it| it.schemas.as_ref().is_none_or(|all| all.contains(schema)));
            let reason = match self.is_ours(&role.name, "reader") {
                _ if role.policies.iter().any(|policy| policy.mode == Mode::Observe) => {
                    "a policy of its agents observes".to_owned()
                }
                _ if !reads_views && !role.policies.is_empty() => {
                    format!("no policy of its agents has {} among its `schemas`", plain(schema))
                }
                false if role.policies.is_empty() => continue,
                false => {
                    return Err(ProvisionError::Foreign(
                        format!("role {}", plain(&role.name)),
                        RENAME,
                    ));
                }
                true => {
                    self.readers.push(role);
                    continue;
                }
            };
            self.notes.push(Note {
                message: format!("The role {} is left as it is, since {reason}", plain(&role.name)),
                fix: None,
            });
        }
        if self.readers.iter().all(|role| role.policies.is_empty()) {
            let reasons: String =
                self.notes.iter().map(|note| format!("\n  {}", note.message)).collect();
            return Err(ProvisionError::Target(format!("no agent would read the views{reasons}")));
        }
        let policies = self.readers.iter().flat_map(|role| &role.policies);
        for policy in
            policies.filter(|it| it.schemas.as_ref().is_some_and(|all| !all.contains(schema)))
        {
            let message = format!(
                "The policy {} reads no view, since its `schemas` lacks {}",
                plain(&policy.name),
                plain(schema)
            );
            self.notes.push(Note { message, fix: None });
        }
        if !self.is_ours(&self.names.owner, "owner") {
            return Err(ProvisionError::Foreign(
                format!("role {}", plain(&self.names.owner)),
                "rename it",
            ));
        }
        // Those that the config no longer has, or that came with a copy of another database, lose their rights here.
        let marks = [self.names.mark("reader"), self.names.mark("owner")];
        let is_former = |role: &&super::state::Role| {
            role.comment.as_ref().is_some_and(|it| marks.contains(it))
                && !self.target.roles.iter().any(|it| it.name == role.name)
                && !self.target.neighbours.contains(&role.name)
        };
        let former = self.state.roles.iter().filter(is_former).map(|role| &role.name);
        self.managed = self
            .readers
            .iter()
            .map(|role| &role.name)
            .chain(former)
            .chain([&self.names.owner])
            .cloned()
            .collect();
        Ok(())
    }

    /// Free to make, or made by `provision` or by `init` for this duty.
    fn is_ours(&self, name: &str, duty: &str) -> bool {
        let marks = [self.names.mark(duty), init::mark(duty, &self.target.database)];
        self.state
            .role(name)
            .is_none_or(|role| role.comment.as_ref().is_some_and(|it| marks.contains(it)))
    }

    pub(super) fn plan_roles(&mut self, views: &[View]) -> Result<(), ProvisionError> {
        let owner = self.names.owner.clone();
        let mut statements = self.role(&owner, "owner", "NOLOGIN");
        if self.state.role(&owner).is_some_and(|role| role.can_log_in) {
            statements.push(format!("ALTER ROLE {} NOLOGIN", identifier(&owner)).into());
        }
        self.add_role_step(&owner, "which owns the views", statements);
        let search_path = self.search_path(views);
        for role in self.readers.clone() {
            let mut statements = self.role(&role.name, "reader", "LOGIN");
            statements.extend(self.password(&role.name, role.login.as_ref())?);
            statements.extend(self.limits(role, &search_path).into_iter().map(Statement::from));
            let policies: Vec<_> = role.policies.iter().map(|policy| plain(&policy.name)).collect();
            let duty = if policies.is_empty() {
                "which reads the catalog".into()
            } else {
                format!("for the policy {}", policies.join(", "))
            };
            self.add_role_step(&role.name, &duty, statements);
        }
        self.plan_watchdog()
    }

    /// A member may signal a role's backends, and nobody else's.
    fn plan_watchdog(&mut self) -> Result<(), ProvisionError> {
        let is_apart =
            |login: &&Login| self.target.roles.iter().all(|role| role.name != login.user);
        let Some(login @ Login { user, .. }) =
            self.target.declared.watchdog.as_ref().filter(is_apart)
        else {
            return Ok(());
        };
        let mut statements = Vec::new();
        if self.is_ours(user, "watchdog") {
            statements = self.role(user, "watchdog", "LOGIN");
            statements.extend(self.password(user, Some(login))?);
        }
        let beyond_reach = self.readers.iter().filter(|role| !self.state.belongs(user, &role.name));
        statements.extend(beyond_reach.map(|role| {
            format!("GRANT {} TO {}", identifier(&role.name), identifier(user)).into()
        }));
        self.add_role_step(user, "which cancels statements", statements);
        Ok(())
    }

    fn role(&self, name: &str, duty: &str, login: &str) -> Vec<Statement> {
        let (role, quoted, mark) = (self.state.role(name), identifier(name), self.names.mark(duty));
        let mut statements =
            Vec::from_iter(role.is_none().then(|| format!("CREATE ROLE {quoted} {login}")));
        if role.and_then(|it| it.comment.as_ref()) != Some(&mark) {
            statements.push(format!("COMMENT ON ROLE {quoted} IS {}", literal(&mark)));
        }
        statements.extend(
            role.into_iter()
                .flat_map(|it| &it.powers)
                .map(|power| format!("ALTER ROLE {quoted} NO{power}")),
        );
        statements.into_iter().map(Statement::from).collect()
    }

    /// Postgres does not show a role's password, so it is set only for a new role or on request.
    fn password(
        &mut self,
        name: &str,
        login: Option<&'a Login>,
    ) -> Result<Option<Statement>, ProvisionError> {
        let is_due = self.choices.reset_passwords || self.state.role(name).is_none();
        let password: Option<SecretString> = match self.target.missing_secret(login) {
            Some(file)
                if let Some(role) = self.tenant_role()
                    && (self.choices.is_partial || !self.choices.reset_passwords) =>
            {
                return Err(ProvisionError::KeyLost(plain(role), file.to_owned()));
            }
            Some(file) if !is_due => {
                return Err(ProvisionError::PasswordLost(plain(name), file.to_owned()));
            }
            Some(file) => {
                self.missing_secrets.insert(file.to_owned());
                Some("".into())
            }
            None if is_due => self.target.dsn_of(login)?.password().cloned(),
            None => None,
        };
        Ok(password.map(|password| Statement::password(&identifier(name), &password)))
    }

    /// Any that exists. Their passwords all come from one file.
    fn tenant_role(&self) -> Option<&str> {
        let (tenancy, mark) = (self.target.tenancy.as_ref()?, Some(self.names.mark("reader")));
        let readers = self.state.roles.iter().filter(|role| role.comment == mark);
        readers
            .map(|role| &*role.name)
            .find(|name| tenancy.user.tenant_in(name).is_some_and(|it| tenancy.check(it).is_ok()))
    }

    fn limits(&self, role: &AgentRole, search_path: &str) -> Vec<String> {
        let (name, known) = (identifier(&role.name), self.state.role(&role.name));
        let mut statements = Vec::new();
        if known.map(|it| it.connection_limit) != Some(role.connection_limit.into()) {
            statements
                .push(format!("ALTER ROLE {name} CONNECTION LIMIT {}", role.connection_limit));
        }
        let timeouts = backstops(&role.policies)
            .into_iter()
            .map(|(setting, value)| (setting, literal(&value)));
        let fixed = [
            ("search_path", search_path.to_owned()),
            ("default_transaction_read_only", "on".to_owned()),
        ];
        // Postgres keeps only the quotes that are needed.
        let bare = |text: &str| text.replace(['"', '\''], "");
        for (setting, value) in fixed.into_iter().chain(timeouts) {
            if !known.is_some_and(|role| {
                role.settings.iter().any(|it| bare(it) == bare(&format!("{setting}={value}")))
            }) {
                let database = identifier(&self.target.database);
                statements.push(format!(
                    "ALTER ROLE {name} IN DATABASE {database} SET {setting} = {value}"
                ));
            }
        }
        statements
    }

    /// The views, and then the operators of extensions.
    fn search_path(&self, views: &[View]) -> String {
        let is_open = |name: &str| {
            self.state.grants.contains(&Object::whole("SCHEMA", name).grant("USAGE", None))
        };
        let open = self
            .state
            .schemas
            .iter()
            .filter(|it| it.has_operators && is_open(&it.name))
            .map(|it| &*it.name);
        let extensions: BTreeSet<_> =
            views.iter().flat_map(extension_schemas).chain(open).collect();
        [&*self.names.schema]
            .into_iter()
            .chain(extensions)
            .map(identifier)
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn add_role_step(&mut self, name: &str, duty: &str, statements: Vec<Statement>) {
        let sign = if self.state.role(name).is_some() { '~' } else { '+' };
        self.steps.extend(Step::new(format!("{sign} role {}, {duty}", plain(name)), statements));
    }
}
