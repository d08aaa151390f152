//! The client's socket and its two buffers.
//!
//! Output is held back until it is released, which happens only after its audit record is
//! written. Until then it can be taken back.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use pgleash_connect::Stream;
use pgleash_policy::Listen;
use pgleash_upstream::relay::{Link, frame};
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use super::message;
use crate::Failure;
use crate::access::Access;
use crate::bulk::BULK_BYTES;
use crate::call::Collector;
use crate::interrupt::Request;

/// An idle client keeps buffers up to this size.
const SMALL: usize = 1024;
/// How long a closing connection's last words may take to leave.
const LINGER: Duration = Duration::from_secs(1);
const TERMINATE: &[u8] = b"X\0\0\0\x04";

pub(crate) struct Client {
    peer: Peer,
    input: BytesMut,
    /// What is still to come of a message that was too large to keep.
    discard: usize,
    grown: bool,
    output: BytesMut,
    /// Counted from the start of the connection.
    written: u64,
    released: u64,
    bounds: message::Bounds,
}

enum Peer {
    Socket(Stream),
    /// A tool's call: all of its input is there from the start.
    Call(Box<Collector>),
}

/// The client has closed its connection, or it broke.
pub(crate) struct Gone;

impl Client {
    pub fn new(stream: Stream, unread: &[u8], listen: &Listen) -> Self {
        Self::of(Peer::Socket(stream), unread.into(), message::Bounds::of(listen))
    }

    pub fn collecting(collector: Collector, batch: BytesMut) -> Self {
        Self::of(Peer::Call(Box::new(collector)), batch, message::Bounds::of(&Listen::default()))
    }

    fn of(peer: Peer, input: BytesMut, bounds: message::Bounds) -> Self {
        Self {
            peer,
            input,
            discard: 0,
            grown: false,
            output: BytesMut::new(),
            written: 0,
            released: 0,
            bounds,
        }
    }

    /// For a call: its collector, which has now been given all of the output.
    pub fn collector(&mut self) -> Option<&mut Collector> {
        let Peer::Call(collector) = &mut self.peer else { return None };
        self.written += self.output.len() as u64;
        self.released = self.written;
        collector.take(self.output.split());
        Some(collector)
    }

    /// For a call: the `id` of its audit records.
    pub fn call_id(&self) -> Option<u64> {
        if let Peer::Call(collector) = &self.peer { Some(collector.rows.audit_id) } else { None }
    }

    /// The next whole message, unless the client has yet to read earlier answers. Of a statement
    /// or Bind that is too large only the header is returned.
    pub fn next_message(&mut self) -> Result<Option<Bytes>, Failure> {
        self.next_message_by(message::size_to_keep)
    }

    /// `size_to_keep` says from a header how much of its message to wait for.
    pub fn next_message_by(
        &mut self,
        size_to_keep: impl Fn(u8, usize) -> Result<usize, Failure>,
    ) -> Result<Option<Bytes>, Failure> {
        let skipped = self.discard.min(self.input.len());
        self.input.advance(skipped);
        self.discard -= skipped;
        let Some((tag, size)) = frame::header(&self.input).filter(|_| self.has_room()) else {
            return Ok(None);
        };
        self.bounds.check(tag, size)?;
        let kept = size_to_keep(tag, size)?;
        if self.input.len() < kept {
            return Ok(None);
        }
        self.discard = size - kept;
        Ok(Some(self.input.split_to(kept).freeze()))
    }

    /// The size of a socket's next message, if that is very large and can be taken up now.
    pub fn bulk_at_hand(&self) -> Option<usize> {
        let (_, size) = frame::header(&self.input).filter(|(_, size)| *size > BULK_BYTES)?;
        let is_whole = self.discard == 0 && size <= self.input.len() && self.has_room();
        (is_whole && matches!(self.peer, Peer::Socket(_))).then_some(size)
    }

    /// The type of the next message, if it has begun to arrive.
    pub fn next_tag(&self) -> Option<u8> {
        self.input.first().copied()
    }

    /// Its last words, which have yet to be taken up, are Terminate.
    pub fn has_said_goodbye(&self) -> bool {
        self.input.ends_with(TERMINATE)
    }

    /// Many small messages are coming, as in a COPY.
    pub fn expect_bulk(&mut self) {
        self.grown = true;
        self.input.reserve(Link::CHUNK);
    }

    pub fn output(&mut self) -> &mut BytesMut {
        &mut self.output
    }

    pub fn position(&self) -> u64 {
        self.written + self.output.len() as u64
    }

    pub fn held_back(&self) -> usize {
        (self.position() - self.released) as usize
    }

    pub fn release(&mut self) {
        self.released = self.position();
    }

    /// Takes back the output after `position`, as far as it has not been released.
    pub fn retract(&mut self, position: u64) {
        self.output.truncate((position.max(self.released) - self.written) as usize);
    }

    /// False while the client reads more slowly than answers come.
    pub fn has_room(&self) -> bool {
        self.output.len() < Link::CHUNK
    }

    /// Ready once all released output is sent.
    pub fn poll_send(&mut self, context: &mut Context) -> Poll<Result<(), Gone>> {
        self.grown |= self.output.len() > SMALL;
        let before = self.output.len();
        let count = (self.released - self.written) as usize;
        let sent = match &mut self.peer {
            Peer::Socket(stream) => poll_send(stream, context, &mut self.output, count),
            Peer::Call(collector) => {
                collector.take(self.output.split_to(count));
                Poll::Ready(Ok(()))
            }
        };
        self.written += (before - self.output.len()) as u64;
        sent.map_err(|_| Gone)
    }

    /// Ready once more input has come.
    pub fn poll_receive(&mut self, context: &mut Context) -> Poll<Result<(), Gone>> {
        let Peer::Socket(stream) = &mut self.peer else { return Poll::Pending };
        let expected = frame::header(&self.input).map_or(0, |(_, size)| size).max(self.discard);
        if self.input.capacity() - self.input.len() < SMALL / 4 || expected > self.input.capacity()
        {
            // A header can claim any size, so grow by no more than has really come.
            let more = expected
                .max(self.input.len())
                .clamp(SMALL / 2, self.input.len().max(Link::CHUNK / 4));
            self.grown |= self.input.len() + more > SMALL;
            self.input.reserve(more);
        }
        poll_receive(stream, context, &mut self.input).map_err(|_| Gone)
    }

    /// Sends what is released, and reads ahead a little so as to notice a client that leaves.
    pub fn attend(&mut self, context: &mut Context) -> Result<(), Gone> {
        if let Poll::Ready(sent) = self.poll_send(context) {
            sent?;
        }
        while self.input.len() < Link::CHUNK {
            let Poll::Ready(received) = self.poll_receive(context) else { break };
            received?;
        }
        Ok(())
    }

    /// Sends what is released, if the client takes it soon. One that is drained may take its time.
    pub async fn linger(&mut self, access: &Access) {
        let interrupt = access.interrupt();
        // Only a shutdown follows its `Drain` with a `Close`.
        if interrupt.is_raised(Request::Drain) && access.engine().is_draining() {
            tokio::select! {
                _ = self.see_off() => return,
                _ = interrupt.closed() => {}
            }
        }
        timeout(LINGER, poll_fn(|context| self.poll_send(context))).await.ok();
    }

    /// Closing over a statement that has crossed the goodbye would reset the connection, and lose
    /// the end of the answer before it. So the client is left to close first.
    async fn see_off(&mut self) -> Result<(), Gone> {
        poll_fn(|context| self.ignore_input(context).map(|()| self.poll_send(context))?).await?;
        if let Peer::Socket(stream) = &mut self.peer {
            stream.shutdown().await.map_err(|_| Gone)?;
        }
        let closed = poll_fn(|context| self.ignore_input(context).map(|()| Poll::Pending)?);
        timeout(LINGER, closed).await.unwrap_or(Ok(()))
    }

    fn ignore_input(&mut self, context: &mut Context) -> Result<(), Gone> {
        loop {
            self.input.clear();
            let Poll::Ready(received) = self.poll_receive(context) else { return Ok(()) };
            received?;
        }
    }

    /// Gives back the memory that a large statement or result took.
    pub fn shrink(&mut self) {
        if self.grown && self.input.is_empty() && self.output.is_empty() {
            (self.input, self.output, self.grown) = (BytesMut::new(), BytesMut::new(), false);
        }
    }
}

/// Sends, and removes, the first `count` bytes of `buffer`.
pub(crate) fn poll_send(
    stream: &mut Stream,
    context: &mut Context,
    buffer: &mut BytesMut,
    mut count: usize,
) -> Poll<io::Result<()>> {
    while count > 0 {
        let sent = ready!(Pin::new(&mut *stream).poll_write(context, &buffer[..count]))?;
        if sent == 0 {
            return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
        }
        buffer.advance(sent);
        count -= sent;
    }
    Pin::new(stream).poll_flush(context)
}

/// Reads once; the end of the stream is an error.
pub(crate) fn poll_receive(
    stream: &mut Stream,
    context: &mut Context,
    buffer: &mut BytesMut,
) -> Poll<io::Result<()>> {
    match ready!(pin!(stream.read_buf(buffer)).poll(context))? {
        0 => Poll::Ready(Err(io::ErrorKind::UnexpectedEof.into())),
        _ => Poll::Ready(Ok(())),
    }
}
