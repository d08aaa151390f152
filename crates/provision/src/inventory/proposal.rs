//! Guesses from names and types what is personal or secret. A guess errs toward hiding.

use std::collections::HashMap;

use pgleash_policy::{Access, DateUnit, Mask, Sensitivity};

use crate::catalog::{Catalog, Column, Family, Oid, Relation};
use crate::plan::can_mask;

const SECRET_TABLES: &str = "secret secrets credential credentials password passwords token tokens api_keys session sessions vault";
const PRIVATE_TABLES: &str = "salary salaries payroll diagnoses prescriptions medical";
const PEOPLE_TABLES: &str = "user users customer customers employee employees staff patient patients person persons people
    contact contacts member members student students client clients profile profiles lead leads subscriber subscribers";

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Proposal {
    pub sensitivity: Sensitivity,
    pub access: Access,
}

const ORDINARY: Proposal = Proposal { sensitivity: Sensitivity::Internal, access: Access::Open };
const PRIVATE: Proposal =
    Proposal { sensitivity: Sensitivity::Confidential, access: Access::Hidden };

pub(super) struct Proposals(HashMap<(Oid, i16), Proposal>);

impl Proposals {
    pub fn new(catalog: &Catalog) -> Self {
        let tables = || catalog.relations.iter().filter(|it| it.is_listable());
        let by_name = tables().flat_map(|table| {
            table.columns.iter().map(move |it| ((table.oid, it.number), guess(table, it)))
        });
        let mut proposals = Self(by_name.collect());
        // Each round can only tighten one, so this ends.
        while tables().filter(|table| proposals.spread(catalog, table)).count() > 0 {}
        proposals
    }

    pub fn column(&self, table: Oid, number: i16) -> Proposal {
        self.0.get(&(table, number)).copied().unwrap_or(ORDINARY)
    }

    /// With the reason, if it is hidden.
    pub fn table(&self, table: &Relation) -> (Sensitivity, Option<&'static str>) {
        let is_personal = table
            .columns
            .iter()
            .any(|it| self.column(table.oid, it.number).sensitivity > Sensitivity::Internal);
        let usual = if is_personal { Sensitivity::Confidential } else { Sensitivity::Internal };
        match words(&table.name) {
            name if has_any(&name, SECRET_TABLES) => {
                (Sensitivity::Restricted, Some("its name suggests secrets"))
            }
            name if has_any(&name, PRIVATE_TABLES) => {
                (Sensitivity::Confidential, Some("its name suggests private matters"))
            }
            _ if table.kind == 'f' => (usual, Some("its rows come from another server")),
            _ if !table.is_table() => {
                (usual, Some("a view can show what is masked under another name"))
            }
            _ => (usual, None),
        }
    }

    /// Gives a column that repeats another's values that one's treatment. Returns whether any has changed.
    fn spread(&mut self, catalog: &Catalog, table: &Relation) -> bool {
        let mut has_changed = false;
        for column in &table.columns {
            if column.computed_from.iter().any(|source| self.column(table.oid, *source) != ORDINARY)
            {
                has_changed |= self.tighten(table.oid, column, PRIVATE);
            }
        }
        // A child shares its rows with its parents.
        for parent in
            table.parents.iter().filter_map(|oid| catalog.get(*oid)).filter(|_| table.is_listable())
        {
            for theirs in &parent.columns {
                let Some(own) = table.columns.iter().find(|it| it.name == theirs.name) else {
                    continue;
                };
                let places = [(table.oid, own.number), (parent.oid, theirs.number)];
                let proposals = places.map(|(table, number)| self.column(table, number));
                if let Some(stricter) = proposals
                    .iter()
                    .find(|it| **it != ORDINARY)
                    .filter(|_| proposals.contains(&ORDINARY))
                {
                    self.0.extend(places.map(|place| (place, *stricter)));
                    has_changed = true;
                }
            }
        }
        for key in &table.foreign_keys {
            let Some(other) = catalog.get(key.table) else { continue };
            for (own, theirs) in key.columns.iter().zip(&key.references) {
                let Some((own, theirs)) = table.column(*own).zip(other.column(*theirs)) else {
                    continue;
                };
                has_changed |= self.tighten(table.oid, own, self.column(other.oid, theirs.number));
                has_changed |= self.tighten(other.oid, theirs, self.column(table.oid, own.number));
            }
        }
        has_changed
    }

    fn tighten(&mut self, table: Oid, column: &Column, model: Proposal) -> bool {
        let is_looser = model != ORDINARY && self.column(table, column.number) == ORDINARY;
        if is_looser {
            // Of the masks, only a hash still joins.
            let access = if model.access == Access::Hidden {
                Access::Hidden
            } else {
                Access::Masked(Mask::Hash)
            };
            self.0.insert((table, column.number), fitted(Proposal { access, ..model }, column));
        }
        is_looser
    }
}

fn guess(table: &Relation, column: &Column) -> Proposal {
    let (name, is_of_people) = (words(&column.name), has_any(&words(&table.name), PEOPLE_TABLES));
    let is_flag_or_time = matches!(
        column.family,
        Family::Bool | Family::Date | Family::Timestamp | Family::Timestamptz
    );
    let is_words = !is_flag_or_time
        && !matches!(column.family, Family::Integer | Family::Numeric | Family::Enum);
    // `address_id` points at personal data, and is none.
    let is_pointer =
        column.family == Family::Uuid && name.ends_with("_id_") && !name.contains("_session_");
    let listed = include_str!("proposals.txt")
        .lines()
        .filter(|line| !line.starts_with('#'))
        .find_map(|line| {
            let mut fields = line.split_whitespace();
            let (sensitivity, action, types) = (fields.next()?, fields.next()?, fields.next()?);
            let applies = match types {
                "all" => true,
                "any" => !is_flag_or_time,
                "words" => is_words && !is_pointer,
                _ => is_words && is_of_people,
            };
            let sensitivity = if sensitivity == "restricted" {
                Sensitivity::Restricted
            } else {
                Sensitivity::Confidential
            };
            (applies && fields.any(|phrase| has_any(&name, phrase)))
                .then(|| Proposal { sensitivity, access: access(action) })
        });
    let by_type = match column.family {
        Family::Network => Proposal { access: Access::Masked(Mask::Hash), ..PRIVATE },
        // Nothing tells what is in them.
        Family::Document | Family::Bytea => PRIVATE,
        _ => ORDINARY,
    };
    let is_key = table.primary_key.contains(&column.number)
        || table.foreign_keys.iter().any(|it| it.columns.contains(&column.number));
    match listed.unwrap_or(by_type) {
        proposal @ Proposal { access: Access::Masked(_), .. } if is_key => {
            fitted(Proposal { access: Access::Masked(Mask::Hash), ..proposal }, column)
        }
        proposal => fitted(proposal, column),
    }
}

fn access(action: &str) -> Access {
    Access::Masked(match action {
        "hash" => Mask::Hash,
        "redact" => Mask::Redact,
        "last4" => Mask::Partial { first: 0, last: 4 },
        "first2" => Mask::Partial { first: 2, last: 0 },
        "year" => Mask::Truncate(DateUnit::Year),
        _ => return Access::Hidden,
    })
}

fn fitted(proposal: Proposal, column: &Column) -> Proposal {
    match proposal.access {
        Access::Masked(mask) if !can_mask(mask, column) => {
            Proposal { access: Access::Hidden, ..proposal }
        }
        _ => proposal,
    }
}

/// `_first_name_` for `FirstName`, `first-name` and `first_name`.
fn words(name: &str) -> String {
    let (mut words, characters) = (String::from("_"), Vec::from_iter(name.chars()));
    for (at, c) in characters.iter().enumerate() {
        let (before, after) = (at.checked_sub(1).map(|at| characters[at]), characters.get(at + 1));
        let starts_word = c.is_uppercase()
            && (before.is_some_and(char::is_lowercase)
                || after.is_some_and(|it| it.is_lowercase()));
        let starts_number = c.is_numeric() && before.is_some_and(char::is_alphabetic);
        if (starts_word || starts_number || !c.is_alphanumeric()) && !words.ends_with('_') {
            words.push('_');
        }
        words.extend(c.to_lowercase().filter(|it| it.is_alphanumeric()));
    }
    words + "_"
}

fn has_any(words: &str, phrases: &str) -> bool {
    let is_whole = |(at, phrase): (usize, &str)| {
        words[..at].ends_with('_') && words[at + phrase.len()..].starts_with('_')
    };
    phrases.split_whitespace().any(|phrase| words.match_indices(phrase).any(is_whole))
}
