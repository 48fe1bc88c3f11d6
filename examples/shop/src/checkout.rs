//! Buying a cart: all of it or none.

use std::num::NonZeroU16;

use axum::Json;
use axum::extract::State;
use lock_core::{rate_limited, transactional_locked};
use serde::{Deserialize, Serialize};
use sqlx::{AnyPool, query, query_as};

use crate::error::Error;
use crate::wallet;

#[derive(Deserialize)]
pub struct Cart {
    /// Chosen by the buyer, who can then repeat a request that got no answer.
    order: String,
    user: i64,
    items: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    sku: i64,
    quantity: NonZeroU16,
}

#[derive(Serialize)]
pub struct Receipt {
    cents: i64,
}

#[rate_limited(key = "checkout:<cart.user>", rate = "100/min")]
#[transactional_locked(keys = ["order:<cart.order>", "stock:<cart.items[].sku>"], db = db, max_waiters = 500)]
pub async fn checkout(
    State(db): State<AnyPool>,
    Json(cart): Json<Cart>,
) -> Result<Json<Receipt>, Error> {
    if cart.items.is_empty() {
        return Err(Error::unprocessable("the cart is empty"));
    }
    let earlier = query_as("SELECT user_id, cents FROM orders WHERE id = $1").bind(&cart.order);
    match earlier.fetch_optional(&mut **tx).await? {
        Some::<(i64, i64)>((user, cents)) if user == cart.user => {
            return Ok(Json(Receipt { cents }));
        }
        Some(_) => return Err(Error::unprocessable("that order id is another user's")),
        None => {}
    }

    let mut cents = 0;
    for &Item { sku, quantity } in &cart.items {
        let quantity = i64::from(quantity.get());
        let product = query_as("SELECT cents, stock FROM products WHERE sku = $1").bind(sku);
        let product = product.fetch_optional(&mut **tx).await?;
        let (price, stock): (i64, i64) = product.ok_or_else(|| Error::no_product(sku))?;
        if stock < quantity {
            return Err(Error::unprocessable(format!(
                "only {stock} of product {sku} are left"
            )));
        }
        let take = query("UPDATE products SET stock = $2 WHERE sku = $1");
        take.bind(sku)
            .bind(stock - quantity)
            .execute(&mut **tx)
            .await?;
        let note = query("INSERT INTO order_items VALUES ($1, $2, $3)").bind(&cart.order);
        note.bind(sku).bind(quantity).execute(&mut **tx).await?;
        cents += price * quantity;
    }
    wallet::debit(tx, cart.user, cents).await?;
    let place = query("INSERT INTO orders VALUES ($1, $2, $3)").bind(&cart.order);
    place.bind(cart.user).bind(cents).execute(&mut **tx).await?;
    Ok(Json(Receipt { cents }))
}
