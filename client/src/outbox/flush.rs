//! Offering the outbox to the home. Gateways deduplicate, so offering anything twice is safe.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use aep_protocol::api::{Freshness, MAX_BATCH, SendStatus, Taken};
use aep_protocol::{ActorId, Card, Code, Envelope, HOUR, History, Problem, Receipt};
use aep_store::{Rows, Transaction};

use super::accepts::accepts;
use super::{Status, payload_of};
use crate::identity::Me;
use crate::tables::{CONTACTS, OUTBOX, RESENDS, SENT, Waiting};
use crate::{Agent, CallError, Error};

/// Leaves room in a request for the Cards that go along.
const BATCH_BYTES: usize = 2 << 20;
const LONGEST_DELAY: Duration = Duration::from_mins(5);

/// One message on its way through a flush.
struct Offer {
    number: u64,
    envelope: Envelope,
    /// False for a receipt, which allows nobody.
    is_message: bool,
    /// The recipient's home and Card version.
    resolved: Option<(Option<ActorId>, u64)>,
    /// Set early for a message that is not worth offering.
    outcome: Option<Outcome>,
}

#[derive(Clone)]
enum Outcome {
    Taken(Taken),
    Later(Problem),
    Never { code: &'static str, detail: String },
}

/// Each recipient's Card, resolved once for a flush.
type Recipients = BTreeMap<ActorId, Result<History, Problem>>;

impl From<Problem> for Outcome {
    fn from(problem: Problem) -> Self {
        if problem.code.is_retryable() {
            Self::Later(problem)
        } else {
            Self::Never { code: problem.code.as_str(), detail: problem.detail }
        }
    }
}

impl Agent {
    /// Offers the home everything in the outbox that is due, in order.
    ///
    /// A message that has had no receipt is offered again after an hour, then after two, and so on,
    /// in case a Gateway was restored from a backup that lacks it.
    pub async fn flush(&self) -> Result<(), Error> {
        self.requeue_unanswered().await?;
        // A recipient whose earlier mail waits gets none of its later mail first.
        let (mut waiting, mut recipients, mut from) = (BTreeSet::new(), Recipients::new(), 0);
        loop {
            let rows = OUTBOX.scan(self.store(), Rows::first(MAX_BATCH).from(&from)).await?;
            // After the rows, so that it is no older than any of them, whatever another process does.
            let me = self.current().await?;
            if rows.is_empty() {
                return Ok(());
            }
            let (mut offers, mut bytes) = (Vec::new(), 0);
            for (number, Waiting { to, not_before }) in rows {
                from = number + 1;
                if waiting.contains(&to)
                    || (self.now() < not_before && not_before <= self.now() + LONGEST_DELAY)
                {
                    waiting.insert(to);
                    continue;
                }
                let offer = self.prepare(&me, number, &mut recipients).await?;
                bytes += offer.envelope.as_str().len();
                offers.push(offer);
                if bytes >= BATCH_BYTES {
                    break;
                }
            }
            self.offer(&me, &mut offers, &recipients).await?;
            let delayed = offers.iter().filter(|offer| matches!(offer.outcome, Some(Outcome::Later(_))));
            waiting.extend(delayed.map(|offer| offer.envelope.header().to));
            self.record(&me, &offers).await?;
        }
    }

    async fn prepare(&self, me: &Me, number: u64, recipients: &mut Recipients) -> Result<Offer, Error> {
        let row = SENT
            .get(self.store(), &number)
            .await?
            .ok_or_else(|| Error::damaged("the outbox names a message that is missing"))?;
        let mut envelope = row.envelope()?;
        if *envelope.key() != me.head.key() {
            envelope = envelope.sign_again(&me.stored.key)?;
        }
        let (mut resolved, record) = (row.resolved, envelope.record()?);
        // What the recipient would discard, such as a record under a key revoked since, is not sent.
        let sendable = record.iter().try_for_each(|record| {
            envelope.check_received(record, &me.history, me.signer(&self.ports).now())
        });
        // Silence after the first time may mean that the home has missed a move.
        let freshness = if row.sends > 0 { Freshness::Fresh } else { Freshness::Cached };
        let outcome = match sendable {
            Err(problem) => Some(problem.into()),
            Ok(()) => match self.check_recipient(me, &envelope, freshness, recipients).await? {
                Ok(head) => {
                    resolved.get_or_insert((head.home().map(|home| home.gateway), head.version()));
                    None
                }
                Err(outcome) => Some(outcome),
            },
        };
        let is_message = record.is_some_and(|record| record.kind() != Receipt::KIND);
        Ok(Offer { number, envelope, is_message, resolved, outcome })
    }

    /// The head of the recipient's Card, if it can receive and accepts what the envelope carries.
    async fn check_recipient(
        &self,
        me: &Me,
        envelope: &Envelope,
        freshness: Freshness,
        recipients: &mut Recipients,
    ) -> Result<Result<Card, Outcome>, Error> {
        let (to, payload) = (envelope.header().to, payload_of(envelope));
        let refuses = |history: &History| payload.as_ref().is_some_and(|payload| !accepts(history, payload));
        let found = match recipients.entry(to) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => {
                let mut found = self.look_up(me, to, freshness).await;
                // A cached Card is good enough to send on, but not to refuse on.
                if found.as_ref().is_ok_and(refuses) {
                    found = self.look_up(me, to, Freshness::Fresh).await;
                }
                slot.insert(match found {
                    Err(Error::Gateway(CallError::Refused(problem)) | Error::Protocol(problem)) => {
                        Err(problem)
                    }
                    Err(Error::Gateway(cause)) if cause.is_about_actor() => {
                        Err(Problem::new(Code::TooLarge, cause))
                    }
                    other => Ok(other?),
                })
            }
        };
        Ok(match found.as_ref().map_err(Clone::clone).and_then(|history| Ok((history, history.head()?))) {
            Ok((history, head)) if refuses(history) => Err(Outcome::Never {
                code: "not_accepted",
                detail: format!("{to} accepts only {}", head.list("accepts").join(", ")),
            }),
            Ok((_, head)) => Ok(head.clone()),
            Err(problem) => Err(problem.into()),
        })
    }

    async fn offer(&self, me: &Me, offers: &mut [Offer], recipients: &Recipients) -> Result<(), Error> {
        let mut open: Vec<_> = offers.iter_mut().filter(|offer| offer.outcome.is_none()).collect();
        if open.is_empty() {
            return Ok(());
        }
        let mut records = Vec::new();
        let messages = open.iter().filter(|offer| offer.is_message);
        self.allow_answers(me, &messages.map(|offer| offer.envelope.header().to).collect()).await?;
        for to in open.iter().map(|offer| offer.envelope.header().to).collect::<BTreeSet<_>>() {
            records.extend(self.invitation_to(to).await?);
            if let (Some(Ok(history)), Some(contact)) =
                (recipients.get(&to), CONTACTS.get(self.store(), &to).await?)
                && contact.foreign
            {
                records.extend(history.cards().iter().map(|card| card.record().clone()));
            }
        }
        let (home, envelopes) =
            (self.chosen(&me.home.url), open.iter().map(|offer| &offer.envelope).collect::<Vec<_>>());
        let mut results = home.send_batch(&envelopes, &records).await?;
        // Publishing mends a home that lacks a version, or that refuses to relay since it has lost the
        // registration. It fails if this agent, and not a recipient, is frozen, and the mail stays.
        let home_is_behind = |problem: &Problem| {
            use Code::{CardExpired, Frozen, KeyNotValid, Moved, NotPermitted, UnknownSender};
            matches!(problem.code, UnknownSender | KeyNotValid | CardExpired | NotPermitted | Moved | Frozen)
        };
        if results.iter().any(|result| result.as_ref().is_err_and(home_is_behind)) {
            self.publish(me).await?;
            results = home.send_batch(&envelopes, &records).await?;
        }
        // If another process rotated or moved meanwhile, a refusal is about that, and the next flush mends it.
        let outdated = self.me().await?.head.name() != me.head.name();
        for (offer, result) in open.iter_mut().zip(results) {
            offer.outcome = Some(match result {
                Ok(taken) => Outcome::Taken(taken),
                Err(problem) if outdated => Outcome::Later(problem),
                Err(problem) => problem.into(),
            });
        }
        Ok(())
    }

    async fn record(&self, me: &Me, offers: &[Offer]) -> Result<(), Error> {
        let mut txn = Transaction::new(self.store());
        loop {
            for offer in offers {
                self.record_one(&mut txn, me, offer).await?;
            }
            if txn.commit().await? {
                return Ok(());
            }
        }
    }

    async fn record_one(&self, txn: &mut Transaction<'_>, me: &Me, offer: &Offer) -> Result<(), Error> {
        let (number, header, now) = (offer.number, offer.envelope.header(), self.now());
        // Another process may have got there first, with this answer or with a receipt.
        let (Some(_), Some(mut row), Some(outcome)) =
            (txn.get(&OUTBOX, &number).await?, txn.get(&SENT, &number).await?, &offer.outcome)
        else {
            return Ok(());
        };
        txn.delete(&OUTBOX, &number);
        match outcome.clone() {
            Outcome::Taken(taken) => {
                row.status =
                    if taken.status == SendStatus::Accepted { Status::Accepted } else { Status::Queued };
                (row.code, row.detail, row.envelope) = (None, None, offer.envelope.as_str().to_owned());
                let again_at = now + HOUR * 2_u32.pow(row.sends.min(8));
                row.sends += 1;
                if again_at < header.expires_at {
                    txn.put(&RESENDS, &(again_at, number), &())?;
                }
                if !row.handed_to.contains(&me.home.gateway) {
                    row.handed_to.push(me.home.gateway);
                }
            }
            Outcome::Later(problem) => {
                let delay = Duration::from_secs(problem.retry_after_s.unwrap_or(0).into()).min(LONGEST_DELAY);
                txn.put(&OUTBOX, &number, &Waiting { to: header.to, not_before: now + delay })?;
                (row.code, row.detail) = (Some(problem.code.to_string()), Some(problem.detail));
            }
            // A Gateway has the first copy, and its receipt will say what became of that.
            Outcome::Never { .. } if row.sends > 0 && row.code.is_none() => {}
            Outcome::Never { code, detail } => {
                (row.status, row.code, row.detail) = (Status::Rejected, Some(code.into()), Some(detail))
            }
        }
        row.resolved = offer.resolved;
        Ok(txn.put(&SENT, &number, &row)?)
    }

    async fn requeue_unanswered(&self) -> Result<(), Error> {
        let mut txn = Transaction::new(self.store());
        loop {
            let due = txn.scan(&RESENDS, Rows::first(MAX_BATCH).through(&self.now())).await?;
            for (key @ (not_before, number), ()) in &due {
                txn.delete(&RESENDS, key);
                if let Some(row) = txn.get(&SENT, number).await?.filter(|row| row.awaits_receipt()) {
                    txn.put(
                        &OUTBOX,
                        number,
                        &Waiting { to: row.envelope()?.header().to, not_before: *not_before },
                    )?;
                }
            }
            if txn.commit().await? && due.len() < MAX_BATCH {
                return Ok(());
            }
        }
    }
}
