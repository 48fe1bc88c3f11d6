//! A deployment that the tests share, and clients of it in both languages.

use std::process::Command;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use lock_core::{LockClient, LockRequest, Mode};
use lock_harness::{Cluster, Process, RedisServer, Sentinel, eventually};
use lock_tests::{patient_client, secs};

use crate::java::Java;

/// So long that no test passes by waiting for a lease to end.
pub const LASTING: Duration = secs(600);

/// The shared ones are slow to suspect a failure, so that a loaded machine causes no failover.
pub enum Site {
    Single(&'static RedisServer),
    Sentinel(Arc<Sentinel>),
    Cluster(Arc<Cluster>),
}

/// A name that no other test uses.
pub fn name() -> String {
    format!("库存:{:x}", fastrand::u64(..))
}

/// One name without a hash tag and one with.
pub fn names() -> [String; 2] {
    [name(), format!("order:{{{}}}:lines", name())]
}

/// The request that matches one of the driver's kinds.
pub fn request(client: &LockClient, kind: &str, name: &str) -> LockRequest {
    match kind {
        "read" => client.lock(name).mode(Mode::Read),
        "write" => client.lock(name).mode(Mode::Write),
        _ => client.lock(name),
    }
}

pub async fn rust_at(url: &str, watchdog: Duration) -> LockClient {
    let builder = patient_client().url(url).redisson_interop();
    builder.watchdog_timeout(watchdog).connect().await.unwrap()
}

pub async fn await_waiters(client: &LockClient, name: &str, waiters: u64) {
    eventually("the waiters are there", async || {
        client.inspect(name).await.unwrap().waiters == waiters
    })
    .await;
}

impl Site {
    pub fn single() -> Self {
        static SERVER: LazyLock<RedisServer> = LazyLock::new(RedisServer::start);
        Self::Single(&SERVER)
    }

    pub fn sentinel() -> Self {
        static SENTINEL: LazyLock<Arc<Sentinel>> = LazyLock::new(|| {
            let patience = format!(
                "sentinel down-after-milliseconds {} 60000",
                Sentinel::SERVICE
            );
            let sentinel = RedisServer::builder().config(patience);
            Sentinel::start_with(RedisServer::builder(), sentinel).into()
        });
        Self::Sentinel(SENTINEL.clone())
    }

    pub fn cluster() -> Self {
        static CLUSTER: LazyLock<Arc<Cluster>> = LazyLock::new(|| {
            let cluster = Cluster::start();
            for node in cluster.nodes() {
                node.run(&["CONFIG", "SET", "cluster-node-timeout", "60000"]);
            }
            cluster.into()
        });
        Self::Cluster(CLUSTER.clone())
    }

    pub fn server_of(&self, key: &str) -> &RedisServer {
        match self {
            Self::Single(server) => server,
            Self::Sentinel(sentinel) => sentinel.primary(),
            Self::Cluster(cluster) => cluster.primary_of(key),
        }
    }

    pub fn url(&self) -> String {
        match self {
            Self::Single(server) => server.url(),
            Self::Sentinel(sentinel) => sentinel.url(),
            Self::Cluster(cluster) => cluster.url(),
        }
    }

    pub async fn rust(&self, watchdog: Duration) -> LockClient {
        rust_at(&self.url(), watchdog).await
    }

    pub fn rust_process(&self, watchdog: Duration) -> Process {
        let mut command = Command::new(env!("CARGO_BIN_EXE_redisson_peer"));
        let peer = Process::spawn(command.args([self.url(), watchdog.as_millis().to_string()]));
        peer.expect("= ready");
        peer
    }

    pub fn java(&self, watchdog: Duration) -> Java {
        let place = match self {
            Self::Single(server) => format!("single {}", server.url()),
            Self::Cluster(cluster) => format!("cluster {}", cluster.url()),
            Self::Sentinel(sentinel) => {
                let urls = Vec::from_iter(sentinel.sentinels().iter().map(RedisServer::url));
                format!("{} {}", Sentinel::SERVICE, urls.join(" "))
            }
        };
        Java::connect(watchdog, &place)
    }
}
