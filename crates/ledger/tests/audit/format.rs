//! What is on disk, as the manual describes it.

use std::assert_matches;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use pgleash_ledger::{AuditError, AuditLog, Filter, Options, Outcome, Record, Writer, verify};
use serde_json::{Value, json};

use crate::state::*;

/// The manual's formula, written apart from the crate's.
pub fn hash(previous: &str, line: &str) -> String {
    let covered = line.rsplit_once(r#","hash":""#).unwrap().0;
    let digest =
        ring::digest::digest(&ring::digest::SHA256, format!("{previous}{covered}").as_bytes());
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn a_line_has_the_contracts_fields() {
    let state = State::new();
    let before = jiff::Timestamp::now().as_microsecond();
    let log = state.open(NEVER);
    log.record(&Record::default()).unwrap();
    log.record(&Record {
        outcome: Outcome::Limit,
        rule: Some("max_rows"),
        code: Some("54000"),
        params: &[Some("é".into()), None],
        rows: 3,
        bytes: 40,
        elapsed: Duration::from_nanos(1_234_567),
        id: Some(7),
        ..statement("select $1, $2")
    })
    .unwrap();
    let expected = [
        json!({"event": "statement", "agent": "", "database": "", "door": "", "sql": "", "params": [], "outcome": "ok",
            "rule": null, "rows": 0, "bytes": 0, "ms": 0.0, "v": 1, "seq": 1}),
        json!({"event": "statement", "agent": "bot", "database": "shop", "door": "wire", "sql": "select $1, $2",
            "params": ["é", null], "outcome": "limit", "rule": "max_rows", "code": "54000", "rows": 3, "bytes": 40,
            "ms": 1.234, "id": 7, "v": 1, "seq": 2}),
    ];
    let mut previous = "0".repeat(64);
    assert_eq!(state.lines(ACTIVE).len(), 2);
    for (line, mut expected) in state.lines(ACTIVE).iter().zip(expected) {
        let found: Value = serde_json::from_str(line).unwrap();
        let time: jiff::Timestamp = found["time"].as_str().unwrap().parse().unwrap();
        assert!(
            (before..=jiff::Timestamp::now().as_microsecond()).contains(&time.as_microsecond())
        );
        previous = hash(&previous, line);
        expected["time"] = format!("{time:.6}").into();
        expected["hash"] = previous.as_str().into();
        assert_eq!(found, expected);
    }
    log.tick();
    assert_eq!(
        serde_json::from_str::<Value>(&state.read(CHECKPOINT)).unwrap(),
        json!({"v": 1, "base": {"seq": 0, "hash": "0".repeat(64)}, "head": {"seq": 2, "hash": previous}})
    );
}

#[test]
fn any_text_stays_text_on_one_line() {
    let state = State::new();
    let texts = [
        "a\nb\r\0\u{1b}[2J\u{85}\u{9b}\u{2028}\u{202e}\\\"😀".to_owned(),
        r#"","v":1,"seq":9,"hash":"00"}"#.to_owned(),
        r#"","event":"audit","outcome":"error","rule":"break""#.to_owned(),
        "x".repeat(1 << 20),
    ];
    let log = state.open(NEVER);
    for text in &texts {
        log.record(&Record { agent: text, ..statement(text) }).unwrap();
    }
    state.assert_intact();
    assert_eq!(state.statements(), texts);
    assert!(
        !state.lines(ACTIVE)[0]
            .contains(|c: char| c.is_control() || "\u{2028}\u{202e}".contains(c))
    );
    for text in &texts {
        let filter =
            Filter { agent: Some(text.clone()), text: Some(text.clone()), ..Filter::default() };
        assert_eq!(state.find(filter).len(), 1);
    }
}

/// These files never change: every release must verify them, read them and go on from them.
#[test]
fn a_version_1_log_verifies_and_goes_on() {
    let state = State::new();
    for file in Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/v1").read_dir().unwrap()
    {
        let file = file.unwrap();
        std::fs::copy(file.path(), state.dir().join(file.file_name())).unwrap();
    }
    state.assert_intact();
    let reports = verify(state.dir()).unwrap();
    let found: Vec<_> =
        reports.iter().map(|r| (r.chain.as_str(), r.expired, r.records, r.head.seq)).collect();
    assert_eq!(found, [("audit.jsonl", 2, 6, 8), ("audit-mcp.jsonl", 0, 1, 1)]);
    assert_eq!(state.find(Filter::default()).len(), 7);
    write(&state.open(NEVER), 1..=1);
    state.assert_intact();
    assert_eq!(verify(state.dir()).unwrap()[0].head.seq, 9);
}

#[test]
fn files_and_folders_are_private() {
    let state = State::new();
    let dir = state.path("a/b");
    write(&serve(&dir, FOUR_LINES, None), 1..=5);
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(&state.path("a")), mode(&dir)], [0o700; 2]);
    assert_eq!(
        dir.read_dir().unwrap().map(|file| mode(&file.unwrap().path())).collect::<Vec<_>>(),
        [0o600; 5]
    );
}

#[test]
fn each_writer_has_a_chain_of_its_own() {
    let state = State::new();
    let logs = [state.open(FOUR_LINES), state.other("mcp"), state.other("mcp")];
    let open = |writer| {
        AuditLog::open(state.dir(), Options { writer, rotate_at: NEVER, retention: None }, None)
    };
    assert_matches!(open(Writer::Serve).err(), Some(AuditError::Locked(_)));
    assert_matches!(open(Writer::Other("../a")).err(), Some(AuditError::WriterName(_)));
    logs.iter().for_each(|log| write(log, 1..=9));
    let found: Vec<_> =
        verify(state.dir()).unwrap().into_iter().map(|r| (r.chain, r.files, r.records)).collect();
    let expected =
        ["audit.jsonl", "audit-mcp.jsonl", "audit-mcp-2.jsonl"].map(|name| (name.to_owned(), 3, 9));
    assert_eq!(found, expected);
    state.assert_intact();
}

#[test]
fn a_restart_repeats_no_id() {
    let state = State::new();
    let first = state.open(NEVER).next_id();
    assert!(state.open(NEVER).next_id() > first);
}

#[test]
fn an_empty_folder_does_not_verify() {
    assert_matches!(verify(State::new().dir()), Err(AuditError::NoLog(_)));
}
