//! Suites that need more than the checkout: Docker, a browser, xOpera, and a corpus of other people's templates.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a test stops at its first surprise"
)]

#[path = "../support/mod.rs"]
#[allow(dead_code, reason = "the product suite uses the rest")]
mod support;

mod access;
mod browser;
mod console;
mod containers;
mod corpus;
mod faults;
mod hosts;
mod kubernetes;
mod packaging;
mod xopera;
