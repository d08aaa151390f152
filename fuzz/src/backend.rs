//! A model of a Postgres backend's extended protocol: its names, and what it skips after an error.

use std::collections::BTreeMap;

use bytes::BytesMut;
use pgleash_upstream::relay::Report;
use pgleash_upstream::relay::frame::{self, Fields};

/// A portal's text, and the rest of its Bind.
pub type Portal = (String, Vec<u8>);

#[derive(Default)]
pub struct Backend {
    statements: BTreeMap<String, String>,
    pub portals: BTreeMap<String, Portal>,
    pub replies: BytesMut,
    pub is_skipping: bool,
}

/// What is left to the caller.
pub enum Task {
    Execute(Portal),
    Sync,
    /// With the SQLSTATE of a name that is unknown or taken.
    Fail(&'static str),
}

impl Backend {
    pub fn take(&mut self, tag: u8, body: &[u8]) -> Option<Task> {
        let mut fields = Fields(body);
        let kind = matches!(tag, b'C' | b'D').then(|| fields.u8().unwrap());
        let mut text = || String::from_utf8(fields.string().unwrap().to_vec()).unwrap();
        match (tag, kind) {
            (b'S', _) => {
                self.is_skipping = false;
                return Some(Task::Sync);
            }
            _ if self.is_skipping || tag == b'H' => {}
            (b'P', _) => {
                let (name, sql) = (text(), text());
                if name.is_empty() {
                    self.statements.remove("");
                }
                if sql == UNPARSABLE {
                    return Some(Task::Fail("42601"));
                }
                if self.statements.contains_key(&name) {
                    return Some(Task::Fail("42P05"));
                }
                self.statements.insert(name, sql);
                self.reply(b'1', b"");
            }
            (b'B', _) => {
                let (portal, name) = (text(), text());
                let Some(sql) = self.statements.get(&name) else {
                    return Some(Task::Fail("26000"));
                };
                if !portal.is_empty() && self.portals.contains_key(&portal) {
                    return Some(Task::Fail("42P03"));
                }
                self.portals.insert(portal, (sql.clone(), fields.0.to_vec()));
                self.reply(b'2', b"");
            }
            (b'D', Some(b'S')) => {
                if !self.statements.contains_key(&text()) {
                    return Some(Task::Fail("26000"));
                }
                self.reply(b't', &[0, 0]);
                self.reply(b'n', b"");
            }
            (b'E', _) => {
                return Some(
                    self.portals.get(&text()).cloned().map_or(Task::Fail("34000"), Task::Execute),
                );
            }
            (b'C', kind) => {
                match kind {
                    Some(b'S') => drop(self.statements.remove(&text())),
                    _ => drop(self.portals.remove(&text())),
                }
                self.reply(b'3', b"");
            }
            _ => panic!("a request of type {:?}", char::from(tag)),
        }
        None
    }

    pub fn reply(&mut self, tag: u8, body: &[u8]) {
        frame::put(&mut self.replies, tag, |frame| frame.extend_from_slice(body));
    }

    pub fn fail(&mut self, code: &str) {
        Report::new("ERROR", code, b"no").encode(b'E', &mut self.replies);
        self.is_skipping = true;
    }
}

pub const UNPARSABLE: &str = "selct";

/// The tag and body of each frame. All must be whole.
pub fn frames(mut bytes: &[u8]) -> Vec<(u8, &[u8])> {
    let mut frames = Vec::new();
    while !bytes.is_empty() {
        let (tag, size) = frame::header(bytes).unwrap();
        frames.push((tag, &bytes.split_off(..size).unwrap()[frame::HEADER..]));
    }
    frames
}
