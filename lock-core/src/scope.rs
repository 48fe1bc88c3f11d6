//! The holds that enclose the code now running, which is how re-entry follows the call tree.
//!
//! A hold is on this thread's stack only while its body is being polled. So joined futures do not
//! see each other's holds, and a spawned task sees none. A transaction is on the stack in the
//! same way, just below the hold of the call that began it.

use std::cell::RefCell;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use crate::client::LockClient;
use crate::hold::Hold;
use crate::link::Link;
use crate::store::Name;
use crate::transaction::Ledger;

enum Layer {
    Hold(Hold),
    Transaction(Arc<Ledger>),
}

thread_local! {
    static ENCLOSING: RefCell<Vec<Layer>> = const { RefCell::new(Vec::new()) };
}

fn read<T: Default>(look: impl FnOnce(&[Layer]) -> T) -> T {
    (ENCLOSING.try_with(|layers| look(&layers.borrow()))).unwrap_or_default()
}

fn search(layers: &[Layer], client: &LockClient, name: &Name) -> Option<Arc<Link>> {
    layers.iter().rev().find_map(|layer| match layer {
        Layer::Hold(hold) if hold.client().is(client) => hold.link(name).cloned(),
        Layer::Hold(_) => None,
        Layer::Transaction(ledger) => ledger.link(client, name),
    })
}

/// The innermost enclosing hold of `name` through this client.
pub(crate) fn find(client: &LockClient, name: &Name) -> Option<Arc<Link>> {
    read(|layers| search(layers, client, name))
}

/// As [`find`], but not among the holds that enclose the transaction itself.
pub(crate) fn find_in_transaction(client: &LockClient, name: &Name) -> Option<Arc<Link>> {
    read(|layers| {
        let start = (layers.iter()).rposition(|layer| matches!(layer, Layer::Transaction(_)))?;
        search(&layers[start..], client, name)
    })
}

/// The enclosing transaction.
pub(crate) fn transaction() -> Option<Arc<Ledger>> {
    read(|layers| {
        layers.iter().find_map(|layer| match layer {
            Layer::Transaction(ledger) => Some(ledger.clone()),
            Layer::Hold(_) => None,
        })
    })
}

/// Every enclosing hold.
pub(crate) fn holds() -> Vec<Hold> {
    read(|layers| {
        let holds = layers.iter().filter_map(|layer| match layer {
            Layer::Hold(hold) => Some(hold.share()),
            Layer::Transaction(_) => None,
        });
        holds.collect()
    })
}

pub(crate) fn within<T>(hold: &Hold, body: impl FnOnce() -> T) -> T {
    let _span = hold.probe().enter();
    under(Layer::Hold(hold.share()), body)
}

fn under<T>(layer: Layer, body: impl FnOnce() -> T) -> T {
    struct Leave;

    impl Drop for Leave {
        fn drop(&mut self) {
            let _ = ENCLOSING.try_with(|layers| layers.borrow_mut().pop());
        }
    }

    let _ = ENCLOSING.try_with(|layers| layers.borrow_mut().push(layer));
    let _leave = Leave;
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

pin_project_lite::pin_project! {
    pub(crate) struct Transacting<F> {
        pub(crate) ledger: Option<Arc<Ledger>>,
        #[pin]
        pub(crate) body: F,
    }
}

impl<F: Future> Future for Transacting<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        match this.ledger {
            Some(ledger) => under(Layer::Transaction(ledger.clone()), || this.body.poll(cx)),
            None => this.body.poll(cx),
        }
    }
}
