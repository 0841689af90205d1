//! The operator's own list of Gateways.

use aep_ports::Watch;
use aep_protocol::api::ListAnswer;
use aep_protocol::{ActorId, Card, Code, Digest, GatewayList, GatewayUrl, History, Kind, json};
use aep_store::{Rows, Transaction};

use crate::tables::{PEERS, SIGNED_LIST, SignedList, Topic};
use crate::writer::Operation;
use crate::{Core, Error, Gateway, directory};

/// Each is kept connected.
const MAX_PEERS: usize = 4096;

impl Gateway {
    /// Lists the Gateway with these Card versions. It answers whether that is a change.
    pub async fn add_peer(&self, peer: ActorId, cards: Vec<Card>) -> Result<bool, Error> {
        self.write(Add { peer, cards }).await
    }

    /// Takes a Gateway off the list. Its Card stays known, and mail that waits for it goes on waiting.
    pub async fn remove_peer(&self, peer: ActorId) -> Result<(), Error> {
        self.write(Remove(peer)).await
    }

    /// The listed Gateways.
    pub async fn peers(&self) -> Result<Vec<History>, Error> {
        let mut peers = Vec::new();
        for (peer, ()) in PEERS.scan(self.store(), Rows::first(MAX_PEERS)).await? {
            peers.extend(self.known(peer).await?.map(|known| known.history));
        }
        Ok(peers)
    }

    /// Notice of changes to the list, and to the Cards of those on it.
    pub fn watch_peers(&self) -> Box<dyn Watch> {
        self.store().watch(&Topic::Peers.bytes())
    }

    /// The `gateway-list` call. The list is signed again only when it has changed.
    pub async fn gateway_list(&self) -> Result<ListAnswer, Error> {
        let listed = [self.own_history().await?].into_iter().chain(self.peers().await?);
        let gateways: Vec<_> =
            listed.filter_map(|each| Some((each.actor(), each.home()?.url.clone()))).collect();
        let fingerprint = Digest::of_bytes(json::encode(&(self.core.key.public(), &gateways)).as_bytes());
        let record = match SIGNED_LIST.get(self.store(), &()).await? {
            Some(signed) if signed.fingerprint == fingerprint => signed.record,
            _ => self.write(Sign { gateways, fingerprint }).await?,
        };
        Ok(ListAnswer::new(json::decode(record.as_bytes()).map_err(Error::damaged)?))
    }
}

struct Add {
    peer: ActorId,
    cards: Vec<Card>,
}

impl Operation for Add {
    type Output = bool;

    async fn apply(&self, core: &Core, txn: &mut Transaction<'_>) -> Result<bool, Error> {
        if self.peer == core.id {
            return Err(Error::refused(
                Code::NotPermitted,
                "that is this Gateway itself; give the URL of another",
            ));
        }
        let history = directory::merge(core, txn, self.peer, &self.cards).await?.history;
        if history.kind() != Kind::Gateway || history.head()?.home().is_none() {
            return Err(Error::refused(
                Code::NotPermitted,
                format!("{} is not a Gateway with a URL", self.peer),
            ));
        }
        if txn.get(&PEERS, &self.peer).await?.is_some() {
            return Ok(false);
        }
        if txn.scan(&PEERS, Rows::first(MAX_PEERS)).await?.len() == MAX_PEERS {
            return Err(Error::refused(
                Code::TooLarge,
                format!("the list is full at {MAX_PEERS} Gateways; remove one first"),
            ));
        }
        txn.put(&PEERS, &self.peer, &())?;
        txn.announce(Topic::Peers.bytes());
        Ok(true)
    }
}

struct Remove(ActorId);

impl Operation for Remove {
    type Output = ();

    async fn apply(&self, _: &Core, txn: &mut Transaction<'_>) -> Result<(), Error> {
        txn.get(&PEERS, &self.0)
            .await?
            .ok_or_else(|| Error::refused(Code::NotFound, format!("{} is not on the list", self.0)))?;
        txn.delete(&PEERS, &self.0);
        txn.announce(Topic::Peers.bytes());
        Ok(())
    }
}

struct Sign {
    gateways: Vec<(ActorId, GatewayUrl)>,
    fingerprint: Digest,
}

impl Operation for Sign {
    type Output = String;

    async fn apply(&self, core: &Core, txn: &mut Transaction<'_>) -> Result<String, Error> {
        let last_seq = match txn.get(&SIGNED_LIST, &()).await? {
            Some(signed) if signed.fingerprint == self.fingerprint => return Ok(signed.record),
            other => other.map_or(0, |signed| signed.seq),
        };
        // Like a cursor, `seq` follows the clock, so a restored backup uses none twice.
        let seq = (last_seq + 1).max(core.now().as_millis());
        let record = json::encode(&GatewayList::new(seq, self.gateways.clone()).sign(&core.signer())?);
        txn.put(
            &SIGNED_LIST,
            &(),
            &SignedList { seq, fingerprint: self.fingerprint, record: record.clone() },
        )?;
        Ok(record)
    }
}
