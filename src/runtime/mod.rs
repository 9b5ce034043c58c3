//! Everything that does I/O for a running engine. It decides nothing.

pub mod checkup;
pub mod cluster;
pub mod embedded;
pub mod engine;
pub mod executors;
pub mod nats;
pub mod replication;
pub mod web;
