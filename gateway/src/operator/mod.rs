//! What an operator sees of a Gateway's agents and mail, and does about them.

mod census;
mod queue;
mod residents;
mod trace;

pub use census::{Census, Tally};
pub use queue::{QueuedMail, Selection};
pub use residents::Resident;
pub use trace::{Trace, Whereabouts};
