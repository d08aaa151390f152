//! Counts what one result delivers, against its caps.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cap {
    Rows(u64),
    Bytes(u64),
}

/// Lives as long as its portal or cursor, so that it counts across fetches.
#[derive(Clone, Debug)]
pub struct Meter {
    pub rows: u64,
    pub bytes: u64,
    /// Rows that MOVE has passed over where our LIMIT counts them too.
    pub skipped: u64,
    /// The cap that a row has run into. No later row passes, however small.
    pub reached: Option<Cap>,
    /// The next line of a COPY names the columns, and is not a row.
    pub header: bool,
    max_rows: u64,
    max_bytes: u64,
}

impl Meter {
    pub fn new(max_rows: u64, max_bytes: u64) -> Self {
        Self { rows: 0, bytes: 0, skipped: 0, reached: None, header: false, max_rows, max_bytes }
    }

    pub fn max_rows(&self) -> u64 {
        self.max_rows
    }

    pub(super) fn admit_row(&mut self, size: usize) -> Result<(), Cap> {
        let cap = if self.rows.saturating_add(self.skipped) >= self.max_rows {
            Cap::Rows(self.max_rows)
        } else if self.admit_bytes(size) {
            self.rows += u64::from(!std::mem::take(&mut self.header));
            return Ok(());
        } else {
            Cap::Bytes(self.max_bytes)
        };
        self.reached = Some(cap);
        Err(cap)
    }

    /// Notices can carry data too, so they share the byte cap.
    pub(super) fn admit_bytes(&mut self, size: usize) -> bool {
        let fits = size as u64 <= self.max_bytes - self.bytes;
        if fits {
            self.bytes += size as u64;
        }
        fits
    }
}
