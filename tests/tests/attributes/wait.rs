use std::time::{Duration, Instant};

use crate::support::*;

async fn client_that_waits(wait: Duration) -> LockClient {
    let builder = LockClient::builder().url("memory://").default_wait(wait);
    builder.connect().await.unwrap()
}

#[tokio::test]
async fn a_literal_or_an_expression_replaces_the_clients_wait() {
    #[distributed_lock(key = "a", wait = "0.1 s", client = client)]
    async fn literal(client: &LockClient) -> Result {
        Ok(())
    }
    #[distributed_lock(key = "a", wait = patience * 2, client = client)]
    async fn computed(client: &LockClient, patience: Duration) -> Result {
        Ok(())
    }
    let client = client_that_waits(Duration::ZERO).await;
    let _held = client.lock("a").acquire().await.unwrap();
    let start = Instant::now();
    assert_eq!(busy_name(literal(&client).await), "a");
    assert!(start.elapsed() >= Duration::from_millis(100));
    let start = Instant::now();
    assert_eq!(
        busy_name(computed(&client, Duration::from_millis(50)).await),
        "a"
    );
    assert!(start.elapsed() >= Duration::from_millis(100));
}

#[tokio::test]
async fn zero_does_not_wait() {
    #[distributed_lock(key = "a", wait = "0s", client = client)]
    async fn call(client: &LockClient) -> Result {
        Ok(())
    }
    let client = client_that_waits(Duration::from_secs(3600)).await;
    let _held = client.lock("a").acquire().await.unwrap();
    assert_eq!(busy_name(within("one attempt", call(&client)).await), "a");
}

#[tokio::test]
async fn forever_outlasts_the_clients_wait() {
    #[distributed_lock(key = "a", wait = "forever", client = client)]
    async fn patient(client: &LockClient) -> Result {
        Ok(())
    }
    #[distributed_lock(key = "a", client = client)]
    async fn ordinary(client: &LockClient) -> Result {
        Ok(())
    }
    let client = client_that_waits(Duration::from_millis(50)).await;
    let held = client.lock("a").acquire().await.unwrap();
    let (patient, ()) = tokio::join!(patient(&client), async {
        assert_eq!(busy_name(ordinary(&client).await), "a");
        assert_eq!(busy_name(ordinary(&client).await), "a");
        held.release().await.unwrap();
    });
    patient.unwrap();
}
