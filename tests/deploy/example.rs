//! The example config is valid, and the defaults that it shows are the real ones.

use std::path::Path;

use pgleash_policy::Config;

const EXAMPLE: &str = include_str!("../../deploy/pgleash.toml");

fn parse(text: &str) -> Config {
    Config::parse(text, Path::new("/etc/pgleash/pgleash.toml")).unwrap()
}

/// The example with its `# key = value` lines in force, but for these keys.
fn uncommented(except: &[&str]) -> String {
    let is_wanted = |setting: &&str| {
        setting
            .split_once(" = ")
            .is_some_and(|(key, _)| !key.contains(' ') && !except.contains(&key))
    };
    let lines =
        EXAMPLE.lines().map(|line| line.strip_prefix("# ").filter(is_wanted).unwrap_or(line));
    lines.collect::<Vec<_>>().join("\n")
}

#[test]
fn commented_settings_are_defaults_or_valid_examples() {
    let examples = ["tls", "retention", "replicas", "clone", "login", "settings"];
    assert_eq!(parse(&uncommented(&examples)), parse(EXAMPLE));
    assert_ne!(parse(&uncommented(&[])), parse(EXAMPLE));
}
