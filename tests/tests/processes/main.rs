//! Real processes that lock through the attribute on one Redis, and are frozen, killed or given wrong clocks.

mod site;

mod crashes;
mod exclusion;
mod order;
mod refusals;
#[cfg(target_os = "linux")]
mod threads;
