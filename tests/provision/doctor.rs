//! `pgleash doctor` finds each fault, and its SQL mends it.

use pgleash_harness::{Config, Proxy, eventually};
use serde_json::Value;

use super::Site;
use crate::PGLEASH;

/// Its exit code and its findings.
fn examine(proxy: &Proxy, args: &[&str]) -> (i32, Vec<Value>) {
    let run = proxy.cli(&[&["doctor", "--json"], args].concat());
    let report: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:?}"));
    (
        run.code.unwrap(),
        report["databases"][0]["findings"].as_array().unwrap_or_else(|| panic!("{report}")).clone(),
    )
}

fn fixes<'a>(findings: impl IntoIterator<Item = &'a Value>) -> String {
    let all = findings.into_iter().flat_map(|finding| finding["fix"].as_array().unwrap());
    all.map(|sql| format!("{};", sql.as_str().unwrap())).collect()
}

#[tokio::test]
async fn each_fault_of_a_set_up_by_hand_is_found_and_mended() {
    let site = Site::with(include_str!("schema.sql")).await;
    let (db, role) = (&site.db, site.db.role("hand", "noinherit").await);
    let (group, watchdog) = (db.role("group", "").await.user, db.role("dog", "").await);
    let fill = |text: &str| {
        let text = text
            .replace("CREATEROLE", "CREATE_R")
            .replace("ROLE", &role.user)
            .replace("CREATE_R", "CREATEROLE");
        text.replace("GROUP", &group)
            .replace("WATCHDOG", &watchdog.user)
            .replace("DATABASE", &db.name)
    };
    db.execute_as_admin(&fill(
        "create table app.guarded (a int) partition by list (a); create table app.guarded_1 partition of app.guarded default;
         alter table app.guarded enable row level security;
         grant usage on schema app to ROLE; grant select on app.orders, app.guarded to ROLE; grant ROLE to WATCHDOG",
    ))
    .await;
    let config = Config::new(&role)
        .database(&format!(
            "watchdog = {{ user = '{}', password = '{}' }}",
            watchdog.user, watchdog.password
        ))
        .policy("deny_tables = ['api_keys']\nallow_functions = ['app.vetted']");
    let proxy = Proxy::new(PGLEASH, config);
    db.execute_as_admin(&fixes(&examine(&proxy, &[]).1)).await;
    assert_eq!(examine(&proxy, &["--strict"]), (0, vec![]));

    let has_maintain = db.server_version().await >= 170_000;
    let is_possible =
        |line: &&str| !line.starts_with('#') && (has_maintain || !line.contains("grant maintain"));
    for line in include_str!("faults.txt").lines().filter(is_possible) {
        let [kind, words, cause] =
            line.split(" | ").map(fill).collect::<Vec<_>>().try_into().unwrap();
        db.execute_as_admin(&format!(
            "{}; {cause}",
            if cause.contains(&group) { fill("grant GROUP to ROLE") } else { String::new() }
        ))
        .await;
        let (code, findings) = examine(&proxy, &[]);
        let found = findings.iter().find(|it| it["message"].as_str().unwrap().contains(&words));
        let found = found.unwrap_or_else(|| panic!("{line}: {findings:#?}"));
        assert_eq!(
            format!("{} {}", found["check"].as_str().unwrap(), found["severity"].as_str().unwrap()),
            kind,
            "{line}"
        );
        assert_eq!(
            code,
            i32::from(findings.iter().any(|it| it["severity"] == "serious")),
            "{line}"
        );
        db.execute_as_admin(&fixes([found])).await;
        assert_eq!(examine(&proxy, &["--strict"]), (0, vec![]), "{line}");
        db.execute_as_admin(&fill("revoke pg_write_all_data from GROUP; revoke all on app.products from GROUP; alter role GROUP nobypassrls")).await;
    }

    db.execute_as_admin(&fill(
        "alter role WATCHDOG nologin; alter role ROLE set statement_timeout = '5s'",
    ))
    .await;
    let (code, findings) = examine(&proxy, &[]);
    assert!(
        code == 1
            && findings.len() == 1
            && findings[0]["message"].to_string().contains("cannot log in at the primary"),
        "{findings:#?}"
    );
    // With no proxy in front, the timeout is all that there is.
    let (_, findings) = examine(&proxy, &["--upstream", &role.dsn()]);
    assert!(
        findings.iter().any(|it| it["message"].to_string().contains("can lift statement_timeout")),
        "{findings:#?}"
    );
    let (code, findings) = examine(&proxy, &["--upstream", &role.dsn(), "--role", "postgres"]);
    assert!(code == 1 && findings.iter().any(|it| it["message"] == "postgres has SUPERUSER"));
    assert_eq!(
        proxy.cli(&["doctor", "--upstream", &role.as_user("nobody", "x").dsn()]).code,
        Some(2)
    );
}

#[tokio::test]
async fn drift_from_the_inventory_is_found_and_serve_logs_it() {
    let mut site = Site::shop().await;
    site.apply();
    site.db.execute_as_admin(&fixes(&examine(&site.proxy, &[]).1)).await;
    assert_eq!(examine(&site.proxy, &["--strict"]), (0, vec![]));

    site.db.execute("alter table app.orders add note text").await;
    let (code, findings) = examine(&site.proxy, &[]);
    assert!(
        code == 0
            && findings[0]["message"].to_string().contains("the inventory lacks app.orders.note"),
        "{findings:#?}"
    );

    site.db
        .execute(&format!(
            "create or replace view agent_api.orders as select id, customer_id, buyer, total from app.orders; grant select on app.mailing to {}",
            site.reader().user
        ))
        .await;
    assert_eq!(
        site.direct().await.run("select buyer from orders where id = 1").await.value(),
        "SECRET1@example.com"
    );
    let (code, findings) = examine(&site.proxy, &[]);
    let serious: Vec<_> = findings.iter().filter(|it| it["severity"] == "serious").collect();
    assert_eq!(
        (code, Vec::from_iter(serious.iter().map(|it| it["check"].as_str().unwrap()))),
        (1, vec!["withheld", "drift"])
    );
    let text = site.proxy.cli(&["doctor"]).stdout;
    assert!(
        text.contains("SERIOUS [drift]")
            && text.contains("[~ view agent_api.orders]")
            && text.ends_with("2 serious, 1 warning\n"),
        "{text}"
    );

    site.proxy.restart().await;
    eventually("the log has both", async || site.proxy.log().matches("doctor: ").count() == 2)
        .await;
    assert!(
        site.proxy.log().contains("app.mailing")
            && !site.proxy.log().contains("the inventory lacks")
    );

    site.db.execute(&fixes([serious[1]])).await;
    assert_eq!((examine(&site.proxy, &[]).0, site.pending()), (0, vec![]));
}

#[tokio::test]
async fn a_table_that_tenants_share_is_found_behind_a_masking_view() {
    let mut site = Site::with("create table public.orders (tenant text, email text)").await;
    site.configure(|config| config.policy("settings = { 'app.tenant' = '{tenant}' }"));
    site.provision(&["inventory"]).ok();
    site.set_column("email", r#"access = "masked", mask = "hash""#);
    site.apply();
    let findings = examine(&site.proxy, &[]).1;
    let found = Vec::from_iter(findings.iter().filter(|it| it["check"] == "tenants"));
    assert!(found.len() == 1 && found[0]["severity"] == "serious", "{findings:#?}");
    assert!(found[0]["message"].to_string().contains("all rows of public.orders,"), "{found:?}");

    let own = format!(
        "create table notes (tenant text); create table memos (tenant text);
        create view all_notes as table notes;
        create view own_memos as select * from memos where tenant = current_setting('app.tenant');
        grant select on all_notes, own_memos to {}",
        site.reader().user
    );
    site.db.execute(&own).await;
    let findings = examine(&site.proxy, &[]).1;
    let found = findings.iter().find(|it| it["check"] == "tenants").unwrap().to_string();
    assert!(found.contains("public.notes") && !found.contains("memos"), "{found}");
}
