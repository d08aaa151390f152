//! What refusals say, and where they point.

use std::fmt::Write;

use super::{Court, assert_none};

#[tokio::test]
async fn refusals_teach() {
    let court = Court::fixture().await;
    let mut texts = String::new();
    for sql in [
        "with a as (delete from tickets) select 1",
        "drop table tickets",
        "select * into t from orders",
        "select * from orders for update",
        "select nextval('tickets_id_seq')",
        "call tidy()",
        "select 1; select 2",
        "copy orders to stdout",
        "set role none",
        "set work_mem = '1GB'",
        "set statement_timeout = 'soon'",
        "select set_config(status, 'x', true) from orders",
        "select 'żółć', pg_sleep(1)",
        "select query_to_xml('select 1', true, true, '')",
        "select touch(1)",
        "select peek()",
        "select indirect()",
        "select string_write()",
        "select 1 ### 2",
        "select 1::touchy",
        "select * from secrets",
        "select * from payroll_2026",
        "select * from private.keys",
        "select * from secret_values",
        "select * from pg_stats",
        "select * from order_s",
        "select * from mixed_case",
        "select * from secret",
        "select * from secret_value",
        "select * from keys",
        "select c.emial from customers c",
        "select date_truncc('day', now())",
        "select trunc(1.5::float8, 1)",
        "select touchh(1)",
        "select 1::timestampz",
        "selct 1",
    ] {
        let refusal = court.judge(sql).unwrap_err();
        let caret = " ".repeat(refusal.position.unwrap() as usize - 1);
        let hint = refusal.hint.as_deref().unwrap_or("-");
        writeln!(texts, "{sql}\n{caret}^\n{} {}: {refusal}\n{hint}\n", refusal.code, refusal.rule)
            .unwrap();
    }
    insta::assert_snapshot!(texts);
}

#[tokio::test]
async fn errors_that_are_not_about_policy_are_those_of_postgres() {
    let court = Court::fixture().await;
    let mut wire = court.db.owner.wire().await;
    let mut faults = Vec::new();
    for sql in [
        "selct 1",
        "select 'żółć' from",
        "select 'żółć', 'open",
        "select from where 'open",
        "select /* open",
        "select \"\"",
        "select 1 from tickets) q --",
        "select 'żółć', json_query, 1 from from",
        "select 'żółć', 1 as json_table from nope",
        "select * from app.nope",
        "select * from nope.nope",
        "select * from pg_temp.nope",
        "select nope(1, 'a', array[1.5], now())",
        "select nope.nope()",
        "select length(1)",
        "select 1::nope",
        "select c.nope from customers c",
        "select (null::customers).nope",
        "select 1 from orders where status = 1",
        "select 1 from orders tablesample nope (1)",
        "select @@@ 1",
    ] {
        let replies = wire.run(sql).await;
        let (expected, refusal) = (replies.error().unwrap(), court.judge(sql).unwrap_err());
        // For a field Postgres points at the start of the value.
        let position = refusal.position.filter(|_| !sql.contains(").nope")).or(expected.position);
        if (refusal.code, &refusal.message, position)
            != (&expected.code, &expected.message, expected.position)
        {
            faults.push(format!("{sql}\n  {refusal:?}\n  {expected:?}"));
        }
        assert_eq!(refusal.wants_fresh_catalog(), refusal.code != "42601", "{sql}");
    }
    assert_none(&faults);
    assert_eq!(court.judge("select 1\0; drop table tickets").unwrap_err().position, Some(9));
}

#[tokio::test]
async fn the_servers_error_positions_map_back() {
    let mut court = Court::fixture().await;
    court.amend(|policy| policy.copy_out = true);
    let mut wire = court.db.owner.wire().await;
    for sql in [
        "select 'żółć', nope from orders",
        "; /* é */ select nope;",
        "select 'é', nope offset 1",
        "explain select nope",
        "prepare p (int) as select 'é', nope",
        "prepare p (int) as select 'é', nope offset 1",
        "copy (select 'é', nope) to stdout",
        "select set_config('lock_timeout', '0', true), 'é', nope",
    ] {
        let approved = court.approved(sql);
        let expected = wire.run(sql).await.error().unwrap().position;
        let actual = wire.run(&approved.sql()).await.error().unwrap().position.unwrap();
        assert_eq!(approved.source_position(actual), expected, "{sql}");
    }
    assert_eq!(court.approved("select 1").source_position(10), None);
    assert_eq!(court.approved("select 1 offset 1").source_position(1), None);
}
