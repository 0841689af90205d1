//! Commands that need neither a Gateway nor an agent.

mod canon;
mod verify;

pub(crate) use canon::Canon;
pub(crate) use verify::Verify;
