//! However the body ends, the lock is released.

use std::fmt::Display;
use std::num::ParseIntError;

use tokio::sync::oneshot;

use crate::support::*;

#[derive(Debug)]
enum AppError {
    Lock,
    Parse,
}

impl From<LockError> for AppError {
    fn from(_: LockError) -> Self {
        Self::Lock
    }
}

impl From<ParseIntError> for AppError {
    fn from(_: ParseIntError) -> Self {
        Self::Parse
    }
}

#[distributed_lock(key = "a", wait = "0s")]
async fn parse(text: &str) -> Result<Box<dyn Display + Send>, AppError> {
    if text == "early" {
        return Ok(Box::new("returned"));
    }
    assert_ne!(text, "panic");
    Ok(Box::new(text.parse::<u8>()?))
}

#[tokio::test]
async fn the_lock_is_free_when_the_call_returns() {
    let redis = RedisServer::start();
    let _locks = Locks::at(&redis.url()).await;
    assert_eq!(parse("early").await.unwrap().to_string(), "returned");
    assert!(redis.keys("lock:a").is_empty());
    assert!(matches!(parse("x").await, Err(AppError::Parse)));
    assert!(redis.keys("lock:a").is_empty());
    assert_eq!(parse("7").await.unwrap().to_string(), "7");
    assert!(redis.keys("lock:a").is_empty());
}

#[tokio::test]
async fn a_panic_releases() {
    let _locks = Locks::new().await;
    assert!(
        tokio::spawn(parse("panic"))
            .await
            .is_err_and(|error| error.is_panic())
    );
    assert!(parse("7").await.is_ok());
}

#[tokio::test]
async fn an_aborted_task_releases() {
    #[distributed_lock(key = "a")]
    async fn hang(entered: oneshot::Sender<()>) -> Result {
        entered.send(()).unwrap();
        loop {
            std::future::pending::<()>().await;
        }
    }
    let _locks = Locks::new().await;
    let (entered, inside) = oneshot::channel();
    let task = tokio::spawn(hang(entered));
    inside.await.unwrap();
    assert!(matches!(parse("7").await, Err(AppError::Lock)));
    task.abort();
    assert!(task.await.unwrap_err().is_cancelled());
    assert!(parse("7").await.is_ok());
}

#[tokio::test]
async fn impl_trait_in_the_result_is_inferred() {
    #[distributed_lock(key = "a")]
    async fn digits(text: &str) -> Result<impl Iterator<Item = impl Display>, AppError> {
        Ok(0..text.parse::<u8>()?)
    }
    #[lock_core::rate_limited(key = "a", rate = "9/s", fallback = |_| Ok(0))]
    async fn limited(text: &str) -> Result<impl Display, AppError> {
        Ok(text.parse::<u8>()?)
    }
    let _locks = Locks::new().await;
    assert_eq!(limited("3").await.unwrap().to_string(), "3");
    assert_eq!(digits("3").await.unwrap().last().unwrap().to_string(), "2");
    assert!(matches!(digits("x").await, Err(AppError::Parse)));
}
