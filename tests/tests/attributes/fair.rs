use crate::support::*;

#[distributed_lock(key = "desk", fair, wait = "forever", client = client)]
async fn serve(client: LockClient, log: Log, ticket: u64) -> Result {
    log.push(ticket);
    Ok(())
}

#[tokio::test]
async fn callers_of_two_clients_enter_in_arrival_order() {
    let redis = RedisServer::start();
    let clients = [Locks::at(&redis.url()).await, Locks::at(&redis.url()).await];
    let observer = LockClient::builder()
        .url(redis.url())
        .response_timeout(lock_harness::PATIENCE)
        .connect()
        .await
        .unwrap();
    let held = observer.lock("desk").fair().acquire().await.unwrap();
    let (log, mut calls) = (Log::default(), Vec::new());
    for (ticket, client) in (1..=6).zip(clients.iter().cycle()) {
        calls.push(tokio::spawn(serve(
            LockClient::clone(client),
            log.clone(),
            ticket,
        )));
        let queued = async || observer.inspect("desk").await.unwrap().waiters == ticket;
        eventually("the caller to queue", queued).await;
    }
    held.release().await.unwrap();
    for call in calls {
        call.await.unwrap().unwrap();
    }
    assert_eq!(log.events(), ["1", "2", "3", "4", "5", "6"]);
}
