use lock_core::{LockError, distributed_lock};

#[distributed_lock("a:<id>")]
async fn one(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(wait = "1s")]
async fn two(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", wait)]
async fn three(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>" wait = "1s")]
async fn four(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", lease("1s"))]
async fn five(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

fn main() {}
