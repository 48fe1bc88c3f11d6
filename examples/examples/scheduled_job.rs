//! Three replicas run the same timer, a little apart. The job is over before the second fires,
//! so a plain lock would let it run three times; `hold_at_least` keeps it to once.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use anyhow::{Result, ensure};
use lock_core::{LockClient, distributed_lock};

static REPORTS_SENT: AtomicU32 = AtomicU32::new(0);

#[distributed_lock(key = "job:daily-report", wait = "0s", hold_at_least = "5m", fallback = Ok(()))]
async fn daily_report(replica: u64) -> Result<()> {
    println!("replica {replica} sends the report");
    REPORTS_SENT.fetch_add(1, SeqCst);
    Ok(())
}

async fn timer(replica: u64) -> Result<()> {
    tokio::time::sleep(Duration::from_millis(50 * replica)).await;
    println!("replica {replica}'s timer fires");
    daily_report(replica).await
}

#[tokio::main]
async fn main() -> Result<()> {
    lock_core::install(LockClient::connect("memory://").await?)?;
    tokio::try_join!(timer(1), timer(2), timer(3))?;
    let sent = REPORTS_SENT.load(SeqCst);
    ensure!(sent == 1, "the report was sent {sent} times");
    Ok(())
}
