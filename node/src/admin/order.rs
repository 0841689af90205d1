//! What an operator can ask for, carried out the same way on a running Gateway and a stopped one.

use std::time::Duration;

use aep_federation::{Federation, PeerStatus};
use aep_gateway::{Error, Gateway};
use aep_protocol::{ActorId, Card, GatewayUrl};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "order", rename_all = "snake_case")]
pub(super) enum Order {
    Invite { uses: u32, lifetime_ms: u64 },
    Identify { url: GatewayUrl },
    AddPeer(Candidate),
    RemovePeer { gateway: ActorId },
    Peers,
    CpuTime,
}

/// A Gateway that was found at a URL which its own Card names.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Candidate {
    /// Its identifier.
    pub gateway: ActorId,
    /// Its verified Card versions, the head last.
    pub cards: Vec<Card>,
}

impl Order {
    pub(super) async fn carry_out(
        self,
        gateway: &Gateway,
        federation: Option<&Federation>,
    ) -> Result<Value, Error> {
        let changes_list = matches!(self, Self::AddPeer(_) | Self::RemovePeer { .. });
        let result = match self {
            Self::Invite { uses, lifetime_ms } => {
                let expires_at = gateway.ports().clock.now() + Duration::from_millis(lifetime_ms);
                json!(gateway.create_invite(uses, expires_at).await?)
            }
            Self::Identify { url } => {
                let history = aep_federation::identify(gateway, &url).await?;
                json!(Candidate { gateway: history.actor(), cards: history.cards().to_vec() })
            }
            Self::AddPeer(candidate) => json!(gateway.add_peer(candidate.gateway, candidate.cards).await?),
            Self::RemovePeer { gateway: peer } => json!(gateway.remove_peer(peer).await?),
            Self::Peers => json!(match federation {
                Some(federation) => federation.peers().await?,
                None => PeerStatus::stored(gateway).await?,
            }),
            Self::CpuTime => {
                json!(Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default())
            }
        };
        // So that the change holds by the time that the operator reads the answer.
        if let Some(federation) = federation.filter(|_| changes_list) {
            federation.read_list().await?;
        }
        Ok(result)
    }
}
