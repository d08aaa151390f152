//! Files as real writers leave them, and as they break.

use std::fs;

use serde_json::{Value, json};

use crate::scene::{Folder, assert_fails, count, count_of, is, rows, table_names};

#[tokio::test]
async fn each_type_is_read_and_can_be_filtered_by() {
    let folder = Folder::of_shapes();
    let (_proxy, http) = folder.serve(|config| config).await;
    let expected = json!({
        "id": 1, "tiny": -128, "unsigned": "18446744073709551615", "half": 1.5, "money": -0.05, "label": "é",
        "fixed": "\\x00ff", "key": "00000000-0000-0000-0000-0000000000ff", "clock": "09:30:00.25",
        "nanos": "2024-03-31 01:30:00.123456789", "tokyo": "2024-03-31 01:30:00.123456+00",
        "ancient": "0222-09-04 BC", "nothing": null, "words": r#"{"a b",NULL,"NULL",""}"#, "matrix": "[[1], []]",
        "point": r#"{"x": 1, "at": "2024-03-31", "tags": ["t"]}"#, "counts": r#"{"k": 1, "l": null}"#, "Odd \"Name\".x": true,
    });
    let answer = http.ok("read_rows", json!({"from": "lake.Types"})).await;
    let names = answer["columns"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap());
    assert_eq!(
        names.zip(answer["rows"][0].as_array().unwrap().clone()).collect::<Value>(),
        expected
    );
    for column in [
        "tiny",
        "unsigned",
        "half",
        "money",
        "label",
        "fixed",
        "key",
        "clock",
        "nanos",
        "tokyo",
        "Odd \"Name\".x",
    ] {
        assert_eq!(
            count(&http, "types", json!([is(column, "eq", expected[column].clone())])).await,
            1,
            "{column}"
        );
    }
    for (column, value, found) in [
        ("point", json!({"x": 1, "tags": ["t"], "at": "2024-03-31"}), 1),
        ("point", json!({"x": 2}), 0),
        ("counts", json!({"k": 1}), 1),
        ("counts", json!({"other": 1}), 0),
        ("words", json!("a b"), 1),
    ] {
        assert_eq!(
            count(&http, "types", json!([is(column, "contains", value.clone())])).await,
            found,
            "{value}"
        );
    }
    // No request can spell this date, so its cursor counts rows.
    let mut request = json!({"from": "types", "group_by": ["ancient"], "page": {"size": 1}});
    request["page"]["after"] = http.ok("read_rows", request.clone()).await["next"].take();
    assert_eq!(rows(&http, request).await, json!([[null]]));

    let described = http.ok("describe_tables", json!({"table": "types"})).await["tables"][0].take();
    assert_eq!(described["description"], "Left out, since their type cannot be read: huge.");
    assert_eq!(described["columns"][15]["type"], "struct(x integer, at date, tags text[])");
    let grouped = http.error("read_rows", json!({"from": "types", "group_by": ["point"]})).await;
    assert_fails(&grouped, "42883", "grouping by a value of type struct");
}

#[tokio::test]
async fn tables_are_read_as_their_writers_meant() {
    let folder = Folder::of_shapes();
    let (_proxy, http) = folder.serve(|config| config).await;
    assert_eq!(
        table_names(&http).await,
        ["checked", "clash", "codecs", "floats", "grown", "spark", "times", "types"]
    );
    let codecs = json!({"from": "codecs", "aggregates": [{"fn": "count"}, {"fn": "count_distinct", "column": "codec"}]});
    assert_eq!(rows(&http, codecs).await, json!([[600, 6]]));
    let grown = json!([
        [1, r#"{"name": "a", "age": null}"#, 1, null],
        [1u64 << 40, r#"{"name": "b", "age": 7}"#, 0.5, "new"]
    ]);
    assert_eq!(rows(&http, json!({"from": "grown"})).await, grown);
    assert_eq!(
        count(&http, "grown", json!([is("extra", "is_null", Value::Null), is("id", "lt", 5)]))
            .await,
        1
    );
    assert_eq!(count(&http, "grown", json!([is("who", "contains", json!({"age": 7}))])).await, 1);
    let at = "9999-12-31 23:59:00+00";
    assert_eq!(
        rows(&http, json!({"from": "spark"})).await,
        json!([[at, "São Paulo/SP", "007"], [at, null, "7"]])
    );
    assert_eq!(
        count(&http, "spark", json!([is("at", "gt", "3000-01-01 00:00"), is("code", "eq", "7")]))
            .await,
        1
    );

    assert_eq!(rows(&http, json!({"from": "times"})).await, json!([[format!("{{\"{at}\"}}")]]));

    // Statistics say nothing of NaN, which is greater than any number.
    assert_eq!(count(&http, "floats", json!([is("x", "gt", 5)])).await, 2);
    assert_eq!(count(&http, "floats", json!([is("x", "eq", 0)])).await, 2);
    let greatest = json!({"from": "floats", "order_by": [{"column": "x", "direction": "desc"}], "page": {"size": 3}});
    assert_eq!(rows(&http, greatest).await, json!([["NaN"], ["NaN"], [1]]));

    assert_eq!(rows(&http, json!({"from": "clash", "columns": ["id"]})).await, json!([[1], [2]]));
    let error = http.error("read_rows", json!({"from": "clash"})).await;
    assert_fails(
        &error,
        "XX001",
        "clash/2.parquet cannot be read: its column \"code\" is of type text",
    );
}

#[tokio::test]
async fn files_come_change_and_go_without_a_restart() {
    let folder = Folder::new();
    let (_proxy, http) = folder.serve(|config| config).await;
    assert_eq!(http.error("read_rows", json!({"from": "log"})).await["code"], "42P01");
    folder.write(&[("log/day=2024-01-01/a.parquet", "select 1 as n")]);
    assert_eq!(rows(&http, json!({"from": "log"})).await, json!([[1, "2024-01-01"]]));
    folder.write(&[("log/day=2024-01-02/b.parquet", "select 2 as n, 'x' as more")]);
    assert_eq!(
        rows(&http, json!({"from": "log"})).await,
        json!([[1, null, "2024-01-01"], [2, "x", "2024-01-02"]])
    );

    // A list that is still in use must not give the rows of a file that is gone.
    let (_slow, stale) =
        folder.serve(|config| config.set("databases.lake", "refresh = '1h'")).await;
    let numbers = json!({"from": "log", "columns": ["n"]});
    assert_eq!(rows(&stale, numbers.clone()).await, json!([[1], [2]]));
    folder.write(&[("log/day=2024-01-01/a.parquet", "select 7 as n")]);
    assert_eq!(rows(&stale, numbers.clone()).await, json!([[2], [7]]));
    fs::remove_dir_all(folder.join("log/day=2024-01-02")).unwrap();
    assert_eq!(rows(&stale, numbers).await, json!([[7]]));
}

#[tokio::test]
async fn a_corrupt_file_is_named_and_gives_no_part_of_an_answer() {
    let folder = Folder::of_shapes();
    let numbers = "select range as n, md5(range::text) as text from range(5000)";
    folder.write(&[("log/day=1/good.parquet", numbers), ("log/day=2/bad.parquet", numbers)]);
    let (_proxy, http) = folder.serve(|config| config).await;
    let bad = folder.join("log/day=2/bad.parquet");
    let whole = fs::read(&bad).unwrap();
    let zeroed = |range: std::ops::Range<usize>| {
        let mut bytes = whole.clone();
        bytes[range].fill(0xff);
        bytes
    };
    let end = whole.len();
    for bytes in [
        Vec::new(),
        b"text".to_vec(),
        whole[..end / 2].to_vec(),
        zeroed(end - 200..end - 8),
        zeroed(4..4000),
    ] {
        fs::write(&bad, bytes).unwrap();
        for request in [
            json!({"from": "log"}),
            json!({"from": "log", "aggregates": [{"fn": "sum", "column": "n"}]}),
        ] {
            assert_fails(
                &http.error("read_rows", request).await,
                "XX001",
                "the file log/day=2/bad.parquet cannot be read",
            );
        }
        assert_eq!(count(&http, "log", json!([is("day", "eq", 1)])).await, 5000);
    }

    let page = folder.join("checked/page.parquet");
    let mut bytes = fs::read(&page).unwrap();
    bytes[1000] ^= 1;
    fs::write(page, bytes).unwrap();
    assert_fails(
        &http.error("read_rows", json!({"from": "checked"})).await,
        "XX001",
        "checked/page.parquet",
    );
}

#[tokio::test]
async fn a_footer_that_counts_no_rows_hides_none() {
    let folder = Folder::new();
    folder.write(&[("log.parquet", "select range as n from range(43)")]);
    let mut bytes = fs::read(folder.join("log.parquet")).unwrap();
    // In Thrift: the end of the schema, the next field as a number, and twice 43.
    let at = bytes.windows(3).position(|it| it == [0, 0x16, 86]).unwrap();
    bytes[at + 2] = 0;
    fs::write(folder.join("log.parquet"), bytes).unwrap();
    let (_proxy, http) = folder.serve(|config| config).await;
    assert_eq!(count(&http, "log", json!([is("n", "gte", 3)])).await, 40);
}

#[tokio::test]
async fn a_layout_that_would_give_wrong_rows_is_refused() {
    let folder = Folder::new();
    let row = "select 1 as n, 2 as day";
    let paths = [
        "delta/a.parquet",
        "delta/_delta_log/0.checkpoint.parquet",
        "twice.parquet",
        "twice/a.parquet",
        "deep/k=1/a.parquet",
        "deep/k=1/_delta_log/0.json",
        "mixed/a.parquet",
        "mixed/day=1/a.parquet",
    ];
    folder.write(&paths.map(|path| (path, row)));
    let (_proxy, http) = folder.serve(|config| config).await;
    assert_fails(&http.error("read_rows", json!({"from": "delta"})).await, "0A000", "Delta Lake");
    assert_fails(&http.error("read_rows", json!({"from": "deep"})).await, "0A000", "Delta Lake");
    assert_fails(
        &http.error("read_rows", json!({"from": "twice"})).await,
        "42P09",
        "several files",
    );
    let error = http.error("read_rows", count_of("mixed", json!([is("day", "eq", 2)]))).await;
    assert_fails(&error, "XX001", "mixed/a.parquet cannot be read: it is in no folder day=");
}

#[tokio::test]
async fn no_file_and_no_digit_is_lost_unnoticed() {
    let folder = Folder::new();
    folder.write(&[
        ("named/month=01/export_v1.2_part0", "select 1 as x, 3 as c0"),
        ("named/month=02/2026-01-01T10:00:00.123Z", "select 2 as x, 2 as c0"),
        ("named/month=10/b.parquet.lzo", "select 3 as x, 1 as c0"),
        ("vacant/0.parquet", "select 1.0::double as a, 1.0::double as b where false"),
        ("vacant/1.parquet", "select null::double as a, null::double as b"),
        ("vacant/2.parquet", "select 'x' as a, 1152921504606846977 as b"),
        ("digits/1.parquet", "select 1152921504606846977 as id"),
        ("digits/2.parquet", "select 1.0::double as id"),
        ("cases/1.parquet", "select 1 as amount"),
        ("cases/2.parquet", "select 10 as Amount"),
        ("ends.parquet", "select it::date as day, it::timestamp as seen from unnest(['infinity', '2024-01-01']) t (it)"),
    ]);
    let (_proxy, http) = folder.serve(|config| config).await;
    let request = json!({"from": "named", "columns": ["x"], "where": [is("month", "gte", 2)], "order_by": [{"column": "c0"}]});
    assert_eq!(rows(&http, request).await, json!([[3], [2]]));
    assert_eq!(count(&http, "named", json!([])).await, 3);
    assert_eq!(
        rows(&http, json!({"from": "vacant"})).await,
        json!([["x", "1152921504606846977"], [null, null]])
    );
    assert_fails(
        &http.error("read_rows", json!({"from": "digits"})).await,
        "XX001",
        "is of type bigint",
    );
    let error = http.error("read_rows", json!({"from": "cases", "columns": ["amount"]})).await;
    assert_fails(&error, "XX001", "cases/2.parquet cannot be read: it spells");
    for (column, op) in [("day", "eq"), ("day", "lt"), ("seen", "eq"), ("seen", "lt")] {
        assert_eq!(
            count(&http, "ends", json!([is(column, op, "infinity")])).await,
            1,
            "{column} {op}"
        );
    }
    let days =
        (1..=12).flat_map(|month| (1..=28).map(move |day| format!("2024-{month:02}-{day:02}")));
    assert_eq!(count(&http, "ends", json!([is("seen", "in", Vec::from_iter(days))])).await, 1);
}
