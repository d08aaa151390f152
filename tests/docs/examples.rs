//! The examples of single pages, as they are written there. Those of deploy.md, lake.md and
//! review.md run with the tests of their topics.

use std::fs;
use std::process::Command;

use pgleash_harness::{Config, Database, Postgres, Proxy, Run, TOKEN};
use serde_json::{Value, json};

use super::{blocks, commands, merged, page};
use crate::PGLEASH;

const SHOP: &str = "
    create table customers (id int primary key, country text);
    create table products (id int primary key, name text);
    create table orders (id int primary key, customer_id int references customers, tenant text,
        status text, total int, quantity int, placed_at timestamptz, placed_on date);
    insert into customers values (1, 'DE'), (2, 'FR'), (3, 'DE');
    insert into products values (1, 'Leash');
    insert into orders select n, n % 3 + 1, (array['acme', 'globex'])[n % 2 + 1],
        (array['new', 'paid'])[n / 3 % 2 + 1], n * n, n % 5, day, day
        from generate_series(1, 40) n, lateral (select date '2025-12-01' + n * 7 as day) d";

async fn shop() -> Database {
    let db = Postgres::shared().database().await;
    db.execute(SHOP).await;
    db
}

async fn serve(config: String, files: &[(&str, &str)]) -> Proxy {
    let mut proxy = Proxy::new(PGLEASH, config);
    files.iter().for_each(|(name, text)| fs::write(proxy.folder().join(name), text).unwrap());
    proxy.restart().await;
    proxy
}

/// The page's JSON that has this key.
fn json_with(name: &str, key: &str) -> Value {
    let all = blocks(&page(name), "json");
    let mut all = all.iter().map(|it| serde_json::from_str::<Value>(it).unwrap());
    all.find(|it| it.get(key).is_some()).unwrap()
}

/// Postgres's own answer, as a tool gives rows.
async fn rows_of(db: &Database, sql: &str) -> Value {
    let sql = format!(
        "select json_agg((select json_agg(value) from json_each(to_json(r)))) from ({sql}) r"
    );
    serde_json::from_str(&db.execute(&sql).await.value()).unwrap()
}

#[tokio::test]
async fn tools_and_metrics() {
    let db = shop().await;
    let examples = ["tools", "metrics"].map(|name| blocks(&page(name), "toml")).concat();
    let model = blocks(&page("metrics"), "yaml").concat();
    let proxy = serve(merged(&Config::new(&db.owner), &examples), &[("shop.yaml", &model)]).await;
    let calls = [
        (
            ("query", json_with("tools", "sql")),
            "select id, total from orders where status = 'paid' and customer_id < 3",
        ),
        (
            ("read_rows", json_with("tools", "from")),
            "select customer_id, sum(total) from orders
            where placed_on >= '2026-01-01' and (status = 'paid' or total > 100) group by 1 order by 2 desc",
        ),
        (
            ("orders_of_customer", json!({"customer": 2})),
            "select id, total from orders where (customer_id, status) = (2, 'paid') order by 1 desc",
        ),
        (
            ("query_metrics", json_with("metrics", "metrics")),
            "select country, date_trunc('month', placed_on)::date, sum(quantity)
            from orders join customers c on c.id = customer_id
            where quantity >= 3 and placed_on between '2026-01-01' and '2026-06-30'
            group by 1, 2 order by 3 desc, 1 desc, 2 desc limit 10",
        ),
    ];
    for ((tool, arguments), sql) in calls {
        assert_eq!(
            proxy.http().ok(tool, arguments).await["rows"],
            rows_of(&db, sql).await,
            "{tool}"
        );
    }

    let curl = blocks(&page("mcp"), "sh").into_iter().find(|it| it.starts_with("curl")).unwrap();
    let curl = curl.replace("127.0.0.1:47852", &proxy.http_address().to_string());
    let mut shell = Command::new("sh");
    let answer =
        Run::of(shell.args(["-c", &curl]).env("PGLEASH_TOKEN", TOKEN).env("no_proxy", "*"));
    assert_eq!(serde_json::from_str::<Value>(&answer.ok()).unwrap(), json_with("mcp", "rows"));
}

#[tokio::test]
async fn tenants_in_shared_tables() {
    let db = shop().await;
    let reader = db.role("reader", "in role pg_read_all_data").await;
    let base = Config::new(&reader).agent("policy = 'support'\ntenant = 'acme'");
    let proxy = serve(merged(&base, &blocks(&page("tenants"), "toml")[..1]), &[]).await;
    let findings = || proxy.cli(&["doctor"]).stdout;
    let lines = findings();
    let has =
        |severity, tables| lines.lines().any(|it| it.contains(severity) && it.contains(tables));
    assert!(has("SERIOUS [tenants]", "all rows of public.orders, for want"), "{lines}");
    assert!(has("warning [tenants]", "public.customers"), "{lines}");
    db.execute(&blocks(&page("tenants"), "sql")[0]).await;
    assert!(!findings().contains("SERIOUS [tenants]"));
    let tenants = "select string_agg(distinct tenant, ' ') from orders";
    assert_eq!(proxy.wire().await.run(tenants).await.value(), "acme");
}

#[tokio::test]
async fn a_guarded_write() {
    let db = Postgres::shared().database().await;
    db.execute(
        "create schema app; create table app.tickets (id int primary key, status text, note text);
        insert into app.tickets values (7, 'open')",
    )
    .await;
    let reader = db.role("reader", "in role pg_read_all_data").await;
    // Roles belong to the whole server.
    let writer = db.owner.as_user(&format!("{}_writer", db.name), "...");
    let grants = blocks(&page("writes"), "sql").concat().replace("shop_writer", &writer.user);
    db.execute_as_admin(&grants).await;
    let base = Config::new(&reader).agent("policy = 'support'");
    let (reader, writer) = (reader.dsn(), writer.dsn());
    let files = [("reader.dsn", &*reader), ("writer.dsn", &writer), ("dba.token", &"d".repeat(48))];
    let proxy = serve(merged(&base, &blocks(&page("writes"), "toml")), &files).await;

    let text = fs::read_to_string(page("writes")).unwrap();
    let steps = Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix("shop=> ")));
    let mut wire = proxy.wire().await;
    let id = wire.run(steps[0].trim_end_matches("\\gset")).await.value();
    let mut step =
        async |at: usize| wire.run(&steps[at].replace(":'id'", &format!("'{id}'"))).await;
    assert_eq!(step(1).await.ok().row_count(), 1);
    assert_eq!(step(2).await.value(), "pending");
    let line = text.lines().find_map(|line| line.strip_prefix("$ ")).unwrap();
    for command in line.replace("5c1e", &id[..4]).split(" && ") {
        let words = shlex::split(command).unwrap();
        proxy.cli(&Vec::from_iter(words[1..].iter().map(String::as_str))).ok();
    }
    assert_eq!(step(3).await.value(), "committed");
    assert_eq!(db.execute("select status from app.tickets").await.value(), "closed");
}

#[tokio::test]
async fn policies_beside_a_pgbouncer_ini() {
    let db = shop().await;
    let (page, owner) = (page("pgbouncer"), &db.owner);
    let ini = format!(
        "[databases]\nshop = host={} port={} dbname={} user={} password={}
[pgbouncer]\nauth_file = users.txt\n{}",
        owner.address.ip(),
        owner.address.port(),
        db.name,
        owner.user,
        owner.password,
        blocks(&page, "ini").concat()
    );
    let proxy = Proxy::new(PGLEASH, "");
    let users = "\"webapp\" \"secret\"\n\"bot\" \"secret\"".to_owned();
    let policies = blocks(&page, "toml").concat();
    for (name, text) in [("pgbouncer.ini", ini), ("users.txt", users), ("policies.toml", policies)]
    {
        fs::write(proxy.folder().join(name), text).unwrap();
    }
    let check = ["check", "--config", "pgbouncer.ini", "--agent", "bot", "table orders"];
    let verdict = proxy.cli(&check).ok();
    assert!(verdict.contains("up to 50000 rows"), "{verdict}");
}

#[tokio::test]
async fn agents_and_the_audit_log_with_its_verifier() {
    let db = Postgres::shared().database().await;
    let config = Config::new(&db.owner).set("audit", "rotate_at = '4kB'");
    let mut proxy = Proxy::start(PGLEASH, &config).await;
    fs::write(proxy.folder().join("new.toml"), config.to_string()).unwrap();
    let mut wire = proxy.wire().await;
    for _ in 0..30 {
        wire.run("select 'salaries'").await.ok();
    }
    let lines = ["identity", "audit"].map(|name| commands(&page(name)));
    for line in lines.concat().iter().filter(|line| !line.contains("--follow")) {
        let words = shlex::split(line).unwrap();
        proxy.cli(&Vec::from_iter(words[1..].iter().map(String::as_str))).ok();
    }

    assert!(proxy.stop().await.success());
    let program = blocks(&page("audit"), "python").concat();
    let verify = || {
        Run::of(
            Command::new("python3")
                .args(["-c", &program])
                .current_dir(proxy.folder().join("state")),
        )
    };
    assert!(verify().ok().starts_with("ok"));
    let forged = fs::read_to_string(proxy.audit_path()).unwrap().replacen("event", "evens", 1);
    fs::write(proxy.audit_path(), forged).unwrap();
    assert!(!verify().succeeded());
}
