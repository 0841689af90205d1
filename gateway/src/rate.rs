//! How fast each sender may hand over mail.

use std::time::Duration;

use aep_protocol::{ActorId, MINUTE};
use hashlink::LruCache;
use tokio::time::Instant;

/// The senders remembered. One that is forgotten starts with a full allowance.
const MAX_SENDERS: usize = 100_000;

/// A leaky bucket for each sender, which holds one minute's allowance.
pub(crate) struct RateLimiter {
    /// What one envelope adds to a bucket; `None` for no limit.
    cost: Option<Duration>,
    empty_at: LruCache<ActorId, Instant>,
}

impl RateLimiter {
    pub(crate) fn new(per_minute: u32) -> Self {
        Self { cost: MINUTE.checked_div(per_minute), empty_at: LruCache::new(MAX_SENDERS) }
    }

    /// Counts one envelope, or says how long until there is room for it.
    pub(crate) fn admit(&mut self, sender: ActorId, now: Instant) -> Result<(), Duration> {
        let Some(cost) = self.cost else { return Ok(()) };
        let level =
            self.empty_at.get(&sender).map_or(Duration::ZERO, |at| at.saturating_duration_since(now)) + cost;
        if level > MINUTE {
            return Err(level - MINUTE);
        }
        self.empty_at.insert(sender, now + level);
        Ok(())
    }
}
