//! How fast each sender, Gateway or address may use something.

use std::hash::Hash;
use std::ops::{Add, Sub};
use std::time::Duration;

use hashlink::LruCache;

use crate::{ActorId, MINUTE};

/// The payers remembered. One that is forgotten starts with a full allowance.
const MAX_PAYERS: usize = 100_000;

/// A leaky bucket for each payer, which holds one period's allowance. `T` is a moment on a steady clock.
pub struct RateLimiter<T, Payer = ActorId> {
    period: Duration,
    empty_at: LruCache<Payer, T>,
}

impl<T, Payer: Eq + Hash> Default for RateLimiter<T, Payer> {
    fn default() -> Self {
        Self::per(MINUTE)
    }
}

impl<T, Payer: Eq + Hash> RateLimiter<T, Payer> {
    /// One whose allowances are for `period`. By default they are for a minute.
    pub fn per(period: Duration) -> Self {
        Self { period, empty_at: LruCache::new(MAX_PAYERS) }
    }
}

impl<T: Copy + Ord + Add<Duration, Output = T> + Sub<Output = Duration>, Payer: Eq + Hash>
    RateLimiter<T, Payer>
{
    /// Counts one use, or says how long until there is room for it.
    pub fn admit(&mut self, payer: Payer, allowance: u32, now: T) -> Result<(), Duration> {
        self.admit_many(payer, 1, allowance, now)
    }

    /// Counts `uses` at once. More than a whole allowance count as one allowance, or they would never pass.
    pub fn admit_many(&mut self, payer: Payer, uses: u32, allowance: u32, now: T) -> Result<(), Duration> {
        let cost = self.period / allowance.max(1) * uses.min(allowance.max(1));
        let level = self.empty_at.get(&payer).map_or(Duration::ZERO, |at| now.max(*at) - now) + cost;
        if level > self.period {
            return Err(level - self.period);
        }
        self.empty_at.insert(payer, now + level);
        Ok(())
    }
}
