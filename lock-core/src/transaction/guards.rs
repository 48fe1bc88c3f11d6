//! The database's own locks on a call's names. They are free unless Redis has failed.

use std::sync::Weak;
use std::time::Duration;

use xxhash_rust::xxh64::xxh64;

use super::dialect::{Dialect, Isolation};
use super::driver::Transaction;
use super::session::{WORK_TIMEOUT, within};
use crate::clock::Moment;
use crate::error::LockError;
use crate::hold::Hold;
use crate::store::{Access, Name};

const LEAST_WAIT: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(25);

pub(super) struct Guards {
    /// Sorted, so that every transaction takes them in one order.
    pub(super) ids: Vec<i64>,
    pub(super) shared: bool,
    names: Vec<Name>,
}

/// How long a caller waits.
pub(super) struct Patience {
    pub(super) since: Moment,
    pub(super) wait: Duration,
    /// Dangles once the caller is cancelled.
    pub(super) caller: Weak<()>,
}

impl Guards {
    pub(super) fn of(hold: &Hold) -> Self {
        let prefix = hold.client().keeper.settings.key_prefix();
        // Processes of every release must agree on this.
        let id = |name: &Name| xxh64(format!("{prefix}{name}").as_bytes(), 0).cast_signed();
        let names = hold.links().iter().map(|link| &link.ticket().name);
        let mut guards = Vec::from_iter(names.map(|name| (id(name), name.clone())));
        guards.sort_unstable();
        let (ids, names) = guards.into_iter().unzip();
        let shared = hold.links().iter().all(|link| link.access == Access::Read);
        Self { ids, shared, names }
    }

    /// Waits until `tx` has them all, and returns the database's default level.
    pub(super) async fn take(
        &self,
        dialect: Dialect,
        tx: &mut impl Transaction,
        hold: &Hold,
        patience: &Patience,
    ) -> Result<Isolation, LockError> {
        let deadline = (patience.since + patience.wait).max(Moment::now() + LEAST_WAIT);
        let (mut taken, mut pause) = (0, FIRST_PAUSE);
        loop {
            let attempt = dialect.try_guards(tx, &self.ids[taken..], self.shared);
            let attempt = within(WORK_TIMEOUT, attempt).await;
            let attempt = attempt.map_err(|error| error.in_begin(hold))?;
            if let Some(loss) = hold.loss() {
                return Err(loss.to_error(false));
            }
            taken += attempt.taken;
            let Some(busy) = self.names.get(taken) else {
                return Ok(attempt.default_level);
            };
            let now = Moment::now();
            if now >= deadline {
                tracing::warn!(
                    lock = &**busy,
                    "the lock was granted, but another transaction still has its database guard; \
                     look for a long or frozen transaction"
                );
            }
            if now >= deadline || patience.caller.strong_count() == 0 {
                return Err(LockError::Busy {
                    name: busy.to_string(),
                    waited: now - patience.since,
                });
            }
            let jittered = pause.mul_f64(0.5 + fastrand::f64());
            hold.client().keeper.engine.sleep(busy, jittered).await?;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}
