//! Waking this process's watchers after a commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use aep_ports::Watch;
use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// A topic, and a number that tells its watchers apart.
type Seat = (Vec<u8>, u64);

#[derive(Clone, Default)]
pub(super) struct Notices(Arc<Mutex<Watchers>>);

#[derive(Default)]
struct Watchers {
    seats: BTreeMap<Seat, Arc<Notify>>,
    seated: u64,
}

struct Watcher {
    notices: Notices,
    seat: Seat,
    bell: Arc<Notify>,
}

impl Notices {
    pub(super) fn watch(&self, topic: &[u8]) -> Box<dyn Watch> {
        let mut watchers = self.0.lock();
        watchers.seated += 1;
        let (seat, bell) = ((topic.to_vec(), watchers.seated), Arc::new(Notify::new()));
        watchers.seats.insert(seat.clone(), bell.clone());
        Box::new(Watcher { notices: self.clone(), seat, bell })
    }

    /// Wakes every watcher, for when it is not known what has changed.
    #[cfg(any(feature = "fjall", feature = "postgres"))]
    pub(super) fn announce_all(&self) {
        self.0.lock().seats.values().for_each(|bell| bell.notify_one());
    }

    pub(super) fn announce(&self, topics: Vec<Vec<u8>>) {
        let watchers = self.0.lock();
        for topic in topics {
            watchers
                .seats
                .range((topic.clone(), 0)..(topic, u64::MAX))
                .for_each(|(_, bell)| bell.notify_one());
        }
    }
}

#[async_trait]
impl Watch for Watcher {
    async fn changed(&self) {
        self.bell.notified().await;
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.notices.0.lock().seats.remove(&self.seat);
    }
}
