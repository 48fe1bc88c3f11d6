use lock_core::{LockError, distributed_lock};

#[distributed_lock(key = "a:<id>", wait = "1s", wait = "2s")]
async fn one(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

fn main() {}
