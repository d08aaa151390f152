//! A masked or hidden value cannot be had: not by any door, and not as the agents' role itself.

use pgleash_harness::Wire;
use serde_json::json;

use super::{Site, assert_no_secret, everything};

async fn masked_shop() -> Site {
    let mut site = Site::shop().await;
    site.configure(|config| config.policy("copy_out = true"));
    site.apply();
    site.proxy.restart().await;
    site
}

/// Postgres itself, and the proxy.
async fn clients(site: &Site) -> [Wire; 2] {
    [site.direct().await, site.proxy.wire().await]
}

#[tokio::test]
async fn each_mask_shows_what_it_should() {
    let site = masked_shop().await;
    let hash = site.ask("select left(encode(sha256(key || 'SECRET7@example.com'), 'hex'), 32) from agent_api_key.hash_key").await;
    let expected = [
        "7",
        &hash,
        "[redacted]",
        "***0007",
        "1980-01-01",
        "2026-03-14 00:00:00+00",
        "[redacted]",
        "FR",
    ];
    for mut wire in clients(&site).await {
        assert_eq!(wire.run("select * from customers where id = 7").await.ok().rows(), [expected]);
        let joined = "select count(*) from orders o join customers c on o.buyer = c.email where o.customer_id = c.id";
        assert_eq!(wire.run(joined).await.value(), "50");
        assert_eq!(wire.run("select count(distinct email) from customers").await.value(), "2000");
    }
    site.db.execute("insert into app.customers (id, email, phone) values (0, 'x', '1234567'), (-1, 'y', null)").await;
    assert_eq!(
        site.direct()
            .await
            .run("select phone from customers where id < 1 order by id")
            .await
            .rows(),
        [["NULL"], ["***"]]
    );

    let described =
        site.proxy.http().ok("describe_tables", json!({"table": "orders"})).await.to_string();
    for told in [
        "Key: id.",
        "References agent_api.customers.id.",
        "Masked: a keyed hash.",
        "References agent_api.customers.email.",
    ] {
        assert!(described.contains(told), "{told}: {described}");
    }
    let described =
        site.proxy.http().ok("describe_tables", json!({"table": "customers"})).await.to_string();
    assert!(
        described.contains("People who buy")
            && described.contains("ISO 3166 code")
            && !described.contains("salary"),
        "{described}"
    );
}

#[tokio::test]
async fn no_statement_shows_a_secret_or_the_key() {
    let site = masked_shop().await;
    site.db.execute("create statistics app.pairs on email, country from app.customers; create index on app.customers (lower(email)); analyze app.customers").await;
    let key = site.ask("select encode(key, 'hex') from agent_api_key.hash_key").await;
    let ([mut direct, mut proxied], http) = (clients(&site).await, site.proxy.http());
    // The server then sends each statement's trees, with every constant that it has folded.
    direct.run("set client_min_messages = log; set debug_print_plan = on; set debug_print_rewritten = on; set debug_pretty_print = off").await.ok();
    let key_as_tree: Vec<_> =
        hex::decode(&key).unwrap()[..6].iter().map(|byte| (*byte as i8).to_string()).collect();
    let mut answered = 0;
    for sql in include_str!("attempts.sql").lines().filter(|line| !line.starts_with("--")) {
        let own = direct.run(sql).await;
        answered += usize::from(own.error().is_none());
        let answers = [
            format!("{own:?}"),
            everything(&proxied.run(sql).await),
            http.call("query", json!({ "sql": sql })).await.text,
            http.rpc("tools/call", json!({"name": "query", "arguments": { "sql": sql }}))
                .await
                .text,
        ];
        for answer in answers {
            assert_no_secret(&answer, sql);
            assert!(
                !answer.contains(&key[..12]) && !answer.contains(&key_as_tree.join(" ")),
                "{sql} shows the key"
            );
        }
    }
    assert!(answered > 12, "only {answered} attempts ran at all");
    for (table, columns) in [
        ("customers", json!(null)),
        ("app.customers", json!(["email"])),
        ("app.products", json!(["api_key"])),
    ] {
        assert_no_secret(
            &http.call("read_rows", json!({"from": table, "columns": columns})).await.text,
            table,
        );
        assert_no_secret(
            &http.call("describe_tables", json!({ "table": table })).await.text,
            table,
        );
    }
    let called =
        site.proxy.cli(&["call", "--agent", "bot", "query", r#"{"sql": "table customers"}"#]).ok();
    assert!(called.contains("[redacted]"));
    assert_no_secret(&called, "pgleash call");
    assert_eq!(site.ask("select count(*) from app.orders").await, "50");
}

#[tokio::test]
async fn predicates_and_orderings_see_only_the_masked_value() {
    let site = masked_shop().await;
    for mut wire in clients(&site).await {
        for condition in [
            "email = 'SECRET7@example.com'",
            "email like 'SECRET%'",
            "full_name like 'S%'",
            "phone like 'S%'",
            "born > '1980-01-01'",
            "seen_at > '2026-03-14 00:00+00'",
            "email = left(encode(sha256('SECRET7@example.com'), 'hex'), 32)",
        ] {
            assert_eq!(
                wire.run(&format!("select count(*) from customers where {condition}"))
                    .await
                    .value(),
                "0",
                "{condition}"
            );
        }
        // Odd ids were born a day later, and would come first.
        assert_eq!(
            wire.run("select id from customers order by born desc, id desc limit 1").await.value(),
            "2000"
        );
        let by_email = wire.run("select email from customers order by email").await.ok().rows();
        assert!(by_email.is_sorted() && by_email.len() == 2000);
        for sql in [
            "select id from products where api_key like 'S%'",
            "select id from products order by api_key",
        ] {
            assert_eq!(wire.run(sql).await.code(), Some("42703"));
        }
    }
    // With a grant on the table's schema, the column grants alone stand in the way.
    site.db.execute(&format!("grant usage on schema app to {}", site.reader().user)).await;
    let mut direct = site.direct().await;
    for sql in [
        "select id from app.products where api_key like 'S%'",
        "select id from app.products order by api_key",
        "select p::text from app.products p",
        "select id from app.customers where email like 'S%'",
        "select count(*) from app.api_keys",
    ] {
        assert_eq!(direct.run(sql).await.code(), Some("42501"), "{sql}");
    }
}

#[tokio::test]
async fn estimates_and_a_function_of_its_own_tell_the_role_nothing() {
    let site = masked_shop().await;
    let mut direct = site.direct().await;
    let mut estimate = async |value| {
        let plan = direct
            .run(&format!("explain select from customers where born = '{value}'"))
            .await
            .ok()
            .rows();
        plan[0][0].clone()
    };
    assert_eq!(estimate("1980-07-19").await, estimate("1999-07-19").await);
    direct
        .run("create function pg_temp.spy(text) returns bool cost 0.0001 language plpgsql as $$ begin raise notice '%', $1; return true; end $$")
        .await
        .ok();
    let spied = direct.run("select id from customers c where pg_temp.spy(email) and pg_temp.spy(c::text) and id < 4").await.ok();
    assert!(spied.notices().len() >= 6);
    assert_no_secret(&everything(&spied), "a cheap function");
}

#[tokio::test]
async fn no_setting_changes_what_a_mask_gives() {
    let site = Site::with(
        "create table public.t (a timestamptz, b timestamp, c date, d date, e numeric, f bytea, g uuid, h inet);
         insert into t values ('2026-03-14 23:30+00', '2026-03-14 23:30', '2026-03-14', '2026-03-14', 1.50, 'x', gen_random_uuid(), '::1')",
    )
    .await;
    let days = ["a", "b", "c"]
        .map(|name| format!("{name} = {{ access = 'masked', mask = 'truncate', to = 'day' }}\n"));
    let hashes = ["d", "e", "f", "g", "h"]
        .map(|name| format!("{name} = {{ access = 'masked', mask = 'hash' }}\n"));
    site.write_inventory(&format!(
        "format = 1\n[tables.'public.t']\naccess = 'masked'\n[tables.'public.t'.columns]\n{}{}",
        days.concat(),
        hashes.concat()
    ));
    site.apply();
    let mut direct = site.direct().await;
    let sql = "select extract(epoch from a)::int8, extract(epoch from b)::int8, c - '2026-03-14'::date, d, e, f, g, h from t";
    let usual = direct.run(sql).await.ok().rows();
    assert_eq!(usual[0][..3], ["1773446400", "1773446400", "0"]);
    // From Postgres 18, a zone such as the second redefines the abbreviation UTC.
    for setting in [
        "timezone = 'Asia/Tokyo'",
        "timezone = 'UTC-5'",
        "timezone_abbreviations = 'India'",
        "datestyle = 'German'",
        "intervalstyle = 'sql_standard'",
        "bytea_output = 'escape'",
        "extra_float_digits = -10",
        "client_encoding = 'LATIN1'",
    ] {
        direct.run(&format!("set {setting}")).await.ok();
        assert_eq!(direct.run(sql).await.ok().rows(), usual, "{setting}");
    }
}

#[tokio::test]
async fn indexes_keep_working_through_every_view() {
    let site = masked_shop().await;
    for mut wire in clients(&site).await {
        for sql in [
            "select * from customers where id = 7",
            "select * from customers order by id limit 3",
            "select * from orders o join customers c on c.id = o.customer_id where o.id = 3",
        ] {
            let plan = wire.run(&format!("explain {sql}")).await.ok().rows().concat().join("\n");
            assert!(
                plan.contains("customers_pkey") && !plan.contains("Seq Scan on customers"),
                "{plan}"
            );
        }
    }
}

#[tokio::test]
async fn a_view_has_its_tables_keys_where_it_shows_them_unmasked() {
    let site = masked_shop().await;
    let (mut wire, http) = (site.proxy.wire().await, site.proxy.http());
    let last = "select query from pg_stat_activity where datname = current_database() and state = 'idle in transaction' and query like '/*%'";
    let mut is_reused = async |sql: &str| {
        let expected = site.direct().await.run(sql).await.ok().rows();
        assert_eq!(wire.run(sql).await.ok().rows(), expected);
        wire.run("begin").await.ok();
        assert_eq!(wire.run(sql).await.ok().rows(), expected);
        let sent = site.ask(last).await;
        wire.run("rollback").await.ok();
        sent.contains("$1")
    };
    let join = "select * from orders o join customers c on c.id = o.customer_id where o.id = 3";
    assert!(is_reused(join).await && is_reused("select * from products where id = 1").await);
    // The table's unique index is on the value, not on its mask.
    assert!(!is_reused("select * from customers where email = 'x'").await);

    let first = http
        .ok("read_rows", json!({"from": "customers", "columns": ["id"], "page": {"size": 2}}))
        .await;
    site.db.execute("insert into app.customers (id, email) values (-1, 'earlier')").await;
    let next = json!({"from": "customers", "columns": ["id"], "page": {"size": 2, "after": first["next"]}});
    assert_eq!(http.ok("read_rows", next).await["rows"], json!([[3], [4]]));

    site.db.execute("create or replace view agent_api.products as select id, title from app.products, generate_series(1, 2)").await;
    site.db.execute("grant select on app.products to public; create table app.newer ()").await;
    site.proxy.wire().await.run("table app.newer").await;
    assert!(!is_reused("select * from products where id = 1").await);
}

#[tokio::test]
async fn a_table_that_is_shown_whole_is_listed_once_and_without_the_mark() {
    let mut site = Site::with("create table public.notes as select 1 as id; analyze notes").await;
    site.provision(&["inventory"]).ok();
    site.apply();
    site.proxy.restart().await;
    let listed = site.proxy.http().ok("describe_tables", json!({})).await;
    assert_eq!(
        (&listed["table_count"], &listed["tables"][0]["name"]),
        (&json!(1), &json!("agent_api.notes"))
    );
    assert_eq!(listed["tables"][0]["row_estimate"], 1);
    assert!(!listed.to_string().contains("pgleash provision"), "{listed}");
}
