use lock_core::Hold;

use crate::support::*;

async fn lose(locks: &Locks, hold: &Hold, log: &Log) {
    locks.force_unlock("a").await.unwrap();
    hold.lost().await;
    tokio::task::yield_now().await;
    log.push("went on");
}

#[tokio::test]
async fn cancel_is_the_default_and_drops_the_body() {
    #[distributed_lock(key = "a", hold = hold)]
    async fn implied(locks: &Locks, log: &Log) -> Result {
        lose(locks, hold, log).await;
        Ok(())
    }
    #[distributed_lock(key = "a", hold = hold, on_lost = "cancel")]
    async fn written(locks: &Locks, log: &Log) -> Result {
        lose(locks, hold, log).await;
        Ok(())
    }
    let (locks, log) = (Locks::new().await, Log::default());
    for result in [implied(&locks, &log).await, written(&locks, &log).await] {
        assert!(
            matches!(
                result,
                Err(LockError::Lost {
                    finished: false,
                    ..
                })
            ),
            "{result:?}"
        );
    }
    assert!(log.events().is_empty());
}

#[distributed_lock(key = "a", hold = hold, on_lost = "finish")]
async fn finish(locks: &Locks, log: &Log, outcome: anyhow::Result<()>) -> anyhow::Result<()> {
    lose(locks, hold, log).await;
    outcome
}

#[tokio::test]
async fn finish_lets_the_body_end_and_still_reports_the_loss() {
    let (locks, log) = (Locks::new().await, Log::default());
    let error = finish(&locks, &log, Ok(())).await.unwrap_err().downcast();
    assert!(matches!(error, Ok(LockError::Lost { finished: true, .. })));
    assert_eq!(log.events(), ["went on"]);
}

#[tokio::test]
async fn the_bodys_own_error_is_kept() {
    let own = Err(anyhow::anyhow!("own"));
    let result = finish(&Locks::new().await, &Log::default(), own).await;
    assert_eq!(result.unwrap_err().to_string(), "own");
}
