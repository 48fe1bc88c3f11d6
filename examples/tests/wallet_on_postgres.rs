//! Runs the `wallet` example with `DATABASE_URL` and `REDIS_URL` set to servers of its own.

#[path = "../examples/wallet.rs"]
mod wallet;

use std::env;
use std::process::Command;

use lock_harness::{DatabaseServer, Process, RedisServer};

/// Set in the process that is to be the example.
const BE_THE_EXAMPLE: &str = "BE_THE_EXAMPLE";

#[tokio::main]
async fn stored_balance(url: &str) -> anyhow::Result<i64> {
    let pool = sqlx::PgPool::connect(url).await?;
    let query = sqlx::query_scalar("SELECT cents FROM example_wallets");
    Ok(query.fetch_one(&pool).await?)
}

fn main() -> anyhow::Result<()> {
    if env::var_os(BE_THE_EXAMPLE).is_some() {
        return wallet::main();
    }
    let (redis, postgres) = (RedisServer::start(), DatabaseServer::postgres());
    let mut command = Command::new(env::current_exe()?);
    command
        .env(BE_THE_EXAMPLE, "")
        .env("REDIS_URL", redis.url());
    let mut example = Process::spawn(command.env("DATABASE_URL", postgres.url()));
    let report = example.line();
    assert!(example.wait().success());
    assert_eq!(stored_balance(&postgres.url())?, 10);
    println!("wallet on PostgreSQL: {report}");
    Ok(())
}
