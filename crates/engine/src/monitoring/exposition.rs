//! Each metric's name, meaning and labels. The library adds `_total` to a counter's name.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::UNIX_EPOCH;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

use super::histogram::Histogram;
use super::meter::{Meter, Tallies};
use super::process;
use super::reading::{Reading, Server};

/// A name, and what it means.
type About = (&'static str, &'static str);

struct Page<'a>(DescriptorEncoder<'a>);

impl Collector for Reading {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let page = &mut Page(encoder);
        self.verdicts(page)?;
        self.traffic(page)?;
        self.upstream(page)?;
        self.health(page)
    }
}

impl Reading {
    fn verdicts(&self, page: &mut Page) -> fmt::Result {
        let by_database = |read: fn(&Meter) -> Tallies| {
            self.meters.iter().flat_map(move |(meter, _)| {
                read(meter).into_iter().map(|([door, outcome, rule], count)| {
                    ([meter.database.clone(), door, outcome, rule], ConstCounter::new(count))
                })
            })
        };
        page.family(
            ("pgleash_statements", "Statements and tool calls that have ended."),
            ["database", "door", "outcome", "rule"],
            by_database(|meter| {
                let ok = ([meter.door, "ok", ""].map(String::from), meter.successes.load(Relaxed));
                [ok].into_iter().chain(meter.failures.read()).collect()
            }),
        )?;
        page.family(
            (
                "pgleash_observed_objections",
                "Observed statements that enforcing would have stopped.",
            ),
            ["database", "door", "would", "rule"],
            by_database(|meter| meter.objections.read()),
        )?;
        page.family(
            ("pgleash_logins", "Postgres logins, and refused HTTP credentials."),
            ["door", "outcome", "rule"],
            self.logins.iter().map(|(labels, count)| (labels.clone(), ConstCounter::new(*count))),
        )
    }

    fn traffic(&self, page: &mut Page) -> fmt::Result {
        let meters = || self.meters.iter().map(|(it, _)| ([&*it.database, it.door], &**it));
        let mut histogram = |about, pick: fn(&Meter) -> &Histogram| {
            page.family(
                about,
                ["database", "door"],
                meters().map(|(labels, it)| (labels, pick(it))),
            )
        };
        histogram(
            ("pgleash_statement_duration_seconds", "Of statements that were not refused."),
            |it| &it.durations,
        )?;
        histogram(
            ("pgleash_pool_wait_seconds", "Of statements that found no idle backend."),
            |it| &it.pool_waits,
        )?;
        let mut counter = |about, pick: fn(&Meter) -> &AtomicU64| {
            let rows =
                meters().map(|(labels, it)| (labels, ConstCounter::new(pick(it).load(Relaxed))));
            page.family(about, ["database", "door"], rows)
        };
        counter(("pgleash_result_rows", "Rows given to agents."), |it| &it.rows)?;
        counter(("pgleash_result_bytes", "Bytes of those rows."), |it| &it.bytes)?;
        page.family(
            ("pgleash_clients", "Open sessions, and tool calls under way."),
            ["database", "door", "state"],
            self.meters.iter().flat_map(|(it, counts)| {
                let states = ["idle", "waiting", "active"].into_iter().zip(counts);
                states.map(|(state, count)| {
                    ([&*it.database, it.door, state], ConstGauge::new(*count))
                })
            }),
        )
    }

    fn upstream(&self, page: &mut Page) -> fmt::Result {
        let mut gauge = |about, pick: fn(&Server) -> Option<f64>| {
            let rows = self.servers.iter().filter_map(|((database, name), server)| {
                Some(([&**database, name], ConstGauge::new(pick(server)?)))
            });
            page.family(about, ["database", "server"], rows)
        };
        gauge(("pgleash_pool_size", "The sum of the pools' sizes."), |it| Some(it.pool_size))?;
        gauge(("pgleash_pool_open", "Backends that are open."), |it| Some(it.open.into()))?;
        gauge(("pgleash_pool_in_use", "Backends that are lent."), |it| Some(it.in_use.into()))?;
        gauge(("pgleash_server_up", "Whether it answers its probes."), |it| {
            it.is_up.map(f64::from)
        })?;
        gauge(("pgleash_server_usable", "Whether it is up and recent enough for reads."), |it| {
            it.is_up.and(Some(it.is_usable.into()))
        })?;
        gauge(("pgleash_replica_lag_seconds", "How far it is behind the primary."), |it| {
            Some(it.lag?.as_secs_f64())
        })?;
        gauge(("pgleash_replica_max_lag_seconds", "Its max_replica_lag."), |it| {
            it.lag.and(Some(it.max_lag.as_secs_f64()))
        })?;
        gauge(("pgleash_replica_rationed", "Whether its lag is holding agents back."), |it| {
            it.lag.and(Some(it.is_strained.into()))
        })?;
        page.family(
            ("pgleash_backend_signals", "Cancels and terminations sent to backends."),
            ["signal", "outcome"],
            ["cancel", "terminate"].into_iter().zip(self.signals).flat_map(|(signal, counts)| {
                let outcomes = ["failed", "delivered"].into_iter().zip(counts);
                outcomes.map(move |(outcome, count)| ([signal, outcome], ConstCounter::new(count)))
            }),
        )
    }

    fn health(&self, page: &mut Page) -> fmt::Result {
        let version = [([env!("CARGO_PKG_VERSION")], ConstGauge::new(1.0))];
        page.family(("pgleash_build_info", "Always 1."), ["version"], version)?;
        let cpu = process::cpu_seconds().map(ConstCounter::new);
        page.single(("process_cpu_seconds", "User and system time."), cpu)?;
        let started = self.started.duration_since(UNIX_EPOCH).ok().map(|it| it.as_secs_f64());
        let flag = |is: bool| Some(f64::from(is));
        let gauges = [
            ("pgleash_ready", "Whether /readyz answers 200.", flag(self.is_ready)),
            ("pgleash_draining", "Whether it is shutting down.", flag(self.is_closing)),
            (
                "pgleash_audit_failing",
                "Whether the last write failed.",
                flag(self.is_audit_failing),
            ),
            ("pgleash_state_store_up", "Whether the store answers.", flag(self.is_store_up)),
            ("process_resident_memory_bytes", "Resident memory.", process::resident_bytes()),
            ("process_open_fds", "Open file descriptors.", process::open_descriptors()),
            ("process_max_fds", "The limit on them.", process::most_descriptors()),
            ("process_start_time_seconds", "In Unix time.", started),
        ];
        gauges
            .into_iter()
            .try_for_each(|(name, help, it)| page.single((name, help), it.map(ConstGauge::new)))
    }
}

impl Page<'_> {
    /// One with no rows is left out.
    fn family<const LABELS: usize>(
        &mut self,
        (name, help): About,
        keys: [&str; LABELS],
        rows: impl IntoIterator<Item = ([impl AsRef<str>; LABELS], impl EncodeMetric)>,
    ) -> fmt::Result {
        let mut rows = rows.into_iter().peekable();
        let Some(kind) = rows.peek().map(|(_, metric)| metric.metric_type()) else { return Ok(()) };
        let mut family = self.0.encode_descriptor(name, help, None, kind)?;
        rows.try_for_each(|(values, metric)| {
            let labels: Vec<_> =
                keys.into_iter().zip(values.iter().map(AsRef::<str>::as_ref)).collect();
            metric.encode(family.encode_family(&labels)?)
        })
    }

    fn single(&mut self, (name, help): About, metric: Option<impl EncodeMetric>) -> fmt::Result {
        let Some(metric) = metric else { return Ok(()) };
        metric.encode(self.0.encode_descriptor(name, help, None, metric.metric_type())?)
    }
}
