//! One hot product split into stripes, so that several buyers are served at once.
//!
//! An empty stripe does not mean sold out. Its buyer then locks every stripe, looks at the whole
//! stock and spreads it evenly again; a restock does the same.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use lock_core::{LockClient, distributed_lock};

const STRIPES: u32 = 8;

struct Stock {
    sku: u64,
    stripes: [AtomicU32; STRIPES as usize],
}

impl Stock {
    async fn buy(&self, buyer: u32) -> Result<bool> {
        Ok(self.take_from_stripe(buyer).await? || self.take_from_any().await?)
    }

    #[distributed_lock(key = "stock:<self.sku>", stripes = STRIPES, stripe_by = buyer, hold = hold, wait = "30s")]
    async fn take_from_stripe(&self, buyer: u32) -> Result<bool> {
        let stripe = &self.stripes[hold.stripe().context("no stripe")? as usize];
        let left = stripe.load(SeqCst);
        tokio::task::yield_now().await;
        stripe.store(left.saturating_sub(1), SeqCst);
        Ok(left > 0)
    }

    #[distributed_lock(key = "stock:<self.sku>", stripes = STRIPES, wait = "30s")]
    async fn take_from_any(&self) -> Result<bool> {
        let left = self.total();
        self.spread(left.saturating_sub(1)).await;
        Ok(left > 0)
    }

    #[distributed_lock(key = "stock:<self.sku>", stripes = STRIPES, wait = "30s")]
    async fn restock(&self, count: u32) -> Result<()> {
        self.spread(self.total() + count).await;
        Ok(())
    }

    fn total(&self) -> u32 {
        self.stripes.iter().map(|stripe| stripe.load(SeqCst)).sum()
    }

    async fn spread(&self, total: u32) {
        tokio::task::yield_now().await;
        for (index, stripe) in (0..).zip(&self.stripes) {
            stripe.store((total + index) / STRIPES, SeqCst);
        }
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    lock_core::install(LockClient::connect("memory://").await?)?;
    let stripes = Default::default();
    let stock = Stock { sku: 42, stripes };

    // With as many buyers as items nobody may be turned away; with more, nothing oversold.
    for (items, buyers) in [(100, 100), (30, 80)] {
        stock.restock(items).await?;
        let purchases = try_join_all((0..buyers).map(|buyer| stock.buy(buyer))).await?;
        let sold: u32 = purchases.into_iter().map(u32::from).sum();
        println!("{items} items in {STRIPES} stripes, {buyers} buyers: {sold} sold");
        ensure!(
            sold == items && stock.total() == 0,
            "sold {sold} of {items}"
        );
    }
    Ok(())
}
