//! The fuzz targets hold on their seeds and on seeded noise, and still reach what they assert.

#[path = "../fuzz/src/lib.rs"]
mod targets;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

/// One to a line, with `\n` and `\xNN` as in `printf %b`.
fn seeds(text: &str) -> Vec<Vec<u8>> {
    let unescape = |line: &str| {
        let line = line.replace("\\n", "\n");
        let mut pieces = line.split("\\x");
        let mut bytes = pieces.next().unwrap().as_bytes().to_vec();
        for (code, rest) in pieces.map(|piece| piece.split_at(2)) {
            bytes.extend([&hex::decode(code).unwrap(), rest.as_bytes()].concat());
        }
        bytes
    };
    text.lines().map(unescape).collect()
}

fn noise() -> Vec<Vec<u8>> {
    let mut rng = StdRng::seed_from_u64(1);
    let input = |_| {
        let mut bytes = vec![0; 300];
        rng.fill_bytes(&mut bytes);
        bytes
    };
    (0..100).map(input).collect()
}

fn run(check: fn(&[u8]) -> bool, inputs: &[Vec<u8>]) {
    let reached = inputs.iter().filter(|input| check(input)).count();
    assert!(3 * reached >= inputs.len(), "{reached} of {} reached the invariants", inputs.len());
}

#[test]
fn splicing() {
    run(targets::splicing::check, &seeds(include_str!("../fuzz/seeds/splicing.txt")));
}

#[test]
fn shapes() {
    run(targets::shapes::check, &seeds(include_str!("../fuzz/seeds/shapes.txt")));
}

#[test]
fn ini() {
    run(targets::ini::check, &seeds(include_str!("../fuzz/seeds/ini.txt")));
}

#[test]
fn cursors() {
    run(targets::cursors::check, &noise());
}

#[test]
fn relay() {
    run(targets::relay::check, &noise());
}

#[test]
fn conduit() {
    run(targets::conduit::check, &noise());
}
