//! A raw protocol client, for Postgres and the proxy alike. Messages queue up until a read.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::{Diagnostic, Endpoint, PATIENCE, Replies, Reply};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Simple,
    Extended,
}

impl Protocol {
    pub const BOTH: [Protocol; 2] = [Protocol::Simple, Protocol::Extended];
}

pub struct Wire {
    socket: TcpStream,
    outgoing: BytesMut,
    incoming: BytesMut,
    key: Bytes,
    /// The latest ParameterStatus of each name.
    pub parameters: BTreeMap<String, String>,
}

impl Wire {
    /// A connection on which nothing has been said.
    pub async fn open(address: SocketAddr) -> Wire {
        Wire::try_open(address).await.unwrap()
    }

    pub async fn try_open(address: SocketAddr) -> std::io::Result<Wire> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let (outgoing, incoming, key, parameters) = Default::default();
        Ok(Wire { socket, outgoing, incoming, key, parameters })
    }

    /// Logs in with these further start-up parameters.
    pub async fn login(to: &Endpoint, parameters: &[(&str, &str)]) -> Result<Wire, Diagnostic> {
        let mut wire = Wire::open(to.address).await;
        let login = [("user", to.user.as_str()), ("database", &to.database)];
        wire.startup(3 << 16, &[&login, parameters].concat());
        let replies = wire.authenticate(&to.password).await;
        if let Some(error) = replies.error() {
            return Err(error.clone());
        }
        replies.ok();
        Ok(wire)
    }

    /// Answers SCRAM; gives every reply up to ReadyForQuery or a close.
    pub async fn authenticate(&mut self, password: &str) -> Replies {
        let mut scram = ScramSha256::new(password.as_bytes(), ChannelBinding::unsupported());
        let mut replies = Replies::default();
        while !matches!(replies.last(), Some(Reply::Ready(_) | Reply::Closed)) {
            let reply = self.reply().await;
            match &reply {
                Reply::Authentication(10, _) => {
                    let out = &mut self.outgoing;
                    frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), out).unwrap();
                }
                Reply::Authentication(11, challenge) => {
                    scram.update(challenge).unwrap();
                    self.message(b'p', scram.message());
                }
                Reply::Authentication(12, proof) => scram.finish(proof).unwrap(),
                Reply::BackendKey(key) => self.key = key.clone(),
                _ => {}
            }
            replies.0.push(reply);
        }
        replies
    }

    pub fn startup(&mut self, version: u32, parameters: &[(&str, &str)]) -> &mut Wire {
        let pairs: String = parameters.iter().map(|(name, to)| format!("{name}\0{to}\0")).collect();
        self.outgoing.put_u32(pairs.len() as u32 + 9);
        self.outgoing.put_u32(version);
        self.raw(pairs.as_bytes()).raw(&[0])
    }

    pub fn raw(&mut self, bytes: &[u8]) -> &mut Wire {
        self.outgoing.put_slice(bytes);
        self
    }

    /// Any message; its length is filled in.
    pub fn message(&mut self, tag: u8, body: &[u8]) -> &mut Wire {
        self.raw(&[tag]).raw(&(body.len() as u32 + 4).to_be_bytes()).raw(body)
    }

    pub fn query(&mut self, sql: &str) -> &mut Wire {
        self.message(b'Q', format!("{sql}\0").as_bytes())
    }

    pub fn parse(&mut self, statement: &str, sql: &str, types: &[u32]) -> &mut Wire {
        let mut body = format!("{statement}\0{sql}\0").into_bytes();
        body.put_u16(types.len() as u16);
        types.iter().for_each(|oid| body.put_u32(*oid));
        self.message(b'P', &body)
    }

    /// With parameters and results in text format.
    pub fn bind(&mut self, portal: &str, statement: &str, values: &[&str]) -> &mut Wire {
        let values: Vec<_> = values.iter().map(|value| Some(value.as_bytes())).collect();
        self.bind_formats(portal, statement, &[], &values, &[])
    }

    pub fn bind_formats(
        &mut self,
        portal: &str,
        statement: &str,
        formats: &[i16],
        values: &[Option<&[u8]>],
        result_formats: &[i16],
    ) -> &mut Wire {
        let mut body = format!("{portal}\0{statement}\0").into_bytes();
        body.put_u16(formats.len() as u16);
        formats.iter().for_each(|format| body.put_i16(*format));
        body.put_u16(values.len() as u16);
        for value in values {
            body.put_i32(value.map_or(-1, |value| value.len() as i32));
            body.put_slice(value.unwrap_or_default());
        }
        body.put_u16(result_formats.len() as u16);
        result_formats.iter().for_each(|format| body.put_i16(*format));
        self.message(b'B', &body)
    }

    pub fn describe_statement(&mut self, name: &str) -> &mut Wire {
        self.message(b'D', format!("S{name}\0").as_bytes())
    }

    pub fn describe_portal(&mut self, name: &str) -> &mut Wire {
        self.message(b'D', format!("P{name}\0").as_bytes())
    }

    /// A limit of 0 is no limit.
    pub fn execute(&mut self, portal: &str, limit: i32) -> &mut Wire {
        self.message(b'E', &[portal.as_bytes(), &[0], &limit.to_be_bytes()].concat())
    }

    pub fn close_statement(&mut self, name: &str) -> &mut Wire {
        self.message(b'C', format!("S{name}\0").as_bytes())
    }

    pub fn close_portal(&mut self, name: &str) -> &mut Wire {
        self.message(b'C', format!("P{name}\0").as_bytes())
    }

    pub fn flush(&mut self) -> &mut Wire {
        self.message(b'H', &[])
    }

    pub fn sync(&mut self) -> &mut Wire {
        self.message(b'S', &[])
    }

    /// Parse, Bind, Describe and Execute, all unnamed, with no Sync.
    pub fn extended(&mut self, sql: &str, values: &[&str]) -> &mut Wire {
        self.parse("", sql, &[]).bind("", "", values).describe_portal("").execute("", 0)
    }

    /// A Query, or [`Wire::extended`] and a Sync.
    pub fn statement(&mut self, protocol: Protocol, sql: &str) -> &mut Wire {
        match protocol {
            Protocol::Simple => self.query(sql),
            Protocol::Extended => self.extended(sql, &[]).sync(),
        }
    }

    /// Sends a Query and reads its replies.
    pub async fn run(&mut self, sql: &str) -> Replies {
        self.query(sql).replies().await
    }

    pub async fn run_in(&mut self, protocol: Protocol, sql: &str) -> Replies {
        self.statement(protocol, sql).replies().await
    }

    /// Sends what is queued and reads nothing. A close shows at the next read.
    pub async fn send(&mut self) {
        let _ = self.socket.write_all_buf(&mut self.outgoing).await;
    }

    /// Reads up to and including ReadyForQuery or a close.
    pub async fn replies(&mut self) -> Replies {
        self.replies_until("Z").await
    }

    /// Reads up to and including a message with one of these letters, or a close.
    pub async fn replies_until(&mut self, tags: &str) -> Replies {
        let mut replies = Replies::default();
        while !replies.last().is_some_and(|it| *it == Reply::Closed || tags.contains(it.tag())) {
            replies.0.push(self.reply().await);
        }
        replies
    }

    /// The next message. Cancel safe.
    pub async fn reply(&mut self) -> Reply {
        loop {
            if let Some(reply) = self.buffered_reply() {
                return reply;
            }
            if !tokio::time::timeout(PATIENCE, self.exchange()).await.expect("no reply came") {
                return Reply::Closed;
            }
        }
    }

    /// The one-byte answer to a TLS or GSS request, or None for a close.
    pub async fn byte(&mut self) -> Option<u8> {
        while self.incoming.is_empty() && self.exchange().await {}
        self.incoming.try_get_u8().ok()
    }

    fn buffered_reply(&mut self) -> Option<Reply> {
        let length = self.incoming.get(1..5)?.get_u32() as usize;
        self.incoming.get(length)?;
        let frame = self.incoming.split_to(length + 1).freeze();
        let reply = Reply::decode(frame[0], frame.slice(5..));
        if let Reply::Status(name, value) = &reply {
            self.parameters.insert(name.clone(), value.clone());
        }
        Some(reply)
    }

    /// Writes and reads at once, so that a long pipeline cannot deadlock. False after a close.
    async fn exchange(&mut self) -> bool {
        let (mut reader, mut writer) = self.socket.split();
        self.incoming.reserve(16 * 1024);
        tokio::select! {
            biased;
            written = writer.write_buf(&mut self.outgoing), if !self.outgoing.is_empty() => {
                if written.is_err() {
                    self.outgoing.clear();
                }
                true
            }
            read = reader.read_buf(&mut self.incoming) => matches!(read, Ok(1..)),
        }
    }

    pub fn canceller(&self) -> Canceller {
        Canceller { address: self.socket.peer_addr().unwrap(), key: self.key.to_vec() }
    }
}

#[derive(Clone)]
pub struct Canceller {
    pub address: SocketAddr,
    /// The body of BackendKeyData.
    pub key: Vec<u8>,
}

impl Canceller {
    /// Sends a CancelRequest and waits for the close that acknowledges it.
    pub async fn cancel(&self) {
        let mut wire = Wire::open(self.address).await;
        let length = self.key.len() as u32 + 8;
        wire.raw(&length.to_be_bytes()).raw(&80877102_u32.to_be_bytes()).raw(&self.key);
        assert_eq!(wire.reply().await, Reply::Closed);
    }
}
