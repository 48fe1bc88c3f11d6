//! A shop that never oversells and never debits twice, however many instances run. See README.md.

mod catalog;
mod checkout;
mod error;
mod report;
mod wallet;

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::routing::{get, post};
use clap::Parser;
use lock_core::{LockClient, distributed_lock};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use sqlx::AnyPool;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

#[derive(Parser)]
struct Options {
    #[arg(long, default_value = "127.0.0.1:3000")]
    listen: SocketAddr,
    #[arg(long, env, hide_env_values = true, default_value = "memory://")]
    redis_url: String,
    /// PostgreSQL or SQLite; by default, SQLite in a temporary directory
    #[arg(long, env, hide_env_values = true)]
    database_url: Option<String>,
    /// How long a crashed instance keeps its locks
    #[arg(long, default_value = "30s", value_parser = humantime::parse_duration)]
    watchdog_timeout: Duration,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::WARN)
        .with_writer(std::io::stderr)
        .init();
    let metrics = install_metrics()?;

    let locks = LockClient::builder()
        .url(&options.redis_url)
        .watchdog_timeout(options.watchdog_timeout)
        .connect()
        .await?;
    lock_core::install(locks.clone())?;

    let scratch = tempfile::tempdir()?;
    let sqlite = format!("sqlite://{}/shop.db?mode=rwc", scratch.path().display());
    sqlx::any::install_default_drivers();
    let db = AnyPool::connect(&options.database_url.unwrap_or(sqlite)).await;
    let db = db.context("cannot connect to the database")?;
    create_tables(&db).await?;
    let reports = tokio::spawn(report::hourly(db.clone()));

    let app = Router::new()
        .route("/checkout", post(checkout::checkout))
        .route("/payments", post(wallet::payment_callback))
        .route("/products/{sku}", get(catalog::product_page))
        .route("/metrics", get(async move || metrics.render()))
        .with_state(db.clone());
    let stopped = stop_signal()?;
    let listener = TcpListener::bind(options.listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {}", options.listen))?;
    println!("listening on http://{}", listener.local_addr()?);
    axum::serve(listener, app)
        .with_graceful_shutdown(stopped)
        .await?;

    // Requests have ended. The locks go before the pool, which a holder may still need.
    locks.shutdown().await;
    reports.abort();
    db.close().await;
    Ok(())
}

/// Instances that start together would otherwise race to create the same table.
#[distributed_lock(key = "schema", wait = "1m")]
async fn create_tables(db: &AnyPool) -> anyhow::Result<()> {
    sqlx::raw_sql(include_str!("schema.sql"))
        .execute(db)
        .await?;
    Ok(())
}

fn install_metrics() -> anyhow::Result<PrometheusHandle> {
    let builder = PrometheusBuilder::new().set_buckets(lock_core::HISTOGRAM_BUCKETS)?;
    let metrics = builder.install_recorder()?;
    let handle = metrics.clone();
    // The recorder keeps every sample until it is scraped or tidied.
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            handle.run_upkeep();
        }
    });
    Ok(metrics)
}

fn stop_signal() -> anyhow::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
