//! The other options of a lock, with a transaction inside.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::try_join_all;
use lock_core::transaction::Dialect;
use lock_core::{EventKind, LockClient, LockError, Mode, transactional_locked};
use lock_harness::eventually;
use lock_tests::database::Driver;
use lock_tests::{assert_fails, ms, secs};

use crate::case::{Case, NAME, verdict};

#[transactional_locked(keys = ["account:<from>", "account:<to>"], db = case.db, client = client)]
async fn transfer<D: Driver>(
    case: &Case<D>,
    client: &LockClient,
    from: u8,
    to: u8,
) -> anyhow::Result<i64> {
    case.counter.add_one(tx).await
}

pub async fn opposite_orders_do_not_deadlock<D: Driver>(case: &Case<D>) {
    // Only the guards keep the two clients apart.
    let calls = (0..10).flat_map(|_| [(&case.client, 1, 2), (&case.rival, 2, 1)]);
    let calls = calls.map(|(client, from, to)| transfer(case, client, from, to));
    try_join_all(calls).await.unwrap();
    assert_eq!(case.stored().await, 20);
}

#[transactional_locked(key = NAME, mode = "read", db = case.db, client = case.observer)]
async fn read<D: Driver>(case: &Case<D>) -> anyhow::Result<i64> {
    case.counter.read(tx).await
}

pub async fn a_writer_waits_for_readers<D: Driver>(case: &Case<D>) {
    let reader = || case.client.lock(NAME).mode(Mode::Read);
    let writer = case.add_one(case.rival.lock(NAME).wait(Duration::ZERO));
    assert_fails!(
        verdict(case.while_open(reader(), writer).await),
        LockError::Busy { .. }
    );
    let _reader = reader().acquire().await.unwrap();
    assert_eq!(read(case).await.unwrap(), 0);
}

#[transactional_locked(
    key = "stock", stripes = 4, stripe_by = buyer, hold = hold, wait = "0s",
    db = case.db, client = case.rival
)]
async fn buy<D: Driver>(case: &Case<D>, buyer: u32) -> anyhow::Result<Option<u32>> {
    case.counter.add_one(tx).await?;
    Ok(hold.stripe())
}

pub async fn stripes_are_guarded_one_by_one<D: Driver>(case: &Case<D>) {
    let stripe = buy(case, 7).await.unwrap().unwrap();
    let refused = case.while_open(case.client.lock("stock").stripes(4), buy(case, 7));
    assert_fails!(
        verdict(refused.await),
        LockError::Busy { name, .. } if name == format!("stock#{stripe}")
    );
    if case.db.dialect() != Dialect::Sqlite {
        let neighbour = case.client.lock(format!("stock#{}", (stripe + 1) % 4));
        case.while_open(neighbour, buy(case, 7)).await.unwrap();
    }
}

#[transactional_locked(key = NAME, fair, db = case.db, client = client)]
async fn take_a_number<D: Driver>(case: &Case<D>, client: &LockClient) -> anyhow::Result<i64> {
    case.counter.add_one(tx).await
}

pub async fn fair_callers_enter_in_order<D: Driver>(case: &Case<D>) {
    let (other, watcher) = (case.another_client().connect(), &case.observer);
    let clients = [&case.client, &other.await.unwrap()];
    let holder = watcher.lock(NAME).acquire().await.unwrap();
    let queued = async |count| {
        let enough = async || watcher.inspect(NAME).await.unwrap().waiters >= count;
        eventually("the earlier callers are queued", enough).await;
    };
    let callers = try_join_all((0..4).map(async |place| {
        queued(place).await;
        take_a_number(case, clients[place as usize % 2]).await
    }));
    let (numbers, ()) = tokio::join!(callers, async {
        queued(4).await;
        holder.release().await.unwrap();
    });
    assert_eq!(numbers.unwrap(), [1, 2, 3, 4]);
}

#[transactional_locked(
    key = NAME, wait = "0s", hold_at_least = "5m", fallback = Ok(0),
    db = case.db, client = case.client
)]
async fn run_once<D: Driver>(case: &Case<D>) -> anyhow::Result<i64> {
    case.counter.add_one(tx).await
}

pub async fn hold_at_least_outlasts_the_commit<D: Driver>(case: &Case<D>) {
    assert_eq!(run_once(case).await.unwrap(), 1);
    assert_eq!(run_once(case).await.unwrap(), 0);
    assert_eq!(case.stored().await, 1);
}

pub async fn limits_are_refused_before_any_work<D: Driver>(case: &Case<D>) {
    let names = |count| {
        case.client
            .lock_all((0..count).map(|n| format!("name:{n}")))
    };
    let lock = || case.client.lock(NAME);
    for request in [
        names(1001),
        lock().stripes(1001),
        lock().permits(2),
        lock().lease(ms(1)),
    ] {
        assert_fails!(
            verdict(case.add_one(request).await),
            LockError::InvalidRequest { .. }
        );
    }
    assert_eq!(case.add_one(names(1000).wait(secs(60))).await.unwrap(), 1);
    // A name is never part of the SQL.
    assert_eq!(
        case.add_one(case.client.lock("'); DROP --\0"))
            .await
            .unwrap(),
        2
    );
}

#[transactional_locked(
    key = "job:<id>", wait = "0s", retries = 2, backoff = "1ms..1ms", db = case.db, client = client
)]
async fn job<D: Driver>(case: &Case<D>, client: &LockClient, id: u8) -> anyhow::Result<i64> {
    case.counter.add_one(tx).await
}

pub async fn telemetry_sees_one_call<D: Driver>(case: &Case<D>) {
    let events = Arc::new(Mutex::new(Vec::new()));
    let heard = events.clone();
    let client = case.another_client().on_event(move |event| {
        let kind = match event.kind {
            EventKind::Acquired { .. } => "acquired",
            EventKind::Released { .. } => "released",
            EventKind::Busy { .. } => "busy",
            _ => return,
        };
        heard
            .lock()
            .unwrap()
            .push((kind, event.template, event.function));
    });
    let client = client.connect().await.unwrap();
    let _taken = case.observer.lock("job:1").acquire().await.unwrap();
    assert_fails!(verdict(job(case, &client, 1).await), LockError::Busy { .. });
    job(case, &client, 2).await.unwrap();
    eventually("the events arrive", async || {
        events.lock().unwrap().len() >= 3
    })
    .await;
    let function = Some("transactions::kinds::job");
    let expected = ["busy", "acquired", "released"].map(|kind| (kind, "job:<id>", function));
    assert_eq!(*events.lock().unwrap(), expected);
}
