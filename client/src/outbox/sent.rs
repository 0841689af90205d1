//! What is known of the messages that were sent.

use std::fmt;

use aep_protocol::{Code, Digest, Envelope, Header, Id, Payload, Receipt, Record, json};
use aep_store::Rows;
use serde::{Deserialize, Serialize};

use crate::inbox::Lane;
use crate::tables::{self, OUTBOX, SENT, SENT_IDS, SentRow};
use crate::{Agent, Error, Path};

/// A message that was sent, and what is known of its fate.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sent {
    /// Its id, recipient, thread and times. One that had to be sealed again has a new id, and answers to both.
    pub header: Header,
    /// What it says, if its record is a payload.
    pub payload: Option<Payload>,
    /// The signed record.
    pub record: Record,
    /// Whether it is encrypted to its recipient.
    pub sealed: bool,
    /// `Direct` once the recipient's endpoint has signed for it.
    pub path: Path,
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
    /// The recipient's home has signed that the recipient acknowledged it, or the recipient that it stored it.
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

impl Agent {
    /// One sent message, as of the last [`fetch`](Self::fetch).
    pub async fn sent_message(&self, id: &Id) -> Result<Sent, Error> {
        let missing = || Error::NoSuchMessage(id.clone());
        let number = SENT_IDS.get(self.store(), id).await?.ok_or_else(missing)?;
        self.describe_sent(number, SENT.get(self.store(), &number).await?.ok_or_else(missing)?).await
    }

    /// Every message sent, oldest first, as of the last [`fetch`](Self::fetch).
    pub async fn sent(&self) -> Result<Vec<Sent>, Error> {
        self.sent_in(None).await
    }

    /// Those of a lane or, without one, of the application.
    pub(crate) async fn sent_in(&self, lane: Option<Lane>) -> Result<Vec<Sent>, Error> {
        let mut all = Vec::new();
        for (number, row) in SENT.scan(self.store(), Rows::first(usize::MAX)).await? {
            all.push(self.describe_sent(number, row).await?);
        }
        all.retain(|sent| sent.record.kind() != Receipt::KIND && Lane::of(sent.record.kind()) == lane);
        Ok(all)
    }

    async fn describe_sent(&self, number: u64, mut row: SentRow) -> Result<Sent, Error> {
        let envelope = if row.to_seal.is_none() { row.envelope()? } else { None };
        let record = tables::record_of(row.to_seal.as_deref(), envelope.as_ref())?;
        if row.awaits_receipt() && self.now() >= row.header.expires_at {
            row.code = Some(Code::Expired.to_string());
            row.detail = Some("its time is up, and no receipt has come".into());
        }
        let receipts =
            row.receipts.iter().map(|(receipt, _)| Record::from_stored(receipt).map_err(Error::damaged));
        Ok(Sent {
            header: row.header,
            payload: Payload::from_record(&record).ok(),
            record,
            sealed: row.to_seal.is_some(),
            path: row.path,
            status: row.status,
            in_outbox: row.status == Status::Queued && OUTBOX.get(self.store(), &number).await?.is_some(),
            receipts: receipts.collect::<Result<_, _>>()?,
            code: row.code,
            detail: row.detail,
        })
    }
}

impl SentRow {
    pub(super) fn plain(envelope: &Envelope) -> Self {
        let mut row = Self::new(envelope.header().clone(), None);
        row.set_envelope(envelope);
        row
    }

    pub(super) fn to_seal(header: Header, record: &Record) -> Self {
        Self::new(header, Some(json::encode(record)))
    }

    /// The same record, to be sealed again as if it had never been sent.
    pub(super) fn under_new_id(self, id: Id) -> Self {
        Self { reseals: self.reseals + 1, ..Self::new(Header { id, ..self.header }, self.to_seal) }
    }

    fn new(header: Header, to_seal: Option<String>) -> Self {
        Self {
            header,
            envelope: None,
            to_seal,
            reseals: 0,
            path: Path::Mailbox,
            status: Status::Queued,
            final_word: false,
            code: None,
            detail: None,
            resolved: None,
            handed_to: Vec::new(),
            sends: 0,
            receipts: Vec::new(),
        }
    }

    pub(crate) fn envelope(&self) -> Result<Option<Envelope>, Error> {
        self.envelope
            .as_ref()
            .map(|(text, _)| Envelope::parse(text.as_bytes()).map_err(Error::damaged))
            .transpose()
    }

    pub(super) fn set_envelope(&mut self, envelope: &Envelope) {
        self.envelope = Some((envelope.as_str().to_owned(), envelope.digest()));
    }

    pub(crate) fn digest(&self) -> Option<Digest> {
        self.envelope.as_ref().map(|(_, digest)| *digest)
    }

    pub(crate) fn awaits_receipt(&self) -> bool {
        matches!(self.status, Status::Queued | Status::Accepted)
    }
}
