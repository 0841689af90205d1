//! How fast each sender, or each Gateway, may hand over mail.

use std::ops::{Add, Sub};
use std::time::Duration;

use hashlink::LruCache;

use crate::{ActorId, MINUTE};

/// The payers remembered. One that is forgotten starts with a full allowance.
const MAX_PAYERS: usize = 100_000;

/// A leaky bucket for each payer, which holds one minute's allowance. `T` is a moment on a steady clock.
pub struct RateLimiter<T> {
    empty_at: LruCache<ActorId, T>,
}

impl<T> Default for RateLimiter<T> {
    fn default() -> Self {
        Self { empty_at: LruCache::new(MAX_PAYERS) }
    }
}

impl<T: Copy + Ord + Add<Duration, Output = T> + Sub<Output = Duration>> RateLimiter<T> {
    /// Counts one envelope, or says how long until there is room for it.
    pub fn admit(&mut self, payer: ActorId, per_minute: u32, now: T) -> Result<(), Duration> {
        let cost = MINUTE / per_minute.max(1);
        let level = self.empty_at.get(&payer).map_or(Duration::ZERO, |at| now.max(*at) - now) + cost;
        if level > MINUTE {
            return Err(level - MINUTE);
        }
        self.empty_at.insert(payer, now + level);
        Ok(())
    }
}
