use std::collections::BTreeSet;

use aep_protocol::LinkAddress;
use aep_protocol::api::Attempt;
use async_trait::async_trait;
use bytes::Bytes;

/// Connections to peer Gateways, authenticated by peer id, that carry requests and their answers.
///
/// Requests on one connection may overtake each other. The caller bounds every wait.
#[async_trait]
pub trait Link: Send + Sync {
    /// This node's peer id, and where others can dial it.
    fn address(&self) -> LinkAddress;

    /// Sets the only peer ids that may be connected. Any other is dropped as its handshake ends.
    fn admit(&self, peer_ids: BTreeSet<String>);

    /// Dials a peer, unless it is connected already.
    async fn connect(&self, to: &LinkAddress) -> Result<(), LinkError>;

    /// Ends the connection to a peer, which may open another.
    fn disconnect(&self, peer_id: &str);

    /// The name of the transport, such as `quic`, by which a peer is connected now.
    fn transport(&self, peer_id: &str) -> Option<&'static str>;

    /// Why a peer is connected by another transport than the best.
    fn detour(&self, _peer_id: &str) -> Option<String> {
        None
    }

    /// Tries each transport of a peer afresh, and leaves any connection to it alone.
    async fn probe(&self, _to: &LinkAddress) -> Vec<Attempt> {
        Vec::new()
    }

    /// Sends a frame to a connected peer, and waits for the frame that answers it.
    async fn request(&self, peer_id: &str, frame: Bytes) -> Result<Bytes, LinkError>;

    /// The next thing that a peer did, or `None` once the link is closed. It has one reader.
    async fn next_event(&self) -> Option<LinkEvent>;
}

/// Answers a request. Dropping it fails the request.
pub type Reply = Box<dyn FnOnce(Bytes) + Send>;

/// Something that a peer did.
#[non_exhaustive]
pub enum LinkEvent {
    /// It sent a request.
    Request {
        /// Who, as the handshake proved.
        peer_id: String,
        /// What.
        frame: Bytes,
        /// The way back.
        reply: Reply,
    },
    /// Its last connection ended.
    Disconnected {
        /// Who.
        peer_id: String,
    },
}

/// Why a peer was not reached.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LinkError {
    /// Every address of the peer is one that this node may not dial.
    #[error("{0} is a loopback, private or link-local address")]
    PrivateAddress(String),
    /// Dialling or the exchange failed. The peer may still have acted on a request.
    #[error("{0}")]
    Failed(String),
}
