//! An engine for one agent and one database, with no listener and an audit chain of its own.

use std::sync::Arc;

use pgleash_engine::{Engine, Shutdown, Visitor};
use pgleash_http::Server;
use pgleash_ledger::{AuditLog, Writer};
use pgleash_policy::Config;
use pgleash_tools::Toolbox;

use crate::state::open_audit;
use crate::subject::Subject;
use crate::vetting;

pub(super) struct Alone {
    engine: Arc<Engine>,
    audit: Arc<AuditLog>,
}

impl Alone {
    pub(super) async fn start(
        mut config: Config,
        subject: &Subject,
        door: &'static str,
    ) -> anyhow::Result<(Self, Server)> {
        let mut visitor = Visitor { door, ..subject.visitor(&config)? };
        // The secrets of the others need not be at hand.
        let own_policy = config.agent(&visitor.agent).map(|it| it.policy.clone());
        let own_policy = visitor.pass.as_ref().and_then(|pass| pass.policy.clone()).or(own_policy);
        config.policies.retain(|name, _| Some(name) == own_policy.as_ref());
        config.agents.retain(|name, _| *name == visitor.agent);
        config.databases.retain(|name, _| *name == visitor.database);
        config.lakes.retain(|name, _| *name == visitor.database);
        // A tenant that is for another of the policy's databases has no meaning any more, but for a
        // lake, which shows such a credential only its shared tables.
        if config.lakes.is_empty()
            && config.policies.values().all(|policy| config.check_tenant(policy, None).is_err())
        {
            config.agents.values_mut().for_each(|agent| agent.tenant = None);
            visitor.pass.iter_mut().for_each(|pass| Arc::make_mut(pass).tenant = None);
        }
        config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        vetting::vet_part_and_warn(&config).await?;

        let audit = Arc::new(open_audit(&config, Writer::Other(door))?);
        let engine = Engine::start(config, Arc::clone(&audit)).await?;

        let toolbox = Toolbox::new(Arc::clone(&engine), crate::lakes::engine())?;
        let server = Server::new(toolbox, visitor, &engine.config());
        Ok((Self { engine, audit }, server))
    }

    pub(super) async fn stop(self) {
        self.engine.shutdown_in(Shutdown::Immediate).await;
        self.engine.abandoned_work_stopped().await;
        self.engine.settle_budgets().await;
        self.engine.store_sightings().await;
        self.audit.tick();
    }
}
