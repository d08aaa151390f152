//! The manual's links lead somewhere, and its examples work.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use pgleash_harness::{Config, Postgres, Proxy, Run};

use crate::PGLEASH;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.chain(["README.md", "CHANGELOG.md"].map(|name| root().join(name)));
    pages.filter(|path| path.extension().is_some_and(|it| it == "md")).collect()
}

fn blocks(page: &Path, language: &str) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let all = text.split("```").skip(1).step_by(2);
    all.filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.into())).collect()
}

/// The lines that start with the binary.
fn commands(page: &Path) -> Vec<String> {
    let text = [blocks(page, "sh"), blocks(page, "console")].concat().concat().replace("\\\n", "");
    let lines = text.lines().map(|line| line.trim_start_matches("$ "));
    lines.filter(|line| line.starts_with("pgleash ")).map(str::to_owned).collect()
}

#[test]
fn every_link_has_its_file_and_heading_and_the_readme_lists_every_page() {
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        kept.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let (readme, mut faults) = (fs::read_to_string(root().join("README.md")).unwrap(), Vec::new());
    for page in pages() {
        let (text, name) = (fs::read_to_string(&page).unwrap(), page.file_name().unwrap());
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            if !target.exists() || !heading.is_empty() && !has_heading() {
                faults.push(format!("{} links to {link}", name.display()));
            }
        }
        if page.parent().unwrap().ends_with("docs")
            && !readme.contains(&format!("(docs/{})", name.display()))
        {
            faults.push(format!("the README lacks {}", name.display()));
        }
    }
    assert_eq!(faults, [""; 0]);
}

#[test]
fn every_command_has_only_arguments_that_exist() {
    let all = Vec::from_iter(pages().iter().flat_map(|page| commands(page)));
    assert!(all.len() > 20, "{all:?}");
    for line in all {
        let words = shlex::split(&line).unwrap().into_iter().skip(1);
        let words = words.take_while(|word| !word.starts_with(['|', '<', '>', '&']));
        // Help is printed only if all before it has been understood.
        let run = Run::of(Command::new(PGLEASH).args(words).arg("--help"));
        assert!(run.succeeded(), "{line}: {}", run.stderr);
    }
}

#[tokio::test]
async fn the_commands_for_agents_and_the_audit_log_run_and_so_does_its_verifier() {
    let db = Postgres::shared().database().await;
    let config = Config::new(&db.owner).set("audit", "rotate_at = '4kB'");
    let mut proxy = Proxy::start(PGLEASH, &config).await;
    fs::write(proxy.folder().join("new.toml"), config.to_string()).unwrap();
    let mut wire = proxy.wire().await;
    for _ in 0..30 {
        wire.run("select 'salaries'").await.ok();
    }
    let lines = ["identity.md", "audit.md"].map(|page| commands(&root().join("docs").join(page)));
    for line in lines.concat().iter().filter(|line| !line.contains("--follow")) {
        let words = shlex::split(line).unwrap();
        proxy.cli(&Vec::from_iter(words[1..].iter().map(String::as_str))).ok();
    }

    assert!(proxy.stop().await.success());
    let program = blocks(&root().join("docs/audit.md"), "python").concat();
    let verify = || {
        Run::of(
            Command::new("python3")
                .args(["-c", &program])
                .current_dir(proxy.folder().join("state")),
        )
    };
    assert!(verify().ok().starts_with("ok"));
    let forged = fs::read_to_string(proxy.audit_path()).unwrap().replacen("bot", "bat", 1);
    fs::write(proxy.audit_path(), forged).unwrap();
    assert!(!verify().succeeded());
}
