use lock_core::{LockError, distributed_lock};

#[distributed_lock(key = "stock:{id}")]
async fn one(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "stock:#id")]
async fn two(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "stock:{}")]
async fn three(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

fn main() {}
