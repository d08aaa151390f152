//! The semantic model and the expressions of tests/metrics, on lakes. Postgres is the oracle.

use pgleash_harness::Http;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::copies::Copies;
use crate::scene::{assert_fails, is};

const SCHEMA: &str = include_str!("../metrics/schema.sql");
const MODEL: &str = include_str!("../metrics/model.yaml");
const QUESTIONS: u64 = 45;

/// The rows, or the error's code. A quotient is a double on a lake, and has more digits in Postgres.
async fn outcome(http: &Http, request: &Value) -> Value {
    let answer = http.call("query_metrics", request.clone()).await.json();
    let Some(rows) = answer["rows"].as_array() else { return answer["error"].clone() };
    let cell = |value: &Value| {
        let number = value.as_f64().or_else(|| value.as_str()?.parse().ok());
        number.map_or_else(|| value.clone(), |it| format!("{:.11e}", it + 0.0).into())
    };
    rows.iter().map(|row| row.as_array().unwrap().iter().map(cell).collect::<Value>()).collect()
}

async fn differences(copies: &Copies, request: &Value, lakes: usize) -> Vec<String> {
    let (expected, mut differences) = (outcome(&copies.postgres, request).await, Vec::new());
    for (name, http) in
        [("embedded", &copies.embedded), ("Trino", &copies.trino)].into_iter().take(lakes)
    {
        let found = outcome(http, request).await;
        if found != expected && (found["code"].is_null() || found["code"] != expected["code"]) {
            differences.push(format!(
                "{request}\n{name}: {:.400}\nPostgres: {:.400}\n",
                found.to_string(),
                expected.to_string()
            ));
        }
    }
    differences
}

#[tokio::test]
async fn metrics_have_the_numbers_that_postgres_gives() {
    let copies = Copies::of(SCHEMA, Some(MODEL), |config| config).await;
    let metrics = [
        "revenue",
        "postage",
        "order_count",
        "buyers",
        "refunded",
        "paid_postage",
        "vip_orders",
        "median_postage",
        "units_per_order",
        "orders_per_refund",
        "net_revenue",
        "last_order",
    ];
    let dimensions = [
        "metric_time.hour",
        "metric_time.day",
        "metric_time.week",
        "metric_time.quarter",
        "orders.status",
        "customers.tier",
        "home.name",
        "orders.local_day",
        "shipping.city",
        "segments.segment",
    ];
    let conditions = [
        is("metric_time", "between", json!(["2024-03-31", "2024-10-27"])),
        is("metric_time.month", "eq", "2024-03-01"),
        is("orders.placed_at", "gte", "2024-10-27 02:30"),
        is("orders.status", "ne", "void"),
        is("customers.credit", "gt", 150.5),
    ];
    let mut requests = vec![
        json!({"metrics": ["havana_orders"], "dimensions": ["metric_time.day"]}),
        json!({"metrics": ["kolkata_orders"], "dimensions": ["metric_time.hour"]}),
        json!({"metrics": ["quick_average", "postage"], "dimensions": ["metric_time.month"]}),
        json!({"metrics": ["revenue"], "dimensions": ["customers.name"], "where": [is("revenue", "gt", 2000.005)],
            "order_by": [{"column": "revenue", "direction": "desc"}]}),
    ];
    let fixed = requests.len();
    for mut random in (0..QUESTIONS).map(StdRng::seed_from_u64) {
        let counts = [1..3, 0..3, 0..2].map(|range| random.random_range(range));
        requests.push(json!({
            "metrics": metrics.sample(&mut random, counts[0]).collect::<Vec<_>>(),
            "dimensions": dimensions.sample(&mut random, counts[1]).collect::<Vec<_>>(),
            "where": conditions.sample(&mut random, counts[2]).collect::<Vec<_>>(),
        }));
    }
    let (mut all, mut answered) = (Vec::new(), 0);
    for (at, request) in requests.iter().enumerate() {
        answered += u64::from(outcome(&copies.postgres, request).await.is_array());
        all.extend(
            differences(&copies, request, if at < fixed || at % 7 == 0 { 2 } else { 1 }).await,
        );
    }
    assert!(all.is_empty() && answered > QUESTIONS / 2, "{answered} answered:\n{}", all.join("\n"));

    let answer = copies.embedded.ok("query_metrics", json!({"metrics": ["quick_postage"]})).await;
    assert_eq!(answer["provenance"]["sources"][0]["refreshed_at"], "2025-01-05 04:00:00+01");
    let error =
        copies.embedded.error("query_metrics", json!({"metrics": ["padded_postage"]})).await;
    assert_fails(&error, "F0000", "rounded_up(integer) is not supported on a lake");
}

#[tokio::test]
async fn an_expression_means_what_it_does_in_postgres_or_is_refused() {
    let only_in_postgres = ["!~*", "ANY ('{", "to_jsonb"];
    let lines = include_str!("../metrics/expressions.txt")
        .lines()
        .chain(include_str!("expressions.txt").lines());
    let fields: Vec<_> = lines.map(|line| line.split(" => ").next().unwrap()).collect();
    let named = |name: String, sql: &str| json!({"name": name, "expression": {"sql": sql}});
    let metrics = [
        ("total", "SUM(id)"),
        (
            "spread",
            "STDDEV(id) + VAR_POP(id) + SUM(DISTINCT postage) + APPROX_COUNT_DISTINCT(status)",
        ),
        ("ranks", "PERCENTILE_DISC(0.25) WITHIN GROUP (ORDER BY id) + APPROX_PERCENTILE(id, 0.9)"),
        ("mean", "AVG(postage) + MAX(CAST(postage AS DOUBLE))"),
        ("by_place", "COUNT(places.code)"),
    ];
    let model = json!({
        "version": "0.3.0.dev0", "name": "m",
        "nonportable_extensions": [{"vendor_name": "PGLEASH", "data": {"time_zone": "Europe/Berlin"}}],
        "datasets": [
            {"name": "orders", "source": "orders", "fields": Vec::from_iter(fields.iter().zip(0..).map(|(it, at)| named(format!("f{at}"), it)))},
            {"name": "places", "source": "addresses", "primary_key": ["country"], "fields": [named("city".into(), "city")]},
            {"name": "countries", "source": "countries"},
        ],
        "relationships": [{"name": "in", "from": "countries", "to": "places", "from_columns": ["code"], "to_columns": ["country"]}],
        "metrics": metrics.map(|(name, sql)| named(name.into(), &sql.replace("(id", "(orders.id").replace("BY id", "BY orders.id")
            .replace("postage", "orders.postage").replace("status", "orders.status").replace("places.", "countries."))),
    });
    let copies = Copies::of(SCHEMA, Some(&model.to_string()), |config| config).await;
    let mut all = differences(&copies, &json!({"metrics": ["spread", "ranks", "mean"]}), 2).await;
    let is_refused = |at: &usize| only_in_postgres.iter().any(|words| fields[*at].contains(words));
    let (refused, known): (Vec<_>, Vec<_>) = (0..fields.len()).partition(is_refused);
    let split_by = |places: &[usize]| json!({"metrics": ["total"], "dimensions": Vec::from_iter(places.iter().map(|at| format!("f{at}")))});
    for at in refused {
        assert_eq!(
            outcome(&copies.embedded, &split_by(&[at])).await["code"],
            "F0000",
            "{}",
            fields[at]
        );
    }
    // Several at once, since each query takes Trino long.
    for request in known.chunks(8).map(split_by) {
        assert!(outcome(&copies.postgres, &request).await.is_array(), "{request}");
        all.extend(differences(&copies, &request, 2).await);
    }
    assert!(all.is_empty(), "{}", all.join("\n"));

    // Even where no row of the result is left to be wrong.
    let request = json!({"metrics": ["by_place"], "dimensions": ["places.city"], "where": [is("by_place", "gt", 99)]});
    for http in [&copies.embedded, &copies.trino] {
        assert_fails(
            &http.error("query_metrics", request.clone()).await,
            "21000",
            "count rows twice",
        );
    }
}
