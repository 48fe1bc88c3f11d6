use lock_core::{LockError, distributed_lock};

#[distributed_lock(key = "seat:<id><id>")]
async fn one(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

fn main() {}
