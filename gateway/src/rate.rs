//! How fast each sender, or each Gateway, may hand over mail.

use std::time::Duration;

use aep_protocol::{ActorId, MINUTE};
use hashlink::LruCache;
use tokio::time::Instant;

/// The payers remembered. One that is forgotten starts with a full allowance.
const MAX_PAYERS: usize = 100_000;

/// A leaky bucket for each payer, which holds one minute's allowance.
pub(crate) struct RateLimiter {
    empty_at: LruCache<ActorId, Instant>,
}

impl Default for RateLimiter {
    fn default() -> Self {
        Self { empty_at: LruCache::new(MAX_PAYERS) }
    }
}

impl RateLimiter {
    /// Counts one envelope, or says how long until there is room for it.
    pub(crate) fn admit(&mut self, payer: ActorId, per_minute: u32, now: Instant) -> Result<(), Duration> {
        let cost = MINUTE / per_minute.max(1);
        let level =
            self.empty_at.get(&payer).map_or(Duration::ZERO, |at| at.saturating_duration_since(now)) + cost;
        if level > MINUTE {
            return Err(level - MINUTE);
        }
        self.empty_at.insert(payer, now + level);
        Ok(())
    }
}
