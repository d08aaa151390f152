//! The config as an operator writes it, well or badly.

use std::path::Path;
use std::time::Duration;

use pgleash_policy::{
    ByteSize, Config, ConfigError, Name, Operation, Policy, Secret, WritableTable, Writes,
};

const SAMPLE: &str = include_str!("sample.toml");

const SMALLEST: &[(&str, &str)] = &[
    ("", ""),
    ("listen", ""),
    ("log", ""),
    ("audit", ""),
    ("databases", ""),
    ("databases.shop", "primary = 'host=db password=hunter2'"),
    ("policies", ""),
    ("policies.analyst", "databases = ['shop']"),
    ("agents", ""),
    ("agents.bot", "policy = 'analyst'\npassword = 'hunter2'"),
];

fn parse(text: &str) -> Result<Config, ConfigError> {
    Config::parse(text, Path::new("etc/p.toml"))
}

fn smallest_with(section: &str, added: &str) -> String {
    let spell = |(name, body): &(&str, &str)| {
        let header = if name.is_empty() { String::new() } else { format!("[{name}]") };
        format!("{header}\n{body}\n{}\n", if *name == section { added } else { "" })
    };
    SMALLEST.iter().map(spell).collect()
}

fn name(schema: Option<&str>, name: &str) -> Name {
    Name { schema: schema.map(str::to_owned), name: name.to_owned() }
}

#[test]
fn the_sample_shows_the_defaults() {
    let config = parse(SAMPLE).unwrap();
    let tickets = WritableTable {
        name: name(Some("agent_api"), "tickets"),
        columns: None,
        operations: vec![Operation::Insert, Operation::Update, Operation::Delete],
        new_by_nature: Vec::new(),
    };
    let policy = Policy {
        name: "analyst".into(),
        databases: vec!["shop".into(), "events".into()],
        schemas: Some(vec!["agent_api".into()]),
        deny_tables: [name(Some("agent_api"), "salaries")].into_iter().collect(),
        writes: Some(Writes { tables: vec![tickets], ..Writes::default() }),
        ..Policy::default()
    };
    assert_eq!(*config.policies["analyst"], policy);
    assert_eq!(config.listen, Default::default());
    assert_eq!(config.state_dir, Path::new("etc/state"));
    assert_eq!(config.databases.keys().collect::<Vec<_>>(), ["shop"]);
    assert_eq!(
        config.lakes["events"].location,
        pgleash_policy::Location::Folder("etc/data/events".into())
    );
    let agent = &config.agents["support-bot"];
    assert_eq!(agent.password, Some(Secret::Env("BOT_PASSWORD".into())));
    assert_eq!(agent.token, Some(Secret::File("etc/bot.token".into())));
    assert_eq!(agent.settings["app.tenant"], "acme");
    assert!(!format!("{config:?}").contains("hunter2"));
}

#[test]
fn what_would_not_work_is_warned_of() {
    assert_eq!(
        parse(SAMPLE).unwrap().warnings,
        [
            "agents.support-bot: cannot write: an agent with a `login` of its own needs its own `writer`",
            "policies.analyst.writes: no operator could approve a write; add [operators.NAME]",
        ]
    );
}

#[test]
fn a_fault_names_file_line_and_key_and_no_secret() {
    let mut wrong = Vec::new();
    for case in include_str!("faults.txt").lines().skip(1) {
        let [section, added, expected] = case.split('|').map(str::trim).collect::<Vec<_>>()[..]
        else {
            panic!("{case}");
        };
        let text = smallest_with(section, added);
        let line = text.lines().position(|line| line == added).unwrap() + 1;
        let error = parse(&text).expect_err(case).to_string();
        if !error.starts_with(&format!("etc/p.toml:{line}: {expected}"))
            || error.contains("hunter2")
        {
            wrong.push(format!("{case}\n  {error}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn no_slip_of_one_character_panics_or_shows_a_secret() {
    for at in 0..SAMPLE.len() {
        for slip in ["", "\"", "\n", "=", "{", "]", "é"] {
            let text = format!("{}{slip}{}", &SAMPLE[..at], &SAMPLE[at + 1..]);
            let shown = parse(&text).err().map(|error| error.to_string()).unwrap_or_default();
            assert!(!shown.contains("hunter2"), "{shown}");
        }
    }
}

#[test]
fn an_empty_or_deeply_nested_file_is_an_error() {
    assert_eq!(parse("").unwrap_err().key, "databases");
    for text in [format!("a = {}", "[".repeat(100_000)), format!("{}a = 1", "a.".repeat(100_000))] {
        assert_eq!(parse(&text).unwrap_err().line, 1);
    }
}

#[test]
fn a_file_from_windows_reads_the_same() {
    assert_eq!(parse(&format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"))), parse(SAMPLE));
}

#[test]
fn large_limits_pass_and_the_audit_allowance_follows_the_rate() {
    let limits = "max_rows = 1_000_000_000\nqueries_per_minute = 1000000000\ntimeout = '24h'\nmax_bytes = '1TiB'";
    let policy = &parse(&smallest_with("policies.analyst", limits)).unwrap().policies["analyst"];
    assert_eq!((policy.max_rows, policy.max_bytes), (1_000_000_000, ByteSize::tib(1)));
    assert_eq!(policy.timeout, Duration::from_hours(24));
    assert_eq!(policy.audit_bytes_per_minute, ByteSize::tb(16));

    let slow = parse(&smallest_with("policies.analyst", "queries_per_minute = 5")).unwrap();
    assert_eq!(slow.policies["analyst"].audit_bytes_per_minute, ByteSize::mb(16));
}

#[test]
fn a_listener_is_on_loopback_or_says_how_it_is_exposed() {
    for (listen, address) in [
        ("postgres = '127.0.0.1:0'\nhttp = '127.0.0.1:0'", "127.0.0.1:0"),
        ("postgres = 'localhost:1'", "127.0.0.1:1"),
        ("postgres = '[::1]:1'", "[::1]:1"),
        ("postgres = '0.0.0.0:1'\nplaintext = true", "0.0.0.0:1"),
        ("postgres = '0.0.0.0:1'\ntls = { cert = 'a', key = 'b' }", "0.0.0.0:1"),
    ] {
        let config = parse(&smallest_with("listen", listen)).unwrap();
        assert_eq!(config.listen.postgres[0].to_string(), address);
    }
}

#[test]
fn settings_take_unquoted_names_and_plain_values() {
    let settings = "settings = { App.Tenant = 42, 'app.on' = true, TimeZone = 'UTC' }";
    let config = parse(&smallest_with("agents.bot", settings)).unwrap();
    let settings: Vec<_> =
        config.agents["bot"].settings.iter().map(|(k, v)| format!("{k}={v}")).collect();
    assert_eq!(settings, ["app.on=true", "app.tenant=42", "timezone=UTC"]);
}

#[test]
fn a_config_without_a_file_equals_the_smallest_file() {
    let file = "databases.shop.primary = 'dsn'\npolicies.default.databases = ['shop']\nagents.bot = { policy = 'default', password = 'pw' }";
    let single =
        Config::single("shop", Secret::Literal("dsn".into()), "bot", Secret::Literal("pw".into()));
    assert_eq!(Config::parse(file, Path::new("p.toml")), Ok(single));
}

#[test]
fn names_fold_unless_quoted_and_end_at_63_bytes() {
    for (text, expected) in [
        ("Orders", name(None, "orders")),
        (" App . Orders ", name(Some("app"), "orders")),
        (r#""My.App"."a""B""#, name(Some("My.App"), "a\"B")),
        ("ŻÓŁW_A", name(None, "ŻÓŁw_a")),
        (&"é".repeat(40), name(None, &"é".repeat(31))),
    ] {
        assert_eq!(text.parse(), Ok(expected.clone()));
        assert_eq!(expected.to_string().parse(), Ok(expected));
    }
}

#[test]
fn characters_from_a_word_processor_are_named() {
    for text in ["state_dir =\u{a0}'a'", "state_dir = “a”"] {
        assert!(parse(text).unwrap_err().message.ends_with("a no-break space or a curly quote"));
    }
}

#[test]
fn observing_is_asked_for_by_name() {
    let observing =
        |section, added| parse(&smallest_with(section, added)).unwrap().observing().count();
    assert_eq!(observing("", ""), 0);
    assert_eq!(observing("", "mode = 'observe'"), 1);
    assert_eq!(observing("policies.analyst", "mode = 'observe'"), 1);
}

#[test]
fn a_socket_and_console_users_can_be_named() {
    let added = "listen.unix = { dir = 'run', mode = '0770' }\nconsole.admin_users = ['bot']";
    let text = smallest_with("", added).replace("[listen]", "");
    let config = parse(&text).unwrap();
    let unix = config.listen.unix.unwrap();
    assert_eq!((&*unix.path, unix.mode), (Path::new("etc/run/.s.PGSQL.6432"), 0o770));
    assert_eq!(config.console.admin_users, ["bot"]);
    let error = parse(&text.replace("['bot']", "['bat']")).unwrap_err();
    assert_eq!(error.key, "console.admin_users");
}
