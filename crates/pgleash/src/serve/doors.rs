//! The listeners, and the doors behind them.

use std::net::SocketAddr;
use std::sync::Arc;

use pgleash_connect::Listener;
use pgleash_engine::{Engine, VERSION};
use pgleash_policy::{Config, Listen};
use pgleash_tools::Toolbox;
use tokio::task::JoinSet;

#[derive(Clone)]
pub(super) struct Doors {
    pub wire: pgleash_wire::Door,
    pub http: pgleash_http::Door,
}

pub(super) struct Listeners {
    postgres: Vec<Listener>,
    http: Option<Listener>,
}

/// The tasks that accept Postgres clients. Aborting one closes its listener.
#[derive(Default)]
pub(super) struct Accepting {
    pub tcp: JoinSet<()>,
    pub unix: JoinSet<()>,
}

impl Listeners {
    pub(super) fn bind(listen: &Listen) -> anyhow::Result<Self> {
        let postgres = Listener::for_postgres(listen)?;
        Ok(Self { postgres, http: listen.http.map(Listener::for_http).transpose()? })
    }

    pub(super) fn postgres_address(&self) -> Option<SocketAddr> {
        self.postgres.iter().find_map(Listener::address)
    }

    pub(super) fn http_address(&self) -> Option<SocketAddr> {
        self.http.as_ref()?.address()
    }

    pub(super) fn announce(&self, as_pgbouncer: bool) {
        if as_pgbouncer {
            self.postgres.iter().for_each(|listener| tracing::info!("listening on {listener}"));
            self.http.iter().for_each(|listener| tracing::info!("serving HTTP on {listener}"));
            tracing::info!("process up: {VERSION}");
        } else {
            let unix = self.postgres.iter().find(|listener| listener.address().is_none());
            tracing::info!(
                postgres = self.postgres_address().map(display),
                unix = unix.map(display),
                http = self.http.as_ref().map(display),
                "listening"
            );
        }
    }
}

impl Doors {
    pub(super) fn new(config: &Config) -> anyhow::Result<Self> {
        let wire = pgleash_wire::Door::new(config)?;
        Ok(Self { wire, http: pgleash_http::Door::new(pgleash_http::Terms::new(config)?) })
    }

    pub(super) fn serve(
        self,
        listeners: Listeners,
        engine: &Arc<Engine>,
    ) -> anyhow::Result<Accepting> {
        engine.announce_reviews();
        self.wire.take_cancels(engine);
        // The probes go on answering while sessions drain.
        if let Some(listener) = listeners.http {
            let toolbox = Toolbox::new(Arc::clone(engine), crate::lakes::engine())?;
            tokio::spawn(self.http.serve(listener, Arc::clone(engine), toolbox));
        }
        let mut accepting = Accepting::default();
        for listener in listeners.postgres {
            let tasks = match listener.address() {
                Some(_) => &mut accepting.tcp,
                None => &mut accepting.unix,
            };
            tasks.spawn(self.wire.clone().serve(listener, Arc::clone(engine)));
        }
        Ok(accepting)
    }
}
