use std::ops::Range;
use std::time::{Duration, Instant};

use crate::support::*;

#[distributed_lock(key = "a", wait = "0s", retries = 100_000, backoff = "1ms..5ms")]
async fn persistent(log: &Log) -> anyhow::Result<()> {
    log.push("body");
    anyhow::bail!("the body failed")
}

#[distributed_lock(key = "a", wait = "0s", retries = count, backoff = pauses)]
async fn limited(count: u32, pauses: Range<Duration>) -> Result {
    Ok(())
}

#[tokio::test]
async fn the_acquisition_is_repeated_and_the_body_is_not() {
    let locks = Locks::new().await;
    let (held, log) = (locks.occupy("a").await, Log::default());
    let (result, ()) = tokio::join!(persistent(&log), async {
        let pause = Duration::from_millis(20);
        assert_eq!(busy_name(limited(1, pause..pause).await), "a");
        held.release().await.unwrap();
    });
    assert_eq!(result.unwrap_err().to_string(), "the body failed");
    assert_eq!(log.events(), ["body"]);
}

#[tokio::test]
async fn each_retry_follows_a_pause() {
    #[distributed_lock(key = "a", wait = "0s", retries = 2, backoff = "400ms .. 0.4s")]
    async fn call() -> Result {
        Ok(())
    }
    let locks = Locks::new().await;
    let (_held, start) = (locks.occupy("a").await, Instant::now());
    assert_eq!(busy_name(call().await), "a");
    assert!(start.elapsed() >= Duration::from_millis(800));
}
