use std::time::{Duration, Instant};

use lock_core::rate_limited;

use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);

#[rate_limited(key = "sms:<phone>", rate = "2 / h")]
async fn send(log: &Log, phone: u32) -> Result {
    log.push(phone);
    Ok(())
}

#[tokio::test]
async fn each_name_admits_its_count_and_then_says_when_to_retry() {
    let redis = RedisServer::start();
    for url in ["memory://", &redis.url()] {
        let (_locks, log) = (Locks::at(url).await, Log::default());
        for phone in [1, 1, 2] {
            send(&log, phone).await.unwrap();
        }
        let Err(LockError::RateLimited {
            name, retry_after, ..
        }) = send(&log, 1).await
        else {
            panic!("the third call was not limited");
        };
        assert_eq!(name, "sms:1");
        assert!(retry_after > HOUR / 2, "{retry_after:?}");
        assert_eq!(log.events(), ["1", "1", "2"]);
    }
}

#[tokio::test]
async fn wait_delays_a_call_until_there_is_room() {
    #[rate_limited(key = "a", rate = "1/200ms", wait = "1m")]
    async fn bounded() -> Result {
        Ok(())
    }
    #[rate_limited(key = "a", rate = "1/200ms", wait = "forever")]
    async fn unbounded() -> Result {
        Ok(())
    }
    let (_locks, start) = (Locks::new().await, Instant::now());
    bounded().await.unwrap();
    bounded().await.unwrap();
    unbounded().await.unwrap();
    assert!(start.elapsed() >= Duration::from_millis(390));
}

#[tokio::test]
async fn a_plain_fallback_answers_for_the_limit_only() {
    #[rate_limited(key = name, rate = (count, HOUR), fallback = Ok("cached"), map_err = Box::new, client = client)]
    async fn call(
        client: &LockClient,
        name: &str,
        count: u32,
    ) -> Result<&'static str, Box<LockError>> {
        Ok("fresh")
    }
    let client = LockClient::connect("memory://").await.unwrap();
    assert_eq!(call(&client, "a", 1).await.unwrap(), "fresh");
    assert_eq!(call(&client, "a", 1).await.unwrap(), "cached");
    let error = call(&client, "b", 0).await.unwrap_err();
    assert!(matches!(*error, LockError::InvalidRequest { .. }));
}

#[tokio::test]
async fn a_closure_fallback_gets_every_failure() {
    #[rate_limited(key = "a", rate = "1/s", fallback = |err| Ok(Some(err)))]
    async fn call() -> Result<Option<LockError>> {
        Ok(None)
    }
    assert!(matches!(call().await, Ok(Some(LockError::NoClient { .. }))));
}
