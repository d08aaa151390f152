//! An approved statement, in the form in which it goes to a backend.

use std::borrow::Cow;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use foldhash::quality::FixedState;
use pgleash_gate::{Approved, Kind};

use super::Settings;
use super::frame::Fields;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Parsed and planned at each use, as the client's unnamed statement would be.
    Unnamed,
    /// Prepared once per backend, because the client named it.
    Named,
    /// Prepared once per backend, because it is a key lookup whose plan cannot depend on its values.
    Lookup,
}

/// The parameter and result types of a statement, as a server described them.
#[derive(Debug, PartialEq, Eq)]
pub struct Shape {
    pub parameter_types: Vec<u32>,
    columns: u64,
}

impl Shape {
    /// `description` is the body of a RowDescription, or empty for NoData.
    pub(super) fn new(parameter_types: Vec<u32>, description: &[u8]) -> Self {
        let mut hasher = FixedState::default().build_hasher();
        let mut fields = Fields(description);
        fields.u16();
        while let (Some(name), Some(column)) = (fields.string(), fields.bytes(18)) {
            // Like Postgres, mind the name and type, but not which table the column came from.
            hasher.write(name);
            hasher.write(&column[6..16]);
        }
        Self { parameter_types, columns: hasher.finish() }
    }
}

pub struct Statement {
    approved: Approved,
    form: Form,
    lifted: bool,
    /// A comment in ASCII that goes before the text.
    byline: Option<Arc<str>>,
    sql: Arc<str>,
    /// The text in the client's encoding, where that differs.
    encoded: Option<Vec<u8>>,
    types: Vec<u32>,
    judged_under: Arc<Settings>,
    /// A prepared statement keeps the tables that its names meant when it was parsed.
    catalog_version: u64,
    shape: OnceLock<Arc<Shape>>,
}

impl Statement {
    /// `types` are those that the client declared.
    pub fn new(
        approved: Approved,
        form: Form,
        types: &[u32],
        (catalog_version, settings): (u64, &Arc<Settings>),
        encode: impl FnOnce(&str) -> Cow<[u8]>,
    ) -> Self {
        let (sql, types, lifted) = match approved.lookup().filter(|_| form == Form::Lookup) {
            Some(lookup) => (lookup.sql.clone(), lookup.types.to_vec(), lookup.values().len() > 0),
            None => (approved.sql().into(), types.to_vec(), false),
        };
        let encoded = match encode(&sql) {
            Cow::Borrowed(_) => None,
            Cow::Owned(bytes) => Some(bytes),
        };
        Self {
            approved,
            form,
            lifted,
            byline: None,
            sql,
            encoded,
            types,
            judged_under: settings.clone(),
            catalog_version,
            shape: OnceLock::new(),
        }
    }

    /// Has the server show whose statement it is.
    pub fn signed(self, byline: &Arc<str>) -> Self {
        Self { byline: Some(byline.clone()), ..self }
    }

    pub(super) fn byline(&self) -> &str {
        self.byline.as_deref().unwrap_or_default()
    }

    /// From a position that the server gave to one in the agent's whole message.
    pub fn source_position(&self, server_position: u32) -> Option<u32> {
        self.approved.source_position(server_position.checked_sub(self.byline().len() as u32)?)
    }

    pub fn approved(&self) -> &Approved {
        &self.approved
    }

    pub fn form(&self) -> Form {
        self.form
    }

    /// Its constants travel as parameters that the client knows nothing of.
    pub fn is_lifted(&self) -> bool {
        self.lifted
    }

    /// The shape that the client has been promised.
    pub fn shape(&self) -> Option<&Arc<Shape>> {
        self.shape.get()
    }

    /// Promises `shape`; false if another one has been promised.
    pub fn promise(&self, shape: &Arc<Shape>) -> bool {
        self.shape.get_or_init(|| shape.clone()) == shape
    }

    /// FETCH and EXECUTE have the shape of whatever their name means at the time.
    pub(super) fn keeps_shape(&self) -> bool {
        !matches!(self.approved.kind(), Kind::Fetch { .. } | Kind::Execute { .. })
    }

    pub(super) fn bytes(&self) -> &[u8] {
        self.encoded.as_deref().unwrap_or(self.sql.as_bytes())
    }

    pub fn holds_under(&self, settings: &Settings) -> bool {
        self.judged_under.reads_alike(settings)
    }

    pub(super) fn types(&self) -> &[u32] {
        &self.types
    }

    /// Equal for two statements that one prepared statement can serve.
    pub(super) fn identity(&self) -> impl Eq + Hash {
        let owner = (!self.approved.is_shareable()).then_some(std::ptr::from_ref(self));
        (&self.sql, &self.byline, &self.types, self.lifted, self.catalog_version, owner)
    }
}
