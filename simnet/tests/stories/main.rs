//! Short stories about real nodes and agents, told in virtual time.

mod forwarding;
mod harness;
mod identity;
mod mailbox;
mod moving;
mod receiving;
mod routes;
mod runs;
mod sessions;
mod storms;
