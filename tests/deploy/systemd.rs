//! The unit's commands, run as systemd would.

use std::os::unix::net::UnixDatagram;
use std::process::Command;

use pgleash_harness::{Config, PATIENCE, Postgres, Proxy, Run};
use pgleash_policy::Policy;

use super::read;
use crate::PGLEASH;

fn setting(name: &str) -> String {
    let unit = read("deploy/pgleash.service");
    unit.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).unwrap().to_owned()
}

#[tokio::test]
async fn the_unit_starts_reloads_and_stops_the_proxy_and_hears_of_each() {
    let upstream = Postgres::shared().database().await.owner;
    let mut proxy = Proxy::new(PGLEASH, Config::new(&upstream));
    let socket = proxy.folder().join("notify");
    let systemd = UnixDatagram::bind(&socket).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let hears = |state: &str| {
        let mut message = [0; 256];
        let length = systemd.recv(&mut message).unwrap();
        assert_eq!(str::from_utf8(&message[..length]).unwrap().lines().next(), Some(state));
    };

    assert_eq!(setting("Type"), "notify");
    assert_eq!(setting("StartLimitIntervalSec"), "0");
    let start = setting("ExecStart").replace("/etc/pgleash/", "");
    let arguments: Vec<_> = start.strip_prefix("/usr/bin/pgleash ").unwrap().split(' ').collect();
    let mut command = proxy.command(&arguments);
    proxy.spawn_command(command.env("NOTIFY_SOCKET", &socket)).await;
    hears("READY=1");

    let reload =
        shlex::split(&setting("ExecReload").replace("${MAINPID}", &proxy.pid().to_string()))
            .unwrap();
    Run::of(Command::new(&reload[0]).args(&reload[1..])).ok();
    hears("RELOADING=1");
    hears("READY=1");

    proxy.terminate();
    hears("STOPPING=1");
    assert!(proxy.wait().await.success());
    let allowed = pgleash_policy::parse_duration(&setting("TimeoutStopSec")).unwrap();
    assert!(allowed > Policy::default().transaction_timeout);
}
