//! Making the Postgres store, moving into it, and who can read it.

use std::fs;

use futures_util::future::join_all;
use pgleash_harness::{Config, Endpoint, Postgres, Proxy, Run, eventually};
use serde_json::json;

use super::{Fleet, others_refusal};
use crate::PGLEASH;
use crate::identity::budgets::used;
use crate::identity::{Credential, shop};

#[track_caller]
fn assert_fails(run: Run, cause: &str) {
    assert!(run.code == Some(1) && run.stderr.contains(cause), "not {cause:?}: {run:?}");
}

#[tokio::test]
async fn proxies_that_start_together_make_it_once_in_a_schema_that_they_were_given() {
    let db = Postgres::shared().database().await;
    let role = db.role("state", "").await;
    let config = Config::new(&db.owner).state_store(&role);
    let idle = Proxy::new(PGLEASH, &config);
    for command in ["check", "serve"] {
        assert_fails(idle.cli(&[command]), "have the role own the database");
    }
    db.execute_as_admin(&format!("create schema pgleash authorization {}", role.user)).await;
    idle.cli(&["check"]).ok();
    // Its DSN may be wrong, so it must not seem to have worked.
    assert_fails(
        idle.cli(&["agent", "revoke", "bot"]),
        "no proxy of this version has started on it",
    );
    let misplaced = config.clone().agent("state_store = 'host=db'");
    assert_fails(Proxy::new(PGLEASH, misplaced).cli(&["check"]), "above the first [section]");
    let proxies = join_all([(); 4].map(|()| Proxy::start(PGLEASH, &config))).await;
    assert!(proxies.iter().any(|proxy| proxy.log().contains("made a new, empty state store")));
    let credential = Credential::from_cli(&proxies[0], &["add", "helper"]);
    assert_eq!(credential.works(&proxies[3]).await, [true; 2]);
}

#[tokio::test]
async fn only_its_owner_sees_it_and_a_later_format_is_left_alone() {
    let fleet = Fleet::open(|config| config).await;
    Credential::from_cli(&fleet.second, &["add", "helper"]);
    let reader = fleet.store.role("reader", "in role pg_read_all_data").await;
    let open = "select string_agg(relname, ' ' order by relname) from pg_class
        where relnamespace = 'pgleash'::regnamespace and relkind = 'r' and not relrowsecurity";
    assert_eq!(fleet.store.execute(open).await.value(), "format revision");
    assert_eq!(reader.wire().await.run("table pgleash.credentials").await.ok().row_count(), 0);
    // It must not take that for a store without revocations.
    let misled = Proxy::new(PGLEASH, fleet.config.clone().state_store(&reader));
    assert_fails(misled.cli(&["agent", "list"]), "row-level security");
    let rewrite = fleet.store.owner.wire().await.run("delete from pgleash.review_records").await;
    assert_eq!(rewrite.code(), Some("42501"));

    fleet.store.execute("update pgleash.format set number = 99").await;
    assert_fails(fleet.second.cli(&["agent", "list"]), "format 99, from a later version");
    let nowhere = fleet.config.clone().state_store(&fleet.store.owner.in_database("nowhere"));
    assert_fails(Proxy::new(PGLEASH, nowhere).cli(&["check"]), "/nowhere: login failed");
}

#[tokio::test]
async fn a_single_proxys_state_moves_into_it_whole() {
    let mut kept = None;
    let mut shop = shop(|it| kept.insert(it.policy("budget = { rows = 100 }")).clone()).await;
    let helper = Credential::from_cli(&shop.proxy, &["add", "helper"]);
    shop.proxy.cli(&["agent", "revoke", "other"]).ok();
    shop.wire().await.run("select * from numbers limit 30").await.ok();
    assert!(shop.proxy.stop().await.success());
    let before = shop.proxy.cli(&["agent", "list", "--json"]).ok();

    let (store, folder) = (Postgres::shared().database().await, shop.proxy.folder().to_owned());
    let alone = kept.unwrap();
    let config = alone.clone().state_store(&store.owner);
    fs::write(folder.join("pgleash.toml"), config.to_string()).unwrap();
    assert_fails(shop.proxy.cli(&["agent", "list"]), "`pgleash serve` moves it");
    shop.proxy.restart().await;
    let second = Proxy::start(PGLEASH, &config).await;
    assert_eq!(second.cli(&["agent", "list", "--json"]).ok(), before);
    assert_eq!((helper.works(&second).await, used(&second)["rows"].take()), ([true; 2], json!(30)));
    assert_eq!(others_refusal(&second).await.unwrap(), "28000");
    second.cli(&["agent", "revoke", "helper"]).ok();
    eventually("it is revoked", async || helper.works(&shop.proxy).await == [false; 2]).await;

    shop.proxy.kill();
    fs::write(folder.join("pgleash.toml"), alone.to_string()).unwrap();
    assert_fails(shop.proxy.cli(&["serve"]), "put that key back");

    // Two histories are not merged.
    fs::write(folder.join("pgleash.toml"), config.to_string()).unwrap();
    fs::rename(folder.join("state/state.db.moved"), folder.join("state/state.db")).unwrap();
    assert_fails(shop.proxy.cli(&["serve"]), "cannot be moved into it");
}

#[tokio::test]
async fn a_standby_is_refused_alone_and_passed_over_in_a_list() {
    let primary = Postgres::new("");
    let store = primary.database().await;
    let standby = primary.replica("");
    let config = Config::new(&store.owner);
    let alone = Proxy::new(PGLEASH, config.clone().state_store(&store.owner.at(standby.address())));
    assert_fails(alone.cli(&["check"]), "it is a standby");
    let Endpoint { user, password, database, address } = &store.owner;
    let both = format!(
        "state_store = 'postgres://{user}:{password}@{},{address}/{database}'",
        standby.address()
    );
    Proxy::start(PGLEASH, config.set("", &both)).await.cli(&["agent", "revoke", "bot"]).ok();
}
