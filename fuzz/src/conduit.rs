//! Observe mode's relay: clients that share backends hear what each would from one of its own.

use bytes::BytesMut;
use pgleash_gate::Passthrough;
use pgleash_policy::{Mode, Policy};
use pgleash_upstream::relay::{Arguments, Condition, Conduit, Hold, Link, News, frame};

use super::Dice;
use super::backend::{Backend, Task, UNPARSABLE, frames};

const FAILING: &str = "select 1/0";

#[derive(Clone, Copy)]
enum Request {
    Parse(&'static str, &'static str),
    Bind(&'static str),
    Describe(&'static str),
    Close(&'static str),
    Execute,
    Sync,
}

struct Client {
    conduit: Conduit<()>,
    heard: BytesMut,
    /// The backend that it would have to itself.
    own: Backend,
}

pub fn check(data: &[u8]) -> bool {
    let dice = &mut Dice::new(data);
    let policy = Policy { mode: Mode::Observe, ..Policy::default() };
    let capacity = 1 + dice.below(3);
    let mut clients = [(); 2].map(|()| {
        let mut conduit = Conduit::new(Passthrough::under(&policy).unwrap());
        conduit.capacity = capacity;
        Client { conduit, heard: BytesMut::new(), own: Backend::default() }
    });
    let mut pool = [(); 2].map(|()| (Link::new("app"), Backend::default()));
    let mut has_rows = false;
    while !dice.is_spent() {
        let (client, (link, backend)) = (&mut clients[dice.below(2)], &mut pool[dice.below(2)]);
        client.conduit.attach(link);
        for _ in 0..dice.below(8) {
            let name = dice.pick(&["", "a", "b"]);
            let sql = dice.pick(&["select 1", "select 2", "select 3", FAILING, UNPARSABLE]);
            let request = dice.pick(&[
                Request::Parse(name, sql),
                Request::Bind(name),
                Request::Execute,
                Request::Describe(name),
                Request::Close(name),
                Request::Sync,
            ]);
            if !client.send(request, link, backend, dice) {
                break;
            }
            if matches!(request, Request::Bind(_)) && !dice.one_in(4) {
                client.send(Request::Execute, link, backend, dice);
            }
        }
        client.send(Request::Sync, link, backend, dice);
        client.exchange(link, backend, dice);
        let (heard, expected) = (client.heard.split(), client.own.replies.split());
        assert_eq!(heard, expected);
        assert!(client.conduit.is_at_rest() && link.condition() == Condition::Idle);
        has_rows |= frames(&heard).iter().any(|(tag, _)| *tag == b'D');
    }
    has_rows
}

impl Client {
    /// False if the proxy must fail the request itself.
    fn send(
        &mut self,
        request: Request,
        link: &mut Link,
        backend: &mut Backend,
        dice: &mut Dice,
    ) -> bool {
        let message = request.encode();
        let mut outcome = self.offer(request, &message, link);
        if outcome == Err(Hold::Wait) {
            self.exchange(link, backend, dice);
            outcome = self.offer(request, &message, link);
        }
        let before = self.own.replies.len();
        let failure = serve(&mut self.own, &message);
        match outcome {
            Ok(()) => return true,
            Err(Hold::NoSuchStatement) => assert_eq!(failure, Some("26000")),
            // Postgres parses the text before it looks at the name.
            Err(Hold::DuplicateStatement) => assert!(matches!(failure, Some("42P05" | "42601"))),
            Err(other) => panic!("{other:?} with nothing left to answer"),
        }
        self.own.replies.truncate(before);
        false
    }

    fn offer(&mut self, request: Request, message: &[u8], link: &mut Link) -> Result<(), Hold> {
        let conduit = &mut self.conduit;
        match request {
            Request::Sync => conduit.sync(link)?,
            _ if !conduit.admits()? => {}
            Request::Parse(name, sql) => {
                conduit.parse(link, message, (name.as_bytes(), sql.as_bytes(), &[]), ())?
            }
            Request::Bind(name) => {
                conduit.bind(link, message, (b"", name.as_bytes(), Arguments::NONE), drop)?
            }
            Request::Describe(name) => {
                conduit.describe_statement(link, message, name.as_bytes())?
            }
            Request::Close(name) => conduit.close_statement(link, message, name.as_bytes()),
            Request::Execute => conduit.execute(link, message, (), false),
        }
        Ok(())
    }

    fn exchange(&mut self, link: &mut Link, backend: &mut Backend, dice: &mut Dice) {
        self.conduit.flush(link);
        serve(backend, &link.outbound().split());
        let replies = backend.replies.split();
        for piece in [&[][..]].into_iter().chain(replies.chunks(dice.pick(&[usize::MAX, 1, 7]))) {
            link.inbound().extend_from_slice(piece);
            while let Some(news) = self.conduit.relay(link, &mut self.heard).unwrap() {
                assert!(!matches!(news, News::Broken(_)), "{news:?}");
            }
        }
    }
}

/// Each row holds its statement's text. Returns the SQLSTATE of the last failure.
fn serve(backend: &mut Backend, requests: &[u8]) -> Option<&'static str> {
    let mut failure = None;
    for (tag, body) in frames(requests) {
        match backend.take(tag, body) {
            Some(Task::Execute((sql, _))) if sql == FAILING => {
                backend.fail(failure.insert("22012"))
            }
            Some(Task::Execute((sql, _))) => {
                backend.reply(b'D', sql.as_bytes());
                backend.reply(b'C', b"SELECT 1\0");
            }
            Some(Task::Fail(code)) => backend.fail(failure.insert(code)),
            Some(Task::Sync) => {
                backend.portals.clear();
                backend.reply(b'Z', b"I");
            }
            None => {}
        }
    }
    failure
}

impl Request {
    fn encode(self) -> BytesMut {
        let (tag, body) = match self {
            Self::Parse(name, sql) => (b'P', format!("{name}\0{sql}\0\0\0")),
            Self::Bind(name) => (b'B', format!("\0{name}\0\0\0\0\0\0\0")),
            Self::Describe(name) => (b'D', format!("S{name}\0")),
            Self::Close(name) => (b'C', format!("S{name}\0")),
            Self::Execute => (b'E', "\0".repeat(5)),
            Self::Sync => (b'S', String::new()),
        };
        let mut message = BytesMut::new();
        frame::put(&mut message, tag, |frame| frame.extend_from_slice(body.as_bytes()));
        message
    }
}
