use crate::support::*;

#[distributed_lock(key = "a", wait = "0s", fallback = Ok(format!("stale {name}")))]
async fn plain(name: String) -> Result<String> {
    Ok(format!("fresh {name}"))
}

#[distributed_lock(key = "a", wait = "0s", fallback = |err| {
    tokio::task::yield_now().await;
    Ok((name, Some(err)))
})]
async fn closure(name: String) -> Result<(String, Option<LockError>)> {
    Ok((name, None))
}

#[tokio::test]
async fn it_answers_for_a_busy_lock_only() {
    let locks = Locks::new().await;
    assert_eq!(plain("x".into()).await.unwrap(), "fresh x");
    assert!(matches!(closure("x".into()).await, Ok((_, None))));
    let _held = locks.occupy("a").await;
    assert_eq!(plain("x".into()).await.unwrap(), "stale x");
    assert!(matches!(
        closure("x".into()).await,
        Ok((_, Some(LockError::Busy { .. })))
    ));
}

#[tokio::test]
async fn an_outage_reaches_the_closure_but_not_the_plain_form() {
    let mut redis = RedisServer::start();
    let _locks = Locks::at(&redis.url()).await;
    redis.kill();
    let (plain, closure) = tokio::join!(plain("x".into()), closure("x".into()));
    assert!(
        matches!(plain, Err(LockError::Unavailable { .. })),
        "{plain:?}"
    );
    assert!(
        matches!(closure, Ok((_, Some(LockError::Unavailable { .. })))),
        "{closure:?}"
    );
}

#[tokio::test]
async fn it_does_not_answer_for_a_nested_call_or_a_lost_lock() {
    #[distributed_lock(key = "inner", wait = "0s")]
    async fn inner() -> Result {
        Ok(())
    }
    #[distributed_lock(key = "outer", fallback = panic!("the fallback ran"))]
    async fn outer() -> Result {
        inner().await
    }
    #[distributed_lock(key = "outer", fallback = |_: LockError| Ok(()))]
    async fn forced(locks: &Locks) -> Result {
        locks.force_unlock("outer").await?;
        std::future::pending().await
    }
    let locks = Locks::new().await;
    let _held = locks.occupy("inner").await;
    assert_eq!(busy_name(outer().await), "inner");
    assert!(matches!(forced(&locks).await, Err(LockError::Lost { .. })));
}

#[derive(Default)]
struct Counter {
    entered: u32,
    skipped: u32,
}

impl Counter {
    async fn skip(&mut self, by: Box<u32>) -> Result {
        self.skipped += *by;
        Ok(())
    }

    #[distributed_lock(key = "a", wait = "0s", fallback = self.skip(by).await)]
    async fn count(&mut self, by: Box<u32>) -> Result {
        self.entered += *by;
        Ok(())
    }
}

#[tokio::test]
async fn it_can_await_with_mut_self_and_moved_arguments_in_a_spawned_task() {
    let locks = Locks::new().await;
    let client = LockClient::clone(&locks);
    let task = tokio::spawn(async move {
        let mut counter = Counter::default();
        counter.count(Box::new(1)).await?;
        let _held = client.lock("a").acquire().await?;
        counter.count(Box::new(2)).await?;
        Result::<_>::Ok((counter.entered, counter.skipped))
    });
    assert_eq!(task.await.unwrap().unwrap(), (1, 2));
}
