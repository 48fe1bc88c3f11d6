use std::collections::BTreeSet;

use crate::support::*;

/// Those of the names that are locked now.
async fn held(locks: &Locks, names: &[&'static str]) -> Result<Vec<&'static str>> {
    let mut held = Vec::new();
    for name in names {
        if locks.holds(name).await {
            held.push(*name);
        }
    }
    Ok(held)
}

#[distributed_lock(keys = ["account:<from>", "account:<to>"], wait = "0s")]
async fn transfer(locks: &Locks, from: u8, to: u8) -> Result<Vec<&'static str>> {
    held(locks, &["account:1", "account:2", "account:3"]).await
}

#[tokio::test]
async fn order_and_duplicates_do_not_matter() {
    let locks = Locks::new().await;
    assert_eq!(
        transfer(&locks, 3, 1).await.unwrap(),
        ["account:1", "account:3"]
    );
    assert_eq!(transfer(&locks, 2, 2).await.unwrap(), ["account:2"]);
}

#[tokio::test]
async fn one_busy_name_leaves_none_taken() {
    let locks = Locks::new().await;
    let _held = locks.occupy("account:2").await;
    assert_eq!(busy_name(transfer(&locks, 1, 2).await), "account:2");
    assert!(transfer(&locks, 1, 3).await.is_ok());
}

struct Order {
    items: Vec<Item>,
}

struct Item {
    site: char,
    sku: u32,
}

#[distributed_lock(key = "<shop>:<order.items[].site>:<order.items[].sku>")]
async fn checkout(locks: &Locks, shop: &str, order: Order) -> Result<Vec<&'static str>> {
    held(locks, &["s:a:1", "s:a:2", "s:b:1", "s:b:2"]).await
}

#[tokio::test]
async fn a_collection_gives_one_name_for_each_element() {
    let items = vec![Item { site: 'a', sku: 1 }, Item { site: 'b', sku: 2 }];
    let seen = checkout(&Locks::new().await, "s", Order { items }).await;
    assert_eq!(seen.unwrap(), ["s:a:1", "s:b:2"]);
}

#[tokio::test]
async fn an_empty_collection_does_not_run_unlocked() {
    let result = checkout(&Locks::new().await, "s", Order { items: vec![] }).await;
    assert!(matches!(result, Err(LockError::InvalidRequest { .. })));
}

#[tokio::test]
async fn an_endless_iterable_is_refused() {
    #[distributed_lock(keys = 0_u64..)]
    async fn call() -> Result {
        Ok(())
    }
    let _locks = Locks::new().await;
    assert!(matches!(
        call().await,
        Err(LockError::InvalidRequest { .. })
    ));
}

#[tokio::test]
async fn a_list_mixes_templates_collections_and_expressions() {
    #[distributed_lock(keys = ["cart", "sku:<skus[]>", format!("user:{}", user + 1)])]
    async fn call(locks: &Locks, user: u8, skus: &BTreeSet<u8>) -> Result<Vec<&'static str>> {
        held(locks, &["cart", "sku:1", "sku:2", "sku:3", "user:5"]).await
    }
    let seen = call(&Locks::new().await, 4, &[1, 3].into()).await;
    assert_eq!(seen.unwrap(), ["cart", "sku:1", "sku:3", "user:5"]);
}

#[tokio::test]
async fn an_iterable_is_accepted_and_an_argument_stays_usable() {
    #[distributed_lock(keys = names)]
    async fn listed(locks: &Locks, names: Vec<&'static str>) -> Result<Vec<&'static str>> {
        held(locks, &names).await
    }
    #[distributed_lock(keys = (1..last).map(|seat| format!("seat:{seat}")))]
    async fn ranged(locks: &Locks, last: u8) -> Result<Vec<&'static str>> {
        held(locks, &["seat:1", "seat:2", "seat:3"]).await
    }
    let locks = Locks::new().await;
    assert_eq!(listed(&locks, vec!["a", "b"]).await.unwrap(), ["a", "b"]);
    assert_eq!(ranged(&locks, 3).await.unwrap(), ["seat:1", "seat:2"]);
}
