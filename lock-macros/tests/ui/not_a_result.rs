use lock_core::distributed_lock;

#[distributed_lock(key = "a")]
async fn nothing() {}

#[distributed_lock(key = "a")]
async fn option() -> Option<u32> {
    None
}

struct Receipt;

#[distributed_lock(key = "a")]
async fn own_type() -> Receipt {
    Receipt
}

fn main() {}
