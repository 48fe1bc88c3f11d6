use lock_core::{LockError, rate_limited};

#[rate_limited(key = "a")]
async fn one(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[rate_limited(key = "a:<id>", rate = "100")]
async fn two(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[rate_limited(key = "a:<id>", rate = 100)]
async fn three(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[rate_limited(key = "a:<id>", rate = "0/s")]
async fn four(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[rate_limited(key = "a:<id>", rate = "1/0s")]
async fn five(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[rate_limited(key = "a:<id>", rate = "1/s", lease = "1s")]
async fn six(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[rate_limited(key = "a:<id[]>", rate = "1/s")]
async fn seven(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

#[rate_limited(key = "a:<id>", rate = "1/s", fallback = |_| Ok(()), map_err = drop)]
async fn eight(id: u64) -> Result<(), LockError> {
    let _ = id;
    Ok(())
}

fn main() {}
