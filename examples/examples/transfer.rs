//! Opposite transfers at once. Each locks both accounts, so none deadlocks and no cent is lost.

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use lock_core::{LockClient, distributed_lock};

struct Bank {
    balances: [AtomicI64; 2],
}

impl Bank {
    #[distributed_lock(keys = ["account:<from>", "account:<to>"], wait = "30s")]
    async fn transfer(&self, from: usize, to: usize, cents: i64) -> Result<()> {
        ensure!(
            self.balances[from].load(SeqCst) >= cents,
            "not enough money"
        );
        self.add(from, -cents).await;
        self.add(to, cents).await;
        Ok(())
    }

    /// Reads and then writes, as a client of a database would.
    async fn add(&self, account: usize, cents: i64) {
        let balance = self.balances[account].load(SeqCst);
        tokio::task::yield_now().await;
        self.balances[account].store(balance + cents, SeqCst);
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    lock_core::install(LockClient::connect("memory://").await?)?;
    let balances = [1000, 1000].map(AtomicI64::new);
    let bank = Bank { balances };

    let transfers = (0..100).flat_map(|_| [bank.transfer(0, 1, 5), bank.transfer(1, 0, 3)]);
    try_join_all(transfers).await?;

    let balances = bank.balances.map(AtomicI64::into_inner);
    println!("after 100 transfers each way: {balances:?}");
    ensure!(balances == [800, 1200], "an update was lost");
    Ok(())
}
