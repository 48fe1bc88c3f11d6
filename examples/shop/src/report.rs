//! A job that every instance schedules and one runs.

use std::time::Duration;

use lock_core::transactional_locked;
use sqlx::AnyPool;

pub async fn hourly(db: AnyPool) {
    let mut minutes = tokio::time::interval(Duration::from_secs(60));
    loop {
        minutes.tick().await;
        if let Err(error) = report(&db).await {
            tracing::warn!(%error, "the report failed");
        }
    }
}

/// Whoever asks first takes the name for an hour, so the others' timers do not matter.
#[transactional_locked(key = "job:report", db = db, wait = "0s", hold_at_least = "1h", fallback = Ok(()))]
async fn report(db: &AnyPool) -> anyhow::Result<()> {
    sqlx::query("INSERT INTO reports SELECT count(*) FROM orders")
        .execute(&mut **tx)
        .await?;
    Ok(())
}
