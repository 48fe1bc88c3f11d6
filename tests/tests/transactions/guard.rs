//! The database keeps two transactions apart when Redis has let both in.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use lock_core::transaction::{Dialect, Transaction};
use lock_core::{Isolation, LockError, transactional_locked};
use lock_tests::database::Driver;
use lock_tests::{assert_fails, ms, secs};
use tokio::sync::oneshot;

use crate::case::{Case, NAME, verdict};
use crate::spy::Spy;

/// A reads; B enters through a Redis that lacks A's lock, and reads too; then A writes.
pub async fn race<D: Driver>(case: &Case<D>, db: &D, isolation: Option<Isolation>) {
    let spy = Spy::on(case, db);
    let (mut a, mut b) = (
        case.client.lock(NAME).transaction(db),
        case.rival.lock(NAME).transaction(&spy),
    );
    if let Some(level) = isolation {
        (a, b) = (a.isolation(level), b.isolation(level));
    }
    let (read, has_read) = oneshot::channel();
    let b_is_done = AtomicBool::new(false);
    let a = a.run(async |tx, _| {
        let count = case.counter.read(tx).await? + 1;
        read.send(()).unwrap();
        // Goes on once B has read, or is asking for the guard again and again.
        let mut requests = 0;
        while requests < 8 && !b_is_done.load(Relaxed) {
            requests += spy.requests().len();
            tokio::time::sleep(ms(1)).await;
        }
        case.counter.write(tx, count).await?;
        anyhow::Ok(count)
    });
    let b = async {
        has_read.await.unwrap();
        let seen = b.run(async |tx, _| case.counter.read(tx).await).await;
        b_is_done.store(true, Relaxed);
        seen
    };
    let (written, seen) = tokio::join!(a, b);
    assert_eq!(seen.unwrap(), written.unwrap(), "at {isolation:?}");
    case.assert_released().await;
}

pub async fn a_second_holder_sees_the_first_ones_work<D: Driver>(case: &Case<D>) {
    use Isolation::{ReadCommitted, RepeatableRead, Serializable};
    for level in [
        None,
        Some(ReadCommitted),
        Some(RepeatableRead),
        Some(Serializable),
    ] {
        race(case, &case.db, level).await;
    }
}

#[transactional_locked(
    key = NAME, db = case.db, client = case.rival, wait = "0s", fallback = Ok(None)
)]
async fn add_one_unless_busy<D: Driver>(case: &Case<D>) -> anyhow::Result<Option<i64>> {
    case.counter.add_one(tx).await.map(Some)
}

pub async fn a_stalled_transaction_keeps_its_name_busy<D: Driver>(case: &Case<D>) {
    let refused = case.while_open(case.client.lock(NAME), add_one_unless_busy(case));
    assert_eq!(refused.await.unwrap(), None);
    assert!(!case.rival.inspect(NAME).await.unwrap().is_locked());
    assert_eq!(add_one_unless_busy(case).await.unwrap(), Some(1));
    case.assert_released().await;
}

pub async fn retries_cover_the_guard<D: Driver>(case: &Case<D>) {
    let spy = Spy::on(case, &case.db);
    let request = case.rival.lock(NAME).wait(Duration::ZERO);
    let call = case.add_one_on(&spy, request.retries(1).backoff(ms(1)..ms(1)));
    let outcome = case.while_open(case.client.lock(NAME), call).await;
    assert_fails!(
        verdict(outcome),
        LockError::Busy { name, waited, .. } if name == NAME && waited >= secs(1)
    );
    let steps = spy.steps();
    assert_eq!(
        steps.iter().filter(|step| *step == "rolled back").count(),
        2
    );
}

pub async fn other_names_are_not_held_up<D: Driver>(case: &Case<D>) {
    let other = case.add_one(case.rival.lock("other"));
    assert_eq!(
        case.while_open(case.client.lock(NAME), other)
            .await
            .unwrap(),
        1
    );
}

/// How much of another transaction's commit shows between two reads.
#[transactional_locked(key = NAME, db = case.db, client = case.client, isolation = level)]
async fn change_seen<D: Driver>(
    case: &Case<D>,
    level: Isolation,
    commit_elsewhere: impl Future<Output = ()>,
) -> anyhow::Result<i64> {
    let before = case.counter.read(tx).await?;
    commit_elsewhere.await;
    Ok(case.counter.read(tx).await? - before)
}

pub async fn the_level_asked_for_applies<D: Driver>(case: &Case<D>) {
    let commit_elsewhere = async || {
        let mut tx = case.db.begin("BEGIN".into()).await.unwrap();
        case.counter.add_one(&mut tx).await.unwrap();
        D::commit(tx).await.unwrap();
    };
    for (level, change) in [
        (Isolation::ReadCommitted, 1),
        (Isolation::RepeatableRead, 0),
    ] {
        let seen = change_seen(case, level, commit_elsewhere()).await;
        assert_eq!(seen.unwrap(), change, "at {level:?}");
    }
}

pub async fn the_busy_timeout_is_left_as_it_was<D: Driver>(case: &Case<D>) {
    assert_eq!(case.db.dialect(), Dialect::Sqlite);
    let db = D::open(&case.url, 1).await;
    let timeout = async |tx: &mut D::Transaction| tx.query("PRAGMA busy_timeout".into()).await;
    let refused = case.add_one_on(&db, case.rival.lock(NAME).wait(Duration::ZERO));
    let refused = case.while_open(case.client.lock(NAME), refused).await;
    assert_fails!(verdict(refused), LockError::Busy { .. });
    let transaction = case.client.lock(NAME).transaction(&db);
    let inside = transaction.run(async |tx, _| anyhow::Ok(timeout(tx).await?));
    assert_eq!(inside.await.unwrap(), 5000, "the default of sqlx");
}
