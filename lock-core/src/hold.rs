//! What a body can know and ask about the locks that it runs under.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crate::client::LockClient;
use crate::clock::Moment;
use crate::engine::{Alarm, Loss, Tenures};
use crate::error::LossReason;
use crate::guard::LockGuard;
use crate::link::{Link, Links};
use crate::probe::Probe;

/// The locks of one call, as its body sees them.
pub struct Hold(Arc<Inner>);

struct Inner {
    client: LockClient,
    /// Sorted by name, and never empty.
    links: Links,
    alarm: Arc<Alarm>,
    /// No name's deadline comes before this. Deadlines only rise, so most checks end here.
    valid_until: AtomicU64,
    transaction_is_ending: AtomicBool,
    stripe: Option<u32>,
    probe: Probe,
}

impl Hold {
    pub(crate) fn new(
        client: LockClient,
        mut links: Links,
        stripe: Option<u32>,
        probe: Probe,
    ) -> Self {
        links.sort_by(|a, b| a.ticket().name.cmp(&b.ticket().name));
        let alarm = Arc::default();
        links
            .iter()
            .for_each(|link| link.ticket().add_alarm(&alarm));
        Self(Arc::new(Inner {
            client,
            links,
            alarm,
            valid_until: AtomicU64::new(0),
            transaction_is_ending: AtomicBool::new(false),
            stripe,
            probe,
        }))
    }

    /// The fencing token: larger than that of any earlier exclusive hold of this name, and small
    /// enough for an SQL `BIGINT`. Have the protected resource refuse a smaller one than it has seen.
    ///
    /// With several names it is the token of the first in sorted order. A read or semaphore hold
    /// has none, and gets 0.
    pub fn token(&self) -> u64 {
        self.0.links.first().map_or(0, |link| link.ticket().token())
    }

    /// The fencing token of one of this hold's names, if it is held exclusively.
    pub fn token_of(&self, name: impl AsRef<str>) -> Option<u64> {
        self.link(name.as_ref())
            .map(|link| link.ticket().token())
            .filter(|token| *token != 0)
    }

    /// Whether every name is still validly held. Once false, it stays false.
    pub fn is_held(&self) -> bool {
        self.loss().is_none()
    }

    /// Waits until any of the names is lost.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future changes nothing.
    pub async fn lost(&self) -> LossReason {
        self.loss();
        self.0.alarm.wait().await.reason
    }

    /// 1 for the call that took the lock, and one more for each re-entry below it. With several
    /// names, the greatest.
    pub fn depth(&self) -> u32 {
        self.0
            .links
            .iter()
            .map(|link| link.depth)
            .max()
            .unwrap_or(1)
    }

    /// The stripe that `stripe_by` picked.
    pub fn stripe(&self) -> Option<u32> {
        self.0.stripe
    }

    /// A guard that keeps the locks past the end of this call, for a spawned task.
    pub fn retain(&self) -> LockGuard {
        LockGuard::retaining(self.share())
    }

    /// Another handle, which keeps the locks as long as it lives.
    pub(crate) fn share(&self) -> Self {
        Self(self.0.clone())
    }

    pub(crate) fn client(&self) -> &LockClient {
        &self.0.client
    }

    pub(crate) fn probe(&self) -> &Probe {
        &self.0.probe
    }

    pub(crate) fn alarm(&self) -> &Arc<Alarm> {
        &self.0.alarm
    }

    /// Notes that a transaction under this hold has come to its commit or rollback.
    pub(crate) fn note_transaction_ending(&self) {
        self.0.transaction_is_ending.store(true, Ordering::Relaxed);
    }

    pub(crate) fn transaction_is_ending(&self) -> bool {
        self.0.transaction_is_ending.load(Ordering::Relaxed)
    }

    pub(crate) fn first_name(&self) -> &str {
        self.0.links.first().map_or("", |link| &link.ticket().name)
    }

    pub(crate) fn links(&self) -> &[Arc<Link>] {
        &self.0.links
    }

    pub(crate) fn link(&self, name: &str) -> Option<&Arc<Link>> {
        let links = &self.0.links;
        links
            .binary_search_by(|link| (*link.ticket().name).cmp(name))
            .ok()
            .map(|index| &links[index])
    }

    /// The links, if no other handle shares this hold.
    pub(crate) fn links_mut(&mut self) -> Option<&mut Links> {
        Arc::get_mut(&mut self.0).map(|inner| &mut inner.links)
    }

    pub(crate) fn loss(&self) -> Option<&Loss> {
        let Inner {
            links,
            alarm,
            valid_until,
            ..
        } = &*self.0;
        let now = Moment::now();
        if alarm.loss().is_none() && now.0 >= valid_until.load(Ordering::Relaxed) {
            let mut earliest = Moment::NEVER;
            for ticket in links.iter().map(|link| link.ticket()) {
                match ticket.valid_until(now) {
                    Ok(deadline) => earliest = earliest.min(deadline),
                    Err(reason) => {
                        alarm.set(&ticket.name, reason);
                        alarm.ring();
                        return alarm.loss();
                    }
                }
            }
            valid_until.store(earliest.0, Ordering::Relaxed);
        }
        alarm.loss()
    }

    /// Lets go of the hold, and returns the tenures that nothing else here keeps.
    pub(crate) fn into_tenures(self) -> Tenures {
        let links = Arc::into_inner(self.0).map(|mut inner| inner.take_links());
        links
            .into_iter()
            .flatten()
            .filter_map(Link::into_tenure)
            .collect()
    }
}

impl Inner {
    fn take_links(&mut self) -> Links {
        // Reports the release before the next holder can report its entry.
        self.probe = Probe::default();
        self.links
            .iter()
            .for_each(|link| link.ticket().remove_alarm(&self.alarm));
        std::mem::take(&mut self.links)
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.take_links();
    }
}

impl fmt::Debug for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hold")
            .field(
                "names",
                &Vec::from_iter(self.0.links.iter().map(|link| &link.ticket().name)),
            )
            .field("token", &self.token())
            .field("is_held", &self.is_held())
            .finish_non_exhaustive()
    }
}
