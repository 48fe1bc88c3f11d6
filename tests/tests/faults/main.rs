//! A single Redis that is slow, silent, restarted or misconfigured, and requests that are lost, late or resent.

mod scene;

mod cancellation;
mod errors;
mod loss;
mod resending;
mod shutdown;
mod traffic;
mod waiting;
