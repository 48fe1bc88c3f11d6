//! The stores under test. To add one, write its function and name it in `on_every_store`.

use std::sync::LazyLock;

use lock_core::ClientBuilder;
use lock_harness::{Authority, Cluster, Proxy, RedisServer, Sentinel};
use lock_tests::{as_app, documented_user, trusting};

macro_rules! on_every_store {
    ($test:ident, $kinds:tt) => {
        matrix!(@store memory, $test, $kinds);
        matrix!(@store redis, $test, $kinds);
        matrix!(@sample sentinel, $test, $kinds);
        matrix!(@sample cluster, $test, $kinds);
        matrix!(@sample slotted, $test, $kinds);
        matrix!(@sample tls, $test, $kinds);
        matrix!(@sample restricted, $test, $kinds);
        matrix!(@sample redlock, $test, $kinds);
        matrix!(@sample redisson, $test, $kinds);
    };
}

/// One deployment, which all tests share under prefixes of their own.
pub struct Store {
    /// Points a client at the deployment.
    pub locate: fn(ClientBuilder) -> ClientBuilder,
    /// The servers that hold its keys. With none, the store lives in its client and other clients are clones.
    pub primaries: Vec<&'static RedisServer>,
    /// The kinds and features that it does not offer. Their tests check the refusal instead.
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

/// Failure detection is slow here, so that a loaded machine causes no failover.
pub fn sentinel() -> Store {
    static DEPLOYMENT: LazyLock<Sentinel> = LazyLock::new(|| {
        let patience = format!(
            "sentinel down-after-milliseconds {} 60000",
            Sentinel::SERVICE
        );
        Sentinel::start_with(
            RedisServer::builder(),
            RedisServer::builder().config(patience),
        )
    });
    Store {
        locate: |client| client.url(DEPLOYMENT.url()),
        primaries: vec![&DEPLOYMENT.nodes()[0]],
        refuses: &[],
    }
}

pub fn cluster() -> Store {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
        let cluster = Cluster::start();
        for node in cluster.nodes() {
            node.run(&["CONFIG", "SET", "cluster-node-timeout", "60000"]);
        }
        cluster
    });
    Store {
        locate: |client| client.url(fastrand::choice(CLUSTER.nodes()).unwrap().url()),
        primaries: CLUSTER.nodes()[..3].iter().collect(),
        refuses: &[],
    }
}

/// One endpoint that refuses a request with keys in several slots, as managed services have.
pub fn slotted() -> Store {
    static SERVER: LazyLock<RedisServer> = LazyLock::new(RedisServer::start);
    static ENDPOINT: LazyLock<Proxy> = LazyLock::new(|| {
        let proxy = Proxy::start(&SERVER);
        proxy.enforce_slots();
        proxy
    });
    Store {
        locate: |client| client.url(ENDPOINT.url()),
        primaries: vec![&SERVER],
        refuses: &[],
    }
}

pub fn tls() -> Store {
    static AUTHORITY: LazyLock<Authority> = LazyLock::new(Authority::create);
    static SERVER: LazyLock<RedisServer> =
        LazyLock::new(|| RedisServer::builder().tls(&AUTHORITY).start());
    Store {
        locate: |client| trusting(&AUTHORITY, client).url(SERVER.url()),
        primaries: vec![&SERVER],
        refuses: &[],
    }
}

/// A user with exactly the rights that the manual lists.
pub fn restricted() -> Store {
    static SERVER: LazyLock<RedisServer> =
        LazyLock::new(|| RedisServer::builder().config(documented_user()).start());
    Store {
        locate: |client| client.url(as_app(&SERVER.url())),
        primaries: vec![&SERVER],
        refuses: &[],
    }
}

pub fn redlock() -> Store {
    static SERVERS: LazyLock<[RedisServer; 5]> =
        LazyLock::new(|| std::array::from_fn(|_| RedisServer::start()));
    Store {
        locate: |client| client.quorum(SERVERS.iter().map(RedisServer::url)),
        primaries: SERVERS.iter().collect(),
        refuses: &["fair", "permits", "rate_limit"],
    }
}

/// Redisson's layout, with no Java around.
pub fn redisson() -> Store {
    static SERVER: LazyLock<RedisServer> = LazyLock::new(RedisServer::start);
    Store {
        locate: |client| client.url(SERVER.url()).redisson_interop(),
        primaries: vec![&SERVER],
        refuses: &[],
    }
}
