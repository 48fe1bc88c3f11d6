//! What `redisson_interop` does to Redis, as far as that shows without Java. The rest is in `interop/`.

use lock_core::{ClientBuilder, LockClient, LockError, Mode, Settings};
use lock_harness::{Cluster, Proxy, RedisServer, eventually};
use lock_tests::{
    assert_enters, assert_fails, assert_free, assert_taken, ms, patient_client, queue_up,
};

const JAVA: &str = "0b7e5c1e-55f4-4c0c-9d2b-7d1f0c3a9e11:42";

async fn connect(url: String) -> LockClient {
    let builder = patient_client().url(url).redisson_interop();
    builder.connect().await.unwrap()
}

#[tokio::test]
async fn only_the_default_prefix_is_dropped() {
    let server = RedisServer::start();
    let read = |json| ClientBuilder::from(serde_json::from_str::<Settings>(json).unwrap());
    for (builder, key) in [
        (patient_client().redisson_interop(), "stock"),
        (
            patient_client().prefix("lock:").redisson_interop(),
            "lock:stock",
        ),
        (patient_client().redisson_interop().prefix("a:"), "a:stock"),
        (read(r#"{"redisson_interop": true}"#), "stock"),
        (
            read(r#"{"redisson_interop": true, "prefix": "lock:"}"#),
            "lock:stock",
        ),
    ] {
        let client = builder.url(server.url()).connect().await.unwrap();
        let guard = client.lock("stock").acquire().await.unwrap();
        assert_eq!(server.keys("*stock"), [key]);
        guard.release().await.unwrap();
    }
}

#[tokio::test]
async fn a_client_without_the_setting_sends_nothing_for_java() {
    let server = RedisServer::start();
    let proxy = Proxy::start(&server);
    let for_java = proxy.record(|request| request.mentions("redisson"));
    let connect = async || patient_client().url(proxy.url()).connect().await.unwrap();
    let (holder, client) = (connect().await, connect().await);
    let guard = holder
        .lock("stock")
        .mode(Mode::Read)
        .acquire()
        .await
        .unwrap();
    assert_eq!(server.keys("*stock*"), ["lock:stock"]);
    let waiter = queue_up(&holder, "stock", client.lock("stock")).await;
    guard.release().await.unwrap();
    assert_enters(waiter).await;
    let calls: String = server.query(&["INFO", "commandstats"]);
    assert!(
        !calls.contains("cmdstat_pubsub") && !calls.contains("cmdstat_lindex"),
        "{calls}"
    );
    assert_eq!(for_java.count(), 0);
}

#[tokio::test]
async fn redlock_is_refused() {
    let servers = [(); 3].map(|()| RedisServer::start());
    let builder = patient_client().quorum(servers.iter().map(RedisServer::url));
    let error = builder.redisson_interop().connect().await.unwrap_err();
    assert!(error.to_string().contains("redisson_interop"), "{error}");
}

#[tokio::test]
async fn application_data_is_never_taken_for_a_lock() {
    let server = RedisServer::start();
    let client = connect(server.url()).await;
    let data: [(&[&str], bool); 9] = [
        (&["SET", "stock", "1"], true),
        (&["RPUSH", "stock", "1"], true),
        (&["HSET", "stock", "count", "1"], true),
        (&["HSET", "stock", "mode", "read"], true),
        (&["HSET", "stock", "mode", "write", "count", "1"], true),
        (
            &["HSET", "stock", "mode", "read", JAVA, "1", "count", "1"],
            true,
        ),
        (&["HSET", "stock", "mode", "sale", JAVA, "1"], true),
        (&["HSET", "stock", JAVA, "shipped"], true),
        (&["HSET", "stock", JAVA, "1"], false),
    ];
    for (command, expires) in data {
        server.run(command);
        if expires {
            server.run(&["EXPIRE", "stock", "100"]);
        }
        let before: Vec<u8> = server.query(&["DUMP", "stock"]);
        let lock = || client.lock("stock");
        for request in [lock(), lock().mode(Mode::Read), lock().permits(2)] {
            assert_fails!(request.acquire().await, LockError::NotALock { .. });
        }
        assert_fails!(client.inspect("stock").await, LockError::NotALock { .. });
        assert_fails!(
            client.force_unlock("stock").await,
            LockError::NotALock { .. }
        );
        assert_eq!(server.query::<Vec<u8>>(&["DUMP", "stock"]), before);
        let left: i64 = server.query(&["TTL", "stock"]);
        assert!(if expires {
            (1..=100).contains(&left)
        } else {
            left == -1
        });
        server.run(&["DEL", "stock"]);
    }
}

#[tokio::test]
async fn a_java_reader_without_a_timer_is_not_erased() {
    let server = RedisServer::start();
    let client = connect(server.url()).await;
    server.run(&["HSET", "stock", "mode", "read", JAVA, "1"]);
    server.run(&["EXPIRE", "stock", "100"]);
    assert_free(client.lock("stock").mode(Mode::Read)).await;
    assert_taken(client.lock("stock")).await;
}

#[tokio::test]
async fn readers_leave_no_keys() {
    let server = RedisServer::start();
    let client = connect(server.url()).await;
    let read = || client.lock("stock").mode(Mode::Read).fair().acquire();
    let mut readers = Vec::new();
    for _ in 0..40 {
        readers.push(read().await.unwrap());
    }
    assert_eq!(server.keys("{stock}:*:rwlock_timeout:1").len(), 40);
    for reader in readers {
        assert_taken(connect(server.url()).await.lock("stock")).await;
        reader.release().await.unwrap();
    }
    assert_eq!(server.keys("*"), ["~~token"]);

    let _forced = read().await.unwrap();
    client.force_unlock("stock").await.unwrap();
    eventually("the timer is gone", async || {
        server.keys("*") == ["~~token"]
    })
    .await;
}

#[tokio::test]
async fn one_connection_listens_and_only_while_callers_wait() {
    let server = RedisServer::start();
    let (holder, client) = (connect(server.url()).await, connect(server.url()).await);
    let channels = || server.query::<Vec<String>>(&["PUBSUB", "CHANNELS", "redisson_rwlock:*"]);
    let names = Vec::from_iter((0..50).map(|number| format!("stock:{number}")));
    let _guard = holder.lock_all(&names).acquire().await.unwrap();
    assert!(channels().is_empty());

    let wait = |name| tokio::spawn(client.lock(name).wait_forever().acquire());
    let mut waiters = Vec::from_iter(names.iter().map(wait));
    eventually("it listens", async || channels().len() == 50).await;
    let clients: String = server.query(&["CLIENT", "LIST"]);
    assert_eq!(clients.matches(" sub=150 ").count(), 1, "{clients}");
    assert_eq!(holder.inspect("stock:0").await.unwrap().waiters, 1);

    waiters.drain(1..).for_each(|waiter| waiter.abort());
    eventually("it listens for one name", async || {
        channels() == ["redisson_rwlock:{stock:0}"]
    })
    .await;
    waiters[0].abort();
    eventually("it has stopped listening", async || channels().is_empty()).await;
}

#[tokio::test]
async fn a_user_without_channels_still_locks() {
    let server = RedisServer::start();
    server.run(&[
        "ACL",
        "SETUSER",
        "app",
        "on",
        ">pw",
        "~*",
        "+@all",
        "resetchannels",
        "-pubsub",
    ]);
    let url = format!("redis://app:pw@{}", server.address());
    let (holder, client) = (connect(url.clone()).await, connect(url).await);
    let guard = holder.lock("stock").acquire().await.unwrap();
    let waiter = queue_up(&holder, "stock", client.lock("stock")).await;
    guard.release().await.unwrap();
    assert_enters(waiter).await;
}

#[tokio::test]
async fn the_rights_in_the_manual_are_enough() {
    let mut manual = include_str!("../../docs/redisson.md").lines();
    let user = manual.find(|line| line.starts_with("user app ")).unwrap();
    let server = RedisServer::builder().config(user).start();
    let url = format!("redis://app:secret@{}", server.address());
    let (holder, client) = (connect(url.clone()).await, connect(url).await);
    for name in ["stock:1", "stock:{2}"] {
        let reader = holder.lock(name).mode(Mode::Read).acquire().await.unwrap();
        let writer = queue_up(&holder, name, client.lock(name)).await;
        eventually("it listens", async || {
            let channels = format!("redisson_rwlock:*{name}*");
            !(server.query::<Vec<String>>(&["PUBSUB", "CHANNELS", &channels])).is_empty()
        })
        .await;
        reader.release().await.unwrap();
        assert_enters(writer).await;
    }
    assert_eq!(server.query::<Vec<redis::Value>>(&["ACL", "LOG"]), []);
}

#[tokio::test]
async fn stray_braces_work_among_rust_clients_of_a_cluster() {
    let cluster = Cluster::start();
    let (holder, client) = (connect(cluster.url()).await, connect(cluster.url()).await);
    for name in ["a{b", "a}b", "{}a", "a{}{b}", "}{a}"] {
        let reader = holder.lock(name).mode(Mode::Read).acquire().await.unwrap();
        assert_free(client.lock(name).mode(Mode::Read)).await;
        assert_fails!(
            client.lock(name).wait(ms(50)).acquire().await,
            LockError::Busy { .. }
        );
        let writer = tokio::spawn(client.lock(name).acquire());
        reader.release().await.unwrap();
        assert_enters(writer).await;
    }
}
