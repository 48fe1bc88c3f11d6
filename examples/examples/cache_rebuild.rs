//! A cache entry expires under load. One caller reads the database; the others wait for it, and
//! take the stale value if that takes too long.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use lock_core::{LockClient, distributed_lock};

struct Prices {
    fresh: Mutex<Option<u32>>,
    stale: u32,
    patience: Duration,
    database_reads: AtomicU32,
}

impl Prices {
    async fn get(&self, sku: u64) -> Result<u32> {
        match self.cached() {
            Some(price) => Ok(price),
            None => self.rebuild(sku).await,
        }
    }

    #[distributed_lock(key = "price:<sku>", wait = self.patience, fallback = Ok(self.stale))]
    async fn rebuild(&self, sku: u64) -> Result<u32> {
        // Check again: the previous holder has probably done the work.
        if let Some(price) = self.cached() {
            return Ok(price);
        }
        let price = self.read_database().await;
        *self.fresh.lock().unwrap() = Some(price);
        Ok(price)
    }

    fn cached(&self) -> Option<u32> {
        *self.fresh.lock().unwrap()
    }

    async fn read_database(&self) -> u32 {
        self.database_reads.fetch_add(1, SeqCst);
        tokio::time::sleep(Duration::from_millis(200)).await;
        120
    }
}

/// Sends 100 callers at an expired entry, and counts those who got the stale price.
async fn stampede(patience: Duration) -> Result<usize> {
    let prices = Prices {
        fresh: Mutex::new(None),
        stale: 99,
        patience,
        database_reads: AtomicU32::new(0),
    };
    let answers = try_join_all((0..100).map(|_| prices.get(42))).await?;
    let stale = answers
        .iter()
        .filter(|price| **price == prices.stale)
        .count();
    let reads = prices.database_reads.into_inner();
    println!("100 callers who wait {patience:?}: {reads} database read, {stale} stale answers");
    ensure!(reads == 1, "the database was read {reads} times");
    Ok(stale)
}

#[tokio::main]
async fn main() -> Result<()> {
    lock_core::install(LockClient::connect("memory://").await?)?;
    ensure!(
        stampede(Duration::from_secs(30)).await? == 0,
        "a patient caller got a stale price"
    );
    ensure!(
        stampede(Duration::ZERO).await? == 99,
        "a caller in a hurry had to wait"
    );
    Ok(())
}
