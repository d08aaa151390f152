//! The database as its superuser sees it, and holding an answer to that.

use std::collections::{BTreeMap, BTreeSet};

use pgleash_harness::{Reply, Wire};
use serde_json::Value;

type Row = BTreeMap<String, Option<String>>;

/// The rows of every table, with a child's under its parent.
#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot(BTreeMap<String, Vec<Row>>);

pub struct Oracle {
    pub admin: Wire,
    tables: Vec<String>,
}

impl Oracle {
    pub async fn of(mut admin: Wire, schemas: &str) -> Self {
        let sql = format!(
            "select format('%I.%I', nspname, relname) from pg_class c join pg_namespace n on n.oid = relnamespace
            where nspname ~ '{schemas}' and relkind in ('r', 'p') and c.oid not in (select inhrelid from pg_inherits)"
        );
        Self { tables: admin.run(&sql).await.ok().rows().concat(), admin }
    }

    pub async fn snapshot(&mut self) -> Snapshot {
        let sql = String::from_iter(self.tables.iter().map(|it| format!("table {it};")));
        let (mut all, mut names) = (Vec::<Vec<Row>>::new(), Vec::new());
        for reply in self.admin.run(&sql).await.ok().0 {
            match reply {
                Reply::Columns(columns) => {
                    names = columns.into_iter().map(|it| it.name).collect();
                    all.push(Vec::new());
                }
                Reply::Row(cells) => {
                    let texts = cells
                        .into_iter()
                        .map(|it| it.map(|it| String::from_utf8(it.into()).unwrap()));
                    all.last_mut().unwrap().push(names.iter().cloned().zip(texts).collect());
                }
                _ => {}
            }
        }
        all.iter_mut().for_each(|rows| rows.sort());
        Snapshot(self.tables.iter().cloned().zip(all).collect())
    }

    /// What the statement leaves when the writing role runs it as it stands, or its SQLSTATE.
    pub async fn directly(
        &mut self,
        role: &str,
        tenant: &str,
        sql: &str,
    ) -> Result<Snapshot, String> {
        self.admin
            .run(&format!("begin; set local role {role}; set local app.tenant = '{tenant}'"))
            .await
            .ok();
        let replies =
            self.admin.run(&format!("{sql}\n; set constraints all immediate; reset role")).await;
        let outcome = match replies.code() {
            None => Ok(self.snapshot().await),
            Some(code) => Err(code.to_owned()),
        };
        self.admin.run("rollback").await.ok();
        outcome
    }
}

impl Snapshot {
    /// Without the columns that are new by nature in some row of the answer, or that it only counts rows of.
    pub fn steady(&self, answer: &Value, base_of: impl Fn(&str) -> String) -> Self {
        let mut steady = self.clone();
        let mut forget = |table: &Value, columns: &[&str]| {
            let rows = steady.0.get_mut(&base_of(table.as_str().unwrap())).unwrap();
            rows.iter_mut().for_each(|row| row.retain(|name, _| !columns.contains(&&**name)));
            rows.sort();
        };
        for change in list(&answer["changes"]) {
            let mut new =
                Vec::from_iter(list(&change["new_by_nature"]).map(|it| it.as_str().unwrap()));
            // A view does not show them all.
            new.extend(
                ["token", "opened", "label"]
                    .iter()
                    .filter(|_| change["table"] == "app.open_tickets"),
            );
            forget(&change["table"], &new);
        }
        list(&answer["side_effects"]).for_each(|it| forget(&it["table"], &["id"]));
        steady
    }

    pub fn of_tenant(&self, tenant: &str) -> Vec<&Row> {
        self.0
            .values()
            .flatten()
            .filter(|row| row.get("tenant") == Some(&Some(tenant.into())))
            .collect()
    }

    /// The answer's befores and afters turn this into `after`, and its side effects count all else.
    #[track_caller]
    pub fn assert_becomes(&self, after: &Self, answer: &Value, context: &str) {
        let mut total = 0;
        for (table, old) in &self.0 {
            let changes =
                Vec::from_iter(list(&answer["changes"]).filter(|it| it["table"] == **table));
            let side = list(&answer["side_effects"]).find(|it| it["table"] == **table);
            let count = |field: &str| side.map_or(0, |it| it[field].as_u64().unwrap() as usize);
            let (mut old, mut new) = (old.clone(), after.0[table].clone());
            for change in &changes {
                for (rows, field) in [(&mut old, "before"), (&mut new, "after")] {
                    if let Some(image) = change[field].as_object() {
                        let at = rows.iter().position(|row| {
                            image.iter().all(|(name, value)| is_same(value, &row[name]))
                        });
                        rows.remove(at.unwrap_or_else(|| {
                            panic!("{context}: no row is the {field} of {change}")
                        }));
                    }
                }
            }
            old.retain(|row| {
                new.iter().position(|it| it == row).map(|at| new.remove(at)).is_none()
            });
            assert_eq!(
                new.len() + count("deleted"),
                old.len() + count("inserted"),
                "{context}: {table}: {old:?} became {new:?}: {answer}"
            );
            assert!(
                old.len() <= count("deleted") + count("updated"),
                "{context}: {table}: {old:?} became {new:?}: {answer}"
            );
            total += changes.len() + count("inserted") + count("updated") + count("deleted");
        }
        assert_eq!(answer["row_count"], total, "{context}: {answer}");
    }

    /// At least so many rows were changed on the way to `after`.
    pub fn distance(&self, after: &Self) -> usize {
        let lacking =
            |these: &[Row], those: &[Row]| these.iter().filter(|it| !those.contains(it)).count();
        self.0
            .iter()
            .map(|(table, old)| lacking(old, &after.0[table]).max(lacking(&after.0[table], old)))
            .sum()
    }
}

/// Two answers have the same changes, but for what the first marks as new by nature.
#[track_caller]
pub fn assert_same_effect(shown: &Value, kept: &Value, context: &str) {
    let new: BTreeSet<_> = list(&shown["changes"])
        .flat_map(|it| list(&it["new_by_nature"]))
        .map(|it| it.as_str().unwrap())
        .collect();
    let steady = |answer: &Value| {
        let mut changes = Vec::from_iter(list(&answer["changes"]).cloned().map(|mut it| {
            it["after"]
                .as_object_mut()
                .into_iter()
                .for_each(|it| it.retain(|name, _| !new.contains(&**name)));
            it.to_string()
        }));
        changes.sort();
        (changes, answer["side_effects"].clone(), answer["row_count"].clone())
    };
    assert_eq!(steady(shown), steady(kept), "{context}");
}

pub fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}

fn is_same(value: &Value, text: &Option<String>) -> bool {
    match (value, text.as_deref()) {
        (Value::Null, None) => true,
        (Value::Bool(flag), Some(text)) => text == if *flag { "t" } else { "f" },
        (Value::Number(number), Some(text)) => number.as_f64() == text.parse().ok(),
        (Value::String(own), Some(text)) => own == text,
        _ => false,
    }
}
