//! A striped lock is one of several sub-names, or all of them.

use std::collections::BTreeSet;

use lock_core::{LockClient, LockRequest};
use lock_tests::{assert_free, assert_taken};

use crate::case::Case;
use crate::kinds::NAME;

matrix!([stripes]: values_spread_over_stripes_that_are_independent, without_a_value_every_stripe_is_taken);

fn striped(client: &LockClient) -> LockRequest {
    client.lock(NAME).stripes(4)
}

async fn values_spread_over_stripes_that_are_independent(case: &Case) {
    let mut used = BTreeSet::new();
    for value in 0..32 {
        let guard = striped(&case.a).stripe_by(value).acquire().await.unwrap();
        let stripe = guard.stripe().unwrap();
        assert_taken(striped(&case.b).stripe_by(value.to_string())).await;
        assert_taken(case.b.lock(format!("{NAME}#{stripe}"))).await;
        assert_free(case.b.lock(format!("{NAME}#{}", (stripe + 1) % 4))).await;
        guard.release().await.unwrap();
        used.insert(stripe);
    }
    assert_eq!(used, BTreeSet::from([0, 1, 2, 3]));
}

async fn without_a_value_every_stripe_is_taken(case: &Case) {
    let one = case.lock(&case.b).acquire().await.unwrap();
    let restock = case.queue(striped(&case.a)).await;
    one.release().await.unwrap();
    let all = restock.await.unwrap().unwrap();
    assert_eq!(all.stripe(), None);
    for stripe in 0..4 {
        assert_taken(case.b.lock(format!("{NAME}#{stripe}"))).await;
    }
    all.scope(assert_free(case.lock(&case.a))).await;
}
