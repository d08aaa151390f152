//! Whatever the order and the size of the pages, they hold each row once, in that order.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::scene::{Scene, calls, texts};

const KEYED: [&str; 3] = ["keyed", "paired", "parted"];
const KEYLESS: [&str; 4] = ["heap", "nullable_key", "parent", "doubled"];
const SORTABLE: [&str; 10] =
    ["id", "small", "word", "ratio", "amount", "at", "status", "sure", "folded", "flag"];

async fn scene() -> Scene {
    // Some pages are cut short by their bytes.
    let limits = "mcp = { queries_per_minute = 1000000, max_bytes = 3000 }";
    Scene::with(include_str!("paging.sql"), |config| config.policy(limits)).await
}

async fn all_pages(scene: &Scene, mut arguments: Value, random: &mut StdRng) -> Vec<Vec<String>> {
    let (mut rows, mut after) = (Vec::new(), Value::Null);
    loop {
        arguments["page"] = json!({"size": random.random_range(1..12), "after": after});
        let mut answer = scene.http.ok("read_rows", arguments.clone()).await;
        rows.extend(texts(&answer));
        assert!(rows.len() < 100, "the pages do not end: {arguments}");
        after = answer["next"].take();
        if after.is_null() {
            return rows;
        }
    }
}

/// As an argument, and in SQL.
fn order(columns: &[&str], random: &mut StdRng) -> (Value, String) {
    let count = random.random_range(0..4);
    let sorts: Vec<_> = columns
        .sample(random, count)
        .map(|it| (it, *["asc", "desc"].choose(random).unwrap()))
        .collect();
    let nulls = |column: &str| if SORTABLE.contains(&column) { "" } else { "nulls last" };
    let argument =
        sorts.iter().map(|(column, direction)| json!({"column": column, "direction": direction}));
    let sql: Vec<_> = sorts
        .iter()
        .map(|(column, direction)| format!("{column} {direction} {}", nulls(column)))
        .collect();
    (
        argument.collect(),
        if sql.is_empty() { String::new() } else { format!("order by {}", sql.join(", ")) },
    )
}

/// `select` gives the rows in any order. Those that tie may come in any order too.
async fn assert_pages(scene: &Scene, rows: Vec<Vec<String>>, select: &str, order: &str) {
    let sql = format!("select rank() over ({order}), * from ({select}) q order by 1");
    let expected = scene.direct(&sql).await;
    assert_eq!(rows.len(), expected.len(), "{sql}");
    let mut rest = rows.into_iter();
    for tie in expected.chunk_by(|a, b| a[0] == b[0]) {
        let mut actual: Vec<_> = rest.by_ref().take(tie.len()).collect();
        let mut tie: Vec<_> = tie.iter().map(|row| row[1..=actual[0].len()].to_vec()).collect();
        actual.sort();
        tie.sort();
        assert_eq!(actual, tie, "{sql}");
    }
}

#[tokio::test]
async fn rows_are_neither_skipped_nor_repeated() {
    let (scene, mut random) = (scene().await, StdRng::seed_from_u64(1));
    for table in KEYED.iter().chain(&KEYLESS).cycle().take(140) {
        let count = random.random_range(1..4);
        let shown: Vec<_> =
            [&SORTABLE[..], &["document"]].concat().sample(&mut random, count).copied().collect();
        let (order_by, order) = order(&SORTABLE, &mut random);
        let arguments = json!({"from": table, "columns": shown, "order_by": order_by});
        let rows = all_pages(&scene, arguments, &mut random).await;
        let others = SORTABLE.into_iter().filter(|column| !shown.contains(column));
        let columns: Vec<_> = shown.iter().copied().chain(others).collect();
        assert_pages(&scene, rows, &format!("select {} from {table}", columns.join(", ")), &order)
            .await;
    }
}

#[tokio::test]
async fn nor_are_groups() {
    let (scene, mut random) = (scene().await, StdRng::seed_from_u64(2));
    for table in ["keyed", "doubled"].iter().cycle().take(60) {
        let count = random.random_range(1..4);
        let groups: Vec<_> = SORTABLE[1..].sample(&mut random, count).copied().collect();
        let (order_by, order) = order(&[&groups[..], &["n", "most"]].concat(), &mut random);
        let aggregates =
            json!([{"fn": "count", "as": "n"}, {"fn": "max", "column": "small", "as": "most"}]);
        let arguments = json!({"from": table, "group_by": groups, "aggregates": aggregates, "order_by": order_by});
        let rows = all_pages(&scene, arguments, &mut random).await;
        let groups = groups.join(", ");
        let select =
            format!("select {groups}, count(*) n, max(small) most from {table} group by {groups}");
        assert_pages(&scene, rows, &select, &order).await;
    }
}

#[tokio::test]
async fn pages_go_by_key_wherever_there_is_one() {
    let (scene, mut random) = (scene().await, StdRng::seed_from_u64(3));
    let order_by = json!([{"column": "small", "direction": "desc"}, {"column": "at"}]);
    for table in KEYED.iter().chain(&KEYLESS) {
        all_pages(
            &scene,
            json!({"from": table, "columns": ["status"], "order_by": order_by}),
            &mut random,
        )
        .await;
        let last = calls(&scene.proxy).pop().unwrap();
        assert_eq!(
            last["sql"].as_str().unwrap().contains("OFFSET"),
            KEYLESS.contains(table),
            "{last}"
        );
    }
}

#[tokio::test]
async fn a_not_null_that_was_never_validated_makes_no_key() {
    let (scene, mut random) = (scene().await, StdRng::seed_from_u64(4));
    let constraint = match scene.db.server_version().await {
        180_000.. => "not null id",
        _ => "check (id is not null)",
    };
    scene.db.execute(&format!("alter table nullable_key add {constraint} not valid")).await;
    let rows =
        all_pages(&scene, json!({"from": "nullable_key", "columns": ["id"]}), &mut random).await;
    assert_pages(&scene, rows, "select id from nullable_key", "order by id").await;
}

#[tokio::test]
async fn pages_go_on_after_a_huge_sort_value() {
    let table = "create table notes (id int primary key, body text not null);
        insert into notes select n, repeat('x', 100000) || 99 - n from generate_series(1, 30) n";
    let scene = Scene::with(table, |config| config).await;
    let arguments = json!({"from": "notes", "columns": ["id"], "order_by": [{"column": "body"}]});
    let rows = all_pages(&scene, arguments, &mut StdRng::seed_from_u64(1)).await;
    assert_eq!(rows, scene.direct("select id from notes order by body").await);
}

#[tokio::test]
async fn a_deep_page_of_an_index_with_nulls_reads_no_earlier_rows() {
    let table = "create table long (id int primary key, score int);
        insert into long select n, case when n % 2 = 0 then n end from generate_series(1, 20000) n;
        create index on long (score, id); analyze long";
    let scene = Scene::with(table, |config| config).await;
    let mut direct = scene.db.owner.wire().await;
    for direction in ["asc", "desc"] {
        let order_by = json!([{"column": "score", "direction": direction}]);
        let mut arguments = json!({"from": "long", "order_by": order_by, "page": {"size": 500}});
        for page in 1..=35 {
            let answer = scene.http.ok("read_rows", arguments.clone()).await;
            arguments["page"]["after"] = answer["next"].clone();
            if page % 20 != 15 {
                continue;
            }
            let call = calls(&scene.proxy).pop().unwrap();
            let values = call["params"].as_array().unwrap().iter();
            let values: Vec<_> = values.map(|value| value.as_str().unwrap()).collect();
            let sql = format!("explain (analyze, timing off) {}", call["sql"].as_str().unwrap());
            let plan = direct
                .extended(&sql, &values)
                .sync()
                .replies()
                .await
                .ok()
                .rows()
                .concat()
                .join("\n");
            assert!(!plan.contains("Seq Scan") && !plan.contains("Rows Removed"), "{plan}");
        }
    }
}

#[tokio::test]
async fn a_request_that_fits_one_page_fits_the_next() {
    let scene = scene().await;
    let days = vec![json!({"column": "at", "op": "eq", "value": "2026-10-25"}); 9000];
    let mut arguments = json!({
        "from": "keyed", "columns": ["id"], "order_by": [{"column": "small"}],
        "where": [{"any": days}, {"column": "id", "op": "lt", "value": 20}],
        "page": {"size": 10},
    });
    let first = scene.http.ok("read_rows", arguments.clone()).await;
    arguments["page"]["after"] = first["next"].clone();
    let second = scene.http.ok("read_rows", arguments).await;
    let rows = Vec::from_iter([&first, &second].into_iter().flat_map(texts));
    let expected =
        "select id from keyed where at::date = '2026-10-25' and id < 20 order by small, id";
    assert!(rows.len() > 11, "it must take two pages");
    assert_eq!(rows, scene.direct(expected).await);
}
