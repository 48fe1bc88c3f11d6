use crate::support::*;

#[distributed_lock(key = "pool", permits = 2, wait = "0s")]
async fn one_of_two() -> Result {
    Ok(())
}

#[distributed_lock(key = "pool", permits = count, wait = "0s")]
async fn one_of(count: u32) -> Result {
    Ok(())
}

#[tokio::test]
async fn only_that_many_are_inside() {
    let locks = Locks::new().await;
    let _first = locks.lock("pool").permits(2).acquire().await.unwrap();
    one_of_two().await.unwrap();
    one_of(2).await.unwrap();
    let _second = locks.lock("pool").permits(2).acquire().await.unwrap();
    assert_eq!(busy_name(one_of_two().await), "pool");
}

#[tokio::test]
async fn a_computed_count_is_checked_when_it_runs() {
    let locks = Locks::new().await;
    assert!(matches!(
        one_of(0).await,
        Err(LockError::InvalidRequest { .. })
    ));
    let _first = locks.lock("pool").permits(2).acquire().await.unwrap();
    assert!(matches!(
        one_of(3).await,
        Err(LockError::PermitsMismatch { .. })
    ));
}
