//! Commands, and a state folder that is missing, another user's or unwritable.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::process::Command;

use pgleash_harness::{Config, Postgres, Proxy, Run};

use super::shop;
use crate::PGLEASH;

#[tokio::test]
async fn a_store_that_is_not_there_is_not_taken_for_the_proxys() {
    let proxy = Proxy::new(PGLEASH, Config::without_database().database("primary = 'host=db'"));
    for command in [
        "agent list",
        "review list",
        "agent revoke bot",
        "agent restore bot",
        "agent mint stored",
        "review reject 5c1e",
    ] {
        let run = proxy.cli(&Vec::from_iter(command.split(' ')));
        assert!(
            run.code == Some(1) && run.stderr.contains("/state/state.db does not exist"),
            "{run:?}"
        );
    }
    assert!(!proxy.folder().join("state").exists());
    proxy.cli(&["agent", "add", "early"]).ok();
    let run = proxy.cli(&["agent", "revoke", "bot"]);
    assert!(run.succeeded() && run.stderr.contains("no proxy is running in"), "{run:?}");
}

/// Only root can give a folder away, and any other user's files are its own anyway.
#[tokio::test]
async fn the_files_of_commands_belong_to_the_folders_owner() {
    let db = Postgres::shared().database().await;
    let proxy = Proxy::new(PGLEASH, Config::new(&db.owner));
    let (state, binary) = (proxy.folder().join("state"), proxy.folder().join("pgleash"));
    // The checkout may be where that user cannot come.
    fs::hard_link(PGLEASH, &binary).or_else(|_| fs::copy(PGLEASH, &binary).map(drop)).unwrap();
    fs::set_permissions(proxy.folder(), fs::Permissions::from_mode(0o755)).unwrap();
    fs::create_dir(&state).unwrap();
    if rustix::process::geteuid().is_root() {
        chown(&state, Some(65532), Some(65532)).unwrap();
    }
    let script = r#"echo '{"sql": "select 7 * 6"}' | ./pgleash call --agent bot query - &&
        ./pgleash agent mint bot && ./pgleash agent revoke bot"#;
    let mut shell = Command::new("sh");
    let printed = Run::of(shell.args(["-c", script]).current_dir(proxy.folder())).ok();
    assert!(printed.contains("[[42]]") && printed.contains("Revoked bot"), "{printed}");
    let owner = state.metadata().unwrap().uid();
    for file in fs::read_dir(&state).unwrap().map(Result::unwrap) {
        assert_eq!(file.metadata().unwrap().uid(), owner, "{file:?}");
    }
}

#[tokio::test]
async fn only_a_revocation_goes_without_a_record() {
    let shop = shop(|config| config).await;
    fs::create_dir(shop.proxy.folder().join("state/writer-agent.lock")).unwrap();
    let act = |verb, name| shop.proxy.cli(&["agent", verb, name]);
    let run = act("revoke", "other");
    assert!(run.succeeded() && !run.stderr.contains("no proxy is running"), "{run:?}");
    for run in [act("add", "ghost"), act("mint", "bot"), act("restore", "other")] {
        assert!(run.code == Some(1) && run.stderr.contains("writer-agent.lock"), "{run:?}");
    }
    let listed = shop.proxy.cli(&["agent", "list"]).ok();
    assert!(listed.contains("revoked") && !listed.contains("ghost"), "{listed}");
}

#[tokio::test]
async fn the_same_holds_of_a_log_that_opens_and_then_takes_no_line() {
    let store = Postgres::shared().database().await;
    let shop = shop(|config| config.state_store(&store.owner)).await;
    shop.proxy.cli(&["agent", "revoke", "other"]).ok();
    let on_a_full_disk = |act: &str| {
        let script = format!("trap '' XFSZ; ulimit -f 0; exec \"$0\" agent {act}");
        Run::of(Command::new("sh").args(["-c", &script, PGLEASH]).current_dir(shop.proxy.folder()))
    };
    for run in ["add ghost", "mint bot", "restore other"].map(on_a_full_disk) {
        assert!(run.code == Some(1) && run.stderr.contains("cannot be written"), "{run:?}");
    }
    let run = on_a_full_disk("revoke bot");
    assert!(run.succeeded() && run.stderr.contains("has no record"), "{run:?}");
    let state = "select string_agg(name || ' ' || (revoked_at is not null), ', ' order by name)
        || ', ' || (select count(*) from pgleash.credentials) from pgleash.agents";
    assert_eq!(store.execute(state).await.value(), "bot true, other true, 0");
}
