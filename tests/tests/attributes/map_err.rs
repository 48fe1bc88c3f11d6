use std::io;

use crate::support::*;

#[derive(Debug, PartialEq)]
struct Status(u16, u32);

#[distributed_lock(key = "a", wait = "0s", map_err = |err| Status(if err.is_busy() { 409 } else { 503 }, id))]
async fn handler(id: u32, then: impl Future<Output = Result<(), Status>>) -> Result<(), Status> {
    then.await
}

#[tokio::test]
async fn it_converts_refusal_and_loss_but_not_the_bodys_error() {
    let locks = Locks::new().await;
    assert_eq!(
        handler(1, async { Err(Status(404, 0)) }).await,
        Err(Status(404, 0))
    );
    let forced = async {
        locks.force_unlock("a").await.unwrap();
        std::future::pending().await
    };
    assert_eq!(handler(2, forced).await, Err(Status(503, 2)));
    let _held = locks.occupy("a").await;
    assert_eq!(handler(3, async { Ok(()) }).await, Err(Status(409, 3)));
}

#[tokio::test]
async fn it_takes_a_function_and_sits_beside_a_fallback() {
    #[distributed_lock(key = "<name>", wait = "0s", map_err = io::Error::other, fallback = Ok(0))]
    async fn call(name: &str) -> io::Result<u8> {
        Ok(1)
    }
    let locks = Locks::new().await;
    let _held = locks.occupy("a").await;
    assert_eq!(call("a").await.unwrap(), 0);
    let error = call("").await.unwrap_err().downcast();
    assert!(matches!(error, Ok(LockError::InvalidRequest { .. })));
}

#[tokio::test]
async fn without_it_anyhow_and_boxed_errors_work_in_spawned_tasks() {
    #[distributed_lock(key = "a", wait = "0s")]
    async fn with_anyhow(text: &str) -> anyhow::Result<u8> {
        Ok(text.parse()?)
    }
    #[distributed_lock(key = "a", wait = "0s")]
    async fn boxed(text: &str) -> Result<u8, Box<dyn std::error::Error + Send + Sync>> {
        Ok(text.parse()?)
    }
    let locks = Locks::new().await;
    let _held = locks.occupy("a").await;
    assert!(
        tokio::spawn(with_anyhow("1"))
            .await
            .unwrap()
            .unwrap_err()
            .is::<LockError>()
    );
    assert!(
        tokio::spawn(boxed("1"))
            .await
            .unwrap()
            .unwrap_err()
            .is::<LockError>()
    );
}
