//! Who may make a signed call, and that each is made once.

use aep_protocol::{ActorId, Code, Digest, GatewayUrl, Nonce, PublicKey, SKEW, SignedCall, Timestamp};
use aep_store::{Key, Transaction};

use crate::tables::{Chore, NONCES};
use crate::writer::Operation;
use crate::{Core, Error, Gateway, Known, sweeper};

/// The use of a call's nonce. It is durable, so that a restart opens no replay.
pub(crate) struct Spend {
    actor: ActorId,
    nonce: Nonce,
    stale_at: Timestamp,
    /// The name of the caller's head.
    pub(crate) head: Digest,
    /// Where that says this Gateway is, if the caller lives here.
    pub(crate) url: Option<GatewayUrl>,
}

impl Gateway {
    /// Checks that `call` is for `action` here and now, by an Actor that has a mailbox here.
    pub(crate) async fn authenticate(&self, call: &SignedCall, action: &str) -> Result<Spend, Error> {
        let (actor, now) = (call.actor, self.now());
        call.check(action, self.id(), now)?;
        // Idle agents sync for ever, and would push those with mail out of the cache.
        let known =
            if action == "sync" { self.known_in_passing(actor).await } else { self.known(actor).await };
        let known = check_caller(known?, actor, &call.key, now)?;
        if matches!(action, "claim-handle" | "room-permit") {
            self.roll().await?.check_not_suspended(actor)?;
        }
        Ok(Spend {
            url: known.history.home().filter(|home| home.gateway == self.id()).map(|home| home.url.clone()),
            actor,
            nonce: call.nonce,
            stale_at: (call.created_at + SKEW).next(),
            head: known.history.head()?.name(),
        })
    }
}

/// Checks that `key` speaks for `actor` now, and that its mailbox is here.
pub(crate) fn check_caller(
    known: Option<Known>,
    actor: ActorId,
    key: &PublicKey,
    now: Timestamp,
) -> Result<Known, Error> {
    let unknown =
        || Error::refused(Code::UnknownSender, format!("{actor} is not known here; register it first"));
    let known = known.ok_or_else(unknown)?;
    known.history.check_grant(key, now)?;
    if !known.has_mailbox() {
        return Err(Error::refused(
            Code::NotPermitted,
            format!("{actor} has no mailbox here; call its home"),
        ));
    }
    Ok(known)
}

impl Operation for Spend {
    type Output = ();

    fn foresee(&self, txn: &mut Transaction<'_>) {
        txn.foresee(&NONCES, [(self.actor, self.nonce)]);
    }

    async fn apply(&self, core: &Core, txn: &mut Transaction<'_>) -> Result<(), Error> {
        let key = (self.actor, self.nonce);
        if txn.get(&NONCES, &key).await?.is_some() {
            return Err(Error::refused(
                Code::Replayed,
                "this nonce was used before; sign a new request for each call",
            ));
        }
        txn.put(&NONCES, &key, &())?;
        sweeper::schedule(
            core,
            txn,
            self.stale_at,
            Digest::of_bytes(&key.to_bytes()),
            &Chore::ForgetNonce(self.actor, self.nonce),
        )
    }
}
