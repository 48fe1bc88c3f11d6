//! The built `lockctl` against real servers.

mod arguments;
mod doctor;
mod force_unlock;
mod listing;
mod run;
mod stopping;
mod support;
