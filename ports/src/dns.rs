use std::io;
use std::net::IpAddr;

use async_trait::async_trait;

/// The DNS. Nothing that it says is believed: it only tells where to look for a Card.
#[async_trait]
pub trait Dns: Send + Sync {
    /// A host's addresses, of both families.
    async fn addresses(&self, host: &str) -> io::Result<Vec<IpAddr>>;

    /// The SRV records at `name`; none if there is no such name.
    async fn services(&self, name: &str) -> io::Result<Vec<Service>>;

    /// The TXT records at `name`, each with its strings joined; none if there is no such name.
    async fn texts(&self, name: &str) -> io::Result<Vec<String>>;
}

/// An SRV record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    /// The lowest is tried first.
    pub priority: u16,
    /// Within one priority, the highest is preferred.
    pub weight: u16,
    /// Without a final dot. It is empty where the domain says that it has no such service.
    pub host: String,
    /// The TCP port.
    pub port: u16,
}
