//! Statement reuse cannot be seen: on one backend, while tables and search paths change, clients
//! with generated lookups hear what Postgres tells a client of its own.

use pgleash_harness::{Config, Postgres, Protocol, Replies, Reply, Shop};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::scene::{Twins, UNMETERED, comparable, one_backend};
use crate::PGLEASH;

const SCHEMA: &str = "
    create schema app; create schema annex;
    create table app.items (id int primary key, code text unique, price numeric unique, kind int8);
    insert into app.items values (1, '1', 1, 1), (-1, 'a', 1.5, 2), (-2147483648, 'it''s', -1, null);
    create table app.kinds (id int8 primary key, name text);
    insert into app.kinds values (1, 'one'), (3000000000, 'many');
    create table annex.items (id text primary key, code int2 unique, price float8 unique, kind int);
    insert into annex.items values ('1', 1, 1, 1), ('a', -1, 1.5, 7);";

const POLICY: &str = "schemas = ['app', 'annex']\ndeny_tables = []";

const SHAPES: [&str; 9] = [
    "select * from items where id = @",
    "select 'żółć', code from items where code = @",
    "select price, @ from items where price = @",
    "select * from kinds where @ = id",
    "select * from items i join kinds k on k.id = i.kind where i.id = @",
    "select * from items i left join kinds k on k.id = @ where i.id = @",
    "select 10 / (kind - 1) from items where id = @ and kind = @",
    "select id from items where id = @ and extra is null",
    "select id from items where id = @::int limit @",
];

/// The usual ones come first, and twice, so that shapes repeat.
const LITERALS: [&str; 20] = [
    "1",
    "1",
    "-1",
    "-1",
    "'1'",
    "'1'",
    "0",
    "1.0",
    "1.5",
    "'a'",
    "'it''s'",
    "''",
    "'99999999999'",
    "2147483648",
    "-2147483648",
    "3000000000",
    "-9223372036854775809",
    "1e400",
    "null",
    "true",
];

/// Each with the statement that undoes it.
const CHANGES: [(&str, &str); 7] = [
    ("alter table app.items add extra int", "alter table app.items drop extra"),
    ("alter table app.items alter id type int8", "alter table app.items alter id type int"),
    (
        "alter table app.kinds alter id type text",
        "alter table app.kinds alter id type int8 using id::int8",
    ),
    ("alter table app.items rename code to label", "alter table app.items rename label to code"),
    ("alter table app.kinds rename to sorts", "alter table app.sorts rename to kinds"),
    (
        "alter table app.kinds drop constraint kinds_pkey; insert into app.kinds table app.kinds",
        "delete from app.kinds a using app.kinds b where a.id = b.id and a.ctid > b.ctid;
        alter table app.kinds add primary key (id)",
    ),
    (
        "alter table app.items rename to old; create table app.items (like app.old including all)",
        "drop table app.items; alter table app.old rename to items",
    ),
];

const PATHS: [&str; 3] = ["app", "annex, app", "app, annex"];

/// The gate gives its own hint for an unknown name.
fn essence(replies: Replies) -> Replies {
    let mut replies = comparable(replies);
    for reply in &mut replies.0 {
        if let Reply::Error(error) = reply {
            error.other.remove(&'H');
        }
    }
    replies
}

fn statement(random: &mut StdRng) -> String {
    let pieces = SHAPES.choose(random).unwrap().chars().map(|c| match c {
        '@' => LITERALS.choose(random).unwrap().to_string(),
        other => other.to_string(),
    });
    pieces.collect()
}

#[tokio::test]
async fn generated_lookups_answer_as_in_postgres() {
    let db = Postgres::shared().database().await;
    db.execute(SCHEMA).await;
    db.execute_as_admin(&format!("alter database {} set search_path = app", db.name)).await;
    let adjust = |config: Config| one_backend(config).policy(UNMETERED).policy(POLICY);
    let shop = Shop::serve(PGLEASH, db, adjust).await;
    let mut clients = [Twins::of(&shop).await, Twins::of(&shop).await];
    let mut admin = shop.db.admin.wire().await;
    let is_reused = "select from pg_stat_activity where datname = current_database() \
        and pid <> pg_backend_pid() and query like '%items%$1%'";
    let (mut random, mut undo, mut reused) = (StdRng::seed_from_u64(5), None, 0);
    let mut recent = [(); 40].map(|()| statement(&mut random));
    for step in 0..1500 {
        let client = &mut clients[random.random_range(0..2)];
        match random.random_range(0..60) {
            0 => {
                let (change, back) = *CHANGES.choose(&mut random).unwrap();
                let sql = undo.take().unwrap_or_else(|| {
                    undo = Some(back);
                    change
                });
                shop.db.execute(sql).await;
            }
            1 | 2 => {
                let sql = format!("set search_path = {}", PATHS.choose(&mut random).unwrap());
                client.run(Protocol::Simple, &sql).await.ok();
            }
            _ => {}
        }
        // Most are repeats, which outlive the changes.
        recent[random.random_range(0..40)] = statement(&mut random);
        let sql = recent[random.random_range(0..if step % 3 == 0 { 40 } else { 8 })].clone();
        let protocol = *Protocol::BOTH.choose(&mut random).unwrap();
        // Only inside a block is the statement the last thing that its backend has run.
        let is_in_block = step % 2 == 0;
        if is_in_block {
            client.run(Protocol::Simple, "begin").await.ok();
        }
        let expected = essence(client.direct.run_in(protocol, &sql).await);
        let actual = essence(client.proxied.run_in(protocol, &sql).await);
        // Of two faults, the gate finds an unknown name or operator, and only Postgres a bad value.
        let is_bad_value = expected.code().is_some_and(|code| code.starts_with("22"));
        if !(is_bad_value && actual.code().is_some_and(|code| code.starts_with("42"))) {
            assert_eq!(actual, expected, "step {step}, {protocol:?}: {sql} (to undo: {undo:?})");
        }
        if is_in_block {
            reused += admin.run(is_reused).await.row_count();
            client.run(Protocol::Simple, "rollback").await.ok();
        }
    }
    assert!(reused > 10, "only {reused} of the sampled statements were reused");
}

#[tokio::test]
async fn a_new_table_earlier_on_the_path_replaces_a_reused_one() {
    let db = Postgres::shared().database().await;
    db.execute(SCHEMA).await;
    let adjust = |config: Config| one_backend(config).policy(POLICY);
    let shop = Shop::serve(PGLEASH, db, adjust).await;
    let mut wire = shop.wire().await;
    wire.run("set search_path = annex, app").await.ok();
    let sql = "select name from kinds where id = 1";
    for _ in 0..3 {
        assert_eq!(wire.run(sql).await.value(), "one");
    }
    shop.db.execute("create table annex.kinds as select 1 as id, 'nearer' as name").await;
    let what = "the new table is read";
    pgleash_harness::eventually(what, async || wire.run(sql).await.value() == "nearer").await;
}
