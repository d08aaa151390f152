//! The real binary, serving from a folder of its own.

use std::fmt::Display;
use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};
use serde_json::Value;

use crate::tether::Tether;
use crate::{AGENT, DATABASE, Endpoint, Http, OTHER_AGENT, PASSWORD, Run, TOKEN, Wire, eventually};

const CONFIG: &str = "pgleash.toml";

pub struct Proxy {
    binary: PathBuf,
    folder: PathBuf,
    process: Option<(Child, Tether)>,
    /// The Postgres door's and the HTTP door's.
    addresses: Option<(SocketAddr, SocketAddr)>,
    _folder_tether: Tether,
}

impl Proxy {
    /// A proxy that is ready.
    pub async fn start(binary: &str, config: impl Display) -> Proxy {
        let mut proxy = Proxy::new(binary, config);
        proxy.restart().await;
        proxy
    }

    /// Only the folder, with the config in it. Add files, then [`Proxy::spawn`] or run the CLI.
    pub fn new(binary: &str, config: impl Display) -> Proxy {
        let folder = tempfile::Builder::new().prefix("pgleash-proxy-").tempdir().unwrap().keep();
        let mut shell = Command::new("sh");
        shell.env("FOLDER", &folder);
        let _folder_tether = Tether::new(shell, r#"rm -rf "$FOLDER""#);
        fs::write(folder.join(CONFIG), config.to_string()).unwrap();
        Proxy { binary: binary.into(), folder, process: None, addresses: None, _folder_tether }
    }

    /// Kills the process if it runs, starts it on new ports and waits until it is ready.
    pub async fn restart(&mut self) {
        self.spawn().await;
        self.wait_until_ready().await;
    }

    /// Starts the process and waits until it listens, ready or not.
    pub async fn spawn(&mut self) {
        let mut serve = self.command(&["serve", "--config", CONFIG]);
        self.spawn_command(&mut serve).await;
    }

    /// [`Proxy::spawn`] for another command line, which must log as JSON.
    pub async fn spawn_command(&mut self, command: &mut Command) {
        self.kill();
        let child = command
            .stdin(Stdio::null())
            .stdout(File::create(self.folder.join("stdout")).unwrap())
            .stderr(File::create(self.folder.join("stderr")).unwrap())
            .spawn()
            .unwrap();
        let tether = Tether::new(Command::new("sh"), &format!("kill -9 {}", child.id()));
        self.process = Some((child, tether));
        eventually("the proxy listens", async || {
            assert!(self.is_running(), "the proxy exited:\n{}", self.log());
            self.addresses = self.log().lines().find_map(listening);
            self.addresses.is_some()
        })
        .await;
    }

    pub async fn wait_until_ready(&self) {
        eventually("the proxy is ready", async || {
            self.assert_no_panic();
            self.get("/readyz").await.0 == 200
        })
        .await;
    }

    fn assert_no_panic(&self) {
        let log = self.log();
        assert!(!log.contains("panicked at"), "the proxy panicked:\n{log}");
    }

    /// kill -9.
    pub fn kill(&mut self) {
        if let Some((mut child, tether)) = self.process.take() {
            let _ = child.kill();
            let _ = child.wait();
            tether.cut();
        }
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn stop(&mut self) -> ExitStatus {
        self.terminate();
        self.wait().await
    }

    /// Sends SIGTERM.
    pub fn terminate(&self) {
        kill_process(Pid::from_child(self.child()), Signal::TERM).unwrap();
    }

    /// Rewrites the config and sends SIGHUP. Returns whether it was taken up.
    pub async fn reload(&self, config: impl Display) -> bool {
        let outcomes = || self.audit_of("SIGHUP");
        let earlier = outcomes().len();
        fs::write(self.folder.join(CONFIG), config.to_string()).unwrap();
        kill_process(Pid::from_child(self.child()), Signal::HUP).unwrap();
        eventually("the reload has ended", async || outcomes().len() > earlier).await;
        outcomes()[earlier]["outcome"] == "ok"
    }

    /// From now on the process can grow no file past this size.
    pub fn limit_file_size(&self, bytes: Option<u64>) {
        let limit = Rlimit { current: bytes, maximum: None };
        prlimit(Some(Pid::from_child(self.child())), Resource::Fsize, limit).unwrap();
    }

    /// From now on the process gets no descriptor with this number or a higher one.
    pub fn limit_descriptors(&self, count: u64) {
        let limit = Rlimit { current: Some(count), maximum: Some(count) };
        prlimit(Some(Pid::from_child(self.child())), Resource::Nofile, limit).unwrap();
    }

    pub async fn wait(&mut self) -> ExitStatus {
        eventually("the proxy exits", async || !self.is_running()).await;
        let (mut child, tether) = self.process.take().unwrap();
        tether.cut();
        child.wait().unwrap()
    }

    pub fn is_running(&mut self) -> bool {
        self.process.as_mut().is_some_and(|(child, _)| child.try_wait().unwrap().is_none())
    }

    pub fn pid(&self) -> u32 {
        self.child().id()
    }

    fn child(&self) -> &Child {
        &self.process.as_ref().expect("the proxy is not running").0
    }

    /// The most memory that the process has held, in bytes.
    pub fn peak_memory(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let field = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        field.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024
    }

    /// The login of [`AGENT`].
    pub fn endpoint(&self) -> Endpoint {
        Endpoint {
            address: self.addresses.expect("the proxy has not started").0,
            user: AGENT.into(),
            password: PASSWORD.into(),
            database: DATABASE.into(),
        }
    }

    /// The login of [`OTHER_AGENT`].
    pub fn other_agent(&self) -> Endpoint {
        self.endpoint().as_user(OTHER_AGENT, PASSWORD)
    }

    pub fn http_address(&self) -> SocketAddr {
        self.addresses.expect("the proxy has not started").1
    }

    /// A client of the HTTP door, as [`AGENT`].
    pub fn http(&self) -> Http {
        Http::new(self.http_address(), DATABASE, TOKEN)
    }

    pub async fn client(&self) -> tokio_postgres::Client {
        self.endpoint().client().await
    }

    pub async fn wire(&self) -> Wire {
        self.endpoint().wire().await
    }

    pub fn psql(&self, commands: &[&str]) -> Run {
        self.endpoint().psql(commands)
    }

    /// The status and body of a plain HTTP GET.
    pub async fn get(&self, path: &str) -> (u16, String) {
        let response = self.http().without("Authorization").send("GET", path, "").await;
        (response.status, response.text)
    }

    /// The binary, to be run in the folder that holds pgleash.toml.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(args).current_dir(&self.folder);
        command
    }

    pub fn cli(&self, args: &[&str]) -> Run {
        Run::of(&mut self.command(args))
    }

    /// Holds pgleash.toml, `state`, `stdout` and `stderr`.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Standard error since the last start.
    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.join("stderr")).unwrap_or_default()
    }

    pub fn audit_path(&self) -> PathBuf {
        self.folder.join("state/audit.jsonl")
    }

    /// The whole lines of the current audit file.
    pub fn audit(&self) -> Vec<Value> {
        let file = fs::read(self.audit_path()).unwrap();
        let lines =
            file.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
        lines.map(|line| serde_json::from_slice(line).expect("an audit line is not JSON")).collect()
    }

    /// The audit lines whose `sql` is this text.
    pub fn audit_of(&self, sql: &str) -> Vec<Value> {
        self.audit().into_iter().filter(|line| line["sql"] == sql).collect()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("the proxy's log:\n{}", self.log());
        } else {
            self.assert_no_panic();
        }
    }
}

fn listening(line: &str) -> Option<(SocketAddr, SocketAddr)> {
    let line: Value = serde_json::from_str(line).ok()?;
    let fields = line.get("fields").unwrap_or(&line);
    let address = |name: &str| fields[name].as_str()?.parse().ok();
    address("postgres").zip(address("http")).filter(|_| fields["message"] == "listening")
}
