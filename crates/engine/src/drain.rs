//! The shutdown that fails no statement which has started.
//!
//! A session ends between two transactions, and its policy bounds how long one can take. What no
//! policy bounds (an observed statement, a client that stalls) gets the same time, and no more.

use std::sync::Arc;
use std::time::Duration;

use pgleash_policy::Policy;
use tokio::time::{Instant, sleep, timeout};

use crate::Engine;
use crate::interrupt::Request;
use crate::operator::LAST_CALL;
use crate::registration::Client;

/// A client that has asked for something this lately is likely to be in the middle of its errand.
const QUIET: Duration = Duration::from_millis(250);
/// One that is never quiet is served for this long.
const LAST_ORDERS: Duration = Duration::from_secs(1);
/// One that always has its next statement waiting is served for this long at most.
const LONGEST_PIPELINE: Duration = Duration::from_secs(10);
const ROUND: Duration = Duration::from_millis(20);

/// From the start of the drain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Notice {
    last_transaction: Duration,
    end: Duration,
}

impl Notice {
    /// A statement may wait a `timeout` for the catalog and one for a backend, and then run for one.
    fn under(policy: &Policy) -> Self {
        let last_transaction = policy.timeout.min(LONGEST_PIPELINE);
        let longest = last_transaction + policy.transaction_timeout.max(3 * policy.timeout);
        Self { last_transaction, end: longest + LAST_ORDERS }
    }

    fn serve(self, client: &Client, elapsed: Duration) {
        let is_quiet = client.status.last_request().elapsed().is_ok_and(|it| it >= QUIET);
        // A tool's call ends with its one statement.
        let is_session = client.visitor.tool.is_none();
        let steps = [
            (Request::Drain, is_session && (is_quiet || elapsed >= LAST_ORDERS)),
            (Request::Leave, is_session && elapsed >= self.last_transaction.max(LAST_ORDERS)),
            (Request::Close, elapsed >= self.end),
        ];
        for (request, is_due) in steps {
            if is_due && !client.interrupt.is_raised(request) {
                client.interrupt.raise(request);
            }
        }
    }
}

impl Engine {
    /// Admits nobody more, and returns when the clients have gone, with what is left of their time.
    pub async fn drain(&self) -> Duration {
        let (began, mut staying) = (Instant::now(), self.begin_drain());
        let policies = &self.config().policies;
        let ends = policies.values().map(|policy| Notice::under(policy).end);
        let end =
            ends.chain(staying.iter().map(|(_, notice)| notice.end)).max().unwrap_or_default();
        let gone = async {
            while !staying.is_empty() {
                staying.iter().for_each(|(client, notice)| notice.serve(client, began.elapsed()));
                sleep(ROUND).await;
                let directory = self.directory.lock();
                staying.retain(|(client, _)| directory.clients.contains_key(&client.number));
            }
        };
        timeout(end + LAST_CALL, gone).await.ok();
        end.saturating_sub(began.elapsed())
    }

    /// The doors still listen then, for cancels, probes and the console.
    pub fn is_draining(&self) -> bool {
        self.directory.lock().is_draining
    }

    fn begin_drain(&self) -> Vec<(Arc<Client>, Notice)> {
        let mut directory = self.directory.lock();
        (directory.is_closing, directory.is_draining) = (true, true);
        let notice = |client: &Client| match client.principal.declaration(&directory.config) {
            Ok((_, policy)) => Notice::under(policy),
            Err(_) => Notice::under(&Policy::default()),
        };
        directory.clients.values().map(|client| (client.clone(), notice(client))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_notice_outlasts_a_transaction_and_a_statement_that_waits() {
        let seconds = Duration::from_secs;
        let under = |timeout| Notice::under(&Policy { timeout, ..Policy::default() });
        assert_eq!(under(seconds(15)), Notice { last_transaction: seconds(10), end: seconds(71) });
        assert_eq!(under(seconds(100)).end, seconds(311));
    }
}
