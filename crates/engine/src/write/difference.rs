//! How a write's effect now differs from the one that was shown. Rows may come in any order.

use foldhash::HashMap;

use super::clock::Span;
use super::effect::{Change, Effect, Image, SideEffect};

const MOST_TOLD: usize = 5;
const VALUE_CHARS: usize = 60;

struct Comparison<'a> {
    shown: &'a Effect,
    now: &'a Effect,
}

/// `None` if it is the same.
pub(super) fn difference(shown: &Effect, now: &Effect) -> Option<String> {
    let comparison = Comparison { shown, now };
    let columns = |effect: &Effect, it: &Change| {
        let table = &effect.tables[it.table];
        (table.name.clone(), table.columns.iter().map(|it| it.0.clone()).collect::<Vec<_>>())
    };
    let tables =
        |effect| Vec::from_iter(Effect::first_of_each_table(effect).map(|it| columns(effect, it)));
    let (old, new) = (tables(shown), tables(now));
    if let Some((name, _)) =
        old.iter().find(|(name, own)| new.iter().any(|it| it.0 == *name && it.1 != *own))
    {
        return Some(format!("The columns of {name} have changed."));
    }
    let mut told = comparison.of_rows();
    let only = |these: &'_ [SideEffect], those: &[SideEffect], word: &str| {
        Vec::from_iter(
            these.iter().filter(|it| !those.contains(it)).map(|it| format!("{word} {it}")),
        )
    };
    told.extend(only(
        &shown.side_effects,
        &now.side_effects,
        "It was shown with the side effect on",
    ));
    told.extend(only(&now.side_effects, &shown.side_effects, "It now has the side effect on"));
    let more = (told.len() > MOST_TOLD)
        .then(|| format!("There are {} more differences", told.len() - MOST_TOLD));
    told.into_iter()
        .take(MOST_TOLD)
        .chain(more)
        .map(|it| it + ".")
        .reduce(|all, next| format!("{all} {next}"))
}

impl Effect {
    fn first_of_each_table(&self) -> impl Iterator<Item = &Change> {
        (0..self.tables.len()).filter_map(|table| self.changes.iter().find(|it| it.table == table))
    }
}

impl<'a> Comparison<'a> {
    fn of_rows(&self) -> Vec<String> {
        // The columns in which no row may differ, by table.
        let mut steady = HashMap::<&str, Vec<bool>>::default();
        for change in &self.shown.changes {
            let table = &self.shown.tables[change.table];
            let columns =
                steady.entry(&table.name).or_insert_with(|| vec![true; table.columns.len()]);
            change.fresh.iter().chain(&change.timely).for_each(|at| columns[*at] = false);
        }
        let likeness = |effect: &'a Effect, it: &'a Change| {
            let name = &*effect.tables[it.table].name;
            let kept = it
                .after
                .iter()
                .flatten()
                .zip(steady.get(name).into_iter().flatten())
                .filter(|it| *it.1);
            (name, &it.before, Vec::from_iter(kept.map(|it| it.0)))
        };
        let mut unmatched = HashMap::<_, Vec<_>>::default();
        for (at, change) in self.now.changes.iter().enumerate().rev() {
            unmatched.entry(likeness(self.now, change)).or_default().push((at, change));
        }
        // A row that may differ in less must not lose its match to one that may differ in more.
        let mut shown = Vec::from_iter(&self.shown.changes);
        shown.sort_by_key(|it| (it.fresh.len(), it.timely.len()));
        shown.retain(|old| {
            let Some(alike) = unmatched.get_mut(&likeness(self.shown, old)) else { return true };
            let same = alike.iter().rposition(|(_, new)| {
                old.operation() == new.operation() && self.in_after(old, new).next().is_none()
            });
            same.map(|at| alike.remove(at)).is_none()
        });
        let mut extra = Vec::from_iter(unmatched.into_values().flatten());
        extra.sort_by_key(|it| it.0);
        let mut told = Vec::new();
        for old in shown {
            let twin = (told.len() < MOST_TOLD)
                .then(|| extra.iter().position(|(_, new)| self.is_same_row(old, new)))
                .flatten();
            told.push(match twin.map(|at| extra.remove(at).1) {
                Some(new) => self.of_row(old, new),
                None => format!("It would no longer {} {}", old.operation(), name(self.shown, old)),
            });
        }
        told.extend(extra.into_iter().map(|(_, new)| {
            format!("It would now also {} {}", new.operation(), name(self.now, new))
        }));
        told
    }

    fn is_same_row(&self, old: &Change, new: &Change) -> bool {
        let (own, theirs) = (&self.shown.tables[old.table], &self.now.tables[new.table]);
        own.name == theirs.name
            && old.operation() == new.operation()
            && old.key(own) == new.key(theirs)
    }

    /// The columns whose new values differ by more than their nature allows.
    fn in_after<'c>(
        &'c self,
        old: &'c Change,
        new: &'c Change,
    ) -> impl Iterator<Item = usize> + use<'c, 'a> {
        let columns = &self.shown.tables[old.table].columns;
        let meanwhile =
            Span { began: self.shown.began, ended: self.now.ended, offset: self.now.offset };
        differing(&old.after, &new.after).filter_map(move |(at, values)| match values {
            [Some(_), Some(_)] if old.fresh.contains(&at) => None,
            [Some(then), Some(now)]
                if old.timely.contains(&at) && meanwhile.bounds([then, now], columns[at].1) =>
            {
                None
            }
            _ => Some(at),
        })
    }

    fn of_row(&self, old: &Change, new: &Change) -> String {
        let (columns, after) =
            (&self.shown.tables[old.table].columns, Vec::from_iter(self.in_after(old, new)));
        let before = Vec::from_iter(differing(&old.before, &new.before));
        let changed = before.iter().map(|(at, values)| {
            let [then, now] = contrasted(*values);
            format!("{} was {then} and is now {now}", columns[*at].0)
        });
        let is_own =
            |(at, values): &(usize, _)| after.contains(at) && !before.contains(&(*at, *values));
        let planned = differing(&old.after, &new.after).filter(is_own).map(|(at, values)| {
            let [then, now] = contrasted(values);
            format!("{} was to become {then} and would now become {now}", columns[at].0)
        });
        format!(
            "In {}, {}",
            name(self.shown, old),
            Vec::from_iter(changed.chain(planned).take(MOST_TOLD)).join(", ")
        )
    }
}

fn differing<'a>(
    old: &'a Option<Image>,
    new: &'a Option<Image>,
) -> impl Iterator<Item = (usize, [Option<&'a str>; 2])> {
    let pairs = old.iter().flatten().zip(new.iter().flatten()).enumerate();
    pairs
        .filter(|(_, (old, new))| old != new)
        .map(|(at, (old, new))| (at, [old.as_deref(), new.as_deref()]))
}

fn name(effect: &Effect, change: &Change) -> String {
    let table = &effect.tables[change.table];
    let Some(key) = change.key(table) else { return format!("a row of {}", table.name) };
    let parts = table
        .key
        .iter()
        .zip(key)
        .map(|(at, text)| format!("{} = {}", table.columns[*at].0, value(text)));
    format!("the row of {} with {}", table.name, Vec::from_iter(parts).join(" and "))
}

/// Long ones from shortly before they differ.
fn contrasted(values: [Option<&str>; 2]) -> [String; 2] {
    let [old, new] = values.map(|it| it.unwrap_or_default().chars());
    match old.zip(new).take_while(|(old, new)| old == new).count() {
        ..VALUE_CHARS => values.map(value),
        same => values.map(|it| {
            let rest = it.unwrap_or_default().chars().skip(same - VALUE_CHARS / 2);
            value(Some(&String::from_iter(['…'].into_iter().chain(rest))))
        }),
    }
}

fn value(text: Option<&str>) -> String {
    match text {
        None => "NULL".to_owned(),
        Some(text) if text.chars().nth(VALUE_CHARS).is_some() => format!("'{text:.VALUE_CHARS$}…'"),
        Some(text) => format!("'{text}'"),
    }
}
