//! Matches the server's replies to the queue of expected ones.

use std::sync::{Arc, Weak};

use bytes::BytesMut;

use super::frame::{self, Fields};
use super::{Cap, Expected, Link, Meter, Remainder, Report, Route, Shape};

/// Above any RowDescription or ParameterDescription.
const MAX_DESCRIPTION: usize = 1024 * 1024;
/// Room for a plan over ten thousand partitions.
pub(crate) const MAX_PLAN: usize = 32 * 1024 * 1024;

#[derive(Debug, PartialEq, Eq)]
pub enum Event {
    /// Every request before the next mark has succeeded.
    Reached,
    /// An agent's Execute has ended. The client has not been told.
    Ended(Ending),
    /// The answer to [`Link::show`] or [`Link::explain`]; `None` if it is too long to keep.
    Value(Option<Vec<u8>>),
    /// A row did not fit. It and all that follow are dropped.
    Capped(Cap),
    /// A statement no longer has the types that its client was promised.
    Reshaped,
    /// The link is now muted.
    Failed(Report),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Ending {
    /// With the command tag.
    Complete(String),
    Suspended,
}

/// The server said something that no request asked for. The connection cannot be trusted again.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the server sent an unexpected message of type {:?}", char::from(*.0))]
pub struct Desync(pub(super) u8);

impl Link {
    /// Consumes replies up to the next event, and appends to `client` those that are for it.
    /// `None` means that more bytes are needed, or that every request is answered.
    pub fn relay(
        &mut self,
        client: &mut BytesMut,
        meter: &mut Meter,
    ) -> Result<Option<Event>, Desync> {
        while self.finish_frame(client) {
            match self.expected.front() {
                None => break,
                Some(Expected::Mark | Expected::Assigned { .. }) => {
                    if matches!(self.expected.pop_front(), Some(Expected::Mark)) && !self.muted {
                        return Ok(Some(Event::Reached));
                    }
                    continue;
                }
                Some(Expected::Execute(Route::Client)) if !self.muted => {
                    if let Err(cap) = self.forward_rows(client, meter) {
                        return Ok(Some(Event::Capped(cap)));
                    }
                }
                Some(_) => {}
            }
            let Some((tag, size)) = frame::header(&self.replies) else { break };
            let needed = match tag {
                _ if size < frame::HEADER => return Err(Desync(tag)),
                // A small row is waited for whole, since `forward_rows` may yet want it.
                b'D' | b'd' if size <= Self::CHUNK => size,
                b'D' if size <= MAX_PLAN
                    && matches!(self.expected.front(), Some(Expected::Execute(Route::Plan))) =>
                {
                    size
                }
                b'D' | b'd' | b'S' | b'A' => frame::HEADER,
                b'E' | b'N' => size.min(Report::MAX_SIZE),
                _ if size > MAX_DESCRIPTION => return Err(Desync(tag)),
                _ => size,
            };
            if self.replies.len() < needed {
                break;
            }
            let replies = std::mem::take(&mut self.replies);
            let was_muted = self.muted;
            let event = self.accept(&replies[..needed], client, meter);
            self.replies = replies;
            self.remainder = Some(Remainder { bytes: size, forward: false });
            if let Some(event) = event?.filter(|_| !was_muted) {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }

    /// Handles one frame, of which `frame` holds as much as is needed.
    fn accept(
        &mut self,
        frame: &[u8],
        client: &mut BytesMut,
        meter: &mut Meter,
    ) -> Result<Option<Event>, Desync> {
        let (tag, body) = (frame[0], &frame[frame::HEADER..]);
        let heard = !self.muted;
        let mut forward =
            |wanted: bool| client.extend_from_slice(if wanted && heard { frame } else { &[] });
        let Some(expected) = self.expected.front() else { return Err(Desync(tag)) };
        let event = match (tag, expected) {
            (b'1', Expected::Parse(_)) | (b'2', Expected::Bind) | (b'3', Expected::Close) => None,
            (b'C', Expected::Execute(Route::Client)) => {
                let tag = String::from_utf8_lossy(Fields(body).string().unwrap_or_default());
                Some(Event::Ended(Ending::Complete(tag.into_owned())))
            }
            (b'C', Expected::Execute(_)) => None,
            (b's', Expected::Execute(Route::Client)) => Some(Event::Ended(Ending::Suspended)),
            (b'T' | b'n', Expected::DescribePortal { forward_no_data }) => {
                forward(tag == b'T' || *forward_no_data);
                None
            }
            (b'T' | b'n', Expected::DescribeStatement { .. }) => {
                return Ok(self.described(frame, client));
            }
            (b'Z', Expected::Sync { ends_transaction }) => {
                self.in_transaction = body != b"I";
                // Outside the transaction the next statement would be committed.
                if !(self.in_transaction || *ends_transaction || self.muted) {
                    return Err(Desync(tag));
                }
                self.muted = false;
                None
            }
            // The rest do not answer the request.
            (b't', Expected::DescribeStatement { .. }) => {
                self.parameter_types = Fields(body).types().ok_or(Desync(tag))?;
                return Ok(None);
            }
            (b'D', Expected::Execute(Route::Setting | Route::Plan)) => {
                let mut row = Fields(body);
                let value = row.u16().and_then(|_| row.value()).flatten();
                return Ok(Some(Event::Value(value.map(<[u8]>::to_vec))));
            }
            (b'H' | b'c', Expected::Execute(Route::Client)) => {
                forward(true);
                self.binary_copy = body.first() == Some(&1);
                return Ok(None);
            }
            (b'N', _) => {
                if heard && meter.admit_bytes(frame.len()) {
                    Report::parse(body).encode(b'N', client);
                }
                return Ok(None);
            }
            (b'E', _) => {
                self.skip_to_sync();
                return Ok(Some(Event::Failed(Report::parse(body))));
            }
            // ParameterStatus tells of the backend; the engine reports the client's own settings.
            (b'D' | b'd', Expected::Execute(_)) | (b'S' | b'A', _) => return Ok(None),
            _ => return Err(Desync(tag)),
        };
        self.expected.pop_front();
        Ok(event)
    }

    /// `description` is the RowDescription or NoData that ends the answer to a statement's Describe.
    fn described(&mut self, description: &[u8], client: &mut BytesMut) -> Option<Event> {
        let Some(Expected::DescribeStatement { statement, slot, forward }) =
            self.expected.pop_front()
        else {
            return None;
        };
        let mut types = std::mem::take(&mut self.parameter_types);
        if statement.is_lifted() {
            types.clear();
        }
        let shape = Arc::new(Shape::new(types, &description[frame::HEADER..]));
        self.slots.described(slot, &statement, &shape);
        if statement.keeps_shape() && !statement.promise(&shape) {
            self.slots.forget(slot);
            return Some(Event::Reshaped);
        }
        if forward && !self.muted {
            frame::put(client, b't', |body| frame::put_types(body, &shape.parameter_types));
            client.extend_from_slice(description);
        }
        None
    }

    /// After an error the server ignores every request up to the next Sync.
    fn skip_to_sync(&mut self) {
        self.muted = true;
        self.binary_copy = false;
        self.defined = Weak::new();
        while let Some(skipped) =
            self.expected.pop_front_if(|expected| !matches!(expected, Expected::Sync { .. }))
        {
            match skipped {
                Expected::Parse(slot) | Expected::DescribeStatement { slot, .. } => {
                    self.slots.forget(slot)
                }
                Expected::Assigned { previous } => self.session = previous,
                _ => {}
            }
        }
    }
}
