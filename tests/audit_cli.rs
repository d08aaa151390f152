//! `pgleash audit`, run on logs that the ledger wrote.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use pgleash_ledger::{AuditLog, Event, Options, Outcome, Record, Writer};
use serde_json::{Value, json};

use crate::PGLEASH;

struct Log {
    log: AuditLog,
    dir: tempfile::TempDir,
}

fn statement(sql: &str) -> Record<'_> {
    Record { agent: "bot", database: "shop", door: "wire", sql, ..Record::default() }
}

impl Log {
    fn with(records: &[Record]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let options = Options { writer: Writer::Serve, rotate_at: 20_000, retention: None };
        let log = AuditLog::open(&dir.path().join("state"), options, None).unwrap();
        records.iter().for_each(|record| log.record(record).unwrap());
        log.tick();
        Self { log, dir }
    }

    fn command(&self, args: &str) -> Command {
        let mut command = Command::new(PGLEASH);
        command.current_dir(&self.dir).arg("audit").args(args.split(' '));
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// The exit code, standard output and standard error.
    fn run(&self, args: &str) -> (i32, String, String) {
        let output = self.command(&format!("{args} --state-dir state")).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
    }

    fn sql(&self, args: &str) -> Vec<String> {
        let (code, out, errors) = self.run(&format!("{args} --json"));
        assert_eq!((code, errors.as_str()), (0, ""), "{args}");
        out.lines().map(sql_of).collect()
    }

    fn replace(&self, from: &str, to: &str) {
        let path = self.dir.path().join("state/audit.jsonl");
        fs::write(&path, fs::read_to_string(&path).unwrap().replace(from, to)).unwrap();
    }
}

fn sql_of(line: &str) -> String {
    serde_json::from_str::<Value>(line).unwrap()["sql"].as_str().unwrap().to_owned()
}

#[test]
fn options_choose_records() {
    let log = Log::with(&[
        statement("a"),
        Record { agent: "etl", database: "events", door: "mcp", ..statement("b") },
        Record { outcome: Outcome::Refused, rule: Some("write"), ..statement("c") },
        Record { event: Event::Login, ..statement("d") },
    ]);
    for (args, expected) in [
        ("tail", "abcd"),
        ("tail -n 2", "cd"),
        ("search B", "b"),
        ("search --agent bot --limit 2", "ac"),
        ("search --database events", "b"),
        ("search --door mcp", "b"),
        ("search --outcome REFUSED", "c"),
        ("search --rule write", "c"),
        ("search --event login", "d"),
        ("search --since 15m", "abcd"),
        ("search --until 15m", ""),
    ] {
        assert_eq!(log.sql(args).concat(), expected, "{args}");
    }
    assert!(log.run("search --since yesterday").2.contains("expected an age such as 15m"));
    assert!(log.run("search --since 1m --until 2m").2.contains("is later than --until"));
}

#[test]
fn a_call_is_shown_with_its_tool() {
    let log = Log::with(&[Record { door: "mcp", tool: Some("list_metrics"), ..statement("") }]);
    let (_, out, _) = log.run("tail");
    assert!(out.ends_with("bot@shop mcp rows=0 bytes=0 ms=0 tool=list_metrics\n"), "{out}");
}

#[test]
fn a_clients_text_cannot_steer_the_terminal_or_forge_a_line() {
    let log = Log::with(&[
        Record {
            params: &[Some("a\" $2=\"b".into()), None],
            ..statement("select 'é\\',\r\n\u{1b}[2J\u{9b}\u{202e}    \"x\"")
        },
        Record {
            event: Event::Login,
            outcome: Outcome::Refused,
            agent: "bot@shop wire\n",
            ..statement("")
        },
    ]);
    let (_, out, _) = log.run("tail");
    assert_eq!(
        out.lines().map(|line| line.split_once(' ').unwrap().1).collect::<Vec<_>>(),
        [
            r#"ok      bot@shop wire rows=0 bytes=0 ms=0 $1="a\" $2=\"b" $2=NULL | select 'é\\',\r\n\u{1b}[2J\u{9b}\u{202e} "x""#,
            r#"refused login "bot@shop wire\n"@shop wire"#,
        ]
    );
}

#[test]
fn verify_exits_1_and_names_the_line() {
    let log = Log::with(&[statement("one"), statement("two")]);
    let (code, out, _) = log.run("verify");
    assert!(code == 0 && out.starts_with("audit.jsonl: ok, 2 records in 1 file, head 2 "), "{out}");
    log.replace("two", "six");
    let (code, out, _) = log.run("verify");
    assert!(
        code == 1 && out.starts_with("audit.jsonl:2: record 2 does not match its hash"),
        "{out}"
    );
    let (code, out, _) = log.run("verify --json");
    let verdict: Value = serde_json::from_str(&out).unwrap();
    assert_eq!(
        json!([code, verdict["ok"], verdict["chains"][0]["problems"][0]["line"]]),
        json!([1, false, 2])
    );
}

#[test]
fn a_damaged_line_does_not_end_a_search() {
    let log = Log::with(&[statement("one"), statement("two")]);
    log.replace("one", "\"");
    let (code, out, errors) = log.run("search --json --limit 1");
    assert_eq!((code, sql_of(&out).as_str()), (0, "two"));
    assert_eq!(errors, "pgleash: audit.jsonl:1: not an audit record; skipped\n");
}

#[test]
fn a_config_serves_without_its_secrets() {
    let log = Log::with(&[statement("one")]);
    let config = r#"
        state_dir = "state"
        databases.shop.primary = { file = "absent.dsn" }
        policies.analyst.databases = ["shop"]
        agents.bot = { policy = "analyst", password = { env = "PGLEASH_TEST_UNSET" } }
    "#;
    fs::write(log.dir.path().join("pgleash.toml"), config).unwrap();
    for args in ["verify", "tail --config pgleash.toml", "--config pgleash.toml search"] {
        let output = log.command(args).output().unwrap();
        assert!(output.status.success() && !output.stdout.is_empty(), "{output:?}");
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let log = Log::with(&[statement("select 1"); 2000]);
    let mut search = log.command("search --json --state-dir state").spawn().unwrap();
    drop(search.stdout.take());
    let output = search.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn follow_crosses_rotations() {
    let log = Log::with(&[statement("0")]);
    let mut tail = log.command("tail --follow --json --state-dir state").spawn().unwrap();
    let mut lines =
        BufReader::new(tail.stdout.take().unwrap()).lines().map(|line| sql_of(&line.unwrap()));
    let mut seen = Vec::from_iter(lines.next());
    let expected: Vec<_> = (0..300).map(|number| number.to_string()).collect();
    expected[1..].iter().for_each(|sql| log.log.record(&statement(sql)).unwrap());
    seen.extend(lines.take(299));
    tail.kill().unwrap();
    tail.wait().unwrap();
    assert_eq!(seen, expected);
}
