//! What is particular to MySQL: guards and transactions that can outlive a call on its connection.

use anyhow::anyhow;
use lock_core::LockError;
use lock_harness::eventually;
use lock_tests::assert_fails;
use lock_tests::database::Driver;
use sqlx::MySqlPool;
use tokio::sync::oneshot;

use crate::case::{Case, NAME, verdict};
use crate::silence::{drop_a_statement, outlast};
use crate::spy::Spy;

pub async fn a_failure_after_the_commit_changes_nothing<D: Driver>(case: &Case<D>) {
    let db = Spy::on(case, &case.db).failing("DO RELEASE_ALL_LOCKS");
    let outcome = case.add_one_on(&db, case.client.lock(NAME)).await;
    assert_eq!(outcome.unwrap(), 1);
    assert_eq!(case.stored().await, 1);
    case.assert_released().await;
}

async fn is_in_transaction(pool_of_one: &MySqlPool) -> bool {
    let query = sqlx::query_scalar("SELECT @@in_transaction = 1");
    query.fetch_one(pool_of_one).await.unwrap()
}

pub async fn a_begin_that_fails_halfway_leaves_no_transaction(case: &Case<MySqlPool>) {
    let db = MySqlPool::open(&case.url, 1).await;
    let spy = Spy::on(case, &db).failing("SAVEPOINT");
    let outcome = case.add_one_on(&spy, case.client.lock(NAME)).await;
    assert_fails!(verdict(outcome), LockError::BeginFailed { .. });
    assert!(!is_in_transaction(&db).await);
}

pub async fn a_begin_that_is_answered_too_late_leaves_no_transaction(case: &Case<MySqlPool>) {
    let (db, proxy) = case.behind_a_proxy().await;
    let call = case.add_one_on(&db, case.client.lock(NAME));
    let (outcome, reply) = outlast(call, proxy.hold_reply("BEGIN")).await;
    assert_fails!(verdict(outcome), LockError::BeginFailed { .. });
    reply.deliver();
    assert!(!is_in_transaction(&db).await);
}

pub async fn a_connection_that_cannot_be_killed_gives_up_its_guards(case: &Case<MySqlPool>) {
    let (db, proxy) = case.behind_a_proxy().await;
    let spy = Spy::on(case, &db).failing("KILL");
    let (stall, stalled) = oneshot::channel();
    let call = case.client.lock(NAME).transaction(&spy).run(async |tx, _| {
        stall.send(drop_a_statement(tx, &proxy).await).unwrap();
        Err::<(), _>(anyhow!("too slow"))
    });
    let recover = async {
        let reply = stalled.await.unwrap();
        let is_kill = |sql: &String| sql.starts_with("KILL");
        eventually("the kill is tried", async || {
            spy.requests().iter().any(is_kill)
        })
        .await;
        reply.deliver();
    };
    let (outcome, ()) = tokio::join!(call, recover);
    assert_eq!(outcome.unwrap_err().to_string(), "too slow");
    case.assert_released().await;
}
