use lock_core::{LockError, distributed_lock};

#[distributed_lock(key = "a:<id>", wait = "3")]
async fn one(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", lease = 30)]
async fn two(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", wait = 3s)]
async fn three(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", wait = "never")]
async fn four(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

fn main() {}
