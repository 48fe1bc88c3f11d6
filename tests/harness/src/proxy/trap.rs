//! Faults and observers that pick out single requests.

use std::sync::{Arc, Mutex};

use tokio::sync::watch;

use super::Request;
use crate::within;

#[derive(Debug, Default)]
struct Progress {
    caught: Option<Request>,
    delivered: bool,
    answered: bool,
}

/// Holds back one request or its reply, with all that follows it on that connection, as TCP would.
///
/// What is never [delivered](Self::deliver) is swallowed.
#[derive(Clone, Debug, Default)]
pub struct Trap(watch::Sender<Progress>);

impl Trap {
    /// Waits until a request has matched, and returns it.
    pub async fn caught(&self) -> Request {
        within(
            "the proxy catches a request",
            self.until(|progress| progress.caught.is_some()),
        )
        .await;
        self.0.borrow().caught.clone().expect("it was caught")
    }

    /// Whether a request has matched.
    pub fn has_caught(&self) -> bool {
        self.0.borrow().caught.is_some()
    }

    /// Waits until the server has run the request and its reply has reached the proxy.
    pub async fn answered(&self) {
        within(
            "the server answers the caught request",
            self.until(|progress| progress.answered),
        )
        .await;
    }

    /// Passes on what was held. A request reaches the server even if its client has gone.
    pub fn deliver(&self) {
        self.0.send_modify(|progress| progress.delivered = true);
    }

    pub(super) fn catch(&self, request: &Request) {
        self.0
            .send_modify(|progress| progress.caught = Some(request.clone()));
    }

    pub(super) fn answer(&self) {
        self.0.send_modify(|progress| progress.answered = true);
    }

    pub(super) fn is_delivered(&self) -> bool {
        self.0.borrow().delivered
    }

    pub(super) async fn delivered(&self) {
        self.until(|progress| progress.delivered).await;
    }

    async fn until(&self, reached: impl FnMut(&Progress) -> bool) {
        self.0
            .subscribe()
            .wait_for(reached)
            .await
            .expect("this is a sender");
    }
}

/// The requests that have matched since [`Proxy::record`](crate::Proxy::record).
#[derive(Clone, Debug, Default)]
pub struct Recording(Arc<Mutex<Vec<Request>>>);

impl Recording {
    /// How many requests have matched.
    pub fn count(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    /// The requests, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.0.lock().unwrap().clone()
    }

    pub(super) fn push(&self, request: &Request) {
        self.0.lock().unwrap().push(request.clone());
    }
}
