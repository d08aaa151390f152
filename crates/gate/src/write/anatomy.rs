//! What a write depends on beyond the catalog snapshot, for the listed tables and all that they lead to.

use foldhash::{HashMap, HashSet};
use pgleash_policy::Operation;
use serde::Deserialize;

use crate::catalog::{Catalog, Oid, Relation, Tree};
use crate::refusal::{Refusal, Result};

/// As one writing role finds it, on behalf of one reading role.
#[derive(Deserialize)]
pub struct Anatomy {
    /// What the reading role has a grant on: these columns, or with `None` all.
    readable: HashMap<Oid, Option<Vec<String>>>,
    /// The schemas that it may use.
    usable: HashSet<Oid>,
    /// The views that read as their invoker what it has no grant on.
    pub(super) barred_views: HashSet<Oid>,
    /// The functions that only the writing role may call.
    pub(super) barred_functions: HashSet<Oid>,
    /// The tables whose row-level security would show the writing role more than the reading one.
    pub(super) unbound: HashSet<Oid>,
    tables: HashMap<Oid, Parts>,
}

#[derive(Deserialize)]
pub(super) struct Parts {
    pub columns: Vec<Column>,
    /// System columns too.
    pub can_select_all: bool,
    pub can_delete: bool,
    /// The columns of each key that names one row, the primary one first.
    pub keys: Vec<Vec<String>>,
    pub partition_key: Vec<String>,
    /// The constraints, each with its name in words.
    pub checks: Vec<(String, Tree)>,
    /// The same for the expressions that any plan evaluates: those of indexes, partition keys and statistics.
    pub expressions: Vec<(String, Tree)>,
    pub row_policies: Tree,
    /// A view's query, as Postgres stores it.
    action: Option<String>,
    pub triggers: Vec<Trigger>,
    pub rules: Vec<Rule>,
    /// The foreign keys that refer to it and change their own table.
    pub cascades: Vec<ForeignKey>,
}

#[derive(Deserialize)]
pub(super) struct Column {
    pub name: String,
    /// As SQL.
    pub type_name: String,
    pub is_identity: bool,
    pub is_generated: bool,
    /// Or the expression that generates it.
    pub default: Option<Tree>,
    /// The columns that this expression reads.
    pub sources: Vec<String>,
    /// It has CURRENT_DATE or one of its kin.
    pub reads_clock: bool,
    pub can_select: bool,
    pub can_insert: bool,
    pub can_update: bool,
}

#[derive(Deserialize)]
pub(super) struct Trigger {
    pub name: String,
    /// `pg_trigger.tgtype`.
    flags: u8,
    /// Of UPDATE OF.
    pub columns: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Rule {
    pub name: String,
    /// `pg_rewrite.ev_type`.
    event: char,
    pub is_instead: bool,
}

#[derive(Deserialize)]
pub(super) struct ForeignKey {
    pub name: String,
    pub table: Oid,
    pub columns: Vec<String>,
    pub referenced: Vec<String>,
    /// As in `pg_constraint`: `c` cascades, `n` sets NULL and `d` sets the default.
    pub on_delete: char,
    pub on_update: char,
    /// It refers to a table that this one is a partition of.
    pub is_inherited: bool,
}

/// The one relation under a view, and each of the view's columns that is one of its own.
pub(super) struct Underlying<'a> {
    pub relation: &'a Relation,
    pub columns: HashMap<&'a str, &'a str>,
    /// The view has a WHERE.
    pub is_filtered: bool,
}

impl Anatomy {
    pub(super) fn parts(&self, relation: &Relation) -> Result<&Parts> {
        self.tables.get(&relation.oid).ok_or_else(|| {
            Refusal::unknown(
                "42704",
                format_args!("pgleash: {} has changed while it was read", relation.name),
            )
        })
    }

    pub(super) fn can_read(&self, relation: &Relation, column: &str) -> bool {
        let granted = self.readable.get(&relation.oid);
        let is_open =
            self.usable.contains(&relation.schema) && !self.barred_views.contains(&relation.oid);
        is_open
            && granted
                .is_some_and(|it| it.as_ref().is_none_or(|some| some.iter().any(|it| it == column)))
    }
}

impl Parts {
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|it| it.name == name)
    }

    /// `None` unless it is a view with a plain column. Only the outermost query's targets count,
    /// and a name in the text has its braces and spaces escaped.
    pub fn underlying<'a>(
        &self,
        view: &'a Relation,
        catalog: &'a Catalog,
    ) -> Option<Underlying<'a>> {
        let (mut outermost, mut depth) = (String::new(), 0);
        let mut characters = self.action.as_ref()?.chars();
        while let Some(character) = characters.next() {
            match character {
                '\\' => outermost.extend(characters.next().map(|_| '_')),
                '{' => depth += 1,
                '}' => depth -= 1,
                _ if depth == 2 => outermost.push(character),
                _ => {}
            }
        }
        let (mut relation, mut columns) = (None, HashMap::default());
        for target in outermost.split(" :resno ").skip(1) {
            let number =
                |text: &str| text.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok();
            let field = |name| number(target.rsplit_once(name)?.1);
            let own = view.column_name(number(target)?.try_into().ok()?);
            let Some((own, table)) = own.zip(catalog.relations.get(field(" :resorigtbl ")?)) else {
                continue;
            };
            if relation.get_or_insert(table).oid != table.oid {
                return None;
            }
            columns.extend(
                table
                    .column_name(field(" :resorigcol ")?.try_into().ok()?)
                    .map(|theirs| (own, theirs)),
            );
        }
        Some(Underlying {
            relation: relation?,
            columns,
            is_filtered: !outermost.contains(" :quals <>"),
        })
    }
}

impl Trigger {
    pub fn fires_on(&self, operation: Operation) -> bool {
        let bit = match operation {
            Operation::Insert => 1 << 2,
            Operation::Delete => 1 << 3,
            Operation::Update => 1 << 4,
        };
        self.flags & bit != 0
    }

    pub fn is_before_row(&self) -> bool {
        self.flags & 0b11 == 0b11
    }

    pub fn is_instead(&self) -> bool {
        self.flags & (1 << 6) != 0
    }
}

impl Rule {
    pub fn fires_on(&self, operation: Operation) -> bool {
        matches!(
            (self.event, operation),
            ('2', Operation::Update) | ('3', Operation::Insert) | ('4', Operation::Delete)
        )
    }
}
