//! A configuration in two parts. Readers share the lock, a writer has it alone, and so nobody
//! sees one part old and the other new.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use lock_core::{LockClient, distributed_lock};
use tokio::time::sleep;

#[derive(Default)]
struct Config {
    routes_version: AtomicU32,
    limits_version: AtomicU32,
    readers: AtomicU32,
    most_readers: AtomicU32,
}

impl Config {
    #[distributed_lock(key = "config:<tenant>", mode = "read", wait = "30s")]
    async fn load(&self, tenant: &str) -> Result<(u32, u32)> {
        let readers = self.readers.fetch_add(1, SeqCst) + 1;
        self.most_readers.fetch_max(readers, SeqCst);
        let routes = self.routes_version.load(SeqCst);
        sleep(Duration::from_millis(5)).await;
        let limits = self.limits_version.load(SeqCst);
        self.readers.fetch_sub(1, SeqCst);
        Ok((routes, limits))
    }

    #[distributed_lock(key = "config:<tenant>", mode = "write", wait = "30s")]
    async fn publish(&self, tenant: &str, version: u32) -> Result<()> {
        self.routes_version.store(version, SeqCst);
        sleep(Duration::from_millis(5)).await;
        self.limits_version.store(version, SeqCst);
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    lock_core::install(LockClient::connect("memory://").await?)?;
    let config = Config::default();

    let readers = try_join_all((0..8).map(async |_| {
        for _ in 0..10 {
            let (routes, limits) = config.load("shop").await?;
            ensure!(routes == limits, "read half of an update");
        }
        Ok(())
    }));
    let writer = async {
        for version in 1..=5 {
            config.publish("shop", version).await?;
        }
        Ok(())
    };
    tokio::try_join!(readers, writer)?;

    let most = config.most_readers.into_inner();
    println!("80 consistent reads during 5 updates, up to {most} readers at once");
    ensure!(most > 1, "the readers did not share the lock");
    Ok(())
}
