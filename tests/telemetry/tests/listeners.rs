//! `on_event`: what listeners hear, and that no listener can harm a lock.

use std::sync::Mutex;
use std::sync::mpsc::channel;
use std::time::Duration;

use lock_core::{
    ClientBuilder, EventKind, LockClient, LockError, LockEvent, LossReason, distributed_lock,
};
use lock_harness::{Proxy, RedisServer, eventually, eventually_blocking, within};
use lock_telemetry_tests::patient;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

struct Heard(UnboundedReceiver<LockEvent>);

async fn listen(builder: ClientBuilder) -> (LockClient, Heard) {
    let (sender, heard) = unbounded_channel();
    let builder = builder.on_event(move |event| drop(sender.send(event.clone())));
    (builder.connect().await.unwrap(), Heard(heard))
}

/// A listener that blocks until the other value is dropped.
fn stuck_listener() -> (impl Fn(&LockEvent) + Send + Sync, impl Sized) {
    let (gate, stuck) = channel::<()>();
    let stuck = Mutex::new(stuck);
    (
        move |_: &LockEvent| stuck.lock().unwrap().recv().unwrap_or(()),
        gate,
    )
}

fn kind(event: &LockEvent) -> String {
    let text = format!("{:?}", event.kind);
    text.split(' ').next().unwrap().into()
}

impl Heard {
    async fn next(&mut self) -> LockEvent {
        within("an event comes", self.0.recv()).await.unwrap()
    }

    async fn skip_to(&mut self, wanted: &str) -> LockEvent {
        loop {
            let event = self.next().await;
            if kind(&event) == wanted {
                return event;
            }
        }
    }

    /// The kinds of all events not yet read. A shutdown delivers those that are queued.
    async fn rest(mut self, client: LockClient) -> Vec<String> {
        client.shutdown().await;
        drop(client);
        let mut kinds = Vec::new();
        while let Some(event) = within("the listener is dropped", self.0.recv()).await {
            kinds.push(kind(&event));
        }
        kinds
    }
}

#[distributed_lock(key = "stock:<sku>", client = client, hold = hold)]
async fn reserve(client: &LockClient, sku: u32) -> Result<u64, LockError> {
    tokio::time::sleep(Duration::from_millis(20)).await;
    Ok(hold.token())
}

#[tokio::test]
async fn a_call_is_reported_with_its_name_template_function_and_token() {
    let server = RedisServer::start();
    let (client, mut heard) = listen(patient(&server.url())).await;
    let given = reserve(&client, 42).await.unwrap();
    let (first, second) = (heard.next().await, heard.next().await);
    for event in [&first, &second] {
        assert_eq!((&*event.name, event.template), ("stock:42", "stock:<sku>"));
        assert_eq!(event.function, Some("listeners::reserve"));
    }
    assert!(matches!(first.kind, EventKind::Acquired { token, .. } if token == given));
    assert!(matches!(second.kind, EventKind::Released { held, .. } if held.as_millis() >= 20));
    assert!(heard.rest(client).await.is_empty());
}

#[tokio::test]
async fn every_wait_ends_in_one_event_however_often_it_retried() {
    let server = RedisServer::start();
    server.run(&["SET", "lock:text", "1"]);
    let (client, heard) = listen(patient(&server.url())).await;
    let lock = || client.lock("a").max_waiters(1);
    let holder = lock().acquire().await.unwrap();
    let retrying = lock().retries(2).backoff(Duration::ZERO..Duration::ZERO);
    assert!(retrying.try_acquire().await.unwrap().is_none());
    let waiter = tokio::spawn(lock().acquire());
    eventually("it waits", async || {
        client.inspect("a").await.unwrap().waiters == 1
    })
    .await;
    lock().acquire().await.unwrap_err();
    waiter.abort();
    waiter.await.unwrap_err();
    client.lock("text").acquire().await.unwrap_err();
    drop(holder);
    let expected = [
        "Acquired",
        "Busy",
        "Shed",
        "Cancelled",
        "Failed",
        "Released",
    ];
    assert_eq!(heard.rest(client).await, expected);
}

#[tokio::test]
async fn a_refused_request_is_reported() {
    let (client, heard) = listen(patient("memory://")).await;
    client.lock("").acquire().await.unwrap_err();
    client.lock_all([""; 0]).acquire().await.unwrap_err();
    client.lock("a").permits(0).acquire().await.unwrap_err();
    assert_eq!(heard.rest(client).await, ["Failed"; 3]);
}

#[tokio::test]
async fn a_body_that_panics_is_released() {
    let (client, heard) = listen(patient("memory://")).await;
    let body = client.lock("a").run(async |_| panic!("the body fails"));
    assert!(tokio::spawn(body).await.unwrap_err().is_panic());
    assert_eq!(heard.rest(client).await, ["Acquired", "Released"]);
}

#[tokio::test]
async fn each_loss_is_reported_once_however_it_is_found() {
    for (expected, awaits) in [
        (LossReason::Forced, true),
        (LossReason::Vanished, true),
        (LossReason::Vanished, false),
        (LossReason::LeaseEnded, true),
        (LossReason::LeaseEnded, false),
        (LossReason::Shutdown, true),
    ] {
        let server = RedisServer::start();
        // On Redis a heartbeat can find the key gone before the notice of a force arrives.
        let url = match expected {
            LossReason::Forced => "memory://".into(),
            _ => server.url(),
        };
        let (client, mut heard) = listen(patient(&url)).await;
        let lease = Duration::from_secs(if expected == LossReason::LeaseEnded {
            3
        } else {
            600
        });
        let guard = client.lock("a").lease(lease).acquire().await.unwrap();
        match expected {
            LossReason::Forced => assert!(client.force_unlock("a").await.unwrap()),
            LossReason::Vanished => server.run(&["DEL", "lock:a"]),
            LossReason::Shutdown => client.shutdown().await,
            _ if awaits => {}
            _ => eventually_blocking("it ends", || !guard.is_held()),
        }
        if awaits {
            within("it is lost", guard.lost()).await;
        }
        let Err(LockError::Lost { reason: told, .. }) = guard.release().await else {
            panic!("{expected:?} went unnoticed");
        };
        let lost = heard.skip_to("Lost").await;
        assert!(matches!(lost.kind, EventKind::Lost { reason, .. } if reason == told));
        assert_eq!(told, expected);
        assert!(!heard.rest(client).await.contains(&"Lost".into()));
    }
}

#[tokio::test]
async fn a_lease_that_ends_blames_no_healthy_store() {
    let (client, heard) = listen(patient("memory://")).await;
    let lock = client.lock("a").lease(Duration::from_secs(3));
    let guard = lock.acquire().await.unwrap();
    within("it is lost", guard.lost()).await;
    drop(guard);
    let mut kinds = heard.rest(client).await;
    kinds.sort();
    assert_eq!(kinds, ["Acquired", "Lost", "Released"]);
}

#[tokio::test]
async fn a_long_hold_is_reported_once_while_it_goes_on() {
    let limit = Duration::from_millis(50);
    let (client, mut heard) = listen(patient("memory://").warn_after(limit)).await;
    let guard = client.lock("a").acquire().await.unwrap();
    let event = heard.skip_to("HeldTooLong").await;
    assert!(matches!(event.kind, EventKind::HeldTooLong { held, .. } if held >= limit));
    tokio::time::sleep(limit * 4).await;
    guard.release().await.unwrap();
    assert!(!heard.rest(client).await.contains(&"HeldTooLong".into()));
}

#[tokio::test]
async fn an_outage_is_reported_from_start_to_end() {
    let server = RedisServer::start();
    let proxy = Proxy::start(&server);
    let (client, mut heard) = listen(patient(&proxy.url())).await;
    let lock = |name| client.lock(name).label("thing").acquire();
    let kept = lock("kept").await.unwrap();
    let given_back = lock("given back").await.unwrap();
    proxy.refuse();
    proxy.cut();
    assert_eq!(heard.skip_to("RenewalFailed").await.template, "thing");
    drop(given_back);
    assert_eq!(&*heard.skip_to("ReleaseFailed").await.name, "given back");
    proxy.restore();
    heard.skip_to("Reconnected").await;
    kept.release().await.unwrap();
}

#[tokio::test]
async fn a_stuck_listener_delays_no_renewal_signal_or_shutdown() {
    let server = RedisServer::start();
    let (listener, _gate) = stuck_listener();
    let builder = patient(&server.url()).warn_after(Duration::ZERO);
    let client = builder.on_event(listener).connect().await.unwrap();
    let guard = client.lock("a").acquire().await.unwrap();
    for _ in 0..2 {
        server.run(&["PEXPIRE", "lock:a", "100000"]);
        let is_renewed = async || server.query::<i64>(&["PTTL", "lock:a"]) > 100_000;
        eventually("the lock is renewed", is_renewed).await;
    }
    server.run(&["DEL", "lock:a"]);
    within("the holder hears", guard.lost()).await;
    drop(guard);
    reserve(&client, 1).await.unwrap();
    within("the client shuts down", client.shutdown()).await;
}

#[tokio::test]
async fn a_slow_listener_is_told_how_many_events_it_missed() {
    const CALLS: u64 = 5000;
    let (listener, gate) = stuck_listener();
    let (client, mut heard) = listen(patient("memory://").on_event(listener)).await;
    for _ in 0..CALLS {
        client.lock("a").run(async |_| ()).await.unwrap();
    }
    drop(gate);
    let (mut delivered, mut missed) = (0, 0);
    while delivered + missed < 2 * CALLS {
        match heard.next().await.kind {
            EventKind::Dropped { count, .. } => missed += count,
            _ => delivered += 1,
        }
    }
    assert!((8192..=8193).contains(&delivered), "{delivered}");
    assert_eq!(delivered + missed, 2 * CALLS);
}

#[tokio::test]
async fn a_panicking_listener_harms_no_lock_and_no_other_listener() {
    let server = RedisServer::start();
    let builder = patient(&server.url()).on_event(|_| panic!("the listener fails"));
    let (client, mut heard) = listen(builder).await;
    let guard = client.lock("a").acquire().await.unwrap();
    server.run(&["DEL", "lock:a"]);
    heard.skip_to("Lost").await;
    drop(guard);
    reserve(&client, 1).await.unwrap();
    for expected in ["Released", "Acquired", "Released"] {
        assert_eq!(kind(&heard.next().await), expected);
    }
}
