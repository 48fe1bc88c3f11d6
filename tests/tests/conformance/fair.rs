//! A fair lock admits in order of arrival.

use lock_tests::{assert_enters, assert_taken};

use crate::case::Case;

matrix!([fair]: waiters_enter_in_order_of_arrival, a_holder_that_comes_back_goes_to_the_end, the_order_survives_a_departure);

async fn waiters_enter_in_order_of_arrival(case: &Case) {
    let mut holder = case.lock(&case.a).acquire().await.unwrap();
    let mut waiters = Vec::new();
    for client in [
        &case.b, &case.a, &case.b, &case.b, &case.c, &case.a, &case.c, &case.b,
    ] {
        waiters.push(case.queue(case.lock(client)).await);
    }
    // One that entered out of turn would keep the lock, and the one awaited here would time out.
    for waiter in waiters {
        holder.release().await.unwrap();
        holder = waiter.await.unwrap().unwrap();
    }
}

async fn a_holder_that_comes_back_goes_to_the_end(case: &Case) {
    let holder = case.lock(&case.a).acquire().await.unwrap();
    let waiter = case.queue(case.lock(&case.b)).await;
    drop(holder);
    assert_taken(case.lock(&case.a)).await;
    assert_enters(waiter).await;
}

async fn the_order_survives_a_departure(case: &Case) {
    let holder = case.lock(&case.a).acquire().await.unwrap();
    let leaving = case.queue(case.lock(&case.b)).await;
    let second = case.queue(case.lock(&case.c)).await;
    let third = case.queue(case.lock(&case.b)).await;
    leaving.abort();
    assert!(leaving.await.is_err());
    holder.release().await.unwrap();
    assert_enters(second).await;
    assert_enters(third).await;
}
