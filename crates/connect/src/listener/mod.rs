//! Accepts clients for a door. Each takes a seat in the door's lobby until it is known who it is.

mod ration;
mod shortage;
mod tcp;
mod unix;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use pgleash_policy::{Listen, SocketOptions};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use tokio::net::TcpListener;

use crate::Stream;
use crate::lobby::{Lobby, Network, Seat};
pub use ration::{Ration, STRANGER_BYTES};
use shortage::Shortage;
use unix::LocalListener;

const MAX_SEATS: u64 = 4096;
/// How long an HTTP client may take none of its answer.
const UNREAD_ANSWER: Duration = Duration::from_secs(60);
const ACCEPT_RETRY: Duration = Duration::from_millis(20);

/// Prints as its address or path.
pub struct Listener {
    socket: Socket,
    lobby: Arc<Lobby>,
    shortage: Shortage,
}

enum Socket {
    Tcp(TcpListener, SocketAddr),
    Unix(LocalListener),
}

pub struct Stranger {
    pub socket: Stream,
    /// `None` on the Unix socket.
    pub peer: Option<SocketAddr>,
    pub seat: Seat,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot listen for {purpose} on {place}: {cause}")]
pub struct ListenError {
    purpose: &'static str,
    place: String,
    cause: io::Error,
}

impl Listener {
    /// One for each address, in order, and then the Unix socket. They share one lobby.
    pub fn for_postgres(listen: &Listen) -> Result<Vec<Self>, ListenError> {
        let failed = |place, cause| ListenError { purpose: "Postgres clients", place, cause };
        let has_ipv4 = listen.postgres.iter().any(SocketAddr::is_ipv4);
        let mut sockets = Vec::new();
        for &address in &listen.postgres {
            match tcp::bind(address, &listen.socket, has_ipv4) {
                Ok((socket, address)) => sockets.push(Socket::Tcp(socket, address)),
                // `*` and `localhost` stand for both families, of which a host may have one.
                Err(error) if has_ipv4 && address.is_ipv6() && tcp::lacks_family(&error) => {
                    tracing::warn!(%address, %error, "not listening on this address");
                }
                Err(error) => return Err(failed(address.to_string(), error)),
            }
        }
        if let Some(unix) = &listen.unix {
            let socket = LocalListener::bind(unix, listen.socket.backlog)
                .map_err(|error| failed(unix.path.display().to_string(), error))?;
            sockets.push(Socket::Unix(socket));
        }
        let lobby = lobby();
        Ok(sockets.into_iter().map(|socket| Self::new(socket, Arc::clone(&lobby))).collect())
    }

    pub fn for_http(address: SocketAddr) -> Result<Self, ListenError> {
        let options = SocketOptions { user_timeout: Some(UNREAD_ANSWER), ..Default::default() };
        let (socket, address) = tcp::bind(address, &options, false)
            .map_err(|cause| ListenError { purpose: "HTTP", place: address.to_string(), cause })?;
        Ok(Self::new(Socket::Tcp(socket, address), lobby()))
    }

    fn new(socket: Socket, lobby: Arc<Lobby>) -> Self {
        Self { socket, lobby, shortage: Shortage::new() }
    }

    /// `None` for the Unix socket.
    pub fn address(&self) -> Option<SocketAddr> {
        match self.socket {
            Socket::Tcp(_, address) => Some(address),
            Socket::Unix(_) => None,
        }
    }

    /// Whether only this host can connect.
    pub fn is_local(&self) -> bool {
        self.address().is_none_or(|address| address.ip().to_canonical().is_loopback())
    }

    /// Outlasts any failure, such as running out of descriptors. Cancel safe.
    pub async fn accept(&self) -> Stranger {
        let mut reported = false;
        loop {
            match self.socket.accept().await {
                Ok((socket, peer)) => {
                    if reported {
                        self.shortage.end();
                    }
                    return Stranger { socket, peer, seat: self.lobby.enter(Network::of(peer)) };
                }
                Err(error) if Errno::from_io_error(&error) == Some(Errno::CONNABORTED) => {}
                Err(error) => {
                    if !std::mem::replace(&mut reported, true) {
                        tracing::warn!(address = %self, %error, "cannot accept clients");
                    }
                    self.shortage.endure(&self.socket);
                    tokio::time::sleep(ACCEPT_RETRY).await;
                }
            }
        }
    }
}

impl Socket {
    async fn accept(&self) -> io::Result<(Stream, Option<SocketAddr>)> {
        match self {
            Self::Tcp(socket, _) => socket.accept().await.map(|(it, peer)| (it.into(), Some(peer))),
            Self::Unix(local) => Ok((Stream::Unix(local.socket.accept().await?.0), None)),
        }
    }
}

/// Most descriptors stay free for agents, backends and the record.
fn lobby() -> Arc<Lobby> {
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    Lobby::new((descriptors / 4).clamp(1, MAX_SEATS) as usize)
}

impl fmt::Display for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.socket {
            Socket::Tcp(_, address) => address.fmt(f),
            Socket::Unix(local) => local.path.display().fmt(f),
        }
    }
}
