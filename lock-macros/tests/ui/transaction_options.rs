use lock_core::transaction::{Database, Transaction};
use lock_core::{LockError, distributed_lock, transactional_locked};

#[transactional_locked(key = "a")]
async fn no_db() -> Result<usize, LockError> {
    Ok(tx.identity())
}

#[transactional_locked(key = "a", pool = pool)]
async fn another_word_for_db(pool: &impl Database) -> Result<usize, LockError> {
    Ok(tx.identity())
}

#[transactional_locked(key = "a", db = "pool", tx = txn)]
async fn quoted_db(pool: &impl Database) -> Result<usize, LockError> {
    Ok(txn.identity())
}

#[transactional_locked(key = "a", db = pool, isolation = "snapshot")]
async fn unknown_level(pool: &impl Database) -> Result<(), LockError> {
    Ok(())
}

#[transactional_locked(key = "a", db = pool, permits = 8)]
async fn semaphore(pool: &impl Database) -> Result<(), LockError> {
    Ok(())
}

#[transactional_locked(key = "a", db = pool, stripes = 1001)]
async fn too_many_names(pool: &impl Database) -> Result<(), LockError> {
    Ok(())
}

#[transactional_locked(key = "a", db = pool)]
async fn hides_an_argument(pool: &impl Database, tx: &mut impl Transaction) -> Result<(), LockError> {
    Ok(())
}

#[transactional_locked(key = "a", db = pool, hold = tx)]
async fn hides_the_hold(pool: &impl Database) -> Result<(), LockError> {
    Ok(())
}

#[transactional_locked(key = "a", db = pool)]
#[transactional_locked(key = "b", db = pool)]
async fn two_transactions(pool: &impl Database) -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "a", db = _pool)]
async fn wrong_attribute(_pool: &impl Database) -> Result<(), LockError> {
    Ok(())
}

fn main() {}
