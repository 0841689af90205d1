//! `owner.v1`: who may act for whom, and how far.
//!
//! Two questions are kept apart. [`Knowledge::signature`] says what stands as history. [`Authority::check`] and
//! [`Approval::check`] say what may still be acted on, at a [`Moment`].

mod approval;
mod authority;
mod delegation;
mod knowledge;
mod money;
mod powers;

pub use approval::Approval;
pub use authority::Authority;
pub use delegation::Delegation;
pub use knowledge::{Knowledge, Lifecycle, Moment};
pub use money::Money;
pub use powers::{Action, Powers};
