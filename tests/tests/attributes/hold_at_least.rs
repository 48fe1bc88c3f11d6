use std::time::Duration;

use crate::support::*;

#[distributed_lock(key = "job", wait = "0s", lease = "1m", hold_at_least = "5m")]
async fn job(outcome: anyhow::Result<()>) -> anyhow::Result<()> {
    outcome
}

#[tokio::test]
async fn the_name_stays_taken_after_success_and_after_failure() {
    for outcome in [Ok(()), Err(anyhow::anyhow!("failed"))] {
        let locks = Locks::new().await;
        let succeeds = outcome.is_ok();
        assert_eq!(job(outcome).await.is_ok(), succeeds);

        let again = job(Ok(())).await.unwrap_err();
        assert!(again.downcast_ref().is_some_and(LockError::is_busy));
        let remaining = locks.inspect("job").await.unwrap().holders[0].remaining;
        assert!(remaining > Duration::from_secs(240), "{remaining:?}");
    }
}
