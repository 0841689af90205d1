//! The `aep` binary as its users run it: real processes, on loopback.
#![expect(clippy::unwrap_used, reason = "helpers of tests")]
#![expect(clippy::disallowed_types, reason = "these tests run on real time")]

mod agents;
mod crashes;
mod direct;
mod discovery;
mod dns;
mod federation;
mod fidelity;
mod harness;
mod http;
mod operators;
mod rooms;
mod sealed;
mod simulator;
mod tools;
