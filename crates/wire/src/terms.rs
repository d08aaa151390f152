//! Everything about logging in that a reload replaces.

use std::error::Error;
use std::sync::{Arc, Once};

use pgleash_connect::{STRANGER_BYTES, server_tls};
use pgleash_policy::{Arrival, CONSOLE_DATABASE, ClientSslMode, ClientTls, Config, Method, Tls};
use pgwire::api::auth::sasl::scram::ScramServerAuth;
use tokio_rustls::TlsAcceptor;

use crate::DoorError;
use crate::channel::Allowance;
use crate::credentials::Credentials;
use crate::salt::SaltKey;

pub(crate) const ALPN: &[u8] = b"postgresql";

const USUAL: Allowance = Allowance { opening: 4096, password: 1024, total: STRANGER_BYTES };
/// Postgres's longest start-up packet, and a chain of certificates.
const LARGE: Allowance = Allowance { opening: 10_000, total: 24 * 1024, ..USUAL };
/// A password in plain text may be a token, which PgBouncer takes up to 64 kB.
const WITH_TOKEN: Allowance = Allowance { password: 66 * 1024, total: 90 * 1024, ..LARGE };

pub(crate) struct Terms {
    pub config: Config,
    pub credentials: Credentials,
    pub encryption: Option<Encryption>,
    pub allowance: Allowance,
    derivation: Once,
}

pub(crate) struct Encryption {
    pub acceptor: TlsAcceptor,
    /// Bound to the acceptor's certificate.
    pub scram: ScramServerAuth,
}

impl Terms {
    pub(crate) fn new(
        config: &Config,
        salt_key: SaltKey,
        earlier: Option<&Self>,
    ) -> Result<Self, DoorError> {
        let client_tls = &config.listen.client_tls;
        let tls = config.listen.tls.as_ref();
        let encryption = (tls.filter(|_| client_tls.mode != Some(ClientSslMode::Disable)))
            .map(|tls| Encryption::new(tls, client_tls).map_err(DoorError::Certificate))
            .transpose()?;
        let credentials = Credentials::new(config, salt_key, earlier.map(|it| &it.credentials))?;
        let takes_tokens = uses(config, Method::Plain) || !config.issuers.is_empty();
        let allowance = match (config.authentication.as_pgbouncer, takes_tokens) {
            (_, true) => WITH_TOKEN,
            (true, false) => LARGE,
            (false, false) => USUAL,
        };
        Ok(Self {
            config: config.clone(),
            credentials,
            encryption,
            allowance,
            derivation: Once::new(),
        })
    }

    /// Derives SCRAM verifiers in the background, until it is done or the terms are replaced.
    pub(crate) fn warm_up(self: &Arc<Self>) {
        self.derivation.call_once(|| {
            if uses(&self.config, Method::Scram) {
                let terms = Arc::downgrade(self);
                tokio::spawn(async move {
                    while let Some(terms) = terms.upgrade()
                        && terms.credentials.derive_next().await
                    {}
                });
            }
        });
    }

    /// For TCP; the Unix socket never has TLS.
    pub(crate) fn allows_plaintext(&self, is_loopback: bool) -> bool {
        match self.config.listen.client_tls.mode {
            None => is_loopback || self.config.listen.plaintext,
            Some(mode) => matches!(mode, ClientSslMode::Disable | ClientSslMode::Allow),
        }
    }

    /// Whether a client that these terms have admitted needs no other proof under `newer`.
    pub(crate) fn hold_under(&self, newer: &Self, arrival: &Arrival) -> bool {
        let (user, database) = (arrival.user, arrival.database);
        let [before, now] = [self, newer].map(|terms| {
            let Config { authentication, agents, listen, .. } = &terms.config;
            let rule = authentication.rule(arrival);
            let map = rule.and_then(|rule| authentication.maps.get(rule.map.as_ref()?));
            let password = agents.get(user).and_then(|agent| agent.password.as_ref());
            let tls = (listen.client_tls.mode, &listen.client_tls.ca, listen.plaintext);
            let upstream = (terms.has_auth_query(database), terms.logs_in_as_client(database));
            (rule.map(|rule| rule.method), map, password, tls, upstream)
        });
        before == now
    }

    pub(crate) fn has_auth_query(&self, database: &str) -> bool {
        match self.config.database(database) {
            Some(declared) => declared.auth_query.is_some(),
            None => database == CONSOLE_DATABASE && self.config.authentication.query.is_some(),
        }
    }

    pub(crate) fn logs_in_as_client(&self, database: &str) -> bool {
        self.config.database(database).is_some_and(|declared| declared.logs_in_as_client)
    }
}

fn uses(config: &Config, method: Method) -> bool {
    config.authentication.rules.iter().any(|rule| rule.method == method)
}

impl Encryption {
    fn new(tls: &Tls, terms: &ClientTls) -> Result<Self, Box<dyn Error + Send + Sync>> {
        let mut config = Arc::unwrap_or_clone(server_tls(tls, terms)?);
        config.alpn_protocols = vec![ALPN.to_vec()];
        let mut scram = ScramServerAuth::new();
        let pem = std::fs::read_to_string(&tls.cert)?;
        scram.configure_certificate(pem.trim_start_matches('\u{feff}').as_bytes())?;
        Ok(Self { acceptor: Arc::new(config).into(), scram })
    }
}
