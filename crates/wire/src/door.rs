//! Accepts clients, starts TLS, and hands each one that logs in to its session.

use std::error::Error;
use std::io;

use std::sync::Arc;

use arc_swap::ArcSwap;
use futures_util::FutureExt;
use pgleash_connect::{Listener, Ration, Seat, Stranger, Stream};
use pgleash_engine::{Engine, StoreError, lasting_key};

use pgleash_policy::Config;

use crate::channel::Channel;
use crate::login::{Admitted, Login, Logins};
use crate::negotiation::{Opening, Request, negotiate};
use crate::origin::Origin;
use crate::rejection::Rejection;
use crate::salt::SaltKey;
use crate::terms::{ALPN, Terms};

const SALT_KEY: &str = "salt.key";
/// The first byte of a TLS handshake, and of no start-up packet that is short enough.
const TLS_HANDSHAKE: u8 = 0x16;

#[derive(Debug, thiserror::Error)]
pub enum DoorError {
    #[error("cannot use the password of agent \"{agent}\"")]
    Password { agent: String, source: Box<dyn Error + Send + Sync> },
    #[error("TLS setup failed: cannot use the listener's certificate")]
    Certificate(#[source] Box<dyn Error + Send + Sync>),
    #[error(transparent)]
    SaltKey(#[from] StoreError),
}

/// The Postgres door. Its clones are one door, which may have several listeners.
#[derive(Clone)]
pub struct Door {
    terms: Arc<ArcSwap<Terms>>,
    logins: Arc<Logins>,
}

/// A config whose secrets and certificates are checked, but not yet in force.
pub struct Prepared(Terms);

/// One stranger's way in.
struct Entrance {
    engine: Arc<Engine>,
    door: Door,
    terms: Arc<Terms>,
    is_local: bool,
}

impl Door {
    /// The state folder must exist.
    pub fn new(config: &Config) -> Result<Self, DoorError> {
        let salt_key = SaltKey::new(&lasting_key(config, SALT_KEY)?);
        let logins = Arc::new(Logins::new(salt_key.clone()));
        let terms = Terms::new(config, salt_key, None)?;
        Ok(Self { terms: ArcSwap::from_pointee(terms).into(), logins })
    }

    pub fn prepare(&self, config: &Config) -> Result<Prepared, DoorError> {
        let earlier = self.terms.load_full();
        Terms::new(config, earlier.credentials.salt_key.clone(), Some(&earlier)).map(Prepared)
    }

    /// Holds for every client that connects from now on.
    pub fn apply(&self, Prepared(terms): Prepared) {
        let terms = Arc::new(terms);
        terms.warm_up();
        self.terms.store(terms);
    }

    /// Carries out the cancels that other proxies of a fleet get for this one's clients.
    pub fn take_cancels(&self, engine: &Engine) {
        let keys = Arc::clone(&self.logins.cancel_keys);
        engine.take_cancels(move |target| keys.take(target));
    }

    /// Never ends. Dropping it closes the listener and leaves the sessions running.
    pub async fn serve(self, listener: Listener, engine: Arc<Engine>) {
        self.terms.load().warm_up();
        loop {
            let stranger = listener.accept().await;
            let entrance = Entrance {
                engine: Arc::clone(&engine),
                door: self.clone(),
                terms: self.terms.load_full(),
                is_local: listener.is_local(),
            };
            tokio::spawn(entrance.receive(stranger));
        }
    }
}

impl Entrance {
    async fn receive(self, stranger: Stranger) {
        if let Some((stream, Admitted { guest, registration, unread })) = self.admit(stranger).await
        {
            // A task of its own, so that an idle client holds nothing of its login.
            tokio::spawn(guest.serve(stream, unread).map(move |()| drop(registration)));
        }
    }

    async fn admit(&self, stranger: Stranger) -> Option<(Stream, Admitted)> {
        let Stranger { mut socket, peer, mut seat } = stranger;
        seat.allow(self.terms.config.listen.login_timeout);
        let is_direct = seat.hold(starts_with_tls(&socket)).await.ok()?.ok()?;
        let origin = Origin::of(&socket, peer, self.is_local);
        let allowance = self.terms.allowance;
        let mut channel = Channel::new(Ration::new(&mut socket, allowance.total), allowance);
        let offers_tls = self.terms.encryption.is_some() && peer.is_some();
        let opening = match is_direct {
            true => Ok(Opening::Tls),
            false => within(&mut seat, negotiate(&mut channel, offers_tls)).await,
        };
        let request = match opening {
            // Boxed, so that a stranger who never starts TLS does not cost its state.
            Ok(Opening::Tls) => {
                return Box::pin(self.admit_by_tls(socket, origin, seat, is_direct)).await;
            }
            Ok(Opening::Plain(request)) => Ok(request),
            Err(rejection) => Err(rejection),
        };
        let admitted = self.login(&mut channel, origin).run(request, seat).await?;
        Some((socket, admitted))
    }

    async fn admit_by_tls(
        &self,
        mut socket: Stream,
        origin: Origin,
        mut seat: Seat,
        is_direct: bool,
    ) -> Option<(Stream, Admitted)> {
        let (acceptor, allowance) =
            (&self.terms.encryption.as_ref()?.acceptor, self.terms.allowance);
        let tls = seat.hold(acceptor.accept(Ration::new(&mut socket, allowance.total))).await;
        let tls = tls.ok()?.inspect_err(|error| self.report_handshake(&origin, error)).ok()?;
        let origin = origin.with_tls(tls.get_ref().1);
        // With neither a request for TLS nor ALPN, the client may have meant another service.
        let is_for_postgres = !is_direct || tls.get_ref().1.alpn_protocol() == Some(ALPN);
        let mut channel = Channel::new(tls, allowance);
        let request = match is_for_postgres {
            true => within(&mut seat, Request::read(&mut channel)).await,
            false => Err(Rejection::Malformed("direct TLS needs the ALPN protocol postgresql")),
        };
        let admitted = self.login(&mut channel, origin).run(request, seat).await?;
        // Lifts the ration, by moving the established TLS state onto the bare socket.
        let (_, established) = channel.socket.into_inner();
        let Stream::Tcp(socket) = socket else { return None };
        let tls = acceptor.accept_with(socket, |fresh| *fresh = established).await.ok()?;
        Some((tls.into(), admitted))
    }

    fn login<'a, S>(&'a self, channel: &'a mut Channel<S>, origin: Origin) -> Login<'a, S> {
        Login {
            engine: &self.engine,
            logins: &self.door.logins,
            terms: &self.terms,
            newest_terms: &self.door.terms,
            channel,
            origin,
        }
    }

    /// A certificate that is missing or not believed is a failed login, under no name.
    fn report_handshake(&self, origin: &Origin, error: &io::Error) {
        use tokio_rustls::rustls::Error::{InvalidCertificate, NoCertificatesPresented, Other};
        let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
        if let Some(InvalidCertificate(_) | NoCertificatesPresented | Other(_)) = cause {
            let visitor = origin.visitor(String::new(), String::new());
            self.engine.record_failed_login(&visitor, "certificate");
        }
        match self.terms.config.log.pooler_errors {
            true => tracing::warn!(peer = %origin, "TLS handshake error: {error}"),
            false => tracing::debug!(peer = %origin, "TLS handshake error: {error}"),
        }
    }
}

async fn starts_with_tls(socket: &Stream) -> io::Result<bool> {
    let mut first = [0];
    if let Stream::Tcp(tcp) = socket {
        tcp.peek(&mut first).await?;
    }
    Ok(first == [TLS_HANDSHAKE])
}

async fn within<T>(
    seat: &mut Seat,
    step: impl Future<Output = Result<T, Rejection>>,
) -> Result<T, Rejection> {
    seat.hold(step).await?
}
