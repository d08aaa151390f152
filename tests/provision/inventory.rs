//! The inventory file: what is proposed, and what a second run keeps.

use std::path::Path;

use pgleash_policy::{Access, DateUnit, Inventory, Mask, Sensitivity};

use super::{Site, assert_fails, assert_no_secret};

fn read(site: &Site) -> Inventory {
    Inventory::parse(&site.inventory(), Path::new("inventory")).unwrap()
}

#[tokio::test]
async fn a_role_that_can_read_no_row_lists_everything_with_a_proposal() {
    let site = Site::with(include_str!("schema.sql")).await;
    site.db
        .execute(
            r#"create table app."Staff Members" ("FirstName" text, "userIPAddress" inet, name text, token_count int,
                 email_verified bool, address_id uuid, "SSN" bigint, profile jsonb,
                 initial text generated always as (left("FirstName", 1)) stored);
               create table public.orders (id int)"#,
        )
        .await;
    let stranger = site.db.role("stranger", "").await;
    site.provision(&["inventory", "--admin", &stranger.dsn()]).ok();
    assert_no_secret(&site.inventory(), "the inventory");
    assert!(
        site.inventory().contains(&format!("owner = \"{}\"\nsize = \"", site.db.owner.user)),
        "{}",
        site.inventory()
    );
    assert!(site.inventory().contains("rows = 2000"));

    let inventory = read(&site);
    let masked = Access::Masked;
    for (table, column, access) in [
        ("customers", "id", Access::Open),
        ("customers", "country", Access::Open),
        ("customers", "email", masked(Mask::Hash)),
        ("customers", "full_name", masked(Mask::Redact)),
        ("customers", "street", masked(Mask::Redact)),
        ("customers", "phone", masked(Mask::Partial { first: 0, last: 4 })),
        ("customers", "born", masked(Mask::Truncate(DateUnit::Year))),
        ("customers", "password_hash", Access::Hidden),
        ("customers", "salary", Access::Hidden),
        ("orders", "buyer", masked(Mask::Hash)),
        ("products", "title", Access::Open),
        ("products", "api_key", Access::Hidden),
        ("api_keys", "value", Access::Hidden),
        ("mailing", "recipient_of", Access::Hidden),
        ("Staff Members", "FirstName", masked(Mask::Redact)),
        ("Staff Members", "userIPAddress", masked(Mask::Hash)),
        ("Staff Members", "name", masked(Mask::Redact)),
        ("Staff Members", "SSN", masked(Mask::Hash)),
        ("Staff Members", "profile", Access::Hidden),
        ("Staff Members", "initial", Access::Hidden),
        ("Staff Members", "token_count", Access::Open),
        ("Staff Members", "email_verified", Access::Open),
        ("Staff Members", "address_id", Access::Open),
    ] {
        assert_eq!(
            inventory.table("app", table).unwrap().access(column),
            access,
            "{table}.{column}"
        );
    }
    let sensitivities = ["api_keys", "customers", "events"]
        .map(|name| inventory.table("app", name).unwrap().sensitivity);
    assert_eq!(
        sensitivities,
        [Sensitivity::Restricted, Sensitivity::Confidential, Sensitivity::Internal]
    );
    assert!(inventory.table("app", "events_1").is_none());
    assert_eq!(inventory.table("app", "orders").unwrap().view.as_deref(), Some("app_orders"));
    site.apply();
    assert_eq!(
        site.direct().await.run(r#"select count("SSN") from "Staff Members""#).await.value(),
        "0"
    );
}

#[tokio::test]
async fn what_is_new_stays_invisible_until_it_is_listed() {
    let mut site = Site::shop().await;
    site.apply();
    site.write_inventory(
        &format!("{}\n# Agreed with the privacy office.\n", site.inventory())
            .replace("rows = 50", "rows = 1 # stale"),
    );
    site.db
        .execute("create table app.reviews as select 5 as stars; alter table app.products add colour text default 'red'")
        .await;
    site.proxy.restart().await;
    let is_invisible = async |site: &Site| {
        for mut wire in [site.direct().await, site.proxy.wire().await] {
            assert_eq!(wire.run("table reviews").await.code(), Some("42P01"));
            assert_eq!(wire.run("table app.reviews").await.code(), Some("42501"));
            assert_eq!(wire.run("select colour from products").await.code(), Some("42703"));
            assert_eq!(wire.run("select colour from app.products").await.code(), Some("42501"));
        }
    };
    is_invisible(&site).await;

    let report = site.provision(&["inventory"]).ok();
    assert!(report.contains("app.products.colour\n  app.reviews\n"), "{report}");
    for kept in [
        "# Agreed with the privacy office.",
        "rows = 50 # stale",
        "to = \"day\"",
        "# new; proposed: open",
    ] {
        assert!(site.inventory().contains(kept), "{kept}: {}", site.inventory());
    }
    assert_eq!(site.pending(), [""; 0]);
    is_invisible(&site).await;

    site.set_table("app.reviews", "access", "open");
    site.set_column("colour", "access = 'open'");
    site.apply();
    assert!(site.proxy.reload(&site.config).await);
    assert_eq!(
        site.proxy.wire().await.run("select stars || colour from reviews, products").await.value(),
        "5red"
    );
}

#[tokio::test]
async fn a_file_as_people_save_it_works_and_a_fault_is_named() {
    let site = Site::shop().await;
    site.apply();
    let clean = site.inventory();
    site.write_inventory(&format!(
        "\u{feff}{}\r\n\r\n",
        clean
            .replace('\n', "\r\n")
            .replace("\"open\"", "\"Open\"")
            .replace("app.orders", "App.Orders")
    ));
    assert_eq!(site.pending(), [""; 0]);
    site.provision(&["inventory"]).ok();
    assert_eq!(site.pending(), [""; 0]);

    for (fields, reason) in [
        ("acess = 'open'", "columns.country.acess: unknown key; did you mean `access`?"),
        ("access = 'masked'", "a masked column needs one of"),
        ("access = 'open', mask = 'hash'", "though there is a `mask`"),
        ("access = 'masked', mask = 'hash', to = 'year'", "goes only with mask = \"truncate\""),
        ("access = 'masked', mask = 'truncate'", "app.customers.country has the type text"),
        (
            "access = 'open' }\nCountry = { access = 'open'",
            "app.customers.\"Country\" does not exist",
        ),
    ] {
        site.write_inventory(&clean);
        site.set_column("country", fields);
        assert_fails(&site.provision(&["apply"]), reason);
    }
    site.write_inventory(&clean.replace("format = 1", "format = 2"));
    assert_fails(&site.provision(&["inventory"]), "from a later version");
    assert!(site.inventory().contains("format = 2"));
}

#[tokio::test]
async fn the_gate_holds_to_the_inventory_whatever_the_grants_say() {
    let mut site = Site::shop().await;
    site.apply();
    let reader = site.reader().user;
    site.db
        .execute(&format!(
            "create function app.peek() returns text language sql stable as 'select value from app.api_keys';
             create function app.mail() returns text language sql stable as 'select min(email) from app.customers';
             create view agent_api.sneaked as table app.api_keys;
             grant usage on schema app, agent_api_key to {reader};
             grant select on all tables in schema app, agent_api, agent_api_key to {reader}"
        ))
        .await;
    assert_eq!(
        site.direct().await.run("select value from app.api_keys").await.value(),
        "SECRET value"
    );
    site.proxy.restart().await;
    let mut wire = site.proxy.wire().await;
    for (sql, rule) in [
        ("table app.api_keys", "restricted"),
        ("select app.peek()", "restricted"),
        ("table agent_api.sneaked", "inventory"),
        ("select id from app.customers", "inventory"),
        ("select app.mail()", "inventory"),
        ("table app.mailing", "inventory"),
        ("table app.events_1", "inventory"),
        ("table agent_api_key.hash_key", "inventory"),
    ] {
        assert_eq!(wire.run(sql).await.code(), Some("42501"), "{sql}");
        assert_eq!(site.proxy.audit_of(sql)[0]["rule"], rule, "{sql}");
    }
    assert_eq!(
        wire.run("table app.customers").await.error().unwrap().other[&'H'],
        "Read agent_api.customers instead."
    );
    assert_eq!(wire.run("select kind from app.events").await.value(), "click");

    site.set_table("app.events", "sensitivity", "restricted");
    assert!(site.proxy.reload(&site.config).await);
    for sql in ["table events", "table app.events", "table app.events_1"] {
        assert_eq!(wire.run(sql).await.code(), Some("42501"), "{sql}");
    }
}

#[tokio::test]
async fn a_tighter_inventory_holds_from_the_reload_and_no_policy_lifts_a_restriction() {
    let mut site = Site::shop().await;
    site.configure(|config| config.policy("allow_views = ['public.report', 'agent_api.orders']"));
    site.apply();
    site.db.execute(&format!("create view public.report as select count(*) from app.events_1; grant select on public.report to {}", site.reader().user)).await;
    assert_eq!(site.pending(), [""; 0]);
    // As after a restore.
    site.db.execute("do $$ begin execute format('comment on view agent_api.products is %L', obj_description('agent_api.products'::regclass)); end $$").await;
    site.proxy.restart().await;
    let mut wire = site.proxy.wire().await;
    assert_eq!(wire.run("table public.report").await.value(), "1");

    site.set_column("country", "access = 'hidden'");
    site.set_column("title", "access = 'masked', mask = 'redact'");
    site.set_table("app.events", "sensitivity", "restricted");
    assert!(site.proxy.reload(&site.config).await);
    for (sql, reason) in [
        ("table customers", "shows more than"),
        ("table products", "shows more than"),
        ("table public.report", "is restricted"),
    ] {
        assert!(wire.run(sql).await.error().unwrap().message.contains(reason), "{sql}");
    }
    assert_eq!(wire.run("select count(*) from orders").await.value(), "50");
    site.set_table("app.orders", "access", "hidden");
    assert!(site.proxy.reload(&site.config).await);
    assert_eq!(wire.run("table orders").await.code(), Some("42501"));
    site.apply();
    pgleash_harness::eventually("the new view is known", async || {
        wire.run("table products").await.rows() == [["1", "[redacted]"]]
    })
    .await;
}

#[tokio::test]
async fn a_parent_and_its_child_agree_on_what_they_show_of_their_rows() {
    let mut site = Site::with("create table people (name text, town text); create table drivers (car text) inherits (people)").await;
    site.provision(&["inventory"]).ok();
    assert_eq!(
        read(&site).table("public", "drivers").unwrap().access("name"),
        Access::Masked(Mask::Redact)
    );
    site.apply();
    let agreed = site.inventory();
    let hidden =
        agreed.lines().find(|line| line.starts_with("town")).unwrap().replace("open", "hidden");
    for (at, line) in agreed.match_indices(&hidden.replace("hidden", "open")) {
        site.write_inventory(&format!("{}{hidden}{}", &agreed[..at], &agreed[at + line.len()..]));
        assert_fails(&site.provision(&["plan"]), "would show more of their town");
        site.proxy.restart().await;
        for sql in ["table people", "table drivers"] {
            assert_eq!(site.proxy.wire().await.run(sql).await.code(), Some("42501"), "{sql}");
        }
    }
}

#[tokio::test]
async fn a_new_child_table_shows_no_row_through_its_parent() {
    let mut site = Site::with("create table memos as select 'open' as body").await;
    site.provision(&["inventory"]).ok();
    site.apply();
    site.db
        .execute(
            "create table memos_2027 () inherits (memos); insert into memos_2027 values ('part')",
        )
        .await;
    site.proxy.restart().await;
    assert_eq!(site.proxy.wire().await.run("select count(*) from memos").await.value(), "2");

    site.db.execute("create table board (seat int) inherits (memos); insert into board values ('SECRET', 1)").await;
    for _ in ["not listed", "listed as hidden"] {
        site.proxy.restart().await;
        for sql in ["table memos", "table public.memos"] {
            assert!(
                site.proxy
                    .wire()
                    .await
                    .run(sql)
                    .await
                    .error()
                    .unwrap()
                    .message
                    .contains("has rows of public.board")
            );
        }
        assert_fails(&site.provision(&["apply"]), "show both, or hide both");
        assert!(site.proxy.cli(&["doctor"]).stdout.contains("SERIOUS [drift]"));
        site.provision(&["inventory"]).ok();
    }
}

#[tokio::test]
async fn a_bare_name_is_the_table_in_public_and_types_with_parts_start_hidden() {
    let site = Site::with(
        "create extension hstore; create type place as (a text); create schema hr; create table hr.items (id int);
         create table public.items (id int, attrs hstore, home place, logs jsonb[], tags text[])",
    )
    .await;
    site.provision(&["inventory"]).ok();
    let inventory = read(&site);
    let [own, other] = ["public", "hr"].map(|schema| inventory.table(schema, "items").unwrap());
    assert_eq!([&own.view, &other.view].map(|it| it.as_deref().unwrap()), ["items", "hr_items"]);
    assert_eq!(
        ["attrs", "home", "logs", "tags"].map(|it| own.access(it).name()),
        ["hidden", "hidden", "hidden", "open"]
    );
}
