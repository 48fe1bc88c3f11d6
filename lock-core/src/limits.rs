//! The stated limits on names, counts and durations.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::error::LockError;
use crate::store::RESERVED;

const MAX_NAME_BYTES: usize = 4096;
pub(crate) const MAX_NAMES: usize = 10_000;
pub(crate) const MAX_SPAN: Duration = Duration::from_secs(30 * 24 * 3600);
pub(crate) const LEASES: RangeInclusive<Duration> = Duration::from_millis(100)..=MAX_SPAN;

pub(crate) fn check_name(name: &str) -> Result<(), LockError> {
    let reason = if name.is_empty() {
        "the name is empty".into()
    } else if name.len() > MAX_NAME_BYTES {
        format!("the name has {} bytes, over the limit of 4 KiB", name.len())
    } else if name.starts_with(RESERVED) {
        format!("names that start with {RESERVED:?} are reserved for the library's own keys")
    } else {
        return Ok(());
    };
    Err(LockError::invalid(name, reason))
}
