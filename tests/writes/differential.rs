//! Generated schemas and statements. PGLEASH_TEST_SEEDS sets how many schemas.

use pgleash_harness::{Config, Postgres, Proxy};
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::oracle::{Oracle, assert_same_effect};
use crate::PGLEASH;
use crate::proxy::scene::UNMETERED;
use crate::tools::scene::MANY_CALLS;

const TABLES: usize = 4;
const STATEMENTS: usize = 30;
const MAX_ROWS: usize = 6;
/// Each with values of it.
const TYPES: [(&str, &[&str]); 9] = [
    ("text", &["''", "'a \"b\", (c)\\'", "'NULL'", "' é '"]),
    ("char(3)", &["'a'", "''"]),
    ("bool", &["true", "false"]),
    ("numeric", &["0.10", "'NaN'", "12345678901234567890"]),
    ("float8", &["0.1", "'-Infinity'", "1e-300"]),
    ("int[]", &["'{}'", "'{{1,NULL},{3,4}}'"]),
    ("json", &["'null'", "'{\"a\": [1,  \"\\\"\"]}'"]),
    ("bytea", &["''", "'\\x00ff'"]),
    ("timestamptz", &["'infinity'", "'2001-02-03 04:05:06.7+08'"]),
];

struct Generator {
    random: Xoshiro256PlusPlus,
    /// The values of each table's column `v`.
    values: Vec<&'static [&'static str]>,
}

impl Generator {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.random).unwrap().clone()
    }

    fn value(&mut self, table: usize) -> String {
        let kind = TYPES.iter().find(|it| it.1 == self.values[table]).unwrap().0;
        format!("{}::{kind}", self.pick(&[self.values[table], &["null"]].concat()))
    }

    /// Tables t0 and so on, of which each may refer to an earlier one or to itself.
    fn schema(&mut self) -> String {
        let mut sql = "create table log (n int);
            create function logs() returns trigger language plpgsql as $$ begin insert into log values (1); return null; end $$;
            create function bumps() returns trigger language plpgsql as $$ begin new.n := new.n + 10; return case when new.id <> 3 then new end; end $$;"
            .to_owned();
        let mut keyed = Vec::new();
        for table in 0..TABLES {
            let (kind, values) = self.pick(&TYPES);
            self.values.push(values);
            let (has_key, is_partitioned) =
                (table == 0 || self.random.random_bool(0.8), self.random.random_bool(0.25));
            keyed.extend(has_key.then_some(table));
            let (key, partitioning) = (
                if has_key { "primary key" } else { "" },
                if is_partitioned { "partition by hash (id)" } else { "" },
            );
            sql += &format!("create table t{table} (dropped int, id int {key}, up int default 1, n int not null default 0 check (n < 90), v {kind},
                twice int generated always as (n * 2) stored) {partitioning}; alter table t{table} drop dropped;");
            for part in (0..2).filter(|_| is_partitioned) {
                sql += &format!(
                    "create table t{table}_{part} partition of t{table} for values with (modulus 2, remainder {part});"
                );
            }
            for id in 1..=8 {
                sql += &format!(
                    "insert into t{table} values ({id}, {}, {id}, {});",
                    self.random.random_range(1..=id),
                    self.value(table)
                );
            }
            let actions = ["cascade", "cascade", "set null", "set default", "no action"];
            let (parent, on_delete, on_update) =
                (self.pick(&keyed), self.pick(&actions), self.pick(&actions));
            let (name, timing) = (
                self.pick(&["named", "named", "named", "other"]),
                self.pick(&["", "initially deferred"]),
            );
            sql += &format!(
                "alter table t{table} add constraint {name} foreign key (up) references t{parent} on delete {on_delete} on update {on_update} {timing};"
            );
            let (name, event) = (
                self.pick(&["named", "named", "other"]),
                self.pick(&["insert", "update", "update of n", "delete"]),
            );
            sql += &match self.random.random_range(0..5) {
                0 => format!(
                    "create trigger {name}_log after {event} on t{table} for each row execute function logs();"
                ),
                1 => format!(
                    "create trigger {name}_bump before insert or update of n on t{table} for each row execute function bumps();"
                ),
                _ => String::new(),
            };
        }
        sql
    }

    fn statement(&mut self) -> String {
        let [table, other, low, id] =
            [TABLES, TABLES, 9, 12].map(|end| self.random.random_range(0..end));
        let condition = self.pick(&[
            format!("where t.id = {low}"),
            format!("where t.id = {low} or t.n = {id}"),
            format!("where t.id between {low} and {id}"),
            format!("where t.id in (select up from t{other} where n > {low})"),
            format!("where t.up is not distinct from {low}"),
            String::new(),
        ]);
        let value = self.value(table);
        let set = self.pick(&[
            format!("v = {value}"),
            format!("n = t.n + {}, v = {value}", id * 8),
            format!("id = t.id + {}", 20 + id),
            format!("(up, n) = ({low}, default)"),
            format!("n = (select count(*) from t{other} o where o.up = t.id)"),
        ]);
        let conflict = self.pick(&[
            "",
            "on conflict do nothing",
            "on conflict (id) do update set n = t.n + 1, v = excluded.v",
        ]);
        let sql = self.pick(&[
            format!("update t{table} t set {set} {condition}"),
            format!("update t{table} t set {set} {condition}"),
            format!("update t{table} t set {set} from t{other} o where o.up = t.id and o.id = {low}"),
            format!("delete from t{table} t {condition}"),
            format!("delete from t{table} t using t{other} o where o.id = t.id and o.n = {low}"),
            format!("insert into t{table} as t (id, v) values ({id}, {value}), ({}, default) {conflict}", id + 5),
            format!("insert into t{table} as t (id, up) select distinct id + {id}, null::int from t{other} where id > {low} {conflict}"),
        ]);
        sql + self.pick(&["", "", " returning *", " returning t.id;"])
    }
}

#[tokio::test]
async fn the_dry_run_is_the_real_change_and_a_refusal_is_none() {
    let seeds = std::env::var("PGLEASH_TEST_SEEDS").map_or(8, |count| count.parse().unwrap());
    let db = Postgres::shared().database().await;
    let (reader, writer) = (db.role("reader", "").await, db.role("writer", "").await);
    let writes = format!(
        "tables = ['t0', 't1', 't2', 't3']\nmax_rows = {MAX_ROWS}\napproval = 'none'\nallow_cascades = ['named']\nallow_triggers = ['named_log', 'named_bump']"
    );
    db.execute_as_admin(&format!("alter database {} set search_path = app", db.name)).await;
    let config = Config::new(&reader)
        .database(&format!("writer = '{}'", writer.dsn()))
        .policy(UNMETERED)
        .policy(MANY_CALLS);
    let proxy = Proxy::start(PGLEASH, config.set(super::WRITES, &writes)).await;
    let (http, mut outcomes) = (proxy.http(), std::collections::BTreeMap::<String, u32>::new());
    for seed in 0..seeds {
        let mut generator =
            Generator { random: Xoshiro256PlusPlus::seed_from_u64(seed), values: Vec::new() };
        let (schema, reader, role) = (generator.schema(), &reader.user, &writer.user);
        db.execute(&format!(
            "drop schema if exists app cascade; create schema app; {schema} grant usage on schema app to {reader}, {role};
            grant select on all tables in schema app to {reader}; grant all on all tables in schema app to {role}"
        ))
        .await;
        let mut oracle = Oracle::of(db.admin.wire().await, "^app$").await;
        for _ in 0..STATEMENTS {
            let (sql, before) = (generator.statement(), oracle.snapshot().await);
            let (context, direct) =
                (format!("seed {seed}: {sql}\n{schema}\n"), oracle.directly(role, "", &sql).await);
            let mut answer = http.call("propose", json!({ "sql": sql })).await.json();
            if answer["error"].is_null() {
                answer = http.call("dry_run", json!({"id": answer["id"]})).await.json();
                assert_eq!(oracle.snapshot().await, before, "{context}");
            }
            let error = &answer["error"];
            if error.is_null() {
                let kept = http.ok("commit", json!({"id": answer["id"]})).await;
                let after = oracle.snapshot().await;
                assert_same_effect(&answer, &kept, &context);
                before.assert_becomes(&after, &answer, &context);
                assert!(
                    before.distance(&after) <= MAX_ROWS && direct.as_ref() == Ok(&after),
                    "{context}"
                );
                let has_cascaded = super::oracle::list(&kept["changes"])
                    .any(|it| it["table"] != kept["changes"][0]["table"]);
                *outcomes
                    .entry(if has_cascaded { "cascaded" } else { "kept" }.into())
                    .or_default() += 1;
                continue;
            }
            assert_eq!(
                http.error("propose_and_commit", json!({ "sql": sql })).await["code"],
                error["code"],
                "{context}"
            );
            assert_eq!(oracle.snapshot().await, before, "{context}");
            let is_justified = match error["rule"].as_str() {
                None => direct.is_err(),
                Some("writes.allow_cascades" | "writes.allow_triggers") => {
                    error["message"].as_str().unwrap().contains(" other")
                }
                Some("writes.table") => {
                    direct.is_err()
                        || error["message"].as_str().unwrap().contains("takes for a deletion")
                }
                rule => rule == Some("writes.max_rows"),
            };
            assert!(is_justified, "{context}{error}");
            *outcomes.entry(error["rule"].as_str().unwrap_or("failed").into()).or_default() += 1;
        }
    }
    for outcome in ["kept", "cascaded", "failed", "writes.max_rows", "writes.allow_cascades"] {
        assert!(outcomes.contains_key(outcome), "{outcome}: {outcomes:?}");
    }
}
