use std::ops::Deref;
use std::pin::Pin;
use std::sync::{Arc, Mutex};

use lock_core::{DefaultGuard, LockGuard};
pub use lock_core::{LockClient, LockError, distributed_lock};
pub use lock_harness::{RedisServer, eventually, within};

pub type Result<T = (), E = LockError> = std::result::Result<T, E>;

/// A client that is this test's default.
pub struct Locks {
    client: LockClient,
    _default: DefaultGuard,
}

impl Locks {
    pub async fn new() -> Self {
        Self::at("memory://").await
    }

    pub async fn at(url: &str) -> Self {
        let client = LockClient::builder()
            .url(url)
            .response_timeout(lock_harness::PATIENCE)
            .connect()
            .await
            .unwrap();
        let _default = client.set_default();
        Self { client, _default }
    }

    /// Holds the name as a stranger to the code under test.
    pub async fn occupy(&self, name: &str) -> LockGuard {
        self.lock(name).acquire().await.unwrap()
    }

    pub async fn holds(&self, name: &str) -> bool {
        self.inspect(name).await.unwrap().is_locked()
    }
}

impl Deref for Locks {
    type Target = LockClient;

    fn deref(&self) -> &LockClient {
        &self.client
    }
}

/// The name that a call was refused for.
#[track_caller]
pub fn busy_name<T: std::fmt::Debug>(result: Result<T>) -> String {
    match result {
        Err(LockError::Busy { name, .. }) => name,
        other => panic!("expected Busy, got {other:?}"),
    }
}

/// Polls a call once, so that it joins the queue.
pub async fn started<F: Future>(call: F) -> Pin<Box<F>> {
    let mut call = Box::pin(call);
    assert!(futures_util::poll!(&mut call).is_pending());
    call
}

/// What happened, in order.
#[derive(Clone, Debug, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub fn push(&self, event: impl ToString) {
        self.0.lock().unwrap().push(event.to_string());
    }

    pub fn events(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}
