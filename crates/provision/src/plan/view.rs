//! The view that the inventory asks for over each table.

use pgleash_policy::{Access, Inventory, ListedTable, Mask, Policy, Sensitivity};
use ring::digest::{SHA256, digest};

use super::mask::{self, Hashing};
use crate::catalog::{Catalog, Column, MARK, Oid, Relation};
use crate::quote::{identifier, plain, plainly_qualified, qualified};
use crate::statement::Note;

pub(super) struct View<'a> {
    pub schema: &'a str,
    pub name: &'a str,
    pub table: &'a Relation,
    pub columns: Vec<ViewColumn<'a>>,
    /// Else it reads with the rights of its owner.
    pub is_invoker: bool,
    /// The tables that its table's row-level security reads.
    pub consults: Vec<&'a Relation>,
    /// All that it shares rows with.
    kin: Vec<&'a Relation>,
    description: String,
}

pub(super) struct ViewColumn<'a> {
    pub source: &'a Column,
    pub mask: Option<Mask>,
    pub comment: Option<String>,
    /// Its item in the SELECT list.
    item: String,
}

pub(super) struct Designer<'a> {
    pub inventory: &'a Inventory,
    pub catalog: &'a Catalog,
    pub hashing: Hashing,
    /// From Postgres 15.
    pub has_invoker_views: bool,
    pub faults: Vec<String>,
    pub notes: Vec<Note>,
}

/// The tables and columns that `inventory` shows and the database lacks.
pub(crate) fn missing(inventory: &Inventory, catalog: &Catalog) -> Vec<String> {
    let mut missing = Vec::new();
    for ((schema, name), listed) in inventory.tables.iter().filter(|(_, it)| it.view.is_some()) {
        let Some(table) = catalog.find(schema, name) else {
            missing.push(plainly_qualified(schema, name));
            continue;
        };
        let shown = listed
            .columns
            .iter()
            .filter(|(_, it)| it.access != Access::Hidden)
            .map(|(name, _)| name);
        let gone = shown.filter(|name| !table.columns.iter().any(|it| it.name == **name));
        missing.extend(gone.map(|name| format!("{table}.{}", plain(name))));
    }
    missing
}

impl<'a> Designer<'a> {
    pub fn views(&mut self) -> Vec<View<'a>> {
        let (inventory, catalog) = (self.inventory, self.catalog);
        let gone = missing(inventory, catalog).into_iter();
        self.faults.extend(gone.map(|name| {
            format!("{name} does not exist; correct its entry, remove it, or make it hidden")
        }));
        let shown = inventory.tables.iter().filter_map(|((schema, name), listed)| {
            Some((listed.view.as_deref()?, catalog.find(schema, name)?, listed))
        });
        shown.map(|(name, table, listed)| self.view(name, table, listed)).collect()
    }

    fn view(&mut self, name: &'a str, table: &'a Relation, listed: &ListedTable) -> View<'a> {
        let kin = self.catalog.sharing_rows(table);
        self.check_kin(table, listed, &kin);
        let columns: Vec<_> =
            table.columns.iter().filter_map(|column| self.column(table, listed, column)).collect();
        let consults = self.catalog.consulted(table);
        let key: Option<Vec<_>> = (table.primary_key.iter())
            .map(|number| {
                columns.iter().find(|it| {
                    it.source.number == *number && matches!(it.mask, None | Some(Mask::Hash))
                })
            })
            .map(|column| Some(plain(&column?.source.name)))
            .collect();
        let sentences = [
            listed.comment.clone().or_else(|| table.comment.clone()),
            (name != table.name).then(|| format!("Shows {table}.")),
            key.filter(|key| !key.is_empty()).map(|key| format!("Key: {}.", key.join(", "))),
            Some(format!("Sensitivity: {}.", listed.sensitivity.name())),
        ];
        View {
            schema: &self.inventory.schema,
            // An invoker needs grants on all that is read for it: masked columns, and whatever a policy consults.
            is_invoker: self.has_invoker_views
                && consults.is_empty()
                && columns.iter().all(|it| it.mask.is_none()),
            description: paragraph(sentences).unwrap_or_default(),
            name,
            table,
            columns,
            consults,
            kin,
        }
    }

    fn column(
        &mut self,
        table: &Relation,
        listed: &ListedTable,
        source: &'a Column,
    ) -> Option<ViewColumn<'a>> {
        let (entry, name) = (listed.columns.get(&source.name)?, identifier(&source.name));
        let (mask, item) = match entry.access {
            Access::Hidden => return None,
            Access::Open => (None, name),
            Access::Masked(mask) => {
                let Some(expression) = mask::expression(mask, source, &self.hashing) else {
                    let (column, mask, type_name) =
                        (plain(&source.name), mask.name(), &source.type_name);
                    self.faults.push(format!("{table}.{column} has the type {type_name}, which the mask `{mask}` does not take; `redact` takes any"));
                    return None;
                };
                (Some(mask), format!("{expression} AS {name}"))
            }
        };
        if mask.is_none() {
            self.note_copies(table, source);
        }
        let sentences = [
            entry.comment.clone().or_else(|| source.comment.clone()),
            mask.map(mask::explanation),
            self.reference(table, source, entry.access),
            (source.is_indexed && mask.is_none()).then(|| "Indexed.".to_owned()),
        ];
        Some(ViewColumn { source, mask, comment: paragraph(sentences), item })
    }

    /// A view has no foreign keys for an agent to find, so its comments name those that still join.
    fn reference(&self, table: &Relation, column: &Column, access: Access) -> Option<String> {
        self.referenced(table, column).find_map(|(other, theirs)| {
            let listed = self.listed(other)?;
            let joins = listed.access(&theirs.name) == access
                && matches!(access, Access::Open | Access::Masked(Mask::Hash));
            let view =
                plainly_qualified(&self.inventory.schema, listed.view.as_ref().filter(|_| joins)?);
            Some(format!("References {view}.{}.", plain(&theirs.name)))
        })
    }

    fn referenced(
        &self,
        table: &Relation,
        column: &Column,
    ) -> impl Iterator<Item = (&'a Relation, &'a Column)> {
        table.foreign_keys.iter().filter_map(|key| {
            let (at, other) = (
                key.columns.iter().position(|it| *it == column.number)?,
                self.catalog.get(key.table)?,
            );
            Some((other, other.column(*key.references.get(at)?)?))
        })
    }

    fn note_copies(&mut self, table: &Relation, column: &Column) {
        let own = self.catalog.get(table.oid).into_iter();
        let computed = own.flat_map(|own| {
            column.computed_from.iter().filter_map(move |it| Some((own, own.column(*it)?)))
        });
        let is_guarded = |(other, theirs): &(&Relation, &Column)| {
            self.listed(other)
                .is_some_and(|it| it.view.is_some() && it.access(&theirs.name) != Access::Open)
        };
        let guarded = self.referenced(table, column).chain(computed).find(is_guarded);
        if let Some((other, theirs)) = guarded {
            let (own, theirs) = (plain(&column.name), plain(&theirs.name));
            self.notes.push(Note {
                message: format!(
                    "{table}.{own} is open, and its values come from {other}.{theirs}, which is not"
                ),
                fix: None,
            });
        }
    }

    fn check_kin(&mut self, table: &Relation, listed: &ListedTable, kin: &[&Relation]) {
        if let Some(other) = kin
            .iter()
            .find(|it| self.listed(it).is_some_and(|it| it.sensitivity == Sensitivity::Restricted))
        {
            return self
                .faults
                .push(format!("{table} would show rows of {other}, which is restricted"));
        }
        let beneath = self.catalog.beneath(table);
        let children = beneath.iter().skip(1).filter(|_| table.is_table());
        if let Some(child) = children
            .clone()
            .find(|it| self.listed(it).map_or(it.is_listable(), |it| it.view.is_none()))
        {
            return self.faults.push(format!("{table} has the rows of its child {child}, which is hidden or not listed; show both, or hide both"));
        }
        let parents = self.catalog.above(table).split_off(1);
        let parents =
            parents.iter().filter(|it| self.listed(it).is_some_and(|it| it.view.is_some()));
        let stricter = children.chain(parents).find_map(|other| {
            let theirs = self.listed(other)?;
            other
                .columns
                .iter()
                .find(|it| listed.shows_more_of(&it.name, theirs))
                .map(|column| (other, plain(&column.name)))
        });
        if let Some((other, column)) = stricter {
            self.faults.push(format!("{table} shares rows with {other}, and would show more of their {column}; give both the same entry"));
        }
        let guarded = beneath.iter().flat_map(|it| &it.sources).find_map(|(oid, number)| {
            let source = self.catalog.get(*oid).filter(|it| it.is_table())?;
            let column = source.column(*number)?;
            (self.listed(source)?.access(&column.name) != Access::Open)
                .then(|| format!("{source}.{}", plain(&column.name)))
        });
        let message = |column| {
            format!(
                "{table} reads {column}, which is not open; agents get whatever it makes of that"
            )
        };
        self.notes.extend(guarded.map(|column| Note { message: message(column), fix: None }));
    }

    fn listed(&self, relation: &Relation) -> Option<&'a ListedTable> {
        self.inventory.table(&relation.schema, &relation.name)
    }
}

impl View<'_> {
    pub fn quoted(&self) -> String {
        qualified(self.schema, self.name)
    }

    pub fn hashes(&self) -> bool {
        self.columns.iter().any(|column| column.mask == Some(Mask::Hash))
    }

    /// Whether the gate would let this policy's agents read it.
    pub fn is_for(&self, policy: &Policy) -> bool {
        let among = |names: &pgleash_policy::Names, schema, name| {
            names.named(name).any(|it| it.matches(schema, name))
        };
        let reaches_denied =
            self.kin.iter().any(|it| among(&policy.deny_tables, &it.schema, &it.name));
        policy.schemas.as_ref().is_none_or(|all| all.iter().any(|it| it == self.schema))
            && !among(&policy.deny_tables, self.schema, self.name)
            && (!reaches_denied || among(&policy.allow_views, self.schema, self.name))
    }

    /// What follows its name in CREATE VIEW. It has no `security_barrier`, which would keep
    /// conditions from the table's indexes, and no WHERE that would need one.
    pub fn definition(&self) -> String {
        let options = if self.is_invoker { " WITH (security_invoker = true)" } else { "" };
        let items: Vec<_> = self.columns.iter().map(|column| &*column.item).collect();
        format!(
            "{options} AS\n  SELECT\n    {}\n  FROM {}",
            items.join(",\n    "),
            self.table.quoted()
        )
    }

    /// Ends in a digest of the definition. A view follows a renamed table or column, so their numbers count too.
    pub fn comment(&self) -> String {
        let numbers: Vec<_> = self.columns.iter().map(|column| column.source.number).collect();
        let sum = digest(
            &SHA256,
            format!("{}{}{numbers:?}", self.definition(), self.table.oid).as_bytes(),
        );
        format!("{}\n{MARK} {}", self.description, hex::encode(&sum.as_ref()[..6]))
    }
}

impl std::fmt::Display for View<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&plainly_qualified(self.schema, self.name))
    }
}

impl ViewColumn<'_> {
    pub fn result(&self) -> (&str, Oid) {
        self.mask.map_or((&self.source.type_name, self.source.collation), |mask| {
            mask::result(mask, self.source)
        })
    }
}

fn paragraph<const N: usize>(sentences: [Option<String>; N]) -> Option<String> {
    let close =
        |text: String| if text.ends_with(char::is_alphanumeric) { text + "." } else { text };
    sentences.into_iter().flatten().map(close).reduce(|all, next| format!("{all} {next}"))
}
