//! Takes a client's request, on a socket that is encrypted or not, to a session or a rejection.

mod issued;
mod lookup;
mod method;
mod password;
mod scram;
mod settings;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use bytes::BytesMut;
use pgleash_connect::{Seat, Throttle};
use pgleash_engine::{Engine, Visitor};
use pgwire::error::ErrorInfo;
use pgwire::messages::response::{NoticeResponse, ReadyForQuery, TransactionStatus};
use pgwire::messages::startup::Authentication;
use tokio::io::AsyncWriteExt;
use tokio::time::{sleep, timeout};

use crate::admin::Guest;
use crate::cancel::{CancelKeys, Registration};
use crate::channel::{Channel, Socket};
use crate::negotiation::Request;
use crate::origin::Origin;
use crate::rejection::Rejection;
use crate::salt::SaltKey;
use crate::startup::Startup;
use crate::terms::Terms;
use lookup::Lookups;

/// For the last write, to a client that may not be reading.
const WRITE_TIMEOUT: Duration = Duration::from_secs(1);
/// Postgres's limit for a name; a stranger gets no more of the record or the log.
const RECORDED_NAME_BYTES: usize = 63;
const LOGGED_REASON_CHARS: usize = 200;

/// What all logins share, whatever is reloaded.
pub(crate) struct Logins {
    throttle: Throttle,
    lookups: Lookups,
    pub cancel_keys: Arc<CancelKeys>,
}

impl Logins {
    pub(crate) fn new(salt_key: SaltKey) -> Self {
        let cancel_keys = Arc::new(CancelKeys::new(salt_key));
        Self { throttle: Throttle::default(), lookups: Lookups::default(), cancel_keys }
    }
}

/// One client's login.
pub(crate) struct Login<'a, S> {
    pub engine: &'a Arc<Engine>,
    pub logins: &'a Logins,
    /// As they were when the client connected.
    pub terms: &'a Terms,
    pub newest_terms: &'a ArcSwap<Terms>,
    pub channel: &'a mut Channel<S>,
    pub origin: Origin,
}

pub(crate) struct Admitted {
    pub guest: Guest,
    pub registration: Registration,
    pub unread: BytesMut,
}

impl<S: Socket> Login<'_, S> {
    /// Leaves the client ready for its first query, or else has told it why not.
    pub(crate) async fn run(
        mut self,
        request: Result<Request, Rejection>,
        seat: Seat,
    ) -> Option<Admitted> {
        let outcome = match request {
            // Boxed, so that a silent socket does not cost the state of a login.
            Ok(Request::Login(startup)) => Box::pin(self.admit(&startup, seat)).await,
            Ok(Request::Cancel(request)) => {
                Box::pin(self.logins.cancel_keys.cancel(
                    &request,
                    self.origin.network(),
                    self.engine,
                ))
                .await;
                Ok(None)
            }
            Err(rejection) => Err(self.report(&Visitor::default(), rejection)),
        };
        let admitted = match outcome {
            Ok(admitted) => admitted,
            Err(Rejection::Gone) => return None,
            Err(rejection) => {
                self.channel.queue(&rejection.response()).ok()?;
                None
            }
        };
        let conclude = async {
            self.channel.flush().await.ok()?;
            if admitted.is_none() {
                self.channel.socket.shutdown().await.ok()?;
            }
            admitted
        };
        timeout(WRITE_TIMEOUT, conclude).await.ok()?
    }

    async fn admit(
        &mut self,
        startup: &Startup,
        mut seat: Seat,
    ) -> Result<Option<Admitted>, Rejection> {
        seat.has_spoken();
        let mut visitor = self.origin.visitor(startup.user(), startup.database());
        self.log_attempt(&visitor);
        if self.engine.is_draining() && !self.engine.is_console(&visitor.database) {
            return Err(self.report(&visitor, Rejection::Draining));
        }
        if let Some(counteroffer) = startup.counteroffer() {
            self.channel.queue(&counteroffer)?;
        }
        self.authenticate(&mut visitor, &mut seat).await?;
        drop(seat);
        let settings = settings::wanted(startup, &self.terms.config, &self.origin)
            .map_err(|rejection| self.report(&visitor, rejection))?;
        self.open(visitor, settings, startup).await
    }

    /// Nothing that tells the outcome is queued before the attempt has had its turn.
    async fn authenticate(
        &mut self,
        visitor: &mut Visitor,
        seat: &mut Seat,
    ) -> Result<(), Rejection> {
        let proof = seat.hold(self.prove(visitor)).await.unwrap_or_else(|late| Err(late.into()));
        let proof = proof.map_err(|rejection| self.report(visitor, rejection));
        let mut pause = Duration::ZERO;
        if proof.as_ref().map_or_else(Rejection::is_guess, |proof| proof.is_by_password) {
            let network = self.origin.network();
            let turn = self.logins.throttle.turn(network, &visitor.agent, proof.is_ok());
            pause = seat.hold(self.unless_gone(turn)).await??;
        }
        if !pause.is_zero() {
            // An expulsion only cuts the pause short.
            let _ = seat.hold(self.unless_gone(sleep(pause))).await;
        }
        let proof = proof?;
        // Or a socket opened before a reload would keep a revoked password alive.
        if !self.terms.hold_under(&self.newest_terms.load(), &self.origin.arrival(visitor)) {
            return Err(self.report(visitor, Rejection::Superseded));
        }
        if proof.was_costly {
            self.logins.throttle.acquit(self.origin.network());
        }
        if self.terms.logs_in_as_client(&visitor.database) {
            visitor.password = proof.credential.map(pgleash_policy::Secret::Literal);
        }
        if let Some(identity) = proof.identity {
            identity.vest(visitor);
        }
        if let Some(signature) = proof.signature {
            self.channel.queue(&signature)?;
        }
        self.channel.queue(&Authentication::Ok)
    }

    /// `None` if the engine refuses, with its reason queued.
    async fn open(
        &mut self,
        visitor: Visitor,
        settings: Vec<(String, String)>,
        startup: &Startup,
    ) -> Result<Option<Admitted>, Rejection> {
        let guest = match Guest::open(self.engine, visitor, settings).await {
            Ok(guest) => guest,
            Err(failure) => {
                failure.encode_fatal(&mut self.channel.unsent);
                return Ok(None);
            }
        };
        let (key, registration) =
            self.logins.cancel_keys.issue(guest.canceller(), startup.takes_long_cancel_key());
        guest.greeting(&mut self.channel.unsent);
        self.channel.queue(&key)?;
        if let Some(notice) = &self.terms.config.listen.login_notice {
            let notice = ErrorInfo::new("NOTICE".into(), "00000".into(), notice.clone());
            self.channel.queue(&NoticeResponse::from(notice))?;
        }
        self.channel.queue(&ReadyForQuery::new(TransactionStatus::Idle))?;
        // A copy, so that the session does not keep the login's buffer alive.
        let unread = BytesMut::from(&self.channel.unread[..]);
        Ok(Some(Admitted { guest, registration, unread }))
    }

    async fn unless_gone<T>(&mut self, wait: impl Future<Output = T>) -> Result<T, Rejection> {
        tokio::select! {
            biased;
            done = wait => Ok(done),
            () = self.channel.closed() => Err(Rejection::Gone),
        }
    }

    fn log_attempt(&self, visitor: &Visitor) {
        if self.terms.config.log.connections {
            let [database, user] =
                [&visitor.database, &visitor.agent].map(|name| printable(clipped(name)));
            let tls = self.origin.tls.as_deref().unwrap_or("no");
            tracing::info!(peer = %self.origin, "login attempt: db={database} user={user} tls={tls}");
        }
    }

    /// Puts a rejection in the log and on record.
    fn report(&self, visitor: &Visitor, rejection: Rejection) -> Rejection {
        let (user, database) = (clipped(&visitor.agent), clipped(&visitor.database));
        if let Some(rule) = rejection.rule() {
            let visitor = self.origin.visitor(user.to_owned(), database.to_owned());
            self.engine.record_failed_login(&visitor, rule);
        }
        let (peer, reason) = (&self.origin, printable(&rejection.to_string()));
        match self.terms.config.log.disconnections && rejection != Rejection::Gone {
            true => tracing::info!(database, user, %peer, "closing because: {reason}"),
            false => tracing::debug!(database, user, %peer, "closing because: {reason}"),
        }
        rejection
    }
}

fn clipped(name: &str) -> &str {
    &name[..name.floor_char_boundary(RECORDED_NAME_BYTES)]
}

/// A stranger's text cannot start a line of the log.
fn printable(text: &str) -> String {
    let chars = text.chars().take(LOGGED_REASON_CHARS);
    chars.map(|it| if it.is_control() { '?' } else { it }).collect()
}
