//! Generated queries must get the very answer from a lake that they get from Postgres.

use pgleash_harness::{Http, OTHER_TOKEN};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::copies::Copies;
use crate::scene::is;

const QUERIES: u64 = 300;
/// Trino gets every so many, since each takes it long.
const TRINO_SHARE: u64 = 15;
const PAGES: usize = 3;

const PLAIN: [&str; 16] = [
    "id", "small", "n", "big", "price", "wide", "r", "d", "name", "flag", "day", "at", "moment",
    "key", "raw", "region",
];

struct Generator {
    random: StdRng,
}

/// Those of the table, those next to them, and those that its type cannot hold.
fn values(column: &str) -> Value {
    match column {
        "id" | "n" | "small" => {
            json!([0, 3, 7, 3.5, -0.5, 100, 32767, 32768, -2147483648i64, 1e12, "4"])
        }
        "big" => {
            json!(["9223372036854775807", "9223372036854775806", "9007199254740993", 0, 0.5, 10000])
        }
        "price" => json!([
            0,
            0.01,
            0.005,
            -0.015,
            1.5,
            "19.990",
            50,
            "9999999999.99",
            "9999999999.995",
            "1e30"
        ]),
        "wide" => json!([
            0,
            "0.0000000001",
            "0.00000000005",
            -1.25,
            "12345678901234567890123.0123456789",
            "-1e40"
        ]),
        "r" => json!([0.1, 0, -2.5, 1e10, "NaN", 1234567, "-Infinity"]),
        "d" => json!([0.5, 0, "-0", 2, 3, "NaN", "Infinity", 1e-300]),
        "name" => json!([
            "apple", "Apple", "a", "", "Ä", "%", "_", "a_", "\\", "back\\", "'", "\"", "$1", "😀",
            "z"
        ]),
        "flag" => json!([true, false, "t"]),
        "day" => json!(["2024-02-29", "2024-03-31", "1970-01-01", "9999-12-31", "infinity"]),
        "at" => json!([
            "2024-03-31 02:30",
            "2024-03-31T00:00:00",
            "1969-12-31 23:59:59.999999",
            "2024-10-27 23:59:59.5"
        ]),
        "moment" => json!([
            "2024-03-31 02:30",
            "2024-10-27 02:30",
            "2024-10-27T00:30:00Z",
            "2024-03-31 03:00:00.000001+02:00",
            "-infinity"
        ]),
        "key" => json!([
            "00000000-0000-0000-0000-000000000001",
            "FFFFFFFF-0000-0000-0000-000000000000",
            "80000000-0000-0000-0000-000000000000"
        ]),
        "raw" => json!(["\\x00", "\\x0001", "\\x80", "a"]),
        "tags" => json!(["a", "b", "", "NULL", "zz"]),
        _ => json!(["eu", "EU", "us east", "a/b=c", "f", "us"]),
    }
}

impl Generator {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.random).unwrap().clone()
    }

    fn some<T>(&mut self, most: usize, make: impl Fn(&mut Self) -> T) -> Vec<T> {
        (0..self.random.random_range(0..=most)).map(|_| make(self)).collect()
    }

    fn condition(&mut self, depth: u32) -> Value {
        let column = self.pick(&PLAIN);
        let days = json!(["2024-03-31", "2024-10-27", "2024-10-28", "1969-12-31"]);
        let is_by_day = ["at", "moment"].contains(&column) && self.random.random();
        let pool = if is_by_day { days } else { values(column) };
        let [first, second] = [(); 2].map(|()| self.pick(pool.as_array().unwrap()));
        match self.random.random_range(0..14) {
            0..=2 if depth < 2 => {
                json!({self.pick(&["any", "all", "not"]): self.some(3, |it| it.condition(depth + 1))})
            }
            3 => is(
                self.pick(&[column, "tags"]),
                self.pick(&["is_null", "is_not_null"]),
                Value::Null,
            ),
            4 | 5 => is(column, self.pick(&["in", "not_in", "between"]), json!([first, second])),
            6 | 7 => {
                let column = self.pick(&["name", "name", "region", "price", "n"]);
                is(
                    column,
                    self.pick(&["contains", "starts_with"]),
                    self.pick(values(column).as_array().unwrap()),
                )
            }
            8 => is("tags", "contains", self.pick(values("tags").as_array().unwrap())),
            _ => is(column, self.pick(&["eq", "ne", "lt", "lte", "gt", "gte"]), first),
        }
    }

    fn aggregate(&mut self, name: &str) -> Value {
        let function = self.pick(&["count", "count_distinct", "sum", "avg", "min", "max"]);
        let column = match function {
            "sum" | "avg" => self.pick(&["small", "n", "big", "price", "wide", "d"]),
            "min" | "max" => self.pick(&[
                "n", "big", "price", "wide", "r", "d", "name", "day", "at", "moment", "region",
            ]),
            _ => self.pick(&PLAIN),
        };
        json!({"fn": function, "column": column, "as": name})
    }

    fn request(&mut self) -> Value {
        let mut request = json!({"from": "facts", "where": self.some(2, |it| it.condition(0))});
        let mut sortable = PLAIN.to_vec();
        if self.random.random() {
            sortable = self.some(2, |it| it.pick(&PLAIN));
            sortable.dedup();
            request["group_by"] = json!(sortable);
            request["aggregates"] =
                json!([{"fn": "count"}, self.aggregate("first"), self.aggregate("second")]);
            sortable.extend(["count", "first"]);
        } else {
            request["columns"] = json!(self.some(3, |it| it.pick(&PLAIN)));
        }
        let order = |it: &mut Self| json!({"column": it.pick(&sortable), "direction": it.pick(&["asc", "desc"])});
        request["order_by"] = json!(self.some(2, order));
        request["page"] = json!({"size": self.pick(&[1, 3, 20, 500])});
        request
    }
}

/// Without the cursors, which are each database's own. Of two zeros that tie, either may be shown.
async fn pages(http: &Http, mut request: Value) -> Vec<String> {
    let mut pages = Vec::new();
    while pages.len() < PAGES {
        let mut page = http.call("read_rows", request.clone()).await.json();
        let next = page.get_mut("next").map(Value::take);
        pages.push(page.to_string().replace("-0.0,", "0,").replace("-0.0]", "0]"));
        let Some(next) = next else { break };
        request["page"]["after"] = next;
    }
    pages
}

#[tokio::test]
async fn postgres_parquet_and_trino_give_the_same_pages() {
    let in_berlin = |config: pgleash_harness::Config| {
        config.set("agents.other", "settings = { TimeZone = 'Europe/Berlin' }")
    };
    let copies = Copies::of(include_str!("facts.sql"), None, in_berlin).await;
    let queries = std::env::var("PGLEASH_TEST_QUERIES").map_or(QUERIES, |it| it.parse().unwrap());
    let mut differences = Vec::new();
    let by_average = |column| {
        json!({"from": "facts", "group_by": ["big", "key"], "aggregates": [{"fn": "avg", "column": column, "as": "mean"}],
        "order_by": [{"column": "mean", "direction": "desc"}]})
    };
    let fixed = ["wide", "big", "price"].map(|column| (0, by_average(column)));
    let generated = (0..queries)
        .map(|seed| (seed, Generator { random: StdRng::seed_from_u64(seed) }.request()));
    for (seed, request) in fixed.into_iter().chain(generated) {
        let agent =
            |http: &Http| if seed % 2 == 0 { http.clone() } else { http.with_token(OTHER_TOKEN) };
        let expected = pages(&agent(&copies.postgres), request.clone()).await;
        assert!(!expected[0].starts_with("{\"error\""), "{request}: {}", expected[0]);
        let engines = [("embedded", &copies.embedded), ("Trino", &copies.trino)];
        for (name, http) in engines.into_iter().take(if seed % TRINO_SHARE == 0 { 2 } else { 1 }) {
            let found = pages(&agent(http), request.clone()).await;
            if let Some((ours, theirs)) = found.iter().zip(&expected).find(|(a, b)| a != b) {
                differences.push(format!(
                    "seed {seed}: {request}\n{name}: {ours:.600}\nPostgres: {theirs:.600}\n"
                ));
            }
        }
    }
    assert!(
        differences.is_empty(),
        "{} differ:\n{}",
        differences.len(),
        differences[..differences.len().min(12)].join("\n")
    );
}
