//! Multiaddresses in Cards, and the socket addresses behind them.

use std::net::{IpAddr, SocketAddr};

use aep_ports::{Dns, LinkError, Reach};
use aep_system::guard;
use libp2p::Multiaddr;
use libp2p::multiaddr::Protocol;

/// A Card may name any number, and each costs a DNS query and a handshake.
const MAX_ADDRESSES: usize = 8;

pub(super) fn multiaddr(host: &str, port: u16) -> Multiaddr {
    let host = host.parse().map_or_else(|_| Protocol::Dns(host.into()), |ip: IpAddr| ip.into());
    Multiaddr::empty().with(host).with(Protocol::Udp(port)).with(Protocol::QuicV1)
}

pub(super) fn of_socket(address: SocketAddr) -> Multiaddr {
    multiaddr(&address.ip().to_string(), address.port())
}

/// `None` for an address of another transport, which a later release may have published.
pub(super) fn host_and_port(address: &Multiaddr) -> Option<(String, u16)> {
    let parts: Vec<_> = address.iter().filter(|part| !matches!(part, Protocol::P2p(_))).collect();
    let [host, Protocol::Udp(port), Protocol::QuicV1] = &parts[..] else { return None };
    match host {
        Protocol::Ip4(ip) => Some((ip.to_string(), *port)),
        Protocol::Ip6(ip) => Some((ip.to_string(), *port)),
        Protocol::Dns(name) | Protocol::Dns4(name) | Protocol::Dns6(name) => Some((name.to_string(), *port)),
        _ => None,
    }
}

/// Resolves names here, so that libp2p is given only addresses that the guard has seen.
pub(super) async fn dialable(
    dns: Option<&dyn Dns>,
    addresses: &[String],
    reach: Reach,
) -> Result<Vec<Multiaddr>, LinkError> {
    let (mut allowed, mut cause) = (Vec::new(), LinkError::Failed("its Card names no QUIC address".into()));
    let named = addresses.iter().filter_map(|address| host_and_port(&address.parse().ok()?));
    for (host, port) in named.take(MAX_ADDRESSES) {
        match guard::resolve(dns, &host, port, reach).await {
            Ok(found) if found.is_empty() => cause = LinkError::PrivateAddress(host),
            Ok(found) => allowed.extend(found.into_iter().map(of_socket)),
            Err(error) => cause = LinkError::Failed(format!("{host}: {error}")),
        }
    }
    allowed.truncate(MAX_ADDRESSES);
    if allowed.is_empty() { Err(cause) } else { Ok(allowed) }
}
