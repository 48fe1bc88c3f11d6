//! Several names are taken all or none, in any order, without deadlock.

use lock_core::{LockError, Mode};
use lock_tests::{
    Body, assert_fails, assert_free, assert_granted, assert_taken, assert_took, ms, queue_up, secs,
};
use tokio::task::{JoinSet, yield_now};

use crate::case::Case;

matrix!([keys]:
    every_name_is_held,
    a_refused_call_keeps_no_name,
    a_cancelled_call_frees_the_names_that_it_had,
    overlapping_sets_in_any_order_all_finish,
    duplicates_are_harmless,
    losing_one_name_loses_the_call_and_frees_the_rest,
    a_nested_call_takes_only_the_new_names,
    a_fixed_lease_starts_when_the_last_name_is_taken,
    readers_share_several_names,
    a_crowd_of_names_is_taken_in_one_call,
);

async fn every_name_is_held(case: &Case) {
    let guard = case.lock(&case.a).acquire().await.unwrap();
    for name in case.kind.names {
        assert_taken(case.b.lock(name)).await;
        guard.scope(assert_free(case.a.lock(name))).await;
    }
}

async fn a_refused_call_keeps_no_name(case: &Case) {
    for taken in case.kind.names {
        let holder = case.b.lock(taken).acquire().await.unwrap();
        assert_fails!(case.lock(&case.a).wait(ms(20)).acquire().await, LockError::Busy { name, .. } if name.contains(taken));
        let others = case.kind.names.iter().filter(|name| name != &taken);
        assert_granted(case.c.lock_all(others)).await;
        holder.release().await.unwrap();
    }
}

async fn a_cancelled_call_frees_the_names_that_it_had(case: &Case) {
    for (taken, other) in [("x", "y"), ("y", "x")] {
        let holder = case.b.lock(taken).acquire().await.unwrap();
        queue_up(&case.c, taken, case.a.lock_all(["x", "y"]))
            .await
            .abort();
        assert_granted(case.c.lock(other)).await;
        holder.release().await.unwrap();
    }
}

async fn overlapping_sets_in_any_order_all_finish(case: &Case) {
    let mut tasks = JoinSet::new();
    for (seed, client) in (0..).zip([&case.a, &case.b, &case.c].repeat(3)) {
        let client = client.clone();
        tasks.spawn(async move {
            let mut random = fastrand::Rng::with_seed(seed);
            for _ in 0..25 {
                let mut names = ["w", "x", "y", "z"];
                random.shuffle(&mut names);
                client
                    .lock_all(&names[..random.usize(2..=4)])
                    .wait_forever()
                    .run(async |_| yield_now().await)
                    .await
                    .unwrap();
            }
        });
    }
    tasks.join_all().await;
}

async fn duplicates_are_harmless(case: &Case) {
    let guard = case
        .a
        .lock_all(["x", "y", "x", "x"])
        .try_acquire()
        .await
        .unwrap()
        .unwrap();
    assert_eq!(case.c.inspect("x").await.unwrap().holders.len(), 1);
    guard.release().await.unwrap();
    assert_free(case.b.lock_all(["x", "x"])).await;
}

async fn losing_one_name_loses_the_call_and_frees_the_rest(case: &Case) {
    for forced in case.kind.names {
        let body = Body::enter(case.lock(&case.a)).await;
        assert!(case.c.force_unlock(forced).await.unwrap());
        assert_fails!(body.stopped().await, LockError::Lost { name, .. } if name.contains(forced));
        assert_free(case.rival(&case.b)).await;
    }
}

async fn a_nested_call_takes_only_the_new_names(case: &Case) {
    let outer = case.a.lock_all(["x", "y"]).acquire().await.unwrap();
    let inner = outer
        .scope(case.a.lock_all(["y", "z"]).acquire())
        .await
        .unwrap();
    assert_eq!(inner.token_of("y"), outer.token_of("y"));
    assert_taken(case.b.lock("z")).await;
    inner.release().await.unwrap();
    assert_free(case.b.lock("z")).await;
    assert_taken(case.b.lock("y")).await;
}

async fn a_fixed_lease_starts_when_the_last_name_is_taken(case: &Case) {
    let lease = case.brief();
    let waits = [(["w", "x"], "w"), (["y", "z"], "z")].map(async |(names, taken)| {
        let holder = case.b.lock(taken).acquire().await.unwrap();
        let waiter = queue_up(&case.c, taken, case.a.lock_all(names).lease(lease)).await;
        tokio::time::sleep(lease + ms(100)).await;
        let released = std::time::Instant::now();
        holder.release().await.unwrap();
        waiter.await.unwrap().unwrap().lost().await;
        assert_took(released, lease - ms(100)..=lease);
    });
    futures_util::future::join_all(waits).await;
}

async fn readers_share_several_names(case: &Case) {
    let _reader = case.lock(&case.a).mode(Mode::Read).acquire().await.unwrap();
    assert_free(case.rival(&case.b).mode(Mode::Read)).await;
    assert_taken(case.b.lock(case.kind.names[1])).await;
}

async fn a_crowd_of_names_is_taken_in_one_call(case: &Case) {
    case.run_alone().await;
    // Each request queues behind the renewals of the whole crowd.
    let case = case.with(|client| client.response_timeout(secs(60))).await;
    let all = |client: &lock_core::LockClient| client.lock_all(0..case.crowd).wait(secs(100));
    let middle = case.crowd / 2;
    let holder = case.b.lock(middle).acquire().await.unwrap();
    let waiter = queue_up(&case.c, &middle.to_string(), all(&case.a)).await;
    holder.release().await.unwrap();
    let guard = waiter.await.unwrap().unwrap();
    for name in [0, middle, case.crowd - 1] {
        assert_taken(case.b.lock(name)).await;
        assert!(guard.token_of(name.to_string()).unwrap() > 0);
    }
    guard.release().await.unwrap();
    assert_granted(all(&case.b)).await;
}
