use crate::support::*;

#[distributed_lock(key = "hot", wait = "forever", max_waiters = 2)]
async fn call() -> Result {
    Ok(())
}

#[tokio::test]
async fn further_callers_are_refused_at_once() {
    let locks = Locks::new().await;
    let held = locks.occupy("hot").await;
    let (first, second) = (started(call()).await, started(call()).await);
    let third = within("the refusal", call()).await;
    assert!(matches!(third, Err(LockError::Overloaded { limit: 2, .. })));
    held.release().await.unwrap();
    tokio::try_join!(first, second).unwrap();
}
