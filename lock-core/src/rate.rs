//! A rate limit shared by all processes.

use std::time::Duration;

use crate::client::LockClient;
use crate::error::LockError;
use crate::limits::MAX_SPAN;
use crate::store::{Name, Op, Reply};
use crate::telemetry::Origin;

const MAX_COUNT: u32 = 1_000_000;

/// Admits at most `count` calls in any window of `per`, by the store's clock.
///
/// Made by [`LockClient::rate_limiter`]. Its name does not clash with a lock of the same name.
#[derive(Clone, Debug)]
#[must_use]
pub struct RateLimiter {
    client: LockClient,
    name: Name,
    count: u32,
    per: Duration,
    wait: Duration,
    pub(crate) origin: Origin,
}

impl RateLimiter {
    pub(crate) fn new(client: LockClient, name: Name, count: u32, per: Duration) -> Self {
        Self {
            client,
            name,
            count,
            per,
            wait: Duration::ZERO,
            origin: Origin::default(),
        }
    }

    /// How long a call may wait for its turn. By default it does not wait.
    pub fn wait(mut self, wait: Duration) -> Self {
        self.wait = wait.min(MAX_SPAN);
        self
    }

    /// Stands for this limiter in metrics and events. The default is `unlabeled`.
    pub fn label(mut self, label: &'static str) -> Self {
        self.origin = Origin::Label(label);
        self
    }

    /// Waits for this call's turn, or fails at once with [`LockError::RateLimited`] if that is
    /// further off than `wait`. A refused call does not count.
    ///
    /// # Cancel safety
    ///
    /// A call that is dropped while it waits still counts.
    pub async fn acquire(&self) -> Result<(), LockError> {
        let Self {
            ref name,
            count,
            per,
            wait,
            ..
        } = *self;
        if !(1..=MAX_COUNT).contains(&count) {
            return Err(LockError::invalid(
                name,
                "a rate's count must be between 1 and 1,000,000",
            ));
        }
        if !(Duration::from_millis(1)..=MAX_SPAN).contains(&per) {
            return Err(LockError::invalid(
                name,
                "a rate's period must be between 1 ms and 30 days",
            ));
        }
        match self
            .client
            .call(name, Op::Throttle { count, per, wait })
            .await?
        {
            Reply::Admitted { after } if after.is_zero() => Ok(()),
            Reply::Admitted { after } => self.client.keeper.engine.sleep(name, after).await,
            Reply::Limited { retry_after } => {
                let telemetry = &self.client.keeper.engine.telemetry;
                telemetry.rate_limited(name, self.origin, retry_after);
                Err(LockError::RateLimited {
                    name: name.to_string(),
                    retry_after,
                })
            }
            other => Err(other.into_error(name)),
        }
    }
}
