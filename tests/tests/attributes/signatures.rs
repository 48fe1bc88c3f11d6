//! Receivers, `Self`, generics and lifetimes are as the user wrote them.

use std::fmt::Display;
use std::sync::Arc;

use crate::support::*;

struct Shelf<T> {
    id: u8,
    items: Vec<T>,
}

impl<T: Display> Shelf<T> {
    const CAPACITY: usize = 4;

    #[distributed_lock(key = "shelf:<id>", wait = "0s")]
    async fn new<const N: usize>(id: u8, items: [T; N]) -> Result<Self> {
        let items = items.into_iter().take(Self::CAPACITY).collect();
        Ok(Self { id, items })
    }

    #[distributed_lock(key = "shelf:<self.id>", wait = "0s")]
    async fn first(&mut self) -> Result<&mut T> {
        Ok(&mut self.items[0])
    }

    #[distributed_lock(key = "shelf:<self.id>:<item>")]
    async fn with<U>(mut self, item: U) -> Result<Self>
    where
        U: Into<T> + Display,
    {
        self.items.push(item.into());
        Ok(self)
    }

    #[distributed_lock(key = "shelf:<self.id>:<label>")]
    async fn describe(self: Arc<Self>, label: impl Display) -> Result<String> {
        #![allow(clippy::needless_return)]
        return Ok(format!("{label} {} {}", self.items[0], self.items[1]));
    }
}

#[tokio::test]
async fn every_kind_of_receiver_works() {
    let locks = Locks::new().await;
    let mut shelf = Shelf::new(1, [10u32])
        .await
        .unwrap()
        .with(20u8)
        .await
        .unwrap();
    *shelf.first().await.unwrap() += 1;
    let _held = locks.occupy("shelf:1").await;
    assert_eq!(busy_name(shelf.first().await), "shelf:1");
    assert_eq!(Arc::new(shelf).describe('x').await.unwrap(), "x 11 20");
}

#[tokio::test]
async fn the_error_type_may_be_generic() {
    #[distributed_lock(key = "a")]
    async fn call<E: From<LockError>>() -> Result<(), E> {
        Ok(())
    }
    assert!(matches!(call().await, Err(LockError::NoClient { .. })));
}

#[tokio::test]
async fn a_function_may_call_itself() {
    #[distributed_lock(key = "tree", hold = hold)]
    async fn descend(levels: u32) -> Result<u32> {
        match levels {
            0 => Ok(hold.depth()),
            _ => Box::pin(descend(levels - 1)).await,
        }
    }
    let _locks = Locks::new().await;
    assert_eq!(descend(3).await.unwrap(), 4);
}
