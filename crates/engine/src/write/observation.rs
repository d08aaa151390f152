//! Finds out what a write has done, in its open transaction. It returns its own rows; those of its
//! cascades are looked up, and the server's counts tell of the rest.

use foldhash::{HashMap, HashSet};
use pgleash_gate::{ApprovedWrite, Cascade, Catalog, Face, Novelty};
use pgleash_policy::Operation;
use pgleash_upstream::writer::{Outcome, Setback, Table as Rows, Tally, Transaction};
use serde_json::{Map, Value as Json};

use super::clock::{Span, is_time};
use super::effect::{Change, Effect, Image, Returned, SideEffect, Table, image};
use crate::Failure;

/// The effect, and what keeps it from being one that can be kept.
pub(super) async fn observe(
    transaction: &mut Transaction,
    outcome: &mut Outcome,
    catalog: &Catalog,
    max_rows: u64,
) -> Result<(Effect, Option<Failure>), Setback> {
    let (write, span) = (transaction.write.clone(), Span::of(&outcome.times));
    let (mut changes, returned) =
        own_rows(std::mem::take(&mut outcome.returned), &write.faces[0], catalog);
    let (own, mut repeats) = (changes.len(), Vec::new());
    if write.has_side_effects {
        // A trigger or a key onto its own table may have changed them again.
        let all = Vec::from_iter(0..own);
        refresh(transaction, &write.faces[0], &mut changes, &all).await?;
        repeats = follow_cascades(transaction, &write, &mut changes, max_rows).await?;
    }
    let (side_effects, hidden) = unshown(&outcome.tally, (&changes, &repeats), &write, catalog);
    let obstacle = misreading(&write, &changes[..own], &outcome.tally, &side_effects)
        .or(hidden.map(out_of_sight));
    for (at, change) in changes.iter_mut().enumerate() {
        let novelties =
            if at < own { &write.novelties[usize::from(change.before.is_some())][..] } else { &[] };
        mark(change, &write.faces[change.table], novelties, span);
    }
    let table = |face: &Face| Table {
        name: face.name.to_string(),
        columns: face.columns.iter().map(|it| (it.name.clone(), it.type_oid)).collect(),
        key: face.key.clone().unwrap_or_default(),
    };
    let (tables, Span { began, ended, offset }) = (write.faces.iter().map(table).collect(), span);
    Ok((Effect { tables, changes, side_effects, returned, began, ended, offset }, obstacle))
}

fn out_of_sight(table: String) -> Failure {
    let message = format!("a cascade would change rows of {table} that this agent cannot see");
    Failure::refusal("42501", "row_security", message).hint(
        "Under row-level security, a cascade may reach only rows that the agent reads, with their key. Tell the operator.",
    )
}

/// A trigger can keep the rows that the statement has returned from being those that it was about.
fn misreading(
    write: &ApprovedWrite,
    own: &[Change],
    tally: &Tally,
    unshown: &[SideEffect],
) -> Option<Failure> {
    let target = &write.faces[0];
    let inserted = own.iter().filter(|it| it.before.is_none()).count() as u64;
    let counted: u64 = target.tables.iter().filter_map(|oid| tally.get(oid)).map(|it| it[0]).sum();
    let is_rekeyed = inserted > 0
        && (write.operation == Operation::Update || write.has_side_effects && inserted > counted);
    let stands_in = |it: &SideEffect| {
        own.is_empty()
            || write.operation == Operation::Delete
                && it.updated > 0
                && it.table == target.name.to_string()
    };
    let (what, hint) = match () {
        () if is_rekeyed => ("changes the key of a row", "Use a plain UPDATE of the table itself."),
        () if write.may_skip_rows && unshown.iter().any(stands_in) => {
            ("makes another change in place of that of a row", "Propose that change itself.")
        }
        () => return None,
    };
    let message = format!("a trigger {what} of {}, so the effect cannot be shown", target.name);
    Some(Failure::refusal("42501", "writes.table", message).hint(hint))
}

fn own_rows(result: Rows, face: &Face, catalog: &Catalog) -> (Vec<Change>, Option<Returned>) {
    let is_agents =
        Vec::from_iter(result.columns.iter().map(|it| !it.0.starts_with(ApprovedWrite::PREFIX)));
    let columns = result.columns.into_iter().zip(&is_agents).filter(|it| *it.1);
    let columns: Vec<_> =
        columns.map(|((name, oid), _)| (name, oid, catalog.name_of_type(oid))).collect();
    let (mut changes, mut rows) = (Vec::new(), Vec::new());
    for mut row in result.rows {
        let [after, before] =
            [(); 2].map(|()| row.pop().flatten().map(|it| image(&it, face.columns.len())));
        changes.push(Change { table: 0, before, after, fresh: Vec::new(), timely: Vec::new() });
        rows.push(row.into_iter().zip(&is_agents).filter(|it| *it.1).map(|it| it.0).collect());
    }
    (changes, (!columns.is_empty()).then_some(Returned { columns, rows }))
}

/// The list that [`Face::lookup`] takes.
pub(super) fn key_list<'a>(
    rows: impl Iterator<Item = (usize, &'a Image)>,
    columns: &[usize],
) -> String {
    let item = |(number, row): (usize, &Image)| {
        let values =
            columns.iter().enumerate().map(|(n, at)| (format!("c{n}"), row[*at].clone().into()));
        Json::Object(Map::from_iter(values.chain([("n".to_owned(), number.into())])))
    };
    Json::from_iter(rows.map(item)).to_string()
}

/// Gives the `wanted` changes the rows that have their new keys now. Returns those that it has found.
async fn refresh(
    transaction: &mut Transaction,
    face: &Face,
    changes: &mut [Change],
    wanted: &[usize],
) -> Result<HashSet<usize>, Setback> {
    let rows =
        Vec::from_iter(wanted.iter().filter_map(|at| Some((*at, changes[*at].after.as_ref()?))));
    let Some(key) = face.key.as_ref().filter(|_| !rows.is_empty()) else {
        return Ok(HashSet::default());
    };
    let found = transaction.present(face, &key_list(rows.into_iter(), key)).await?;
    let renew = |(at, record): (usize, String)| {
        changes.get_mut(at)?.after = Some(image(&record, face.columns.len()));
        Some(at)
    };
    Ok(found.into_iter().filter_map(renew).collect())
}

/// Returns the face of a row for each time that a further key has surely updated it.
async fn follow_cascades(
    transaction: &mut Transaction,
    write: &ApprovedWrite,
    changes: &mut Vec<Change>,
    max_rows: u64,
) -> Result<Vec<usize>, Setback> {
    let identity = |it: &Change| {
        let (key, row) = write.faces[it.table].key.as_ref().zip(it.before.as_ref())?;
        Some((it.table, Vec::from_iter(key.iter().map(|at| row[*at].clone()))))
    };
    let places = changes.iter().enumerate().filter_map(|(at, it)| Some((identity(it)?, at)));
    let (mut seen, own, mut repeats) = (HashMap::from_iter(places), changes.len(), Vec::new());
    let mut generation = 0..changes.len();
    while !generation.is_empty() && changes.len() as u64 <= max_rows {
        for (number, cascade) in write.cascades.iter().enumerate() {
            let parents = generation.clone().filter(|at| sets_off(cascade, &changes[*at]));
            let parents =
                Vec::from_iter(parents.filter_map(|at| Some((at, changes[at].before.as_ref()?))));
            if parents.is_empty() {
                continue;
            }
            let (face, keys) =
                (&write.faces[cascade.child], key_list(parents.into_iter(), &cascade.referenced));
            let mut past = transaction.past(number, &keys).await?;
            past.sort();
            let expect = |(parent, record): (usize, String)| {
                Some(expected(cascade, changes.get(parent)?, image(&record, face.columns.len())))
            };
            let (mut found, mut doomed) = (Vec::new(), Vec::new());
            for (change, is_doomed) in past.into_iter().filter_map(expect) {
                match identity(&change).and_then(|it| seen.get(&it)) {
                    Some(&at) if at >= own && is_work_of(write, number, &changes[at]) => {
                        repeats.push(cascade.child)
                    }
                    Some(_) => {}
                    None => {
                        found.push(change);
                        doomed.push(is_doomed);
                    }
                }
            }
            let all = Vec::from_iter(0..found.len());
            let present = refresh(transaction, face, &mut found, &all).await?;
            for (at, mut change) in found.into_iter().enumerate() {
                change.after.take_if(|_| !present.contains(&at));
                // One that is gone for another cause is left to that, or to the counts.
                if change.after != change.before && (change.after.is_some() || doomed[at]) {
                    seen.extend(identity(&change).map(|it| (it, changes.len())));
                    changes.push(change);
                }
            }
        }
        generation = generation.end..changes.len();
    }
    Ok(repeats)
}

/// Whether the row differs in a column that no cascade but this one sets.
fn is_work_of(write: &ApprovedWrite, number: usize, change: &Change) -> bool {
    let Some((old, new)) = change.before.as_ref().zip(change.after.as_ref()) else { return false };
    let setters = |at: &usize| {
        write
            .cascades
            .iter()
            .filter(|it| it.child == change.table && it.columns.contains(at))
            .count()
    };
    write.cascades[number].columns.iter().any(|at| old[*at] != new[*at] && setters(at) == 1)
}

fn sets_off(cascade: &Cascade, change: &Change) -> bool {
    let action = match (&change.before, &change.after) {
        _ if change.table != cascade.parent => return false,
        (Some(_), None) => cascade.on_delete,
        (Some(old), Some(new)) if cascade.referenced.iter().any(|at| old[*at] != new[*at]) => {
            cascade.on_update
        }
        _ => return false,
    };
    "cnd".contains(action)
}

/// A child's change, with no more of its after than the key to look for, and whether it should be gone.
fn expected(cascade: &Cascade, parent: &Change, before: Image) -> (Change, bool) {
    let mut after = before.clone();
    if let Some(new) = parent.after.as_ref().filter(|_| cascade.on_update == 'c') {
        cascade
            .columns
            .iter()
            .zip(&cascade.referenced)
            .for_each(|(own, theirs)| after[*own].clone_from(&new[*theirs]));
    }
    (
        Change {
            table: cascade.child,
            before: Some(before),
            after: Some(after),
            fresh: Vec::new(),
            timely: Vec::new(),
        },
        parent.after.is_none() && cascade.on_delete == 'c',
    )
}

fn unshown(
    tally: &Tally,
    (changes, repeats): (&[Change], &[usize]),
    write: &ApprovedWrite,
    catalog: &Catalog,
) -> (Vec<SideEffect>, Option<String>) {
    let (mut all, mut hidden, mut left) = (Vec::new(), None, tally.clone());
    let mut note = |table: String, [inserted, updated, deleted]: [u64; 3]| {
        all.extend(
            Some(SideEffect { table, inserted, updated, deleted }).filter(|it| it.rows() > 0),
        );
    };
    let is_hidden = |table: &u32, [_, updated, deleted]: [u64; 3], repeats| {
        write.secured.contains(table) && (deleted > 0 || updated > repeats)
    };
    for (at, face) in write.faces.iter().enumerate() {
        let counted = face.tables.iter().filter_map(|oid| left.remove(oid));
        let [inserted, updated, deleted] =
            counted.fold([0; 3], |sum, it| [0, 1, 2].map(|n| sum[n] + it[n]));
        let shown = |operation| {
            changes.iter().filter(|it| it.table == at && it.operation() == operation).count() as u64
        };
        let [inserted, deleted] =
            [inserted.saturating_sub(shown("insert")), deleted.saturating_sub(shown("delete"))];
        // The server counts a row that moves to another partition as deleted and inserted.
        let moved = shown("update").saturating_sub(updated).min(inserted).min(deleted);
        let rest = [inserted - moved, updated.saturating_sub(shown("update")), deleted - moved];
        // The server counts a row each time that a key changes it.
        let repeats = repeats.iter().filter(|it| **it == at).count() as u64;
        if face.tables.iter().any(|oid| is_hidden(oid, rest, repeats)) {
            hidden = Some(face.name.to_string());
        }
        note(face.name.to_string(), rest);
    }
    // The partition that a row goes to can depend on the time.
    let mut by_root = std::collections::BTreeMap::<_, [u64; 3]>::new();
    for (oid, counts) in left {
        let name =
            catalog.name_of_root(oid).map_or_else(|| format!("table {oid}"), |it| it.to_string());
        if is_hidden(&oid, counts, 0) {
            hidden = Some(name.clone());
        }
        let sum = by_root.entry(name).or_default();
        *sum = [0, 1, 2].map(|n| sum[n] + counts[n]);
    }
    by_root.into_iter().for_each(|(table, counts)| note(table, counts));
    (all, hidden)
}

fn mark(change: &mut Change, face: &Face, novelties: &[Novelty], span: Span) {
    for (at, (column, value)) in face.columns.iter().zip(change.after.iter().flatten()).enumerate()
    {
        let is_new = change.before.as_ref().is_none_or(|before| before[at] != *value);
        let Some(text) = value.as_ref().filter(|_| is_new) else { continue };
        match novelties.get(at) {
            Some(Novelty::Fresh) => change.fresh.push(at),
            Some(Novelty::Timely) if is_time(column.type_oid) => change.timely.push(at),
            _ if span.includes(text, column.type_oid) => change.timely.push(at),
            _ => {}
        }
    }
}
