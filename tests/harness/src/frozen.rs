//! Processes under SIGSTOP. They go on when the value is dropped, or with the test's process.

use std::fs;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use crate::tether::Tether;

pub struct Frozen {
    _tether: Tether,
}

impl Frozen {
    /// Stops a process, and then its children.
    pub fn process(pid: i32) -> Frozen {
        let stop = |pid| kill_process(Pid::from_raw(pid).unwrap(), Signal::STOP);
        stop(pid).unwrap();
        let children = children_of(pid).filter(|child| stop(*child).is_ok());
        let children: String = children.map(|child| format!("{child} ")).collect();
        Frozen { _tether: Tether::new(Command::new("sh"), &format!("kill -CONT {children}{pid}")) }
    }
}

fn children_of(parent: i32) -> impl Iterator<Item = i32> {
    let line = format!("\nPPid:\t{parent}\n");
    fs::read_dir("/proc").unwrap().filter_map(move |entry| {
        let entry = entry.ok()?;
        let pid = entry.file_name().to_str()?.parse().ok()?;
        fs::read_to_string(entry.path().join("status")).ok()?.contains(&line).then_some(pid)
    })
}
