//! One name in one hold, chained to the enclosing hold that it re-entered.
//!
//! Calls that re-enter under one link are siblings. They take turns through that link's
//! semaphore, as they would through the lock itself if nobody held it.

use std::sync::Arc;

use smallvec::SmallVec;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::client::LockClient;
use crate::clock::Moment;
use crate::engine::{Tenure, Terms, Ticket};
use crate::error::LockError;
use crate::store::Access;

/// A reader takes one of these turns, and anyone else all.
const TURNS: u32 = 1 << 28;

pub(crate) type Links = SmallVec<[Arc<Link>; 1]>;

pub(crate) struct Link {
    pub(crate) access: Access,
    pub(crate) depth: u32,
    turns: Semaphore,
    origin: Origin,
}

enum Origin {
    Root(Tenure),
    Nested(Turn),
}

struct Turn {
    outer: Arc<Link>,
    taken: u32,
    ticket: Arc<Ticket>,
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.outer.turns.add_permits(self.taken as usize);
    }
}

impl Link {
    pub(crate) fn root(tenure: Tenure, access: Access) -> Arc<Self> {
        Self::new(Origin::Root(tenure), access, 1)
    }

    fn new(origin: Origin, access: Access, depth: u32) -> Arc<Self> {
        Arc::new(Self {
            access,
            depth,
            turns: Semaphore::new(TURNS as usize),
            origin,
        })
    }

    pub(crate) async fn reenter(
        self: Arc<Self>,
        client: &LockClient,
        terms: Terms,
    ) -> Result<Arc<Self>, LockError> {
        let ticket = self.ticket().clone();
        let name = || ticket.name.to_string();
        let access = terms.kind.access;
        match (self.access, access) {
            (Access::Permit(in_use), Access::Permit(requested)) if in_use != requested => {
                return Err(LockError::PermitsMismatch {
                    name: name(),
                    requested,
                    in_use,
                });
            }
            (held, wanted) if held != wanted && !held.is_exclusive() => {
                return Err(LockError::Upgrade { name: name() });
            }
            _ => {}
        }
        let taken = if access == Access::Read { 1 } else { TURNS };
        (take_turns(&self.turns, taken, client, &ticket.name, terms.deadline).await?).forget();
        let depth = self.depth.saturating_add(1);
        Ok(Self::new(
            Origin::Nested(Turn {
                outer: self,
                taken,
                ticket,
            }),
            access,
            depth,
        ))
    }

    pub(crate) fn is_root(&self) -> bool {
        matches!(self.origin, Origin::Root(_))
    }

    pub(crate) fn ticket(&self) -> &Arc<Ticket> {
        match &self.origin {
            Origin::Root(tenure) => &tenure.ticket,
            Origin::Nested(turn) => &turn.ticket,
        }
    }

    pub(crate) fn tenure(&self) -> &Tenure {
        let mut link = self;
        loop {
            match &link.origin {
                Origin::Root(tenure) => return tenure,
                Origin::Nested(turn) => link = &turn.outer,
            }
        }
    }

    /// Lets go of the link, and returns the tenure if nothing else here keeps it.
    pub(crate) fn into_tenure(mut self: Arc<Self>) -> Option<Tenure> {
        loop {
            match Arc::into_inner(self)?.origin {
                Origin::Root(tenure) => return Some(tenure),
                Origin::Nested(turn) => self = turn.outer.clone(),
            }
        }
    }
}

/// Waits for siblings to give up `count` turns at `name`.
pub(crate) async fn take_turns<'a>(
    turns: &'a Semaphore,
    count: u32,
    client: &LockClient,
    name: &str,
    deadline: Moment,
) -> Result<SemaphorePermit<'a>, LockError> {
    if let Ok(permit) = turns.try_acquire_many(count) {
        return Ok(permit);
    }
    let waited = deadline - Moment::now();
    // Boxed, to keep this rare wait out of the size of every caller's future.
    Box::pin(async {
        tokio::select! {
            biased;
            Ok(permit) = turns.acquire_many(count) => Ok(permit),
            slept = client.keeper.engine.sleep(name, waited) => {
                slept.and(Err(LockError::Busy { name: name.into(), waited }))
            }
        }
    })
    .await
}
