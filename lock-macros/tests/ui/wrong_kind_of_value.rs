use lock_core::{LockError, distributed_lock};

#[distributed_lock(key = "a:<id>", mode = "shared")]
async fn one(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", on_lost = finish)]
async fn two(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", fair = "yes")]
async fn three(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", permits = "8")]
async fn four(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", hold = "hold")]
async fn five(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", hold = _lock)]
async fn six(id: u64, _lock: u8) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", fallback = "cached")]
async fn seven(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[distributed_lock(key = "a:<id>", fallback = || Ok(()))]
async fn eight(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

fn main() {}
