use lock_core::{LockError, distributed_lock};

#[distributed_lock(key = "a")]
fn blocking() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "a")]
fn work_outside_the_future() -> impl Future<Output = Result<(), LockError>> {
    println!("this would run unlocked");
    async move { Ok(()) }
}

trait Store {
    #[distributed_lock(key = "a")]
    async fn without_body(&self) -> Result<(), LockError>;
}

#[distributed_lock(key = "a")]
struct NoFunction;

fn main() {}
