//! Distributed locks on Redis.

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
mod rate;
mod request;
mod scope;
mod settings;
mod store;
mod survey;
mod telemetry;

pub use builder::ClientBuilder;
pub use client::{DefaultGuard, LockClient, install};
pub use error::{Cause, LockError, LossReason};
pub use guard::LockGuard;
pub use hold::Hold;
pub use info::{Holder, LockInfo, Mode};
pub use lock_macros::{distributed_lock, rate_limited};
pub use rate::RateLimiter;
pub use request::{LockRequest, OnLost};
pub use settings::{Settings, TlsSettings};
pub use store::report::{ServerReport, Topology};
#[cfg(feature = "metrics")]
pub use telemetry::HISTOGRAM_BUCKETS;
pub use telemetry::{EventKind, LockEvent};
