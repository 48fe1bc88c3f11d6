use lock_core::{LockError, distributed_lock};

#[distributed_lock(key = "stock:<sku>")]
async fn one(id: u64, _quantity: u32) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "库存:<self.id>")]
async fn two(id: u64, _quantity: u32) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "stock:<id + 1>")]
async fn three(id: u64, _quantity: u32) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

fn main() {}
