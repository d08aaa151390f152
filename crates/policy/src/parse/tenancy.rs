//! `[databases.*.tenants]`.

use std::time::Duration;

use super::node::{Node, Result, Table};
use crate::{Config, Pattern, Tenancy};

const IDLE: Duration = Duration::from_secs(30);

pub(super) fn tenancy(node: &Node) -> Result<Tenancy> {
    let table = node.table(&["database", "user", "key", "except", "idle"])?;
    let pattern = |node: &Node| {
        Pattern::new(node.text()?)
            .ok_or_else(|| node.error("expected a name with {tenant} in it, once"))
    };
    Ok(Tenancy {
        database: table.required("database", pattern)?,
        user: table.required("user", pattern)?,
        key: table.optional("key", Node::secret)?,
        except: table.or("except", Vec::new(), |list| list.list(Node::tenant))?,
        idle: table.or("idle", IDLE, Node::timeout)?,
    })
}

impl Config {
    pub(super) fn check_tenants(&self, root: &Table) -> Result<()> {
        for (name, node) in root.or("agents", Vec::new(), Node::entries)? {
            let agent = self.agents.get(name).filter(|agent| agent.tenant.is_some());
            if let Some((agent, policy)) =
                agent.and_then(|it| Some((it, self.policies.get(&it.policy)?)))
            {
                self.check_tenant(policy, agent.tenant.as_deref())
                    .map_err(|why| node.error(why))?;
            }
        }
        match self.databases.keys().find(|name| self.tenant_site(name).is_some()) {
            Some(name) => Err(root.missing(
                "databases",
                &format!("the name {name:?} stands for a tenant's database"),
            )),
            None => Ok(()),
        }
    }
}
