//! Real servers, child processes and a fault proxy for tests and benchmarks.
//!
//! Everything here listens on loopback, starts synchronously and stops when dropped. A failure panics with its
//! cause, since the only callers are tests.

mod cluster;
mod database;
mod port;
mod process;
mod proxy;
mod sentinel;
mod server;
mod slot;
mod sql_proxy;
mod tls;
mod wait;

pub use cluster::{Cluster, Migration};
pub use database::DatabaseServer;
pub use port::Port;
pub use process::Process;
pub use proxy::{Proxy, Recording, Request, Trap};
pub use rustix::process::Signal;
pub use sentinel::Sentinel;
pub use server::{RedisServer, ServerBuilder};
pub use slot::slot_of;
pub use sql_proxy::{HeldReply, SqlProxy};
pub use tls::Authority;
pub use wait::{PATIENCE, eventually, eventually_blocking, stretch_patience, within};
