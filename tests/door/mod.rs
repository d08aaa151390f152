//! From the start of the process to the start of a session.

mod drain;
mod encoding;
mod http;
pub mod passwords;
mod serve;
mod startup;
mod strangers;
mod tls;

use std::process::Command;

use pgleash_harness::{Config, Endpoint, Postgres, Proxy, Wire};

use crate::PGLEASH;

const V3_0: u32 = 3 << 16;
const TLS_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];
const GSS_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 48];

/// For a new, empty database.
async fn config() -> Config {
    Config::new(&Postgres::shared().database().await.owner)
}

async fn proxy() -> Proxy {
    Proxy::start(PGLEASH, config().await).await
}

/// A proxy that is ready, started after this `ulimit` command.
async fn limited_proxy(ulimit: &str) -> Proxy {
    let mut proxy = Proxy::new(PGLEASH, config().await);
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!(r#"{ulimit} && exec "$0" serve"#), PGLEASH]);
    proxy.spawn_command(shell.current_dir(proxy.folder())).await;
    proxy.wait_until_ready().await;
    proxy
}

/// A connection with a start-up packet queued.
async fn knock(at: &Endpoint, version: u32, more: &[(&str, &str)]) -> Wire {
    let mut wire = Wire::open(at.address).await;
    wire.startup(version, &[&[("user", &*at.user), ("database", &at.database)], more].concat());
    wire
}

/// The body of a SASLInitialResponse.
fn sasl_initial(mechanism: &str, first: &str) -> Vec<u8> {
    [mechanism.as_bytes(), &[0], &(first.len() as u32).to_be_bytes(), first.as_bytes()].concat()
}

async fn assert_serves(to: &Endpoint) {
    assert_eq!(to.wire().await.run("select 1").await.value(), "1");
}
