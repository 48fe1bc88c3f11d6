//! What only PostgreSQL does.

use lock_core::transaction::Transaction;
use lock_core::{LockError, Mode};
use lock_tests::assert_fails;
use lock_tests::database::Driver;

use crate::case::{Case, NAME, verdict};
use crate::guard::race;
use crate::spy::Spy;

pub async fn an_ignored_failure_is_no_success<D: Driver>(case: &Case<D>) {
    let call = case
        .client
        .lock(NAME)
        .transaction(&case.db)
        .run(async |tx, _| {
            case.counter.add_one(tx).await?;
            assert!(tx.execute("SELECT 1 / 0".into()).await.is_err());
            anyhow::Ok(())
        });
    assert_fails!(
        verdict(call.await),
        error @ LockError::CommitFailed { .. } if error.to_string().contains("ignore an error")
    );
    assert_eq!(case.stored().await, 0);
    case.assert_released().await;
}

pub async fn a_refused_commit_is_known_to_have_failed<D: Driver>(case: &Case<D>) {
    let call = case.client.lock(NAME).transaction(&case.db).run(async |tx, _| {
        case.counter.add_one(tx).await?;
        let table = format!("{}_deferred", case.counter.0);
        let sql = format!(
            "CREATE TABLE {table} (n int UNIQUE INITIALLY DEFERRED); INSERT INTO {table} VALUES (1), (1)"
        );
        anyhow::Ok(tx.execute(sql).await?)
    });
    assert_fails!(
        verdict(call.await),
        error @ LockError::CommitFailed { .. } if error.to_string().contains("duplicate key")
    );
    assert_eq!(case.stored().await, 0);
    case.assert_released().await;
}

pub async fn readers_share_their_guard<D: Driver>(case: &Case<D>) {
    let second = case.rival.lock(NAME).mode(Mode::Read).transaction(&case.db);
    let second = second.run(async |tx, _| case.counter.read(tx).await);
    let first = case.client.lock(NAME).mode(Mode::Read);
    assert_eq!(case.while_open(first, second).await.unwrap(), 0);
}

pub async fn the_guard_adds_no_round_trip<D: Driver>(case: &Case<D>) {
    let spy = Spy::on(case, &case.db);
    let names = case.client.lock_all([NAME, "other"]);
    case.add_one_on(&spy, names).await.unwrap();
    let requests = spy.requests();
    assert_eq!(
        requests.len(),
        4,
        "begin, read, write, commit: {requests:#?}"
    );
}

pub async fn a_strict_default_level_is_guarded_too<D: Driver>(case: &Case<D>) {
    let url = format!(
        "{}&options[default_transaction_isolation]=serializable",
        case.url
    );
    let db = D::open(&url, 2).await;
    race(case, &db, None).await;

    let spy = Spy::on(case, &db);
    let call = case
        .client
        .lock(NAME)
        .transaction(&spy)
        .run(async |_, _| anyhow::Ok(case.client.lock("other").run(async |_| ()).await?));
    assert_fails!(verdict(call.await), LockError::Misuse { .. });
    let steps = spy.steps();
    assert_eq!(
        steps,
        ["begin", "rolled back"],
        "the client has learnt to begin only once"
    );
}
