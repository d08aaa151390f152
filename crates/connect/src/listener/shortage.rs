//! A listener with no descriptor to accept on. The kernel would keep its clients waiting for as long
//! as that lasts, so once a second they are turned away, on a descriptor that is kept for this.

use std::fs::File;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::task::coop::unconstrained;

use super::{ACCEPT_RETRY, Socket};

const RETRIES: u128 = 1000 / ACCEPT_RETRY.as_millis();
/// Newcomers must not keep the thread.
const MOST_AT_ONCE: usize = 4096;

pub(super) struct Shortage(Mutex<State>);

struct State {
    spare: Option<File>,
    failures: u128,
}

impl Shortage {
    pub(super) fn new() -> Self {
        Self(Mutex::new(State { spare: spare(), failures: 0 }))
    }

    pub(super) fn end(&self) {
        self.0.lock().failures = 0;
    }

    /// After each failure to accept.
    pub(super) fn endure(&self, socket: &Socket) {
        let mut state = self.0.lock();
        state.failures += 1;
        if state.failures.is_multiple_of(RETRIES) {
            state.spare = None;
            let waiting =
                std::iter::from_fn(|| unconstrained(socket.accept()).now_or_never()?.ok());
            waiting.take(MOST_AT_ONCE).for_each(drop);
        }
        state.spare = state.spare.take().or_else(spare);
    }
}

fn spare() -> Option<File> {
    File::open("/").ok()
}
