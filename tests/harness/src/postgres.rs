//! Throwaway Postgres clusters. They stop, and their files go, when dropped or with the process.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::tether::Tether;
use crate::{Certificates, Database, Endpoint, Frozen, Run, free_port};

/// Postgres refuses to run as root.
const NOBODY: u32 = 65534;
const SUPERUSER: &str = "postgres";
const SUPERUSER_PASSWORD: &str = "superuser-secret";

const SETTINGS: &str = "
listen_addresses = '127.0.0.1'
unix_socket_permissions = 0700
max_connections = 200
shared_buffers = 64MB
dynamic_shared_memory_type = mmap
fsync = off
full_page_writes = off
autovacuum = off
jit = off
timezone = 'UTC'
log_line_prefix = '%n [%p] %u@%d '
";

/// The path of one of Postgres's programs: in PGLEASH_TEST_PG_BIN, or else Debian's newest.
pub fn program(name: &str) -> PathBuf {
    let folder = std::env::var_os("PGLEASH_TEST_PG_BIN").map(PathBuf::from).or_else(|| {
        (10..100)
            .rev()
            .map(|major| PathBuf::from(format!("/usr/lib/postgresql/{major}/bin")))
            .find(|folder| folder.join("initdb").exists())
    });
    let path = folder.map(|folder| folder.join(name)).filter(|path| path.exists());
    path.unwrap_or_else(|| {
        panic!("{name} not found: install Postgres, or set PGLEASH_TEST_PG_BIN to its bin folder")
    })
}

pub struct Postgres {
    folder: PathBuf,
    port: u16,
    _tether: Tether,
}

impl Postgres {
    /// The cluster that all tests share. Take a [`Database`] of it, and never stop it.
    pub fn shared() -> &'static Postgres {
        static SHARED: LazyLock<Postgres> = LazyLock::new(|| Postgres::new(""));
        &SHARED
    }

    /// A running cluster of its own, with these lines added to postgresql.conf.
    pub fn new(settings: &str) -> Postgres {
        Postgres::initialised().launch(settings)
    }

    /// Like [`Postgres::new`], and it offers TLS.
    pub fn with_tls(certificates: &Certificates, settings: &str) -> Postgres {
        let cluster = Postgres::initialised();
        cluster.write("data/server.crt", &certificates.cert);
        cluster.write("data/server.key", &certificates.key);
        cluster.launch(&format!("ssl = on\n{settings}"))
    }

    /// A running streaming replica of this cluster, with these lines added to postgresql.conf.
    pub fn replica(&self, settings: &str) -> Postgres {
        let replica = Postgres::empty();
        let flags = ["-D", "data", "-R", "--no-sync", "--checkpoint=fast"];
        replica.run("pg_basebackup", &[&flags[..], &["-d", &self.superuser().dsn()]].concat());
        replica.launch(settings)
    }

    fn empty() -> Postgres {
        // Not TMPDIR: the server's user may not enter it, and a socket's path must be short.
        let folder = tempfile::Builder::new().prefix("pgleash-pg-").tempdir_in("/tmp");
        let folder = folder.unwrap().keep();
        hand_over(&folder);
        let mut shell = server_command(Path::new("sh"), &folder);
        shell.env("PG_CTL", program("pg_ctl")).env("FOLDER", &folder);
        let tether = Tether::new(shell, r#""$PG_CTL" stop -D data -m immediate; rm -rf "$FOLDER""#);
        Postgres { folder, port: free_port(), _tether: tether }
    }

    fn initialised() -> Postgres {
        let cluster = Postgres::empty();
        cluster.write("password", SUPERUSER_PASSWORD);
        let login = ["-U", SUPERUSER, "--pwfile=password", "-A", "scram-sha-256"];
        let flags = ["-D", "data", "--no-sync", "--no-locale", "-E", "UTF8"];
        cluster.run("initdb", &[&login[..], &flags].concat());
        cluster.append_settings(SETTINGS);
        cluster
    }

    fn launch(self, settings: &str) -> Postgres {
        let (port, folder) = (self.port, self.folder.display());
        self.append_settings(&format!(
            "port = {port}\nunix_socket_directories = '{folder}'\n{settings}"
        ));
        self.start();
        self
    }

    /// Adds lines to postgresql.conf, for the next start or [`Postgres::reload`].
    pub fn append_settings(&self, lines: &str) {
        let old = fs::read_to_string(self.folder.join("data/postgresql.conf")).unwrap();
        self.write("data/postgresql.conf", &format!("{old}\n{lines}\n"));
    }

    /// Replaces pg_hba.conf and reloads. The superuser can still log in.
    pub fn set_hba(&self, lines: &str) {
        let superuser = format!("host all,replication {SUPERUSER} 127.0.0.1/32 scram-sha-256");
        self.write("data/pg_hba.conf", &format!("{superuser}\n{lines}\n"));
        self.reload();
    }

    /// Starts a stopped cluster, on the port that it had.
    pub fn start(&self) {
        self.control(&["start", "-l", "log"]);
    }

    /// A fast shutdown: clients are told.
    pub fn stop(&self) {
        self.control(&["stop", "-m", "fast"]);
    }

    /// An immediate shutdown, as in a crash.
    pub fn kill(&self) {
        self.control(&["stop", "-m", "immediate"]);
    }

    /// Its connections stay open and new ones queue up, but nothing is answered.
    pub fn freeze(&self) -> Frozen {
        let file = fs::read_to_string(self.folder.join("data/postmaster.pid")).unwrap();
        Frozen::process(file.lines().next().unwrap().parse().unwrap())
    }

    pub fn promote(&self) {
        self.control(&["promote"]);
    }

    pub fn reload(&self) {
        self.control(&["reload"]);
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port).into()
    }

    /// Holds the Unix socket, `log` and `data`.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The server's log. A line starts with `EPOCH [PID] USER@DATABASE `.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.join("log")).unwrap_or_default()).into()
    }

    pub fn superuser(&self) -> Endpoint {
        Endpoint {
            address: self.address(),
            user: SUPERUSER.into(),
            password: SUPERUSER_PASSWORD.into(),
            database: "postgres".into(),
        }
    }

    /// A new, empty database, owned by a new role that is no superuser.
    pub async fn database(&self) -> Database {
        Database::create(self.superuser(), "").await
    }

    /// Like [`Postgres::database`], with options for CREATE DATABASE.
    pub async fn database_with(&self, options: &str) -> Database {
        Database::create(self.superuser(), options).await
    }

    /// A new database that holds tests/gate/fixture.sql. Its owner's search path is `app`.
    pub async fn fixture(&self) -> Database {
        let database = self.database().await;
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../gate/fixture.sql");
        let fixture = fs::read_to_string(path).unwrap();
        database
            .execute(&format!("{fixture}\n;alter role current_user set search_path = app"))
            .await;
        database
    }

    fn control(&self, args: &[&str]) {
        self.run("pg_ctl", &[args, &["-D", "data"]].concat());
    }

    fn run(&self, name: &str, args: &[&str]) {
        let run = Run::of(server_command(&program(name), &self.folder).args(args));
        assert!(run.succeeded(), "{name} {args:?} failed: {}{}", run.stderr, self.log());
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.folder.join(name);
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        hand_over(&path);
    }
}

fn server_command(program: &Path, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).env_clear().env("PATH", "/usr/bin:/bin").env("LC_ALL", "C");
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn hand_over(path: &Path) {
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}
