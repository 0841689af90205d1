//! Ways into the Agent Exchange Protocol for agents that speak another one.
//!
//! [`mcp`] gives an assistant an agent's mail and rooms as tools. [`a2a`] carries A2A calls through mailboxes, so
//! that neither side has to be online or reachable when the other is.

pub mod a2a;
pub mod mcp;
