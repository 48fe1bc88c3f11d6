use std::fmt;

use crate::support::*;

struct Request {
    user: (String, (u8, u8)),
}

impl Request {
    fn get_ref(&self) -> &Self {
        self
    }
}

#[tokio::test]
async fn the_body_runs_under_the_rendered_name() {
    #[distributed_lock(key = "stock:<sku_id>")]
    async fn reserve(locks: &Locks, sku_id: u64) -> Result<(bool, bool)> {
        Ok((locks.holds("stock:42").await, locks.holds("stock:7").await))
    }
    let locks = Locks::new().await;
    assert_eq!(reserve(&locks, 42).await.unwrap(), (true, false));
    assert_eq!(reserve(&locks, 7).await.unwrap(), (false, true));
    assert!(!locks.holds("stock:42").await && !locks.holds("stock:7").await);
}

#[tokio::test]
async fn placeholders_follow_fields_methods_and_indexes() {
    #[distributed_lock(key = "<req.user.1.0>:< req.get_ref().user.0.to_uppercase() >:<ids[1]>")]
    async fn call(locks: &Locks, req: Request, ids: &[u8]) -> Result<bool> {
        Ok(locks.holds("3:ABC:6").await)
    }
    let user = ("abc".to_owned(), (3, 4));
    assert!(
        call(&Locks::new().await, Request { user }, &[5, 6])
            .await
            .unwrap()
    );
}

#[tokio::test]
async fn values_and_hash_tags_reach_redis_verbatim() {
    #[distributed_lock(key = "{shop}:{<tenant>}:库存:<item>")]
    async fn keys(
        redis: &RedisServer,
        tenant: &dyn fmt::Display,
        item: &str,
    ) -> Result<Vec<String>> {
        Ok(redis.keys("lock:{shop}*"))
    }
    let redis = RedisServer::start();
    let _locks = Locks::at(&redis.url()).await;
    let seen = keys(&redis, &9, "<item> {} '茶'*").await.unwrap();
    assert_eq!(seen, ["lock:{shop}:{9}:库存:<item> {} '茶'*"]);
}

#[tokio::test]
async fn any_other_expression_is_a_computed_name() {
    const NAME: &str = "a<b";
    #[distributed_lock(key = NAME, wait = "0s")]
    async fn constant() -> Result {
        Ok(())
    }
    #[distributed_lock(key = format!("shard:{}", id % 4), wait = "0s")]
    async fn formatted(id: u32) -> Result {
        Ok(())
    }
    #[distributed_lock(key = name, wait = "0s")]
    async fn argument(name: String) -> Result<String> {
        Ok(name)
    }
    let locks = Locks::new().await;
    let _held = (locks.occupy(NAME).await, locks.occupy("shard:2").await);
    assert_eq!(busy_name(constant().await), NAME);
    assert_eq!(busy_name(formatted(6).await), "shard:2");
    assert_eq!(busy_name(argument(NAME.into()).await), NAME);
    assert_eq!(argument("free".into()).await.unwrap(), "free");
}

#[tokio::test]
async fn an_empty_or_huge_name_is_refused_before_the_body() {
    #[distributed_lock(key = "<name>")]
    async fn call(name: &str) -> Result {
        panic!("the body ran")
    }
    let _locks = Locks::new().await;
    for name in ["", &"x".repeat(4097)] {
        assert!(matches!(
            call(name).await,
            Err(LockError::InvalidRequest { .. })
        ));
    }
}

#[tokio::test]
async fn calls_on_one_name_exclude_each_other() {
    #[distributed_lock(key = "counter", wait = "forever")]
    async fn increment(counter: &std::cell::Cell<u32>) -> Result {
        let seen = counter.get();
        tokio::task::yield_now().await;
        counter.set(seen + 1);
        Ok(())
    }
    let _locks = Locks::new().await;
    let counter = Default::default();
    let calls = (0..200).map(|_| increment(&counter));
    futures_util::future::try_join_all(calls).await.unwrap();
    assert_eq!(counter.get(), 200);
}
