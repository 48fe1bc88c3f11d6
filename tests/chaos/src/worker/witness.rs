//! Makes one call, perhaps cancels it, and records only what it can prove.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use fastrand::Rng;
use futures_util::FutureExt;
use lock_core::{Hold, LockError};
use parking_lot::Mutex;
use tokio::task::yield_now;
use tokio::time::{sleep, timeout};

use super::{Shop, workloads};
use crate::history::{Call, Outcome, Stay, Terms, Workload};
use crate::time::{Time, millis};

const LOOK_EVERY: Duration = millis(20);

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Lock(#[from] LockError),
    #[error(transparent)]
    Database(#[from] sqlx::Error),
    #[error("the body failed on purpose")]
    Body,
}

pub type Result<T = ()> = std::result::Result<T, Failure>;

pub struct Witness {
    call: Mutex<Call>,
    /// How long the body takes.
    work: Duration,
    /// Of a hundred bodies, two fail and one panics.
    luck: u32,
}

pub async fn watch_call(shop: &Shop, workload: Workload, rng: &mut Rng) {
    let witness = Witness {
        call: Mutex::new(Call {
            process: std::process::id(),
            workload,
            asked: shop.journal.begin(),
            stay: None,
            saw_loss: false,
            outcome: Outcome::Cancelled,
            complaint: None,
        }),
        work: workloads::work(workload, rng),
        luck: rng.u32(..100),
    };
    let (steps, limit) = match rng.u32(..20) {
        0 => (rng.u32(1..12), Duration::MAX),
        1 => (u32::MAX, (witness.work + millis(10)).mul_f64(rng.f64())),
        _ => (u32::MAX, Duration::MAX),
    };
    let call = AssertUnwindSafe(workloads::call(shop, workload, &witness, rng)).catch_unwind();
    let outcome = match timeout(limit, cancel_after(steps, call)).await {
        Err(_) | Ok(None) => Outcome::Cancelled,
        Ok(Some(Err(_))) => Outcome::Panicked,
        Ok(Some(Ok(Ok(())))) => Outcome::Ok,
        Ok(Some(Ok(Err(Failure::Body | Failure::Database(_))))) => Outcome::Failed,
        Ok(Some(Ok(Err(Failure::Lock(error))))) => witness.classify(shop, &error),
    };
    let call = witness.call.into_inner();
    shop.journal.end(Call { outcome, ..call });
}

/// Going to sleep is one step and being woken another, so a future is also dropped with its grant
/// delivered but unread.
async fn cancel_after<T>(mut steps: u32, future: impl Future<Output = T>) -> Option<T> {
    let mut future = pin!(future);
    poll_fn(|cx| {
        if steps == 0 {
            return Poll::Ready(None);
        }
        match future.as_mut().poll(cx) {
            Poll::Pending if steps == 1 => Poll::Ready(None),
            poll => {
                steps = steps.saturating_sub(2);
                poll.map(Some)
            }
        }
    })
    .await
}

impl Witness {
    /// To be called first in a body.
    pub fn enter<'a>(&'a self, hold: &'a Hold, terms: Terms, names: &[String]) -> Inside<'a> {
        let now = Time::now();
        if hold.is_held() {
            let with_token = |name: &String| (name.clone(), hold.token_of(name).unwrap_or(0));
            self.call.lock().stay = Some(Stay {
                names: names.iter().map(with_token).collect(),
                terms,
                from: now,
                until: now,
            });
        } else {
            self.call.lock().saw_loss = true;
        }
        Inside {
            witness: self,
            hold,
        }
    }

    pub fn expect(&self, promise_kept: bool, complaint: &str) {
        if !promise_kept {
            self.call.lock().complaint = Some(complaint.into());
        }
    }

    fn classify(&self, shop: &Shop, error: &LockError) -> Outcome {
        match error {
            LockError::Busy { .. } => Outcome::Busy,
            LockError::Lost { .. } => Outcome::Lost,
            LockError::Unavailable { .. } => {
                shop.journal.note_trouble(error);
                Outcome::Unavailable
            }
            LockError::BeginFailed { .. }
            | LockError::CommitFailed { .. }
            | LockError::CommitUnknown { .. } => Outcome::Failed,
            _ => {
                self.expect(false, &format!("no fault explains this error: {error}"));
                Outcome::Failed
            }
        }
    }
}

/// A body's view of its hold. It looks once more when dropped, which must precede the release.
pub struct Inside<'a> {
    witness: &'a Witness,
    hold: &'a Hold,
}

impl Inside<'_> {
    /// The rest of a body with `on_lost = "cancel"`.
    pub async fn work(&self) -> Result {
        if !self.linger().await {
            yield_now().await;
            (self.witness).expect(false, "a body was polled again after its loss");
        }
        self.end()
    }

    /// The rest of a body that goes on after a loss.
    pub async fn work_regardless(&self) -> Result {
        if !self.linger().await {
            let is_told = self.hold.lost().now_or_never().is_some();
            (self.witness).expect(is_told, "a hold is not held, but `lost()` waits");
            // Time for a late renewal to bring it back.
            sleep(LOOK_EVERY).await;
        }
        self.end()
    }

    /// Returns early, with false, on a loss.
    async fn linger(&self) -> bool {
        let end = Time::now() + self.witness.work;
        yield_now().await;
        while self.look() {
            let left = end - Time::now();
            if left.is_zero() {
                return true;
            }
            sleep(left.min(LOOK_EVERY)).await;
        }
        false
    }

    fn end(&self) -> Result {
        match self.witness.luck {
            0 => std::panic::resume_unwind(Box::new(Failure::Body)),
            1 | 2 => Err(Failure::Body),
            _ => Ok(()),
        }
    }

    fn look(&self) -> bool {
        // In this order: a pause between the two can only shorten the record.
        let now = Time::now();
        let is_held = self.hold.is_held();
        let mut call = self.witness.call.lock();
        if !is_held {
            call.saw_loss = true;
        } else if call.saw_loss {
            call.complaint = Some("a lost hold became valid again".into());
        } else if let Some(stay) = &mut call.stay {
            stay.until = now;
        }
        is_held
    }
}

impl Drop for Inside<'_> {
    fn drop(&mut self) {
        self.look();
    }
}
