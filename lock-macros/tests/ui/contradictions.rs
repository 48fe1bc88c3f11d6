use lock_core::{LockError, distributed_lock};

#[distributed_lock(key = "a:<id>", permits = 2, mode = "read")]
async fn one(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", permits = 2, stripes = 4)]
async fn two(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", stripe_by = id)]
async fn three(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(keys = ["a", "b"], stripes = 4)]
async fn four(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", backoff = "1s..2s")]
async fn five(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", wait = "forever", retries = 3)]
async fn six(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

fn main() {}
