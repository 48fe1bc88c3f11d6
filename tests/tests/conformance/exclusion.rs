//! No two conflicting holds are valid at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use lock_core::LockError;
use lock_tests::{assert_enters, assert_fails, assert_free, assert_taken, ms, queue_up};
use tokio::task::{JoinSet, yield_now};

use crate::case::Case;
use crate::kinds::NAME;

matrix!(every_kind: a_hold_keeps_rivals_out_until_it_is_released, a_rival_keeps_the_lock_out, contenders_never_overlap);
matrix!([exclusive]: names_are_taken_verbatim, prefixes_keep_locks_apart);

async fn a_hold_keeps_rivals_out_until_it_is_released(case: &Case) {
    let guard = case.lock(&case.a).acquire().await.unwrap();
    assert!(guard.is_held());
    assert_taken(case.rival(&case.a)).await;
    assert_taken(case.rival(&case.b)).await;
    assert_free(case.b.lock("another")).await;
    guard.release().await.unwrap();
    assert_free(case.rival(&case.b)).await;
}

async fn a_rival_keeps_the_lock_out(case: &Case) {
    let _guard = case.rival(&case.a).acquire().await.unwrap();
    let refused = case
        .lock(&case.b)
        .wait(ms(0))
        .run(async |_| panic!("the body ran"))
        .await;
    assert_fails!(refused, error @ LockError::Busy { .. } if error.is_busy() && error.to_string().contains(NAME));
}

async fn contenders_never_overlap(case: &Case) {
    /// Added by an exclusive holder; larger than any number of readers.
    const ALONE: u32 = 1_000;
    let inside = Arc::new(AtomicU32::new(0));
    let mut tasks = JoinSet::new();
    for client in [&case.a, &case.b, &case.c] {
        let own_weight = if case.kind.shares { 1 } else { ALONE };
        for (request, weight) in [(case.lock(client), own_weight), (case.rival(client), ALONE)]
            .iter()
            .cycle()
            .take(4)
            .cloned()
        {
            let inside = inside.clone();
            tasks.spawn(async move {
                for _ in 0..10 {
                    let guard = request.clone().wait_forever().acquire().await.unwrap();
                    let others = inside.fetch_add(weight, SeqCst);
                    assert!(
                        others == 0 || others + weight < ALONE,
                        "entered with {weight} beside {others}"
                    );
                    yield_now().await;
                    inside.fetch_sub(weight, SeqCst);
                    guard.release().await.unwrap();
                }
            });
        }
    }
    tasks.join_all().await;
}

async fn names_are_taken_verbatim(case: &Case) {
    let names = [
        "a",
        "A",
        "a ",
        " a",
        "a*",
        "a?",
        "[a]",
        "{a}",
        "{a}b",
        "{}",
        "{",
        "}a{",
        "a:b",
        "a|b",
        "a,b",
        "a b",
        "a\nb",
        "a\0b",
        "a\r\n",
        "'\"\\",
        "%s%d",
        "]]",
        "库存:四十二",
        "é",
        "e\u{301}",
        "🔒",
        "0",
        "-1",
        "mode",
    ];
    let mut guards = Vec::new();
    for name in names {
        guards.push(
            case.a
                .lock(name)
                .try_acquire()
                .await
                .unwrap()
                .unwrap_or_else(|| panic!("{name:?} collides")),
        );
    }
    for (name, guard) in names.into_iter().zip(guards) {
        let waiter = queue_up(&case.c, name, case.b.lock(name)).await;
        assert_eq!(case.c.inspect(name).await.unwrap().name, name);
        guard.release().await.unwrap();
        assert_enters(waiter).await;
    }
}

async fn prefixes_keep_locks_apart(case: &Case) {
    let prefix = format!("lock:other{}:", fastrand::u64(..));
    let other = case.with(|client| client.prefix(&prefix)).await;
    let guard = case.lock(&case.a).acquire().await.unwrap();
    let stranger = other.lock(&other.a).run(async |hold| hold.depth());
    assert_eq!(guard.scope(stranger).await.unwrap(), 1);
}
