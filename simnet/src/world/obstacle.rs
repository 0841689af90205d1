use std::collections::BTreeSet;
use std::sync::Arc;

/// Hosts, by the order in which they were made.
pub(crate) type Sites = Arc<BTreeSet<usize>>;

/// Something in the way of traffic.
#[derive(Clone, Debug)]
pub(crate) enum Obstacle {
    /// Nothing passes from the first hosts to the second.
    Barrier(Sites, Sites),
    /// They keep their connections, and answer nothing.
    Hang(Sites),
    /// Only HTTP passes to and from them.
    NoUdp(Sites),
    /// This share of their answers to other Gateways is lost, after the request was carried out.
    LostAnswers(Sites, f64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Transport {
    Quic,
    Http,
}

impl Obstacle {
    pub(super) fn blocks(&self, from: usize, to: usize, transport: Transport) -> bool {
        match self {
            Self::Barrier(senders, receivers) => senders.contains(&from) && receivers.contains(&to),
            Self::NoUdp(sites) => {
                transport == Transport::Quic && (sites.contains(&from) || sites.contains(&to))
            }
            Self::Hang(_) | Self::LostAnswers(..) => false,
        }
    }

    /// Every connection that it can break has an end among these.
    pub(super) fn breaks_connections_of(&self) -> Option<&Sites> {
        match self {
            Self::Barrier(one, other) => Some(if one.len() < other.len() { one } else { other }),
            Self::NoUdp(sites) => Some(sites),
            Self::Hang(_) | Self::LostAnswers(..) => None,
        }
    }
}
