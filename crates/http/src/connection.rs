//! Serves one connection. It is a stranger's, with a few seconds and one answer, until a request
//! on it shows a valid token. `axum::serve` would wait for a request's head for ever.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use axum::Router;
use axum::http::header::CONNECTION;
use axum::http::{HeaderValue, Request};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use pgleash_connect::{Ration, STRANGER_BYTES, Seat, Stranger, Stream, describe_tls};
use tokio::io::{AsyncRead, AsyncWrite, copy, sink};
use tokio::sync::{Notify, watch};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

/// Room for the cookies and tracing headers that an ingress passes on.
const MAX_HEAD_BYTES: usize = 16 * 1024;
/// A TLS handshake reads on into the first record of a request, which may have the full size.
const HANDSHAKE_BYTES: u64 = STRANGER_BYTES + 18 * 1024;
/// Longer than the minute for which balancers keep a connection, so that they close it first.
const IDLE: Duration = Duration::from_secs(75);
/// Closing over a body that is still arriving would reset the connection and lose the answer.
const LINGER: Duration = Duration::from_secs(1);

/// Goes with each request of a connection.
#[derive(Default)]
pub(crate) struct Client {
    pub peer: Option<SocketAddr>,
    pub local: Option<SocketAddr>,
    pub tls: Option<String>,
    is_known: AtomicBool,
    recognition: Notify,
}

pub(crate) struct Connection {
    pub tls: Option<TlsAcceptor>,
    pub router: Router,
    /// Turns true when the process is about to end, which then waits for those who subscribed.
    pub closing: watch::Sender<bool>,
    /// Clients are to take their next request elsewhere.
    pub is_draining: Arc<AtomicBool>,
}

impl Client {
    pub fn has_shown_a_token(&self) {
        if !self.is_known.swap(true, Relaxed) {
            self.recognition.notify_one();
        }
    }
}

impl Connection {
    pub async fn receive(self, stranger: Stranger) {
        let Stranger { mut socket, peer, mut seat } = stranger;
        let Stream::Tcp(tcp) = &socket else { return };
        // Nothing is allocated for a silent socket.
        if seat.hold(tcp.readable()).await.is_err() {
            return;
        }
        seat.has_spoken();
        let client = Client { peer, local: tcp.local_addr().ok(), ..Client::default() };
        if let Err(error) = Box::pin(self.converse(&mut socket, client, &mut seat)).await {
            tracing::debug!(?peer, %error, "HTTP request failed");
        }
        timeout(LINGER, seat.hold(copy(&mut socket, &mut sink()))).await.ok();
    }

    async fn converse(
        self,
        socket: &mut Stream,
        client: Client,
        seat: &mut Seat,
    ) -> io::Result<()> {
        let Some(acceptor) = &self.tls else { return self.answer(socket, client, seat).await };
        let handshake = Box::pin(acceptor.accept(Ration::new(socket, HANDSHAKE_BYTES)));
        let mut socket = Box::new(seat.hold(handshake).await.map_err(io::Error::other)??);
        let (ration, session) = socket.get_mut();
        ration.lift();
        let client = Client { tls: Some(describe_tls(session)), ..client };
        Box::pin(self.answer(socket, client, seat)).await
    }

    /// hyper drops a request's future when its client hangs up, and that stops the query.
    async fn answer(
        self,
        socket: impl AsyncRead + AsyncWrite + Unpin,
        client: Client,
        seat: &mut Seat,
    ) -> io::Result<()> {
        let (client, router) = (Arc::new(client), TowerToHyperService::new(self.router));
        let service = service_fn(|mut request: Request<Incoming>| {
            request.extensions_mut().insert(Arc::clone(&client));
            let (response, client, is_draining) =
                (router.call(request), &client, &self.is_draining);
            async move {
                let Ok(mut response) = response.await;
                if !client.is_known.load(Relaxed) || is_draining.load(Relaxed) {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, Infallible>(response)
            }
        });
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(IDLE)
                .max_buf_size(MAX_HEAD_BYTES)
                .serve_connection(TokioIo::new(socket), service)
        );
        tokio::select! {
            biased;
            end = seat.hold(&mut connection) => if !client.is_known.load(Relaxed) || end.is_ok() {
                return end.map_err(io::Error::other)?.map_err(io::Error::other);
            },
            () = client.recognition.notified() => {}
        }
        seat.is_known();
        let mut closing = self.closing.subscribe();
        tokio::select! {
            biased;
            end = seat.hold(&mut connection) => if let Ok(end) = end {
                return end.map_err(io::Error::other);
            },
            _ = closing.wait_for(|is_closing| *is_closing) => {}
        }
        connection.as_mut().graceful_shutdown();
        connection.await.map_err(io::Error::other)
    }
}
