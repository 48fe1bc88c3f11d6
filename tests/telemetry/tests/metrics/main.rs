//! Scrapes of a running process, and the alert rules and dashboard over them.

mod figures;
mod monitoring;
mod shop;
