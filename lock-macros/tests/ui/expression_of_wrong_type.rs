use lock_core::{LockError, distributed_lock};

#[distributed_lock(key = "a", fallback = false)]
async fn fallback() -> Result<u32, LockError> {
    Ok(1)
}

#[distributed_lock(key = "a:<order.sku>")]
async fn field(order: (u8, u8)) -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "a")]
async fn body() -> Result<u32, LockError> {
    true
}

fn main() {}
