//! The transaction that every contender puts its lock around.

use std::sync::OnceLock;

use anyhow::Result;
use sqlx::postgres::PgPoolOptions;
use sqlx::{PgPool, PgTransaction};

use super::Task;
use crate::protocol::{Job, Sample, now};

const ROWS: &str = "SELECT pg_advisory_xact_lock(0);
    CREATE TABLE IF NOT EXISTS counters (id int8 PRIMARY KEY, count int8);
    INSERT INTO counters SELECT generate_series(0, 9999), 0 WHERE NOT EXISTS (SELECT FROM counters)";

/// Set if the load has transactions.
pub static POOL: OnceLock<PgPool> = OnceLock::new();

pub async fn connect(job: &Job) -> Result<()> {
    let pool = PgPoolOptions::new().min_connections(4).max_connections(4);
    let pool = pool.connect(&job.store.database).await?;
    sqlx::raw_sql(ROWS).execute(&pool).await?;
    POOL.get_or_init(|| pool);
    Ok(())
}

pub async fn increment(task: &Task, tx: &mut PgTransaction<'_>) -> Result<Sample> {
    let (entered, id) = (now(), i64::from(task.key));
    let read = sqlx::query_scalar("SELECT count FROM counters WHERE id = $1").bind(id);
    let count: i64 = read.fetch_one(&mut **tx).await?;
    let write = sqlx::query("UPDATE counters SET count = $2 WHERE id = $1");
    write.bind(id).bind(count + 1).execute(&mut **tx).await?;
    Ok(Sample {
        entered,
        ..task.work().await
    })
}

/// What a peer does under its lock.
pub async fn body(task: &Task) -> Result<Sample> {
    let Some(pool) = POOL.get() else {
        return Ok(task.work().await);
    };
    // Boxed, so that the other workloads' futures stay small.
    Box::pin(async {
        let mut tx = pool.begin().await?;
        let sample = increment(task, &mut tx).await?;
        tx.commit().await?;
        Ok(sample)
    })
    .await
}
