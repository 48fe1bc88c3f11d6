//! Lock, begin, body, commit or rollback, release: on every way out.

use std::panic::AssertUnwindSafe;

use anyhow::bail;
use futures_util::FutureExt;
use futures_util::future::try_join_all;
use lock_core::transactional_locked;
use lock_harness::{HeldReply, SqlProxy, eventually, within};
use lock_tests::database::Driver;
use lock_tests::{assert_granted, drop_after_polls};

use crate::case::{Case, NAME};
use crate::spy::Spy;

enum Ending {
    Success,
    Error,
    Panic,
}

#[transactional_locked(key = NAME, db = spy, client = case.client)]
async fn add_one<D: Driver>(case: &Case<D>, spy: &Spy<D>, ending: Ending) -> anyhow::Result<i64> {
    let count = case.counter.add_one(tx).await?;
    match ending {
        Ending::Success => Ok(count),
        Ending::Error => bail!("out of stock"),
        Ending::Panic => panic!("a bug in the body"),
    }
}

pub async fn success_commits_then_releases<D: Driver>(case: &Case<D>) {
    let spy = Spy::on(case, &case.db);
    assert_eq!(add_one(case, &spy, Ending::Success).await.unwrap(), 1);
    assert!(!case.is_locked(NAME).await);
    assert_eq!(spy.steps(), ["begin", "body", "committed"]);
    assert_eq!(case.stored().await, 1);
    case.assert_released().await;
}

pub async fn an_error_rolls_back_then_releases<D: Driver>(case: &Case<D>) {
    let spy = Spy::on(case, &case.db);
    let error = add_one(case, &spy, Ending::Error).await.unwrap_err();
    assert_eq!(error.to_string(), "out of stock");
    assert!(!case.is_locked(NAME).await);
    assert_eq!(spy.steps(), ["begin", "body", "rolled back"]);
    assert_eq!(case.stored().await, 0);
    case.assert_released().await;
}

pub async fn a_panic_rolls_back_then_releases<D: Driver>(case: &Case<D>) {
    let spy = Spy::on(case, &case.db);
    let call = AssertUnwindSafe(add_one(case, &spy, Ending::Panic));
    assert!(call.catch_unwind().await.is_err());
    case.assert_released().await;
    assert_eq!(spy.steps(), ["begin", "body", "rolled back"]);
    assert_eq!(case.stored().await, 0);
}

pub async fn cancellation_at_any_await_keeps_the_order<D: Driver>(case: &Case<D>) {
    // With one connection, anything left on it meets the next round.
    let db = D::open(&case.url, 1).await;
    let spy = Spy::on(case, &db);
    let (mut commits, mut rollbacks) = (0, 0);
    for polls in 1.. {
        let outcome = drop_after_polls(polls, add_one(case, &spy, Ending::Success)).await;
        assert_granted(case.observer.lock(NAME)).await;
        match Vec::from_iter(spy.steps().iter().map(String::as_str))[..] {
            [] => {}
            ["begin", "rolled back"] | ["begin", "body", "rolled back"] => rollbacks += 1,
            ["begin", "body", "committed"] => commits += 1,
            ref steps => panic!("cancelled after {polls} polls: {steps:?}"),
        }
        assert_eq!(case.counter.stored(&db).await, commits);
        if let Some(outcome) = outcome {
            assert_eq!(outcome.unwrap(), commits);
            break;
        }
    }
    assert!(rollbacks > 0);
    case.assert_released().await;
}

pub async fn cancellation_during_begin_leaves_a_clean_connection<D: Driver>(case: &Case<D>) {
    let (db, proxy) = case.behind_a_proxy().await;
    let reply = proxy.hold_reply("BEGIN");
    let reply = tokio::select! {
        reply = reply => reply,
        outcome = case.add_one_on(&db, case.client.lock(NAME)) => panic!("{outcome:?}"),
    };
    assert!(case.is_locked(NAME).await, "the release must wait");
    reply.deliver();
    case.assert_released().await;
    assert_eq!(
        case.add_one_on(&db, case.client.lock(NAME)).await.unwrap(),
        1
    );
    assert_eq!(case.stored().await, 1);
}

/// Cancels a call on a pool of one while the reply to its body's first statement is held back.
async fn cancel_in_a_statement<D: Driver>(case: &Case<D>) -> (D, SqlProxy, HeldReply) {
    let (db, proxy) = case.behind_a_proxy().await;
    let reply = proxy.hold_reply("SELECT n FROM");
    let reply = tokio::select! {
        reply = reply => reply,
        outcome = case.add_one_on(&db, case.client.lock(NAME)) => panic!("{outcome:?}"),
    };
    (db, proxy, reply)
}

pub async fn cancellation_during_a_statement_leaves_a_working_pool<D: Driver>(case: &Case<D>) {
    let (db, _proxy, reply) = cancel_in_a_statement(case).await;
    reply.deliver();
    case.assert_released().await;
    for count in 1..=3 {
        let call = within(
            "the pool works",
            case.add_one_on(&db, case.client.lock(NAME)),
        );
        assert_eq!(call.await.unwrap(), count);
    }
}

pub async fn a_stuck_connection_is_killed<D: Driver>(case: &Case<D>) {
    let (_db, _proxy, reply) = cancel_in_a_statement(case).await;
    // The rival needs only the guard, which the stuck connection has.
    assert_eq!(case.add_one(case.rival.lock(NAME)).await.unwrap(), 1);
    drop(reply);
    case.assert_released().await;
}

pub async fn a_runtime_that_shuts_down_commits_nothing<D: Driver>(case: &Case<D>) {
    let (url, counter, lock) = (
        case.url.clone(),
        case.counter.clone(),
        case.client.lock(NAME),
    );
    let thread = tokio::task::spawn_blocking(move || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        let (wrote, has_written) = tokio::sync::oneshot::channel();
        let mut call = Box::pin(async {
            let transaction = lock.transaction(&D::open(&url, 1).await);
            let call = transaction.run(async |tx, _| {
                wrote.send(counter.add_one(tx).await?).unwrap();
                std::future::pending::<anyhow::Result<()>>().await
            });
            call.await
        });
        runtime.block_on(async {
            tokio::select! {
                outcome = &mut call => panic!("{outcome:?}"),
                count = has_written => assert_eq!(count.unwrap(), 1),
            }
        });
        drop(runtime);
        drop(call);
    });
    thread.await.unwrap();
    case.assert_released().await;
    assert_eq!(case.stored().await, 0);
}

pub async fn waiters_hold_no_connection<D: Driver>(case: &Case<D>) {
    let db = D::open(&case.url, 2).await;
    let holder = case.observer.lock(NAME).acquire().await.unwrap();
    let callers = try_join_all((0..40).map(|_| case.add_one_on(&db, case.client.lock(NAME))));
    let unrelated = async {
        eventually("all 40 wait", async || {
            case.client.inspect(NAME).await.unwrap().waiters >= 40
        })
        .await;
        // The callers cannot finish before these do, so none of them has either connection.
        let both = async { tokio::join!(db.begin("BEGIN".into()), db.begin("BEGIN".into())) };
        let (first, second) = within("both connections are free", both).await;
        for mut tx in [first.unwrap(), second.unwrap()] {
            assert_eq!(case.counter.read(&mut tx).await.unwrap(), 0);
            D::rollback(tx).await.unwrap();
        }
        holder.release().await.unwrap();
    };
    let (counts, ()) = tokio::join!(callers, unrelated);
    assert_eq!(counts.unwrap().len(), 40);
    assert_eq!(case.stored().await, 40);
}
