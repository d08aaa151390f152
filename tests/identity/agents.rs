//! `pgleash agent`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use pgleash_harness::{Proxy, Wire, eventually};
use serde_json::{Value, json};

use super::{Credential, ENDLESS, shop, sleepers};

fn listed(proxy: &Proxy, name: &str) -> Value {
    serde_json::from_str::<Value>(&proxy.cli(&["agent", "list", name, "--json"]).ok()).unwrap()["agents"][0].take()
}

#[tokio::test]
async fn a_minted_credential_works_at_once_and_its_label_reaches_the_audit() {
    let shop =
        shop(|config| config.policy("max_connections = 2").set("console", "admin_users = ['bot']"))
            .await;
    let proxy = &shop.proxy;
    let run =
        Credential::from_cli(proxy, &["mint", "bot", "--ttl", "15m", "--label", "ticket 4711"]);
    assert_eq!(
        Vec::from_iter(run.0.as_object().unwrap().keys()),
        ["expires_at", "password", "token", "user"]
    );
    let left = run
        .field("expires_at")
        .parse::<jiff::Timestamp>()
        .unwrap()
        .duration_since(jiff::Timestamp::now());
    assert!((13..15).contains(&left.as_mins()));

    run.http(proxy).ok("query", json!({"sql": "select 41"})).await;
    assert_eq!(run.endpoint(proxy).psql(&["select 41"]).ok(), "41\n");
    for line in proxy.audit_of("select 41") {
        assert_eq!(
            [&line["agent"], &line["label"], &line["credential"]],
            ["bot", "ticket 4711", run.field("user")]
        );
    }
    let found = proxy.cli(&["audit", "search", "--label", "ticket 4711", "--outcome", "ok"]).ok();
    assert!(found.lines().count() == 4 && found.contains("| agent mint bot"), "{found}");
    proxy.cli(&["audit", "verify"]).ok();
    assert_eq!(listed(proxy, "bot")["credentials"][0]["label"], "ticket 4711");

    let refusal = async |endpoint| Wire::login(&endpoint, &[]).await.err().unwrap().code;
    assert_eq!(
        refusal(run.endpoint(proxy).as_user(run.field("user"), run.field("token"))).await,
        "28P01"
    );
    assert_eq!(refusal(run.endpoint(proxy).as_user("bot", run.field("password"))).await, "28P01");
    assert_eq!(refusal(run.endpoint(proxy).in_database("pgbouncer")).await, "42501");
    // All of an agent's runs share its limits.
    let mut open = Vec::new();
    eventually("psql has left", async || {
        open.extend(Wire::login(&proxy.endpoint(), &[]).await);
        open.len() == 2
    })
    .await;
    assert_eq!(refusal(run.endpoint(proxy)).await, "53300");

    for file in fs::read_dir(proxy.folder().join("state")).unwrap().map(|it| it.unwrap().path()) {
        let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned() + &proxy.log();
        assert!(
            !text.contains(run.field("password")) && !text.contains(run.field("token")),
            "{file:?}"
        );
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0, "{file:?}");
    }
}

#[tokio::test]
async fn a_credential_ends_with_its_ttl_and_takes_its_query_along() {
    let shop = shop(|config| config).await;
    let run = Credential::from_cli(&shop.proxy, &["mint", "bot", "--ttl", "4s"]);
    let mut wire = run.endpoint(&shop.proxy).wire().await;
    assert_eq!(
        wire.run(ENDLESS).await.error().unwrap().message,
        "pgleash: this credential has expired"
    );
    assert!(jiff::Timestamp::now() >= run.field("expires_at").parse().unwrap());
    eventually("its query has ended", async || sleepers(&shop).await.is_empty()).await;
    assert_eq!(run.works(&shop.proxy).await, [false; 2]);
    assert_eq!(listed(&shop.proxy, "bot")["credentials"], json!([]));
}

#[tokio::test]
async fn a_revocation_ends_all_of_one_agent_and_nothing_else_and_outlasts_a_restart() {
    let mut shop = shop(|config| config).await;
    let run = Credential::from_cli(&shop.proxy, &["mint", "bot"]);
    let (mut idle, mut busy, mut bystander) = (
        shop.wire().await,
        run.endpoint(&shop.proxy).wire().await,
        shop.proxy.other_agent().wire().await,
    );
    idle.run("begin").await.ok();
    busy.query(ENDLESS).send().await;
    bystander.query(ENDLESS).send().await;
    let http = shop.proxy.http();
    let call = tokio::spawn(async move { http.call("query", json!({ "sql": ENDLESS })).await });
    eventually("three sleep", async || sleepers(&shop).await.len() == 3).await;

    shop.proxy.cli(&["agent", "revoke", "bot"]).ok();

    for wire in [&mut idle, &mut busy] {
        assert_eq!(
            wire.replies().await.error().unwrap().message,
            "pgleash: this agent has been revoked"
        );
    }
    assert_eq!(call.await.unwrap().json()["error"]["rule"], "revoked");
    eventually("only the bystander sleeps", async || sleepers(&shop).await.len() == 1).await;
    assert!(sleepers(&shop).await[0].contains("agent=other"));

    for _ in 0..2 {
        assert_eq!(Wire::login(&shop.proxy.endpoint(), &[]).await.err().unwrap().code, "28000");
        assert_eq!(shop.proxy.http().send("GET", "tools", "").await.status, 401);
        assert_eq!(run.works(&shop.proxy).await, [false; 2]);
        assert!(
            shop.proxy
                .cli(&["call", "--agent", "bot", "describe_tables"])
                .stdout
                .contains("has been revoked")
        );
        assert!(shop.proxy.cli(&["agent", "mint", "bot"]).stderr.contains("restore it first"));
        assert_eq!(shop.proxy.other_agent().psql(&["select 1"]).ok(), "1\n");
        shop.proxy.restart().await;
    }
    shop.proxy.cli(&["agent", "restore", "bot"]).ok();
    assert_eq!(shop.proxy.psql(&["select 1"]).ok(), "1\n");
    assert_eq!(run.works(&shop.proxy).await, [false; 2]);
}

#[tokio::test]
async fn a_revocation_stops_an_observed_query_too() {
    let shop = shop(|config| config.policy("mode = 'observe'")).await;
    let mut wire = shop.wire().await;
    wire.query(ENDLESS).send().await;
    eventually("it sleeps", async || sleepers(&shop).await.len() == 1).await;
    shop.proxy.cli(&["agent", "revoke", "bot"]).ok();
    assert_eq!(wire.replies().await.code(), Some("28000"));
    eventually("its query has ended", async || sleepers(&shop).await.is_empty()).await;
}

#[tokio::test]
async fn an_added_agent_has_its_policy_and_one_run_can_be_revoked_alone() {
    let mut shop =
        shop(|config| config.set("policies.narrow", "databases = ['shop']\nmax_rows = 5")).await;
    let added = Credential::from_cli(&shop.proxy, &["add", "helper", "--policy", "narrow"]);
    let runs = [(); 2].map(|()| Credential::from_cli(&shop.proxy, &["mint", "helper"]));
    shop.proxy.restart().await;
    let proxy = &shop.proxy;
    assert_eq!((added.field("user"), &added.0["expires_at"]), ("helper", &Value::Null));
    let mut wires = [
        runs[0].endpoint(proxy).wire().await,
        runs[1].endpoint(proxy).wire().await,
        added.endpoint(proxy).wire().await,
    ];
    proxy.cli(&["agent", "revoke", runs[0].field("user")]).ok();
    assert_eq!(
        wires[0].replies().await.error().unwrap().message,
        "pgleash: this credential has been revoked"
    );
    for wire in &mut wires[1..] {
        assert_eq!(wire.run("table numbers").await.code(), Some("54000"));
    }
    assert!(
        proxy.cli(&["check", "--agent", "helper", "table numbers"]).ok().contains("up to 5 rows")
    );
    let table = proxy.cli(&["agent", "list"]).ok();
    assert_eq!(
        Vec::from_iter(table.lines().nth(2).unwrap().split_whitespace()),
        ["helper", "store", "narrow", "-", "2", "-", "active"]
    );

    for (args, reason) in [
        (&["add", "helper", "--policy", "narrow"][..], "the name helper is taken"),
        (&["add", "bot", "--policy", "narrow"], "the name bot is taken"),
        (&["add", "new"], "name a policy, one of: analyst, narrow"),
        (&["add", "new", "--policy", "narow"], "did you mean narrow?"),
        (&["add", "a b", "--policy", "narrow"], "an agent's name has"),
        (
            &["add", "new", "--policy", "narrow", "--tenant", "acme"],
            "a tenant would restrict nothing",
        ),
        (&["mint", "nobody"], "there is no agent \"nobody\""),
        (&["mint", "bot", "--ttl", "15"], "such as 15m"),
        (&["mint", "bot", "--label", "two\nlines"], "one line"),
        (&["revoke", "helpr"], "there is no agent"),
    ] {
        let run = proxy.cli(&[&["agent"], args].concat());
        assert!(run.code == Some(1) && run.stderr.contains(reason), "{args:?}: {run:?}");
    }

    proxy.cli(&["agent", "revoke", "helper"]).ok();
    let again = Credential::from_cli(proxy, &["add", "helper", "--policy", "analyst"]);
    assert_eq!(
        [again.works(proxy).await, added.works(proxy).await, runs[1].works(proxy).await],
        [[true; 2], [false; 2], [false; 2]]
    );
    // The config's agent of that name is another, whose rights the stored one must not get.
    let config = fs::read_to_string(proxy.folder().join("pgleash.toml")).unwrap();
    assert!(proxy.reload(config + "[agents.helper]\npolicy = 'analyst'\npassword = 'x'\n").await);
    assert_eq!(again.works(proxy).await, [false; 2]);
}

#[tokio::test]
async fn many_processes_can_mint_at_once_from_a_store_that_does_not_exist_yet() {
    let mut shop = shop(|config| config).await;
    shop.proxy.kill();
    fs::remove_dir_all(shop.proxy.folder().join("state")).unwrap();
    let mint = || Credential::from_cli(&shop.proxy, &["mint", "bot"]);
    let runs = std::thread::scope(|scope| {
        [(); 12].map(|()| scope.spawn(mint)).map(|it| it.join().unwrap())
    });
    shop.proxy.restart().await;
    for run in runs {
        assert_eq!(run.works(&shop.proxy).await, [true; 2]);
    }
    assert_eq!(shop.proxy.cli(&["audit", "search", "agent mint"]).ok().lines().count(), 12);
}

#[tokio::test]
async fn a_store_of_format_1_opens_whole_and_one_that_cannot_be_read_lets_nobody_in() {
    let mut shop = shop(|config| config.policy("budget = { window = '300d', rows = 100 }")).await;
    shop.proxy.kill();
    let state = shop.proxy.folder().join("state");
    let replace = |fill: &dyn Fn(&std::path::Path)| {
        fs::remove_dir_all(&state).unwrap();
        fs::create_dir(&state).unwrap();
        fill(&state.join("state.db"));
    };
    replace(&|path| {
        rusqlite::Connection::open(path)
            .unwrap()
            .execute_batch(include_str!("store-1.sql"))
            .unwrap()
    });
    shop.proxy.restart().await;
    let kept = Credential(
        json!({"user": "kept", "password": "kept-password", "token": "pgleash_kept-token-0123456789"}),
    );
    assert_eq!(kept.works(&shop.proxy).await, [true; 2]);
    assert_eq!(
        kept.http(&shop.proxy).ok("query", json!({"sql": "table numbers"})).await["row_count"],
        3
    );
    assert_eq!(Wire::login(&shop.proxy.other_agent(), &[]).await.err().unwrap().code, "28000");

    shop.proxy.kill();
    replace(&|path| {
        rusqlite::Connection::open(path).unwrap().execute_batch("pragma user_version = 99").unwrap()
    });
    assert!(shop.proxy.cli(&["serve"]).stderr.contains("from a later version of pgleash"));
    replace(&|path| {
        fs::write(path, "not a database, though long enough to be taken for one".repeat(100))
            .unwrap()
    });
    assert!(shop.proxy.cli(&["serve"]).stderr.contains("cannot use the state store"));
}

#[tokio::test]
async fn a_credential_that_is_replaced_between_two_looks_at_the_store_ends() {
    let shop = shop(|config| config).await;
    let proxy = &shop.proxy;
    let mut wire = Credential::from_cli(proxy, &["add", "helper"]).endpoint(proxy).wire().await;
    let signal = |signal| {
        rustix::process::kill_process(
            rustix::process::Pid::from_raw(proxy.pid() as i32).unwrap(),
            signal,
        )
        .unwrap()
    };
    signal(rustix::process::Signal::STOP);
    proxy.cli(&["agent", "revoke", "helper"]).ok();
    let successor = Credential::from_cli(proxy, &["add", "helper"]);
    signal(rustix::process::Signal::CONT);
    assert_eq!(wire.replies().await.code(), Some("28000"));
    assert_eq!(successor.works(proxy).await, [true; 2]);
}

#[tokio::test]
async fn revocations_outlast_a_store_that_is_set_back_or_lost() {
    let mut shop = shop(|config| config).await;
    let (proxy, store) = (&shop.proxy, shop.proxy.folder().join("state/state.db"));
    let run = Credential::from_cli(proxy, &["mint", "bot"]);
    proxy.cli(&["agent", "revoke", run.field("user")]).ok();
    proxy.cli(&["agent", "revoke", "other"]).ok();
    let later = Credential::from_cli(proxy, &["add", "later"]);
    assert_eq!(later.works(proxy).await, [true; 2]);

    let backup = "begin; delete from agents; delete from credentials where user = 'later';
        update credentials set revoked_at = null, revision = 1; update revision set latest = 1; commit";
    rusqlite::Connection::open(&store).unwrap().execute_batch(backup).unwrap();
    assert_eq!([later.works(proxy).await, run.works(proxy).await], [[false; 2]; 2]);
    assert!(listed(proxy, "other")["revoked_at"].is_string());

    ["db", "db-wal", "db-shm"]
        .iter()
        .for_each(|ending| fs::remove_file(store.with_extension(ending)).unwrap());
    eventually("the loss is logged", async || proxy.log().contains("cannot use the state store"))
        .await;
    eventually("a new store has the revocation", async || {
        listed(proxy, "other")["revoked_at"].is_string()
    })
    .await;
    shop.proxy.restart().await;
    assert_eq!(Wire::login(&shop.proxy.other_agent(), &[]).await.err().unwrap().code, "28000");
}

#[tokio::test]
async fn a_backup_does_not_bring_back_a_credential_that_has_been_replaced() {
    let mut shop = shop(|config| config).await;
    let old = Credential::from_cli(&shop.proxy, &["add", "rotated"]);
    let store = rusqlite::Connection::open(shop.proxy.folder().join("state/state.db")).unwrap();
    store.execute_batch("create temp table backup as select * from credentials").unwrap();
    shop.proxy.cli(&["agent", "revoke", "rotated"]).ok();
    let new = Credential::from_cli(&shop.proxy, &["add", "rotated"]);
    shop.proxy.restart().await;
    assert_eq!(new.works(&shop.proxy).await, [true; 2]);
    store.execute_batch("begin; replace into credentials select * from backup; update revision set latest = (select max(revision) from backup); commit").unwrap();
    assert_eq!(old.works(&shop.proxy).await, [false; 2]);
}
