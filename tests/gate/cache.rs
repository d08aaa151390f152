//! The verdict cache changes no verdict, and stays within its budget.

use pgleash_gate::{Context, Gate};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::{CACHE_BYTES, Court, names};

const SHAPES: [&str; 27] = [
    "~ update ~ orders set status = @",
    "select * from orders where id in (@, 1, 2, @, @, 3)",
    "table orders limit @",
    "table orders offset @ fetch first @ rows only",
    "select lower(@)",
    "select upper(-@)",
    "select @ ### @",
    "select @::float(@)",
    "select * from orders where id = @",
    "select @, status from orders where id = -@ and status = @ limit @",
    "select * from orders where id = $1 and status = @",
    "select ~ id from orders ~ where id = ~ @ ~ ; ~",
    "select @::timestamptz",
    "select set_config(@, @, false)",
    "select pg_input_is_valid('1', @)",
    "select * from U&\"s!0065crets\" uescape @",
    "set statement_timeout = @",
    "set work_mem = @",
    "fetch @ from c",
    "move absolute -@ in c",
    "prepare p as ~ select lower(@)",
    "copy (select @ ~) to stdout",
    "explain select lower(@)",
    "~ reset all; ~ close all ~",
    "select @ @",
    "select @ uescape '!'",
    "select@as a",
];

const CONSTANTS: [&str; 31] = [
    "0",
    "1",
    "24",
    "53",
    "60000",
    "2147483647",
    "2147483648",
    "3000000000",
    "9223372036854775808",
    "1.5",
    "1e400",
    "0x10",
    "1_0",
    "'a'",
    "'żółć'",
    "'now'",
    "'2026-01-02'",
    "'it''s'",
    "E'n\\x6fw'",
    "$$a$$",
    "'a'\n'b'",
    "U&'a'",
    "U&'\\zz'",
    "'!'",
    "'#'",
    "'jit'",
    "'role'",
    "'4MB'",
    "'touchy'",
    "'int'",
    "null",
];

const GAPS: [&str; 5] = ["", " ", "/* a */", "/* 'b' /* ; */ */", "-- c\n"];

#[tokio::test]
async fn a_cached_verdict_equals_a_fresh_one() {
    let mut court = Court::fixture().await;
    court.amend(|policy| policy.copy_out = true);
    let mut rng = StdRng::seed_from_u64(2);
    let mut approved = 0;
    for _ in 0..12_000 {
        let pieces = SHAPES.choose(&mut rng).unwrap().chars().map(|c| match c {
            '@' => CONSTANTS.choose(&mut rng).unwrap().to_string(),
            '~' => GAPS.choose(&mut rng).unwrap().to_string(),
            other => other.to_string(),
        });
        let sql = pieces.collect::<String>().into();
        let param_types = *[&[][..], &[], &[23], &[1700]].choose(&mut rng).unwrap();
        let context = Context { param_types, ..court.context() };
        let cached = court.gate.judge(&sql, &context);
        assert_eq!(cached, Gate::new(0).judge(&sql, &context), "{sql}");
        approved += usize::from(cached.is_ok());
    }
    assert!(approved > 4000 && court.gate.cached_bytes() > 0, "{approved}");
}

#[tokio::test]
async fn a_verdict_is_not_reused_under_other_circumstances() {
    let mut court = Court::fixture().await;
    let sql = "select * from tickets";
    assert_eq!(court.rule(sql), "allowed");
    court.set_path("private, app");
    assert_eq!(court.rule(sql), "allowed");
    court.change("create table private.tickets ()").await;
    assert_eq!(court.rule(sql), "schemas");
    court.set_path("app, private");
    assert_eq!(court.rule(sql), "allowed");
    court.amend(|policy| policy.deny_tables = names(&["tickets"]));
    assert_eq!(court.rule(sql), "deny_tables");

    assert!(court.judge_typed("select lower($1)", &[25]).is_ok());
    assert!(court.judge_typed("select lower($1)", &[23]).is_err());

    assert_eq!(court.rule("set timezone = 'UTC'"), "allowed");
    court.fixed.insert("timezone".into(), "Asia/Tokyo".into());
    assert_eq!(court.rule("set timezone = 'UTC'"), "setting");
}

#[tokio::test]
async fn distinct_statements_stay_within_the_budget() {
    let court = Court::with("").await;
    let padding = " ".repeat(10_000);
    for n in 0..5 * CACHE_BYTES / 10_000 {
        court.approved(&format!("select {padding} 1 as a{n}"));
        assert!(court.gate.cached_bytes() <= CACHE_BYTES);
    }
    assert!(court.gate.cached_bytes() > CACHE_BYTES / 2);
}
