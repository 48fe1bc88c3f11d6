//! The attributes, as a user writes them: a file for each option, and for each trap that awaits
//! an attribute on an async function.

mod support;

mod client;
mod fair;
mod fallback;
mod hold;
mod hold_at_least;
mod key;
mod keys;
mod lease;
mod map_err;
mod max_waiters;
mod mode;
mod on_lost;
mod permits;
mod rate_limited;
mod retries;
mod stripes;
mod wait;

mod async_traits;
mod control_flow;
mod drop_order;
mod futures;
mod hygiene;
mod lints;
mod patterns;
mod signatures;
mod stacking;
