use lock_core::{LockError, distributed_lock};

#[distributed_lock(key = "")]
async fn one(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(keys = [])]
async fn two(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

fn main() {}
