//! The stores under test. To add one, write its function and name it in `on_every_store`.

use std::sync::LazyLock;

use lock_core::ClientBuilder;
use lock_harness::RedisServer;

macro_rules! on_every_store {
    ($test:ident, $kinds:tt) => {
        matrix!(@store memory, $test, $kinds);
        matrix!(@store redis, $test, $kinds);
    };
}

/// One deployment, which all tests share under prefixes of their own.
pub struct Store {
    /// Points a client at the deployment.
    pub locate: fn(ClientBuilder) -> ClientBuilder,
    /// The servers that hold its keys. With none, the store lives in its client and other clients are clones.
    pub primaries: Vec<&'static RedisServer>,
    /// The kinds that it does not offer. Their tests check the refusal instead.
    pub refuses: &'static [&'static str],
}

pub fn memory() -> Store {
    Store {
        locate: |client| client.url("memory://"),
        primaries: vec![],
        refuses: &[],
    }
}

pub fn redis() -> Store {
    static SERVER: LazyLock<RedisServer> = LazyLock::new(RedisServer::start);
    Store {
        locate: |client| client.url(SERVER.url()),
        primaries: vec![&SERVER],
        refuses: &[],
    }
}
