use std::sync::Arc;
use std::time::Duration;

use aep_client::{Agent, Enrolment};
use aep_config::{Config, Registration};
use aep_ports::{Clock, Ports, Random};
use aep_protocol::Timestamp;
use parking_lot::Mutex;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use tokio::time::Instant;

use crate::http::SimHttp;
use crate::{Disk, Error, Host, Network};

/// The start of 2027.
const BEGINNING: Timestamp = Timestamp::from_millis(1_798_761_600_000);

/// One run's clock, randomness and network. Cheap to clone.
#[derive(Clone)]
pub struct World {
    clock: Arc<VirtualClock>,
    random: Arc<SeededRandom>,
    network: Network,
}

struct VirtualClock(Instant);

struct SeededRandom(Mutex<ChaCha8Rng>);

impl World {
    pub(crate) fn new(seed: u64) -> Self {
        let random = Arc::new(SeededRandom(Mutex::new(ChaCha8Rng::seed_from_u64(seed))));
        Self { clock: Arc::new(VirtualClock(Instant::now())), network: Network::new(random.clone()), random }
    }

    /// The time on every clock.
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// The seeded randomness.
    pub fn random(&self) -> &dyn Random {
        &*self.random
    }

    /// The network, for making faults.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// Starts a Gateway with open registration, and otherwise the default settings as `adjust` leaves them.
    pub async fn gateway(&self, name: &str, adjust: impl FnOnce(&mut Config)) -> Result<Host, Error> {
        let mut config = Config::default();
        config.registration = Registration::Open;
        adjust(&mut config);
        Host::create(self, name, config).await
    }

    /// Starts Gateways that all list each other.
    pub async fn federation<const N: usize>(&self, names: [&str; N]) -> Result<[Host; N], Error> {
        self.federation_with(names, |_| {}).await
    }

    /// As [`federation`](Self::federation), with other settings.
    pub async fn federation_with<const N: usize>(
        &self,
        names: [&str; N],
        adjust: impl Fn(&mut Config),
    ) -> Result<[Host; N], Error> {
        let mut hosts = Vec::new();
        for name in names {
            let host = self.gateway(name, &adjust).await?;
            for earlier in &hosts {
                host.list(earlier).await?;
                earlier.list(&host).await?;
            }
            hosts.push(host);
        }
        // Time for the sessions to open.
        tokio::time::sleep(Duration::from_secs(3)).await;
        Ok(hosts.try_into().map_err(|_| "a Gateway is missing")?)
    }

    /// Makes an agent that lives at `home`.
    pub async fn agent(&self, home: &Host) -> Result<Agent, Error> {
        let (ports, enrolment) = (self.agent_ports(Arc::default()), Enrolment::at(home.url().clone()));
        Ok(Agent::create(ports, &enrolment, |_, _| Ok(())).await?)
    }

    /// Ports for an agent that keeps its keys and mail on `disk`.
    pub fn agent_ports(&self, disk: Arc<Disk>) -> Ports {
        self.ports(None, disk)
    }

    pub(crate) fn ports(&self, host: Option<&str>, disk: Arc<Disk>) -> Ports {
        let http = SimHttp { network: self.network.clone(), host: host.map(String::from) };
        Ports::new(self.clock.clone(), self.random.clone(), disk, Arc::new(http))
    }
}

impl Clock for VirtualClock {
    fn now(&self) -> Timestamp {
        BEGINNING + self.0.elapsed()
    }
}

impl Random for SeededRandom {
    fn fill(&self, bytes: &mut [u8]) {
        self.0.lock().fill_bytes(bytes);
    }
}
