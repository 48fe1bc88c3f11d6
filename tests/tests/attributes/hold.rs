use lock_core::LockGuard;

use crate::support::*;

#[distributed_lock(key = "a", wait = "0s", hold = lock)]
async fn observe() -> Result<(u64, u32)> {
    assert!(lock.is_held());
    assert_eq!(lock.token_of("a"), Some(lock.token()));
    Ok((lock.token(), lock.depth()))
}

#[tokio::test]
async fn tokens_rise() {
    let _locks = Locks::new().await;
    assert!(observe().await.unwrap().0 < observe().await.unwrap().0);
}

#[tokio::test]
async fn a_nested_call_re_enters_and_a_spawned_one_is_a_stranger() {
    #[distributed_lock(key = "a", hold = hold)]
    async fn outer() -> Result {
        assert_eq!(hold.depth(), 1);
        assert_eq!(observe().await?, (hold.token(), 2));
        assert_eq!(busy_name(tokio::spawn(observe()).await.unwrap()), "a");
        Ok(())
    }
    let _locks = Locks::new().await;
    outer().await.unwrap();
}

#[tokio::test]
async fn retain_keeps_the_lock_past_the_call() {
    #[distributed_lock(key = "a", hold = hold)]
    async fn keep() -> Result<LockGuard> {
        Ok(hold.retain())
    }
    let locks = Locks::new().await;
    let guard = keep().await.unwrap();
    assert!(locks.holds("a").await);
    guard.release().await.unwrap();
    assert!(!locks.holds("a").await);
}
