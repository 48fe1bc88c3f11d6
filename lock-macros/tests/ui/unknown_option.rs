use lock_core::{LockError, distributed_lock};

#[distributed_lock(key = "a:<id>", wiat = "3s")]
async fn one(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", leaseTime = "3s")]
async fn two(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", timeout = "3s")]
async fn three(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", colour = "red")]
async fn four(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", rate = "1/s")]
async fn five(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

fn main() {}
