//! A result, or an error, is byte for byte what Postgres gives.

use pgleash_harness::{Postgres, Protocol, Shop};
use tokio_postgres::types::Type;

use super::scene::{Twins, assert_like_postgres, narrow_shop, one_backend, shop};
use crate::PGLEASH;

const MANY_TYPES: &str = "select 9007199254740993::int8, '{\"k\":9007199254740993}'::jsonb, \
    '1 month'::interval, 'NaN'::float8, '2024-01-02 03:04:05.123456'::timestamp, null::text, '', \
    '\\x00ff'::bytea, array[[1, null], [3, 4]], 1.50::numeric(5, 2), 'a'::char(3), 'żółć'";

#[tokio::test]
async fn rewriting_changes_no_answer() {
    let shop = shop("").await;
    let mut twins = Twins::of(&shop).await;
    for sql in [
        MANY_TYPES,
        "select (1 = 2) is null, -(2 ^ 2), (array[1,2])[1]",
        "select placed_at at time zone 'UTC' from orders limit 1",
        "select 'delete; drop' as \"update\"",
        "select o.id, c.id from orders o join customers c on c.id = o.customer_id order by 1 limit 1",
        "select 1 as a where false",
        "select null, 'untyped', row(1, 'a')",
        "select from tickets",
        "select id from orders order by total desc, id limit 9000",
        "\n -- first\n select 1 -- last",
        "select",
        "values (1), (2) order by 1 desc",
        "table tickets for read only",
        "table tickets offset 48 for read only",
        "(select id from tickets order by id desc) -- last",
        "with few as (table tickets limit 3) (table few)",
        "(table tickets limit 1) union all (table tickets offset 49)",
        "select 1 as a from tickets order by 1 fetch first row with ties",
        "select 1 from tickets fetch first row only",
        "select 1 from tickets limit 20000",
        "select 1 from tickets limit null",
        "show timezone",
        "explain select 1",
        "explain (costs off) select * from orders where id = 1",
    ] {
        for protocol in Protocol::BOTH {
            twins.run(protocol, sql).await.ok();
        }
    }
}

#[tokio::test]
async fn an_error_points_into_the_agents_own_text() {
    let shop = shop("").await;
    let mut twins = Twins::of(&shop).await;
    for (sql, code, position) in [
        ("select 'żółć', nope from orders", "42703", Some(16)),
        ("/* ż */ select nope from orders where id = 12345", "42703", Some(16)),
        ("select id from orders where id = 12345 and nope", "42703", Some(44)),
        ("select id from orders where id = 'x'", "22P02", Some(34)),
        ("explain select nope", "42703", Some(16)),
        ("prepare p as select nope", "42703", Some(21)),
        ("selct 1", "42601", Some(1)),
        ("select 'ż' from", "42601", Some(16)),
        ("select 1 / (id - 3) from orders order by id", "22012", None),
    ] {
        for protocol in Protocol::BOTH {
            let replies = twins.run(protocol, sql).await;
            let error = replies.error().unwrap();
            assert_eq!((error.code.as_str(), error.position), (code, position), "{sql}");
        }
    }
}

#[tokio::test]
async fn an_unknown_name_fails_as_in_postgres_until_it_exists() {
    let shop = shop("").await;
    let mut wire = shop.wire().await;
    assert_eq!(wire.run("select * from fresh").await.code(), Some("42P01"));
    assert_eq!(wire.run("select twice(2)").await.code(), Some("42883"));
    shop.db
        .execute("create table fresh as select 1; create function twice(n int) returns int immutable return n * 2")
        .await;
    assert_eq!(wire.run("select * from fresh").await.value(), "1");
    assert_eq!(wire.run("select twice(2)").await.value(), "4");
}

#[tokio::test]
async fn one_shape_with_many_constants_gives_each_its_own_answer() {
    let shop = narrow_shop("").await;
    let keys =
        ["1", "2", "0", "-1", "'3'", "' 4 '", "5.0", "5.5", "2147483648", "null", "'x'", "6"];
    for shape in [
        "select * from orders where id = KEY",
        "select KEY, id from orders where id = 7",
        "select c.name from orders o join customers c on c.id = o.customer_id where o.id = KEY",
    ] {
        let script = keys.map(|key| shape.replace("KEY", key));
        assert_like_postgres(&shop, &script.each_ref().map(String::as_str)).await;
    }
}

#[tokio::test]
async fn a_reused_statement_follows_a_change_of_the_table() {
    let shop = narrow_shop("").await;
    shop.db
        .execute(
            "create table changing as table tickets; alter table changing add primary key (id)",
        )
        .await;
    let mut twins = Twins::of(&shop).await;
    for change in [
        "alter table changing add column urgent bool default true",
        "alter table changing rename column urgent to pressing",
        "alter table changing alter column state type varchar(20)",
        "alter table changing alter column id type numeric",
    ] {
        for protocol in Protocol::BOTH {
            twins.run(protocol, "select * from changing where id = 1").await.ok();
        }
        shop.db.execute(change).await;
        for protocol in Protocol::BOTH {
            twins.run(protocol, "select * from changing where id = 2").await.ok();
        }
    }
}

#[tokio::test]
async fn the_time_is_never_baked_into_a_reused_statement() {
    let shop = narrow_shop("").await;
    let sql = "select 'now'::timestamptz = now() from orders where id = 1";
    for protocol in [Protocol::BOTH; 2].concat() {
        assert_eq!(shop.wire().await.run_in(protocol, sql).await.value(), "t");
    }
}

#[tokio::test]
async fn binary_parameters_and_results_pass_unchanged() {
    let shop = shop("").await;
    let mut twins = Twins::of(&shop).await;
    let key = 7_i32.to_be_bytes();
    let values = [Some(&key[..]), Some(b"\0\xff"), None];
    for (sql, formats, values, results) in [
        (MANY_TYPES, &[][..], &[][..], &[1][..]),
        ("select * from orders where id = 7", &[], &[], &[1, 0, 1, 0, 1]),
        ("select * from orders where id = $1", &[1], &values[..1], &[1]),
        ("select $1::int, $2::bytea, $3::text", &[1], &values, &[0, 1, 1]),
        ("select $1::int, $2::bytea, $3::text", &[1, 1, 0], &values, &[]),
    ] {
        twins
            .send(|wire| {
                wire.parse("", sql, &[]).bind_formats("", "", formats, values, results);
                wire.describe_portal("").execute("", 0).sync()
            })
            .await
            .ok();
    }
}

#[tokio::test]
async fn a_driver_looks_up_a_custom_type() {
    let db = Postgres::shared().fixture().await;
    db.execute("create type sky as enum ('clear'); create table skies as select 'clear'::sky")
        .await;
    let shop = Shop::serve(PGLEASH, db, one_backend).await;
    let client = shop.proxy.client().await;
    let statement = client.prepare("select sky, $1::int8 + 1 from skies").await.unwrap();
    assert_eq!(statement.columns()[0].type_().name(), "sky");
    assert_eq!(statement.params(), [Type::INT8]);
    assert_eq!(client.query_one(&statement, &[&41_i64]).await.unwrap().get::<_, i64>(1), 42);
}

#[tokio::test]
async fn psql_sees_what_it_sees_on_postgres() {
    let shop = shop("copy_out = true").await;
    let commands = [
        r"\dt",
        r"\d+ orders",
        r"\copy (select * from orders order by id limit 3) to stdout csv header",
        r"\set FETCH_COUNT 7",
        "select * from tickets order by id",
    ];
    let proxied = shop.proxy.psql(&commands);
    assert_eq!(proxied.stderr, "");
    assert_eq!(proxied.ok(), shop.db.owner.psql(&commands).ok());
}
