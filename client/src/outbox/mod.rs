//! Sending: a message is stored first, and then offered to the home until it is taken or refused.

mod accepts;
mod flush;
mod offer;
mod outgoing;
mod receipts;
mod sent;
mod shortcut;

use aep_protocol::{Envelope, Header, Id, Receipt, ReceiptEntry, ReceiptStatus, Timestamp};
use aep_store::{Rows, Transaction};
pub use outgoing::{Body, Outgoing};
pub(crate) use receipts::Believed;
pub use sent::{Sent, Status};
pub(crate) use shortcut::Shortcuts;

use crate::identity::Me;
use crate::tables::{self, OUTBOX, SENT, SENT_IDS, SentRow, Waiting};
use crate::{Agent, Error, Message};

/// How many messages may pass while the oldest in the outbox still waits.
const MAX_OUTBOX_SPAN: u64 = 1_000_000;

impl Agent {
    /// Stores a message, seals it unless it is [`plain`](Outgoing::plain), and hands it to the home.
    ///
    /// If the home is away or busy this still succeeds, with [`Sent::in_outbox`] set: do not send the
    /// message again, since every later call retries it. A final refusal is [`Error::Rejected`].
    pub async fn send(&self, outgoing: Outgoing) -> Result<Sent, Error> {
        match self.unless_slow(self.current()).await {
            Some(Err(error)) if !error.is_transient() => return Err(error),
            _ => {}
        }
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
        self.store_outgoing(|me| self.sign_outgoing(me, &outgoing)).await
    }

    pub(crate) fn sign_outgoing(&self, me: &Me, outgoing: &Outgoing) -> Result<SentRow, Error> {
        let signer = me.signer(&self.ports);
        let (thread, expires_at) = (outgoing.thread.clone(), signer.now() + outgoing.lifetime);
        let header = Header { thread, expires_at, ..signer.header(outgoing.to) };
        let record = outgoing.body.sign(&signer)?;
        // Signed either way, so that what cannot fit an envelope is refused before it is stored.
        let plain = Envelope::sign(&header, &record, me.signing_key())?;
        Ok(if outgoing.plain { SentRow::plain(&plain) } else { SentRow::to_seal(header, &record) })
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
    ) -> Result<SentRow, Error> {
        let (signer, header) = (me.signer(&self.ports), about.header());
        let mut receipt = Receipt::new(status, header.from, self.id, signer.now());
        receipt.envelopes.push(ReceiptEntry::new(header.id.clone(), about.digest(), None));
        receipt.code = code.map(String::from);
        // Plain, since it says only what Gateways see anyway, and must reach a sender who has lost its keys.
        Ok(SentRow::plain(&signer.envelope(header.from, &receipt.sign(&signer)?)?))
    }

    async fn store_outgoing(&self, sign: impl Fn(&Me) -> Result<SentRow, Error>) -> Result<Id, Error> {
        let mut txn = Transaction::new(self.store());
        loop {
            let row = sign(&*self.me_in(&mut txn).await?)?;
            let number = put_in_outbox(&mut txn, &row).await?;
            if txn
                .scan(&OUTBOX, Rows::first(1))
                .await?
                .iter()
                .any(|(oldest, _)| number - oldest > MAX_OUTBOX_SPAN)
            {
                return Err(Error::OutboxFull);
            }
            if txn.commit().await? {
                return Ok(row.header.id);
            }
        }
    }
}

/// Sign with the identity that `txn` read, so that a rotation by another process makes it start again.
pub(crate) async fn put_in_outbox(txn: &mut Transaction<'_>, row: &SentRow) -> Result<u64, Error> {
    let number = tables::next_number(txn).await?;
    save_in_outbox(txn, number, row).map(|()| number)
}

fn save_in_outbox(txn: &mut Transaction<'_>, number: u64, row: &SentRow) -> Result<(), Error> {
    txn.put(&SENT, &number, row)?;
    txn.put(&SENT_IDS, &row.header.id, &number)?;
    Ok(txn.put(&OUTBOX, &number, &Waiting { to: row.header.to, not_before: Timestamp::default() })?)
}
