//! What is particular to each deployment: failover, migration, replicas, TLS, users and settings.

mod support;

mod access;
mod cluster;
mod endpoint;
mod eviction;
mod replicas;
mod sentinel;
mod settings;
mod tls;
