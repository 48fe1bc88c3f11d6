use lock_core::{LockError, distributed_lock};

#[distributed_lock(key = "a:<id>", permits = 0)]
async fn one(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", retries = -1)]
async fn two(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", max_waiters = 0)]
async fn three(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", stripes = 0)]
async fn four(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", stripes = 10_001)]
async fn five(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

fn main() {}
