//! Distributed locks on Redis, as an attribute.
//!
//! ```
//! use lock_core::{LockClient, LockError, distributed_lock};
//!
//! #[distributed_lock(key = "stock:<sku_id>", wait = "3s")]
//! async fn reserve(sku_id: u64, quantity: u32) -> Result<u32, LockError> {
//!     Ok(quantity) // one caller at a time for each sku_id, across all processes
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<(), LockError> {
//!     lock_core::install(LockClient::connect("memory://").await?)?; // or "redis://127.0.0.1"
//!     assert_eq!(reserve(42, 1).await?, 1);
//!     Ok(())
//! }
//! ```
//!
//! The lock is renewed while the function runs and released however it ends. If it is lost, the
//! function is dropped and the call returns [`LockError::Lost`]. A nested call re-enters.
//!
//! - [`distributed_lock`] lists the options, and [`LockClient::lock`] has them all as methods.
//! - [`ClientBuilder`] has the URLs and settings.
//! - [`Hold`] gives a body its fencing token and tells it of a loss.
//!
//! Redis can forget a lock in a restart, an eviction or a failover, and another holder can then
//! enter before the first is told. Protect what must never overlap with `#[transactional_locked]`
//! or with [`Hold::token`].
//!
//! | Feature | Adds |
//! |---|---|
//! | `sqlx-postgres`, `sqlx-mysql`, `sqlx-sqlite`, `sqlx-any`, `sea-orm` | Drivers for transactions |
//! | `tls` | `rediss://`, through rustls |
//! | `metrics` | Metrics through the `metrics` facade |

#![warn(missing_docs)]

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;
mod acquire;
mod builder;
mod client;
mod clock;
mod enclose;
mod engine;
mod error;
mod guard;
mod hold;
mod info;
mod limits;
mod link;
mod probe;
mod rate;
mod request;
mod room;
mod scope;
mod settings;
mod store;
mod survey;
mod telemetry;
pub mod transaction;

pub use builder::ClientBuilder;
pub use client::{DefaultGuard, LockClient, install};
pub use error::{Cause, LockError, LossReason};
pub use guard::LockGuard;
pub use hold::Hold;
pub use info::{Holder, LockInfo, Mode};
pub use lock_macros::{distributed_lock, rate_limited, transactional_locked};
pub use rate::RateLimiter;
pub use request::{LockRequest, OnLost};
pub use settings::{Settings, TlsSettings};
pub use store::report::{ServerReport, Topology};
#[cfg(feature = "metrics")]
pub use telemetry::HISTOGRAM_BUCKETS;
pub use telemetry::{EventKind, LockEvent};
pub use transaction::Isolation;
