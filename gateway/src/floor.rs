//! Where a scan for work that has fallen due begins.

use std::time::Duration;

use aep_protocol::{MINUTE, Timestamp};
use tokio::time::Instant;

/// How far behind the clock a new row can land, by the time that it is committed.
const LATE_COMMIT: Duration = Duration::from_secs(5);
/// Another process may have stalled, or have a slower clock.
const LATE_SHARED_COMMIT: Duration = MINUTE;

/// Deleted rows slow a scan until they are compacted, so most scans start where the last ended.
#[derive(Debug, Default)]
pub struct Floor {
    at: Timestamp,
    full_scan_at: Option<Instant>,
}

impl Floor {
    /// A full scan finds a row that landed later than was allowed for.
    pub const FULL_SCAN_EVERY: Duration = Duration::from_mins(10);

    pub(crate) fn start(&mut self, now: Timestamp, is_shared: bool) -> Timestamp {
        if self.full_scan_at.is_none_or(|due| due <= Instant::now()) {
            (self.at, self.full_scan_at) =
                (Timestamp::default(), Some(Instant::now() + Self::FULL_SCAN_EVERY));
        }
        self.at = self.at.min(now - if is_shared { LATE_SHARED_COMMIT } else { LATE_COMMIT });
        self.at
    }

    /// No row is left before `time`.
    pub(crate) fn raise_to(&mut self, time: Timestamp) {
        self.at = time;
    }
}

#[cfg(test)]
mod tests {
    use aep_protocol::DAY;

    use super::*;

    #[test]
    fn a_scan_starts_where_the_last_ended_but_allows_for_late_commits_and_is_full_now_and_then() {
        let (mut floor, now) = (Floor::default(), Timestamp::default() + DAY);
        assert_eq!(floor.start(now, false), Timestamp::default());
        floor.raise_to(now);
        assert_eq!(floor.start(now + MINUTE, false), now);
        assert_eq!(floor.start(now, false), now - LATE_COMMIT);
        assert_eq!(floor.start(now, true), now - LATE_SHARED_COMMIT);
        floor.full_scan_at = Some(Instant::now());
        assert_eq!(floor.start(now, false), Timestamp::default());
    }
}
