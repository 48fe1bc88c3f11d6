//! Product pages, from a cache that all instances share.

use std::time::SystemTime;

use axum::extract::{Path, State};
use lock_core::distributed_lock;
use sqlx::{AnyPool, query, query_as};

use crate::error::Error;

const FRESH_SECONDS: i64 = 60;

struct Page {
    text: String,
    is_fresh: bool,
}

pub async fn product_page(
    State(db): State<AnyPool>,
    Path(sku): Path<i64>,
) -> Result<String, Error> {
    match cached(&db, sku).await? {
        Some(page) if page.is_fresh => Ok(page.text),
        stale => rebuild(&db, sku, stale).await,
    }
}

/// A stale page is better than a long wait, and than an error while Redis is down.
#[distributed_lock(
    key = "page:<sku>",
    wait = "250ms",
    fallback = |error| stale.map(|page| page.text).ok_or(error.into()),
)]
async fn rebuild(db: &AnyPool, sku: i64, stale: Option<Page>) -> Result<String, Error> {
    // Whoever held the lock before may have done the work.
    if let Some(page) = cached(db, sku).await?.filter(|page| page.is_fresh) {
        return Ok(page.text);
    }
    let product = query_as("SELECT name, cents, stock FROM products WHERE sku = $1").bind(sku);
    let product = product.fetch_optional(db).await?;
    let (name, cents, stock): (String, i64, i64) = product.ok_or_else(|| Error::no_product(sku))?;
    let text = format!("{name}: {cents} cents, about {stock} left\n");

    let store = query(
        "INSERT INTO pages VALUES ($1, $2, $3) ON CONFLICT (sku) DO UPDATE SET text = $2, fresh_until = $3",
    );
    store
        .bind(sku)
        .bind(&text)
        .bind(now() + FRESH_SECONDS)
        .execute(db)
        .await?;
    Ok(text)
}

async fn cached(db: &AnyPool, sku: i64) -> Result<Option<Page>, Error> {
    let read = query_as("SELECT text, fresh_until FROM pages WHERE sku = $1").bind(sku);
    let row: Option<(String, i64)> = read.fetch_optional(db).await?;
    Ok(row.map(|(text, fresh_until)| Page {
        text,
        is_fresh: now() < fresh_until,
    }))
}

fn now() -> i64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .map_or(0, |since| since.as_secs().cast_signed())
}
