//! One `redis-server` process.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use redis::{Connection, FromRedisValue, RedisResult};
use tempfile::TempDir;

use crate::wait::stretched;
use crate::{Authority, Port, Process, eventually_blocking};

const QUERY_TIMEOUT: Duration = Duration::from_secs(10);
const CONFIG_FILE: &str = "server.conf";
const LOG_FILE: &str = "server.log";

/// Settings for a [`RedisServer`].
#[derive(Clone, Debug, Default)]
pub struct ServerBuilder {
    defaults: Vec<String>,
    config: Vec<String>,
    password: Option<String>,
    sentinel: bool,
    tls: bool,
}

impl ServerBuilder {
    /// Adds a line of `redis.conf`, such as `"maxmemory 4mb"`.
    pub fn config(mut self, line: impl Into<String>) -> Self {
        self.config.push(line.into());
        self
    }

    /// Adds a line that the test's own lines override.
    pub(crate) fn default_config(mut self, line: impl Into<String>) -> Self {
        self.defaults.push(line.into());
        self
    }

    /// Requires `password` of clients, and gives it to this server's primary.
    pub fn password(mut self, password: &str) -> Self {
        self.password = Some(password.to_owned());
        self
    }

    /// Serves clients and peers over TLS, and demands their certificates. The harness keeps a plain port for itself.
    pub fn tls(mut self, authority: &Authority) -> Self {
        for (setting, file) in [
            ("ca-cert", "ca.crt"),
            ("cert", "server.crt"),
            ("key", "server.key"),
        ] {
            let path = quoted(&authority.file(file).to_string_lossy());
            self.defaults.push(format!("tls-{setting}-file {path}"));
        }
        self.tls = true;
        self.default_config("tls-replication yes")
            .default_config("tls-cluster yes")
    }

    /// Runs the server as a sentinel.
    pub fn sentinel(mut self) -> Self {
        self.sentinel = true;
        self
    }

    /// Starts the server and waits until it answers.
    pub fn start(self) -> RedisServer {
        let port = Port::reserve();
        let directory =
            TempDir::with_prefix("lock-redis-").expect("cannot make a temporary directory");
        let mut config = vec![
            format!("port {}", port.number()),
            "bind 127.0.0.1".to_owned(),
            format!("logfile {LOG_FILE}"),
        ];
        let tls_port = self.tls.then(Port::reserve);
        config.extend(
            tls_port
                .iter()
                .map(|port| format!("tls-port {}", port.number())),
        );
        if !self.sentinel {
            config.extend(
                [
                    "save \"\"",
                    "repl-diskless-sync yes",
                    "repl-diskless-sync-delay 0",
                ]
                .map(String::from),
            );
        }
        if let Some(password) = &self.password {
            config.push(format!("requirepass {}", quoted(password)));
            config.extend((!self.sentinel).then(|| format!("masterauth {}", quoted(password))));
        }
        config.extend(self.defaults.into_iter().chain(self.config));
        std::fs::write(directory.path().join(CONFIG_FILE), config.join("\n") + "\n")
            .expect("cannot write the config");
        let mut server = RedisServer {
            process: spawn(&directory, self.sentinel),
            port,
            tls_port,
            directory,
            password: self.password,
            sentinel: self.sentinel,
        };
        server.wait_until_ready();
        server
    }
}

/// A Redis server on a loopback port of its own, without persistence. It is killed on drop.
///
/// The program is `$REDIS_SERVER`, or else `redis-server` from `PATH`.
#[derive(Debug)]
pub struct RedisServer {
    process: Process,
    port: Port,
    tls_port: Option<Port>,
    directory: TempDir,
    password: Option<String>,
    sentinel: bool,
}

impl RedisServer {
    /// Starts a server with default settings.
    pub fn start() -> Self {
        Self::builder().start()
    }

    /// Settings for a server.
    pub fn builder() -> ServerBuilder {
        ServerBuilder::default()
    }

    /// The TCP port, which stays the same over restarts.
    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// `127.0.0.1` with the port.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Where clients and peers connect: the TLS port if there is one.
    pub fn public_address(&self) -> SocketAddr {
        self.tls_port.as_ref().unwrap_or(&self.port).address()
    }

    /// A `redis://` or `rediss://` URL, with the password if there is one.
    pub fn url(&self) -> String {
        let credentials = credentials(self.password());
        format!("{}://{credentials}{}", self.scheme(), self.public_address())
    }

    pub(crate) fn scheme(&self) -> &str {
        self.tls_port.as_ref().map_or("redis", |_| "rediss")
    }

    /// The URL of this server as reached through `address`.
    pub(crate) fn url_at(&self, address: SocketAddr) -> String {
        format!("redis://{}{address}", credentials(self.password.as_deref()))
    }

    /// The password, if there is one.
    pub fn password(&self) -> Option<&str> {
        self.password.as_deref()
    }

    /// The server's working directory.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// What the server has logged.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.directory().join(LOG_FILE)).unwrap_or_default()
    }

    /// A new blocking connection.
    pub fn connect(&self) -> RedisResult<Connection> {
        let connection = redis::Client::open(self.url_at(self.address()))?
            .get_connection_with_timeout(stretched(QUERY_TIMEOUT))?;
        connection.set_read_timeout(Some(stretched(QUERY_TIMEOUT)))?;
        Ok(connection)
    }

    /// Runs a command, such as `&["GET", "key"]`, on a new connection.
    pub fn try_query<T: FromRedisValue>(&self, command: &[&str]) -> RedisResult<T> {
        redis::Cmd::new().arg(command).query(&mut self.connect()?)
    }

    /// Runs a command that must succeed, and returns its reply.
    #[track_caller]
    pub fn query<T: FromRedisValue>(&self, command: &[&str]) -> T {
        match self.try_query(command) {
            Ok(reply) => reply,
            Err(error) => panic!("{command:?} failed on port {}: {error}", self.port()),
        }
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn run(&self, command: &[&str]) {
        self.query::<()>(command);
    }

    /// The keys that match a glob, sorted.
    #[track_caller]
    pub fn keys(&self, pattern: &str) -> Vec<String> {
        let mut keys: Vec<String> = self.query(&["KEYS", pattern]);
        keys.sort();
        keys
    }

    /// A field of `INFO`, or `None` if the server is down or has no such field.
    pub fn info(&self, field: &str) -> Option<String> {
        let info: String = self.try_query(&["INFO", "everything"]).ok()?;
        info.lines()
            .find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.to_owned()))
    }

    /// Whether the server is neither killed nor frozen.
    pub fn is_running(&self) -> bool {
        self.process.is_running()
    }

    /// Whether the server says that it is a primary.
    pub fn is_primary(&self) -> bool {
        self.info("role").is_some_and(|role| role == "master")
    }

    /// Whether this is a primary with that many replicas online, or a replica in touch with its primary.
    pub fn replicates_with(&self, replicas: usize) -> bool {
        let info: String = self.query(&["INFO", "replication"]);
        info.contains("master_link_status:up") || info.matches("state=online").count() == replicas
    }

    /// Kills the server with `SIGKILL`. Its port stays reserved.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Kills the server if it runs, and starts it again on the same port.
    pub fn restart(&mut self) {
        self.kill();
        self.process = spawn(&self.directory, self.sentinel);
        self.wait_until_ready();
    }

    /// Stops the server with `SIGSTOP`: connections stay open and nothing is answered.
    pub fn freeze(&self) {
        self.process.freeze();
    }

    /// Continues a frozen server.
    pub fn thaw(&self) {
        self.process.thaw();
    }

    fn wait_until_ready(&mut self) {
        eventually_blocking("the server answers", || {
            if let Some(status) = self.process.exit_status() {
                panic!("the server ended with {status}:\n{}", self.log());
            }
            match self.try_query::<()>(&["PING"]) {
                Ok(()) => true,
                // A refusal by ACL is an answer too.
                Err(error) => !error.is_io_error() && error.code() != Some("LOADING"),
            }
        });
    }
}

fn spawn(directory: &TempDir, sentinel: bool) -> Process {
    let program = std::env::var_os("REDIS_SERVER").unwrap_or_else(|| "redis-server".into());
    Process::spawn_in(
        Command::new(program)
            .arg(directory.path().join(CONFIG_FILE))
            .args(sentinel.then_some("--sentinel")),
        directory,
    )
}

/// `text` as one argument in a configuration file.
pub(crate) fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

/// The `:password@` part of a URL.
pub(crate) fn credentials(password: Option<&str>) -> String {
    let encode = |byte: u8| match byte {
        b'-' | b'_' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    password.map_or_else(String::new, |password| {
        format!(":{}@", password.bytes().map(encode).collect::<String>())
    })
}
