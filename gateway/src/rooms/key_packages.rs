//! The MLS key packages by which an agent that lives here is invited while it sleeps.

use aep_protocol::room::{Claim, KeyPackage, Stock, Stocked};
use aep_protocol::{ActorId, Code, Contact, History, Record, SignedCall, json};
use aep_store::Transaction;

use super::tables::{CONSENTS, KEY_PACKAGES, Shelf};
use crate::call::Spend;
use crate::tables::{CONTACT_RULES, Rule};
use crate::writer::Operation;
use crate::{Core, Error, Gateway, directory};

const MAX_KEY_PACKAGES: usize = 32;

impl Gateway {
    /// The `key-packages` call.
    pub async fn key_packages(&self, call: &SignedCall) -> Result<Stocked, Error> {
        let spend = self.authenticate(call, "key-packages").await?;
        self.write(Restock { spend, owner: call.actor, stock: call.params_as()? }).await
    }

    pub(super) async fn claim_key_package(
        &self,
        owner: ActorId,
        claimant: ActorId,
        room: ActorId,
    ) -> Result<Claim, Error> {
        self.write(Take { owner, claimant, room }).await
    }
}

struct Restock {
    spend: Spend,
    owner: ActorId,
    stock: Stock,
}

impl Operation for Restock {
    type Output = Stocked;

    async fn apply(&self, core: &Core, txn: &mut Transaction<'_>) -> Result<Stocked, Error> {
        self.spend.apply(core, txn).await?;
        let owner = directory::history_in(core, txn, self.owner).await?;
        let mut shelf = if self.stock.replace { Shelf::default() } else { usable(core, txn, &owner).await? };
        for record in &self.stock.add {
            match KeyPackage::verify(record, &owner, core.now())?.last_resort {
                true => shelf.last_resort = Some(json::encode(record)),
                false if shelf.once.len() < MAX_KEY_PACKAGES => shelf.once.push(json::encode(record)),
                false => {
                    let detail = format!("a home holds at most {MAX_KEY_PACKAGES} one-time key packages");
                    return Err(Error::refused(Code::TooLarge, detail));
                }
            }
        }
        txn.put(&KEY_PACKAGES, &self.owner, &shelf)?;
        let mut stocked = Stocked::default();
        (stocked.left, stocked.last_resort) = (shelf.once.len(), shelf.last_resort.is_some());
        Ok(stocked)
    }
}

struct Take {
    owner: ActorId,
    claimant: ActorId,
    room: ActorId,
}

impl Operation for Take {
    type Output = Claim;

    async fn apply(&self, core: &Core, txn: &mut Transaction<'_>) -> Result<Claim, Error> {
        let Self { owner, claimant, room } = *self;
        let history = directory::history_in(core, txn, owner).await?;
        let is_welcome = match (txn.get(&CONTACT_RULES, &(owner, claimant)).await?, history.head()?.contact())
        {
            (Some(Rule::Block), _) => false,
            (_, Contact::Open) | (Some(Rule::Allow), Contact::Invite) => true,
            // Any member may have to give a room new keys.
            _ => txn.get(&CONSENTS, &(owner, room)).await?.is_some(),
        };
        if !is_welcome {
            let detail = format!("{owner} takes no mail from {claimant}, and so no invitation to a room");
            return Err(Error::refused(Code::ContactRefused, detail));
        }
        let mut shelf = usable(core, txn, &history).await?;
        let once = shelf.once.pop();
        if once.is_some() {
            txn.put(&KEY_PACKAGES, &owner, &shelf)?;
        }
        let (text, mut claim) = (once.or(shelf.last_resort), Claim::default());
        claim.package = text.as_deref().map(Record::from_stored).transpose().map_err(Error::damaged)?;
        claim.cards = history.cards().to_vec();
        Ok(claim)
    }
}

/// Without those that have expired, or whose key has ended.
async fn usable(core: &Core, txn: &mut Transaction<'_>, owner: &History) -> Result<Shelf, Error> {
    let mut shelf = txn.get(&KEY_PACKAGES, &owner.actor()).await?.unwrap_or_default();
    let holds = |text: &String| {
        Record::from_stored(text).and_then(|record| KeyPackage::verify(&record, owner, core.now())).is_ok()
    };
    shelf.once.retain(holds);
    shelf.last_resort = shelf.last_resort.filter(holds);
    Ok(shelf)
}
