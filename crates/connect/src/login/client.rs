//! Connections of tokio-postgres. It logs in with plain passwords only, so it gets a stream on
//! which the login has been done already.

use std::io;
use std::ops::{Deref, DerefMut};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::BytesMut;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::oneshot;
use tokio_postgres::config::SslMode;
use tokio_postgres::tls::NoTlsStream;
use tokio_postgres::{Client, Config, Connection, NoTls};

use crate::dsn::ServerKind;
use crate::{ConnectError, Dsn, Stream};

/// Time for a dropped [`Line`] to say goodbye.
const GOODBYE: Duration = Duration::from_secs(1);

/// A client whose connection closes with it. That of a plain one waits for the replies to requests
/// that were given up, which a frozen or cut-off server never sends.
pub struct Line {
    client: Client,
    _held: oneshot::Sender<()>,
}

impl Deref for Line {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl DerefMut for Line {
    fn deref_mut(&mut self) -> &mut Client {
        &mut self.client
    }
}

impl Dsn {
    /// A logged-in client, whose connection runs as a task until the client is dropped and answered.
    pub async fn client(&self, application_name: &str) -> Result<Client, ConnectError> {
        self.client_until(application_name, std::future::pending()).await
    }

    /// The same, for a process that lives on after it has given a request up.
    pub async fn line(&self, application_name: &str) -> Result<Line, ConnectError> {
        let (_held, dropped) = oneshot::channel();
        let end = async {
            dropped.await.ok();
            tokio::time::sleep(GOODBYE).await;
        };
        Ok(Line { client: self.client_until(application_name, end).await?, _held })
    }

    async fn client_until(
        &self,
        application_name: &str,
        end: impl Future<Output = ()> + Send + 'static,
    ) -> Result<Client, ConnectError> {
        let (client, connection) =
            self.connect(|stream| self.start(stream, application_name)).await?;
        let server = self.to_string();
        tokio::spawn(async move {
            tokio::select! {
                outcome = connection => if let Err(error) = outcome {
                    tracing::debug!(server, %error, "connection ended");
                },
                () = end => {}
            }
        });
        Ok(client)
    }

    pub(crate) async fn server_kind(&self, stream: Stream) -> Result<ServerKind, ConnectError> {
        let (client, connection) = self.start(stream, "pgleash").await?;
        let standby = connection.parameter("in_hot_standby") == Some("on");
        drop(client);
        connection.await.map_err(ConnectError::Login)?;
        Ok(if standby { ServerKind::Standby } else { ServerKind::Primary })
    }

    async fn start(
        &self,
        mut stream: Stream,
        application_name: &str,
    ) -> Result<(Client, Connection<Judged, NoTlsStream>), ConnectError> {
        let parameters = [("client_encoding", "UTF8"), ("application_name", application_name)];
        let unread = self.authenticate(&mut stream, &parameters).await?;
        let judged = Judged { stream, unread, has_started: false };
        let mut config = Config::new();
        config.user(self.user()).ssl_mode(SslMode::Disable);
        config.connect_raw(judged, NoTls).await.map_err(ConnectError::Login)
    }
}

/// Swallows the first write, which is a whole start-up packet, and answers with the server's verdict.
struct Judged {
    stream: Stream,
    unread: BytesMut,
    has_started: bool,
}

impl AsyncRead for Judged {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            return Pin::new(&mut self.stream).poll_read(cx, buf);
        }
        let length = self.unread.len().min(buf.remaining());
        buf.put_slice(&self.unread.split_to(length));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Judged {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        match std::mem::replace(&mut self.has_started, true) {
            true => Pin::new(&mut self.stream).poll_write(cx, buf),
            false => Poll::Ready(Ok(buf.len())),
        }
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
