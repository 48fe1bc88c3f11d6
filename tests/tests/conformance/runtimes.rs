//! A client serves any number of runtimes, or none, and renewal depends on none of them.

use lock_core::{LockError, LockRequest};
use lock_tests::{BRIEF, Body, assert_fails, assert_free, assert_granted, assert_taken, ms};
use tokio::task::spawn_blocking;

use crate::case::Case;

matrix!(every_kind:
    a_body_that_blocks_its_only_thread_keeps_its_lock,
    a_guard_outlives_its_runtime,
    a_runtime_that_shuts_down_releases,
    a_runtime_that_shuts_down_leaves_the_queue,
    runtimes_take_turns_and_run_side_by_side,
    a_plain_thread_acquires_by_blocking,
);
matrix!([exclusive]: a_stalled_runtime_does_not_hold_up_another, blocking_inside_a_runtime_neither_panics_nor_hangs);

/// Runs `work` on a new single-threaded runtime, which is then shut down.
async fn on_new_runtime<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    let run = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
            .block_on(work)
    };
    on_plain_thread(run).await
}

async fn on_plain_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    spawn_blocking(|| std::thread::spawn(work).join().unwrap())
        .await
        .unwrap()
}

async fn a_body_that_blocks_its_only_thread_keeps_its_lock(case: &Case) {
    let case = case.with(|client| client.watchdog_timeout(BRIEF)).await;
    case.step_aside();
    let rival = case.rival(&case.b).wait(2 * BRIEF);
    let call = case.lock(&case.a).run(async move |_| {
        std::thread::spawn(|| rival.acquire_blocking())
            .join()
            .unwrap()
    });
    assert_fails!(on_new_runtime(call).await.unwrap(), LockError::Busy { .. });
}

async fn a_guard_outlives_its_runtime(case: &Case) {
    let guard = on_new_runtime(case.lock(&case.a).acquire()).await.unwrap();
    assert_taken(case.rival(&case.b)).await;
    on_new_runtime(guard.release()).await.unwrap();
    assert_free(case.rival(&case.b)).await;
}

async fn a_runtime_that_shuts_down_releases(case: &Case) {
    let body = on_new_runtime(Body::enter(case.lock(&case.a))).await;
    assert!(!body.is_running());
    assert_granted(case.rival(&case.b)).await;
}

async fn a_runtime_that_shuts_down_leaves_the_queue(case: &Case) {
    let holder = case.rival(&case.a).acquire().await.unwrap();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .unwrap();
    runtime.spawn(case.lock(&case.b).wait_forever().acquire());
    lock_harness::eventually("the waiter is queued", async || case.waiters().await == 1).await;
    on_plain_thread(|| drop(runtime)).await;
    holder.release().await.unwrap();
    assert_granted(case.rival(&case.c)).await;
}

async fn runtimes_take_turns_and_run_side_by_side(case: &Case) {
    async fn cycle(request: LockRequest) {
        for _ in 0..4 {
            request
                .clone()
                .run(async |_| tokio::task::yield_now().await)
                .await
                .unwrap();
        }
    }
    for _ in 0..3 {
        let requests = [case.lock(&case.a), case.rival(&case.a), case.lock(&case.a)];
        futures_util::future::join_all(requests.map(|request| on_new_runtime(cycle(request))))
            .await;
    }
    assert_free(case.rival(&case.b)).await;
}

async fn a_plain_thread_acquires_by_blocking(case: &Case) {
    let holder = case.rival(&case.b).acquire().await.unwrap();
    let request = case.lock(&case.a);
    let impatient = request.clone().wait(ms(50));
    assert_fails!(
        on_plain_thread(|| impatient.acquire_blocking()).await,
        LockError::Busy { .. }
    );

    let (guard, released) = tokio::join!(
        on_plain_thread(|| request.acquire_blocking()),
        holder.release()
    );
    released.unwrap();
    let guard = guard.unwrap();
    assert_taken(case.rival(&case.b)).await;
    on_plain_thread(|| guard.release_blocking()).await.unwrap();
    assert_free(case.rival(&case.b)).await;
}

async fn a_stalled_runtime_does_not_hold_up_another(case: &Case) {
    let case = case.with(|client| client.response_timeout(BRIEF)).await;
    case.step_aside();
    let (stalling, behind) = (case.lock(&case.a), case.lock(&case.a));
    let elsewhere = case.a.lock("another");
    on_new_runtime(async move {
        // The claim is on its way through this runtime's connection when the runtime stops turning.
        let mut claim = Box::pin(stalling.acquire());
        let _ = futures_util::poll!(&mut claim);
        drop(
            std::thread::spawn(|| elsewhere.acquire_blocking())
                .join()
                .unwrap()
                .unwrap(),
        );
        drop(claim);
        drop(
            std::thread::spawn(|| behind.acquire_blocking())
                .join()
                .unwrap()
                .unwrap(),
        );
    })
    .await;
}

async fn blocking_inside_a_runtime_neither_panics_nor_hangs(case: &Case) {
    let request = case.lock(&case.a);
    on_new_runtime(async { request.acquire_blocking()?.release_blocking() })
        .await
        .unwrap();
    let request = case.lock(&case.a);
    spawn_blocking(|| request.acquire_blocking()?.release_blocking())
        .await
        .unwrap()
        .unwrap();
}
