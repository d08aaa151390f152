//! Commands, and a state folder that is missing, another user's or unwritable.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use pgleash_harness::{Config, Postgres, Proxy, Run};

use super::shop;
use crate::PGLEASH;

#[tokio::test]
async fn a_store_that_is_not_there_is_not_taken_for_the_proxys() {
    let proxy = Proxy::new(PGLEASH, Config::without_database().database("primary = 'host=db'"));
    for command in ["agent list", "review list", "agent revoke bot", "agent restore bot"] {
        let run = proxy.cli(&Vec::from_iter(command.split(' ')));
        assert!(
            run.code == Some(1) && run.stderr.contains("/state/state.db does not exist"),
            "{run:?}"
        );
    }
    assert!(!proxy.folder().join("state").exists());
    proxy.cli(&["agent", "add", "early"]).ok();
    proxy.cli(&["agent", "revoke", "early"]).ok();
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
    let mut shell = std::process::Command::new("sh");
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
    act("revoke", "other").ok();
    for run in [act("add", "ghost"), act("mint", "bot"), act("restore", "other")] {
        assert!(run.code == Some(1) && run.stderr.contains("writer-agent.lock"), "{run:?}");
    }
    let listed = shop.proxy.cli(&["agent", "list"]).ok();
    assert!(listed.contains("revoked") && !listed.contains("ghost"), "{listed}");
}
