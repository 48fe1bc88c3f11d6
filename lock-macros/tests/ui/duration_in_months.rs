use lock_core::{LockError, distributed_lock};

#[distributed_lock(key = "a:<id>", lease = "5M")]
async fn one(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", hold_at_least = "1 month")]
async fn two(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

fn main() {}
