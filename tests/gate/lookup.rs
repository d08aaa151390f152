//! Statement reuse: which reads become lookups, and that Postgres answers both forms alike.

use std::sync::Arc;

use pgleash_harness::Reply;

use super::{Court, assert_none};

const SCHEMA: &str = "
    create type color as enum ('red', 'blue');
    create domain code as text;
    create table accounts (aid int primary key, bid int, abalance int, kind text, owner int);
    create index on accounts (owner);
    create table branches (bid int primary key, name text);
    create table tellers (tid int8 primary key, doc jsonb);
    create table pairs (a int, b text, c int, primary key (a, b) include (c));
    create table keys (s int2 unique, i int unique, l int8 unique, n numeric unique, t text unique,
        v varchar(5) unique, c char(3) unique, d date unique, e color unique, o code unique, u uuid unique);
    create table partial (id int, live bool); create unique index on partial (id) where live;
    create table deferred (id int unique deferrable);
    create table lowered (name text); create unique index on lowered (lower(name));
    create table parted (id int primary key) partition by hash (id);
    create table part partition of parted for values with (modulus 1, remainder 0);
    create table parent (id int primary key); create table child () inherits (parent);
    create view rich as select * from accounts;
    create function twice(n int) returns int language sql as 'select 2 * n';
    create function spread(int, int) returns setof int language sql immutable
        begin atomic select generate_series($1, $2); end;
    create operator ### (leftarg = int, rightarg = int, function = spread);
    insert into keys values (1, 1, 1, 1, '1', '1', '1', '2026-01-02', 'red', '1', null),
        (-1, -2147483648, 3000000000, 1.5, 'it''s', 'a', 'a', 'infinity', 'blue', 'a', gen_random_uuid());";

const JOIN: &str = "select a.abalance, b.name, c.abalance from accounts a join branches b on b.bid = a.bid \
    join tellers t on t.tid = b.bid join accounts c on c.aid = t.tid where a.aid = 7";

fn lookup(court: &Court, sql: &str, types: &[u32]) -> Option<(String, Vec<u32>, Vec<String>)> {
    let verdict = court.judge_typed(sql, types).unwrap();
    let lookup = verdict[0].lookup()?;
    let sql = lookup.sql.split_whitespace().collect::<Vec<_>>().join(" ");
    Some((sql, lookup.types.to_vec(), lookup.values().map(Into::into).collect()))
}

#[tokio::test]
async fn constants_on_keys_are_lifted() {
    let court = Court::with(SCHEMA).await;
    let expect = |sql: &str, template: &str, types: &[u32], values: &[&str]| {
        let values = values.iter().map(ToString::to_string).collect();
        assert_eq!(
            lookup(&court, sql, &[]),
            Some((template.into(), types.to_vec(), values)),
            "{sql}"
        );
    };
    let read = "SELECT abalance FROM accounts WHERE aid =";
    expect(&format!("{read} 123;"), &format!("{read} $1"), &[23], &["123"]);
    expect(&format!("{read} -5 -- why"), &format!("{read} $1"), &[23], &["-5"]);
    expect(&format!("{read} 3000000000"), &format!("{read} $1"), &[20], &["3000000000"]);
    expect(&format!("{read} '7'"), &format!("{read} $1"), &[0], &["7"]);
    expect(&format!("{read} $1;"), &format!("{read} $1"), &[], &[]);
    expect(
        &format!("{read} 1 and kind = 'x9' limit 1"),
        &format!("{read} $1 and kind = $2 limit 1"),
        &[23, 0],
        &["1", "x9"],
    );
    expect(&format!("{read} 1 and owner = 2"), &format!("{read} $1 and owner = 2"), &[23], &["1"]);
    expect(&format!("{read} 1 and owner = 3"), &format!("{read} $1 and owner = 3"), &[23], &["1"]);
    expect(
        "select c from pairs where'x'=b and a=1",
        "select c from pairs where $1 =b and a= $2",
        &[0, 23],
        &["x", "1"],
    );
    expect(JOIN, &JOIN.replace('7', "$1"), &[23], &["7"]);
    assert_eq!(lookup(&court, &format!("{read} $1"), &[20]).unwrap().1, [20]);

    let [first, second] = ["1", "22"].map(|id| court.approved(&format!("{read} {id}")));
    assert!(Arc::ptr_eq(first.lookup().unwrap().sql, second.lookup().unwrap().sql));
}

#[tokio::test]
async fn only_reads_by_a_whole_unique_key_are_lookups() {
    let court = Court::with(SCHEMA).await;
    for sql in [
        "select * from accounts join branches using (bid) where aid = 1",
        "select * from accounts a left join branches b on b.bid = a.bid where a.aid = 1",
        "select * from accounts a, branches b where a.bid = b.bid and a.aid = 1 and b.name is not null",
        "select doc ->> 'name' from tellers where public.tellers.tid = $1::int8 order by tid limit $2",
        "select * from only parent where id = 1",
        "select * from part where id = 1",
    ] {
        assert!(lookup(&court, sql, &[]).is_some(), "{sql}");
    }
    for sql in [
        "select * from accounts where bid = 1",
        "select * from accounts where aid > 1",
        "select * from accounts where aid = 1 or aid = 2",
        "select * from accounts where aid = 1.0",
        "select * from accounts where aid = null",
        "select * from accounts where aid = aid",
        "select * from accounts where aid = $1 and owner = $2",
        "select * from accounts where aid = $1 and abalance > $2",
        "select * from accounts a (bid, aid) where aid = 1",
        "select generate_series(1, 9) from accounts where aid = 1",
        "select (select count(*) from branches) from accounts where aid = 1",
        "select aid ### 9 from accounts where aid = 1",
        "select twice(aid) from accounts where aid = 1",
        "select 'now'::date from accounts where aid = 1",
        "select 1 from accounts where aid = 1 group by rollup (bid)",
        "select * from accounts a join branches b on b.bid = a.bid where b.bid = 1",
        "select * from accounts a left join branches b on a.aid = 1 and b.bid = 1 where true",
        "select * from accounts a full join branches b on b.bid = a.bid where a.aid = 1",
        "with accounts as (select 1 as aid) select * from accounts where aid = 1",
        "select * from pairs where a = 1",
        "select * from partial where id = 1",
        "select * from deferred where id = 1",
        "select * from lowered where name = 'a'",
        "select * from parted where id = 1",
        "select * from parent where id = 1",
        "select * from rich where aid = 1",
        "explain select * from accounts where aid = 1",
    ] {
        assert_eq!(lookup(&court, sql, &[]), None, "{sql}");
    }
    assert_eq!(lookup(&court, "select * from accounts where aid = $1", &[1700]), None);
}

#[tokio::test]
async fn postgres_answers_a_lookup_as_it_answers_the_text() {
    let court = Court::with(SCHEMA).await;
    let mut wire = court.db.owner.wire().await;
    let constants = [
        "1",
        "01",
        "-1",
        "- 1",
        "-(1)",
        "- -1",
        "1.0",
        "1.5",
        "15e-1",
        "'1'",
        "' 1'",
        "'1.5'",
        "'a'",
        "'a  '",
        "''",
        "'it''s'",
        "E'\\x31'",
        "$$1$$",
        "'a'\n''",
        "65537",
        "2147483648",
        "-2147483648",
        "3000000000",
        "9223372036854775808",
        "99999999999999999999",
        "'2026-01-02'",
        "date '2026-01-02'",
        "'infinity'",
        "'red'",
        "'1'::int8",
        "1::int2",
        "1.4::int",
        "'abcdefg'::varchar(1)",
        "'a  '::bpchar",
        "cast('a' as text)",
        "true",
    ];
    let (mut faults, mut reused) = (Vec::new(), 0);
    for (column, constant) in
        "silntvcdeou".chars().flat_map(|column| constants.map(|constant| (column, constant)))
    {
        let sql = format!("select *, 1, 'x' from keys where {column} = {constant}");
        let Ok(verdict) = court.judge(&sql) else { continue };
        let Some(lookup) = verdict[0].lookup() else { continue };
        let values: Vec<_> = lookup.values().collect();
        let direct = wire.run(&sql).await;
        let bound = wire
            .parse("", lookup.sql, lookup.types)
            .bind("", "", &values)
            .describe_portal("")
            .execute("", 0)
            .sync()
            .replies()
            .await;
        let result = |replies: &[Reply]| {
            replies.iter().filter(|reply| "TDC".contains(reply.tag())).cloned().collect::<Vec<_>>()
        };
        if bound.code() != direct.code() || result(&bound.0) != result(&direct.0) {
            faults.push(format!("{sql}\n  {bound:?}\n  {direct:?}"));
        }
        reused += direct.row_count();
    }
    assert_none(&faults);
    assert!(reused > 40, "{reused}");
}
