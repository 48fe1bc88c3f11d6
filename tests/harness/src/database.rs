//! PostgreSQL, MariaDB and pgbouncer, with no password and nothing synced to disk.

use std::fs::File;
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{Port, Process, eventually_blocking};

const LOG_FILE: &str = "server.log";

/// The user and group that these programs get in place of root, which they refuse.
const NOBODY: u32 = 65_534;

/// A database server or a pooler on a loopback port of its own. It is killed on drop.
#[derive(Debug)]
pub struct DatabaseServer {
    _process: Process,
    _directory: TempDir,
    port: Port,
    /// The URL on either side of the address.
    url: (&'static str, &'static str),
}

const POSTGRES_URL: (&str, &str) = ("postgres://test@", "/postgres?sslmode=disable");
const MARIADB_URL: (&str, &str) = ("mysql://root@", "/test?ssl-mode=disabled");

impl DatabaseServer {
    /// Starts PostgreSQL.
    pub fn postgres() -> Self {
        let (directory, port) = (scratch("lock-postgres-"), Port::reserve());
        let initialized = command("initdb", &directory)
            .args(["--pgdata=data", "--username=test", "--auth=trust"])
            .args(["--no-sync", "--no-locale", "--encoding=UTF8"])
            .output()
            .expect("cannot start initdb (tests/run installs what the tests need)");
        let status = initialized.status;
        assert!(status.success(), "initdb failed:\n{}", log(&directory));
        let mut server = command("postgres", &directory);
        server.args(["-D", "data", "-p", &port.number().to_string()]);
        server.args([
            "--listen_addresses=127.0.0.1",
            "--unix_socket_directories=",
            "--dynamic_shared_memory_type=mmap",
            "--shared_buffers=16MB",
            "--max_connections=200",
            "--fsync=off",
        ]);
        let ready = "ready to accept connections";
        Self::start(server, directory, port, ready, POSTGRES_URL)
    }

    /// Starts MariaDB. With no accounts to check it needs no system tables, which are slow to make.
    pub fn mariadb() -> Self {
        let (directory, port) = (scratch("lock-mariadb-"), Port::reserve());
        let data = directory.path().join("data");
        make_directory(&data);
        make_directory(&data.join("test"));
        let mut server = command("mariadbd", &directory);
        server.args([
            "--no-defaults",
            &format!("--datadir={}", data.display()),
            &format!("--port={}", port.number()),
            "--bind-address=127.0.0.1",
            "--socket=server.sock",
            "--skip-grant-tables",
            "--skip-name-resolve",
            "--max-connections=200",
            "--innodb-flush-log-at-trx-commit=0",
            "--innodb-log-file-size=8M",
            "--debug-no-sync",
        ]);
        let ready = "ready for connections";
        Self::start(server, directory, port, ready, MARIADB_URL)
    }

    /// Starts pgbouncer in transaction mode, in front of `postgres`.
    pub fn pgbouncer(postgres: &Self) -> Self {
        let (directory, port) = (scratch("lock-pgbouncer-"), Port::reserve());
        let config = [
            "[databases]",
            &format!(
                "postgres = host=127.0.0.1 port={} user=test",
                postgres.port.number()
            ),
            "[pgbouncer]",
            "listen_addr = 127.0.0.1",
            &format!("listen_port = {}", port.number()),
            "unix_socket_dir =",
            "auth_type = any",
            "pool_mode = transaction",
            "default_pool_size = 50",
            "max_client_conn = 200",
            // Each transaction gets another connection, so nothing can rest on session state.
            "server_round_robin = 1",
            "ignore_startup_parameters = extra_float_digits",
        ];
        std::fs::write(
            directory.path().join("server.ini"),
            config.join("\n") + "\n",
        )
        .expect("cannot write the config");
        let mut server = command("pgbouncer", &directory);
        server.arg("server.ini");
        Self::start(server, directory, port, "process up", POSTGRES_URL)
    }

    fn start(
        mut command: Command,
        directory: TempDir,
        port: Port,
        ready: &str,
        url: (&'static str, &'static str),
    ) -> Self {
        let mut process = Process::spawn_in(&mut command, &directory);
        eventually_blocking("the database is ready", || {
            if let Some(status) = process.exit_status() {
                panic!("{command:?} ended with {status}:\n{}", log(&directory));
            }
            log(&directory).contains(ready)
        });
        Self {
            _process: process,
            _directory: directory,
            port,
            url,
        }
    }

    /// `127.0.0.1` with the port.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// A URL as sqlx and SeaORM read it.
    pub fn url(&self) -> String {
        self.url_at(self.address())
    }

    /// The URL of this server as reached through `address`.
    pub fn url_at(&self, address: SocketAddr) -> String {
        format!("{}{address}{}", self.url.0, self.url.1)
    }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

fn scratch(prefix: &str) -> TempDir {
    let directory = TempDir::with_prefix(prefix).expect("cannot make a temporary directory");
    make_directory(directory.path());
    directory
}

/// Makes a directory in which the servers can write.
fn make_directory(path: &Path) {
    std::fs::create_dir_all(path).expect("cannot make a directory");
    let owner = is_root().then_some(NOBODY);
    std::os::unix::fs::chown(path, owner, owner).expect("cannot hand over a directory");
}

fn log(directory: &TempDir) -> String {
    std::fs::read_to_string(directory.path().join(LOG_FILE)).unwrap_or_default()
}

fn command(program: &str, directory: &TempDir) -> Command {
    let log = File::create(directory.path().join(LOG_FILE)).expect("cannot make the log");
    let mut command = Command::new(find(program));
    command
        .current_dir(directory)
        .env("LC_ALL", "C")
        .stderr(log);
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

/// Looks on `PATH`, then where Debian and Ubuntu put servers.
fn find(program: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let versions = std::fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten();
    let mut versions = Vec::from_iter(versions.flatten().map(|entry| entry.path().join("bin")));
    versions.sort();
    std::env::split_paths(&path)
        .chain(versions.into_iter().rev())
        .chain(["/usr/sbin".into()])
        .map(|directory| directory.join(program))
        .find(|candidate| candidate.is_file())
        .unwrap_or_else(|| panic!("{program} is missing; tests/run installs what the tests need"))
}
