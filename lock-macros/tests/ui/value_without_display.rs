use lock_core::{LockError, distributed_lock};

struct Order;

#[distributed_lock(key = "{shop}:<id>:<order>")]
async fn placeholder(id: u64, order: Order) -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "order:<orders[]>")]
async fn element(orders: Vec<Order>) -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = order)]
async fn computed(order: Order) -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(keys = orders)]
async fn iterable(orders: Vec<Order>) -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "stock", stripes = 4, stripe_by = order)]
async fn striped(order: Order) -> Result<(), LockError> {
    Ok(())
}

fn main() {}
