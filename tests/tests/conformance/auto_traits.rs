//! The types and futures can cross threads. These tests fail by not compiling.

use lock_core::{
    ClientBuilder, Hold, LockClient, LockError, LockGuard, LockInfo, LockRequest, RateLimiter,
};
use lock_tests::secs;

const _: () = {
    const fn is_shareable<T: Send + Sync + Unpin + 'static>() {}
    const fn is_error<T: std::error::Error + Clone>() {}
    is_shareable::<ClientBuilder>();
    is_shareable::<Hold>();
    is_shareable::<LockClient>();
    is_shareable::<LockError>();
    is_shareable::<LockGuard>();
    is_shareable::<LockInfo>();
    is_shareable::<LockRequest>();
    is_shareable::<RateLimiter>();
    is_error::<LockError>();
};

#[tokio::test]
async fn every_call_can_be_spawned() {
    let task = tokio::spawn(async {
        let client = LockClient::connect("memory://").await?;
        let mut guard = client.lock("a").acquire().await?;
        guard.scope(async {}).await;
        guard.downgrade().await?;
        client.inspect("a").await?;
        client.force_unlock("a").await?;
        guard.lost().await;
        drop(client.lock_all(["b", "c"]).try_acquire().await?);
        client.lock("d").acquire().await?.release().await?;
        client
            .lock("e")
            .run_fallible(async |_| Ok::<_, LockError>(()))
            .await?;
        client.rate_limiter("f", 1, secs(1)).acquire().await?;
        let depth = client.lock("g").run(async |hold| hold.depth()).await;
        client.shutdown().await;
        depth
    });
    assert_eq!(task.await.unwrap().unwrap(), 1);
}

#[tokio::test]
async fn a_body_need_not_be_send() {
    let client = LockClient::connect("memory://").await.unwrap();
    let local = std::rc::Rc::new(7);
    let read = client.lock("a").run(async |_| {
        tokio::task::yield_now().await;
        *local
    });
    assert_eq!(read.await.unwrap(), 7);
}
