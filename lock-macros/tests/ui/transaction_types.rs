use lock_core::transaction::Database;
use lock_core::{LockError, transactional_locked};

#[transactional_locked(key = "a", db = url)]
async fn no_pool(url: String) -> Result<(), LockError> {
    Ok(())
}

type Count = u32;

#[transactional_locked(key = "a", db = pool)]
async fn no_result(pool: &impl Database) -> Count {
    1
}

fn main() {}
