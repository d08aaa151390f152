//! Trino's client protocol: a POST, then a GET of each `nextUri` until there is none.

use std::sync::Arc;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use pgleash_connect::{read_secret, read_text};
use pgleash_policy::Trino;
use pgleash_query::lake::Fault;
use reqwest::header::RETRY_AFTER;
use reqwest::{Certificate, Method, RequestBuilder, StatusCode, Url, redirect};
use serde::Deserialize;
use serde_json::Value as Json;
use tokio::time::sleep;

use crate::explained;

/// What the protocol asks for after a 502, 503 or 504.
const PAUSE: Duration = Duration::from_millis(75);
const MAX_ATTEMPTS: u32 = 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Trino aims at 1 MB and stops at 128.
const MAX_PAGE_BYTES: usize = 128 << 20;

pub(super) struct Client {
    http: reqwest::Client,
    statements: Url,
    pub declared: Trino,
}

/// Dropping it before its end cancels it.
pub(super) struct Query {
    client: Arc<Client>,
    /// Until it has been sent.
    start: Option<(String, String, String)>,
    next: Option<Url>,
}

pub(super) struct Page {
    pub rows: Vec<Vec<Json>>,
    /// So far, from storage.
    pub scanned: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Results {
    next_uri: Option<String>,
    data: Option<Vec<Vec<Json>>>,
    stats: Stats,
    error: Option<QueryError>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stats {
    #[serde(default)]
    physical_input_bytes: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct QueryError {
    #[serde(default)]
    message: String,
    error_name: String,
    error_type: String,
}

fn unavailable(error: impl std::error::Error) -> Fault {
    Fault::Unavailable(format!("Trino: {}", explained(&error)))
}

impl Client {
    pub fn new(declared: &Trino) -> Result<Self, Fault> {
        // The credentials go to the configured server and nowhere else.
        let mut builder = reqwest::Client::builder().redirect(redirect::Policy::none()).no_proxy();
        if let Some(path) = &declared.ca {
            let roots =
                Certificate::from_pem_bundle(read_text(path).map_err(unavailable)?.as_bytes());
            builder = builder.tls_certs_only(roots.map_err(unavailable)?);
        } else if declared.url.starts_with("http:") {
            builder = builder.tls_certs_only([]);
        }
        Ok(Self {
            http: builder.connect_timeout(CONNECT_TIMEOUT).build().map_err(unavailable)?,
            statements: Url::parse(&format!("{}/v1/statement", declared.url))
                .map_err(unavailable)?,
            declared: declared.clone(),
        })
    }

    /// `session` has its properties, as `name=value` with commas between them.
    pub fn query(self: &Arc<Self>, sql: String, session: String, agent: &str) -> Query {
        let agent = format!("agent={}", utf8_percent_encode(agent, NON_ALPHANUMERIC));
        Query { client: self.clone(), start: Some((sql, session, agent)), next: None }
    }

    fn request(&self, method: Method, url: &Url) -> Result<RequestBuilder, Fault> {
        let Trino { user, password, token, .. } = &self.declared;
        let mut request = self.http.request(method, url.clone()).header("X-Trino-User", user);
        if let Some(password) = password {
            request = request
                .basic_auth(user, Some(read_secret(password).map_err(unavailable)?.expose()));
        }
        if let Some(token) = token {
            request = request.bearer_auth(read_secret(token).map_err(unavailable)?.expose());
        }
        Ok(request)
    }

    /// A page can be asked for again, and a statement that is sent twice only reads twice.
    async fn exchange(
        &self,
        request: impl Fn() -> Result<RequestBuilder, Fault>,
    ) -> Result<Results, Fault> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            let (pause, fault) = match receive(request()?).await {
                Err(error) => (PAUSE, unavailable(error.without_url())),
                Ok((status, _, body)) if body.len() > MAX_PAGE_BYTES && status.is_success() => {
                    return Err(Fault::Memory);
                }
                Ok((StatusCode::OK, _, body)) if !body.is_empty() => {
                    let strange =
                        |_| Fault::Unavailable("the server does not speak Trino's protocol".into());
                    return serde_json::from_slice(&body).map_err(strange);
                }
                Ok((status, wait, _)) => {
                    let fault = Fault::Unavailable(format!("Trino answers {status}"));
                    match status.as_u16() {
                        200 | 429 | 502..=504 => (wait.unwrap_or(PAUSE), fault),
                        _ => return Err(fault),
                    }
                }
            };
            if attempts == MAX_ATTEMPTS {
                return Err(fault);
            }
            sleep(pause).await;
        }
    }
}

/// With the time that `Retry-After` asks for.
async fn receive(
    request: RequestBuilder,
) -> reqwest::Result<(StatusCode, Option<Duration>, Vec<u8>)> {
    let (mut response, mut body) = (request.send().await?, Vec::new());
    while body.len() <= MAX_PAGE_BYTES
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    let wait =
        response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse::<u32>().ok());
    Ok((response.status(), wait.map(|it| Duration::from_secs(it.into())), body))
}

impl Query {
    pub async fn next(&mut self) -> Result<Option<Page>, Fault> {
        let client = &self.client;
        let results = match (self.start.take(), &self.next) {
            (Some((sql, session, agent)), _) => {
                let post = || {
                    Ok(client
                        .request(Method::POST, &client.statements)?
                        .header("X-Trino-Source", "pgleash")
                        .header("X-Trino-Client-Info", &agent)
                        .header("X-Trino-Session", &session)
                        .header("X-Trino-Time-Zone", "UTC")
                        // Or times would be rounded to milliseconds.
                        .header("X-Trino-Client-Capabilities", "PARAMETRIC_DATETIME")
                        .body(sql.clone()))
                };
                client.exchange(post).await?
            }
            (None, Some(next)) => client.exchange(|| client.request(Method::GET, next)).await?,
            (None, None) => return Ok(None),
        };
        // Behind a balancer Trino names itself as it knows itself, so only the path is taken.
        let rebased = |told: Url| {
            let mut next = client.statements.clone();
            next.set_path(told.path());
            next.set_query(told.query());
            next
        };
        self.next = results
            .next_uri
            .map(|it| Url::parse(&it).map(rebased))
            .transpose()
            .map_err(unavailable)?;
        match results.error {
            Some(error) => Err(error.into()),
            None => Ok(Some(Page {
                rows: results.data.unwrap_or_default(),
                scanned: results.stats.physical_input_bytes,
            })),
        }
    }
}

impl Drop for Query {
    fn drop(&mut self) {
        let cancel =
            self.next.as_ref().and_then(|next| self.client.request(Method::DELETE, next).ok());
        if let Some((cancel, runtime)) = cancel.zip(tokio::runtime::Handle::try_current().ok()) {
            runtime.spawn(cancel.timeout(CONNECT_TIMEOUT).send());
        }
    }
}

impl From<QueryError> for Fault {
    fn from(QueryError { message, error_name, error_type }: QueryError) -> Self {
        let code = match (&*error_name, &*error_type) {
            ("EXCEEDED_SCAN_LIMIT", _) => return Self::Scan(None),
            ("EXCEEDED_GLOBAL_MEMORY_LIMIT", _) => return Self::Memory,
            ("EXCEEDED_TIME_LIMIT", _) => return Self::Timeout,
            ("PERMISSION_DENIED", _) => "42501",
            ("TABLE_NOT_FOUND" | "SCHEMA_NOT_FOUND" | "CATALOG_NOT_FOUND", _) => "42P01",
            ("COLUMN_NOT_FOUND", _) => "42703",
            ("INVALID_CAST_ARGUMENT", _) => "22P02",
            ("NUMERIC_VALUE_OUT_OF_RANGE", _) => "22003",
            ("USER_CANCELED" | "ADMINISTRATIVELY_KILLED", _) => "57014",
            ("SERVER_STARTING_UP" | "SERVER_SHUTTING_DOWN" | "NO_NODES_AVAILABLE", _) => "57P03",
            ("QUERY_QUEUE_FULL", _) => "53300",
            ("HIVE_BAD_DATA" | "HIVE_CANNOT_OPEN_SPLIT" | "HIVE_CURSOR_ERROR", _) => "XX001",
            (_, "USER_ERROR") => "22000",
            (_, "INSUFFICIENT_RESOURCES") => "53000",
            (_, "EXTERNAL") => "58000",
            _ => "XX000",
        };
        Self::Query { code, message: format!("Trino: {message} ({error_name})") }
    }
}
