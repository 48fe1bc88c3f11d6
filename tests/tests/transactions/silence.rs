//! A database that stops answering holds up neither a call nor its lock for ever.

use std::pin::pin;
use std::time::Instant;

use anyhow::{anyhow, bail};
use lock_core::LockError;
use lock_core::transaction::Transaction;
use lock_harness::{HeldReply, PATIENCE, SqlProxy};
use lock_tests::database::Driver;
use lock_tests::{assert_fails, assert_granted, ms, secs};
use tokio::sync::oneshot;
use tokio::time;

use crate::case::{Case, NAME, verdict};

/// Runs `call` to its end. Once `reply` is held back, the runtime's clock races ahead.
pub async fn outlast<T>(
    call: impl Future<Output = T>,
    reply: impl Future<Output = HeldReply>,
) -> (T, HeldReply) {
    let mut call = pin!(call);
    let reply = tokio::select! {
        reply = reply => reply,
        _ = &mut call => panic!("the call ended before the database went silent"),
    };
    let started = Instant::now();
    loop {
        if let Ok(outcome) = time::timeout(ms(5), &mut call).await {
            return (outcome, reply);
        }
        assert!(started.elapsed() < PATIENCE, "the call hangs");
        time::pause();
        time::advance(secs(5)).await;
        time::resume();
    }
}

pub async fn every_step_gives_up_and_releases<D: Driver>(case: &Case<D>) {
    let released = async |reply: HeldReply| {
        assert_granted(case.observer.lock(NAME)).await;
        drop(reply);
        case.assert_released().await;
    };

    let (db, proxy) = case.behind_a_proxy().await;
    let call = case.add_one_on(&db, case.client.lock(NAME));
    let (outcome, reply) = outlast(call, proxy.hold_reply("BEGIN")).await;
    assert_fails!(verdict(outcome), LockError::BeginFailed { .. });
    released(reply).await;

    let (db, proxy) = case.behind_a_proxy().await;
    let (arm, armed) = oneshot::channel();
    let call = case.client.lock(NAME).transaction(&db).run(async |tx, _| {
        case.counter.add_one(tx).await?;
        let _ = arm.send(proxy.hold_reply("ROLLBACK"));
        Err::<(), _>(anyhow!("out of stock"))
    });
    let (outcome, reply) = outlast(call, async { armed.await.unwrap().await }).await;
    assert_eq!(outcome.unwrap_err().to_string(), "out of stock");
    released(reply).await;
    assert_eq!(case.stored().await, 0);

    let (db, proxy) = case.behind_a_proxy().await;
    let call = case.add_one_on(&db, case.client.lock(NAME));
    let (outcome, reply) = outlast(call, proxy.hold_reply("COMMIT")).await;
    assert_fails!(verdict(outcome), LockError::CommitUnknown { .. });
    released(reply).await;
    assert_eq!(case.stored().await, 1, "the server had committed");
}

/// Drops a statement, as a timeout would, and leaves the connection waiting for its reply.
pub async fn drop_a_statement(tx: &mut impl Transaction, proxy: &SqlProxy) -> HeldReply {
    let reply = proxy.hold_reply("SELECT 42");
    tokio::select! {
        reply = reply => reply,
        outcome = tx.query("SELECT 42".into()) => panic!("{outcome:?}"),
    }
}

pub async fn a_dropped_statement_fails_the_commit<D: Driver>(case: &Case<D>) {
    let (db, proxy) = case.behind_a_proxy().await;
    let (stall, stalled) = oneshot::channel();
    let call = case.client.lock(NAME).transaction(&db).run(async |tx, _| {
        case.counter.add_one(tx).await?;
        stall.send(drop_a_statement(tx, &proxy).await).unwrap();
        anyhow::Ok(())
    });
    let (outcome, _) = outlast(call, async { stalled.await.unwrap() }).await;
    assert_fails!(
        verdict(outcome),
        error @ LockError::CommitFailed { .. } if error.to_string().contains("drop a statement")
    );
    assert_eq!(case.stored().await, 0);
}

pub async fn a_dropped_statement_dooms_a_join<D: Driver>(case: &Case<D>) {
    let (db, proxy) = case.behind_a_proxy().await;
    let (stall, stalled) = oneshot::channel();
    let call = case.client.lock(NAME).transaction(&db).run(async |tx, _| {
        let join = case.client.lock(NAME).run_joined(tx, async |tx, _| {
            case.counter.add_one(tx).await?;
            stall.send(drop_a_statement(tx, &proxy).await).unwrap();
            bail!("too slow")
        });
        let outcome: anyhow::Result<()> = join.await;
        assert_eq!(outcome.unwrap_err().to_string(), "too slow");
        anyhow::Ok(())
    });
    let (outcome, _) = outlast(call, async { stalled.await.unwrap() }).await;
    assert_fails!(
        verdict(outcome),
        error @ LockError::CommitFailed { .. } if error.to_string().contains("could not be undone")
    );
    assert_eq!(case.stored().await, 0);
}
