//! A database and a role for each tenant.

use std::fs;

use pgleash_harness::{Config, Endpoint, Postgres, Proxy, Run, Wire, eventually};
use serde_json::{Value, json};

use super::{INVENTORY, assert_fails};
use crate::PGLEASH;

const TENANTS: [&str; 4] = ["acme", "broken", "globex", "initech"];

struct Fleet {
    /// Owns every tenant's database, and is no superuser.
    owner: Endpoint,
    prefix: String,
    proxy: Proxy,
}

impl Fleet {
    /// `broken` lacks a column that the others have.
    async fn new() -> Self {
        let db = Postgres::shared().database().await;
        db.execute_as_admin(&format!("alter role {} createrole createdb", db.owner.user)).await;
        let prefix = format!("{}_crm_", db.name);
        let tenants = format!(
            "tenants = {{ database = '{prefix}{{tenant}}', user = '{prefix}{{tenant}}', key.file = 'tenants.key', idle = '300ms' }}"
        );
        let config = Config::new(&db.owner)
            .database(&format!(
                "primary = 'postgres://{}'\ninventory = '{INVENTORY}'\n{tenants}",
                db.owner.address
            ))
            .agent("tenant = 'acme'");
        let fleet = Self { owner: db.owner, prefix, proxy: Proxy::new(PGLEASH, config) };
        for tenant in TENANTS {
            fleet
                .owner
                .wire()
                .await
                .run(&format!("create database {}{tenant}", fleet.prefix))
                .await
                .ok();
            let email = if tenant == "broken" { "" } else { ", 'ann@example.com' as email" };
            fleet
                .execute(
                    tenant,
                    &format!("create table deals as select '{tenant}' as deal {email}"),
                )
                .await;
        }
        fleet.run(&["provision", "inventory"]).ok();
        fleet
    }

    async fn execute(&self, tenant: &str, sql: &str) {
        self.owner
            .in_database(&format!("{}{tenant}", self.prefix))
            .wire()
            .await
            .run(sql)
            .await
            .ok();
    }

    fn run(&self, args: &[&str]) -> Run {
        Run::of(self.proxy.command(args).env("PGLEASH_ADMIN_DSN", self.owner.dsn()))
    }

    fn credential(&self, args: &[&str]) -> (Endpoint, String) {
        let issued: Value =
            serde_json::from_str(&self.run(&[&["agent", "--json"], args].concat()).ok()).unwrap();
        let field = |name: &str| issued[name].as_str().unwrap().to_owned();
        (self.proxy.endpoint().as_user(&field("user"), &field("password")), field("token"))
    }

    async fn connections(&self) -> usize {
        let sql = format!("select from pg_stat_activity where datname like '{}%'", self.prefix);
        Postgres::shared().superuser().wire().await.run(&sql).await.ok().row_count()
    }
}

#[tokio::test]
async fn one_command_serves_all_tenants_and_one_failure_stops_no_other() {
    let fleet = Fleet::new().await;
    let plan = fleet.run(&["provision", "plan"]);
    assert!(
        plan.stdout.contains("CREATE VIEW")
            && plan.stdout.contains("4 tenants: 3 to change, 0 up to date, 1 failed."),
        "{plan:?}"
    );
    assert!(!fleet.proxy.folder().join("tenants.key").exists());

    let run = fleet.run(&["provision", "apply"]);
    assert_fails(
        &run,
        "shop/broken: FAILED: the inventory does not fit the database:\n  public.deals.email does not exist",
    );
    assert!(
        run.stderr.contains("[4/4] ")
            && run.stdout.contains("4 tenants: 3 changed, 0 up to date, 1 failed."),
        "{run:?}"
    );
    fleet.execute("broken", "alter table deals add email text").await;
    assert!(
        fleet
            .run(&["provision", "apply"])
            .ok()
            .contains("4 tenants: 1 changed, 3 up to date, 0 failed.")
    );

    // A copy brings along the grants of the tenant that it was made from.
    let copy = format!("create database {0}umbrella template {0}acme", fleet.prefix);
    eventually("acme is copied", async || {
        fleet.owner.wire().await.run(&copy).await.error().is_none()
    })
    .await;
    assert!(fleet.run(&["provision", "apply"]).ok().contains("5 tenants: 1 changed, 4 up to date"));
    let readers = "select string_agg(distinct pg_get_userbyid(grantee), ' ') from pg_class, aclexplode(relacl)
        where oid = 'agent_api.deals'::regclass and grantee <> relowner";
    let mut umbrella = fleet.owner.in_database(&format!("{}umbrella", fleet.prefix)).wire().await;
    assert_eq!(umbrella.run(readers).await.value(), format!("{}umbrella", fleet.prefix));

    let admits_acme = format!(
        "select has_database_privilege('{}acme', current_database(), 'connect')",
        fleet.prefix
    );
    assert!(
        fleet.run(&["doctor", "--tenant", "umbrella"]).stdout.contains("every other tenant's role")
    );
    fleet.run(&["provision", "apply", "--revoke-public"]).ok();
    assert_eq!(umbrella.run(&admits_acme).await.value(), "f");

    fs::remove_file(fleet.proxy.folder().join("tenants.key")).unwrap();
    assert!(
        fleet
            .run(&["provision", "apply", "--tenant", "acme", "--reset-passwords"])
            .stderr
            .contains("and no --tenant")
    );
    fleet.run(&["provision", "apply", "--reset-passwords"]).ok();

    let path = fleet.proxy.folder().join(INVENTORY);
    fs::write(
        &path,
        fs::read_to_string(&path).unwrap().replace("mask = \"hash\"", "mask = \"redact\""),
    )
    .unwrap();
    fleet.run(&["provision", "apply", "--tenant", "globex"]).ok();
    let report: Value = serde_json::from_str(&fleet.run(&["doctor", "--json"]).stdout).unwrap();
    let has_drifted =
        |it: &&Value| it["findings"].as_array().unwrap().iter().any(|it| it["check"] == "drift");
    let drifted: Vec<_> = report["databases"]
        .as_array()
        .unwrap()
        .iter()
        .filter(has_drifted)
        .map(|it| &it["database"])
        .collect();
    assert_eq!(drifted, ["shop/acme", "shop/broken", "shop/initech", "shop/umbrella"]);
}

#[tokio::test]
async fn each_credential_leads_to_its_own_database_and_idle_tenants_hold_no_connection() {
    let mut fleet = Fleet::new().await;
    fleet.run(&["provision", "apply"]);
    fleet.proxy.restart().await;
    eventually("provisioning has left", async || fleet.connections().await == 0).await;

    let (globex, token) = fleet.credential(&["add", "globex-bot", "--tenant", "globex"]);
    let (initech, _) = fleet.credential(&["mint", "other", "--tenant", "initech"]);
    let mut clients = [
        ("acme", fleet.proxy.wire().await),
        ("globex", globex.wire().await),
        ("initech", initech.wire().await),
    ];
    // The second round finds each tenant at rest, under a client that has stayed.
    for _ in 0..2 {
        for (tenant, wire) in &mut clients {
            assert_eq!(
                wire.run("select current_user || ' ' || deal from deals").await.value(),
                format!("{}{tenant} {tenant}", fleet.prefix)
            );
        }
        let answer = fleet
            .proxy
            .http()
            .with_token(&token)
            .ok("read_rows", json!({"from": "deals", "columns": ["deal"]}))
            .await;
        assert_eq!(answer["rows"], json!([["globex"]]));
        eventually("idle tenants hold no connection", async || fleet.connections().await == 0)
            .await;
    }

    let metrics = fleet.proxy.get("/metrics").await.1;
    assert!(
        metrics.contains(r#"{database="shop",door="wire",outcome="ok",rule=""} 6"#),
        "{metrics}"
    );
    assert!(TENANTS.iter().all(|tenant| !metrics.contains(tenant)), "{metrics}");

    for database in ["shop/globex", &format!("{}globex", fleet.prefix)] {
        assert_eq!(
            Wire::login(&fleet.proxy.endpoint().in_database(database), &[])
                .await
                .err()
                .unwrap()
                .code,
            "42501"
        );
    }
    assert_eq!(
        fleet
            .proxy
            .http()
            .in_database("shop%2Fglobex")
            .call("query", json!({"sql": "table deals"}))
            .await
            .status,
        403
    );
    assert_eq!(Wire::login(&fleet.proxy.other_agent(), &[]).await.err().unwrap().code, "42501");
    assert_fails(
        &fleet.run(&["agent", "mint", "other", "--tenant", "acme dbname=x"]),
        "is named by letters",
    );
    assert!(
        Wire::login(&fleet.credential(&["mint", "other", "--tenant", "nobody"]).0, &[])
            .await
            .is_err()
    );
    assert_eq!(fleet.proxy.get("/readyz").await.0, 200);
    let called = fleet
        .run(&["call", "--agent", "globex-bot", "query", r#"{"sql": "select deal from deals"}"#])
        .ok();
    assert!(called.contains(r#"[["globex"]]"#), "{called}");
    let replayed = fleet.run(&["audit", "replay"]).ok();
    assert!(!replayed.contains("not known"), "{replayed}");
}
