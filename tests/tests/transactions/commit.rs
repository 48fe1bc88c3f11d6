//! A call's result says what became of its commit.

use std::sync::Arc;

use futures_util::future::try_join_all;
use lock_core::transaction::Transaction;
use lock_core::{LockError, LossReason, OnLost, distributed_lock, transactional_locked};
use lock_harness::within;
use lock_tests::database::Driver;
use lock_tests::{assert_fails, ms, secs};
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::case::{Case, NAME, verdict};
use crate::spy::Spy;

pub async fn each_result_tells_the_truth_about_its_commit<D: Driver>(case: &Case<D>) {
    let lock = || case.client.lock(NAME).wait(secs(120));
    let slow = Spy::on(case, &case.db).before_commit(|| sleep(ms(10)));
    let ordinary = |callers| try_join_all((0..callers).map(|_| case.add_one_on(&slow, lock())));

    let cancelled_during_commit = async {
        let (committing, signal) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
        let (reached, cancelled) = (committing.clone(), signal.clone());
        let db = Spy::on(case, &case.db).before_commit(move || {
            let (reached, cancelled) = (reached.clone(), cancelled.clone());
            async move {
                reached.notify_one();
                cancelled.notified().await;
                sleep(ms(200)).await;
            }
        });
        tokio::select! {
            outcome = case.add_one_on(&db, lock()) => panic!("{outcome:?}"),
            () = committing.notified() => signal.notify_one(),
        }
    };
    let lost_before_commit = async {
        let request = lock().on_lost(OnLost::Finish).transaction(&case.db);
        let call = request.run(async |tx, hold| {
            case.counter.add_one(tx).await?;
            case.observer.force_unlock(NAME).await?;
            anyhow::Ok(hold.lost().await)
        });
        verdict(call.await)
    };
    let lost_during_commit = async {
        let observer = case.observer.clone();
        let db = Spy::on(case, &case.db).before_commit(move || {
            let observer = observer.clone();
            async move {
                observer.force_unlock(NAME).await.unwrap();
                sleep(ms(200)).await;
            }
        });
        case.add_one_on(&db, lock()).await
    };

    let (early, (), before, during, late) = tokio::join!(
        ordinary(20),
        cancelled_during_commit,
        lost_before_commit,
        lost_during_commit,
        ordinary(27),
    );
    early.and(late).unwrap();
    during.unwrap();
    assert_fails!(before, LockError::Lost { finished: true, .. });
    case.assert_released().await;
    assert_eq!(case.stored().await, 49);
}

pub async fn a_transaction_that_the_body_ended_is_no_success<D: Driver>(case: &Case<D>) {
    let call = case
        .client
        .lock(NAME)
        .transaction(&case.db)
        .run(async |tx, _| {
            case.counter.add_one(tx).await?;
            // As MySQL does by itself after a deadlock.
            anyhow::Ok(tx.execute("ROLLBACK".into()).await?)
        });
    assert_fails!(
        verdict(call.await),
        error @ LockError::CommitFailed { .. } if error.to_string().contains("aborted or ended")
    );
    assert_eq!(case.stored().await, 0);
    case.assert_released().await;
}

pub async fn the_loss_of_an_enclosing_lock_rolls_back<D: Driver>(case: &Case<D>) {
    let outer = case.client.lock("outer").acquire().await.unwrap();
    let call = case
        .client
        .lock(NAME)
        .transaction(&case.db)
        .run(async |tx, _| {
            case.counter.add_one(tx).await?;
            case.observer.force_unlock("outer").await?;
            anyhow::Ok(outer.lost().await)
        });
    assert_fails!(
        verdict(outer.scope(call).await),
        LockError::Lost { name, reason: LossReason::Forced | LossReason::Vanished, .. } if name == "outer"
    );
    assert_eq!(case.stored().await, 0);
}

#[distributed_lock(key = "outer", client = case.client)]
#[transactional_locked(key = NAME, db = db, client = case.client)]
async fn stacked<D: Driver>(
    case: &Case<D>,
    db: &Spy<D>,
    then: impl Future<Output = ()>,
) -> anyhow::Result<i64> {
    let count = case.counter.add_one(tx).await?;
    then.await;
    Ok(count)
}

pub async fn a_stacked_lock_counts_only_until_the_commit<D: Driver>(case: &Case<D>) {
    // The holder hears of the loss during the commit, or else from its release.
    for (count, pause) in [(1, ms(200)), (2, ms(0))] {
        let observer = case.observer.clone();
        let db = Spy::on(case, &case.db).before_commit(move || {
            let observer = observer.clone();
            async move {
                observer.force_unlock("outer").await.unwrap();
                sleep(pause).await;
            }
        });
        assert_eq!(stacked(case, &db, async {}).await.unwrap(), count);
    }

    let lose_and_hang = async {
        case.observer.force_unlock("outer").await.unwrap();
        std::future::pending().await
    };
    let db = Spy::on(case, &case.db);
    let outcome = within("the body is dropped", stacked(case, &db, lose_and_hang)).await;
    assert_fails!(verdict(outcome), LockError::Lost { name, .. } if name == "outer");
    case.assert_released().await;
    assert_eq!(case.stored().await, 2);
}

pub async fn a_commit_with_no_reply_is_unknown<D: Driver>(case: &Case<D>) {
    let (db, proxy) = case.behind_a_proxy().await;
    let reply = proxy.hold_reply("COMMIT");
    let cut = async { drop(reply.await) };
    let (outcome, ()) = tokio::join!(case.add_one_on(&db, case.client.lock(NAME)), cut);
    assert_fails!(verdict(outcome), LockError::CommitUnknown { name, .. } if name == NAME);
    case.assert_released().await;
    assert_eq!(case.stored().await, 1, "the server had committed");
}

pub async fn a_failed_begin_releases<D: Driver>(case: &Case<D>) {
    let (db, proxy) = case.behind_a_proxy().await;
    let reply = proxy.hold_reply("BEGIN");
    let cut = async { drop(reply.await) };
    let (outcome, ()) = tokio::join!(case.add_one_on(&db, case.client.lock(NAME)), cut);
    assert_fails!(verdict(outcome), LockError::BeginFailed { name, .. } if name == NAME);
    assert!(!case.is_locked(NAME).await);
    assert_eq!(case.stored().await, 0);
    case.assert_released().await;
}
