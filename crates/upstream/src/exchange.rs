//! The pool's own requests on a raw connection, while no client has it.

use bytes::BytesMut;
use pgleash_connect::Stream;
use postgres_protocol::IsNull;
use postgres_protocol::message::backend::{DataRowBody, ErrorResponseBody, Header, Message};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_postgres::fallible_iterator::FallibleIterator;

use crate::{Description, ServerError, UpstreamError};

/// Far above any reply that we ask for. The first bytes from a service that is not Postgres read as a
/// length of about a gigabyte.
const LONGEST_REPLY: i32 = 1 << 24;

pub(crate) type Row = Vec<Option<String>>;

pub(crate) struct Exchange<'a> {
    pub stream: &'a mut Stream,
    /// Goes out before the next reply is read.
    pub requests: BytesMut,
    pub replies: BytesMut,
    pub longest_reply: i32,
    /// A reply was longer than that.
    pub is_overlong: bool,
    /// The settings that the server has reported, and the tags of the commands that it has completed.
    pub reported: Vec<(String, String)>,
    pub completed: Vec<String>,
    /// Of each statement that a Describe has asked for.
    pub descriptions: Vec<Description>,
    /// ReadyForQuery messages still to come.
    pending: usize,
}

impl<'a> Exchange<'a> {
    pub(crate) fn new(stream: &'a mut Stream) -> Self {
        let (requests, replies, reported, completed, descriptions, pending) = Default::default();
        Self {
            stream,
            requests,
            replies,
            longest_reply: LONGEST_REPLY,
            is_overlong: false,
            reported,
            completed,
            descriptions,
            pending,
        }
    }

    pub(crate) fn sync(&mut self) {
        frontend::sync(&mut self.requests);
        self.pending += 1;
    }

    pub(crate) fn query(&mut self, sql: &str) -> Result<(), UpstreamError> {
        frontend::query(sql, &mut self.requests)?;
        self.pending += 1;
        Ok(())
    }

    /// A statement whose `$1`, if it has one, is sent as text.
    pub(crate) fn execute(
        &mut self,
        sql: &str,
        argument: Option<&str>,
        is_binary: bool,
    ) -> Result<(), UpstreamError> {
        frontend::parse("", sql, None, &mut self.requests)?;
        let put = |text: &str, body: &mut BytesMut| {
            body.extend_from_slice(text.as_bytes());
            Ok(IsNull::No)
        };
        frontend::bind("", "", None, argument, put, Some(is_binary.into()), &mut self.requests)
            .map_err(|_| UpstreamError::protocol("an argument is too long to send"))?;
        frontend::execute("", 0, &mut self.requests)?;
        self.sync();
        Ok(())
    }

    /// The rows of all requests, or the first error. An outer `Ok` means that the connection is idle.
    pub(crate) async fn finish(
        &mut self,
    ) -> Result<Result<Vec<Row>, Box<ServerError>>, UpstreamError> {
        let mut rows = Vec::new();
        let keep = |row: &DataRowBody| values(row).map(|row| rows.push(row));
        Ok(self.finish_with(keep).await?.map(|()| rows))
    }

    /// The same, with each row handed to `take`.
    pub(crate) async fn finish_with(
        &mut self,
        mut take: impl FnMut(&DataRowBody) -> Result<(), UpstreamError>,
    ) -> Result<Result<(), Box<ServerError>>, UpstreamError> {
        let (mut first_error, mut status) = (None, b'I');
        while self.pending > 0 {
            match self.next().await? {
                Message::DataRow(row) => take(&row)?,
                Message::ErrorResponse(error) => {
                    first_error = first_error.or(Some(server_error(&error)))
                }
                Message::ReadyForQuery(ready) => {
                    (self.pending, status) = (self.pending - 1, ready.status())
                }
                Message::ParameterStatus(body) => {
                    self.reported.push((body.name()?.into(), body.value()?.into()))
                }
                Message::CommandComplete(body) => self.completed.push(body.tag()?.into()),
                Message::ParameterDescription(body) => {
                    let parameter_types = body.parameters().collect()?;
                    self.descriptions.push(Description { parameter_types, columns: Vec::new() });
                }
                Message::RowDescription(body) if let Some(last) = self.descriptions.last_mut() => {
                    let columns = body.fields().map(|it| Ok((it.name().into(), it.type_oid())));
                    last.columns = columns.collect()?;
                }
                _ => {}
            }
        }
        if status != b'I' || !self.replies.is_empty() {
            return Err(UpstreamError::protocol("the server did not return to idle"));
        }
        Ok(first_error.map_or(Ok(()), Err))
    }

    pub(crate) async fn next(&mut self) -> Result<Message, UpstreamError> {
        if !self.requests.is_empty() {
            self.stream.write_all_buf(&mut self.requests).await?;
            self.stream.flush().await?;
        }
        loop {
            if Header::parse(&self.replies)?.is_some_and(|header| header.len() > self.longest_reply)
            {
                self.is_overlong = true;
                return Err(UpstreamError::protocol(
                    "the server does not speak the Postgres protocol",
                ));
            }
            match Message::parse(&mut self.replies)? {
                Some(Message::NoticeResponse(_)) => continue,
                Some(message) => return Ok(message),
                None => self.replies.reserve(1024),
            }
            if self.stream.read_buf(&mut self.replies).await? == 0 {
                return Err(UpstreamError::protocol("the server closed the connection"));
            }
        }
    }
}

pub(crate) fn values(row: &DataRowBody) -> Result<Row, UpstreamError> {
    let text = |range| String::from_utf8_lossy(&row.buffer()[range]).into_owned();
    Ok(row.ranges().map(|range| Ok(range.map(text))).collect()?)
}

pub(crate) fn server_error(body: &ErrorResponseBody) -> Box<ServerError> {
    let mut error = Box::<ServerError>::default();
    let mut fields = body.fields();
    while let Ok(Some(field)) = fields.next() {
        let value = String::from_utf8_lossy(field.value_bytes()).into_owned();
        match field.type_() {
            b'C' => error.code = value,
            b'M' => error.message = value,
            b'D' => error.detail = Some(value),
            b'H' => error.hint = Some(value),
            b'P' => error.position = value.parse().ok(),
            b'W' => error.has_context = true,
            _ => {}
        }
    }
    error
}
