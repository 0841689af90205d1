//! Sending: a message is stored first, and then offered to the home until it is taken or refused.

mod accepts;
mod flush;
mod receipts;

use std::fmt;
use std::time::Duration;

use aep_protocol::{
    ActorId, Code, Envelope, Header, Id, Payload, Receipt, ReceiptEntry, ReceiptStatus, Record, Timestamp,
    json,
};
use aep_store::{Rows, Transaction};
pub(crate) use receipts::Believed;
use serde::{Deserialize, Serialize};

use crate::identity::Me;
use crate::tables::{self, OUTBOX, SENT, SENT_IDS, SentRow, Waiting};
use crate::{Agent, Error, Message};

/// How many messages may pass while the oldest in the outbox still waits.
const MAX_OUTBOX_SPAN: u64 = 1_000_000;

/// A message to send.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outgoing {
    /// The recipient.
    pub to: ActorId,
    /// What it says.
    pub payload: Payload,
    /// The conversation that it belongs to: by convention, the id of its first message.
    pub thread: Option<Id>,
    /// How long it may take to be read: 7 days, unless set lower.
    pub lifetime: Duration,
}

/// A message that was sent, and what is known of its fate.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sent {
    /// Its id, recipient, thread and times.
    pub header: Header,
    /// What it says.
    pub payload: Payload,
    /// How far it has come.
    pub status: Status,
    /// Whether it waits in this agent's own outbox, for the home to take it.
    pub in_outbox: bool,
    /// Why it was rejected, or last put off; `expired` if its time ran out with no receipt.
    pub code: Option<String>,
    /// The same in words, where there are any.
    pub detail: Option<String>,
    /// The verified receipts for it, oldest first.
    pub receipts: Vec<Record>,
}

/// How far a message has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// On its way: in this agent's outbox, or in that of its home.
    Queued,
    /// In the recipient's mailbox, by its Gateway's word.
    Accepted,
    /// The recipient's home has signed that the recipient acknowledged it.
    Delivered,
    /// The recipient has signed that it dealt with it.
    Processed,
    /// Refused or given up, by a Gateway or the recipient.
    Rejected,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Outgoing {
    /// Any payload, outside any thread.
    pub fn new(to: ActorId, payload: Payload) -> Self {
        Self { to, payload, thread: None, lifetime: Envelope::MAX_LIFETIME }
    }

    /// Plain text.
    pub fn text(to: ActorId, text: impl Into<String>) -> Self {
        Self::new(to, Payload::text(text))
    }

    /// An answer to `message`, in its thread or in one that it starts.
    pub fn reply(message: &Message, payload: Payload) -> Self {
        let Header { from, thread, id, .. } = &message.header;
        Self { thread: Some(thread.as_ref().unwrap_or(id).clone()), ..Self::new(*from, payload) }
    }
}

impl Agent {
    /// Stores a message and hands it to the home.
    ///
    /// If the home is away or busy this still succeeds, with [`Sent::in_outbox`] set: do not send the
    /// message again, since every later call retries it. A final refusal is [`Error::Rejected`].
    pub async fn send(&self, outgoing: Outgoing) -> Result<Sent, Error> {
        self.current()
            .await
            .map(drop)
            .or_else(|error| if error.is_transient() { Ok(()) } else { Err(error) })?;
        let id = self.enqueue(outgoing).await?;
        let delay = self.flush().await.err();
        match self.sent_message(&id).await? {
            Sent { status: Status::Rejected, code, detail, .. } => {
                Err(Error::Rejected { code: code.unwrap_or_default(), detail: detail.unwrap_or_default() })
            }
            sent if sent.in_outbox => match delay {
                Some(cause) if !cause.is_transient() => Err(Error::Stuck { id, cause: cause.into() }),
                _ => {
                    Ok(Sent { detail: delay.map(|error| error.to_string()).or(sent.detail.clone()), ..sent })
                }
            },
            sent => Ok(sent),
        }
    }

    /// Only stores a message. Queue many and [`flush`](Self::flush) once, to send them in batches.
    pub async fn enqueue(&self, outgoing: Outgoing) -> Result<Id, Error> {
        self.store_outgoing(|me| {
            let signer = me.signer(&self.ports);
            let (thread, expires_at) = (outgoing.thread.clone(), signer.now() + outgoing.lifetime);
            let header = Header { thread, expires_at, ..signer.header(outgoing.to) };
            Ok(Envelope::sign(&header, &outgoing.payload.sign(&signer)?, &me.stored.key)?)
        })
        .await
    }

    /// Tells the sender of `message`, under this agent's own signature, that it was dealt with.
    pub async fn mark_processed(&self, message: &Message) -> Result<(), Error> {
        self.answer(message, ReceiptStatus::Processed, None).await
    }

    /// Tells the sender of `message`, under this agent's own signature, that it is refused.
    pub async fn reject(&self, message: &Message, code: &str) -> Result<(), Error> {
        self.answer(message, ReceiptStatus::Rejected, Some(code)).await
    }

    async fn answer(
        &self,
        message: &Message,
        status: ReceiptStatus,
        code: Option<&str>,
    ) -> Result<(), Error> {
        self.store_outgoing(|me| self.own_receipt(me, &message.envelope, status, code)).await?;
        self.flush().await.or_else(|error| if error.is_transient() { Ok(()) } else { Err(error) })
    }

    pub(crate) fn own_receipt(
        &self,
        me: &Me,
        about: &Envelope,
        status: ReceiptStatus,
        code: Option<&str>,
    ) -> Result<Envelope, Error> {
        let (signer, header) = (me.signer(&self.ports), about.header());
        let mut receipt = Receipt::new(status, header.from, self.id, signer.now());
        receipt.envelopes.push(ReceiptEntry::new(header.id.clone(), about.digest(), None));
        receipt.code = code.map(String::from);
        Ok(signer.envelope(header.from, &receipt.sign(&signer)?)?)
    }

    async fn store_outgoing(&self, sign: impl Fn(&Me) -> Result<Envelope, Error>) -> Result<Id, Error> {
        let mut txn = Transaction::new(self.store());
        loop {
            let envelope = sign(&*self.me_in(&mut txn).await?)?;
            let (number, id) = put_in_outbox(&mut txn, &envelope).await?;
            if txn
                .scan(&OUTBOX, Rows::first(1))
                .await?
                .iter()
                .any(|(oldest, _)| number - oldest > MAX_OUTBOX_SPAN)
            {
                return Err(Error::OutboxFull);
            }
            if txn.commit().await? {
                return Ok(id);
            }
        }
    }

    /// One sent message, as of the last [`fetch`](Self::fetch).
    pub async fn sent_message(&self, id: &Id) -> Result<Sent, Error> {
        let missing = || Error::NoSuchMessage(id.clone());
        let number = SENT_IDS.get(self.store(), id).await?.ok_or_else(missing)?;
        let row = SENT.get(self.store(), &number).await?.ok_or_else(missing)?;
        self.describe_sent(number, row).await?.ok_or_else(missing)
    }

    /// Every message sent, oldest first, as of the last [`fetch`](Self::fetch).
    pub async fn sent(&self) -> Result<Vec<Sent>, Error> {
        let mut sent = Vec::new();
        for (number, row) in SENT.scan(self.store(), Rows::first(usize::MAX)).await? {
            sent.extend(self.describe_sent(number, row).await?);
        }
        Ok(sent)
    }

    /// `None` for one of this agent's own receipts, which is no message.
    async fn describe_sent(&self, number: u64, mut row: SentRow) -> Result<Option<Sent>, Error> {
        let envelope = row.envelope()?;
        let Some(payload) = payload_of(&envelope) else { return Ok(None) };
        if row.awaits_receipt() && self.now() >= envelope.header().expires_at {
            row.code = Some(Code::Expired.to_string());
            row.detail = Some("its time is up, and no receipt has come".into());
        }
        let receipts =
            row.receipts.iter().map(|(receipt, _)| json::decode(receipt.as_bytes()).map_err(Error::damaged));
        Ok(Some(Sent {
            header: envelope.header().clone(),
            payload,
            status: row.status,
            in_outbox: row.status == Status::Queued && OUTBOX.get(self.store(), &number).await?.is_some(),
            receipts: receipts.collect::<Result<_, _>>()?,
            code: row.code,
            detail: row.detail,
        }))
    }
}

impl SentRow {
    pub(crate) fn envelope(&self) -> Result<Envelope, Error> {
        Envelope::parse(self.envelope.as_bytes()).map_err(Error::damaged)
    }

    fn awaits_receipt(&self) -> bool {
        matches!(self.status, Status::Queued | Status::Accepted)
    }
}

fn payload_of(envelope: &Envelope) -> Option<Payload> {
    Payload::from_record(&envelope.record().ok()??).ok()
}

/// Sign with the identity that `txn` read, so that a rotation by another process makes it start again.
pub(crate) async fn put_in_outbox(
    txn: &mut Transaction<'_>,
    envelope: &Envelope,
) -> Result<(u64, Id), Error> {
    let (number, header) = (tables::next_number(txn).await?, envelope.header());
    let row = SentRow {
        envelope: envelope.as_str().to_owned(),
        status: Status::Queued,
        final_word: false,
        code: None,
        detail: None,
        resolved: None,
        handed_to: Vec::new(),
        sends: 0,
        receipts: Vec::new(),
    };
    txn.put(&SENT, &number, &row)?;
    txn.put(&SENT_IDS, &header.id, &number)?;
    txn.put(&OUTBOX, &number, &Waiting { to: header.to, not_before: Timestamp::default() })?;
    Ok((number, header.id.clone()))
}
