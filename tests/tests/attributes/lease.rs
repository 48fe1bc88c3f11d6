use std::future::pending;
use std::time::Duration;

use lock_core::LossReason;

use crate::support::*;

#[distributed_lock(key = "a", lease = lease)]
async fn hang_for(lease: Duration) -> Result {
    pending().await
}

#[tokio::test]
async fn a_fixed_lease_ends_a_hung_body() {
    #[distributed_lock(key = "b", lease = "2500ms")]
    async fn hang() -> Result {
        pending().await
    }
    let _locks = Locks::new().await;
    let both = async { tokio::join!(hang(), hang_for(lock_tests::BRIEF)) };
    let (literal, computed) = within("the leases end", both).await;
    for result in [literal, computed] {
        let reason = LossReason::LeaseEnded;
        assert!(
            matches!(result, Err(LockError::Lost { reason: r, .. }) if r == reason),
            "{result:?}"
        );
    }
}

#[tokio::test]
async fn a_computed_lease_is_checked_when_it_runs() {
    let _locks = Locks::new().await;
    let result = hang_for(Duration::from_millis(99)).await;
    assert!(matches!(result, Err(LockError::InvalidRequest { .. })));
}

#[tokio::test]
async fn auto_is_renewed() {
    #[distributed_lock(key = "a", lease = "auto")]
    async fn until_renewed(locks: &Locks) -> Result {
        let mut last = Duration::MAX;
        eventually("a renewal", async || {
            let remaining = locks.inspect("a").await.unwrap().holders[0].remaining;
            remaining > std::mem::replace(&mut last, remaining)
        })
        .await;
        Ok(())
    }
    until_renewed(&Locks::new().await).await.unwrap();
}
