use serde::Serialize;
use serde_json::json;

use crate::{ActorId, GatewayUrl, Problem, Record, Signer};

/// The content of a `gateway_list` record: the Gateways that a publisher federates with.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct GatewayList {
    /// Of a publisher's lists, the one with the highest `seq` wins.
    pub seq: u64,
    /// The publisher's own Gateway among them.
    pub gateways: Vec<Listing>,
}

/// One Gateway on a list.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Listing {
    /// Its identifier.
    pub gateway: ActorId,
    /// A hint for finding its Card.
    pub url: GatewayUrl,
    /// The name scopes that the publisher gives it.
    pub scopes: Vec<String>,
}

impl GatewayList {
    /// The record's `type`.
    pub const KIND: &str = "gateway_list";

    /// A list of these Gateways, with no scopes.
    pub fn new(seq: u64, gateways: impl IntoIterator<Item = (ActorId, GatewayUrl)>) -> Self {
        let listings =
            gateways.into_iter().map(|(gateway, url)| Listing { gateway, url, scopes: Vec::new() });
        Self { seq, gateways: listings.collect() }
    }

    /// Issues this as a record.
    pub fn sign(&self, signer: &Signer<'_>) -> Result<Record, Problem> {
        signer.record(Self::KIND, json!(self), None)
    }
}
