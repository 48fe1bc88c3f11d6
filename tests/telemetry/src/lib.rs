//! What the tests of telemetry share.

use std::time::Duration;

use lock_core::{ClientBuilder, LockClient};

/// Settings under which a pause of a loaded machine causes no event.
pub fn patient(url: &str) -> ClientBuilder {
    LockClient::builder()
        .url(url)
        .response_timeout(Duration::from_secs(5))
        .default_wait(Duration::from_secs(600))
        .watchdog_timeout(Duration::from_secs(600))
        .warn_after(Duration::MAX)
        .shutdown_grace(Duration::ZERO)
}
