//! How many replicas of one server must acknowledge a grant or renewal.
//!
//! A primary that has been replaced has few replicas or none, and would grant at will. So more
//! replicas count at once, and fewer only when others confirm that the server is still the primary.

use std::time::Duration;

use parking_lot::Mutex;
use redis::{Cmd, cmd};

use super::probe::{Info, Probe};
use crate::clock::Moment;
use crate::store::Failure;

/// How long replicas get to show themselves where `INFO` is denied.
const ROLL_CALL: Duration = Duration::from_millis(50);

pub(super) struct Replicas {
    pub(super) floor: u32,
    census: Mutex<Census>,
}

#[derive(Default)]
struct Census {
    /// As many as the sentinels or the cluster could promote. `None` where nothing fails over.
    presumed: Option<u32>,
    believed: Option<u32>,
    /// After this, replicas may have joined and been promoted unseen.
    fresh_until: Moment,
    refuses_wait: bool,
}

impl Census {
    fn expected(&self) -> Option<u32> {
        match self.presumed {
            Some(presumed) if self.fresh_until < Moment::now() => {
                self.believed.max(Some(presumed.max(1)))
            }
            _ => self.believed,
        }
    }
}

impl Replicas {
    pub(super) fn new(floor: u32) -> Self {
        let census = Mutex::default();
        Self { floor, census }
    }

    pub(super) fn required(&self) -> u32 {
        let census = self.census.lock();
        match census.refuses_wait {
            true => self.floor,
            // Until they are counted, there may be some.
            false => census.expected().unwrap_or(1).max(self.floor),
        }
    }

    /// `None` until they have been counted.
    pub(super) fn believed(&self) -> Option<u32> {
        self.census.lock().believed
    }

    pub(super) fn presume(&self, presumed: Option<u32>) {
        self.census.lock().presumed = presumed;
    }

    /// Takes a count, unless it is lower than expected.
    pub(super) fn counted(&self, online: u32, fresh_until: Moment) {
        let mut census = self.census.lock();
        census.believed = census.expected().max(Some(online));
        census.fresh_until = fresh_until;
    }

    /// Takes the latest count, however low.
    pub(super) fn confirmed(&self, online: u32) {
        self.census.lock().believed = Some(online);
    }

    /// For a server that refuses `WAIT`. Returns whether that is news.
    pub(super) fn give_up_waiting(&self) -> bool {
        !std::mem::replace(&mut self.census.lock().refuses_wait, true)
    }
}

/// How many replicas are online, where there were `known`.
pub(super) async fn count(probe: &mut Probe, known: Option<u32>) -> Result<u32, Failure> {
    if let Some(online) = probe.info("replication").await?.as_ref().and_then(online) {
        return Ok(online);
    }
    let (known, patience) = (known.unwrap_or(0), probe.dialer.timeout / 2);
    let mut roll_call = async |expected: u32, within: Duration| {
        let answer = probe.try_ask::<u32>(wait(expected, within)).await?;
        Ok(answer.unwrap_or(0))
    };
    match roll_call(u32::MAX >> 1, ROLL_CALL.min(patience)).await? {
        // A replica that is merely slow still counts.
        seen if seen < known => roll_call(known, patience).await,
        seen => Ok(seen),
    }
}

pub(super) fn online(replication: &Info) -> Option<u32> {
    replication.get("role")?;
    u32::try_from(replication.0.matches("state=online").count()).ok()
}

pub(super) fn wait(replicas: u32, within: Duration) -> Cmd {
    // No time at all would mean for ever.
    let millis = u64::try_from(within.as_millis()).unwrap_or(u64::MAX).max(1);
    cmd("WAIT").arg((replicas, millis)).take()
}
