use lock_core::distributed_lock;

struct AppError;

#[distributed_lock(key = "a")]
async fn no_conversion() -> Result<(), AppError> {
    Ok(())
}

#[distributed_lock(key = "a", map_err = |err| err.to_string())]
async fn wrong_conversion() -> Result<(), AppError> {
    Ok(())
}

fn main() {}
