//! A server that may evict locks is pointed out, and an evicted holder hears of it.

use lock_core::{LockError, LossReason};
use lock_harness::{RedisServer, eventually};
use lock_tests::{Body, as_app, assert_fails, patient_client};

use crate::support::{KEY, NAME, Warnings, connect};

const WARNING: &str = "maxmemory-policy";

/// Returns whether the client warned when it connected.
async fn evict_a_holder(denied: &str) -> bool {
    let server = RedisServer::builder()
        .config("maxmemory 8mb")
        .config("maxmemory-policy volatile-lru")
        .config(format!("user app on >secret ~* allchannels +@all {denied}"))
        .start();
    let warnings = Warnings::about(&server);
    let client = connect(patient_client().url(as_app(&server.url()))).await;
    let warned = warnings.mention(WARNING);

    let body = Body::enter(client.lock(NAME)).await;
    let filler = "x".repeat(200_000);
    eventually("the lock is evicted", async || {
        let _ = server.try_query::<()>(&["APPEND", "filler", &filler]);
        server.keys(KEY).is_empty()
    })
    .await;
    assert_fails!(
        body.stopped().await,
        LockError::Lost {
            reason: LossReason::Vanished,
            ..
        }
    );
    warned
}

#[tokio::test]
async fn the_client_warns_if_info_or_config_tells_it() {
    for warned in futures_util::future::join_all(["", "-info", "-config"].map(evict_a_holder)).await
    {
        assert!(warned);
    }
}

#[tokio::test]
async fn a_client_that_may_not_ask_still_locks_and_hears_of_the_loss() {
    assert!(!evict_a_holder("-info -config").await);
}

#[tokio::test]
async fn a_server_that_cannot_evict_gets_no_warning() {
    for setting in ["maxmemory 8mb", "maxmemory-policy allkeys-lru"] {
        let server = RedisServer::builder().config(setting).start();
        let warnings = Warnings::about(&server);
        connect(patient_client().url(server.url())).await;
        assert!(!warnings.mention(WARNING), "{setting}");
    }
}
