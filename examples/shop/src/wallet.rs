//! Money in and out. Both read a balance and then write it, which only the lock makes safe.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use lock_core::transactional_locked;
use serde::Deserialize;
use sqlx::{Any, AnyPool, Transaction, query, query_scalar};

use crate::error::Error;

#[derive(Deserialize)]
pub struct Payment {
    id: String,
    user: i64,
    cents: u32,
}

/// Joins the caller's transaction, which keeps the wallet locked until it commits.
#[transactional_locked(key = "wallet:<user>", db = tx)]
pub async fn debit(tx: &mut Transaction<'_, Any>, user: i64, cents: i64) -> Result<(), Error> {
    let balance = balance(tx, user).await?;
    if balance < cents {
        let why = format!("that costs {cents} cents, and the wallet has {balance}");
        return Err(Error::Refused(StatusCode::PAYMENT_REQUIRED, why));
    }
    set_balance(tx, user, balance - cents).await
}

/// A provider may call twice at once, or again tomorrow. No lock remembers that long; the unique key does.
#[transactional_locked(keys = ["payment:<payment.id>", "wallet:<payment.user>"], db = db)]
pub async fn payment_callback(
    State(db): State<AnyPool>,
    Json(payment): Json<Payment>,
) -> Result<StatusCode, Error> {
    let cents = i64::from(payment.cents);
    let record = query("INSERT INTO payments VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
    let record = record.bind(&payment.id).bind(payment.user).bind(cents);
    if record.execute(&mut **tx).await?.rows_affected() == 0 {
        return Ok(StatusCode::OK);
    }
    let balance = balance(tx, payment.user).await?;
    set_balance(tx, payment.user, balance + cents).await?;
    Ok(StatusCode::CREATED)
}

async fn balance(tx: &mut Transaction<'_, Any>, user: i64) -> Result<i64, Error> {
    let read = query_scalar("SELECT cents FROM wallets WHERE user_id = $1").bind(user);
    Ok(read.fetch_optional(&mut **tx).await?.unwrap_or(0))
}

async fn set_balance(tx: &mut Transaction<'_, Any>, user: i64, cents: i64) -> Result<(), Error> {
    let write =
        query("INSERT INTO wallets VALUES ($1, $2) ON CONFLICT (user_id) DO UPDATE SET cents = $2");
    write.bind(user).bind(cents).execute(&mut **tx).await?;
    Ok(())
}
