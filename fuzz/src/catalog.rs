//! A small made-up database and a policy, for the gate to judge against.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use pgleash_gate::{Catalog, Context, Gate, Refusal, Verdict};
use pgleash_policy::Policy;
use serde_json::{Value, json};

pub const ROW_CAP: u64 = 100;

const SYSTEM: u32 = 11;
const APP: u32 = 20_000;
const BOOL: u32 = 16;
const INT8: u32 = 20;
const INT4: u32 = 23;
const TEXT: u32 = 25;
const TIMESTAMPTZ: u32 = 1184;
const NUMERIC: u32 = 1700;
const TYPES: [(u32, &str, char); 8] = [
    (BOOL, "bool", 'B'),
    (INT8, "int8", 'N'),
    (INT4, "int4", 'N'),
    (TEXT, "text", 'S'),
    (700, "float4", 'N'),
    (701, "float8", 'N'),
    (TIMESTAMPTZ, "timestamptz", 'D'),
    (NUMERIC, "numeric", 'N'),
];
/// The last two are a user's, and opaque. So the type of a constant can decide a verdict.
const FUNCTIONS: [(u32, &str, &[u32], u32); 8] = [
    (100, "builtin", &[], BOOL),
    (101, "lower", &[TEXT], TEXT),
    (102, "abs", &[INT4], INT4),
    (103, "count", &[], INT8),
    (104, "set_config", &[TEXT, TEXT, BOOL], TEXT),
    (105, "pg_sleep", &[701], TEXT),
    (APP + 100, "abs", &[INT8], INT8),
    (APP + 101, "lower", &[NUMERIC], TEXT),
];

static CATALOG: LazyLock<Catalog> =
    LazyLock::new(|| Catalog::new(serde_json::from_value(snapshot()).unwrap()));

static POLICY: LazyLock<Arc<Policy>> = LazyLock::new(|| {
    let deny_tables = ["secrets".parse().unwrap()].into_iter().collect();
    let default = Policy { copy_out: true, deny_tables, ..Policy::default() };
    Arc::new(Policy { max_rows: ROW_CAP, max_catalog_rows: ROW_CAP, ..default })
});

pub fn judge(gate: &Gate, sql: &str, param_types: &[u32]) -> Result<Verdict, Refusal> {
    let context = Context {
        policy: &POLICY,
        catalog: &CATALOG,
        search_path: &CATALOG.search_path("reader", "app"),
        fixed: &BTreeMap::new(),
        param_types,
    };
    gate.judge(&sql.into(), &context)
}

fn snapshot() -> Value {
    let tables = (APP + 1..).zip(["orders", "customers", "secrets"]);
    let relations = tables.clone().map(|(oid, name)| {
        json!({
            "oid": oid, "schema": APP, "name": name, "kind": "r", "row_type": 0,
            "in_extension": false, "has_row_security": name == "customers",
            "column_names": ["id", "name", "total", "at"],
            "column_types": [INT4, TEXT, NUMERIC, TIMESTAMPTZ],
        })
    });
    let indexes = tables.flat_map(|(oid, _)| {
        [1, 2].map(
            |it| json!({"relation": oid, "columns": [it], "is_key": true, "is_partial": false}),
        )
    });
    let types = TYPES.map(|(oid, name, category)| {
        json!({
            "oid": oid, "schema": SYSTEM, "name": name, "kind": "b", "category": category,
            "preferred": oid == TEXT, "inner": 0, "array": 0, "relation": 0,
        })
    });
    let functions = FUNCTIONS.map(|(oid, name, arguments, result)| {
        json!({
            "oid": oid, "schema": if oid < APP { SYSTEM } else { APP }, "name": name,
            "language": if oid < APP { "internal" } else { "plpgsql" },
            "is_volatile": oid > 103, "is_definer": false, "in_extension": false,
            "arguments": arguments, "argument_names": [], "optional": 0, "variadic": 0,
            "result": result, "returns_set": false, "other_types": [], "settings": [],
        })
    });
    let signatures = ["=", "<", ">", "+", "-"].into_iter().flat_map(|name| {
        TYPES.map(|(oid, ..)| (name, vec![oid, oid], if "+-".contains(name) { oid } else { BOOL }))
    });
    let operators = (200..).zip(signatures).map(|(oid, (name, arguments, result))| {
        json!({
            "oid": oid, "schema": SYSTEM, "name": name, "arguments": arguments, "result": result,
            "functions": [100],
        })
    });
    let casts = [(INT4, INT8), (INT4, NUMERIC), (INT8, NUMERIC), (INT4, 701)]
        .map(|(from, to)| json!({"source": from, "target": to, "context": "i", "function": 0}));
    json!({
        "server_version": 160_000, "schemas": [[SYSTEM, "pg_catalog"], [APP, "app"]],
        "usage": {"reader": [SYSTEM, APP]}, "settings": {"work_mem": ["4MB", "4096"]},
        "subscriptions_show_secrets": false, "relations": Vec::from_iter(relations),
        "indexes": Vec::from_iter(indexes), "types": types, "functions": functions,
        "operators": Vec::from_iter(operators), "casts": casts, "inheritance": [], "views": [],
        "unbound_views": [], "row_policies": [], "domain_checks": [],
    })
}

/// The kind and bytes of each token but the comments.
pub fn tokens(sql: &str) -> Vec<(pg_query::protobuf::Token, std::ops::Range<usize>)> {
    use pg_query::protobuf::Token::{CComment, SqlComment};
    // The library cannot scan a text without tokens.
    let all = pg_query::scan_tokens(&format!("{sql}\n;")).unwrap_or_default();
    let all = all.iter().map(|it| (it.token(), it.start as usize..it.end as usize));
    all.filter(|(kind, span)| !matches!(kind, CComment | SqlComment) && span.end <= sql.len())
        .collect()
}
