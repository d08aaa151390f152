//! The JSON schema says what the parser does: the same keys, types, choices, bounds and defaults.
//!
//! A new key goes into `crates/policy/src/parse/schema.json` and into `every-key.toml`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use pgleash_harness::Run;
use pgleash_policy::{Config, ConfigError};
use serde_json::{Value, json};

use crate::drivers::scene::{installed, isolated};

static SCHEMA: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(&super::pgleash(&["schema"]).ok()).unwrap());
static SAMPLE: LazyLock<Value> =
    LazyLock::new(|| toml::from_str(include_str!("every-key.toml")).unwrap());

/// Whether these are needed depends on other keys, or on a pgbouncer.ini.
const NEEDED_AT_TIMES: [&str; 3] = ["databases", "primary", "trino"];

const VALIDATOR: &str = "
import json, sys, jsonschema
schema, cases = json.load(open(sys.argv[1]))
jsonschema.Draft202012Validator.check_schema(schema)
root = jsonschema.Draft202012Validator(schema)
for title, part, value, is_valid in cases:
    error = next(root.evolve(schema=part).iter_errors(value), None)
    if (error is None) != is_valid:
        print(title, error.message if error else 'is accepted')
";

/// Each case is a title, a part of the schema, a value, and whether that is to be valid.
fn validate(cases: &[Value]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, json!([*SCHEMA, cases]).to_string()).unwrap();
    let mut python = isolated(installed("python/bin/python"));
    let faults = Run::of(python.args(["-c", VALIDATOR]).arg(file.path())).ok();
    assert!(faults.is_empty(), "{faults}");
}

/// The sample, with `key` of the table at `pointer` replaced or removed.
fn parse_with(pointer: &str, key: &str, value: Option<&Value>) -> Result<Config, ConfigError> {
    let mut sample = SAMPLE.clone();
    let table = sample.pointer_mut(pointer).unwrap().as_object_mut().unwrap();
    match value {
        Some(value) => table.insert(key.to_owned(), value.clone()),
        None => table.remove(key),
    };
    let config = Config::parse(&toml::to_string(&sample).unwrap(), Path::new("pgleash.toml"))?;
    Ok(Config { warnings: Vec::new(), ..config })
}

fn resolved(part: &'static Value) -> &'static Value {
    part["$ref"].as_str().map_or(part, |it| SCHEMA.pointer(&it[1..]).unwrap())
}

/// Each table of the sample that has fixed keys, with its part of the schema.
fn tables(part: &'static Value, pointer: String) -> Vec<(String, &'static Value)> {
    let (part, value) = (resolved(part), SAMPLE.pointer(&pointer).unwrap());
    let inside = |part, step: &str| tables(part, format!("{pointer}/{step}"));
    match (value, part["anyOf"].as_array(), part["properties"].as_object()) {
        (_, Some(forms), _) => forms.iter().flat_map(|it| tables(it, pointer.clone())).collect(),
        (Value::Array(items), ..) => {
            (0..items.len()).flat_map(|at| inside(&part["items"], &at.to_string())).collect()
        }
        (Value::Object(table), _, Some(known)) if table.keys().all(|it| known.contains_key(it)) => {
            let inner = table.keys().flat_map(|key| inside(&known[key], key));
            inner.chain([(pointer.clone(), part)]).collect()
        }
        (Value::Object(table), _, None) => {
            table.keys().flat_map(|key| inside(&part["additionalProperties"], key)).collect()
        }
        _ => Vec::new(),
    }
}

/// Each key of the sample, once for each part of the schema.
fn sampled_keys() -> Vec<(String, &'static Value, &'static str)> {
    let mut seen = BTreeSet::new();
    let keys = tables(&SCHEMA, String::new()).into_iter().flat_map(|(pointer, part)| {
        let table = SAMPLE.pointer(&pointer).unwrap().as_object().unwrap();
        table.keys().map(move |key| (pointer.clone(), part, key.as_str()))
    });
    keys.filter(|(_, part, key)| seen.insert((std::ptr::from_ref(*part), *key))).collect()
}

fn quoted(error: &ConfigError) -> BTreeSet<&str> {
    error.message.split('`').skip(1).step_by(2).collect()
}

#[test]
fn it_has_the_parsers_keys_and_describes_each() {
    for (pointer, part) in tables(&SCHEMA, String::new()) {
        let error = parse_with(&pointer, "zzzz", Some(&json!(1))).unwrap_err();
        let keys = part["properties"].as_object().unwrap().keys().map(String::as_str);
        assert_eq!(BTreeSet::from_iter(keys), quoted(&error), "at {pointer:?}");
        assert_eq!(part["additionalProperties"], false);
    }
    let sampled = sampled_keys();
    for part in SCHEMA["$defs"].as_object().unwrap().values().chain([&*SCHEMA]) {
        for (key, entry) in part["properties"].as_object().into_iter().flatten() {
            assert!(entry["description"].is_string(), "{key} has no description");
            let is_sampled = sampled.iter().any(|it| std::ptr::eq(it.1, part) && it.2 == key);
            assert!(is_sampled, "every-key.toml lacks {key}");
        }
    }
}

#[test]
fn its_defaults_and_required_keys_are_the_parsers() {
    for (pointer, part, key) in sampled_keys() {
        let without = parse_with(&pointer, key, None);
        if let Some(default) = part["properties"][key].get("default") {
            assert!(without.is_ok(), "{pointer}/{key}");
            assert!(parse_with(&pointer, key, Some(default)) == without, "{pointer}/{key}");
        }
        match part["required"].as_array().is_some_and(|it| it.contains(&key.into())) {
            true => assert!(without.is_err(), "{pointer}/{key}"),
            false if NEEDED_AT_TIMES.contains(&key) => {}
            false => assert!(
                !without.is_err_and(|it| it.message.contains("is required")),
                "{pointer}/{key}"
            ),
        }
    }
}

#[test]
fn it_takes_what_the_parser_takes_and_no_other_type_choice_or_number() {
    let mut cases = Vec::new();
    for (pointer, part, key) in sampled_keys() {
        let (entry, sample) = (&part["properties"][key], &SAMPLE.pointer(&pointer).unwrap()[key]);
        let mut values = vec![json!(true), json!(0), json!(1), json!("zz"), json!([]), json!({})];
        values.extend(
            resolved(entry)["maximum"]
                .as_u64()
                .into_iter()
                .flat_map(|it| [json!(it), json!(it + 1)]),
        );
        values.extend(entry["enum"].as_array().into_iter().flatten().cloned());
        for value in values {
            let title = format!("{pointer}/{key} = {value}");
            let Err(error) = parse_with(&pointer, key, Some(&value)) else {
                cases.push(json!([title, entry, value, true]));
                continue;
            };
            // What these two take depends on the rest of their parameter.
            if !error.key.ends_with(key) || matches!(key, "default" | "choices") {
                continue;
            }
            let is_choice = error.message.starts_with("expected one of");
            if is_choice {
                let choices = entry["enum"].as_array().expect(&title);
                let is_known = |it: &str| it == "[]" || choices.contains(&it.into());
                assert!(quoted(&error).into_iter().all(is_known), "{title}");
            }
            let is_like_sample = std::mem::discriminant(&value) == std::mem::discriminant(sample);
            if error.message.starts_with("expected")
                && (is_choice || value.is_number() || !is_like_sample)
            {
                cases.push(json!([title, entry, value, false]));
            }
        }
    }
    assert!(cases.len() > 500, "{}", cases.len());
    validate(&cases);
}

fn files(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| files(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

fn configs_in(file: &Path) -> Vec<String> {
    let text = || fs::read_to_string(file).unwrap();
    let block = |rest: &str| rest.split("```").next().unwrap().to_owned();
    // In the chart's values, up to the first line that is indented less than its first.
    let indented = |rest: &str| {
        let indent = &rest[..rest.len() - rest.trim_start_matches(' ').len()];
        Vec::from_iter(rest.lines().take_while(|it| it.is_empty() || it.starts_with(indent)))
            .join("\n")
    };
    match file.extension().and_then(|it| it.to_str()) {
        Some("toml") => vec![text()],
        Some("md") => text().split("```toml\n").skip(1).map(block).collect(),
        Some("yaml") => text().split("\nconfig: |\n").skip(1).map(indented).collect(),
        _ => Vec::new(),
    }
}

#[test]
fn it_accepts_every_config_in_the_examples_and_the_docs() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let places = ["deploy", "docs", "README.md", "tests/release"];
    let mut cases = vec![json!(["a misspelt key", *SCHEMA, {"listen": {"htp": "x"}}, false])];
    for file in places.iter().flat_map(|place| files(root.join(place))) {
        for text in configs_in(&file) {
            let config: Value = toml::from_str(&text).unwrap_or_else(|it| panic!("{file:?}: {it}"));
            let is_inventory = config.get("format").is_some();
            cases.extend((!is_inventory).then(|| json!([file, *SCHEMA, config, true])));
        }
    }
    assert!(cases.len() > 15, "{}", cases.len());
    validate(&cases);
}
