//! What a crate such as `aep-direct` plugs into: other ways to send and receive, and other kinds of record.
//!
//! An application needs none of this.

use std::sync::Arc;

use aep_ports::{Ports, Reach, Watch};
use aep_protocol::api::{Entry, Freshness};
use aep_protocol::{
    ActorId, Card, Draft, Envelope, Evidence, GatewayUrl, History, Id, ReceiptStatus, Record, Signer,
    Timestamp,
};
use aep_store::{Rows, Transaction};
use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::inbox::{self, MAIL_TOPIC};
pub use crate::inbox::{Admitted, Charge, Lane};
use crate::outbox::{self, Shortcuts};
use crate::tables::{OUTBOX, UNREAD};
use crate::{Agent, Error, Message, Outgoing, Path};

/// A way to a recipient's own endpoint, which is tried before its mailbox.
#[async_trait]
pub trait Shortcut: Send + Sync {
    /// Whether to try the endpoints of this Card. With `last_resort`, the home is away too.
    async fn is_worth_trying(&self, recipient: &Card, last_resort: bool) -> Result<bool, Error>;

    /// Hands the parcel over within a second. The agent verifies the reply, and without a receipt uses the mailbox.
    async fn deliver(&self, parcel: &Parcel<'_>) -> Result<Reply, Error>;
}

/// Envelopes for one recipient.
#[non_exhaustive]
pub struct Parcel<'a> {
    /// The sender's Card versions.
    pub sender: &'a History,
    /// The head of the recipient's Card.
    pub recipient: &'a Card,
    /// In the order of sending.
    pub envelopes: &'a [Envelope],
    /// The sender's leave to write to the recipient.
    pub invitation: Option<&'a Record>,
    /// Where the recipient's Card may lead.
    pub reach: Reach,
}

/// What came back for a parcel. It is empty if nothing did.
#[derive(Default)]
#[non_exhaustive]
pub struct Reply {
    /// Not yet tied to the recipient.
    pub receipts: Vec<Record>,
    /// Versions of the recipient's Card.
    pub cards: Vec<Card>,
}

/// The inside of an agent.
#[derive(Clone, Copy)]
pub struct Hooks<'a>(pub(crate) &'a Agent);

impl Agent {
    /// For a crate that extends the agent.
    pub fn hooks(&self) -> Hooks<'_> {
        Hooks(self)
    }
}

impl<'a> Hooks<'a> {
    /// The ports that it runs on.
    pub fn ports(self) -> &'a Ports {
        &self.0.ports
    }

    /// The same agent, trying `shortcut` first.
    pub fn with_shortcut(self, shortcut: Arc<dyn Shortcut>) -> Agent {
        Agent { shortcuts: Some(Arc::new(Shortcuts::new(shortcut))), ..self.0.clone() }
    }

    /// Signs with the agent's current key.
    pub async fn sign<T>(self, sign: impl FnOnce(&Signer<'_>) -> T) -> Result<T, Error> {
        Ok(sign(&self.0.me().await?.signer(&self.0.ports)))
    }

    /// What is held of an Actor's Card, with no call to any Gateway.
    pub async fn held(self, actor: ActorId) -> Result<Option<History>, Error> {
        self.0.contact(actor).await
    }

    /// What the home finds of an Actor's Card, merged with what is held.
    pub async fn look_up(self, actor: ActorId, freshness: Freshness) -> Result<History, Error> {
        self.0
            .wherever_home_is(|| async { self.0.look_up(&*self.0.me().await?, actor, freshness).await })
            .await
    }

    /// An Actor's Card and revocations by the second path, and whether its home took part.
    pub async fn confirm(self, actor: ActorId) -> Result<(History, bool), Error> {
        self.0.look_up_afresh(actor).await.map(|found| (found.history, !found.unconfirmed))
    }

    /// Publishes an update of the Card. `edit` is given the version's date.
    pub async fn amend_card(self, edit: impl Fn(Draft, Timestamp) -> Draft) -> Result<(), Error> {
        self.0.add_version(|draft, _, now| edit(draft, now)).await?;
        self.0.publish_change().await
    }

    /// As [`Agent::enqueue`], once `txn` commits.
    pub async fn enqueue_in(self, txn: &mut Transaction<'_>, outgoing: &Outgoing) -> Result<Id, Error> {
        let row = self.0.sign_outgoing(&*self.0.me_in(txn).await?, outgoing)?;
        outbox::put_in_outbox(txn, &row).await.map(|_| row.header.id)
    }

    /// As [`Agent::reject`], once `txn` commits.
    pub async fn reject_in(
        self,
        txn: &mut Transaction<'_>,
        envelope: &Envelope,
        code: &str,
    ) -> Result<(), Error> {
        let row =
            self.0.own_receipt(&*self.0.me_in(txn).await?, envelope, ReceiptStatus::Rejected, Some(code))?;
        outbox::put_in_outbox(txn, &row).await.map(drop)
    }

    /// The envelope in which a message came.
    pub fn envelope_of(message: &Message) -> &Envelope {
        &message.envelope
    }

    /// A message as [`Agent::export`] gives it, without the Cards.
    pub fn evidence_of(message: Message) -> Evidence {
        let mut evidence = Evidence::default();
        (evidence.envelope, evidence.appended_at) = (Some(message.envelope), Some(message.appended_at));
        evidence.opened = message.sealed.then_some(message.record);
        evidence
    }

    /// Takes the home's URL from these versions of its Card, if they name a new one at which it answers.
    pub async fn follow_home(self, cards: &[Card]) -> Result<(), Error> {
        self.0.follow(&*self.0.me().await?, [cards.to_vec()].into_iter()).await.map(drop)
    }

    /// Merges Card versions that came from elsewhere than the home.
    pub async fn remember(self, actor: ActorId, cards: &[Card]) -> Result<History, Error> {
        self.0.remember(actor, cards, true).await
    }

    /// Whether an Actor is on the block list.
    pub async fn is_blocked(self, actor: ActorId) -> Result<bool, Error> {
        self.0.is_blocked(actor).await
    }

    /// Renews the Card if that is due, and publishes it if the home lacks it.
    pub async fn keep_current(self) -> Result<(), Error> {
        self.0.current().await.map(drop)
    }

    /// Makes a signed call at the home, or else at `elsewhere`. `body` puts the call in its request.
    pub async fn call<T: DeserializeOwned>(
        self,
        (elsewhere, path): (Option<&GatewayUrl>, &str),
        (subject, action, params): (Option<ActorId>, &str, &Value),
        body: impl Fn(Value) -> Value + Sync,
    ) -> Result<T, Error> {
        let call = || async {
            let me = if elsewhere.is_some() { self.0.me().await? } else { self.0.current().await? };
            let (binding, body) = (&self.0.chosen(elsewhere.unwrap_or(&me.home.url)), &body);
            let send = |call: Value| async move { binding.post(path, &body(call)).await };
            Ok(self.0.signed(&me, (subject.unwrap_or(me.home.gateway), action, params), send).await?)
        };
        if elsewhere.is_some() { call().await } else { self.0.wherever_home_is(call).await }
    }

    /// Applies the contact policy, with any invitation among `records`, and says if `sender` is on the allow list.
    pub async fn check_contact(self, sender: ActorId, records: &[Record]) -> Result<bool, Error> {
        self.0.check_contact(&*self.0.me().await?, sender, records).await
    }

    /// Judges and stores envelopes straight from a sender that has passed [`check_contact`](Self::check_contact).
    pub async fn admit(
        self,
        sender: &History,
        envelopes: &[Envelope],
        charge: &Charge<'_>,
    ) -> Result<Admitted, Error> {
        self.0.admit(sender, envelopes, charge).await
    }

    /// Judges and stores entries that the home has pushed. They may be acknowledged afterwards.
    pub async fn store_pushed(self, entries: &[Entry]) -> Result<(), Error> {
        let entries = entries.iter().map(|entry| (entry.appended_at, entry.envelope.get()));
        self.0.judge_and_store(entries.collect(), Path::Push).await
    }

    /// As [`Agent::fetch`], waiting at most `wait`, and at most 30 seconds, for the first entry.
    pub async fn fetch_waiting(self, wait: std::time::Duration) -> Result<(), Error> {
        self.0.fetch_waiting(wait).await
    }

    /// As [`Agent::take_unread`], for the oldest alone.
    pub async fn take_next(self) -> Result<Option<Message>, Error> {
        Ok(self.0.take_up_to(1).await?.pop())
    }

    /// Whether any stored message is unread.
    pub async fn has_unread(self) -> Result<bool, Error> {
        Ok(!UNREAD.scan(self.0.store(), Rows::first(1)).await?.is_empty())
    }

    /// Whether anything waits in the outbox.
    pub async fn has_unsent(self) -> Result<bool, Error> {
        Ok(!OUTBOX.scan(self.0.store(), Rows::first(1)).await?.is_empty())
    }

    /// As [`take_next`](Self::take_next). It stays unread unless `txn` commits.
    pub async fn take_next_in(self, txn: &mut Transaction<'_>) -> Result<Option<Message>, Error> {
        Ok(self.0.take_unread_in(txn, 1).await?.pop())
    }

    /// Notice of mail that has been stored, by whichever path.
    pub fn watch_mail(self) -> Box<dyn Watch> {
        self.0.store().watch(MAIL_TOPIC)
    }

    /// What [`Agent::sent`] leaves out: the messages sent in a lane, oldest first.
    pub async fn sent_in(&self, lane: Lane) -> Result<Vec<crate::Sent>, Error> {
        self.0.sent_in(Some(lane)).await
    }

    /// The oldest messages of a lane. They are gone once `txn` commits.
    pub async fn take_aside(self, txn: &mut Transaction<'_>, lane: Lane) -> Result<Vec<Message>, Error> {
        inbox::take_aside(txn, lane).await
    }
}
