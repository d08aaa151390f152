//! Completions and man pages.

use std::fs;
use std::process::Command;

use pgleash_harness::Run;

use super::pgleash;

#[test]
fn bash_completes_commands_and_their_options() {
    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("completions");
    fs::write(&script, pgleash(&["completions", "bash"]).ok()).unwrap();
    let ask = r#"source "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _pgleash pgleash "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}""#;
    for (typed, offered) in [("ser", "serve"), ("audit v", "verify"), ("init --dry", "--dry-run")] {
        let mut bash = Command::new("bash");
        bash.args(["-c", ask]).arg(&script).arg("pgleash").args(typed.split(' '));
        assert_eq!(Run::of(&mut bash).ok().trim(), offered);
    }
}

#[test]
fn each_command_has_the_page_that_the_main_one_names() {
    let folder = tempfile::tempdir().unwrap();
    let pages = folder.path().join("man1");
    pgleash(&["man", "--dir", pages.to_str().unwrap()]).ok();
    let page = |name: &str| fs::read_to_string(pages.join(format!("{name}.1"))).unwrap();
    let main = pgleash(&["man"]).ok();
    let named: Vec<_> = main.lines().filter_map(|line| line.strip_suffix("(1)")).collect();
    assert!(named.len() > 10, "{main}");
    for name in named {
        assert!(page(&name.replace('\\', "")).contains(".SH SYNOPSIS"));
    }
    assert!(page("pgleash-agent-mint").contains(r"\-\-ttl"));

    let blocked = pgleash(&["man", "--dir", pages.join("pgleash.1").to_str().unwrap()]);
    assert!(!blocked.succeeded() && blocked.stderr.contains("cannot write to"));
}
