//! A throwaway state folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pgleash_ledger::{AuditLog, Entry, Filter, Item, Options, Record, Writer, search, verify};

pub const ACTIVE: &str = "audit.jsonl";
pub const CHECKPOINT: &str = "checkpoint.json";
pub const NEVER: u64 = u64::MAX;
/// Four lines of `statement` reach this size, and three do not.
pub const FOUR_LINES: u64 = 1000;

pub struct State(tempfile::TempDir);

pub fn statement(sql: &str) -> Record<'_> {
    Record { agent: "bot", database: "shop", door: "wire", sql, ..Record::default() }
}

pub fn write(log: &AuditLog, numbers: std::ops::RangeInclusive<u32>) {
    for number in numbers {
        log.record(&statement(&format!("select {number}"))).unwrap();
    }
}

pub fn selects(numbers: std::ops::RangeInclusive<u32>) -> Vec<String> {
    numbers.map(|number| format!("select {number}")).collect()
}

pub fn serve(dir: &Path, rotate_at: u64, retention: Option<Duration>) -> AuditLog {
    AuditLog::open(dir, Options { writer: Writer::Serve, rotate_at, retention }, None).unwrap()
}

pub fn entry(item: Item) -> Entry {
    match item {
        Item::Entry(entry) => *entry,
        Item::Damaged(damaged) => panic!("{damaged}"),
    }
}

pub fn rotated(last: u64) -> String {
    format!("audit.{last:012}.jsonl")
}

impl State {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Records 1-4 and 5-8 in rotated files and 9-12 in the active one, all checkpointed.
    pub fn with_twelve() -> Self {
        let state = Self::new();
        write(&state.open(FOUR_LINES), 1..=12);
        assert_eq!([&rotated(4), &rotated(8), ACTIVE].map(|name| state.lines(name).len()), [4; 3]);
        state
    }

    pub fn dir(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir().join(name)
    }

    pub fn open(&self, rotate_at: u64) -> AuditLog {
        serve(self.dir(), rotate_at, None)
    }

    pub fn other(&self, name: &str) -> AuditLog {
        let options =
            Options { writer: Writer::Other(name), rotate_at: FOUR_LINES, retention: None };
        AuditLog::open(self.dir(), options, None).unwrap()
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn put(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    pub fn lines(&self, name: &str) -> Vec<String> {
        self.read(name).lines().map(str::to_owned).collect()
    }

    pub fn edit(&self, name: &str, change: impl FnOnce(&mut Vec<String>)) {
        let mut lines = self.lines(name);
        change(&mut lines);
        self.put(name, lines.iter().map(|line| format!("{line}\n")).collect::<String>());
    }

    pub fn problems(&self) -> Vec<String> {
        let reports = verify(self.dir()).unwrap();
        reports.iter().flat_map(|report| &report.problems).map(ToString::to_string).collect()
    }

    #[track_caller]
    pub fn assert_intact(&self) {
        assert_eq!(self.problems(), [""; 0]);
    }

    pub fn find(&self, filter: Filter) -> Vec<Entry> {
        search(self.dir(), filter).unwrap().map(|item| entry(item.unwrap())).collect()
    }

    pub fn entries(&self, event: &str) -> Vec<Entry> {
        self.find(Filter { event: Some(event.into()), ..Filter::default() })
    }

    pub fn statements(&self) -> Vec<String> {
        self.entries("statement").into_iter().map(|entry| entry.sql).collect()
    }

    /// The rules of the log's notes about itself.
    pub fn notes(&self) -> Vec<String> {
        self.entries("audit").into_iter().filter_map(|entry| entry.rule).collect()
    }
}
