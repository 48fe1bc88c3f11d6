//! Runs a body under a hold: checks for loss before every poll, drops the body, then releases.
//!
//! It is written by hand because an `async fn` would store the body twice.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;

use crate::engine::Tenure;
use crate::error::LockError;
use crate::hold::Hold;
use crate::request::OnLost;
use crate::scope;
use crate::store::Route;

pin_project_lite::pin_project! {
    /// The future of a locked body: its own result, or the loss of its lock.
    pub struct Enclosed<F: Future> {
        // Declared before `hold`, so that it is dropped before the lock goes.
        #[pin]
        body: Option<F>,
        hold: Option<Hold>,
        on_lost: OnLost,
        started: bool,
        above_transaction: bool,
        // Once set, no loss changes the body's result.
        is_settled: bool,
        alarm: Option<BoxFuture<'static, ()>>,
        outcome: Option<Result<F::Output, LockError>>,
        release: Option<BoxFuture<'static, Result<(), LockError>>>,
    }
}

impl<F: Future> Enclosed<F> {
    pub(crate) fn new(hold: Hold, on_lost: OnLost, body: F) -> Self {
        let (body, hold) = (Some(body), Some(hold));
        Self {
            body,
            hold,
            on_lost,
            started: false,
            above_transaction: false,
            is_settled: false,
            alarm: None,
            outcome: None,
            release: None,
        }
    }

    /// For a body that is one transaction. That checks this hold before it commits, so from then
    /// on its outcome is the call's.
    pub(crate) fn above_transaction(mut self) -> Self {
        self.above_transaction = true;
        self
    }
}

impl<T, E, F: Future<Output = Result<T, E>>> Enclosed<F> {
    fn poll_body(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<F::Output, LockError>> {
        let this = self.project();
        let (Some(hold), Some(body)) = (this.hold.as_ref(), this.body.as_pin_mut()) else {
            return Poll::Pending;
        };
        let cancels = *this.on_lost == OnLost::Cancel && !*this.is_settled;
        let is_first_poll = !std::mem::replace(this.started, true);
        if (cancels || is_first_poll)
            && let Some(loss) = hold.loss()
        {
            return Poll::Ready(Err(loss.to_error(false)));
        }
        let poll = scope::within(hold, || body.poll(cx));
        *this.is_settled = *this.above_transaction && hold.transaction_is_ending();
        if *this.is_settled {
            return poll.map(Ok);
        }
        if let Poll::Ready(result) = poll {
            return Poll::Ready(match hold.loss() {
                Some(loss) if result.is_ok() => Err(loss.to_error(true)),
                _ => Ok(result),
            });
        }
        if cancels {
            let alarm = this.alarm.get_or_insert_with(|| {
                let alarm = hold.alarm().clone();
                Box::pin(async move {
                    alarm.wait().await;
                })
            });
            if alarm.as_mut().poll(cx).is_ready()
                && let Some(loss) = hold.loss()
            {
                return Poll::Ready(Err(loss.to_error(false)));
            }
        }
        Poll::Pending
    }
}

impl<T, E, F: Future<Output = Result<T, E>>> Future for Enclosed<F> {
    type Output = Result<Result<T, E>, LockError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if self.hold.is_some() {
            let outcome = ready!(self.as_mut().poll_body(cx));
            let mut this = self.as_mut().project();
            this.body.set(None);
            let tenures = this.hold.take().map(Hold::into_tenures).unwrap_or_default();
            if tenures.is_empty() {
                return Poll::Ready(outcome);
            }
            *this.outcome = Some(outcome);
            *this.release = Some(Box::pin(Tenure::release(tenures, Route::Here)));
        }
        let this = self.project();
        let Some(release) = this.release else {
            return Poll::Pending;
        };
        let released = ready!(release.as_mut().poll(cx));
        *this.release = None;
        match (this.outcome.take(), released) {
            (Some(Ok(Ok(_))), Err(lost)) if !*this.is_settled => Poll::Ready(Err(lost)),
            (Some(outcome), _) => Poll::Ready(outcome),
            (None, _) => Poll::Pending,
        }
    }
}
