//! Stands where a client's socket would, and turns the rows that it is sent into JSON.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::{Buf, BytesMut};
use pgleash_gate::Catalog;
use pgleash_policy::McpLimits;
use pgleash_upstream::relay::frame::{self, Fields};
use pgleash_upstream::relay::{Cap, Link};

use super::long_row::LongRow;
use super::{Column, Extent, Rows};
use crate::Failure;

pub(crate) struct Collector {
    pub rows: Rows,
    pub failure: Option<Failure>,
    limits: McpLimits,
    extent: Extent,
    catalog: Arc<Catalog>,
    unread: BytesMut,
    long_row: Option<LongRow>,
    last_row: Vec<u8>,
}

impl Collector {
    pub fn new(limits: McpLimits, extent: Extent, catalog: Arc<Catalog>, audit_id: u64) -> Self {
        let rows = Rows { audit_id, ..Rows::default() };
        Self {
            rows,
            failure: None,
            limits,
            extent,
            catalog,
            unread: BytesMut::new(),
            long_row: None,
            last_row: Vec::new(),
        }
    }

    /// Takes the next part of what a client would be sent.
    pub fn take(&mut self, output: BytesMut) {
        let mut unread = std::mem::take(&mut self.unread);
        unread.unsplit(output);
        while self.finish_long_row(&mut unread)
            && let Some((tag, size)) = frame::header(&unread)
        {
            if tag == b'D' && size > Link::CHUNK {
                unread.advance(frame::HEADER);
                self.long_row = Some(LongRow::new(size - frame::HEADER));
                continue;
            }
            if size > unread.len() {
                break;
            }
            match tag {
                b'T' => self.describe(&unread[frame::HEADER..size]),
                b'D' if !self.rows.has_more => self.add_row(&unread[frame::HEADER..size]),
                _ => {}
            }
            unread.advance(size);
        }
        self.unread = unread;
    }

    /// The statement has ended, with `relay_cap` if the relay dropped rows. Returns the rows and
    /// bytes that the agent will get, and the cap that it must be told of.
    pub fn close(&mut self, relay_cap: Option<Cap>) -> ((u64, u64), Option<Cap>) {
        if let Some(cap) = relay_cap.filter(|_| !self.rows.has_more) {
            self.rows.stop(cap, self.extent);
        }
        self.rows.last = values(&self.last_row).map(|value| value.map(Cow::into_owned)).collect();
        ((self.rows.count, self.rows.json.len() as u64), self.rows.cap)
    }

    /// False while one is under way.
    fn finish_long_row(&mut self, unread: &mut BytesMut) -> bool {
        if let Some(row) = self.long_row.take_if(|row| row.take(unread, &self.limits))
            && !self.rows.has_more
        {
            self.add_row(&row.body);
        }
        self.long_row.is_none()
    }

    fn describe(&mut self, description: &[u8]) {
        let mut fields = Fields(description);
        let count = usize::from(fields.u16().unwrap_or(0));
        let shown = if let Extent::Page { shown, .. } = self.extent { shown } else { count };
        let columns = std::iter::from_fn(|| {
            let (name, _, type_oid, _) =
                (fields.string()?, fields.bytes(6)?, fields.u32()?, fields.bytes(8)?);
            let (name, type_name) =
                (String::from_utf8_lossy(name).into_owned(), self.catalog.name_of_type(type_oid));
            Some(Column { name, type_name, is_cut: false, type_oid })
        });
        self.rows.columns = columns.take(shown).collect();
    }

    fn add_row(&mut self, row: &[u8]) {
        // The relay has paid for it.
        let is_taken = self.rows.add(values(row), (&self.limits, self.extent), |_| Ok(()));
        if is_taken && matches!(self.extent, Extent::Page { .. }) {
            row.clone_into(&mut self.last_row);
        }
    }
}

/// The values of a DataRow.
fn values(row: &[u8]) -> impl Iterator<Item = Option<Cow<'_, str>>> {
    let mut fields = Fields(row);
    fields.u16();
    // The lossy conversion checks byte by byte, so valid text is spared it.
    let text =
        |bytes| str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from);
    std::iter::from_fn(move || fields.value()).map(move |value| value.map(text))
}
