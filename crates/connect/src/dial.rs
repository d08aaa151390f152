//! Finds a server among a DSN's hosts, and the encryption that it admits, in libpq's order.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::BytesMut;
use postgres_protocol::message::frontend;
use socket2::SockRef;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream, lookup_host};

use crate::dsn::{Host, ServerKind, SslMode};
use crate::{ConnectError, Dsn, Stream, tls};

/// The error of a login, as far as it decides what to try next.
pub trait LoginError: From<ConnectError> {
    /// The SQLSTATE with which the server refused the login, if it did.
    fn sqlstate(&self) -> Option<&str>;
}

impl LoginError for ConnectError {
    fn sqlstate(&self) -> Option<&str> {
        match self {
            Self::Login(error) => Some(error.code()?.code()),
            _ => None,
        }
    }
}

/// What `pg_hba.conf` answers, so the other kind of encryption may be admitted.
const NOT_ADMITTED: &str = "28000";
const STARTING_OR_STOPPING: &str = "57P03";

enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl Dsn {
    /// A socket to the first server that answers, ready for a StartupMessage or CancelRequest.
    ///
    /// To log in, use [`Dsn::connect`]: only that can try again after the server's refusal.
    pub async fn open(&self) -> Result<Stream, ConnectError> {
        self.try_hosts(|stream| std::future::ready(Ok(stream))).await
    }

    /// Opens sockets and runs `login` on them until a server admits it, each within
    /// `connect_timeout`. This is what makes `sslmode=allow` and `prefer` fall back.
    pub async fn connect<T, E, F>(&self, login: impl Fn(Stream) -> F) -> Result<T, E>
    where
        E: LoginError,
        F: Future<Output = Result<T, E>>,
    {
        if let Some(request) = self.password_request() {
            // So that its time does not count against the server.
            Box::pin(request.password()).await.map_err(ConnectError::from)?;
        }
        self.try_hosts(login).await
    }

    /// `connect_timeout`, for what follows a login.
    pub fn patience(&self) -> Duration {
        self.socket.connect_timeout.unwrap_or(Duration::MAX)
    }

    async fn try_hosts<T, E, F>(&self, login: impl Fn(Stream) -> F) -> Result<T, E>
    where
        E: LoginError,
        F: Future<Output = Result<T, E>>,
    {
        let mut failure = None;
        for (kind, host) in self.candidates() {
            let addresses = self.in_time(host, addresses(host)).await.unwrap_or_else(|error| {
                failure = Some(E::from(error));
                Vec::new()
            });
            for address in addresses {
                match self.in_time(host, self.attempt(kind, host, &address, &login)).await {
                    Err(error)
                        if error.sqlstate().is_none_or(|code| code == STARTING_OR_STOPPING) =>
                    {
                        failure = Some(error)
                    }
                    settled => return settled,
                }
            }
        }
        Err(failure
            .unwrap_or_else(|| unreachable(self, io::Error::other("it has no address")).into()))
    }

    fn candidates(&self) -> Vec<(ServerKind, &Host)> {
        self.kinds.iter().flat_map(|kind| self.hosts.iter().map(|host| (*kind, host))).collect()
    }

    async fn in_time<T, E: LoginError>(
        &self,
        host: &Host,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let Some(limit) = self.socket.connect_timeout else { return work.await };
        let late = |_| ConnectError::Timeout { server: host.to_string(), limit };
        tokio::time::timeout(limit, work).await.map_err(late)?
    }

    async fn attempt<T, E, F>(
        &self,
        kind: ServerKind,
        host: &Host,
        address: &Address,
        login: &impl Fn(Stream) -> F,
    ) -> Result<T, E>
    where
        E: LoginError,
        F: Future<Output = Result<T, E>>,
    {
        if kind != ServerKind::Any {
            match self.log_in(host, address, &|stream| self.server_kind(stream)).await {
                Ok(found) if found != kind => {
                    return Err(ConnectError::WrongKind { server: host.to_string() }.into());
                }
                probe => probe?,
            };
        }
        self.log_in(host, address, login).await
    }

    async fn log_in<T, E, F>(
        &self,
        host: &Host,
        address: &Address,
        login: &impl Fn(Stream) -> F,
    ) -> Result<T, E>
    where
        E: LoginError,
        F: Future<Output = Result<T, E>>,
    {
        let address = match address {
            Address::Tcp(address) => *address,
            Address::Unix(path) => {
                let socket = UnixStream::connect(path).await;
                return login(Stream::Unix(socket.map_err(|cause| unreachable(host, cause))?))
                    .await;
            }
        };
        let mode = self.tls.mode;
        let stream = match self.dial(host, address, mode >= SslMode::Prefer).await {
            Err(ConnectError::Handshake { .. }) if mode == SslMode::Prefer => {
                self.dial(host, address, false).await?
            }
            stream => stream?,
        };
        let encrypted = matches!(stream, Stream::Tls(_));
        let may_switch = mode == SslMode::Allow || (mode == SslMode::Prefer && encrypted);
        let refusal = match login(stream).await {
            Err(refusal) if may_switch && refusal.sqlstate() == Some(NOT_ADMITTED) => refusal,
            settled => return settled,
        };
        let Ok(stream) = self.dial(host, address, !encrypted).await else { return Err(refusal) };
        match login(stream).await {
            Err(again) if again.sqlstate() == Some(NOT_ADMITTED) => Err(refusal),
            settled => settled,
        }
    }

    async fn dial(
        &self,
        host: &Host,
        address: SocketAddr,
        ask_for_tls: bool,
    ) -> Result<Stream, ConnectError> {
        let mut tcp = self.tcp(address).await.map_err(|cause| unreachable(host, cause))?;
        if !ask_for_tls {
            return Ok(Stream::Tcp(tcp));
        }
        if !self.tls.direct {
            match request_tls(&mut tcp).await.map_err(|cause| unreachable(host, cause))? {
                b'S' => {}
                b'N' if self.tls.mode < SslMode::Require => return Ok(Stream::Tcp(tcp)),
                b'N' => return Err(ConnectError::TlsNotOffered { server: host.to_string() }),
                _ => return Err(ConnectError::TurnedAway { server: host.to_string() }),
            }
        }
        tls::handshake(&self.tls, host, address.ip(), tcp).await
    }

    async fn tcp(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let tcp = TcpStream::connect(address).await?;
        tcp.set_nodelay(true)?;
        if let Some(keepalive) = &self.socket.keepalive {
            SockRef::from(&tcp).set_tcp_keepalive(keepalive)?;
        }
        #[cfg(target_os = "linux")]
        SockRef::from(&tcp).set_tcp_user_timeout(Some(self.socket.user_timeout))?;
        Ok(tcp)
    }
}

async fn addresses(host: &Host) -> Result<Vec<Address>, ConnectError> {
    if let Some(address) = host.address {
        return Ok(vec![Address::Tcp((address, host.port).into())]);
    }
    if host.name.starts_with('/') {
        return Ok(vec![Address::Unix(
            Path::new(&host.name).join(format!(".s.PGSQL.{}", host.port)),
        )]);
    }
    let found = lookup_host((host.name.as_str(), host.port)).await;
    Ok(found.map_err(|cause| unreachable(host, cause))?.map(Address::Tcp).collect())
}

/// Reads exactly one byte, so that nothing sent before the handshake can pass for encrypted.
async fn request_tls(tcp: &mut TcpStream) -> io::Result<u8> {
    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    tcp.write_all(&request).await?;
    tcp.read_u8().await
}

fn unreachable(server: &impl ToString, cause: io::Error) -> ConnectError {
    ConnectError::Unreachable { server: server.to_string(), cause }
}
