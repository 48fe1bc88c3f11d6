use lock_core::{LockError, distributed_lock};

struct Shop;

impl Shop {
    #[distributed_lock(key = "a", hold = hold, lease = "1ms")]
    #[distributed_lock(key = "b")]
    async fn token(&self) -> Result<u64, LockError> {
        Ok(hold.token())
    }
}

fn main() {
    drop(Shop.token());
}
