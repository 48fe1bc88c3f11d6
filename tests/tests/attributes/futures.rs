//! The future stays `Send`, and holds the body once.

use std::cell::Cell;
use std::rc::Rc;

use lock_core::rate_limited;

use crate::support::*;

/// `Send` but not `Sync`: a borrow of it cannot be held over an await.
struct Unshared(Cell<u32>);

impl Unshared {
    fn label(&self) -> Rc<str> {
        self.0.get().to_string().into()
    }
}

async fn look_up() -> std::time::Duration {
    std::time::Duration::ZERO
}

#[tokio::test]
async fn temporaries_of_the_key_do_not_cross_an_await() {
    #[rate_limited(key = "<value.label()>", rate = "9/s", wait = look_up().await)]
    #[distributed_lock(keys = ["a:<value.label()>", value.label()], wait = look_up().await)]
    #[distributed_lock(key = "b", stripes = 2, stripe_by = value.label())]
    async fn call(value: Unshared) -> Result<u32> {
        tokio::task::yield_now().await;
        Ok(value.0.get())
    }
    let _locks = Locks::new().await;
    let task = tokio::spawn(call(Unshared(Cell::new(4))));
    assert_eq!(task.await.unwrap().unwrap(), 4);
}

#[tokio::test]
async fn a_body_need_not_be_send() {
    #[distributed_lock(key = "a:<value>")]
    async fn call(value: Rc<u8>) -> Result<Rc<u8>> {
        tokio::task::yield_now().await;
        Ok(value)
    }
    let _locks = Locks::new().await;
    assert_eq!(*call(Rc::new(1)).await.unwrap(), 1);
}

const BODY: usize = 32 * 1024;

async fn large() -> Result {
    let buffer = [0u8; BODY];
    tokio::task::yield_now().await;
    std::hint::black_box(&buffer);
    Ok(())
}

#[test]
fn no_layer_doubles_the_size() {
    #[rate_limited(key = "a", rate = "1/s")]
    #[distributed_lock(key = "a", hold = _hold, fallback = large().await)]
    #[distributed_lock(key = "b", map_err = |err| err)]
    async fn stacked() -> Result {
        large().await
    }
    let size = size_of_val(&stacked());
    assert!((BODY..BODY + 4096).contains(&size), "{size} bytes");
}
