//! Our attributes apply top to bottom, and mix with `#[tracing::instrument]` in either order.

use lock_core::rate_limited;
use tracing::instrument;

use crate::support::*;

#[tokio::test]
async fn the_top_lock_is_taken_first() {
    #[distributed_lock(key = "top:<id>", wait = "0s", hold = top)]
    #[lock_core::distributed_lock(key = "bottom:<id>", wait = "0s", hold = bottom)]
    async fn call((id, _): (u8, u8)) -> Result<bool> {
        Ok(top.token_of("top:1").is_some() && bottom.token_of("bottom:1").is_some())
    }
    let locks = Locks::new().await;
    assert!(call((1, 0)).await.unwrap());
    let _bottom = locks.occupy("bottom:1").await;
    assert_eq!(busy_name(call((1, 0)).await), "bottom:1");
    let _top = locks.occupy("top:1").await;
    assert_eq!(busy_name(call((1, 0)).await), "top:1");
}

#[tokio::test]
async fn a_rate_limit_applies_where_it_is_written() {
    #[rate_limited(key = "above", rate = "1/h")]
    #[distributed_lock(key = "a", wait = "0s")]
    async fn above() -> Result {
        Ok(())
    }
    #[distributed_lock(key = "a", wait = "0s")]
    #[rate_limited(key = "below", rate = "1/h")]
    async fn below() -> Result {
        Ok(())
    }
    let locks = Locks::new().await;
    let held = locks.occupy("a").await;
    assert_eq!(busy_name(above().await), "a");
    assert!(matches!(above().await, Err(LockError::RateLimited { .. })));
    assert_eq!(busy_name(below().await), "a");
    held.release().await.unwrap();
    below().await.unwrap();
}

/// Has no `Debug`, so `instrument` must not be led to record it.
struct Secret;

/// Whether the lock is held, and the fields of the span that the body runs in.
async fn observe(locks: &Locks) -> Result<(bool, Vec<&'static str>)> {
    let span = tracing::Span::current().metadata().expect("a span");
    let fields = span.fields().iter().map(|field| field.name()).collect();
    Ok((locks.holds("a:1").await, fields))
}

#[tokio::test]
async fn instrument_works_above_and_below() {
    #[instrument(skip(locks))]
    #[distributed_lock(key = "a:<id>")]
    async fn above(locks: &Locks, id: u8, _: Secret) -> Result<(bool, Vec<&'static str>)> {
        observe(locks).await
    }
    #[distributed_lock(key = "a:<id>")]
    #[instrument(skip(locks), err)]
    async fn below(locks: &Locks, id: u8) -> Result<(bool, Vec<&'static str>)> {
        observe(locks).await
    }
    #[distributed_lock(key = "a:<id>")]
    #[instrument(skip(locks))]
    async fn below_patterns(
        locks: &Locks,
        (id, _): (u8, Secret),
        _: Secret,
    ) -> Result<(bool, Vec<&'static str>)> {
        observe(locks).await
    }
    let _subscriber = tracing::subscriber::set_default(tracing_subscriber::registry());
    let (locks, expected) = (Locks::new().await, (true, vec!["id"]));
    assert_eq!(above(&locks, 1, Secret).await.unwrap(), expected);
    assert_eq!(below(&locks, 1).await.unwrap(), expected);
    assert_eq!(
        below_patterns(&locks, (1, Secret), Secret).await.unwrap(),
        expected
    );
}
