//! What an approval tells the engine.

use std::assert_matches;

use pgleash_gate::{Change, Isolation, Kind, Modes, Seek, Setting, judge_setting};

use super::Court;

#[tokio::test]
async fn statements_get_their_kinds() {
    let court = Court::with("").await;
    let serializable = Modes { isolation: Some(Isolation::Serializable), deferrable: None };
    let fetch = |is_move, seek| Kind::Fetch { cursor: "c".into(), is_move, seek };
    let unset = |local| Kind::Unset { name: "statement_timeout".into(), local };
    for (sql, kind) in [
        ("", Kind::Empty),
        (" ; -- nothing", Kind::Empty),
        ("show all", Kind::Read),
        ("lock pg_class in access share mode", Kind::Lock),
        (
            "begin isolation level serializable, read write",
            Kind::Begin { modes: serializable, tag: "BEGIN" },
        ),
        (
            "start transaction deferrable",
            Kind::Begin {
                modes: Modes { isolation: None, deferrable: Some(true) },
                tag: "START TRANSACTION",
            },
        ),
        ("set transaction_isolation = 'Serializable'", Kind::SetTransaction(serializable)),
        ("set transaction read write", Kind::Ignored { tag: "SET" }),
        ("reset transaction_read_only", Kind::Ignored { tag: "RESET" }),
        ("end and chain", Kind::Commit { chain: true }),
        ("rollback to \"A\"", Kind::RollbackTo("A".into())),
        ("set statement_timeout = '14s'", Kind::Set),
        ("set statement_timeout = '15s'", unset(false)),
        ("set local statement_timeout = 0", unset(true)),
        ("set statement_timeout = '400us'", unset(false)),
        ("set statement_timeout = '0.001min'", unset(false)),
        ("set time zone default", Kind::Reset { name: Some("timezone".into()), tag: "SET" }),
        (
            "declare c cursor with hold for select 1",
            Kind::Declare { cursor: "c".into(), hold: true },
        ),
        ("declare c scroll cursor for select 1", Kind::Declare { cursor: "c".into(), hold: false }),
        ("fetch all c", fetch(false, Seek::Forward)),
        ("fetch -2 c", fetch(false, Seek::Backward)),
        ("move backward -2 c", fetch(true, Seek::Forward)),
        ("fetch last c", fetch(false, Seek::Absolute(-1))),
        ("fetch 0 c", fetch(false, Seek::Relative(0))),
        ("explain execute p (1)", Kind::Execute { name: "p".into() }),
        ("deallocate prepare all", Kind::Deallocate(None)),
    ] {
        assert_eq!(*court.approved(sql).kind(), kind, "{sql}");
    }
}

#[tokio::test]
async fn the_agents_own_bytes_are_spliced() {
    let mut court = Court::with("create table keyed (id int primary key)").await;
    court.amend(|policy| {
        (policy.max_rows, policy.max_catalog_rows, policy.copy_out) = (10, 99, true)
    });
    for (sql, spliced) in [
        ("/* a */ Select 1 -- b", "/* a */ Select 1 -- b\nLIMIT 11"),
        (";table pg_am; -- c", "table pg_am\nLIMIT 100"),
        ("select 1 limit 10", "select 1 limit 10"),
        ("select 1 limit 11", "SELECT * FROM (select 1 limit 11\n) AS q LIMIT 11"),
        ("select 1 limit 9", "select 1 limit 9"),
        ("select 1 limit 9 + 9", "SELECT * FROM (select 1 limit 9 + 9\n) AS q LIMIT 11"),
        ("select 1 limit all", "SELECT * FROM (select 1 limit all\n) AS q LIMIT 11"),
        ("(select 1 offset 1)", "SELECT * FROM ((select 1 offset 1)\n) AS q LIMIT 11"),
        ("(select 1 limit 1) union select 2", "(select 1 limit 1) union select 2\nLIMIT 11"),
        (
            "select 1 order by 1 fetch first 2 rows with ties",
            "SELECT * FROM (select 1 order by 1 fetch first 2 rows with ties\n) AS q LIMIT 11",
        ),
        ("select * from keyed where id = 1", "select * from keyed where id = 1"),
        (
            "prepare p (int) as select 1 limit $1",
            "prepare p (int) as SELECT * FROM ( select 1 limit $1\n) AS q LIMIT 11",
        ),
        ("copy (select 1) to stdout csv", "copy (select 1\nLIMIT 11) to stdout csv"),
        ("declare c cursor for select 1;", "declare c cursor for select 1"),
        ("explain select 1", "explain select 1"),
        (
            "select set_config('lock_timeout', '0', true)",
            "select set_config('lock_timeout', '20000ms', true)\nLIMIT 11",
        ),
        (
            "set session characteristics as transaction read write, deferrable",
            "set session characteristics as transaction read ONLY, deferrable",
        ),
    ] {
        assert_eq!(court.approved(sql).sql(), spliced);
    }
    let verdict = court.judge("select pg_advisory_unlock_all(); close all").unwrap();
    assert_eq!(
        verdict.iter().map(|one| (one.text(), one.is_housekeeping())).collect::<Vec<_>>(),
        [("select pg_advisory_unlock_all()", true), (" close all", true)]
    );
}

#[tokio::test]
async fn only_reads_of_catalogs_alone_get_the_catalog_cap() {
    let court = Court::fixture().await;
    assert_eq!(
        court.approved("select * from information_schema.columns, pg_am").row_cap(),
        court.policy.max_catalog_rows
    );
    for sql in [
        "select generate_series(1, 9)",
        "select * from orders, pg_am",
        "select atomic_count() from pg_am",
    ] {
        assert_eq!(court.approved(sql).row_cap(), court.policy.max_rows, "{sql}");
    }
}

#[tokio::test]
async fn settings_that_may_change_are_named() {
    let court = Court::with("").await;
    let change = |name: &str, local| Change { name: name.into(), local };
    assert_eq!(
        court.approved("set local \"TimeZone\" = 'UTC'").changes(),
        [change("timezone", true)]
    );
    assert_eq!(
        court.approved("select set_config('JIT', $1, false)").changes(),
        [change("jit", false)]
    );
    let characteristics =
        court.approved("set session characteristics as transaction isolation level serializable");
    assert_eq!(characteristics.changes(), [change("default_transaction_isolation", false)]);
    for sql in
        ["begin read write", "set statement_timeout = 0", "set default_transaction_read_only = off"]
    {
        assert!(
            court.approved(sql).notice().is_some_and(|notice| notice.contains("no effect")),
            "{sql}"
        );
    }
    assert_eq!(court.approved("begin read only").notice(), None);
}

#[tokio::test]
async fn start_up_settings_follow_the_rules_of_set() {
    let mut court = Court::with("").await;
    court.fixed.insert("app.tenant".into(), "acme".into());
    let judge =
        |name, value| judge_setting(name, value, &court.context()).map_err(|refusal| refusal.code);
    assert_eq!(judge("DateStyle", "ISO"), Ok(Setting::Keep));
    assert_eq!(judge("statement_timeout", "1000"), Ok(Setting::Keep));
    assert_matches!(judge("statement_timeout", "0"), Ok(Setting::Ignore { notice: Some(_) }));
    assert_eq!(judge("app.tenant", "acme"), Ok(Setting::Ignore { notice: None }));
    for (name, value) in
        [("App.Tenant", "ACME"), ("role", "none"), ("replication", "database"), ("work_mem", "1GB")]
    {
        assert_eq!(judge(name, value), Err("42501"), "{name}");
    }
}

#[tokio::test]
async fn text_that_postgres_reads_as_it_parses_is_not_shared() {
    let court = Court::with("").await;
    for sql in [
        "select 'Now'::date",
        "select '[today,)'::daterange",
        "select E'n\\x6fw'::date",
        "select 'no'\n'w'::date",
    ] {
        assert!(!court.approved(sql).is_shareable(), "{sql}");
    }
    assert!(court.approved("select now(), 'known'").is_shareable());
}
