//! Which revocation records count for an Actor.

use std::collections::BTreeMap;

use super::validity::Windows;
use super::{Card, History};
use crate::{ActorId, PublicKey, Revocation, Revocations, SKEW, Target, Timestamp, json};

/// It rides in every answer about the Actor. An owner's chain past this is not taken.
const MAX_OWNER_BYTES: usize = 2 << 20;

/// What a history holds besides its own versions.
#[derive(Clone, Debug, Default)]
pub(super) struct Revoked {
    /// The last active chain of the head's owner, once that has revoked anything.
    pub(super) owner: Option<History>,
    pub(super) records: Vec<Revocation>,
}

impl Revoked {
    /// With all that is offered for the Actor whose head this is, for [`judge`](Self::judge) to sort out.
    pub(super) fn offer(&self, head: &Card, offered: &Revocations, now: Timestamp) -> Self {
        let read = offered.records.iter().filter_map(|record| Revocation::from_record(record.clone()).ok());
        let timely = read.filter(|each| each.actor == head.actor() && each.record.issued_at() <= now + SKEW);
        let records: Vec<_> = self.records.iter().cloned().chain(timely).collect();
        let of_owner = offered.owner_cards.iter().filter(|card| Some(card.actor()) == head.owner());
        let cards: Vec<_> = of_owner.cloned().collect();
        let merged = match &self.owner {
            Some(owner) => owner.merge(&cards, now).ok(),
            None if records
                .iter()
                .any(|each| is_of_key(each) && Some(each.record.issuer()) == head.owner()) =>
            {
                History::new(&cards, now).ok()
            }
            None => None,
        };
        let is_usable = |owner: &History| {
            owner.head().is_ok()
                && owner.actor() != head.actor()
                && json::encode(owner.cards()).len() <= MAX_OWNER_BYTES
        };
        Self { owner: merged.filter(is_usable).or_else(|| self.owner.clone()), records }
    }

    /// Keeps what counts under this head, and applies the owner's revocations to `windows`.
    pub(super) fn judge(self, head: &Card, windows: &mut Windows, now: Timestamp) -> Self {
        let owner = self.owner.filter(|owner| Some(owner.actor()) == head.owner());
        let (of_keys, of_records): (Vec<_>, Vec<_>) = self.records.into_iter().partition(is_of_key);
        let mut records = match &owner {
            Some(owner) => select(of_keys, owner.actor(), |key, time| owner.was_valid_at(key, time), now),
            None => Vec::new(),
        };
        for revocation in &records {
            if let Target::Key(key) = revocation.target {
                windows.revoke(key, revocation.effective_at);
            }
        }
        records.extend(select(of_records, head.actor(), |key, time| windows.covered(key, time), now));
        Self { owner, records }
    }
}

fn is_of_key(revocation: &Revocation) -> bool {
    matches!(revocation.target, Target::Key(_))
}

/// The earliest for each target and signing key, since that key may be revoked in turn. They are in order of arrival.
fn select(
    offered: Vec<Revocation>,
    issuer: ActorId,
    was_valid_at: impl Fn(&PublicKey, Timestamp) -> bool,
    now: Timestamp,
) -> Vec<Revocation> {
    let rank = |revocation: &Revocation| (revocation.effective_at, revocation.record.digest());
    let mut best = BTreeMap::<_, (usize, Revocation)>::new();
    for (place, revocation) in
        offered.into_iter().enumerate().filter(|(_, each)| each.record.issuer() == issuer)
    {
        let signed =
            revocation.record.signatures_by(issuer).find(|each| was_valid_at(&each.key, each.signed_at));
        let Some(key) = signed.map(|signature| signature.key) else { continue };
        let (_, held) = best.entry((revocation.target, key)).or_insert_with(|| (place, revocation.clone()));
        if rank(&revocation) < rank(held) {
            *held = revocation;
        }
    }
    // Past the limit, those of expired records go first, and then the newest: no flood pushes out one that matters.
    let mut kept: Vec<_> = best.into_values().collect();
    kept.sort_by_key(|(place, each)| (each.until.is_some_and(|until| until <= now), *place));
    kept.truncate(Revocation::MAX_HELD);
    kept.sort_by_key(|(_, each)| each.record.digest());
    kept.into_iter().map(|(_, revocation)| revocation).collect()
}
