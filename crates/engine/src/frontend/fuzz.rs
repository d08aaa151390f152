//! What the fuzz target `framing` asserts of a client's messages.

use bytes::{BufMut, BytesMut};
use pgleash_upstream::relay::frame;

use super::message::{Message, size_to_keep, whole_size};

/// Cuts `stream` into messages as a connection does, and returns how many were well formed.
pub fn check(mut stream: &[u8]) -> usize {
    let mut count = 0;
    while let Some((tag, size)) = frame::header(stream)
        && let Ok(kept) = size_to_keep(tag, size)
        && let Some(bytes) = stream.get(..kept)
    {
        assert!(kept == size || kept == frame::HEADER);
        assert_eq!(whole_size(tag, size).ok(), Some(size));
        if let Ok(message) = Message::parse(bytes)
            && let Some(again) = encode(tag, &message)
        {
            assert!(Message::parse(&bytes[..kept - 1]).is_err(), "a cut message was taken");
            // Only a name past Postgres's 63 bytes is ever shortened.
            assert!(again == bytes || (again.len() < size && size > 63), "a message was misread");
            count += 1;
        }
        stream = stream.get(size..).unwrap_or_default();
    }
    count
}

fn encode(tag: u8, message: &Message) -> Option<BytesMut> {
    let mut body = BytesMut::new();
    match message {
        Message::Ignored => return None,
        Message::Sync => {}
        Message::Query(text) => frame::put_string(&mut body, text),
        Message::Parse { name, text, types } => {
            frame::put_string(&mut body, name);
            frame::put_string(&mut body, text);
            frame::put_types(&mut body, types);
        }
        Message::Bind(bind) => {
            assert_eq!(bind.parameters().count(), bind.parameter_count);
            frame::put_string(&mut body, bind.portal);
            frame::put_string(&mut body, bind.statement);
            body.put_slice(bind.arguments.parameters);
            body.put_slice(bind.arguments.result_formats);
        }
        Message::Execute { portal, max_rows } => {
            frame::put_string(&mut body, portal);
            body.put_u32(*max_rows);
        }
        Message::DescribeStatement(name) | Message::CloseStatement(name) => {
            frame::put_string(&mut body, &[b"S", *name].concat());
        }
        Message::DescribePortal(name) | Message::ClosePortal(name) => {
            frame::put_string(&mut body, &[b"P", *name].concat());
        }
    }
    let mut bytes = BytesMut::new();
    frame::put(&mut bytes, tag, |frame| frame.put_slice(&body));
    Some(bytes)
}

#[test]
fn messages_are_read_as_they_were_written() {
    let stream = b"P\0\0\0\x0ea\0x\0\0\x01\0\0\0\x17B\0\0\0\x12\0a\0\0\0\0\x01\0\0\0\x01x\0\0\
        D\0\0\0\x06P\0E\0\0\0\x09\0\0\0\0\0C\0\0\0\x07Sa\0S\0\0\0\x04Q\0\0\0\x06x\0";
    assert_eq!(check(stream), 7);
    for at in 0..stream.len() {
        for byte in [0, 1, b'S', 0xff] {
            check(&[&stream[..at], &[byte], &stream[at + 1..]].concat());
        }
    }
}
