//! What an agent has left of its budget. Statements draw on it in memory, and `keeping` settles
//! that with the state store.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use pgleash_ledger::store::{Amount, Period};
use pgleash_policy::Budget;
use pgleash_upstream::relay::{Cap, Purse};
use tokio::time::Instant;

use crate::Failure;

/// How often a running statement is charged, and stopped if nothing is left.
const TICK: Duration = Duration::from_millis(100);

pub(crate) struct Account(Mutex<Books>);

struct Books {
    budget: Budget,
    /// As the store last had them, oldest first, with what other processes have spent. `None` until it is asked.
    periods: Option<Vec<Period>>,
    stored: Amount,
    /// On its way to the store.
    sent: Amount,
    unsent: Amount,
    /// The window may have changed since the last settlement.
    is_revised: bool,
}

/// What an account brings to a settlement.
pub(crate) struct Due {
    pub window: Duration,
    pub amount: Amount,
    /// All of its periods are to be read.
    pub is_unknown: bool,
}

#[derive(Clone, Copy)]
enum Resource {
    Time,
    Rows,
    Bytes,
}

/// Charges the time for which it lives.
pub(crate) struct Stopwatch {
    account: Arc<Account>,
    charged: Instant,
}

impl Account {
    pub fn new(budget: Budget) -> Self {
        let (stored, sent, unsent) = Default::default();
        Self(Mutex::new(Books { budget, periods: None, stored, sent, unsent, is_revised: false }))
    }

    /// What has been spent stays spent.
    pub fn revise(&self, budget: Budget) {
        let books = &mut *self.0.lock();
        (books.budget, books.is_revised) = (budget, true);
    }

    pub fn is_open(&self) -> bool {
        self.0.lock().periods.is_some()
    }

    /// A statement that reads only the system catalogs needs no rows or bytes.
    pub fn admit(&self, reads_data: bool) -> Result<(), Failure> {
        let (books, now) = (&mut *self.0.lock(), Timestamp::now());

        books.forget_lapsed(now);
        let needed = [Resource::Time, Resource::Rows, Resource::Bytes];
        let needed = &needed[..if reads_data { 3 } else { 1 }];
        needed.iter().try_for_each(|resource| books.check(*resource, now))
    }

    /// For what has been used already, or with a negative amount given back.
    pub fn charge(&self, amount: Amount) {
        let books = &mut *self.0.lock();
        books.unsent = books.unsent + amount;
    }

    pub fn stopwatch(self: &Arc<Self>, now: Instant) -> Option<Stopwatch> {
        self.0.lock().budget.time.map(|_| Stopwatch { account: self.clone(), charged: now })
    }

    pub fn is_settled(&self) -> bool {
        let books = self.0.lock();
        books.sent == Amount::default() && books.unsent == Amount::default()
    }

    /// The store has what a failed settlement was to add.
    pub fn confirm_sent(&self) {
        let books = &mut *self.0.lock();
        books.stored = books.stored + std::mem::take(&mut books.sent);
    }

    pub fn begin_settlement(&self) -> Due {
        let books = &mut *self.0.lock();
        // `sent` still has what a failed settlement was to add.
        books.sent = books.sent + std::mem::take(&mut books.unsent);
        let is_unknown = std::mem::take(&mut books.is_revised) || books.periods.is_none();
        Due { window: books.budget.window, amount: books.sent, is_unknown }
    }

    /// Unless `read` is all that the store has, other periods stay as they were.
    pub fn end_settlement(&self, read: &[Period], is_whole: bool) {
        let books = &mut *self.0.lock();
        let periods = books.periods.get_or_insert_default();
        periods.retain(|_| !is_whole);
        for period in read {
            match periods.binary_search_by_key(&period.until, |it| it.until) {
                Ok(at) => periods[at] = *period,
                Err(at) => periods.insert(at, *period),
            }
        }
        if is_whole || !read.is_empty() {
            books.stored = sum(periods);
        }
        books.sent = Amount::default();
        books.forget_lapsed(Timestamp::now());
    }
}

impl Purse for Account {
    fn pay(&self, rows: u64, bytes: u64) -> Result<(), Cap> {
        let books = &mut *self.0.lock();
        let price = Amount { microseconds: 0, rows: rows as i64, bytes: bytes as i64 };
        let after = books.used() + price;
        for (resource, cap) in
            [(Resource::Rows, Cap::RowBudget), (Resource::Bytes, Cap::ByteBudget)]
        {
            if resource.limit(&books.budget).is_some_and(|limit| resource.of(after) > limit) {
                return Err(cap);
            }
        }
        books.unsent = books.unsent + price;
        Ok(())
    }
}

impl Books {
    fn used(&self) -> Amount {
        self.stored + self.sent + self.unsent
    }

    fn forget_lapsed(&mut self, now: Timestamp) {
        let start = now - self.budget.window;
        if let Some(periods) =
            self.periods.as_mut().filter(|it| it.first().is_some_and(|it| it.until <= start))
        {
            periods.retain(|period| period.until > start);
            self.stored = sum(periods);
        }
    }

    fn check(&self, resource: Resource, now: Timestamp) -> Result<(), Failure> {
        let Some(limit) = resource.limit(&self.budget) else { return Ok(()) };
        let Some(periods) = &self.periods else {
            let message = "this agent's budget cannot be read from the state store";
            return Err(Failure::refusal("53400", "budget", message).hint("Try again shortly."));
        };
        let mut used = resource.of(self.used());
        if used < limit {
            return Ok(());
        }
        let relief = periods.iter().find(|period| {
            used -= resource.of(period.amount);
            used < limit
        });
        let window = self.budget.window;
        let wait = relief
            .map_or(window, |period| period.until.duration_since(now - window).unsigned_abs());
        let wait = Duration::from_secs(wait.as_secs_f64().ceil() as u64);
        let [window, later] = [window, wait].map(humantime::format_duration);
        let amount = resource.describe(&self.budget);
        let message = format!("this agent has used its budget of {amount} in {window} (budget)");
        Err(Failure::refusal("53400", "budget", message)
            .hint(format!("Try again in {later}."))
            .until(wait))
    }
}

impl Resource {
    fn of(self, amount: Amount) -> i64 {
        match self {
            Self::Time => amount.microseconds,
            Self::Rows => amount.rows,
            Self::Bytes => amount.bytes,
        }
    }

    fn limit(self, budget: &Budget) -> Option<i64> {
        match self {
            Self::Time => budget.time.map(|time| time.as_micros() as i64),
            Self::Rows => budget.rows.map(|rows| rows as i64),
            Self::Bytes => budget.bytes.map(|bytes| bytes.as_u64() as i64),
        }
    }

    fn describe(self, budget: &Budget) -> String {
        match self {
            Self::Time => format!(
                "{} of database time",
                humantime::format_duration(budget.time.unwrap_or_default())
            ),
            Self::Rows => format!("{} rows", budget.rows.unwrap_or_default()),
            Self::Bytes => budget.bytes.unwrap_or_default().display().si().to_string(),
        }
    }
}

impl Stopwatch {
    pub fn next_tick(&self) -> Instant {
        self.charged + TICK
    }

    /// Charges the time so far, and fails if none is left.
    pub fn tick(&mut self) -> Result<(), Failure> {
        self.charge();
        self.account.admit(false).map_err(Failure::midway)
    }

    fn charge(&mut self) {
        let since = std::mem::replace(&mut self.charged, Instant::now());
        let microseconds = (self.charged - since).as_micros() as i64;
        self.account.charge(Amount { microseconds, ..Amount::default() });
    }
}

impl Drop for Stopwatch {
    fn drop(&mut self) {
        self.charge();
    }
}

fn sum(periods: &[Period]) -> Amount {
    periods.iter().fold(Amount::default(), |sum, period| sum + period.amount)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(rows: i64) -> Amount {
        Amount { rows, ..Amount::default() }
    }

    fn account() -> Account {
        Account::new(Budget {
            window: Duration::from_hours(1),
            time: None,
            rows: Some(10),
            bytes: None,
        })
    }

    #[test]
    fn the_wait_is_until_enough_has_left_the_window() {
        let account = account();
        assert!(account.admit(true).unwrap_err().message().contains("cannot be read"));
        let period = |minutes: u64, amount| Period {
            until: Timestamp::now() - Duration::from_mins(60 - minutes),
            amount: rows(amount),
        };
        account.end_settlement(&[period(0, 100), period(50, 8), period(5, 1), period(20, 3)], true);
        assert_eq!(account.admit(true).unwrap_err().retry_after(), Some(Duration::from_mins(20)));
        assert!(account.admit(false).is_ok());
    }

    #[test]
    fn nothing_is_lost_or_doubled_while_the_store_fails() {
        let account = account();
        account.pay(4, 0).unwrap();
        assert_eq!(account.begin_settlement().amount, rows(4));
        account.pay(6, 0).unwrap();
        assert_eq!(account.pay(1, 0), Err(Cap::RowBudget));
        assert_eq!(account.begin_settlement().amount, rows(10));
        let until = Timestamp::now();
        account.end_settlement(&[Period { until, amount: rows(10) }], true);
        assert_eq!(account.begin_settlement().amount, rows(0));
        account.end_settlement(&[], false);
        assert_eq!(account.pay(1, 0), Err(Cap::RowBudget));
        account.end_settlement(&[Period { until, amount: rows(9) }], false);
        assert_eq!([account.pay(1, 0), account.pay(1, 0)], [Ok(()), Err(Cap::RowBudget)]);
    }
}
