//! A bound statement or a cursor, and how much of its limits it has used.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use pgleash_gate::{Approved, Kind, Seek};
use pgleash_ledger::SoFar;
use pgleash_upstream::relay::{Cap, Meter, Settings};

use super::judge::Prepared;
use super::pins::PinId;
use super::plan::Probation;
use super::verb::Invocation;
use crate::Failure;

pub(super) struct Portal {
    pub prepared: Arc<Prepared>,
    /// For EXECUTE, the PREPARE that it runs.
    pub body: Option<Arc<Prepared>>,
    /// For the audit log.
    pub parameters: Vec<Option<String>>,
    /// The backend that it lives on, unless the proxy answers it.
    pub home: Option<PinId>,
    pub bound_under: Arc<Settings>,
    /// How many savepoints the connection had made before it.
    pub epoch: u64,
    /// It is the cursor that a DECLARE made, and not the portal that ran the DECLARE.
    pub is_cursor: bool,
    /// For FETCH, the cursor that it was first run on.
    pub cursor: OnceLock<Arc<Portal>>,
    pub usage: Mutex<Usage>,
}

/// All fetches from one portal share one set of caps and one timeout.
pub(super) struct Usage {
    pub meter: Meter,
    /// The rows and bytes that earlier audit records have counted.
    pub recorded: (u64, u64),

    pub spent: Duration,
    /// An execution of it has ended.
    pub has_run: bool,
    /// A FETCH or MOVE has been tied to it.
    pub is_fetched: bool,
    /// Why it can give no more rows: the backend has lost it, or has gone past rows that were not delivered.
    pub broken: Option<Failure>,
    pub probation: Option<Box<Probation>>,
    pub invocation: Option<Box<Invocation>>,
}

impl Usage {
    pub fn new(meter: Meter) -> Mutex<Self> {
        Mutex::new(Self {
            meter,
            recorded: (0, 0),

            spent: Duration::ZERO,
            has_run: false,
            is_fetched: false,
            broken: None,
            probation: None,
            invocation: None,
        })
    }

    pub fn check_usable(&self) -> Result<(), Failure> {
        self.broken.clone().map_or(Ok(()), Err)
    }

    /// The rows and bytes delivered since the last call.
    pub fn take_delivered(&mut self) -> (u64, u64) {
        let (rows, bytes) =
            std::mem::replace(&mut self.recorded, (self.meter.rows, self.meter.bytes));
        (self.meter.rows - rows, self.meter.bytes - bytes)
    }

    /// What had been delivered before the rows and bytes that were taken last.
    pub fn delivered_before(&self, (rows, bytes): (u64, u64)) -> SoFar {
        SoFar {
            rows: self.recorded.0.saturating_sub(rows),
            bytes: self.recorded.1.saturating_sub(bytes),
            ..SoFar::default()
        }
    }

    /// For a portal whose query has our LIMIT, and so seems to end just past the cap:
    /// going there without delivering the rows would make it look like the true end.
    pub fn skip_within_cap(&mut self, rows: u64) -> Result<(), Failure> {
        self.meter.skipped = self.meter.skipped.saturating_add(rows);
        match self.meter.rows.saturating_add(self.meter.skipped) > self.meter.max_rows() {
            true => Err(Failure::over_cap(Cap::Rows(self.meter.max_rows()))),
            false => Ok(()),
        }
    }

    /// How many rows `seek` passes over before the one that it fetches.
    pub fn distance(&self, seek: Seek) -> u64 {
        match seek {
            Seek::Forward | Seek::Backward => 0,
            Seek::Absolute(row) => u64::try_from(row)
                .unwrap_or(0)
                .saturating_sub(self.meter.rows + self.meter.skipped + 1),
            Seek::Relative(rows) => u64::try_from(rows).unwrap_or(0).saturating_sub(1),
        }
    }
}

impl Portal {
    pub fn approved(&self) -> &Approved {
        self.prepared.approved()
    }

    /// The statement whose rows it gives.
    pub fn query(&self) -> &Arc<Prepared> {
        self.body.as_ref().unwrap_or(&self.prepared)
    }

    /// The portal whose limits apply: for FETCH the cursor, else itself.
    pub fn source(&self) -> &Self {
        self.cursor.get().map_or(self, |cursor| cursor)
    }

    pub fn reads_data(&self) -> bool {
        self.approved().reads_data() || self.query().approved().reads_data()
    }

    /// It outlives its transaction.
    pub fn is_held(&self) -> bool {
        self.is_cursor && matches!(self.approved().kind(), Kind::Declare { hold: true, .. })
    }

    pub fn size(&self) -> usize {
        let parameters = self
            .parameters
            .iter()
            .map(|value| size_of_val(value) + value.as_ref().map_or(0, String::len));
        self.prepared.size() + parameters.sum::<usize>()
    }
}
