//! What is particular to a quorum of independent servers. The conformance suite covers the rest.

use std::time::Duration;

use lock_core::{LockClient, LockError, LossReason};
use lock_harness::{Proxy, RedisServer, eventually, within};
use lock_tests::patient_client;

const KEY: &str = "lock:x";

fn servers() -> Vec<RedisServer> {
    (0..5).map(|_| RedisServer::start()).collect()
}

fn urls(servers: &[RedisServer]) -> Vec<String> {
    servers.iter().map(RedisServer::url).collect()
}

async fn connect(urls: &[String]) -> LockClient {
    patient_client().quorum(urls).connect().await.unwrap()
}

fn holding(servers: &[RedisServer]) -> usize {
    servers
        .iter()
        .filter(|server| server.query(&["EXISTS", KEY]))
        .count()
}

/// Takes the lock on one server alone, as what is left of another client's hold would.
async fn occupy(server: &RedisServer) -> lock_core::LockGuard {
    let client = patient_client().url(server.url()).connect().await.unwrap();
    client.lock("x").acquire().await.unwrap()
}

#[tokio::test]
async fn two_silent_servers_are_never_waited_for() {
    let servers = servers();
    // A call that waited for a silent server would outlast the test's patience.
    let patient = patient_client()
        .quorum(urls(&servers))
        .response_timeout(Duration::from_secs(600));
    let (a, b) = (
        patient.clone().connect().await.unwrap(),
        patient.connect().await.unwrap(),
    );
    servers[0].freeze();
    servers[3].freeze();
    let mut last_token = 0;
    for _ in 0..50 {
        let guard = within("a grant", a.lock("x").acquire()).await.unwrap();
        assert!(guard.token() > last_token);
        last_token = guard.token();
        assert!(
            within("a refusal", b.lock("x").try_acquire())
                .await
                .unwrap()
                .is_none()
        );
        within("a release", guard.release()).await.unwrap();
    }
}

#[tokio::test]
async fn claims_do_not_pile_up_behind_a_silent_server_and_it_is_taken_in_again() {
    let servers = servers();
    let patient = patient_client().response_timeout(Duration::from_secs(600));
    let client = patient.quorum(urls(&servers)).connect().await.unwrap();
    let lock = async |name: &str| client.lock(name).run(async |_| ()).await.unwrap();
    let mut seen = servers[4].connect().unwrap();
    redis::cmd("MONITOR").exec(&mut seen).unwrap();

    servers[4].freeze();
    lock("first").await;
    // The silence itself is the event.
    tokio::time::sleep(Duration::from_millis(300)).await;
    lock("second").await;
    lock("spared").await;
    servers[4].thaw();

    let _guard = client.lock("x").acquire().await.unwrap();
    eventually("the hold spreads", async || holding(&servers) == 5).await;
    servers[4].run(&["ECHO", "the end"]);
    let commands = std::iter::repeat_with(|| format!("{:?}", seen.recv_response().unwrap()));
    let earlier = String::from_iter(commands.take_while(|command| !command.contains("the end")));
    assert!(earlier.contains("lock:first") && !earlier.contains("lock:spared"));
}

#[tokio::test]
async fn it_starts_and_renews_with_two_servers_down_and_takes_them_in_later() {
    let mut servers = servers();
    servers[1].kill();
    servers[4].kill();
    let guard = connect(&urls(&servers))
        .await
        .lock("x")
        .acquire()
        .await
        .unwrap();
    servers[1].restart();
    servers[4].restart();
    eventually("the hold spreads", async || holding(&servers) == 5).await;
    assert!(guard.is_held());
}

#[tokio::test]
async fn without_a_majority_it_is_unavailable_and_rolls_back() {
    let mut servers = servers();
    let client = connect(&urls(&servers)).await;
    servers[2..].iter_mut().for_each(RedisServer::kill);
    let error = client.lock("x").try_acquire().await.unwrap_err();
    assert!(matches!(error, LockError::Unavailable { .. }), "{error}");
    eventually("the rollback", async || holding(&servers[..2]) == 0).await;
    let error = patient_client()
        .quorum(urls(&servers))
        .connect()
        .await
        .unwrap_err();
    assert!(matches!(error, LockError::Unavailable { .. }), "{error}");
}

#[tokio::test]
async fn a_minority_is_rolled_back() {
    let servers = servers();
    let _others = [
        occupy(&servers[0]).await,
        occupy(&servers[1]).await,
        occupy(&servers[2]).await,
    ];
    let client = connect(&urls(&servers)).await;
    assert!(client.lock("x").try_acquire().await.unwrap().is_none());
    eventually("the rollback", async || holding(&servers[3..]) == 0).await;
}

#[tokio::test]
async fn a_late_grant_is_cleaned_up() {
    let servers = servers();
    let proxy = Proxy::start(&servers[4]);
    let mut urls = urls(&servers);
    urls[4] = proxy.url();
    let builder = patient_client()
        .quorum(urls)
        .watchdog_timeout(Duration::from_secs(3600));
    let client = builder.connect().await.unwrap();
    let late = proxy.hold_request(|request| request.mentions(KEY));
    let guard = client.lock("x").acquire().await.unwrap();
    late.caught().await;
    guard.release().await.unwrap();
    late.deliver();
    late.answered().await;
    eventually("the clean-up", async || holding(&servers) == 0).await;
}

#[tokio::test]
async fn a_shutdown_waits_for_a_release_that_has_to_be_sent_again() {
    let servers = servers();
    let proxies = Vec::from_iter(servers.iter().map(Proxy::start));
    let client = connect(&Vec::from_iter(proxies.iter().map(Proxy::url))).await;
    let guard = client.lock("x").acquire().await.unwrap();
    eventually("all have the hold", async || holding(&servers) == 5).await;
    let trap = |proxy: &Proxy| proxy.hold_request(|request| request.mentions("release"));
    let releases = Vec::from_iter(proxies.iter().map(trap));
    drop(guard);
    for release in &releases {
        release.caught().await;
    }
    proxies.iter().for_each(Proxy::cut);
    client.shutdown().await;
    assert!(holding(&servers) < 3);
}

#[tokio::test]
async fn a_bare_majority_claims_the_servers_that_come_free() {
    let mut servers = servers();
    let others = [occupy(&servers[0]).await, occupy(&servers[1]).await];
    let client = patient_client()
        .quorum(urls(&servers))
        .watchdog_timeout(Duration::from_secs(3));
    let guard = client
        .connect()
        .await
        .unwrap()
        .lock("x")
        .acquire()
        .await
        .unwrap();
    for other in others {
        other.release().await.unwrap();
    }
    eventually("the hold spreads", async || holding(&servers) == 5).await;
    servers[3..].iter_mut().for_each(RedisServer::kill);
    assert!(
        tokio::time::timeout(Duration::from_secs(4), guard.lost())
            .await
            .is_err()
    );
    servers[2].kill();
    assert_eq!(
        within("the loss", guard.lost()).await,
        LossReason::NotRenewed
    );
}

#[tokio::test]
async fn a_far_server_completes_a_majority() {
    let mut servers = Vec::from_iter((0..3).map(|_| RedisServer::start()));
    let far = Proxy::start(&servers[2]);
    let urls = [servers[0].url(), servers[1].url(), far.url()];
    servers[1].kill();
    let client = patient_client().quorum(urls).connect().await.unwrap();
    far.delay_requests(Duration::from_millis(200));
    client.lock("x").run(async |_| ()).await.unwrap();
    assert_eq!(holding(&servers[2..]), 0);
}

#[tokio::test]
async fn a_server_that_comes_free_does_not_make_up_for_one_that_forgot() {
    let servers = Vec::from_iter((0..3).map(|_| RedisServer::start()));
    servers[2].run(&["HSET", KEY, "host/1/0123456789abcdef:1", "1"]);
    let guard = connect(&urls(&servers))
        .await
        .lock("x")
        .acquire()
        .await
        .unwrap();
    // Between these two, and before a renewal, another client could have come and gone.
    servers[0].run(&["DEL", KEY]);
    servers[2].run(&["DEL", KEY]);
    assert_eq!(within("the loss", guard.lost()).await, LossReason::Vanished);
}

#[tokio::test]
async fn tokens_rise_across_majorities_whatever_the_clocks() {
    let mut servers = servers();
    // As a server whose clock is years ahead would have left it.
    servers[0].run(&["SET", "lock:~~token", "4000000000000000"]);
    let client = connect(&urls(&servers)).await;
    let others = [occupy(&servers[3]).await, occupy(&servers[4]).await];
    let first = client
        .lock("x")
        .run(async |hold| hold.token())
        .await
        .unwrap();
    assert!(first > 4_000_000_000_000_000 * 1024);
    for other in others {
        other.release().await.unwrap();
    }
    servers[..2].iter_mut().for_each(RedisServer::kill);
    assert!(
        client
            .lock("x")
            .run(async |hold| hold.token())
            .await
            .unwrap()
            > first
    );
}

#[tokio::test]
async fn tries_that_race_leave_exactly_one_holder() {
    let servers = servers();
    let urls = urls(&servers);
    let clients = futures_util::future::join_all((0..4).map(|_| connect(&urls))).await;
    for round in 0..50 {
        let tries = clients
            .iter()
            .map(|client| client.lock(round).try_acquire());
        let guards = futures_util::future::try_join_all(tries).await.unwrap();
        assert_eq!(guards.iter().flatten().count(), 1);
    }
}

#[tokio::test]
async fn the_same_server_twice_is_refused() {
    let servers = servers();
    let other_route = Proxy::start(&servers[0]);
    for twin in [
        servers[0].url(),
        other_route.url(),
        format!("{}/1", servers[0].url()),
    ] {
        let quorum = [servers[0].url(), servers[1].url(), twin];
        let error = patient_client().quorum(quorum).connect().await.unwrap_err();
        assert!(error.to_string().contains("same server twice"), "{error}");
    }
}

#[tokio::test]
async fn what_needs_one_server_is_refused() {
    let servers = servers();
    let client = connect(&urls(&servers)).await;
    for request in [client.lock("x").fair(), client.lock("x").permits(2)] {
        assert!(matches!(
            request.acquire().await,
            Err(LockError::InvalidRequest { .. })
        ));
    }
    let limited = client
        .rate_limiter("x", 1, Duration::from_secs(1))
        .acquire()
        .await;
    assert!(matches!(limited, Err(LockError::Config { .. })));
    let too_few = patient_client()
        .quorum(&urls(&servers)[..2])
        .connect()
        .await;
    assert!(matches!(too_few, Err(LockError::Config { .. })));
}
