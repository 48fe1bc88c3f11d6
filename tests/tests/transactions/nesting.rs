//! Locked calls inside a transaction.

use std::time::Duration;

use anyhow::bail;
use lock_core::transaction::{Dialect, Transaction, TransactionRequest};
use lock_core::{Isolation, LockError, LossReason, Mode, distributed_lock, transactional_locked};
use lock_tests::database::Driver;
use lock_tests::{assert_fails, ms};
use tokio::sync::oneshot;

use crate::case::{Case, NAME, verdict};
use crate::spy::Spy;

fn outer<D: Driver>(case: &Case<D>) -> TransactionRequest<D> {
    let transaction = case.client.lock("outer").transaction(&case.db);
    transaction.isolation(Isolation::ReadCommitted)
}

#[distributed_lock(key = NAME, client = case.client, hold = hold)]
async fn plain<D: Driver>(case: &Case<D>, tx: &mut impl Transaction) -> anyhow::Result<u64> {
    case.counter.add_one(tx).await?;
    Ok(hold.token())
}

#[transactional_locked(key = NAME, db = tx, client = case.client)]
async fn joined<D: Driver>(
    case: &Case<D>,
    tx: &mut impl Transaction,
    then: impl Future<Output = anyhow::Result<()>>,
) -> anyhow::Result<()> {
    case.counter.add_one(tx).await?;
    then.await
}

pub async fn nested_locks_are_kept_to_the_end<D: Driver>(case: &Case<D>) {
    let spy = Spy::on(case, &case.db);
    let transaction = case.client.lock("outer").transaction(&spy);
    let call = transaction
        .isolation(Isolation::ReadCommitted)
        .run(async |tx, _| {
            let token = plain(case, tx).await?;
            assert!(case.is_locked(NAME).await);
            assert_eq!(plain(case, tx).await?, token, "the second call re-enters");
            // Two futures at once, of which only one can be the first to take the name.
            let take = || case.client.lock("shared").run(async |hold| hold.token());
            let (first, second) = tokio::try_join!(take(), take())?;
            assert_eq!(first, second);
            anyhow::Ok(())
        });
    call.await.unwrap();
    assert_eq!(
        spy.steps(),
        ["begin with no lock", "body", "body", "committed"]
    );
    assert!(!case.is_locked(NAME).await && !case.is_locked("shared").await);
    assert_eq!(case.stored().await, 2);
}

pub async fn an_inner_lease_that_ends_rolls_back<D: Driver>(case: &Case<D>) {
    for waits_for_the_signal in [false, true] {
        let call = outer(case).run(async |tx, _| {
            case.counter.add_one(tx).await?;
            case.client
                .lock(NAME)
                .lease(ms(100))
                .run(async |_| ())
                .await?;
            match waits_for_the_signal {
                true => std::future::pending().await,
                false => std::thread::sleep(ms(150)),
            }
            anyhow::Ok(())
        });
        assert_fails!(
            verdict(call.await),
            LockError::Lost { name, reason: LossReason::LeaseEnded | LossReason::NotRenewed, .. }
                if name == NAME
        );
        assert_eq!(case.stored().await, 0);
    }
}

pub async fn a_joined_error_undoes_only_its_own_work<D: Driver>(case: &Case<D>) {
    let call = outer(case).run(async |tx, _| {
        joined(case, tx, async { Ok(()) }).await?;
        let refused = joined(case, tx, async { bail!("out of stock") }).await;
        assert_eq!(refused.unwrap_err().to_string(), "out of stock");
        let failed = case.client.lock(NAME).run_joined(tx, async |tx, _| {
            joined(case, tx, async { Ok(()) }).await?;
            anyhow::Ok(tx.execute("SELECT * FROM no_such_table".into()).await?)
        });
        assert!(
            failed
                .await
                .unwrap_err()
                .to_string()
                .contains("no_such_table")
        );
        case.counter.add_one(tx).await
    });
    assert_eq!(call.await.unwrap(), 2);
    assert_eq!(case.stored().await, 2);
    case.assert_released().await;
}

pub async fn a_cancelled_join_dooms_the_transaction<D: Driver>(case: &Case<D>) {
    let call = outer(case).run(async |tx, _| {
        let (wrote, has_written) = oneshot::channel();
        let hang = async {
            wrote.send(()).unwrap();
            std::future::pending().await
        };
        tokio::select! {
            outcome = joined(case, tx, hang) => panic!("{outcome:?}"),
            _ = has_written => anyhow::Ok(()),
        }
    });
    assert_fails!(
        verdict(call.await),
        error @ LockError::CommitFailed { .. } if error.to_string().contains("cancelled")
    );
    assert_eq!(case.stored().await, 0);
    case.assert_released().await;
}

pub async fn nothing_is_stored_after_a_join_that_lost_the_transaction<D: Driver>(case: &Case<D>) {
    let call = outer(case).run(async |tx, _| {
        let victim = case.client.lock(NAME).run_joined(tx, async |tx, _| {
            // As MySQL does by itself to the victim of a deadlock.
            tx.execute("ROLLBACK".into()).await?;
            Err::<(), _>(anyhow::anyhow!("deadlock"))
        });
        assert_eq!(victim.await.unwrap_err().to_string(), "deadlock");
        case.counter.add_one(tx).await
    });
    assert_fails!(verdict(call.await), LockError::CommitFailed { .. });
    assert_eq!(case.stored().await, 0);
    case.assert_released().await;
}

pub async fn a_joined_call_has_its_own_guard<D: Driver>(case: &Case<D>) {
    let ((join, has_joined), (end, ended)) = (oneshot::channel(), oneshot::channel());
    let first = outer(case).run(async |tx, _| {
        joined(case, tx, async { Ok(()) }).await?;
        join.send(()).unwrap();
        anyhow::Ok(ended.await?)
    });
    let second = async {
        has_joined.await.unwrap();
        let outcome = case
            .add_one(case.rival.lock(NAME).wait(Duration::ZERO))
            .await;
        end.send(()).unwrap();
        outcome
    };
    let (first, second) = tokio::join!(first, second);
    first.unwrap();
    assert_fails!(verdict(second), LockError::Busy { .. });
    assert_eq!(case.stored().await, 1);
}

pub async fn a_second_transaction_is_refused<D: Driver>(case: &Case<D>) {
    let call = outer(case).run(async |_, _| case.add_one(case.client.lock(NAME)).await);
    assert_fails!(
        verdict(call.await),
        error @ LockError::Misuse { .. } if error.to_string().contains("`db = tx`")
    );
    assert_eq!(case.stored().await, 0);
}

pub async fn an_unmanaged_transaction_is_refused<D: Driver>(case: &Case<D>) {
    let mut by_hand = case.db.begin("BEGIN".into()).await.unwrap();
    let mut refuse_both = async || {
        assert_fails!(
            verdict(plain(case, &mut by_hand).await),
            LockError::Misuse { .. }
        );
        let outcome = joined(case, &mut by_hand, async { Ok(()) }).await;
        assert_fails!(verdict(outcome), LockError::Misuse { .. });
        let request = case.client.lock(NAME);
        let outcome =
            request.run_joined(&mut by_hand, async |tx, _| case.counter.add_one(tx).await);
        assert_fails!(verdict(outcome.await), LockError::Misuse { .. });
        anyhow::Ok(())
    };
    refuse_both().await.unwrap();
    // Being inside a managed transaction does not make another one managed.
    outer(case)
        .run(async |_, _| refuse_both().await)
        .await
        .unwrap();
    assert_eq!(case.counter.read(&mut by_hand).await.unwrap(), 0);
    D::rollback(by_hand).await.unwrap();
}

pub async fn a_new_name_under_an_old_snapshot_is_refused<D: Driver>(case: &Case<D>) {
    let dialect = case.db.dialect();
    let levels = [
        (None, dialect == Dialect::MySql),
        // On SQLite nobody else can commit meanwhile.
        (Some(Isolation::RepeatableRead), dialect != Dialect::Sqlite),
    ];
    for (level, is_refused) in levels {
        let nest = async |names: [&str; 2]| {
            let mut transaction = case.client.lock_all(names).transaction(&case.db);
            if let Some(level) = level {
                transaction = transaction.isolation(level);
            }
            let call = transaction.run(async |tx, _| {
                plain(case, tx).await?;
                joined(case, tx, async { Ok(()) }).await
            });
            verdict(call.await)
        };
        nest(["outer", NAME]).await.unwrap();
        let outcome = nest(["outer", "other"]).await;
        if is_refused {
            assert_fails!(outcome, error @ LockError::Misuse { .. }
                if ["`keys`", "read committed"].iter().all(|fix| error.to_string().contains(fix)));
        } else {
            outcome.unwrap();
        }
    }
}

pub async fn a_lock_held_around_the_transaction_is_re_entered<D: Driver>(case: &Case<D>) {
    let around = case.client.lock(NAME).acquire().await.unwrap();
    let read = || case.client.lock(NAME).mode(Mode::Read).run(async |_| ());
    for level in [Isolation::ReadCommitted, Isolation::RepeatableRead] {
        let call = outer(case).isolation(level).run(async |tx, _| {
            read().await?;
            assert_eq!(plain(case, tx).await?, around.token());
            anyhow::Ok(verdict(joined(case, tx, async { Ok(()) }).await))
        });
        let join = around.scope(call).await.unwrap();
        if level == Isolation::ReadCommitted || case.db.dialect() == Dialect::Sqlite {
            join.unwrap();
        } else {
            // Its guard would be younger than the snapshot.
            assert_fails!(join, LockError::Misuse { .. });
        }
    }
    around.release().await.unwrap();

    let alone = outer(case).run(async |tx, _| {
        read().await?;
        plain(case, tx).await
    });
    assert_fails!(verdict(alone.await), LockError::Upgrade { .. });
}
