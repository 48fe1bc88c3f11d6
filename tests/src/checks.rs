use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use lock_core::{LockClient, LockError, LockGuard, LockRequest};
use lock_harness::eventually;
use tokio::task::JoinHandle;

/// Asserts that one attempt succeeds, and releases.
pub async fn assert_free(request: LockRequest) {
    let guard = request
        .try_acquire()
        .await
        .unwrap()
        .expect("the lock should be free");
    guard.release().await.unwrap();
}

/// Asserts that the lock is granted within the request's wait, and releases.
pub async fn assert_granted(request: LockRequest) {
    request.run(async |_| ()).await.unwrap();
}

/// Asserts that a waiting task gets its lock, and releases.
pub async fn assert_enters(waiter: JoinHandle<Result<LockGuard, LockError>>) {
    waiter.await.unwrap().unwrap().release().await.unwrap();
}

/// Asserts that one attempt finds the lock taken.
pub async fn assert_taken(request: LockRequest) {
    assert!(
        request.try_acquire().await.unwrap().is_none(),
        "the lock should be taken"
    );
}

/// Starts to acquire in a task. The first poll is made here, because a client counts its own waiter a moment before
/// the embedded store has it.
pub async fn spawn_waiter(request: LockRequest) -> JoinHandle<Result<LockGuard, LockError>> {
    let mut acquiring = Box::pin(request.acquire());
    match futures_util::poll!(&mut acquiring) {
        std::task::Poll::Ready(outcome) => tokio::spawn(async { outcome }),
        std::task::Poll::Pending => tokio::spawn(acquiring),
    }
}

/// Starts to acquire in a task, and returns once the store has queued it as one more waiter for `name`.
pub async fn queue_up(
    client: &LockClient,
    name: &str,
    request: LockRequest,
) -> JoinHandle<Result<LockGuard, LockError>> {
    let before = client.inspect(name).await.unwrap().waiters;
    let waiter = spawn_waiter(request).await;
    eventually("the waiter is queued", async || {
        client.inspect(name).await.unwrap().waiters > before
    })
    .await;
    waiter
}

/// Polls `future` that many times, and drops it when it next wants a poll. Returns its output if it ended before.
pub async fn drop_after_polls<F: Future>(mut polls: usize, future: F) -> Option<F::Output> {
    let mut future = pin!(future);
    poll_fn(|context| match polls.checked_sub(1) {
        None => Poll::Ready(None),
        Some(left) => {
            polls = left;
            future.as_mut().poll(context).map(Some)
        }
    })
    .await
}
