//! What `plan` and `apply` make, and what they leave alone.

use std::fs;

use pgleash_harness::{Postgres, Proxy, Run};

use super::{Site, assert_fails};
use crate::PGLEASH;

/// Everything about the database's own objects that a run could change, less grants to agents.
const OTHERS: &str = "
    select md5(concat(
        (select array_agg((oid, relname, relowner, relrowsecurity, reloptions) order by oid) from pg_class where relnamespace = 'app'::regnamespace),
        (select array_agg((c.oid, a) order by c.oid, a::text) from pg_class c, aclexplode(coalesce(relacl, acldefault('r', relowner))) a
         where relnamespace = 'app'::regnamespace),
        (select array_agg(a order by a::text) from pg_database, aclexplode(coalesce(datacl, acldefault('d', datdba))) a
         where datname = current_database() and pg_get_userbyid(grantee) !~ '_reader$')))";

#[tokio::test]
async fn a_plan_changes_nothing_and_applying_it_twice_is_applying_it_once() {
    let site = Site::shop().await;
    let before = site.ask(OTHERS).await;
    let plan = site.provision(&["plan"]).ok();
    assert!(
        plan.contains("-- + view agent_api.customers, of app.customers\nCREATE VIEW"),
        "{plan}"
    );
    assert!(plan.contains("<SCRAM verifier>") && !plan.contains("reader-secret"));
    assert!(site.reader().try_client().await.is_err() && !site.path("secrets").exists());

    site.apply();
    assert_eq!((site.pending(), site.ask(OTHERS).await), (vec![], before));
    let state = "select concat(key, (select sum(xmin::text::int8) from pg_class)) from agent_api_key.hash_key";
    let first = site.ask(state).await;
    assert!(site.apply().contains("shop is up to date"));
    assert_eq!(site.ask(state).await, first);

    let views = "select string_agg(concat(relname, reloptions, rolcanlogin, rolbypassrls), ' ' order by relname)
        from pg_class join pg_roles r on r.oid = relowner where relnamespace = 'agent_api'::regnamespace";
    let invoker =
        if site.db.server_version().await >= 150_000 { "{security_invoker=true}" } else { "" };
    assert_eq!(
        site.ask(views).await,
        format!("customersff events{invoker}ff ordersff products{invoker}ff")
    );
}

#[tokio::test]
async fn the_role_has_its_limits_and_no_other_right() {
    let site = Site::shop().await;
    let app = site.db.role("app", "").await;
    assert!(site.apply().contains("Through PUBLIC, agents' roles have TEMPORARY on the database"));
    site.provision(&["apply", "--revoke-public"]).ok();
    app.wire().await.run("create temp table scratch ()").await.ok();

    let mut wire = site.reader().wire().await;
    let settings = "select concat_ws(' ', current_setting('search_path'), current_setting('statement_timeout'),
        current_setting('idle_in_transaction_session_timeout'), current_setting('transaction_read_only'),
        (select rolconnlimit from pg_roles where rolname = current_user))";
    assert_eq!(wire.run(settings).await.value(), "agent_api 30s 75s on 50");
    let sequence = site.ask("select 'app.orders_id_seq'::regclass::oid").await;
    let mut direct = site.direct().await;
    for sql in [
        "create temp table scratch ()",
        "create schema mine",
        "create table agent_api.mine ()",
        "insert into products values (2, 'x')",
        "delete from events",
        &format!("select nextval({sequence})"),
        &format!("select setval({sequence}, 1)"),
        &format!("set role pgleash_agent_api_{}", site.db.name),
    ] {
        assert_eq!(direct.run(sql).await.code(), Some("42501"), "{sql}");
    }
}

#[tokio::test]
async fn each_policy_and_agent_can_have_a_role_that_sees_only_its_own_views() {
    let mut site = Site::shop().await;
    let login = |name: &str| {
        format!(
            "login = {{ user = '{}_{name}', password = {{ file = 'secrets/{name}' }} }}",
            site.db.name
        )
    };
    let (of_policy, of_agent) = (login("policy"), login("agent"));
    site.configure(|config| {
        config
            .policy(&format!("{of_policy}\ndeny_tables = ['app.customers', 'agent_api.events']"))
            .set("policies.wide", "databases = ['shop']\ntimeout = '1m'")
            .set("agents.other", &format!("policy = 'wide'\n{of_agent}"))
    });
    site.apply();
    let granted = async |site: &Site, name: &str| {
        let role = format!("{}_{name}", site.db.name);
        let sql = format!(
            "select concat(string_agg(relname, ' ' order by relname)) from pg_class where relnamespace = 'agent_api'::regnamespace and has_table_privilege('{role}', oid, 'select')"
        );
        site.ask(&sql).await
    };
    assert_eq!(granted(&site, "policy").await, "orders products");
    assert_eq!(granted(&site, "agent").await, "customers events orders products");
    assert_eq!(granted(&site, "reader").await, "");
    site.proxy.restart().await;
    let who = "select current_user || count(*) from orders";
    assert_eq!(
        site.proxy.wire().await.run(who).await.value(),
        format!("{}_policy50", site.db.name)
    );
    assert_eq!(
        site.proxy.other_agent().wire().await.run(who).await.value(),
        format!("{}_agent50", site.db.name)
    );
    assert_eq!(site.proxy.cli(&["doctor"]).code, Some(site.expected_verdict().await));

    let successor = of_agent.replace("_agent", "_next");
    site.configure(|config| config.set("agents.other", &successor));
    site.apply();
    assert_eq!(granted(&site, "agent").await, "");

    fs::remove_file(site.path("secrets/policy")).unwrap();
    assert_fails(&site.provision(&["apply"]), "replace that with --reset-passwords");
    site.provision(&["apply", "--reset-passwords"]).ok();
}

#[tokio::test]
async fn a_change_to_the_inventory_or_by_hand_is_a_small_diff() {
    let site = Site::shop().await;
    site.apply();
    let analyst = site.db.role("analyst", "").await;
    site.db
        .execute(&format!(
            "grant usage on schema agent_api to {0}; grant select on agent_api.customers to {0}",
            analyst.user
        ))
        .await;
    site.set_column("country", "access = 'hidden'");
    site.set_column("title", "access = 'masked', mask = 'partial', keep_first = 1");
    site.set_table("app.events", "access", "hidden");
    let applied = site.apply();
    assert!(applied.starts_with("- view agent_api.events\n~ view agent_api.customers: -country\n~ view agent_api.products: ~title (partial)\n"), "{applied}");
    let mut direct = site.direct().await;
    assert_eq!(direct.run("select title from products").await.value(), "k***");
    assert_eq!(
        direct
            .run("select count(*) from pg_stats where attname in ('title', 'kind', 'country')")
            .await
            .value(),
        "0"
    );
    assert_eq!(
        analyst.wire().await.run("select count(*) from agent_api.customers").await.value(),
        "2000"
    );

    let reader = site.reader().user;
    for tampering in [
        "create or replace view agent_api.products as select id, title from app.products"
            .to_owned(),
        "alter table app.products rename to old; create table app.products as table app.old"
            .to_owned(),
        "alter view agent_api.orders owner to current_user".to_owned(),
        "comment on column agent_api.orders.total is 'in cents'".to_owned(),
        format!("grant select (email), update on app.customers to {reader}"),
        format!(
            "grant all on agent_api.orders, agent_api_key.hash_key, app.orders_id_seq to {reader}"
        ),
        "grant select on agent_api_key.hash_key to public".to_owned(),
        format!("revoke select on agent_api.orders from {reader}"),
        format!("alter default privileges grant select on tables to {reader}"),
        format!("alter role {reader} connection limit -1"),
        format!("alter role {reader} in database {} reset all", site.db.name),
    ] {
        site.db.execute(&tampering).await;
        let pending = site.pending();
        assert!((1..10).contains(&pending.len()), "{tampering}: {pending:#?}");
        site.apply();
        assert_eq!(site.pending(), [""; 0], "{tampering}");
    }
    assert_eq!(direct.run("select title from products").await.value(), "k***");
}

#[tokio::test]
async fn what_pgleash_did_not_make_is_never_touched() {
    let site = Site::shop().await;
    let is_untouched = async |reason: &str| {
        assert_fails(&site.provision(&["apply"]), reason);
        assert_eq!(site.ask("select count(*) from pg_class where relname = 'hash_key'").await, "0");
    };
    site.db.execute(&format!("create role {}", site.reader().user)).await;
    is_untouched(&format!("the role {} exists, and pgleash did not make it", site.reader().user))
        .await;
    site.db.execute(&format!("drop role {}; create schema agent_api", site.reader().user)).await;
    is_untouched("the schema agent_api exists, and pgleash did not make it").await;
    site.db.execute("drop schema agent_api").await;

    // Half-way through, a grant is not the administrator's to make.
    site.db.execute_as_admin("alter table app.products owner to current_user; grant select on app.products to public").await;
    is_untouched("so nothing was changed").await;
    assert!(site.reader().try_client().await.is_err());
    site.db
        .execute_as_admin(&format!(
            "revoke all on app.products from public; alter table app.products owner to {}",
            site.db.owner.user
        ))
        .await;

    site.apply();
    site.db.execute("create view agent_api.mine as select id, title from agent_api.products; create view agent_api.mailing as select 1").await;
    assert_eq!(site.pending(), [""; 0]);
    site.set_column("title", "access = 'hidden'");
    assert_fails(
        &site.provision(&["apply"]),
        "view agent_api.mine depends on view agent_api.products",
    );
    site.set_column("title", "access = 'open'");
    site.set_table("app.mailing", "access", "masked");
    assert_fails(&site.provision(&["apply"]), "the relation agent_api.mailing exists");
    assert_eq!(site.ask("select title from agent_api.mine").await, "kettle");
}

#[tokio::test]
async fn rights_that_come_from_elsewhere_leak_nothing_unannounced() {
    let site = Site::shop().await;
    let anonymous = site.db.role("anonymous", "").await;
    site.db
        .execute(&format!("alter default privileges grant all on tables to public, {}; alter default privileges grant usage on schemas to public", anonymous.user))
        .await;
    site.apply();
    for sql in ["table agent_api.customers", "table agent_api_key.hash_key"] {
        assert_eq!(anonymous.wire().await.run(sql).await.code(), Some("42501"), "{sql}");
    }
    site.db.execute("grant select (salary) on app.customers to public").await;
    assert_fails(
        &site.provision(&["apply"]),
        "through PUBLIC, may read what the inventory withholds, by connecting directly: app.customers.salary",
    );
}

#[tokio::test]
async fn an_extension_type_keeps_its_operators() {
    let site = Site::with("create schema ext; create extension citext schema ext; create table public.tags (tag ext.citext, login ext.citext)").await;
    site.db.execute("insert into tags values ('Red', 'Ann'), ('RED', 'ANN')").await;
    site.provision(&["inventory"]).ok();
    site.apply();
    let answer = site
        .direct()
        .await
        .run("select count(*), count(distinct login) from tags where tag = 'red'")
        .await;
    assert_eq!(answer.ok().rows(), [["2", "1"]]);
}

#[tokio::test]
async fn the_roles_of_init_are_narrowed_down() {
    let db = Postgres::shared().database().await;
    db.execute(include_str!("schema.sql")).await;
    let mut proxy = Proxy::new(PGLEASH, "");
    let config = proxy.folder().join("pgleash.toml");
    fs::remove_file(&config).unwrap();
    let run = |proxy: &Proxy, args: &[&str]| {
        Run::of(proxy.command(args).env("PGLEASH_ADMIN_DSN", db.admin.dsn()))
    };
    run(&proxy, &["init"]).ok();
    let told = proxy.cli(&["provision", "inventory"]).ok();
    let line = told.lines().find(|line| line.contains("inventory = ")).unwrap();
    let text = fs::read_to_string(&config)
        .unwrap()
        .replace("watchdog = ", &format!("{line}\nwatchdog = "));
    fs::write(
        &config,
        text.replace(":6432", ":0").replace(":47852", ":0") + "[log]\nformat = 'json'\n",
    )
    .unwrap();
    run(&proxy, &["provision", "apply"]).ok();
    assert_fails(&run(&proxy, &["init"]), "`pgleash provision apply`");

    db.execute("create table app.later as select 1").await;
    let readable = format!(
        "select string_agg(relname, ' ' order by relname) from pg_class
         where oid >= 16384 and relkind in ('r', 'v', 'p') and has_table_privilege('pgleash_reader_{}', oid, 'select')",
        db.name
    );
    assert_eq!(db.execute(&readable).await.value(), "customers events orders products");
    proxy.restart().await;
    let password =
        fs::read_to_string(proxy.folder().join("pgleash.secrets/agent.password")).unwrap();
    let agent = proxy.endpoint().as_user("agent", password.trim()).in_database(&db.name);
    assert_eq!(agent.psql(&["select phone from customers where id = 12"]).ok(), "***0012\n");
}

#[tokio::test]
async fn two_entries_for_one_database_leave_each_others_roles_alone() {
    let mut site = Site::shop().await;
    let second = site.reader().as_user(&format!("{}_second", site.db.name), "second-secret");
    site.configure(|config| {
        config
            .set(
                "databases.twin",
                &format!("primary = '{}'\ninventory = '{}'", second.dsn(), super::INVENTORY),
            )
            .policy("databases = ['shop', 'twin']")
    });
    for database in ["shop", "twin"] {
        site.provision(&["apply", "--database", database]).ok();
    }
    assert!(site.provision(&["plan", "--database", "shop"]).ok().contains("is up to date"));
    for role in [site.reader(), second] {
        assert_eq!(role.wire().await.run("select title from products").await.value(), "kettle");
    }
}

#[tokio::test]
async fn a_view_that_leads_around_row_security_is_not_granted() {
    let site = Site::with("create table tickets as select 1 as id; alter table tickets enable row level security; create view every as table tickets").await;
    site.provision(&["inventory"]).ok();
    site.set_table("public.every", "access", "open");
    assert_fails(
        &site.provision(&["apply"]),
        "may read public.tickets without its row-level security",
    );
    assert!(site.reader().try_client().await.is_err());
}
