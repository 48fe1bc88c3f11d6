//! Work that must not stop halfway. It runs in its caller, or in a task once the caller is gone.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;

pub(super) struct Finishing<T: Send + 'static> {
    work: Option<BoxFuture<'static, T>>,
    runtime: Handle,
}

impl<T: Send + 'static> Finishing<T> {
    pub(super) fn new(runtime: Handle, work: impl Future<Output = T> + Send + 'static) -> Self {
        let work = Some(Box::pin(work) as BoxFuture<'static, T>);
        Self { work, runtime }
    }
}

impl<T: Send + 'static> Future for Finishing<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        // Taken out, so that work which panics is not resumed.
        let Some(mut work) = self.work.take() else {
            return Poll::Pending;
        };
        let poll = work.as_mut().poll(cx);
        self.work = poll.is_pending().then_some(work);
        poll
    }
}

impl<T: Send + 'static> Drop for Finishing<T> {
    fn drop(&mut self) {
        if let Some(work) = self.work.take() {
            // A runtime that has shut down drops the work here, and a pooled connection panics if
            // it is dropped outside a runtime's context.
            let _context = Handle::try_current().is_err().then(|| self.runtime.enter());
            self.runtime.spawn(work);
        }
    }
}
