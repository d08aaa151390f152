//! Whether a statement that runs too long can be stopped.

use pgleash_connect::Dsn;

use super::Severity::Serious;
use super::{Examination, Finding};
use crate::quote::{identifier, plain};
use crate::{ProvisionError, Target, catalog};

/// For each role in `$1`: who signals its backends, whether it may, and whether it may call the functions.
const SIGNALS: &str = "
    select json_build_array(r.rolname, w.rolname,
        pg_has_role(w.oid, r.oid, 'usage') or pg_has_role(w.oid, 'pg_signal_backend', 'usage'),
        has_function_privilege(w.oid, 'pg_cancel_backend(int)', 'execute')
            and has_function_privilege(w.oid, 'pg_terminate_backend(int, bigint)', 'execute'))::text
    from pg_roles r join pg_roles w on w.rolname = coalesce($2::text, r.rolname)
    where r.rolname = any ($1::text[]) order by r.rolname";

impl Examination<'_> {
    /// Without a `watchdog`, each role signals its own backends.
    pub(super) async fn check_signals(
        &mut self,
        watchdog: Option<&str>,
    ) -> Result<(), ProvisionError> {
        let roles: Vec<_> =
            self.roles.iter().filter(|role| role.is_enforced()).map(|role| &role.name).collect();
        let rows: Vec<(String, String, bool, bool)> =
            catalog::ask(self.transaction, SIGNALS, &[&roles, &watchdog]).await?;
        for (role, watchdog, may_signal, may_call) in rows {
            let quoted = identifier(&watchdog);
            let fix = [
                (!may_signal).then(|| format!("GRANT {} TO {quoted}", identifier(&role))),
                (!may_call).then(|| format!("GRANT EXECUTE ON FUNCTION pg_cancel_backend(int), pg_terminate_backend(int, bigint) TO {quoted}")),
            ];
            if !(may_signal && may_call) {
                let message = format!(
                    "the watchdog {} cannot cancel the statements of {}",
                    plain(&watchdog),
                    plain(&role)
                );
                self.report(
                    Serious,
                    "watchdog",
                    &role,
                    message,
                    fix.into_iter().flatten().collect(),
                );
            }
        }
        Ok(())
    }
}

/// Tries the watchdog's login on each server.
pub(super) async fn check_logins(target: &Target) -> Vec<Finding> {
    let (Some(login), mut findings) =
        (target.declared.watchdog.as_ref().filter(|_| target.is_enforced()), Vec::new())
    else {
        return Vec::new();
    };
    for (at, server) in
        [&target.declared.primary].into_iter().chain(&target.declared.replicas).enumerate()
    {
        let connect = async { Dsn::resolve(server, Some(login))?.client("pgleash doctor").await };
        if let Err(error) = connect.await {
            let server = if at == 0 { "the primary".to_owned() } else { format!("replica {at}") };
            let message = format!(
                "the watchdog {} cannot log in at {server}, so it cancels nothing there: {error}",
                plain(&login.user)
            );
            findings.push(Finding {
                is_by_plan: false,
                severity: Serious,
                check: "watchdog",
                roles: vec![login.user.clone()],
                message,
                fix: Vec::new(),
            });
        }
    }
    findings
}
