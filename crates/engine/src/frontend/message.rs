//! Reads a client's messages, without copying them.

use pgleash_gate::{MAX_SQL_BYTES, Refusal};
use pgleash_policy::Listen;
use pgleash_upstream::relay::Arguments;
use pgleash_upstream::relay::frame::{self, Fields};

use crate::Failure;

/// Room beside the SQL for a name and 65,535 parameter types.
const MAX_STATEMENT_MESSAGE: usize = MAX_SQL_BYTES + 300_000;
const MAX_BIND_MESSAGE: usize = 16 * 1024 * 1024;
/// Postgres's own bounds, past which it closes the connection.
const MAX_SMALL_MESSAGE: usize = 10_000;
const MAX_LARGE_MESSAGE: usize = 0x3fff_ffff;
/// Postgres tells names apart by this many bytes.
const NAME_BYTES: usize = 63;

pub(crate) enum Message<'a> {
    Query(&'a [u8]),
    Parse {
        name: &'a [u8],
        text: &'a [u8],
        types: Vec<u32>,
    },
    Bind(Bind<'a>),
    DescribeStatement(&'a [u8]),
    DescribePortal(&'a [u8]),
    Execute {
        portal: &'a [u8],
        max_rows: u32,
    },
    CloseStatement(&'a [u8]),
    ClosePortal(&'a [u8]),
    Sync,
    /// Flush, since we answer whenever the client pauses; and COPY data, as in Postgres.
    Ignored,
}

pub(crate) struct Bind<'a> {
    pub portal: &'a [u8],
    pub statement: &'a [u8],
    pub arguments: Arguments<'a>,
    pub parameter_count: usize,
}

/// What the operator has ruled out for every client.
pub(crate) struct Bounds {
    max_size: usize,
    refuses_queries: bool,
}

impl Bounds {
    pub fn of(listen: &Listen) -> Self {
        Self {
            max_size: listen.max_message_bytes as usize,
            refuses_queries: listen.extended_protocol_only,
        }
    }

    /// An error ends the connection.
    pub fn check(&self, tag: u8, size: usize) -> Result<(), Failure> {
        if size > self.max_size {
            let message = format!("a message of {size} bytes is too large (max_packet_size)");
            return Err(Failure::refusal("08P01", "max_packet_size", message));
        }
        if tag == b'Q' && self.refuses_queries {
            let message = "PQexec disallowed: use the extended protocol (disable_pqexec)";
            return Err(Failure::refusal("08P01", "disable_pqexec", message));
        }
        Ok(())
    }
}

/// For a client whose messages are all passed on whole. An error ends the connection.
pub(crate) fn whole_size(tag: u8, size: usize) -> Result<usize, Failure> {
    size_to_keep(tag, frame::HEADER)?;
    (frame::HEADER..=MAX_LARGE_MESSAGE).contains(&size).then_some(size).ok_or_else(bad_length)
}

fn bad_length() -> Failure {
    Failure::postgres("08P01", "invalid message length")
}

/// How much of a message with this header to wait for. An error ends the connection.
pub(crate) fn size_to_keep(tag: u8, size: usize) -> Result<usize, Failure> {
    let (kept, most) = match tag {
        b'Q' | b'P' => (MAX_STATEMENT_MESSAGE, MAX_LARGE_MESSAGE),
        b'B' => (MAX_BIND_MESSAGE, MAX_LARGE_MESSAGE),
        b'F' | b'd' => (frame::HEADER, MAX_LARGE_MESSAGE),
        b'C' | b'D' | b'E' | b'H' | b'S' | b'X' | b'c' | b'f' => {
            (MAX_SMALL_MESSAGE, MAX_SMALL_MESSAGE)
        }
        _ => {
            return Err(Failure::postgres("08P01", format!("invalid frontend message type {tag}")));
        }
    };
    match size {
        _ if size < frame::HEADER || size > most => Err(bad_length()),
        _ if size > kept => Ok(frame::HEADER),
        _ => Ok(size),
    }
}

impl<'a> Message<'a> {
    pub fn parse(message: &'a [u8]) -> Result<Self, Failure> {
        let malformed = || Failure::postgres("08P01", "invalid message format");
        let (tag, size) = frame::header(message).ok_or_else(malformed)?;
        match tag {
            b'H' | b'd' | b'c' | b'f' => Ok(Self::Ignored),
            b'F' => Err(Failure::refusal(
                "42501",
                "function_call",
                "the fast-path function call is not allowed",
            )
            .hint("Call the function in a SELECT.")),
            b'B' if message.len() < size => Err(Failure::refusal(
                "54000",
                "size",
                format!("the parameters take {size} bytes, and the limit is {MAX_BIND_MESSAGE}"),
            )
            .hint("Send fewer or shorter values at a time.")),
            _ if message.len() < size => Err(Refusal::too_large(size - frame::HEADER - 1).into()),
            _ => {
                let mut fields = Fields(&message[frame::HEADER..]);
                Self::read(tag, &mut fields).filter(|_| fields.0.is_empty()).ok_or_else(malformed)
            }
        }
    }

    fn read(tag: u8, fields: &mut Fields<'a>) -> Option<Self> {
        Some(match tag {
            b'Q' => Self::Query(fields.string()?),
            b'P' => {
                Self::Parse { name: name(fields)?, text: fields.string()?, types: fields.types()? }
            }
            b'B' => Self::Bind(Bind::read(fields)?),
            b'E' => Self::Execute { portal: name(fields)?, max_rows: fields.u32()? },
            b'S' => Self::Sync,
            _ => match (tag, fields.u8()?, name(fields)?) {
                (b'D', b'S', name) => Self::DescribeStatement(name),
                (b'D', b'P', name) => Self::DescribePortal(name),
                (b'C', b'S', name) => Self::CloseStatement(name),
                (b'C', b'P', name) => Self::ClosePortal(name),
                _ => return None,
            },
        })
    }
}

impl<'a> Bind<'a> {
    fn read(fields: &mut Fields<'a>) -> Option<Self> {
        let (portal, statement) = (name(fields)?, name(fields)?);
        let all = fields.0;
        formats(fields)?;
        let parameter_count = usize::from(fields.u16()?);
        (0..parameter_count).try_for_each(|_| fields.value().map(drop))?;
        let (parameters, result_formats) = all.split_at(all.len() - fields.0.len());
        formats(fields)?;
        Some(Self {
            portal,
            statement,
            arguments: Arguments { parameters, result_formats },
            parameter_count,
        })
    }

    /// Each parameter, and whether it is in binary format.
    pub fn parameters(&self) -> impl Iterator<Item = (Option<&'a [u8]>, bool)> + use<'a> {
        let mut fields = Fields(self.arguments.parameters);
        let formats = formats(&mut fields).unwrap_or_default();
        fields.u16();
        std::iter::from_fn(move || fields.value()).zip(are_binary(formats))
    }

    /// For each column, whether it is wanted in binary format.
    pub fn result_formats(&self) -> impl Iterator<Item = bool> + use<'a> {
        are_binary(formats(&mut Fields(self.arguments.result_formats)).unwrap_or_default())
    }
}

/// A single format code stands for all.
fn are_binary(formats: &[u8]) -> impl Iterator<Item = bool> {
    formats.chunks(2).map(|code| code != [0, 0]).cycle().chain(std::iter::repeat(false))
}

fn name<'a>(fields: &mut Fields<'a>) -> Option<&'a [u8]> {
    fields.string().map(|name| &name[..name.len().min(NAME_BYTES)])
}

fn formats<'a>(fields: &mut Fields<'a>) -> Option<&'a [u8]> {
    let count = fields.u16()?;
    fields.bytes(2 * usize::from(count))
}
