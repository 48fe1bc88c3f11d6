use lock_core::{LockError, distributed_lock};

#[distributed_lock(key = "<_from[]>:<_to[]>")]
async fn one(id: u64, _from: &[u8], _to: &[u8]) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

fn main() {}
