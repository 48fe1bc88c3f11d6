//! The holds that enclose the code now running, which is how re-entry follows the call tree.
//!
//! A hold is on this thread's stack only while its body is being polled. So joined futures do not
//! see each other's holds, and a spawned task sees none.

use std::cell::RefCell;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use crate::client::LockClient;
use crate::hold::Hold;
use crate::link::Link;

thread_local! {
    static ENCLOSING: RefCell<Vec<Hold>> = const { RefCell::new(Vec::new()) };
}

/// The innermost enclosing hold of `name` through this client.
pub(crate) fn find(client: &LockClient, name: &str) -> Option<Arc<Link>> {
    let search = |holds: &RefCell<Vec<Hold>>| {
        let holds = holds.borrow();
        holds
            .iter()
            .rev()
            .filter(|hold| hold.client().is(client))
            .find_map(|hold| hold.link(name).cloned())
    };
    ENCLOSING.try_with(search).ok().flatten()
}

pub(crate) fn within<T>(hold: &Hold, body: impl FnOnce() -> T) -> T {
    struct Leave;

    impl Drop for Leave {
        fn drop(&mut self) {
            let _ = ENCLOSING.try_with(|holds| holds.borrow_mut().pop());
        }
    }

    let _ = ENCLOSING.try_with(|holds| holds.borrow_mut().push(hold.share()));
    let _leave = Leave;
    let _span = hold.probe().enter();
    body()
}

pin_project_lite::pin_project! {
    pub(crate) struct Scoped<'a, F> {
        pub(crate) hold: &'a Hold,
        #[pin]
        pub(crate) body: F,
    }
}

impl<F: Future> Future for Scoped<'_, F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        within(this.hold, || this.body.poll(cx))
    }
}
