//! Readers share a name, and a writer has it alone.

use futures_util::future::OptionFuture;
use lock_core::{LockError, LossReason, Mode};
use lock_tests::{assert_enters, assert_fails, assert_free, assert_granted, assert_taken, ms};
use tokio::sync::Barrier;

use crate::case::Case;
use crate::kinds::NAME;

// Here `case.lock` reads and `case.rival` writes.
matrix!([read]:
    a_writer_waits_for_the_last_reader,
    waiting_readers_enter_together,
    each_reader_has_its_own_lease,
    a_waiting_writer_holds_back_new_readers_until_it_leaves,
    a_writer_may_read,
    a_reader_may_not_write,
    joined_readers_share,
    a_downgrade_admits_readers_and_no_writer,
    a_lost_guard_cannot_be_downgraded,
    a_lock_without_a_mode_is_a_writer,
);

async fn a_writer_waits_for_the_last_reader(case: &Case) {
    let mut readers = Vec::new();
    for client in [&case.a, &case.a, &case.b, &case.c] {
        readers.push(
            case.lock(client)
                .try_acquire()
                .await
                .unwrap()
                .expect("readers share"),
        );
    }
    assert_eq!(case.c.inspect(NAME).await.unwrap().mode, Some(Mode::Read));
    for reader in readers {
        assert_taken(case.rival(&case.c)).await;
        reader.release().await.unwrap();
    }
    assert_free(case.rival(&case.c)).await;
}

async fn waiting_readers_enter_together(case: &Case) {
    let writer = case.rival(&case.a).acquire().await.unwrap();
    let readers = [
        case.queue(case.lock(&case.b)).await,
        case.queue(case.lock(&case.c)).await,
        tokio::spawn(case.lock(&case.b).acquire()),
        tokio::spawn(case.lock(&case.a).acquire()),
    ];
    writer.release().await.unwrap();
    let guards = futures_util::future::try_join_all(readers).await.unwrap();
    assert!(guards.iter().all(|guard| guard.as_ref().unwrap().is_held()));
}

async fn each_reader_has_its_own_lease(case: &Case) {
    for other in [&case.a, &case.b] {
        let lasting = case.lock(&case.a).acquire().await.unwrap();
        let brief = case
            .lock(other)
            .lease(case.brief())
            .acquire()
            .await
            .unwrap();
        assert_eq!(brief.lost().await, LossReason::LeaseEnded);
        assert_fails!(
            case.rival(&case.c).wait(ms(100)).acquire().await,
            LockError::Busy { .. }
        );
        // The longer lease goes with its reader; it is not left to the one that ran out.
        lasting.release().await.unwrap();
        assert_granted(case.rival(&case.c)).await;
    }
}

async fn a_waiting_writer_holds_back_new_readers_until_it_leaves(case: &Case) {
    let reader = case.lock(&case.a).acquire().await.unwrap();
    let writer = case.queue(case.rival(&case.b)).await;
    let late_reader = case.queue(case.lock(&case.c)).await;
    reader.scope(assert_free(case.lock(&case.a))).await;
    assert!(!late_reader.is_finished());
    writer.abort();
    assert!(late_reader.await.unwrap().unwrap().is_held() && reader.is_held());
}

async fn a_writer_may_read(case: &Case) {
    let writer = case.rival(&case.a).acquire().await.unwrap();
    let depth = writer
        .scope(
            case.lock(&case.a)
                .wait(ms(0))
                .run(async |hold| hold.depth()),
        )
        .await;
    assert_eq!(depth.unwrap(), 2);
    assert_taken(case.lock(&case.b)).await;
}

async fn a_reader_may_not_write(case: &Case) {
    let reader = case.lock(&case.a).acquire().await.unwrap();
    for writer in [
        case.rival(&case.a),
        case.a.lock(NAME),
        case.a.lock_all(["another", NAME]),
    ] {
        assert_fails!(
            reader.scope(writer.wait_forever().acquire()).await,
            LockError::Upgrade { .. }
        );
    }
    reader.release().await.unwrap();
}

async fn joined_readers_share(case: &Case) {
    let both_inside = Barrier::new(2);
    let read = || {
        case.lock(&case.a)
            .run(async |_| _ = both_inside.wait().await)
    };
    tokio::try_join!(read(), read()).unwrap();
    let outer = case.lock(&case.a).acquire().await.unwrap();
    outer
        .scope(async { tokio::try_join!(read(), read()) })
        .await
        .unwrap();
}

async fn a_downgrade_admits_readers_and_no_writer(case: &Case) {
    let mut guard = case.rival(&case.a).acquire().await.unwrap();
    let reader = case.queue(case.lock(&case.b)).await;
    // Where there is no order of arrival, a waiting writer would go before the reader.
    let queue_writer = || case.queue(case.rival(&case.c));
    let early_writer = OptionFuture::from(case.offers("fair").then(queue_writer)).await;
    guard.downgrade().await.unwrap();
    assert_enters(reader).await;
    let writer = match early_writer {
        Some(writer) => writer,
        None => queue_writer().await,
    };

    let info = case.c.inspect(NAME).await.unwrap();
    assert_eq!((info.mode, info.waiters), (Some(Mode::Read), 1));
    assert_fails!(
        guard.scope(case.rival(&case.a).acquire()).await,
        LockError::Upgrade { .. }
    );
    guard.release().await.unwrap();
    assert_enters(writer).await;
}

async fn a_lost_guard_cannot_be_downgraded(case: &Case) {
    let mut guard = case.rival(&case.a).acquire().await.unwrap();
    case.force().await;
    let successor = case.rival(&case.b).acquire().await.unwrap();
    assert_fails!(guard.downgrade().await, LockError::Lost { .. });
    assert_taken(case.lock(&case.c)).await;
    successor.release().await.unwrap();
}

async fn a_lock_without_a_mode_is_a_writer(case: &Case) {
    let reader = case.lock(&case.a).acquire().await.unwrap();
    assert_taken(case.b.lock(NAME)).await;
    reader.release().await.unwrap();
    let _plain = case.b.lock(NAME).acquire().await.unwrap();
    assert_taken(case.lock(&case.a)).await;
    assert_taken(case.rival(&case.a)).await;
}
