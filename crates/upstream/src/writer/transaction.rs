//! The one place where an agent's statement runs in a transaction that can be committed.

use std::collections::BTreeMap;
use std::sync::Arc;

use pgleash_gate::{ApprovedWrite, Face};
use pgleash_policy::spelling::array;

use super::Writer;
use super::line::{Line, Setback, Table};
use crate::relay::Settings;
use crate::{ServerError, Want};

const APPLY_SETTINGS: &str = "select pg_catalog.count(pg_catalog.set_config(name, value, true))
    from rows from (pg_catalog.unnest($1::pg_catalog.text[]), pg_catalog.unnest($2::pg_catalog.text[])) settings (name, value)";
pub(super) const SERVER_LIFE: &str =
    "pg_catalog.date_part('epoch', pg_catalog.pg_postmaster_start_time())";

/// Rows inserted, updated and deleted, by table.
pub type Tally = BTreeMap<u32, [u64; 3]>;

/// Dropping it ends its backend, so that nothing is kept.
pub struct Transaction {
    line: Line,
    pub write: Arc<ApprovedWrite>,
    sql: String,
    params: Vec<Option<String>>,
}

/// What a write has done, once its deferred constraints have fired.
pub struct Outcome {
    pub returned: Table,
    /// By the server's own count. Empty for a write without side effects, which returns all its rows.
    pub tally: Tally,
    /// Why that count is not whole.
    pub uncounted: Option<String>,
    /// The transaction's id.
    pub xid: String,
    /// Differs between any two starts of a server.
    pub server_life: String,
    /// When the transaction began and the write ended, in ISO form and the transaction's zone.
    pub times: [String; 2],
}

impl Writer {
    /// Takes the write's locks and runs nothing of it. It comes with the transaction even if that has failed,
    /// since the cause may be a change of the catalog.
    pub async fn begin(
        &self,
        want: Want,
        (write, params, byline): (Arc<ApprovedWrite>, &[Option<String>], &str),
        settings: &Settings,
        is_serializable: bool,
    ) -> Result<(Transaction, Result<(), Setback>), Setback> {
        let mut line = Line::new(self.pool.lease(Want { primary: true, ..want }).await?);
        if write.runs_foreign_code {
            line.lease().link().soil();
        }
        // One snapshot for all of it is what makes a row's before exact.
        match is_serializable {
            true => line.queue_kept(
                "pgleash_begin_serializable",
                "BEGIN ISOLATION LEVEL SERIALIZABLE, READ WRITE",
                [],
            ),
            false => line.queue_kept(
                "pgleash_begin_write",
                "BEGIN ISOLATION LEVEL REPEATABLE READ, READ WRITE",
                [],
            ),
        }
        apply(&mut line, settings.iter().chain([(ApprovedWrite::COUNTER, "0")]));
        write.locks.iter().for_each(|sql| line.parse("", sql));
        let locked = line.run().await.map(drop);
        Ok((
            Transaction {
                line,
                sql: byline.to_owned() + &write.sql(),
                write,
                params: params.into(),
            },
            locked,
        ))
    }

    /// Has Postgres analyse a query of the operator's, and no more.
    pub async fn parse(&self, sql: &str, search_path: &str) -> Result<(), Setback> {
        let mut line = Line::new(self.notary.borrow().await?);
        apply(&mut line, [("search_path", search_path)].into_iter());
        line.parse("", sql);
        let outcome = line.run().await.map(drop);
        line.give_back();
        outcome
    }
}

pub(super) fn apply<'a>(line: &mut Line, settings: impl Iterator<Item = (&'a str, &'a str)>) {
    let (names, values): (Vec<_>, Vec<_>) = settings.unzip();
    line.queue_kept(
        "pgleash_settings",
        APPLY_SETTINGS,
        [Some(&*array(names)), Some(&*array(values))],
    );
}

impl Transaction {
    /// The JSON of its plan. Postgres also checks the grants.
    pub async fn explain(&mut self) -> Result<Option<String>, Setback> {
        const EXPLAIN: &str = "EXPLAIN (FORMAT JSON, VERBOSE, SETTINGS) ";
        self.line.queue(&[EXPLAIN, &self.sql].concat(), self.params.iter().map(Option::as_deref));
        let tables = self.line.run().await.map_err(|it| self.placed(it, 0, EXPLAIN.len()))?;
        Ok(tables.first().and_then(Table::value).map(str::to_owned))
    }

    /// No cascade is followed for more than `most` rows at a time.
    pub async fn execute(&mut self, most: u64) -> Result<Outcome, Setback> {
        let (write, mut before) = (self.write.clone(), 0);
        if write.has_side_effects {
            self.queue_tally();
            for (number, cascade) in write.cascades.iter().enumerate() {
                let query = write.past_of(cascade, most);
                self.line.queue(
                    &format!("DECLARE pgleash_past{number} NO SCROLL CURSOR FOR {query}"),
                    [],
                );
            }
            before = 1 + write.cascades.len();
        }
        self.line.queue(&self.sql, self.params.iter().map(Option::as_deref));
        self.line.queue_kept("pgleash_fire", "SET CONSTRAINTS ALL IMMEDIATE", []);
        let stamp = format!(
            "select pg_catalog.pg_current_xact_id(), {SERVER_LIFE}, pg_catalog.now(), pg_catalog.clock_timestamp()"
        );
        self.line.queue_kept("pgleash_stamp", &stamp, []);
        if write.has_side_effects {
            self.queue_tally();
            let looks_at_locks = if write.runs_foreign_code { "t" } else { "f" };
            self.line.queue_kept(
                "pgleash_uncounted",
                include_str!("uncounted.sql"),
                [Some(looks_at_locks)],
            );
        }
        let mut tables = self.line.run().await.map_err(|it| self.placed(it, before, 0))?;
        let mut take = |at: usize| tables.get_mut(at).map(std::mem::take).unwrap_or_default();
        let (returned, mut stamp) = (take(before), take(before + 2).rows.into_iter().flatten());
        let [xid, server_life, began, ended] =
            [(); 4].map(|()| stamp.next().flatten().unwrap_or_default());
        let (earlier, mut tally) = (read_tally(take(0)), read_tally(take(before + 3)));
        for (table, counts) in &mut tally {
            let earlier = earlier.get(table).copied().unwrap_or_default();
            *counts = [0, 1, 2].map(|at| counts[at].saturating_sub(earlier[at]));
        }
        let uncounted = take(before + 4).value().map(str::to_owned);
        Ok(Outcome { returned, tally, uncounted, xid, server_life, times: [began, ended] })
    }

    /// Code that was allowed by name may write anywhere.
    fn queue_tally(&mut self) {
        let sql = |among| include_str!("tally.sql").replace("{among}", among);
        if self.write.runs_foreign_code {
            return self.line.queue_kept("pgleash_tally_all", &sql("true"), []);
        }
        let tables = array(self.write.footprint.relations.iter().map(u32::to_string));
        self.line.queue_kept(
            "pgleash_tally",
            &sql("oid = any ($1::pg_catalog.oid[])"),
            [Some(&*tables)],
        );
    }

    /// The rows of the write's `cascade` as they were, that refer to these keys, each with the number of its key.
    pub async fn past(
        &mut self,
        cascade: usize,
        keys: &str,
    ) -> Result<Vec<(usize, String)>, Setback> {
        apply(&mut self.line, [(ApprovedWrite::WANTED, keys)].into_iter());
        self.line.queue(&format!("FETCH 1 FROM pgleash_past{cascade}"), []);
        let tables = self.line.run().await?;
        let json = tables.last().and_then(Table::value).unwrap_or("[]");
        serde_json::from_str(json)
            .map_err(|error| crate::UpstreamError::protocol(&error.to_string()).into())
    }

    /// The same for the rows that have these keys now.
    pub async fn present(
        &mut self,
        face: &Face,
        keys: &str,
    ) -> Result<Vec<(usize, String)>, Setback> {
        face.lookup().iter().for_each(|sql| self.line.queue(sql, [Some(keys)]));
        Ok(numbered(self.line.run().await?))
    }

    /// The place of the first of the operator's queries that does not give one `true`, with its error if it has one.
    pub async fn first_failing<'q>(
        &mut self,
        queries: impl Iterator<Item = &'q String>,
    ) -> Result<Option<(usize, Option<Box<ServerError>>)>, Setback> {
        queries.for_each(|sql| self.line.queue(sql, []));
        let holds = |table: &Table| {
            matches!((&table.columns[..], table.rows.len()), ([(_, 16)], 1))
                && table.value() == Some("t")
        };
        match self.line.run().await {
            Ok(tables) => Ok(tables.iter().position(|it| !holds(it)).map(|at| (at, None))),
            Err(Setback::Server(at, error)) if !error.is_circumstantial() => {
                Ok(Some((at, Some(error))))
            }
            Err(other) => Err(other),
        }
    }

    pub async fn roll_back(mut self) {
        if self.line.is_sound() {
            self.line.queue("ROLLBACK", []);
            if self.line.run().await.is_ok() {
                self.line.give_back();
            }
        }
    }

    /// After an error only [`Writer::fate`] can tell what has become of it.
    pub async fn commit(mut self) -> Result<(), Setback> {
        self.line.queue("COMMIT", []);
        let outcome = self.line.run().await.map(drop);
        self.line.give_back();
        outcome
    }

    /// An error of the batch's statement number `own` points into the agent's text, and any other nowhere.
    fn placed(&self, setback: Setback, own: usize, lead: usize) -> Setback {
        let Setback::Server(at, mut error) = setback else { return setback };
        let lead = (lead + self.sql.len() - self.write.sql().len()) as u32;
        error.position = error
            .position
            .filter(|_| at == own)
            .and_then(|it| self.write.source_position(it.checked_sub(lead)?));
        Setback::Server(at, error)
    }
}

fn read_tally(table: Table) -> Tally {
    let read = |row: &[Option<String>]| {
        let number = |at: usize| row.get(at)?.as_ref()?.parse::<u64>().ok();
        Some((number(0)?.try_into().ok()?, [number(1)?, number(2)?, number(3)?]))
    };
    table.rows.iter().filter_map(|row| read(row)).collect()
}

pub(super) fn numbered(mut tables: Vec<Table>) -> Vec<(usize, String)> {
    let read =
        |mut row: Vec<Option<String>>| Some((row.first()?.as_ref()?.parse().ok()?, row.pop()??));
    tables.pop().into_iter().flat_map(|it| it.rows).filter_map(read).collect()
}
