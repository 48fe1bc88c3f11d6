//! Drives the `metered-shop` process, and scrapes it.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use lock_harness::{PATIENCE, Port, Process, RedisServer, eventually_blocking};

/// Values by series, such as `lock_held{template="job"}`.
pub type Scrape = BTreeMap<String, f64>;

pub struct Shop {
    pub process: Process,
    port: Port,
}

impl Shop {
    pub fn start(url: &str) -> Self {
        let port = Port::reserve();
        let mut command = Command::new(env!("CARGO_BIN_EXE_metered-shop"));
        let process = Process::spawn(command.args([url, &port.address().to_string()]));
        process.expect("done");
        Self { process, port }
    }

    #[track_caller]
    pub fn run(&self, command: &str) {
        self.process.send(command);
        self.process.expect("done");
    }

    pub fn exposition(&self) -> String {
        let mut socket = TcpStream::connect(self.port.address()).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).unwrap();
        response.split_once("\r\n\r\n").unwrap().1.into()
    }

    pub fn scrape(&self) -> Scrape {
        let text = self.exposition();
        let samples = text.lines().filter(|line| !line.starts_with('#'));
        let samples = samples.filter_map(|line| line.rsplit_once(' '));
        samples
            .map(|(series, value)| (series.into(), value.parse().unwrap()))
            .collect()
    }

    #[track_caller]
    pub fn await_value(&self, series: &str, value: f64) {
        eventually_blocking(series, || self.scrape().get(series) == Some(&value));
    }

    /// A hold that lasts too long, fails to renew in an outage and vanishes in the restart; one
    /// order that fails in the outage, and one on a foreign key.
    pub fn suffer(&self, server: &mut RedisServer) {
        self.run("stick");
        self.await_value(r#"lock_long_holds_total{template="job"}"#, 1.0);
        server.kill();
        self.await_value(r#"lock_renewal_failures_total{template="job"}"#, 1.0);
        self.run("order-in-outage");
        server.restart();
        self.await_value(
            r#"lock_losses_total{template="job",reason="vanished"}"#,
            1.0,
        );
        self.await_value(r#"lock_held{template="job"}"#, 0.0);
        server.run(&["SET", "lock:order:0", "text"]);
        self.run("order-on-foreign-key");
    }
}
