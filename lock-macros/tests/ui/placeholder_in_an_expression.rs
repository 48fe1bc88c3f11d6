use lock_core::{LockError, distributed_lock};

#[distributed_lock(keys = vec!["a:<id>"])]
async fn one(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>".to_string())]
async fn two(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

fn main() {}
