//! A grant or renewal counts only once the replicas have it.

use futures_util::future::join_all;
use lock_core::{LockClient, LockError, LossReason};
use lock_harness::{RedisServer, ServerBuilder, eventually, eventually_blocking, within};
use lock_tests::{as_app, assert_enters, assert_fails, assert_granted, ms, patient_client, secs};

use crate::support::{
    Contest, KEY, NAME, Warnings, assert_locks_work, calls, connect, prompt_client, shows,
};

fn replica_of(primary: &RedisServer) -> RedisServer {
    let replica = RedisServer::builder()
        .config(format!("replicaof 127.0.0.1 {}", primary.port()))
        .start();
    eventually_blocking("the replica acknowledges", || {
        primary.replicates_with(1) && replica.replicates_with(1)
    });
    replica
}

fn pair(primary: ServerBuilder) -> (RedisServer, RedisServer) {
    let primary = primary.start();
    let replica = replica_of(&primary);
    (primary, replica)
}

fn with_user(rules: &str) -> ServerBuilder {
    RedisServer::builder().config(format!("user app on >secret ~* allchannels +@all {rules}"))
}

async fn assert_unacknowledged(client: &LockClient, primary: &RedisServer) {
    let attempt = client.lock(NAME).wait(ms(200));
    let result = attempt.run(async |_| panic!("the body ran")).await;
    assert_fails!(result, LockError::Unavailable { .. });
    eventually("nothing is left", async || {
        primary.keys("*") == ["lock:~~token"]
    })
    .await;
}

async fn until_a_wait_blocks(primary: &RedisServer) {
    eventually("a WAIT is under way", async || {
        primary.info("blocked_clients").unwrap() != "0"
    })
    .await;
}

#[tokio::test]
async fn with_replication_stalled_a_call_fails_and_leaves_nothing() {
    let (primary, replica) = pair(RedisServer::builder());
    let client = connect(prompt_client(primary.url())).await;
    replica.freeze();
    assert_unacknowledged(&client, &primary).await;
    replica.thaw();
    let _guard = client.lock(NAME).acquire().await.unwrap();
    assert_eq!(replica.keys(KEY), [KEY]);
}

#[tokio::test]
async fn replicas_are_awaited_where_info_is_denied() {
    let (primary, mut replica) = pair(with_user("-@dangerous"));
    let client = connect(
        patient_client()
            .url(as_app(&primary.url()))
            .response_timeout(secs(4)),
    )
    .await;
    replica.freeze();
    assert_unacknowledged(&client, &primary).await;
    replica.kill();
    assert_granted(client.lock(NAME)).await;
}

#[tokio::test]
async fn a_renewal_that_no_replica_has_does_not_count() {
    let (primary, replica) = pair(RedisServer::builder());
    let client = connect(prompt_client(primary.url()).watchdog_timeout(secs(3))).await;
    let guard = client.lock(NAME).acquire().await.unwrap();
    replica.freeze();
    let reason = within("the holder gives up", guard.lost()).await;
    assert_eq!(reason, LossReason::NotRenewed);
}

#[tokio::test]
async fn a_waiter_does_not_enter_on_a_pushed_grant_that_no_replica_has() {
    let (primary, replica) = pair(RedisServer::builder());
    let contest = Contest::start(patient_client().url(primary.url())).await;
    replica.freeze();
    contest.holder.release().await.unwrap();
    assert_eq!(primary.keys(KEY), [KEY]);
    tokio::time::sleep(ms(500)).await;
    assert!(!contest.waiter.is_finished());
    replica.thaw();
    assert_enters(contest.waiter).await;
}

#[tokio::test]
async fn waiting_for_replicas_holds_up_no_other_request() {
    let (primary, replica) = pair(RedisServer::builder());
    let client = connect(
        patient_client()
            .url(primary.url())
            .response_timeout(secs(600)),
    )
    .await;
    let guard = client.lock("earlier").acquire().await.unwrap();
    replica.freeze();
    let claim = tokio::spawn(client.lock(NAME).acquire());
    until_a_wait_blocks(&primary).await;
    within("the release is answered", guard.release())
        .await
        .unwrap();
    assert!(primary.keys("lock:earlier").is_empty() && !claim.is_finished());
    replica.thaw();
    assert_enters(claim).await;
}

#[tokio::test]
async fn one_wait_covers_many_grants_and_none_is_sent_without_replicas() {
    let primary = RedisServer::start();
    let take_many = async || {
        let client = connect(patient_client().url(primary.url())).await;
        join_all((0..2_000).map(|name| assert_granted(client.lock(name)))).await;
        calls(&primary, "wait")
    };
    assert_eq!(take_many().await, 0);
    let _replica = replica_of(&primary);
    let waits = take_many().await;
    assert!((1..200).contains(&waits), "{waits}");
}

#[tokio::test]
async fn a_running_client_follows_replicas_that_come_and_go() {
    let primary = RedisServer::start();
    let client = connect(prompt_client(primary.url())).await;
    let mut replica = replica_of(&primary);
    eventually("the client waits for the replica", async || {
        assert_granted(client.lock(NAME)).await;
        calls(&primary, "wait") > 0
    })
    .await;
    let guard = client.lock("held").acquire().await.unwrap();
    replica.kill();
    assert_granted(client.lock(NAME)).await;
    guard.release().await.unwrap();
}

#[tokio::test]
async fn min_replicas_is_a_floor() {
    let primary = RedisServer::start();
    let client = connect(prompt_client(primary.url()).min_replicas(1)).await;
    assert_unacknowledged(&client, &primary).await;
    eventually("the error says what is missing", async || {
        let error = client.lock(NAME).try_acquire().await.unwrap_err();
        shows(&error, "0 of 1 replicas")
    })
    .await;
    let _replica = replica_of(&primary);
    assert_granted(client.lock(NAME)).await;
}

#[tokio::test]
async fn a_server_without_wait_works_unless_replicas_are_demanded() {
    for settings in [
        with_user("").config("rename-command WAIT \"\""),
        with_user("-wait"),
    ] {
        let (primary, _replica) = pair(settings);
        let (warnings, url) = (Warnings::about(&primary), as_app(&primary.url()));
        assert_locks_work(patient_client().url(&url)).await;
        assert!(warnings.mention("allow WAIT"));

        let strict = connect(patient_client().url(url).min_replicas(1)).await;
        assert_fails!(strict.lock(NAME).acquire().await, error @ LockError::Denied { .. } if shows(&error, "min_replicas"));
    }
}

#[tokio::test]
async fn a_server_that_denies_both_wait_and_info_works() {
    let (primary, _replica) = pair(with_user("-wait -info"));
    assert_locks_work(patient_client().url(as_app(&primary.url()))).await;
}

#[tokio::test]
async fn a_full_primary_still_confirms_renewals() {
    let (primary, _replica) = pair(RedisServer::builder());
    let client = connect(
        patient_client()
            .url(primary.url())
            .watchdog_timeout(secs(4)),
    )
    .await;
    let guard = client.lock(NAME).acquire().await.unwrap();
    primary.run(&["CONFIG", "SET", "maxmemory", "1"]);
    assert!(tokio::time::timeout(secs(5), guard.lost()).await.is_err());
    guard.release().await.unwrap();
}
