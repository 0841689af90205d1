//! Commands that need neither a Gateway nor an agent.

mod canon;
mod manual;
mod verify;

pub(crate) use canon::Canon;
pub(crate) use manual::{Completions, Man};
pub(crate) use verify::Verify;
