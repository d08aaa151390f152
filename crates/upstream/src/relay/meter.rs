//! Counts what one result delivers, against its caps.

use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cap {
    Rows(u64),
    Bytes(u64),
    RowBudget,
    ByteBudget,
}

/// What all of an agent's results draw on.
pub trait Purse: Send + Sync {
    /// Takes nothing unless it has both.
    fn pay(&self, rows: u64, bytes: u64) -> Result<(), Cap>;
}

/// Lives as long as its portal or cursor, so that it counts across fetches.
#[derive(Clone)]
pub struct Meter {
    pub rows: u64,
    pub bytes: u64,
    /// Rows that MOVE has passed over where our LIMIT counts them too.
    pub skipped: u64,
    /// The cap that a row has run into. No later row passes, however small.
    pub reached: Option<Cap>,
    /// The next line of a COPY names the columns, and is not a row.
    pub header: bool,
    pub purse: Option<Arc<dyn Purse>>,
    max_rows: u64,
    max_bytes: u64,
}

impl Meter {
    pub fn new(max_rows: u64, max_bytes: u64) -> Self {
        Self {
            rows: 0,
            bytes: 0,
            skipped: 0,
            reached: None,
            header: false,
            purse: None,
            max_rows,
            max_bytes,
        }
    }

    pub fn max_rows(&self) -> u64 {
        self.max_rows
    }

    pub(super) fn admit_row(&mut self, size: usize) -> Result<(), Cap> {
        let rows = u64::from(!self.header);
        let admitted = match self.rows.saturating_add(self.skipped) >= self.max_rows {
            true => Err(Cap::Rows(self.max_rows)),
            false => self.admit(rows, size as u64),
        };
        (self.header, self.reached) = (false, admitted.err());
        admitted
    }

    /// Notices can carry data too, so they share the byte cap.
    pub(super) fn admit_bytes(&mut self, size: usize) -> bool {
        self.admit(0, size as u64).is_ok()
    }

    fn admit(&mut self, rows: u64, bytes: u64) -> Result<(), Cap> {
        if bytes > self.max_bytes - self.bytes {
            return Err(Cap::Bytes(self.max_bytes));
        }
        self.purse.as_ref().map_or(Ok(()), |purse| purse.pay(rows, bytes))?;
        (self.rows, self.bytes) = (self.rows + rows, self.bytes + bytes);
        Ok(())
    }
}
