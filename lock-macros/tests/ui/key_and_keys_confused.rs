use lock_core::{LockError, distributed_lock};

#[distributed_lock(key = ["a:<id>", "b"])]
async fn one(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(keys = "a:<id>")]
async fn two(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", keys = ["b"])]
async fn three(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

fn main() {}
