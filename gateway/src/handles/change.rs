//! Giving handles out and taking them back, by the operator's policy.

use aep_protocol::{ActorId, Code, Digest, Handle, Timestamp};
use aep_store::{Key, Transaction};

use crate::call::Spend;
use crate::tables::{Chore, HANDLES, Holding, NAMES, STANDINGS};
use crate::writer::Operation;
use crate::{Core, Error, directory, sweeper};

/// Of one agent's names, held back. Without it, claiming and releasing would keep any number from others.
const MAX_HELD_BACK: usize = 16;

pub(super) struct Give {
    /// `None` for the operator, whom the policy does not bind.
    pub(super) spend: Option<Spend>,
    pub(super) handle: Handle,
    pub(super) actor: ActorId,
}

impl Operation for Give {
    type Output = ();

    async fn apply(&self, core: &Core, txn: &mut Transaction<'_>) -> Result<(), Error> {
        let Self { spend, handle, actor } = self;
        if let Some(spend) = spend {
            spend.apply(core, txn).await?;
        }
        if !txn.get(&STANDINGS, actor).await?.is_some_and(|standing| standing.is_hosted_at(core.id)) {
            return Err(Error::refused(Code::NotPermitted, format!("{actor} does not live at this Gateway")));
        }
        let taken =
            |how: String| Err(Error::refused(Code::HandleTaken, format!("{handle} {how}; choose another")));
        let before = standing_of(core, txn, handle).await?;
        let was_own = before.as_ref().is_some_and(|(holding, _)| holding.actor == *actor && !holding.removed);
        match before.map(|(_, ended_at)| ended_at.map(|at| at + core.config.handle_hold_back)) {
            Some(None) if was_own => return Ok(()),
            Some(None) => return taken("is taken".into()),
            Some(Some(free_at)) if spend.is_some() && !was_own && core.now() < free_at => {
                return taken(format!("was released, and is held back until {free_at}"));
            }
            _ => {}
        }
        let (mut names, held) = names_of(txn, *actor, handle).await?;
        if spend.is_some() {
            self.check_policy(core, was_own, (held, names.len() - held))?;
        }
        names.push(handle.clone());
        txn.put(&NAMES, actor, &names)?;
        Ok(txn.put(&HANDLES, handle, &Holding { actor: *actor, released_at: None, removed: false })?)
    }
}

impl Give {
    fn check_policy(
        &self,
        core: &Core,
        was_own: bool,
        (held, held_back): (usize, usize),
    ) -> Result<(), Error> {
        let (config, handle) = (&core.config, &self.handle);
        if !was_own && config.reserved_names.iter().any(|name| name == handle.name()) {
            let detail =
                format!("{handle} is reserved; choose another, or ask this Gateway's operator for it");
            return Err(Error::refused(Code::HandleReserved, detail));
        }
        let detail = if held >= config.handles_per_agent as usize {
            format!("an agent holds at most {} handles here; release one first", config.handles_per_agent)
        } else if !was_own && held_back >= MAX_HELD_BACK {
            format!(
                "{MAX_HELD_BACK} handles that this agent released are held back; claim one of those, or wait"
            )
        } else {
            return Ok(());
        };
        Err(Error::refused(Code::HandleLimit, detail))
    }
}

pub(super) struct TakeBack {
    /// `None` for the operator.
    pub(super) by: Option<(Spend, ActorId)>,
    pub(super) handle: Handle,
}

impl Operation for TakeBack {
    type Output = ActorId;

    async fn apply(&self, core: &Core, txn: &mut Transaction<'_>) -> Result<ActorId, Error> {
        let (handle, holding) = (&self.handle, txn.get(&HANDLES, &self.handle).await?);
        let nobody = || Error::refused(Code::NotFound, format!("nobody has the handle {handle} here"));
        let Some((spend, caller)) = &self.by else {
            // Also one that was just released, or its holder could dodge the removal and claim it again.
            let actor = holding.ok_or_else(nobody)?.actor;
            return release(core, txn, handle, actor, true).map(|()| actor);
        };
        spend.apply(core, txn).await?;
        if holding.filter(|holding| holding.released_at.is_none()).ok_or_else(nobody)?.actor != *caller {
            return Err(Error::refused(Code::NotPermitted, format!("{handle} is another agent's")));
        }
        release(core, txn, handle, *caller, false).map(|()| *caller)
    }
}

/// Releases the handles of an agent that has moved away.
pub(crate) async fn release_all(core: &Core, txn: &mut Transaction<'_>, actor: ActorId) -> Result<(), Error> {
    for handle in txn.get(&NAMES, &actor).await?.unwrap_or_default() {
        if txn
            .get(&HANDLES, &handle)
            .await?
            .is_some_and(|held| held.actor == actor && held.released_at.is_none())
        {
            release(core, txn, &handle, actor, false)?;
        }
    }
    Ok(())
}

pub(crate) async fn forget_handle(
    core: &Core,
    txn: &mut Transaction<'_>,
    handle: &Handle,
) -> Result<(), Error> {
    let Some(released_at) = txn.get(&HANDLES, handle).await?.and_then(|holding| holding.released_at) else {
        return Ok(());
    };
    if core.now() < released_at + core.config.handle_hold_back {
        return schedule_forgetting(core, txn, handle, released_at);
    }
    txn.delete(&HANDLES, handle);
    Ok(())
}

fn release(
    core: &Core,
    txn: &mut Transaction<'_>,
    handle: &Handle,
    actor: ActorId,
    removed: bool,
) -> Result<(), Error> {
    txn.put(&HANDLES, handle, &Holding { actor, released_at: Some(core.now()), removed })?;
    schedule_forgetting(core, txn, handle, core.now())
}

/// On a whole day, so that releasing one handle again and again leaves one chore a day.
fn schedule_forgetting(
    core: &Core,
    txn: &mut Transaction<'_>,
    handle: &Handle,
    released_at: Timestamp,
) -> Result<(), Error> {
    let day = aep_protocol::DAY.as_millis() as u64;
    let due = Timestamp::from_millis(
        (released_at + core.config.handle_hold_back).as_millis().next_multiple_of(day),
    );
    sweeper::schedule(
        core,
        txn,
        due,
        Digest::of_bytes(&handle.to_bytes()),
        &Chore::ForgetHandle(handle.clone()),
    )
}

/// Who last held a handle, and when that ended.
async fn standing_of(
    core: &Core,
    txn: &mut Transaction<'_>,
    handle: &Handle,
) -> Result<Option<(Holding, Option<Timestamp>)>, Error> {
    let Some(holding) = txn.get(&HANDLES, handle).await? else { return Ok(None) };
    let ended_at = holding.ended_at(core, &directory::history_in(core, txn, holding.actor).await?);
    Ok(Some((holding, ended_at)))
}

/// The handles besides `new` whose rows still name `actor`, and how many of them it has not released.
///
/// One that has lapsed counts as held, since renewing the Card brings it back.
async fn names_of(
    txn: &mut Transaction<'_>,
    actor: ActorId,
    new: &Handle,
) -> Result<(Vec<Handle>, usize), Error> {
    let (mut names, mut held) = (Vec::new(), 0);
    for handle in txn.get(&NAMES, &actor).await?.unwrap_or_default().into_iter().filter(|each| each != new) {
        if let Some(holding) = txn.get(&HANDLES, &handle).await?.filter(|holding| holding.actor == actor) {
            held += usize::from(holding.released_at.is_none());
            names.push(handle);
        }
    }
    Ok((names, held))
}
