//! What the fuzz target `framing` asserts of a start-up packet.

use bytes::Bytes;

use crate::options;
use crate::startup::Startup;

/// True if `body` is a packet with valid settings.
pub fn check(body: &[u8]) -> bool {
    let parse = |body: &[u8]| Startup::parse(3, 0, Bytes::copy_from_slice(body));
    let Ok(startup) = parse(body) else { return false };
    assert!(parse(&body[..body.len() - 1]).is_err(), "a cut packet was taken");
    assert!(parse(&[body, b"\0"].concat()).is_err(), "a packet with a tail was taken");
    assert!(!startup.user().is_empty() && !startup.database().is_empty());
    assert_eq!(startup.settings(|_, _| true).unwrap_or_default(), []);

    let Ok(mut settings) = startup.settings(|_, _| false) else { return false };
    // What `options` can spell, it gives back.
    settings.retain(|(name, _)| !name.contains(['=', '-']));
    let escaped = |text: &str| String::from_iter(text.chars().flat_map(|c| ['\\', c]));
    let words =
        settings.iter().map(|(name, value)| format!("-c {}={} ", escaped(name), escaped(value)));
    assert_eq!(options::settings(&String::from_iter(words)), Ok(settings));
    true
}

#[test]
fn a_packet_is_read_whole_or_not_at_all() {
    let body = b"user\0bot\0options\0-c a=b\\ c --d=e\0timezone\0UTC\0\0";
    assert!(check(body));
    for at in 0..body.len() {
        for byte in [0, b' ', b'\\', 0xff] {
            check(&[&body[..at], &[byte], &body[at + 1..]].concat());
        }
    }
}
