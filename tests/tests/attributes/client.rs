use std::sync::Arc;

use crate::support::*;

struct Service {
    own: LockClient,
    shared: Arc<LockClient>,
}

impl Service {
    #[distributed_lock(key = "a", wait = "0s", client = self.own)]
    async fn by_field(&self) -> Result {
        Ok(())
    }

    #[distributed_lock(key = "a", wait = "0s", client = &self.shared)]
    async fn by_arc(&self) -> Result {
        Ok(())
    }
}

#[distributed_lock(key = "a", wait = "0s")]
async fn by_default(log: &Log) -> Result {
    log.push("body");
    Ok(())
}

#[tokio::test]
async fn the_option_wins_over_the_default() {
    let _default = Locks::new().await;
    let own = LockClient::connect("memory://").await.unwrap();
    let _held = own.lock("a").acquire().await.unwrap();
    let shared = Arc::new(own.clone());
    let service = Service { own, shared };
    assert_eq!(busy_name(service.by_field().await), "a");
    assert_eq!(busy_name(service.by_arc().await), "a");
    by_default(&Log::default()).await.unwrap();
}

#[tokio::test]
async fn with_no_client_the_body_does_not_run() {
    let log = Log::default();
    assert!(matches!(
        by_default(&log).await,
        Err(LockError::NoClient { .. })
    ));
    assert!(log.events().is_empty());
}
