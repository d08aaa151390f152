//! Proves a DSN's login to a server, for raw connections and for those of tokio-postgres.

mod client;
mod scram;

use std::io;

use bytes::BytesMut;
use pgleash_policy::SecretString;
use postgres_protocol::message::backend::{AuthenticationSaslBody, Header, Message};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_postgres::fallible_iterator::FallibleIterator;

use crate::password_command::Request;
use crate::{ConnectError, Dsn, Password, Stream};
pub use client::Line;
use scram::{Binding, Scram, allow_unbound};

/// The first bytes from a service that is not Postgres read as a length of about a gigabyte.
const LONGEST_REPLY: i32 = 1 << 20;

struct Dialogue<'a> {
    dsn: &'a Dsn,
    password: Option<&'a SecretString>,
    stream: &'a mut Stream,
    unsent: BytesMut,
    unread: BytesMut,
}

/// Why a dialogue ends early.
enum Stop {
    /// The server's ErrorResponse is still unread.
    Refused,
    Failed(ConnectError),
}

impl Dsn {
    /// Sends a start-up packet with the DSN's user, database and options after `parameters`, and
    /// answers the server's challenges. Gives the bytes read past those, which start with the
    /// server's verdict: AuthenticationOk or an ErrorResponse.
    pub async fn authenticate(
        &self,
        stream: &mut Stream,
        parameters: &[(&str, &str)],
    ) -> Result<BytesMut, ConnectError> {
        let request = self.password_request();
        let printed = match &request {
            Some(request) => Some(Box::pin(request.password()).await?),
            None => None,
        };
        let (password, unsent, unread) =
            (printed.as_ref().or(self.password()), BytesMut::new(), BytesMut::new());
        let mut dialogue = Dialogue { dsn: self, password, stream, unsent, unread };
        match dialogue.run(parameters).await {
            Ok(()) => Ok(dialogue.unread),
            Err(Stop::Refused) => {
                request.iter().for_each(Request::doubt);
                Ok(dialogue.unread)
            }
            Err(Stop::Failed(error)) => Err(error),
        }
    }
}

impl<'a> Dialogue<'a> {
    async fn run(&mut self, parameters: &[(&str, &str)]) -> Result<(), Stop> {
        let dsn = self.dsn;
        let own = [("user", dsn.user()), ("database", dsn.database())];
        let options = dsn.startup_options().map(|options| ("options", options));
        let parameters = parameters.iter().copied().chain(own).chain(options);
        frontend::startup_message(parameters, &mut self.unsent)?;

        let request = self.next().await?;
        if !matches!(request, Message::AuthenticationSasl(_)) {
            allow_unbound(dsn.channel_binding)?;
        }
        match request {
            Message::AuthenticationOk => return Ok(()),
            Message::AuthenticationCleartextPassword => match self.password()? {
                Password::Plain(text) => self.send_password(text)?,
                _ => return Err(ConnectError::WrongPasswordType("a plain password").into()),
            },
            Message::AuthenticationMd5Password(body) => {
                let answer = self.password()?.md5_answer(dsn.user(), body.salt());
                self.send_password(&answer.ok_or(ConnectError::WrongPasswordType("MD5"))?)?;
            }
            Message::AuthenticationSasl(offer) => self.scram(&offer).await?,
            Message::AuthenticationGss | Message::AuthenticationSspi => {
                return Err(broken("the server asks for GSSAPI or SSPI, which pgleash lacks"));
            }
            _ => return Err(unexpected()),
        }
        match self.next().await? {
            Message::AuthenticationOk => Ok(()),
            _ => Err(unexpected()),
        }
    }

    async fn scram(&mut self, offer: &AuthenticationSaslBody) -> Result<(), Stop> {
        let offered: Vec<_> = offer.mechanisms().collect()?;
        let binding =
            Binding::choose(self.dsn.channel_binding, self.stream.channel_binding(), &offered)?;
        let mechanism = binding.mechanism();
        let (mut scram, first) = Scram::start(self.password()?, binding)
            .ok_or(ConnectError::WrongPasswordType("SCRAM"))?;
        frontend::sasl_initial_response(mechanism, &first, &mut self.unsent)?;
        let Message::AuthenticationSaslContinue(challenge) = self.next().await? else {
            return Err(unexpected());
        };
        frontend::sasl_response(&scram.answer(challenge.data())?, &mut self.unsent)?;
        match self.next().await? {
            Message::AuthenticationSaslFinal(last) => Ok(scram.finish(last.data())?),
            _ => Err(unexpected()),
        }
    }

    fn password(&self) -> Result<Password<'a>, ConnectError> {
        Ok(Password::read(self.password.ok_or(ConnectError::NoPassword)?.expose()))
    }

    fn send_password(&mut self, text: &str) -> io::Result<()> {
        frontend::password_message(text.as_bytes(), &mut self.unsent)
    }

    /// Leaves a verdict unread.
    async fn next(&mut self) -> Result<Message, Stop> {
        self.stream.write_all_buf(&mut self.unsent).await?;
        self.stream.flush().await?;
        loop {
            if Header::parse(&self.unread)?.is_some_and(|header| header.len() > LONGEST_REPLY) {
                return Err(broken("the server does not speak the Postgres protocol"));
            }
            let mut rest = self.unread.clone();
            match Message::parse(&mut rest)? {
                Some(Message::ErrorResponse(_)) => return Err(Stop::Refused),
                Some(Message::AuthenticationOk) => return Ok(Message::AuthenticationOk),
                Some(Message::NoticeResponse(_)) => self.unread = rest,
                Some(message) => {
                    self.unread = rest;
                    return Ok(message);
                }
                None => self.read_more().await?,
            }
        }
    }

    async fn read_more(&mut self) -> Result<(), Stop> {
        self.unread.reserve(self.unread.len().max(1024));
        match self.stream.read_buf(&mut self.unread).await? {
            0 => Err(broken("the server closed the connection")),
            _ => Ok(()),
        }
    }
}

fn broken(what: &str) -> Stop {
    io::Error::other(what).into()
}

fn unexpected() -> Stop {
    broken("the server sent an unexpected message")
}

impl From<ConnectError> for Stop {
    fn from(error: ConnectError) -> Self {
        Self::Failed(error)
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Failed(ConnectError::BrokenLogin(error))
    }
}
