//! Users, passwords, databases and sockets.

use lock_core::LockError;
use lock_harness::{Cluster, RedisServer, eventually};
use lock_tests::{as_app, assert_fails, assert_free, assert_taken, patient_client};

use crate::support::{
    KEY, NAME, Warnings, assert_locks_work, assert_misconfigured, calls, connect, shows,
};

const NO_CHANNELS: &str = "allow the channels";

fn cautious_user(channels: &str) -> String {
    format!("user app on >secret ~lock:* resetchannels {channels} +@all -@dangerous")
}

#[tokio::test]
async fn a_user_limited_to_the_prefix_and_to_safe_commands_can_lock() {
    let server = RedisServer::builder()
        .config(cautious_user("&lock:*"))
        .start();
    let (warnings, url) = (Warnings::about(&server), as_app(&server.url()));
    assert_locks_work(patient_client().url(&url)).await;
    assert!(!warnings.mention(NO_CHANNELS));

    let elsewhere = async {
        let client = patient_client().url(url).prefix("other:").connect().await?;
        client.lock(NAME).acquire().await
    };
    assert_fails!(elsewhere.await, LockError::Denied { .. });
}

#[tokio::test]
async fn a_user_without_channel_rights_can_lock_and_is_warned() {
    let server = RedisServer::builder().config(cautious_user("")).start();
    let warnings = Warnings::about(&server);
    assert_locks_work(patient_client().url(as_app(&server.url()))).await;
    assert!(warnings.mention(NO_CHANNELS));
}

#[tokio::test]
async fn a_user_that_may_not_ping_keeps_its_subscription() {
    let user = cautious_user("&lock:*") + " -ping";
    let server = RedisServer::builder().config(user).start();
    let _client = connect(patient_client().url(as_app(&server.url()))).await;
    eventually("it has been refused twice", async || {
        let stats = server.info("cmdstat_ping").unwrap();
        !stats.contains("rejected_calls=0,") && !stats.contains("rejected_calls=1,")
    })
    .await;
    assert_eq!(calls(&server, "subscribe"), 1);
}

#[tokio::test]
async fn a_database_does_not_hide_a_denial() {
    let user = cautious_user("") + " -select";
    let server = RedisServer::builder()
        .password("other")
        .config(user)
        .start();
    let url = format!("redis://{}/3", server.address());
    for url in [as_app(&url), url] {
        assert_fails!(
            patient_client().url(url).connect().await,
            LockError::Denied { .. }
        );
    }
}

#[tokio::test]
async fn a_limited_user_can_lock_on_a_cluster_once_it_may_ask_for_the_slots() {
    let cluster = Cluster::start_with(RedisServer::builder().config(cautious_user("")));
    let settings = patient_client().url(as_app(&cluster.url()));
    let change_user = |rule| {
        for node in cluster.nodes() {
            node.run(&["ACL", "SETUSER", "app", rule]);
        }
    };
    change_user("-cluster");
    assert_fails!(settings.clone().connect().await, error @ LockError::Denied { .. } if shows(&error, "cluster"));
    change_user("+cluster|slots");
    assert_locks_work(settings).await;

    // Valkey's clusters can have several databases, but have one by default.
    let with_database = patient_client().url(format!("{}/3", cluster.url()));
    assert_misconfigured(with_database, "database").await;
}

#[tokio::test]
async fn users_and_passwords_are_percent_decoded() {
    let server = RedisServer::start();
    server.run(&[
        "ACL",
        "SETUSER",
        "a:b@c",
        "on",
        ">p@ss: /?#%,+密",
        "~*",
        "allchannels",
        "+@all",
    ]);
    let login = "a%3Ab%40c:p%40ss%3A%20%2F%3F%23%25%2C+%E5%AF%86";
    for scheme in ["redis", "valkey", "REDIS"] {
        let url = format!(" {scheme}://{login}@{}/\n", server.address());
        let client = connect(patient_client().url(url)).await;
        assert_free(client.lock(NAME)).await;
        assert!(
            server
                .query::<String>(&["CLIENT", "LIST"])
                .contains("user=a:b@c")
        );
    }
}

#[tokio::test]
async fn databases_keep_locks_apart() {
    let server = RedisServer::start();
    let on = |database: u32| patient_client().url(format!("{}/{database}", server.url()));
    let guard = connect(on(3)).await.lock(NAME).acquire().await.unwrap();
    assert!(server.keys(KEY).is_empty());
    assert_taken(connect(on(3)).await.lock(NAME)).await;
    assert_locks_work(on(4)).await;
    guard.release().await.unwrap();
    assert_misconfigured(on(16), "database").await;
}

#[tokio::test]
async fn a_unix_socket_takes_a_user_and_a_database() {
    let server = RedisServer::builder()
        .config("unixsocket redis.sock")
        .config(cautious_user("&lock:*"))
        .start();
    let socket = server.directory().join("redis.sock");
    let url = |password: &str| format!("unix://{}?db=2&user=app&pass={password}", socket.display());
    assert_locks_work(patient_client().url(url("secret"))).await;
    assert!(server.info("db2").is_some() && server.info("db0").is_none());
    assert_fails!(patient_client().url(url("wr0ng")).connect().await, error @ LockError::Denied { .. } if !shows(&error, "wr0ng"));

    let missing = format!("unix://{}.missing", socket.display());
    assert_fails!(patient_client().url(missing).connect().await, error @ LockError::Unavailable { .. } if shows(&error, "redis.sock.missing"));
}

#[tokio::test]
async fn several_hosts_that_are_no_cluster_are_refused() {
    let (one, other) = (RedisServer::start(), RedisServer::start());
    let url = format!("{},{}", one.url(), other.address());
    assert_misconfigured(patient_client().url(url), "quorum").await;
}
