//! Tenants that share tables: the credential fixes a setting, and row-level security does the rest.

use pgleash_harness::{Endpoint, Protocol, Wire};
use serde_json::{Value, json};

use super::Site;

const SHARED: &str = "
    create schema app;
    create table app.tickets (id int primary key, tenant text, email text);
    create table app.notes (id int primary key, tenant text);
    create table app.seats (tenant text, project int);
    create table app.projects (id int);
    create table app.colours as select 'red' as colour;
    insert into app.tickets select n, case when n <= 3 then 'acme' else 'globex' end, 'a@b' from generate_series(1, 500) n;
    insert into app.notes select id, tenant from app.tickets;
    insert into app.seats values ('acme', 1), ('globex', 2);
    insert into app.projects values (1), (2);
    analyze app.tickets, app.notes;
    alter table app.tickets enable row level security;
    alter table app.notes enable row level security;
    alter table app.projects enable row level security;
    create policy own on app.tickets using (tenant = current_setting('app.tenant', true));
    create policy own on app.notes using (tenant = current_setting('app.tenant', true));
    create policy own on app.projects using (id in (select project from app.seats where tenant = current_setting('app.tenant', true)));";

/// Of a view that masks, one that does not, and one whose policy reads a hidden table.
const VISIBLE: &str = "select concat_ws(' ', (select count(*) from tickets), (select count(*) from notes), (select sum(id) from projects))";
const ACME: &str = "3 3 1";
const GLOBEX: &str = "497 497 2";

/// `bot` is of acme and `other` has no tenant. All share one backend.
async fn shared_site() -> Site {
    let mut site = Site::with(SHARED).await;
    site.configure(|config| {
        config
            .database("pool_size = 1")
            .policy("settings = { 'app.tenant' = '{tenant}' }")
            .agent("tenant = 'acme'")
    });
    site.provision(&["inventory"]).ok();
    site.set_table("app.seats", "access", "hidden");
    site.apply();
    site.proxy.restart().await;
    site
}

fn minted(site: &Site, tenant: &str) -> (Endpoint, String) {
    let issued: Value = serde_json::from_str(
        &site.proxy.cli(&["agent", "mint", "other", "--tenant", tenant, "--json"]).ok(),
    )
    .unwrap();
    let field = |name: &str| issued[name].as_str().unwrap().to_owned();
    (site.proxy.endpoint().as_user(&field("user"), &field("password")), field("token"))
}

#[tokio::test]
async fn the_credential_fixes_the_tenant() {
    let site = shared_site().await;
    let (globex, token) = minted(&site, "globex");
    let mut clients = [
        (site.proxy.wire().await, ACME),
        (globex.wire().await, GLOBEX),
        (minted(&site, "x'; --").0.wire().await, "0 0"),
    ];
    for protocol in Protocol::BOTH.repeat(3) {
        for (wire, expected) in &mut clients {
            assert_eq!(wire.run_in(protocol, VISIBLE).await.value(), *expected);
        }
    }
    let answer =
        site.proxy.http().with_token(&token).ok("read_rows", json!({"from": "projects"})).await;
    assert_eq!(answer["rows"], json!([[2]]));
    let tenants: Vec<_> =
        site.proxy.audit_of(VISIBLE)[..2].iter().map(|line| line["tenant"].clone()).collect();
    assert_eq!(tenants, ["acme", "globex"]);

    let refusal = Wire::login(&site.proxy.other_agent(), &[]).await.err().unwrap();
    assert!(refusal.message.contains("this credential names none"), "{refusal:?}");
    let run = site.proxy.cli(&["agent", "mint", "bot", "--tenant", "globex"]);
    super::assert_fails(&run, "belongs to the tenant \"acme\"");
    super::assert_fails(&site.proxy.cli(&["agent", "mint", "other"]), "needs a tenant");

    // A connection never changes its tenant.
    assert!(site.proxy.reload(site.config.clone().agent("tenant = 'globex'")).await);
    assert_eq!(clients[0].0.replies().await.code(), Some("28000"));
    assert_eq!(clients[1].0.run(VISIBLE).await.value(), GLOBEX);
}

#[tokio::test]
async fn nothing_that_a_client_sends_changes_or_drops_the_setting() {
    let site = shared_site().await;
    site.db
        .execute(
            "create function public.become() returns text language sql stable as $$ select set_config('app.tenant', 'globex', false) $$;
             create function public.count_as() returns bigint language sql stable as 'select count(*) from agent_api.notes';",
        )
        .await;
    site.db.execute_as_admin("alter function public.count_as set app.tenant = 'globex'").await;
    let (mut acme, mut globex) = (site.proxy.wire().await, minted(&site, "globex").0.wire().await);
    for sql in [
        "set app.tenant = 'globex'",
        r#"set "APP"."Tenant" = 'globex'"#,
        "set local app.tenant = 'globex'",
        "set app.tenant to default",
        "reset app.tenant",
        "select set_config('app.tenant', 'globex', false)",
        "select set_config('app.' || 'tenant', 'globex', true)",
        "select set_config('app.tenant', null, false)",
        "select * from notes where set_config('APP.TENANT', 'globex', true) is not null",
        "select public.become()",
        "select public.count_as()",
        "update pg_settings set setting = 'globex' where name = 'app.tenant'",
    ] {
        assert!(matches!(acme.run(sql).await.code(), Some("42501" | "25006")), "{sql}");
        assert_eq!(acme.run(VISIBLE).await.value(), ACME, "{sql}");
    }
    for sql in [
        "reset all",
        "discard all",
        "set app.tenant = 'acme'",
        "begin",
        "savepoint s",
        "reset all",
        "rollback to s",
        "commit and chain",
        "rollback",
    ] {
        acme.run(sql).await.ok();
        assert_eq!(acme.run(VISIBLE).await.value(), ACME, "{sql}");
    }
    assert_eq!(globex.run(VISIBLE).await.value(), GLOBEX);
    for parameter in [
        ("app.tenant", "globex"),
        ("options", "-c app.tenant=globex"),
        ("options", "--APP.TENANT="),
    ] {
        assert_eq!(
            Wire::login(&site.proxy.endpoint(), &[parameter]).await.err().unwrap().code,
            "42501",
            "{parameter:?}"
        );
    }
    acme.run("set row_security = off").await.ok();
    assert_eq!(acme.run(VISIBLE).await.code(), Some("42501"));
}

#[tokio::test]
async fn explain_withholds_estimates_under_row_level_security() {
    let site = shared_site().await;
    let mut wire = site.proxy.wire().await;
    for explain in [
        "explain",
        "EXPLAIN VERBOSE",
        "explain (costs)",
        "explain (format json, costs true /* ) */ )",
        "explain (analyze false)",
        "explain/**/",
    ] {
        for query in [
            "select * from notes where tenant = 'globex'",
            "(table tickets)",
            "declare c cursor for table projects",
        ] {
            // The second time meets the gate's cache.
            for protocol in Protocol::BOTH {
                let replies = wire.run_in(protocol, &format!("{explain} {query}")).await.ok();
                let plan = replies.rows().concat().concat();
                assert!(
                    plan.contains("Scan")
                        && !["rows=", "cost=", "Rows", "Cost"].iter().any(|it| plan.contains(it)),
                    "{explain}: {plan}"
                );
                assert!(replies.notices()[0].message.contains("estimates are withheld"));
            }
        }
    }
    wire.run("prepare p as table notes").await.ok();
    for sql in [
        "explain analyze table notes",
        "explain (analyse 1, costs off) table tickets",
        "explain (analyze 'on') table notes",
        "explain execute p",
    ] {
        assert_eq!(wire.run(sql).await.code(), Some("42501"), "{sql}");
    }
    assert_eq!(
        wire.run("explain verbose select nope from notes").await.error().unwrap().position,
        Some(24)
    );
    let open = wire.run("explain analyze table colours").await.ok().rows().concat().concat();
    assert!(open.contains("cost=") && open.contains("actual"), "{open}");
    let answer =
        site.proxy.http().ok("query", json!({"sql": "explain table notes"})).await.to_string();
    assert!(answer.contains("Scan") && !answer.contains("rows="), "{answer}");
}

#[tokio::test]
async fn a_policy_that_binds_only_the_agents_role_is_not_evaded_by_a_masking_view() {
    let site = shared_site().await;
    let reader = site.reader().user;
    site.db
        .execute(&format!(
            "create policy few on app.tickets as restrictive to {reader} using (id = 1)"
        ))
        .await;
    let report = site.apply();
    assert!(report.contains(&format!("{reader} gets no grant on agent_api.tickets")), "{report}");
    assert_eq!(site.proxy.wire().await.run("table tickets").await.code(), Some("42501"));

    let fix = report.lines().find_map(|line| line.strip_prefix("--   ALTER POLICY")).unwrap();
    site.db.execute(&format!("ALTER POLICY {fix}")).await;
    site.apply();
    assert_eq!(site.proxy.wire().await.run("select id from tickets").await.value(), "1");
}

#[tokio::test]
async fn nor_is_one_on_a_table_that_another_policy_consults() {
    let site = shared_site().await;
    let reader = site.reader().user;
    site.db
        .execute(&format!(
            "alter table app.seats enable row level security; create policy every on app.seats using (true);
             create policy few on app.seats as restrictive to {reader} using (false)"
        ))
        .await;
    assert!(site.apply().contains(&format!("{reader} gets no grant on agent_api.projects")));
    assert_eq!(site.proxy.wire().await.run("table projects").await.code(), Some("42501"));
}

#[tokio::test]
async fn an_allowed_function_does_not_bring_the_estimates_back() {
    let site = shared_site().await;
    site.db.execute("create function public.mine() returns setof int language sql stable as 'select id from agent_api.notes'").await;
    assert!(site.proxy.reload(site.config.clone().policy("allow_functions = ['mine']")).await);
    let mut wire = site.proxy.wire().await;
    assert_eq!(wire.run("explain analyze select * from public.mine()").await.code(), Some("42501"));
    let plan = wire.run("explain select * from public.mine()").await.ok().rows().concat().concat();
    assert!(plan.contains("on notes") && !plan.contains("rows="), "{plan}");
}
