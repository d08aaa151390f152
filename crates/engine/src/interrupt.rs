//! Reaches a session from outside its task.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
use std::task::{Context, Poll};

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;

use crate::Failure;

#[derive(Clone, Copy)]
pub(crate) enum Request {
    /// Stop the statement under way.
    Cancel = 1,
    /// Close once no transaction is open.
    Drain = 2,
    /// Close now.
    Close = 4,
    /// Take up the config that has been reloaded.
    Reload = 8,
    /// Beside `Drain`: begin no transaction, though the client has sent it.
    Leave = 16,
}

#[derive(Default)]
pub(crate) struct Interrupt {
    requests: AtomicU8,
    waker: AtomicWaker,
    farewell: Mutex<Option<Failure>>,
}

impl Interrupt {
    pub fn raise(&self, request: Request) {
        self.requests.fetch_or(request as u8, SeqCst);
        self.waker.wake();
    }

    /// Raises `Drain` or `Close`, with what the client is to be told.
    pub fn dismiss(&self, request: Request, farewell: Failure) {
        *self.farewell.lock() = Some(farewell);
        self.raise(request);
    }

    /// Why the session is to drain or close.
    pub fn farewell(&self) -> Failure {
        self.farewell.lock().clone().unwrap_or_else(Failure::shutting_down)
    }

    /// Ends at a `Close`, with the farewell.
    pub async fn closed(&self) -> Failure {
        poll_fn(|context| {
            self.listen(context);
            match self.is_raised(Request::Close) {
                true => Poll::Ready(self.farewell()),
                false => Poll::Pending,
            }
        })
        .await
    }

    /// Wakes the task at the next request.
    pub fn listen(&self, context: &Context) {
        self.waker.register(context.waker());
    }

    pub fn is_raised(&self, request: Request) -> bool {
        self.requests.load(SeqCst) & request as u8 != 0
    }

    pub fn is_any_raised(&self) -> bool {
        self.requests.load(SeqCst) != 0
    }

    pub fn take(&self, request: Request) -> bool {
        let raised = self.is_raised(request);
        if raised {
            self.requests.fetch_and(!(request as u8), SeqCst);
        }
        raised
    }
}

/// Answers a client's CancelRequest. It reaches the session, never a backend, so it cannot hit
/// the statement of whoever has that backend next.
#[derive(Clone)]
pub struct Canceller(pub(crate) Arc<Interrupt>);

impl Canceller {
    pub fn cancel(&self) {
        self.0.raise(Request::Cancel);
    }
}
