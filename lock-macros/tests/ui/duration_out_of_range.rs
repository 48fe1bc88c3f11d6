use lock_core::{LockError, distributed_lock};

#[distributed_lock(key = "a:<id>", lease = "50ms")]
async fn one(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", lease = "31d")]
async fn two(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", hold_at_least = "31d")]
async fn three(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", wait = "-1s")]
async fn four(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", retries = 1, backoff = "3s..1s")]
async fn five(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", retries = 1, backoff = "3s")]
async fn six(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

fn main() {}
