//! Requests to a web server. Each has a connection of its own, so that dropping it hangs up.

use std::error::Error;

use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::header::{AUTHORIZATION, HOST};
use hyper::http::request::Builder;
use hyper::{StatusCode, Uri};
use hyper_util::rt::TokioIo;
use pgleash_policy::Secret;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::tls::https_tls;
use crate::{Stream, TlsError, read_secret};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

type Cause = Box<dyn Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum WebError {
    #[error("expected an http:// or https:// URL with no user name in it")]
    Url,
    #[error(transparent)]
    Tls(#[from] TlsError),
}

pub struct WebServer {
    url: Uri,
    host: String,
    tls: Option<TlsConnector>,
    /// Read anew for each request.
    token: Option<Secret>,
}

impl WebServer {
    /// Without `roots`, the system's certificate authorities are trusted.
    pub fn new(url: &str, roots: Option<&Path>, token: Option<Secret>) -> Result<Self, WebError> {
        let url: Uri = url.trim().parse().map_err(|_| WebError::Url)?;
        let authority = url.authority().filter(|it| !it.as_str().contains('@'));
        let host = authority.ok_or(WebError::Url)?.host().trim_matches(['[', ']']).to_owned();
        let tls = match url.scheme_str() {
            Some("https") => Some(https_tls(&host, roots)?),
            Some("http") => None,
            _ => return Err(WebError::Url),
        };
        Ok(Self { url, host, tls, token })
    }

    pub fn url(&self) -> &Uri {
        &self.url
    }

    /// `request` has the method and any further headers.
    pub async fn send(
        &self,
        request: Builder,
        body: String,
        max_bytes: usize,
    ) -> Result<(StatusCode, Bytes), Cause> {
        let mut request = request
            .uri(self.url.path_and_query().map_or("/", |it| it.as_str()))
            .header(HOST, self.url.authority().map_or("", |it| it.as_str()));
        if let Some(token) = &self.token {
            request =
                request.header(AUTHORIZATION, format!("Bearer {}", read_secret(token)?.expose()));
        }
        let request = request.body(body).map_err(|_| "the token is not a single line of text")?;
        let socket = timeout(CONNECT_TIMEOUT, self.connect()).await??;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
        let exchange = async move {
            let (head, body) = sender.send_request(request).await?.into_parts();
            Ok((head.status, Limited::new(body, max_bytes).collect().await?.to_bytes()))
        };
        // The connection ends when the exchange drops its sender.
        tokio::join!(exchange, connection).0
    }

    async fn connect(&self) -> Result<Stream, Cause> {
        let port = self.url.port_u16().unwrap_or(if self.tls.is_some() { 443 } else { 80 });
        let tcp = TcpStream::connect((&*self.host, port)).await?;
        tcp.set_nodelay(true)?;
        let Some(tls) = &self.tls else { return Ok(Stream::Tcp(tcp)) };
        Ok(Stream::Tls(Box::new(tls.connect(self.host.clone().try_into()?, tcp).await?)))
    }
}
