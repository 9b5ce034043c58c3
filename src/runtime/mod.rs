//! Everything that does I/O for a running engine. It decides nothing.

pub mod cluster;
pub mod embedded;
pub mod engine;
pub mod executors;
pub mod nats;
pub mod replication;
mod web;
