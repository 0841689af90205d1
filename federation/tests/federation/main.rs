//! Frames as bytes, and the QUIC link on loopback.
#![expect(clippy::unwrap_used, reason = "helpers of tests")]

mod frames;
mod link;
