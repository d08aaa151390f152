//! What holds of every page.

use std::fs;
use std::path::Path;
use std::process::Command;

use pgleash_harness::{Config, Run};
use pgleash_policy::Inventory;

use super::{blocks, commands, merged, pages, root};
use crate::PGLEASH;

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

#[test]
fn every_config_and_inventory_is_accepted_and_all_json_is_json() {
    let base = Config::without_database()
        .database("primary = 'host=db'")
        .set("policies.support", "databases = ['shop']\nsettings = { 'app.tenant' = '{tenant}' }");
    let (file, mut count) = (Path::new("pgleash.toml"), 0);
    // The policies of a pgbouncer.ini are no config by themselves, and are run with it.
    for page in pages().iter().filter(|page| !page.ends_with("pgbouncer.md")) {
        for example in blocks(page, "toml") {
            let fault = match example.starts_with("format = ") {
                true => Inventory::parse(&example, file).err(),
                false => pgleash_policy::Config::parse(&merged(&base, &[example]), file).err(),
            };
            assert_eq!(fault.map(|it| it.to_string()), None, "{}", page.display());
            count += 1;
        }
        for example in blocks(page, "json") {
            serde_json::from_str::<serde_json::Value>(&example).expect(&example);
        }
    }
    assert!(count > 15, "{count}");
}
