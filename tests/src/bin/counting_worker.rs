//! Adds one to a counter again and again until its input closes, and reports each step as a line.

use std::time::Duration;

use clap::Parser;
use lock_core::transaction::Transaction;
use lock_core::{LockClient, LockError, distributed_lock, transactional_locked};
use lock_tests::database::{Counter, Driver};

#[derive(Parser)]
struct Options {
    database_url: String,
    redis_url: String,
    table: String,
    watchdog_ms: u64,
    #[arg(long)]
    sea_orm: bool,
    /// Makes the transaction by hand inside a plain lock, so that it has no guard.
    #[arg(long)]
    by_hand: bool,
}

async fn read_pause_write(counter: &Counter, tx: &mut impl Transaction) -> anyhow::Result<i64> {
    let count = counter.read(tx).await? + 1;
    println!("read");
    tokio::time::sleep(Duration::from_millis(20)).await;
    counter.write(tx, count).await?;
    println!("wrote");
    Ok(count)
}

// One attempt each time, so that the next caller enters as soon as Redis has forgotten the lock.
#[transactional_locked(key = "<counter.0>", wait = "0s", db = db)]
async fn guarded(db: &impl Driver, counter: &Counter) -> anyhow::Result<i64> {
    read_pause_write(counter, tx).await
}

#[distributed_lock(key = "<counter.0>", wait = "0s")]
async fn by_hand<D: Driver>(db: &D, counter: &Counter) -> anyhow::Result<i64> {
    let mut tx = db.begin("BEGIN".into()).await?;
    let count = read_pause_write(counter, &mut tx).await?;
    D::commit(tx).await?;
    println!("committed {count}");
    Ok(count)
}

async fn work<D: Driver>(options: Options) -> anyhow::Result<()> {
    let (db, counter) = (
        D::open(&options.database_url, 2).await,
        Counter(options.table),
    );
    let input = std::thread::spawn(|| std::io::stdin().lines().count());
    while !input.is_finished() {
        let outcome = match options.by_hand {
            true => by_hand(&db, &counter).await,
            false => guarded(&db, &counter).await,
        };
        match outcome.map_err(anyhow::Error::downcast) {
            Ok(count) => println!("ok {count}"),
            Err(Ok(LockError::Lost { .. })) => println!("lost"),
            Err(Ok(LockError::Busy { .. } | LockError::Unavailable { .. })) => {}
            Err(other) => return Err(other?.into()),
        }
        tokio::time::sleep(Duration::from_millis(fastrand::u64(2..10))).await;
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let client = LockClient::builder()
        .url(&options.redis_url)
        .watchdog_timeout(Duration::from_millis(options.watchdog_ms))
        .response_timeout(Duration::from_secs(5));
    lock_core::install(client.connect().await?)?;
    match options.database_url.split(':').next() {
        _ if options.sea_orm => work::<sea_orm::DatabaseConnection>(options).await,
        Some("mysql") => work::<sqlx::MySqlPool>(options).await,
        Some("sqlite") => work::<sqlx::SqlitePool>(options).await,
        _ => work::<sqlx::PgPool>(options).await,
    }
}
