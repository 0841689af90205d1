//! SIGKILL under load. The senders never repeat what was answered, so nothing can cover up a loss.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use aep_client::Binding;
use aep_ports::Clock;
use aep_protocol::api::Register;
use aep_protocol::{ActorId, Card, Envelope, Genesis, Id, Kind, Payload, Receipt, Signer};
use aep_system::{SystemClock, SystemRandom};
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Desk, Gateway, block_on, eventually};

const KILLS: usize = 9;
const ANSWERS_BETWEEN_KILLS: usize = 150;

struct Actor {
    keys: Genesis,
    home: Binding,
    gateway: ActorId,
}

impl Actor {
    fn at(gateway: &Gateway<'_>) -> Self {
        block_on(async {
            let binding = gateway.binding();
            let home = binding.identify(SystemClock.now()).await.unwrap().home().unwrap().clone();
            let keys =
                Genesis::new(Kind::Agent, SystemClock.now(), &SystemRandom, |card| card.set("home", &home))
                    .unwrap();
            binding.register(&Register::new(keys.history.cards().to_vec())).await.unwrap();
            Self { keys, home: gateway.binding(), gateway: home.gateway }
        })
    }

    fn id(&self) -> ActorId {
        self.keys.history.actor()
    }

    fn signer(&self) -> Signer<'_> {
        Signer::new(self.id(), &self.keys.key, SystemClock.now(), &SystemRandom)
    }

    /// Sends batches until told to stop, and returns the ids that were answered, in order.
    async fn flood(&self, to: ActorId, answered: &AtomicUsize, stop: &AtomicBool) -> Vec<Id> {
        let mut sent = Vec::new();
        while !stop.load(Relaxed) {
            let sign =
                |_| self.signer().envelope(to, &Payload::text("load").sign(&self.signer()).unwrap()).unwrap();
            let batch: Vec<_> = (0..8).map(sign).collect();
            let taken = |results: Vec<Result<_, _>>| results.iter().all(Result::is_ok);
            while !self.home.send_batch::<_, Card>(&batch, &[]).await.is_ok_and(taken) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            sent.extend(batch.iter().map(|envelope| envelope.header().id.clone()));
            answered.fetch_add(batch.len(), Relaxed);
        }
        sent
    }

    /// Acknowledges whatever has come, so that kills also hit acks and their receipts.
    async fn acknowledge(&self) -> Option<bool> {
        let call = |action, params| self.signer().call(self.gateway, action, &params);
        let page = self.home.sync(&call("sync", json!({"limit": 200}))).await.ok()?;
        let Some(last) = page.entries.last() else { return Some(false) };
        self.home.ack(&call("ack", json!({"cursor": last.cursor}))).await.ok().map(|_| true)
    }

    async fn mailbox(&self) -> Vec<Envelope> {
        let (mut envelopes, mut after) = (Vec::new(), 0);
        loop {
            let call = self.signer().call(self.gateway, "sync", &json!({"after": after, "limit": 1000}));
            let page = self.home.sync(&call).await.unwrap();
            let Some(last) = page.entries.last() else { return envelopes };
            after = last.cursor;
            envelopes.extend(
                page.entries.iter().map(|entry| Envelope::parse(entry.envelope.get().as_bytes()).unwrap()),
            );
        }
    }
}

#[test]
fn no_answered_envelope_is_lost_doubled_or_reordered_and_each_gets_one_receipt() {
    let desk = Desk::new();
    let mut gateways = desk.federation(["north", "south"]);
    // Three senders whose mail crosses to South, and one whose mail stays there.
    let senders = [0, 0, 0, 1].map(|home| Actor::at(&gateways[home]));
    let recipient = Actor::at(&gateways[1]);
    let (answered, stop) = (AtomicUsize::new(0), AtomicBool::new(false));

    let sent = std::thread::scope(|scope| {
        let load = scope.spawn(|| {
            let floods = futures::future::join_all(
                senders.iter().map(|each| each.flood(recipient.id(), &answered, &stop)),
            );
            let reading = async {
                while !stop.load(Relaxed) {
                    recipient.acknowledge().await;
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
            };
            block_on(futures::future::join(floods, reading)).0
        });
        for kill in 0..KILLS {
            let enough = answered.load(Relaxed) + ANSWERS_BETWEEN_KILLS;
            eventually(|| answered.load(Relaxed) >= enough);
            let victims = &mut gateways[[0..1, 1..2, 0..2][kill % 3].clone()];
            victims.iter_mut().for_each(|victim| _ = victim.stop(Signal::KILL));
            victims.iter_mut().for_each(Gateway::serve);
        }
        stop.store(true, Relaxed);
        load.join().unwrap()
    });

    // Pooled connections belong to the runtime that made them.
    let reconnect = |actor: Actor, gateway: &Gateway<'_>| Actor { home: gateway.binding(), ..actor };
    let recipient = reconnect(recipient, &gateways[1]);
    eventually(|| gateways[0].peers()[0]["queued"] == 0);
    let arrived = block_on(async {
        while recipient.acknowledge().await.unwrap() {}
        recipient.mailbox().await
    });
    eventually(|| gateways[1].peers()[0]["queued"] == 0);
    assert_eq!(arrived.len(), answered.load(Relaxed));
    for ((sender, home), sent) in senders.into_iter().zip([0, 0, 0, 1]).zip(sent) {
        let from_sender = arrived.iter().map(Envelope::header).filter(|header| header.from == sender.id());
        assert!(from_sender.map(|header| &header.id).eq(&sent));
        let receipts = block_on(reconnect(sender, &gateways[home]).mailbox());
        let receipts =
            receipts.iter().map(|each| Receipt::from_record(&each.record().unwrap().unwrap()).unwrap());
        let named: Vec<_> = receipts
            .inspect(|receipt| assert_eq!(receipt.code, None))
            .flat_map(|receipt| receipt.envelopes)
            .map(|entry| entry.id)
            .collect();
        assert_eq!(named.len(), sent.len());
        assert_eq!(BTreeSet::from_iter(named), BTreeSet::from_iter(sent));
    }
}
