//! The HTTP door: its terms, which a reload replaces, and its routes.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use arc_swap::ArcSwap;
use axum::Router;
use axum::routing::{get, post};
use pgleash_connect::{Listener, Throttle, TlsError, server_tls};
use pgleash_engine::Engine;
use pgleash_policy::{ClientTls, Config};
use pgleash_tools::Toolbox;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use crate::body::Arrivals;
use crate::connection::Connection;
use crate::mcp::{self, Cancellable};
use crate::origin::{self, Origins};
use crate::tokens::{TokenError, Tokens};
use crate::{console, health, json, operator, reply, reviews};

#[derive(Debug, thiserror::Error)]
pub enum DoorError {
    #[error(transparent)]
    Certificate(#[from] TlsError),
    #[error(transparent)]
    Token(#[from] TokenError),
}

/// Its clones are one door.
#[derive(Clone)]
pub struct Door {
    terms: Arc<ArcSwap<Terms>>,
    closing: watch::Sender<bool>,
    is_draining: Arc<AtomicBool>,
}

/// What the door takes from a config.
pub struct Terms {
    tls: Option<TlsAcceptor>,
    pub(crate) origins: Origins,
    pub(crate) tokens: Arc<Tokens>,
}

/// What all requests share.
pub(crate) struct Hall {
    pub engine: Arc<Engine>,
    pub toolbox: Arc<Toolbox>,
    pub terms: Arc<ArcSwap<Terms>>,
    /// Most of a megabyte, which is not needed until a token is wrong or short.
    pub throttle: LazyLock<Throttle>,
    pub arrivals: Arrivals,
    pub cancellable: Arc<Cancellable>,
    pub sessions: console::Sessions,
}

impl Terms {
    /// Reads the certificate and every token.
    pub fn new(config: &Config) -> Result<Self, DoorError> {
        let listen = &config.listen;
        // Agents show a token here, and probes have nothing to show.
        let clients = ClientTls { mode: None, ca: None, ..listen.client_tls.clone() };
        let tls = listen.tls.as_ref().filter(|_| listen.http.is_some());
        Ok(Self {
            tls: tls.map(|tls| server_tls(tls, &clients)).transpose()?.map(TlsAcceptor::from),
            origins: Origins::new(listen),
            tokens: Arc::new(Tokens::new(config)?),
        })
    }
}

impl Door {
    pub fn new(terms: Terms) -> Self {
        Self {
            terms: ArcSwap::from_pointee(terms).into(),
            closing: watch::Sender::new(false),
            is_draining: Arc::default(),
        }
    }

    /// Holds for every request from now on, on open connections too.
    pub fn apply(&self, terms: Terms) {
        self.terms.store(Arc::new(terms));
    }

    /// Never ends. On loopback it speaks plain HTTP, certificate or not.
    pub async fn serve(self, listener: Listener, engine: Arc<Engine>, toolbox: Arc<Toolbox>) {
        let (throttle, arrivals, cancellable, sessions) = Default::default();
        let terms = Arc::clone(&self.terms);
        let hall = Hall { engine, toolbox, terms, throttle, arrivals, cancellable, sessions };
        let calls = Arc::clone(&hall.cancellable);
        hall.engine.take_cancels(move |target| calls.take(target));
        let router = routes(Arc::new(hall));
        loop {
            let stranger = listener.accept().await;
            let tls = self.terms.load().tls.clone().filter(|_| !listener.is_local());
            let (router, closing) = (router.clone(), self.closing.clone());
            let is_draining = Arc::clone(&self.is_draining);
            tokio::spawn(Connection { tls, router, closing, is_draining }.receive(stranger));
        }
    }

    /// Each answer from now on ends its connection, so that no request crosses the last close.
    pub fn drain(&self) {
        self.is_draining.store(true, Relaxed);
    }

    /// Ends once the answers under way are sent, or after `patience`.
    pub async fn close(&self, patience: Duration) {
        self.closing.send_replace(true);
        tokio::time::timeout(patience, self.closing.closed()).await.ok();
    }
}

fn routes(hall: Arc<Hall>) -> Router {
    Router::new()
        .route("/db/{database}/mcp", post(mcp::post))
        .route("/db/{database}/mcp/", post(mcp::post))
        .route("/db/{database}/tools", get(json::list))
        .route("/db/{database}/tools/{tool}", post(json::call))
        .route("/db/{database}/openapi.json", get(json::openapi))
        .route("/operator/agents", get(operator::list).post(operator::add))
        .route("/operator/agents/{name}/{act}", post(operator::act))
        .route("/operator/reviews", get(reviews::list).post(reviews::submit))
        .route("/operator/reviews/{id}", get(reviews::show))
        .route("/operator/reviews/{id}/{act}", post(reviews::act))
        .route("/metrics", get(health::metrics).with_state(Arc::clone(&hall.engine)))
        .method_not_allowed_fallback(reply::wrong_method)
        .layer(axum::middleware::from_fn_with_state(Arc::clone(&hall), origin::guard))
        .merge(console::routes(&hall))
        .merge(health::routes().with_state(Arc::clone(&hall.engine)))
        .fallback(reply::no_such_path)
        .with_state(hall)
}
