//! Concurrent debits that never overdraw, although each reads the balance before it writes.
//!
//! `cargo run --example wallet --features databases` needs no server. Set `DATABASE_URL` to use
//! PostgreSQL, and `REDIS_URL` to use Redis.

use anyhow::{Context, ensure};
use futures_util::future::try_join_all;
use lock_core::{LockClient, transactional_locked};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{PgPool, SqlitePool};

const OPENING_CENTS: i64 = 1000;
const DEBIT_CENTS: i64 = 30;
const DEBITS: i64 = 50;

const CREATE: &str =
    "CREATE TABLE IF NOT EXISTS example_wallets (id BIGINT PRIMARY KEY, cents BIGINT)";
const OPEN: &str =
    "INSERT INTO example_wallets VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET cents = $2";
const READ: &str = "SELECT cents FROM example_wallets WHERE id = $1";
const WRITE: &str = "UPDATE example_wallets SET cents = $2 WHERE id = $1";

/// The same code for either kind of pool.
macro_rules! wallet {
    ($module:ident, $pool:ty) => {
        mod $module {
            use super::*;

            /// Returns whether the wallet covered the debit.
            #[transactional_locked(key = "wallet:<id>", db = pool, wait = "30s")]
            async fn debit(pool: &$pool, id: i64, cents: i64) -> anyhow::Result<bool> {
                let balance: i64 = sqlx::query_scalar(READ)
                    .bind(id)
                    .fetch_one(&mut **tx)
                    .await?;
                if balance < cents {
                    return Ok(false);
                }
                sqlx::query(WRITE)
                    .bind(id)
                    .bind(balance - cents)
                    .execute(&mut **tx)
                    .await?;
                Ok(true)
            }

            /// Returns how many debits went through, and the balance.
            pub async fn spend(pool: $pool) -> anyhow::Result<(i64, i64)> {
                let id = 1_i64;
                sqlx::query(CREATE).execute(&pool).await?;
                sqlx::query(OPEN)
                    .bind(id)
                    .bind(OPENING_CENTS)
                    .execute(&pool)
                    .await?;
                let debits =
                    try_join_all((0..DEBITS).map(|_| debit(&pool, id, DEBIT_CENTS))).await?;
                let balance = sqlx::query_scalar(READ).bind(id).fetch_one(&pool).await?;
                pool.close().await;
                Ok((debits.into_iter().map(i64::from).sum(), balance))
            }
        }
    };
}

wallet!(postgres, PgPool);
wallet!(sqlite, SqlitePool);

fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|url| !url.is_empty())
}

#[tokio::main]
pub async fn main() -> anyhow::Result<()> {
    let redis = setting("REDIS_URL").unwrap_or_else(|| "memory://".into());
    lock_core::install(LockClient::connect(&redis).await?)?;

    let (paid, balance) = match setting("DATABASE_URL") {
        Some(url) => {
            let pool = PgPool::connect(&url).await;
            postgres::spend(pool.context("DATABASE_URL must lead to a PostgreSQL server")?).await?
        }
        None => {
            let directory = tempfile::tempdir()?;
            let file = SqliteConnectOptions::new().filename(directory.path().join("wallet.db"));
            sqlite::spend(SqlitePool::connect_with(file.create_if_missing(true)).await?).await?
        }
    };

    println!(
        "{DEBITS} debits of {DEBIT_CENTS} at once on {OPENING_CENTS}: {paid} paid, {balance} left"
    );
    ensure!(
        paid == OPENING_CENTS / DEBIT_CENTS,
        "the wrong number of debits was paid"
    );
    ensure!(balance == OPENING_CENTS % DEBIT_CENTS, "an update was lost");
    Ok(())
}
