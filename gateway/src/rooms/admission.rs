//! Which rooms may live here. An agent that lives here needs no invite code for its own.

use std::time::Duration;

use aep_protocol::room::Permit;
use aep_protocol::{ActorId, Code, Digest, SignedCall};
use aep_store::Transaction;

use super::chores::schedule;
use super::tables::{Chore, PERMITS, ROOM_COUNT, SPONSORED};
use crate::call::Spend;
use crate::tables::STANDINGS;
use crate::writer::Operation;
use crate::{Core, Error, Gateway};

const PERMIT_LIFETIME: Duration = Duration::from_mins(10);

impl Gateway {
    /// The `room-permit` call.
    pub async fn room_permit(&self, call: &SignedCall) -> Result<Permit, Error> {
        let spend = self.authenticate(call, "room-permit").await?;
        let mut permit = Permit::default();
        permit.invite = hex::encode(self.ports().random.bytes::<16>());
        let code = Digest::of_bytes(permit.invite.as_bytes());
        self.write(Issue { spend, sponsor: call.actor, code }).await.map(|()| permit)
    }
}

struct Issue {
    spend: Spend,
    sponsor: ActorId,
    code: Digest,
}

impl Operation for Issue {
    type Output = ();

    async fn apply(&self, core: &Core, txn: &mut Transaction<'_>) -> Result<(), Error> {
        self.spend.apply(core, txn).await?;
        check_count(core, txn).await?;
        sponsored_by(core, txn, self.sponsor).await?;
        txn.put(&PERMITS, &self.code, &self.sponsor)?;
        schedule(core, txn, core.now() + PERMIT_LIFETIME, Chore::ForgetPermit(self.code))
    }
}

/// Refuses a new room past the operator's limit, and answers whether `code` is a permit that admits it.
pub(crate) async fn redeem_permit(
    core: &Core,
    txn: &mut Transaction<'_>,
    room: ActorId,
    code: Option<&str>,
) -> Result<bool, Error> {
    check_count(core, txn).await?;
    let Some(code) = code.map(|code| Digest::of_bytes(code.as_bytes())) else { return Ok(false) };
    let Some(sponsor) = txn.get(&PERMITS, &code).await? else { return Ok(false) };
    let mut rooms = sponsored_by(core, txn, sponsor).await?;
    rooms.push(room);
    txn.delete(&PERMITS, &code);
    txn.put(&SPONSORED, &sponsor, &rooms)?;
    Ok(true)
}

/// How many rooms have a log here, if one more may.
pub(super) async fn check_count(core: &Core, txn: &mut Transaction<'_>) -> Result<u64, Error> {
    let (count, limit) = (txn.get(&ROOM_COUNT, &()).await?.unwrap_or(0), core.config.rooms);
    if count >= limit {
        let detail = format!("this Gateway hosts at most {limit} rooms (`rooms`); choose another host");
        return Err(Error::refused(Code::NotPermitted, detail));
    }
    Ok(count)
}

/// The sponsor's rooms that still live here, if it may have one more.
async fn sponsored_by(
    core: &Core,
    txn: &mut Transaction<'_>,
    sponsor: ActorId,
) -> Result<Vec<ActorId>, Error> {
    let (mut rooms, limit) = (Vec::new(), core.config.rooms_per_agent);
    if !txn.get(&STANDINGS, &sponsor).await?.is_some_and(|standing| standing.is_hosted_at(core.id))
        || crate::directory::history_in(core, txn, sponsor).await?.kind() == aep_protocol::Kind::Room
    {
        return Err(Error::refused(Code::NotPermitted, "only an agent that lives here gets a permit"));
    }
    for room in txn.get(&SPONSORED, &sponsor).await?.unwrap_or_default() {
        if txn.get(&STANDINGS, &room).await?.is_some_and(|standing| standing.is_hosted_at(core.id)) {
            rooms.push(room);
        }
    }
    if rooms.len() >= limit as usize {
        let detail =
            format!("an agent has at most {limit} rooms here (`rooms_per_agent`); close or move one");
        return Err(Error::refused(Code::NotPermitted, detail));
    }
    Ok(rooms)
}
