//! A server of the test's own, with one client behind a fault proxy and two beside it.

use lock_core::{ClientBuilder, LockClient, LockError, LockGuard};
use lock_harness::{Proxy, RedisServer, Request, eventually};
use lock_tests::{connect, ms, patient_client, queue_up, secs};
use tokio::task::JoinHandle;

pub const NAME: &str = "stock";
pub const KEY: &str = "lock:stock";

pub struct Scene {
    /// Behind the proxy, and resends after a second as a client does by default.
    pub a: LockClient,
    pub b: LockClient,
    pub c: LockClient,
    pub proxy: Proxy,
    pub server: RedisServer,
}

impl Scene {
    pub async fn start() -> Self {
        Self::with(|client| client).await
    }

    /// For a test that counts requests or makes a single attempt, where a stall must not pass for a lost reply.
    pub async fn patient() -> Self {
        Self::with(|client| client.response_timeout(secs(10))).await
    }

    pub async fn with(set: impl Fn(ClientBuilder) -> ClientBuilder) -> Self {
        Self::on(RedisServer::start(), set).await
    }

    pub async fn on(server: RedisServer, set: impl Fn(ClientBuilder) -> ClientBuilder) -> Self {
        let proxy = Proxy::start(&server);
        let warm = async |url, client: ClientBuilder| {
            let client = connect(set(client.url(url))).await;
            // With its connection open and the script cached, a client's next request is the one that a test means.
            client.lock("warm-up").run(async |_| ()).await.unwrap();
            client
        };
        Self {
            a: warm(proxy.url(), patient_client().response_timeout(secs(1))).await,
            b: warm(server.url(), patient_client()).await,
            c: warm(server.url(), patient_client()).await,
            proxy,
            server,
        }
    }

    /// Makes `client` wait for the lock, and returns once it is in the server's queue.
    pub async fn queue(&self, client: &LockClient) -> JoinHandle<Result<LockGuard, LockError>> {
        let observer = patient_client()
            .url(self.server.url())
            .connect()
            .await
            .unwrap();
        queue_up(&observer, NAME, client.lock(NAME)).await
    }

    /// Asserts that `a` stops talking about the lock: it is silent for longer than a heartbeat.
    pub async fn assert_a_falls_silent(&self) {
        eventually("A says no more about the lock", async || {
            let traffic = self.proxy.record(about_the_lock);
            tokio::time::sleep(ms(1_300)).await;
            traffic.count() == 0
        })
        .await;
    }

    pub async fn assert_nothing_is_left(&self) {
        eventually("only the token counter is left", async || {
            self.server.keys("*") == ["lock:~~token"]
        })
        .await;
    }
}

pub fn about_the_lock(request: &Request) -> bool {
    request.is_script() && request.mentions(NAME)
}

/// The one place that knows the script's arguments: for each kind of operation in a call, one starts with that kind.
fn has_operation(request: &Request, kind: &str) -> bool {
    let names_one = |argument: &String| argument.starts_with(kind);
    about_the_lock(request) && request.arguments.iter().any(names_one)
}

/// A first attempt, or a waiter's refresh.
pub fn is_claim(request: &Request) -> bool {
    has_operation(request, "claim ")
}

/// A release, or a waiter's withdrawal.
pub fn is_release(request: &Request) -> bool {
    has_operation(request, "release ")
}
