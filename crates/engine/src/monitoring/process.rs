//! What the process takes of the machine. Without Linux's /proc, only its limit is known.

use std::fs;

use rustix::process::{Resource, getrlimit};

/// Linux's USER_HZ.
const TICKS_PER_SECOND: f64 = 100.0;

pub(super) fn resident_bytes() -> Option<f64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let field = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(field.trim_end_matches("kB").trim().parse::<f64>().ok()? * 1024.0)
}

pub(super) fn cpu_seconds() -> Option<f64> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    // `utime` and `stime`, counted from the end of the program's name, which may have spaces.
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    Some(times.map(|ticks| ticks.parse::<f64>().ok()).sum::<Option<f64>>()? / TICKS_PER_SECOND)
}

pub(super) fn open_descriptors() -> Option<f64> {
    // One of them is this listing's.
    Some(fs::read_dir("/proc/self/fd").ok()?.skip(1).count() as f64)
}

pub(super) fn most_descriptors() -> Option<f64> {
    getrlimit(Resource::Nofile).current.map(|most| most as f64)
}
