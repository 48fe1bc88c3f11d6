//! The attributes of `lock-core`. Depend on that crate, which re-exports them.
//!
//! An attribute goes through `options` (which names were written), `model` (what their values
//! mean), `validate` (whether they agree) and `expand`. `pipeline` runs those stages.

mod duration;
mod expand;
mod function;
mod keys;
mod model;
mod options;
mod pipeline;
#[cfg(test)]
mod properties;
mod rate;
mod template;
mod validate;
mod values;

use options::Kind;
use proc_macro::TokenStream;

/// Runs an async function under a distributed lock.
///
/// The function returns a `Result` whose error can be made from `LockError`. Its signature does
/// not change. The lock is released however the call ends, after the body and its arguments
/// are dropped.
///
/// ```no_run
/// use lock_core::{LockError, distributed_lock};
///
/// #[distributed_lock(key = "stock:<sku_id>", wait = "3s")]
/// async fn reserve(sku_id: u64, quantity: u32) -> Result<u32, LockError> {
///     Ok(quantity)
/// }
/// ```
///
/// | Option | Meaning | Default |
/// |---|---|---|
/// | `key = "a:<x>"` | The name: a template over the arguments, or any other expression | required, or `keys` |
/// | `keys = ["..", ".."]` | Several names, all or none; also any iterable | |
/// | `wait = "3s"` | How long to wait; `"0s"` tries once, `"forever"` never gives up | the client's |
/// | `lease = "10s"` | The hold ends this long after entry; `"auto"` renews until released | `"auto"` |
/// | `hold_at_least = "5m"` | The name stays taken this long from entry | |
/// | `mode = "read"` | Shared (`"read"`) or exclusive (`"write"`) | `"write"` |
/// | `fair` | Strict arrival order across processes | off |
/// | `permits = 8` | At most this many holders | |
/// | `stripes = 10`, `stripe_by = expr` | One of n sub-names; without `stripe_by`, all of them | |
/// | `retries = 5`, `backoff = "100ms..3s"` | Repeats the acquisition, never the body | |
/// | `max_waiters = 500` | Refuses further callers in this process at once | the client's |
/// | `fallback = expr` | The result when the lock is busy; `\|err\| expr` gets every failure to acquire | |
/// | `map_err = f` | Converts `LockError` | `From` |
/// | `on_lost = "finish"` | Whether a body that lost its lock is dropped (`"cancel"`) or runs on | `"cancel"` |
/// | `hold = name` | Binds `name: &Hold` in the body | |
/// | `client = expr` | The client to use | the thread's default, else the installed one |
/// | `crate = path` | Where `lock_core` is, if renamed | `::lock_core` |
///
/// Durations and counts also take an expression, such as `wait = self.config.wait`.
#[proc_macro_attribute]
pub fn distributed_lock(options: TokenStream, item: TokenStream) -> TokenStream {
    pipeline::run(Kind::Lock, options.into(), item.into()).into()
}

/// Runs an async function in a database transaction, under a distributed lock.
///
/// The order is lock, begin, body, commit (or roll back, on anything but `Ok`), release. The
/// database's own lock on each name backs up the one in Redis, so two conflicting transactions
/// never overlap. `Ok` means committed.
///
/// ```no_run
/// use lock_core::transaction::{Database, Transaction};
/// use lock_core::transactional_locked;
///
/// #[transactional_locked(key = "counter:<id>", db = pool)]
/// async fn count(pool: &impl Database, id: u32) -> Result<(), Box<dyn std::error::Error>> {
///     tx.execute(format!("UPDATE counters SET n = n + 1 WHERE id = {id}")).await?;
///     Ok(())
/// }
/// ```
///
/// It has every option of [`macro@distributed_lock`] but `permits`, and these:
///
/// | Option | Meaning | Default |
/// |---|---|---|
/// | `db = expr` | A pool, to begin a transaction; or an enclosing call's `tx`, to join it in a savepoint | required |
/// | `tx = name` | The body's name for the transaction, a `&mut` to the driver's own type | `tx` |
/// | `isolation = "serializable"` | Also `"read committed"`, `"repeatable read"`, or an `Isolation` | the database's |
///
/// The features `sqlx-postgres`, `sqlx-mysql`, `sqlx-sqlite`, `sqlx-any` and `sea-orm` of `lock-core` bring the
/// drivers.
///
/// # Cancel safety
///
/// Dropping the call rolls back in the background, unless the body has returned `Ok`: then the
/// commit goes on. Either way the release comes last. Dropping a call that has joined a
/// transaction makes that transaction roll back.
#[proc_macro_attribute]
pub fn transactional_locked(options: TokenStream, item: TokenStream) -> TokenStream {
    pipeline::run(Kind::Transaction, options.into(), item.into()).into()
}

/// Limits how often an async function runs, across all processes.
///
/// A call over the limit fails with `LockError::RateLimited`, and its body does not run.
/// Written above [`macro@distributed_lock`], it turns callers away before they queue for the lock.
///
/// ```no_run
/// use lock_core::{LockError, rate_limited};
///
/// #[rate_limited(key = "sms:<phone>", rate = "5/10min")]
/// async fn send_code(phone: &str) -> Result<(), LockError> {
///     Ok(())
/// }
/// ```
///
/// | Option | Meaning | Default |
/// |---|---|---|
/// | `key = "a:<x>"` | The name: a template over the arguments, or any other expression | required |
/// | `rate = "100/s"` | At most this many calls in any such period; or a `(u32, Duration)` | required |
/// | `wait = "1s"` | How long to wait for a free place | `"0s"` |
/// | `fallback = expr` | The result when over the limit; `\|err\| expr` gets every failure | |
/// | `map_err`, `client`, `crate` | As for [`macro@distributed_lock`] | |
#[proc_macro_attribute]
pub fn rate_limited(options: TokenStream, item: TokenStream) -> TokenStream {
    pipeline::run(Kind::RateLimit, options.into(), item.into()).into()
}

/// Expands to the duration parser, so that `lock-core` reads settings as the attributes read options.
#[doc(hidden)]
#[proc_macro]
pub fn __duration_parser(_: TokenStream) -> TokenStream {
    include_str!("duration.rs")
        .parse()
        .expect("the file is valid Rust")
}
