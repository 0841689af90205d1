use std::net::IpAddr;

use aep_config::Registration;
use aep_protocol::api::{Register, Registered};
use aep_protocol::{ActorId, Card, Code, History, Kind, Problem, Revocations};
use aep_store::Transaction;

use super::learn::{follow_resident, keep};
use super::{Known, history_in, merge};
use crate::tables::{STANDINGS, STRANGERS};
use crate::writer::Operation;
use crate::{Core, Error, Gateway, contacts, invites, rooms, strangers, witnessing};

impl Gateway {
    /// The `register` call. The limits for one address apply if `source` is known.
    pub async fn register(&self, request: Register, source: Option<IpAddr>) -> Result<Registered, Error> {
        let actor =
            request.cards.first().map(Card::actor).ok_or_else(|| Problem::malformed("`cards` is empty"))?;
        self.write(Publish { actor, request, source }).await
    }
}

struct Publish {
    actor: ActorId,
    request: Register,
    source: Option<IpAddr>,
}

impl Operation for Publish {
    type Output = Registered;

    async fn apply(&self, core: &Core, txn: &mut Transaction<'_>) -> Result<Registered, Error> {
        let Self { actor, request, source } = self;
        let before = txn.get(&STANDINGS, actor).await?;
        let was_known = before.is_some();
        if let Some(expected) = request.if_head {
            let held = if was_known {
                history_in(core, txn, *actor).await?.head().ok().map(Card::name)
            } else {
                None
            };
            if held != Some(expected) {
                return Err(Error::refused(
                    Code::HeadMoved,
                    "`if_head` is not the head held here; resolve the Card and start from that",
                ));
            }
        }
        let mut known = merge(core, txn, *actor, &request.cards).await?;
        if !(request.revocations.is_empty() && known.history.revocations().is_empty()) {
            known = self.add_revocations(core, txn, &known.history).await?;
        }
        let asks_to_live_here =
            *actor != core.id && known.history.home().is_some_and(|home| home.gateway == core.id);
        // One who lived here may come back: a thief may have moved it away.
        if asks_to_live_here && !known.standing.admitted {
            let code = request.invite.as_deref();
            let has_permit =
                known.history.kind() == Kind::Room && rooms::redeem_permit(core, txn, *actor, code).await?;
            core.check_space()?;
            let per_hour = core.config.address_registrations_per_hour;
            match core.config.registration {
                _ if has_permit => {}
                Registration::Open => core.registration_rates.admit(*source, per_hour, "new agents")?,
                _ => invites::redeem(core, txn, code).await?,
            }
            strangers::adopt(txn, *actor).await?;
            known.standing.admitted = true;
            txn.put(&STANDINGS, actor, &known.standing)?;
            follow_resident(core, txn, &known.history, true).await?;
        } else if !was_known {
            core.check_space()?;
            witnessing::take_as_witness(core, txn, &known.history).await?;
        } else if txn.get(&STRANGERS, actor).await?.is_some()
            && witnessing::take_as_witness(core, txn, &known.history).await.is_ok()
        {
            strangers::adopt(txn, *actor).await?;
        }
        if known.standing.is_hosted_at(core.id) && !before.is_some_and(|before| before.is_hosted_at(core.id))
        {
            contacts::expect_rules(core, txn, &known.history)?;
        }
        Ok(Registered::new(&known.history, known.standing.is_hosted_at(core.id)))
    }
}

impl Publish {
    async fn add_revocations(
        &self,
        core: &Core,
        txn: &mut Transaction<'_>,
        history: &History,
    ) -> Result<Known, Error> {
        let mut offered =
            Revocations::new(self.request.revocations.clone(), self.request.owner_cards.clone());
        // A thief would bring the owner's chain from before its device was revoked.
        if let Some(owner) = history.head().ok().and_then(Card::owner)
            && txn.get(&STANDINGS, &owner).await?.is_some()
        {
            let held = history_in(core, txn, owner).await?;
            offered.owner_cards.extend(held.head().into_iter().flat_map(|_| held.cards()).cloned());
        }
        keep(core, txn, history.require_revocations(&offered, core.now())?).await
    }
}
