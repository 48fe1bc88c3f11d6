//! A semaphore admits up to its number of permits.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use lock_core::{LockError, LossReason};
use lock_tests::{assert_fails, assert_free, assert_taken, ms};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::case::Case;
use crate::kinds::NAME;

matrix!([permits]:
    every_permit_is_given_out_and_no_more,
    contenders_never_exceed_the_permits,
    each_permit_has_its_own_lease,
    callers_must_agree_on_the_count,
    a_semaphore_and_a_lock_never_share_a_name,
    reentry_takes_no_second_permit,
);

async fn every_permit_is_given_out_and_no_more(case: &Case) {
    let permit = |client: &lock_core::LockClient| client.lock(NAME).permits(3);
    let mut holders = Vec::new();
    for client in [&case.a, &case.a, &case.b] {
        holders.push(
            permit(client)
                .try_acquire()
                .await
                .unwrap()
                .expect("a permit is free"),
        );
    }
    assert_eq!(case.c.inspect(NAME).await.unwrap().permits, Some(3));
    assert_taken(permit(&case.a)).await;
    let waiter = case.queue(permit(&case.c)).await;
    holders.remove(0).release().await.unwrap();
    let _last = waiter.await.unwrap().unwrap();
    assert_taken(permit(&case.b)).await;
}

async fn contenders_never_exceed_the_permits(case: &Case) {
    let inside = Arc::new(AtomicU32::new(0));
    let most = watch::Sender::new(0);
    let mut tasks = JoinSet::new();
    for client in [&case.a, &case.b, &case.c].repeat(4) {
        let (request, inside) = (client.lock(NAME).permits(3), inside.clone());
        let most = most.clone();
        tasks.spawn(async move {
            for _ in 0..10 {
                let _permit = request.clone().wait_forever().acquire().await.unwrap();
                let count = inside.fetch_add(1, SeqCst) + 1;
                most.send_modify(|most| *most = count.max(*most));
                // The first holders stay until every permit is out.
                most.subscribe().wait_for(|&most| most >= 3).await.unwrap();
                tokio::time::sleep(ms(5)).await;
                inside.fetch_sub(1, SeqCst);
            }
        });
    }
    tasks.join_all().await;
    assert_eq!(*most.borrow(), 3);
}

async fn each_permit_has_its_own_lease(case: &Case) {
    let lasting = case.a.lock(NAME).permits(2).acquire().await.unwrap();
    let brief = case
        .b
        .lock(NAME)
        .permits(2)
        .lease(case.brief())
        .acquire()
        .await
        .unwrap();
    let _successor = case.c.lock(NAME).permits(2).acquire().await.unwrap();
    assert!(!brief.is_held() && lasting.is_held());
    assert_fails!(
        brief.release().await,
        LockError::Lost {
            reason: LossReason::LeaseEnded,
            ..
        }
    );
    assert_taken(case.b.lock(NAME).permits(2)).await;
}

async fn callers_must_agree_on_the_count(case: &Case) {
    let holder = case.a.lock(NAME).permits(3).acquire().await.unwrap();
    for client in [&case.a, &case.b] {
        let other_count = client.lock(NAME).permits(5).wait_forever().acquire().await;
        assert_fails!(
            other_count,
            LockError::PermitsMismatch {
                requested: 5,
                in_use: 3,
                ..
            }
        );
    }
    holder.release().await.unwrap();
    assert_free(case.b.lock(NAME).permits(5)).await;
}

async fn a_semaphore_and_a_lock_never_share_a_name(case: &Case) {
    let requests = |client: &lock_core::LockClient| {
        let request = client.lock(NAME).wait(ms(0));
        [
            request.clone().permits(3),
            request.clone(),
            request.mode(lock_core::Mode::Read),
        ]
    };
    for (held, asked) in [(0, 1), (0, 2), (1, 0), (2, 0)] {
        let holder = requests(&case.a)[held].clone().acquire().await.unwrap();
        for client in [&case.a, &case.b] {
            let result = requests(client)[asked].clone().acquire().await;
            assert_fails!(
                result,
                LockError::Busy { .. } | LockError::PermitsMismatch { .. }
            );
        }
        holder.release().await.unwrap();
    }
}

async fn reentry_takes_no_second_permit(case: &Case) {
    let outer = case.a.lock(NAME).permits(2).acquire().await.unwrap();
    let _inner = outer
        .scope(case.a.lock(NAME).permits(2).acquire())
        .await
        .unwrap();
    assert_free(case.b.lock(NAME).permits(2)).await;
}
