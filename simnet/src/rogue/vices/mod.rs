//! The behaviours that a scenario can name. They use only what any [`Behaviour`] can.

mod cards;
mod injection;
mod withholding;

use std::sync::Arc;
use std::time::Duration;

use aep_protocol::ActorId;
use serde_json::Value;

use super::Behaviour;
use crate::scenario::Vice;

/// The name of a vice, and a new behaviour of that kind.
pub(crate) fn built_in(vice: Vice) -> (&'static str, Arc<dyn Behaviour>) {
    let gap = |per_second: f64| Duration::from_secs_f64(1.0 / per_second);
    match vice {
        Vice::Drop { chance } => ("drop", Arc::new(withholding::Drop { chance })),
        Vice::Delay(delay) => ("delay", Arc::new(withholding::Delay(delay))),
        Vice::StaleCard => ("stale-card", Arc::new(cards::StaleCard)),
        Vice::Claim => ("claim", Arc::new(cards::Claim)),
        Vice::Forge(rate) => ("forge", Arc::new(injection::Forge { gap: gap(rate.0) })),
        Vice::Replay(rate) => {
            ("replay", Arc::new(injection::Replay { gap: gap(rate.0), seen: Default::default() }))
        }
        Vice::Flood(rate) => ("flood", Arc::new(injection::Flood { gap: gap(rate.0) })),
    }
}

fn actor(value: &Value) -> Option<ActorId> {
    value.as_str()?.parse().ok()
}
