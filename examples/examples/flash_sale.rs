//! Many buyers race for a little stock: first with no lock, then with one attribute.
//!
//!     cargo run --example flash_sale
//!     REDIS_URL=redis://127.0.0.1 cargo run --example flash_sale
//!
//! With `REDIS_URL` the stock is in that Redis, and the buyers are several processes.

use std::env;
use std::process::Stdio;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use lock_core::{LockClient, distributed_lock};
use redis::AsyncCommands;
use redis::aio::MultiplexedConnection;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::Command;

const STOCK: u32 = 100;
const BUYERS: u32 = 400;
const PROCESSES: u32 = 4;

/// Read, pause, write: two buyers who read the same count both get the same item.
async fn buy(shelf: &Shelf) -> Result<bool> {
    let left = shelf.read().await?;
    if left == 0 {
        return Ok(false);
    }
    tokio::time::sleep(Duration::from_millis(1)).await;
    shelf.write(left - 1).await?;
    Ok(true)
}

#[distributed_lock(key = "stock:<shelf.sku>", wait = "30s")]
async fn buy_locked(shelf: &Shelf) -> Result<bool> {
    buy(shelf).await
}

#[tokio::main]
pub async fn main() -> Result<()> {
    let url = env::var("REDIS_URL").ok().filter(|url| !url.is_empty());
    lock_core::install(LockClient::connect(url.as_deref().unwrap_or("memory://")).await?)?;
    if let Ok(sku) = env::var("FLASH_SALE_SKU") {
        return buyer_process(Shelf::open(sku, url).await?).await;
    }

    let shelf = Shelf::open(format!("flash-sale-{}", std::process::id()), url).await?;
    match shelf.redis {
        Some(_) => println!("{BUYERS} buyers in {PROCESSES} processes, {STOCK} in stock"),
        None => println!("{BUYERS} buyers, {STOCK} in stock"),
    }
    println!(
        "with no lock:             {} sold",
        sale(&shelf, false).await?
    );
    let sold = sale(&shelf, true).await?;
    println!("with #[distributed_lock]: {sold} sold");
    ensure!(sold == STOCK, "the locked sale sold {sold} of {STOCK}");
    Ok(())
}

/// Fills the shelf, lets everyone in, and counts what was sold.
async fn sale(shelf: &Shelf, locked: bool) -> Result<u32> {
    shelf.write(STOCK).await?;
    match shelf.redis {
        Some(_) => crowd_of_processes(shelf, locked).await,
        None => crowd(shelf, BUYERS, locked).await,
    }
}

async fn crowd(shelf: &Shelf, buyers: u32, locked: bool) -> Result<u32> {
    let purchases = (0..buyers).map(async |_| match locked {
        true => buy_locked(shelf).await,
        false => buy(shelf).await,
    });
    Ok(try_join_all(purchases)
        .await?
        .into_iter()
        .map(u32::from)
        .sum())
}

async fn crowd_of_processes(shelf: &Shelf, locked: bool) -> Result<u32> {
    let mut processes = Vec::new();
    for _ in 0..PROCESSES {
        let mut process = Command::new(env::current_exe()?)
            .env("FLASH_SALE_SKU", &shelf.sku)
            .args(locked.then_some("locked"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let mut lines = BufReader::new(process.stdout.take().context("no pipe")?).lines();
        lines.next_line().await?.context("a buyer did not start")?;
        processes.push((process, lines));
    }
    // Closing their input starts them all at once.
    processes
        .iter_mut()
        .for_each(|(process, _)| process.stdin = None);
    let mut sold = 0;
    for (mut process, mut lines) in processes {
        sold += (lines.next_line().await?.context("a buyer failed")?).parse::<u32>()?;
        process.wait().await?;
    }
    Ok(sold)
}

async fn buyer_process(shelf: Shelf) -> Result<()> {
    println!("ready");
    tokio::io::stdin().read_to_end(&mut Vec::new()).await?;
    let locked = env::args().any(|argument| argument == "locked");
    println!("{}", crowd(&shelf, BUYERS / PROCESSES, locked).await?);
    Ok(())
}

/// The count of one product: in Redis if there is one, else in memory.
struct Shelf {
    sku: String,
    redis: Option<MultiplexedConnection>,
    memory: AtomicU32,
}

impl Shelf {
    async fn open(sku: String, url: Option<String>) -> Result<Self> {
        let patient = redis::AsyncConnectionConfig::new().set_response_timeout(None);
        let redis = match url.map(redis::Client::open).transpose()? {
            Some(client) => Some(
                client
                    .get_multiplexed_async_connection_with_config(&patient)
                    .await?,
            ),
            None => None,
        };
        let memory = AtomicU32::new(0);
        Ok(Self { sku, redis, memory })
    }

    async fn read(&self) -> Result<u32> {
        match self.redis.clone() {
            Some(mut redis) => Ok(redis.get(&self.sku).await?),
            None => Ok(self.memory.load(SeqCst)),
        }
    }

    async fn write(&self, left: u32) -> Result<()> {
        match self.redis.clone() {
            // The key expires, so the example leaves no stock behind.
            Some(mut redis) => redis.set_ex(&self.sku, left, 60).await?,
            None => self.memory.store(left, SeqCst),
        }
        Ok(())
    }
}
