//! What lies between hosts: delay, loss and faults.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use aep_ports::Random;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::link::Endpoint;

/// The simulated network. Hosts are known by name, and a name that ends in `.internal` is a private address.
#[derive(Clone)]
pub struct Network {
    state: Arc<Mutex<State>>,
    random: Arc<dyn Random>,
}

/// The requests that have reached a host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// In sessions.
    pub frames: u64,
    /// Over HTTP, from other Gateways.
    pub http_requests: u64,
    /// In all of those.
    pub bytes: u64,
}

#[derive(Default)]
pub(crate) struct State {
    latency: Duration,
    jitter: Duration,
    lost_answers_percent: u64,
    pub(crate) servers: BTreeMap<String, Server>,
    pub(crate) endpoints: BTreeMap<String, Endpoint>,
    pub(crate) hung: BTreeSet<String>,
    pub(crate) without_udp: BTreeSet<String>,
    partitions: BTreeSet<(String, String)>,
    pub(crate) traffic: BTreeMap<String, Traffic>,
    pub(crate) timers: JoinSet<()>,
}

#[derive(Clone)]
pub(crate) struct Server {
    pub(crate) router: axum::Router,
    pub(crate) crashed: Latch,
}

/// Something that happens once.
#[derive(Clone)]
pub(crate) struct Latch(Arc<Semaphore>);

impl Network {
    pub(crate) fn new(random: Arc<dyn Random>) -> Self {
        Self {
            state: Arc::new(Mutex::new(State { latency: Duration::from_millis(5), ..State::default() })),
            random,
        }
    }

    /// Sets the one-way delay, and the most that chance adds to it. Jitter lets requests overtake each other.
    pub fn set_delay(&self, latency: Duration, jitter: Duration) {
        let mut state = self.state();
        (state.latency, state.jitter) = (latency, jitter);
    }

    /// Loses this share of the answers between Gateways, after their requests have been carried out.
    pub fn lose_answers(&self, percent: u64) {
        self.state().lost_answers_percent = percent;
    }

    /// The host keeps its connections, and answers nothing.
    pub fn hang(&self, host: &str) {
        self.state().hung.insert(host.into());
    }

    /// The host can be reached over HTTP only.
    pub fn block_udp(&self, host: &str) {
        self.state().without_udp.insert(host.into());
        self.cut(|one, other| one == host || other == host);
    }

    /// Nothing passes between two hosts.
    pub fn partition(&self, one: &str, other: &str) {
        self.state().partitions.extend([(one.into(), other.into()), (other.into(), one.into())]);
        self.cut(|from, to| (from, to) == (one, other));
    }

    /// Ends every hang, block and partition, and the loss of answers.
    pub fn heal(&self) {
        let mut state = self.state();
        state.hung.clear();
        state.without_udp.clear();
        state.partitions.clear();
        state.lost_answers_percent = 0;
    }

    /// What has reached a host so far.
    pub fn traffic(&self, host: &str) -> Traffic {
        self.state().traffic.get(host).copied().unwrap_or_default()
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Servers and timers hold the network, which holds them.
    pub(crate) fn shut_down(&self) {
        let state = std::mem::take(&mut *self.state());
        drop(state);
    }

    pub(crate) async fn travel(&self) {
        let delay = {
            let state = self.state();
            state.latency + state.jitter * (self.random.number() % 1024) as u32 / 1024
        };
        tokio::time::sleep(delay).await;
    }

    pub(crate) fn loses_answer(&self) -> bool {
        self.random.number() % 100 < self.state().lost_answers_percent
    }
}

impl State {
    pub(crate) fn are_apart(&self, one: &str, other: &str) -> bool {
        self.partitions.contains(&(one.into(), other.into()))
    }
}

pub(crate) fn is_private(host: &str) -> bool {
    host.ends_with(".internal")
}

impl Latch {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Semaphore::new(0)))
    }

    pub(crate) fn set(&self) {
        self.0.close();
    }

    pub(crate) fn is_set(&self) -> bool {
        self.0.is_closed()
    }

    pub(crate) async fn wait(&self) {
        _ = self.0.acquire().await;
    }
}
