//! When each key speaks for an Actor.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use super::Card;
use crate::{PublicKey, Timestamp};

#[derive(Debug, Default)]
pub(super) struct Windows {
    keys: BTreeMap<PublicKey, Range<Timestamp>>,
    devices: Vec<(PublicKey, Range<Timestamp>)>,
    revoked: BTreeMap<PublicKey, Timestamp>,
    head_key: Option<PublicKey>,
}

impl Windows {
    /// The windows along the line from the first version to the head.
    pub(super) fn along(line: &[Card]) -> Self {
        let mut windows = Self::default();
        let Some(head) = line.last() else { return windows };
        let mut until = Timestamp::NEVER;
        for card in line.iter().rev() {
            windows.keys.entry(card.key()).or_insert(card.key_since()..until);
            until = card.key_since();
            for revocation in &card.content().revoked {
                let earliest = windows.revoked.entry(revocation.key).or_insert(Timestamp::NEVER);
                *earliest = revocation.effective_at.min(*earliest);
            }
        }
        let devices = head.content().device_keys.iter();
        windows.devices = devices
            .map(|device| (device.key, device.since..device.until.unwrap_or(Timestamp::NEVER)))
            .collect();
        windows.head_key = Some(head.key());
        windows
    }

    pub(super) fn revoked_since(&self, key: &PublicKey) -> Option<Timestamp> {
        self.revoked.get(key).copied()
    }

    /// Whether `key` is valid at some moment within `slack` of `time`, and not revoked by `time`.
    pub(super) fn covers(&self, key: &PublicKey, time: Timestamp, slack: Duration) -> bool {
        let revoked = |key: &PublicKey| self.revoked.get(key).is_some_and(|since| *since <= time);
        let near = |window: &Range<Timestamp>| {
            !window.is_empty() && window.start <= time + slack && time < window.end + slack
        };
        let as_device = || {
            !self.head_key.as_ref().is_some_and(revoked)
                && self.devices.iter().any(|(device, window)| device == key && near(window))
        };
        !revoked(key) && (self.keys.get(key).is_some_and(near) || as_device())
    }
}
