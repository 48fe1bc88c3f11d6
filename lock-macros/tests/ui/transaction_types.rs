use lock_core::transaction::{Database, Transaction};
use lock_core::{LockError, transactional_locked};

#[transactional_locked(key = "a", db = url)]
async fn no_pool(url: String) -> Result<(), LockError> {
    Ok(())
}

#[transactional_locked(key = "a", db = tx)]
async fn shared_transaction(tx: &impl Transaction) -> Result<(), LockError> {
    Ok(())
}

type Count = u32;

#[transactional_locked(key = "a", db = pool)]
async fn no_result(pool: &impl Database) -> Count {
    1
}

fn main() {}
