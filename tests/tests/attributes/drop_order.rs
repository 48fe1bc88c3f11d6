//! The body and all its arguments, used or not, are dropped while the lock is still held.

use std::sync::Arc;

use async_trait::async_trait;

use crate::support::*;

/// Logs its drop, and whether Redis had the lock at that moment.
struct Probe(&'static str, Arc<RedisServer>, Log);

impl Drop for Probe {
    fn drop(&mut self) {
        let held = !self.1.keys("lock:a").is_empty();
        self.2.push(if held { self.0 } else { "too late" });
    }
}

struct Pair {
    bound: Probe,
    _rest: Probe,
}

impl Probe {
    #[distributed_lock(key = "a")]
    async fn call(
        self,
        _unused: Probe,
        _: Probe,
        Pair { bound, .. }: Pair,
        partly_used: (u8, Probe),
    ) -> Result<u8> {
        let _local = Probe("local", bound.1.clone(), bound.2.clone());
        Ok(partly_used.0)
    }
}

#[async_trait]
trait Boxed: Sized {
    async fn boxed(self, unused: Probe, wild: Probe) -> Result;
}

#[async_trait]
impl Boxed for Probe {
    #[distributed_lock(key = "a")]
    async fn boxed(self, _unused: Probe, _: Probe) -> Result {
        Ok(())
    }
}

#[tokio::test]
async fn arguments_drop_before_the_release_and_last_to_first() {
    let (redis, log) = (Arc::new(RedisServer::start()), Log::default());
    let _locks = Locks::at(&redis.url()).await;
    let probe = |name| Probe(name, redis.clone(), log.clone());
    let pair = Pair {
        bound: probe("bound"),
        _rest: probe("rest"),
    };
    let call = probe("self").call(probe("unused"), probe("wild"), pair, (1, probe("partly")));
    call.await.unwrap();
    let order = ["local", "bound", "partly", "rest", "wild", "unused", "self"];
    assert_eq!(log.events(), order);
}

#[tokio::test]
async fn under_async_trait_too() {
    let (redis, log) = (Arc::new(RedisServer::start()), Log::default());
    let _locks = Locks::at(&redis.url()).await;
    let probe = |name| Probe(name, redis.clone(), log.clone());
    probe("self")
        .boxed(probe("unused"), probe("wild"))
        .await
        .unwrap();
    assert_eq!(log.events(), ["wild", "unused", "self"]);
}

#[tokio::test]
async fn when_the_call_is_cancelled_too() {
    #[distributed_lock(key = "a")]
    async fn hang(_: Probe, entered: &tokio::sync::Notify) -> Result {
        entered.notify_one();
        std::future::pending().await
    }
    let (redis, log) = (Arc::new(RedisServer::start()), Log::default());
    let (_locks, entered) = (Locks::at(&redis.url()).await, Default::default());
    tokio::select! {
        result = hang(Probe("wild", redis.clone(), log.clone()), &entered) => panic!("{result:?}"),
        () = entered.notified() => {}
    }
    assert_eq!(log.events(), ["wild"]);
}
