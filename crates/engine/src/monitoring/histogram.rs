//! A histogram of durations. The library's takes a lock for each observation.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use prometheus_client::encoding::{EncodeMetric, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

/// In microseconds: from a point read to the default `timeout` and `transaction_timeout`.
const BOUNDS: [u64; 15] = [
    250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 1_000_000, 2_500_000,
    5_000_000, 15_000_000, 60_000_000,
];

#[derive(Debug, Default)]
pub(crate) struct Histogram {
    microseconds: AtomicU64,
    buckets: [AtomicU64; BOUNDS.len() + 1],
}

impl Histogram {
    pub fn observe(&self, time: Duration) {
        let time = time.as_micros() as u64;
        let bucket = BOUNDS.iter().take_while(|bound| time > **bound).count();
        self.buckets[bucket].fetch_add(1, Relaxed);
        self.microseconds.fetch_add(time, Relaxed);
    }
}

impl EncodeMetric for &Histogram {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        let seconds = |microseconds| microseconds as f64 / 1e6;
        let bounds = BOUNDS.map(seconds).into_iter().chain([f64::INFINITY]);
        let buckets: Vec<_> = bounds.zip(self.buckets.iter().map(|it| it.load(Relaxed))).collect();
        let (sum, count) = (self.microseconds.load(Relaxed), buckets.iter().map(|it| it.1).sum());
        encoder.encode_histogram::<NoLabelSet>(seconds(sum), count, &buckets, None)
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Histogram
    }
}
