//! Each cause of failure has an error of its own, permanent ones come at once, and nothing foreign is harmed.

use std::time::Instant;

use lock_core::{LockClient, LockError, Mode};
use lock_harness::{Port, RedisServer};
use lock_tests::{
    assert_fails, assert_free, assert_granted, assert_took, ms, patient_client, secs,
};

use crate::scene::{KEY, NAME, Scene};

/// Waits for ever if the library does, and panics if the body runs.
async fn refusal(client: &LockClient) -> Result<(), LockError> {
    let started = Instant::now();
    let call = client
        .lock(NAME)
        .wait_forever()
        .run(async |_| panic!("the body ran"));
    let result = lock_harness::within("the call is refused", call).await;
    assert_took(started, secs(0)..=secs(0));
    result
}

fn shows(error: &LockError, text: &str) -> bool {
    format!("{error} {error:?}").contains(text)
}

#[tokio::test]
async fn a_stopped_server_is_unavailable() {
    let mut scene = Scene::start().await;
    scene.server.kill();
    let started = Instant::now();
    let result = scene
        .b
        .lock(NAME)
        .wait(ms(200))
        .run(async |_| panic!("the body ran"))
        .await;
    assert_fails!(result, error @ LockError::Unavailable { .. } if shows(&error, NAME) && !error.is_busy());
    assert_fails!(
        scene.b.lock(NAME).try_acquire().await,
        LockError::Unavailable { .. }
    );
    assert_fails!(scene.b.inspect(NAME).await, LockError::Unavailable { .. });
    assert_fails!(
        scene.b.force_unlock(NAME).await,
        LockError::Unavailable { .. }
    );
    assert_fails!(
        scene.b.rate_limiter(NAME, 1, secs(1)).acquire().await,
        LockError::Unavailable { .. }
    );
    assert_fails!(
        LockClient::connect(scene.server.url()).await,
        LockError::Unavailable { .. }
    );
    assert_took(started, secs(0)..=secs(1));
}

#[tokio::test]
async fn connecting_to_a_silent_server_does_not_hang() {
    let server = RedisServer::start();
    server.freeze();
    let connecting = lock_harness::within("connect gives up", LockClient::connect(server.url()));
    assert_fails!(connecting.await, LockError::Unavailable { .. });
}

#[tokio::test]
async fn a_read_only_replica_is_named_at_once() {
    let scene = Scene::start().await;
    let absent_primary = Port::reserve();
    scene.server.run(&[
        "REPLICAOF",
        "127.0.0.1",
        &absent_primary.number().to_string(),
    ]);
    assert_fails!(refusal(&scene.a).await, LockError::ReadOnly { .. });
    let newcomer =
        async { refusal(&patient_client().url(scene.server.url()).connect().await?).await };
    assert_fails!(newcomer.await, LockError::ReadOnly { .. });

    scene.server.run(&["REPLICAOF", "NO", "ONE"]);
    assert_granted(scene.a.lock(NAME)).await;
}

#[tokio::test]
async fn a_wrong_or_missing_password_is_denied_and_never_shown() {
    let server = RedisServer::builder().password("r1ght p@ss/密码").start();
    let client = patient_client().url(server.url()).connect().await.unwrap();
    assert_free(client.lock(NAME)).await;
    assert!(!format!("{client:?} {:?}", LockClient::builder().url(server.url())).contains("r1ght"));

    let started = Instant::now();
    for credentials in [":wr0ng@", "nobody:wr0ng@", ""] {
        let url = format!("redis://{credentials}{}", server.address());
        let result = patient_client().url(url).connect().await;
        assert_fails!(result, error @ LockError::Denied { .. } if !shows(&error, "wr0ng"));
    }
    assert_took(started, secs(0)..=secs(0));
}

#[tokio::test]
async fn a_client_is_denied_while_its_password_is_wrong_and_then_recovers() {
    let scene = Scene::on(RedisServer::builder().password("first").start(), |client| {
        client
    })
    .await;
    let mut admin = scene.server.connect().unwrap();
    let mut set_password = |password| {
        redis::cmd("CONFIG")
            .arg(&["SET", "requirepass", password])
            .exec(&mut admin)
            .unwrap()
    };
    set_password("second");
    scene.proxy.cut();
    assert_fails!(refusal(&scene.a).await, LockError::Denied { .. });
    set_password("first");
    lock_harness::eventually("the client has recovered", async || {
        scene.a.lock(NAME).acquire().await.is_ok()
    })
    .await;
}

#[tokio::test]
async fn a_user_without_the_right_to_scripts_or_keys_is_denied_at_once() {
    for rule in ["-@scripting", "resetkeys"] {
        let scene = Scene::start().await;
        scene.server.run(&["ACL", "SETUSER", "default", rule]);
        assert_fails!(refusal(&scene.a).await, LockError::Denied { .. });
    }
}

#[tokio::test]
async fn a_denial_halfway_through_a_claim_leaves_no_key_without_an_expiry() {
    let scene = Scene::start().await;
    scene.server.run(&["ACL", "SETUSER", "default", "-pexpire"]);
    assert_fails!(refusal(&scene.a).await, LockError::Denied { .. });
    lock_harness::eventually("the key is gone", async || {
        !scene.server.query::<bool>(&["EXISTS", KEY])
    })
    .await;
}

#[tokio::test]
async fn a_server_without_auth_does_not_get_the_password_shown() {
    let server = RedisServer::builder()
        .config("rename-command AUTH \"\"")
        .start();
    let connected = patient_client()
        .url(format!("redis://:s3cret@{}", server.address()))
        .connect()
        .await;
    assert_fails!(connected, error @ LockError::Denied { .. } if !shows(&error, "s3cret"));
}

#[tokio::test]
async fn a_bad_url_is_refused_without_showing_its_password() {
    let unused = Port::reserve();
    let address = unused.address();
    for url in [
        String::new(),
        "redis://".into(),
        format!("http://:s3cret@{address}"),
        format!("redis:/:s3cret@{address}"),
        format!("redis://:s3cret@{address}/first"),
        "redis://:s3cret@127.0.0.1:port".into(),
        "redis://:s3cret@127.0.0.1:99999".into(),
    ] {
        assert_fails!(LockClient::connect(&url).await, error @ LockError::Config { .. } if !shows(&error, "s3cret"));
    }
}

#[tokio::test]
async fn application_data_under_a_locks_key_is_reported_and_untouched() {
    let scene = Scene::patient().await;
    let data: [(&str, &[&[&str]]); 7] = [
        ("string", &[&["SET", KEY, "42"]]),
        ("list", &[&["RPUSH", KEY, "a", "b"]]),
        ("zset", &[&["ZADD", KEY, "1", "a"]]),
        ("hash", &[&["HSET", KEY, "colour", "red", "size", "9"]]),
        ("hash", &[&["HSET", KEY, "count", "1"]]),
        ("hash", &[&["HSET", KEY, "orders/2024/12:30", "1"]]),
        (
            "hash",
            &[&["HSET", KEY, "colour", "red"], &["EXPIRE", KEY, "3600"]],
        ),
    ];
    for (kind, commands) in data {
        commands
            .iter()
            .for_each(|command| scene.server.run(command));
        let snapshot = || {
            let expires = scene.server.query::<i64>(&["TTL", KEY]).min(3_000);
            (scene.server.query::<Vec<u8>>(&["DUMP", KEY]), expires)
        };
        let before = snapshot();
        let lock = || scene.a.lock(NAME);
        assert_fails!(refusal(&scene.a).await, LockError::NotALock { found, .. } if found.contains(kind));
        for request in [
            lock().fair(),
            lock().mode(Mode::Read),
            lock().permits(2),
            scene.a.lock_all(["other", NAME]),
        ] {
            assert_fails!(request.acquire().await, LockError::NotALock { .. });
        }
        assert_fails!(scene.a.inspect(NAME).await, LockError::NotALock { .. });
        assert_fails!(scene.a.force_unlock(NAME).await, LockError::NotALock { .. });
        assert_eq!(snapshot(), before, "{commands:?}");
        scene.server.run(&["DEL", KEY]);
    }
    scene.assert_nothing_is_left().await;
}

#[tokio::test]
async fn one_bad_key_does_not_fail_its_neighbours_in_a_batch() {
    let scene = Scene::start().await;
    scene.server.run(&["SET", KEY, "42"]);
    let lock = |name| scene.a.lock(name).acquire();
    let (before, bad, after) = tokio::join!(lock("before"), lock(NAME), lock("after"));
    assert_fails!(bad, LockError::NotALock { .. });
    assert!(before.unwrap().is_held() && after.unwrap().is_held());
}

#[tokio::test]
async fn a_full_server_refuses_new_holds_and_still_takes_a_release() {
    let scene = Scene::patient().await;
    let guard = scene.a.lock(NAME).acquire().await.unwrap();
    scene.server.run(&["CONFIG", "SET", "maxmemory", "1"]);
    let result = scene.a.lock("another").wait(ms(100)).acquire().await;
    assert_fails!(result, error @ LockError::Unavailable { .. } if shows(&error, "memory"));
    guard.release().await.unwrap();
    assert!(scene.server.keys(KEY).is_empty());
}
