//! The manual's links lead somewhere, and its examples work.

mod examples;
mod pages;

use std::fs;
use std::path::{Path, PathBuf};

use pgleash_harness::Config;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn page(name: &str) -> PathBuf {
    root().join(format!("docs/{name}.md"))
}

/// Adds the keys of an example to a config.
fn merge(config: &mut toml::Table, example: toml::Table) {
    for (key, value) in example {
        match (config.get_mut(&key), value) {
            (Some(toml::Value::Table(known)), toml::Value::Table(more)) => merge(known, more),
            (_, value) => _ = config.insert(key, value),
        }
    }
}

fn merged(base: &Config, examples: &[String]) -> String {
    let mut config = base.to_string().parse().unwrap();
    examples.iter().for_each(|example| merge(&mut config, example.parse().unwrap()));
    config.to_string()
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
