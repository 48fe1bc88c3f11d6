//! One endpoint that refuses a request with keys in several slots.

use futures_util::future::join_all;
use lock_core::LossReason;
use lock_harness::{Proxy, RedisServer, within};
use lock_tests::{assert_granted, patient_client, secs};

use crate::support::connect;

#[tokio::test]
async fn of_five_thousand_holds_only_the_overwritten_one_is_lost() {
    // Several rounds of renewals, even if a loaded machine takes seconds for each.
    let lease = secs(12);
    let server = RedisServer::start();
    let endpoint = Proxy::start(&server);
    endpoint.enforce_slots();
    let client = connect(patient_client().url(endpoint.url()).watchdog_timeout(lease)).await;
    // Many names to a slot, so that the overwritten key has neighbours in its script call.
    let mut guards = Vec::new();
    for tag in 0..100 {
        let names = (0..50).map(|number| format!("{{{tag}}}{number}"));
        let acquired = join_all(names.map(|name| client.lock(name).acquire())).await;
        guards.extend(acquired.into_iter().map(Result::unwrap));
    }

    server.run(&["SET", "lock:{24}34", "precious"]);
    let overwritten = guards.remove(1234);
    tokio::time::sleep(lease + secs(1)).await;
    let reason = within("its holder hears of it", overwritten.lost()).await;
    assert_eq!(reason, LossReason::Vanished);
    assert_eq!(guards.iter().filter(|guard| guard.is_held()).count(), 4_999);
    assert_eq!(server.keys("lock:{*").len(), 5_000);
    assert_eq!(server.query::<String>(&["GET", "lock:{24}34"]), "precious");
    assert_eq!(server.query::<i64>(&["PTTL", "lock:{24}34"]), -1);
}

#[tokio::test]
async fn tokens_rise_when_an_endpoint_begins_to_enforce_slots() {
    let server = RedisServer::start();
    let endpoint = Proxy::start(&server);
    let client = connect(patient_client().url(endpoint.url())).await;
    let earlier = client.lock_all(0..20).acquire().await.unwrap();
    let token = earlier.token();
    endpoint.enforce_slots();
    assert_granted(client.lock_all(20..40)).await;
    earlier.release().await.unwrap();
    assert!(client.lock_all(0..20).acquire().await.unwrap().token() > token);
}
