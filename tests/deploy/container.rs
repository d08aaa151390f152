//! The real binary, with the image's files as its root. Under root it has the container's user too,
//! so that modes count and only volumes can be written.

use std::fs::{self, Permissions};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;

use pgleash_harness::{Endpoint, Http, Proxy, Run, Wire, eventually, free_port};
use tempfile::TempDir;

use super::{read, repository};
use crate::PGLEASH;

/// All that a test changes in a config: where it listens, and a budget that is quickly spent.
const POSTGRES_PORT: &str = ":6432";
const HTTP_PORT: &str = ":47852";
const BUDGET: (&str, &str) = ("rows = 1000000", "rows = 100");

pub const SIXTY_ROWS: &str = "select id from orders limit 60";

pub struct Container {
    pub proxy: Proxy,
    pub postgres: SocketAddr,
    pub http: SocketAddr,
    /// The user and the group.
    pub user: [u32; 2],
    pub variables: Vec<(String, String)>,
    replacements: Vec<(String, String)>,
    root: TempDir,
}

/// What follows this instruction in the Dockerfile's last stage.
pub fn instruction(name: &str) -> String {
    let file = read("deploy/Dockerfile");
    file.lines().rev().find_map(|line| line.strip_prefix(name)).unwrap().trim().to_owned()
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub fn set_owner(path: &Path, [user, group]: [u32; 2], mode: u32) {
    if is_root() {
        chown(path, Some(user), Some(group)).unwrap();
    }
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

impl Container {
    /// Each of `hosts` is a name for loopback, and a server's port there.
    pub fn new(hosts: &[(&str, SocketAddr)]) -> Container {
        // Beside the binary, which is then linked and not copied.
        let root = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        set_owner(root.path(), [0, 0], 0o755);
        Run::of(Command::new(repository("deploy/image-root")).arg(PGLEASH).arg(root.path())).ok();
        fs::create_dir_all(root.path().join(instruction("WORKDIR /"))).unwrap();
        let names: String = hosts.iter().map(|(name, _)| format!(" {name}")).collect();
        fs::write(root.path().join("etc/hosts"), format!("127.0.0.1 localhost{names}\n")).unwrap();

        let [postgres, http] =
            [(); 2].map(|()| SocketAddr::from((Ipv4Addr::LOCALHOST, free_port())));
        let mut replacements = vec![
            (POSTGRES_PORT.to_owned(), format!(":{}", postgres.port())),
            (HTTP_PORT.to_owned(), format!(":{}", http.port())),
            (BUDGET.0.to_owned(), BUDGET.1.to_owned()),
        ];
        for (name, port) in hosts.iter().map(|(name, server)| (name, server.port())) {
            replacements.push((format!("@{name}/"), format!("@{name}:{port}/")));
            replacements.push((format!("host={name} "), format!("host={name} port={port} ")));
        }
        let user = instruction("USER");
        let user = <[&str; 2]>::from(user.split_once(':').unwrap()).map(|id| id.parse().unwrap());
        let proxy = Proxy::new(PGLEASH, "");
        Container { proxy, postgres, http, user, variables: Vec::new(), replacements, root }
    }

    pub fn localised(&self, text: &str) -> String {
        self.replacements.iter().fold(text.to_owned(), |text, (from, to)| text.replace(from, to))
    }

    pub fn path(&self, inside: &str) -> PathBuf {
        self.root.path().join(inside.trim_start_matches('/'))
    }

    /// Moves a volume's folder in. [`Container::detach`] moves it back.
    pub fn attach(&self, volume: &Path, at: &str) {
        fs::create_dir_all(self.path(at)).unwrap();
        fs::rename(volume, self.path(at)).unwrap();
    }

    pub fn detach(&self, volume: &Path, at: &str) {
        fs::rename(self.path(at), volume).unwrap();
    }

    fn command(&self, words: &[&str]) -> Command {
        let mut unshare = Command::new("/usr/bin/unshare");
        unshare.env_clear().env("PATH", "/usr/bin");
        unshare.envs(self.variables.iter().map(|(name, value)| (name, self.localised(value))));
        unshare.arg("--root").arg(self.root.path()).arg("--wd").arg(instruction("WORKDIR"));
        let [user, group] = self.user;
        match is_root() {
            true => unshare.args([format!("--setuid={user}"), format!("--setgid={group}")]),
            false => unshare.arg("--map-current-user"),
        };
        unshare.args(words.iter().map(|word| self.localised(word)));
        unshare
    }

    fn entrypoint(&self, arguments: &[&str]) -> Command {
        let entrypoint: Vec<String> = serde_json::from_str(&instruction("ENTRYPOINT")).unwrap();
        let entrypoint: Vec<&str> = entrypoint.iter().map(String::as_str).collect();
        self.command(&[&entrypoint, arguments].concat())
    }

    pub async fn start(&mut self, arguments: &[&str]) {
        let mut command = self.entrypoint(arguments);
        self.proxy.spawn_command(&mut command).await;
    }

    pub fn run_to_end(&self, arguments: &[&str]) -> Run {
        Run::of(&mut self.entrypoint(arguments))
    }

    pub fn exec(&self, words: &[&str]) -> Run {
        Run::of(&mut self.command(words))
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(self.proxy.folder().join("stdout")).unwrap()
    }

    /// The login of the agent that `pgleash init` declares.
    pub fn agent(&self, password: &str) -> Endpoint {
        let (user, database) = ("agent".into(), "shop".into());
        Endpoint { address: self.postgres, user, password: password.into(), database }
    }

    pub fn tools(&self, token: &str) -> Http {
        Http::new(self.http, "shop", token)
    }

    /// Shows that the agent is governed, and takes 60 of its 100 rows.
    pub async fn spend(&self, password: &str) {
        let mut wire = self.agent(password).wire().await;
        assert_eq!(wire.run("delete from orders").await.code(), Some("25006"));
        assert_eq!(wire.run(SIXTY_ROWS).await.ok().row_count(), 60);
    }

    pub async fn assert_keeps_out(&self, password: &str, reason: &str) {
        let refusal = Wire::login(&self.agent(password), &[]).await.err().unwrap();
        assert!(refusal.message.contains(reason), "{refusal:?}");
    }

    /// After [`Container::spend`] and a revocation elsewhere.
    pub async fn assert_remembers(&self, password: &str, restore: impl AsyncFnOnce()) {
        self.assert_keeps_out(password, "has been revoked").await;
        restore().await;
        let login = async || Wire::login(&self.agent(password), &[]).await;
        eventually("the agent is let in", async || login().await.is_ok()).await;
        let replies = self.agent(password).wire().await.run(SIXTY_ROWS).await;
        assert_eq!(replies.code(), Some("53400"));
    }
}
