//! The rows of a tool's answer, written as JSON within its caps.

use std::sync::Arc;

use pgleash_policy::McpLimits;
use pgleash_upstream::relay::Cap;

use super::{Extent, value};

#[derive(Default)]
pub struct Rows {
    pub columns: Vec<Column>,
    /// The rows as JSON arrays, with commas between them.
    pub json: Vec<u8>,
    pub count: u64,
    /// The query has further rows.
    pub has_more: bool,
    /// The cap that kept back rows which were asked for.
    pub cap: Option<Cap>,
    /// For a page: the last row's values, with the columns that are not shown. Each is whole up to 1 kB.
    pub last: Vec<Option<String>>,
    /// The `id` of the call's audit record.
    pub audit_id: u64,
    /// The server that answered.
    pub server: Option<Arc<str>>,
}

pub struct Column {
    pub name: String,
    pub type_name: String,
    /// Some value of it was cut at `max_cell_chars`.
    pub is_cut: bool,
    pub(super) type_oid: u32,
}

impl Column {
    /// By Postgres's short name for its type.
    pub fn new(name: String, type_name: String) -> Self {
        Self { name, type_oid: value::oid_of(&type_name), type_name, is_cut: false }
    }
}

impl Rows {
    /// Takes a row if it fits and `pay` takes its bytes. Otherwise the answer is full.
    pub(super) fn add(
        &mut self,
        values: impl Iterator<Item = Option<impl AsRef<str>>>,
        (limits, extent): (&McpLimits, Extent),
        pay: impl FnOnce(u64) -> Result<(), Cap>,
    ) -> bool {
        if let Extent::AtMost(size) | Extent::Page { size, .. } = extent
            && self.count >= size
        {
            self.stop(Cap::Rows(size), extent);
            return false;
        }
        let Self { json, columns, count, .. } = self;
        let (start, max_bytes) = (json.len(), limits.max_bytes.as_u64());
        let mut cut = Vec::new();
        json.extend_from_slice(if *count == 0 { b"[" } else { b",[" });
        for (at, (column, text)) in columns.iter().zip(values).enumerate() {
            json.extend_from_slice(if at == 0 { b"" } else { b"," });
            match text {
                None => json.extend_from_slice(b"null"),
                Some(text) => cut.extend(
                    value::write(json, text.as_ref(), column.type_oid, limits.max_cell_chars)
                        .then_some(at),
                ),
            }
        }
        json.push(b']');
        let fits = if json.len() as u64 > max_bytes { Err(Cap::Bytes(max_bytes)) } else { Ok(()) };
        if let Err(cap) = fits.and_then(|()| pay((json.len() - start) as u64)) {
            json.truncate(start);
            self.stop(cap, extent);
            return false;
        }
        *count += 1;
        cut.into_iter().for_each(|at| columns[at].is_cut = true);
        true
    }

    pub(super) fn stop(&mut self, cap: Cap, extent: Extent) {
        let is_full_page = matches!(extent, Extent::Page { size, .. } if self.count == size);
        (self.has_more, self.cap) = (true, (!is_full_page).then_some(cap));
    }
}
