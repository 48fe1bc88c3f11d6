//! Locks shared with real Redisson clients. Run by `tests/run interop`, once for each version of Redisson.

/// Runs each `async fn(&Site)` on every topology.
macro_rules! on_every_topology {
    ($($test:ident),+ $(,)?) => {
        $(mod $test {
            on_every_topology!(@on $test: single, sentinel, cluster);
        })+
    };
    (@on $test:ident: $($topology:ident),+) => {
        $(#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
        async fn $topology() {
            super::$test(&crate::site::Site::$topology()).await;
        })+
    };
}

mod java;
mod site;

mod contention;
mod exclusion;
mod leases;
mod operating;
mod waking;
