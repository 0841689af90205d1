//! What one verifier holds about one Actor.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::state::Tree;
use super::validity::Windows;
use super::{Card, Home, Kind, State, invalid, rules};
use crate::{ActorId, Code, Digest, Problem, PublicKey, Record, SKEW, Timestamp, json, verified};

/// Updates and rotations in one epoch. A recovery starts a new one.
const MAX_EPOCH_VERSIONS: usize = 1024;
/// Versions kept beyond those that prove the state, so that a recovery can start from one of them.
const MAX_SPARE_VERSIONS: usize = 64;

/// The valid Card versions of one Actor, and the state that they give. Immutable and cheap to clone.
#[derive(Clone, Debug)]
pub struct History(Arc<Held>);

#[derive(Debug)]
struct Held {
    actor: ActorId,
    kind: Kind,
    state: State,
    /// Parents first. For an active Actor, the line from the first version to the head.
    proof: Vec<Card>,
    spare: Vec<Card>,
    windows: Windows,
    fingerprint: Digest,
}

impl History {
    /// Verifies one Actor's versions, given in any order.
    pub fn new(cards: &[Card], now: Timestamp) -> Result<Self, Problem> {
        let actor = cards.first().ok_or_else(|| invalid("there is none"))?.actor();
        Self::build(actor, BTreeMap::new(), cards, now)
    }

    /// This history with all of `cards` added, or an error if any of them is invalid.
    pub fn merge(&self, cards: &[Card], now: Timestamp) -> Result<Self, Problem> {
        Self::build(
            self.actor(),
            self.versions().map(|card| (card.name(), card.clone())).collect(),
            cards,
            now,
        )
    }

    /// Every version held, as a JSON array, for [`History::from_stored`].
    pub fn to_stored(&self) -> String {
        json::encode(&self.versions().collect::<Vec<_>>())
    }

    /// Reads back what [`History::to_stored`] wrote. It trusts the signatures, so never give it input.
    pub fn from_stored(text: &str) -> Result<Self, Problem> {
        verified::history(text, || Self::read_stored(text))
    }

    fn read_stored(text: &str) -> Result<Self, Problem> {
        let Value::Array(items) = json::parse(text.as_bytes())? else {
            return Err(Problem::malformed("expected an array"));
        };
        let cards = items.into_iter().map(|item| Card::from_record(Record::without_verifying(item)?));
        Self::new(&cards.collect::<Result<Vec<_>, _>>()?, Timestamp::NEVER)
    }

    fn build(
        actor: ActorId,
        mut versions: BTreeMap<Digest, Card>,
        cards: &[Card],
        now: Timestamp,
    ) -> Result<Self, Problem> {
        let mut cards: Vec<_> = cards.iter().collect();
        cards.sort_by_key(|card| card.version());
        for card in cards {
            rules::require(
                card,
                card.actor() == actor,
                "the issuer must be the same Actor as in the others",
            )?;
            rules::require(
                card,
                card.record().issued_at() <= now + SKEW,
                "`issued_at` must not be over 5 minutes ahead",
            )?;
            if let Some(prev) = card.content().prev {
                let unknown = || {
                    invalid(format!(
                        "the parent of version {} is unknown; send the whole chain",
                        card.version()
                    ))
                };
                rules::check_step(card, versions.get(&prev).ok_or_else(unknown)?)?;
            }
            let rank = |twin: &Card| (twin.record().issued_at(), Reverse(twin.record().digest()));
            if versions.get(&card.name()).is_none_or(|twin| rank(card) > rank(twin)) {
                versions.insert(card.name(), card.clone());
            }
        }
        Self::settle(actor, &versions)
    }

    fn settle(actor: ActorId, versions: &BTreeMap<Digest, Card>) -> Result<Self, Problem> {
        let tree = Tree::new(versions.values());
        rules::check_ancestry(&tree)?;
        let verdict = tree.verdict()?;
        if verdict.state == State::Active && verdict.epoch_len > MAX_EPOCH_VERSIONS {
            let detail = format!(
                "a Card has at most {MAX_EPOCH_VERSIONS} versions between recoveries; recover to go on"
            );
            return Err(Problem::new(Code::TooLarge, detail));
        }

        let mut needed = BTreeSet::new();
        for tip in verdict.tips.iter().chain(&verdict.pin) {
            let line = std::iter::successors(Some(*tip), |card| versions.get(&card.content().prev?));
            needed.extend(line.map(Card::name));
        }
        let mut parents_first: Vec<_> = versions.values().cloned().collect();
        parents_first.sort_by_key(Card::version);
        let (proof, mut spare): (Vec<_>, Vec<_>) =
            parents_first.into_iter().partition(|card| needed.contains(&card.name()));
        spare.truncate(MAX_SPARE_VERSIONS);

        let digests: Vec<u8> =
            proof.iter().chain(&spare).flat_map(|card| *card.record().digest().as_bytes()).collect();
        Ok(Self(Arc::new(Held {
            actor,
            kind: proof.last().ok_or_else(|| invalid("there is none"))?.kind(),
            state: verdict.state,
            windows: Windows::along(if verdict.state == State::Active { &proof } else { &[] }),
            fingerprint: Digest::of_bytes(&digests),
            proof,
            spare,
        })))
    }

    /// Whose history this is.
    pub fn actor(&self) -> ActorId {
        self.0.actor
    }

    /// What sort of Actor it is.
    pub fn kind(&self) -> Kind {
        self.0.kind
    }

    /// Whether the Actor can act.
    pub fn state(&self) -> State {
        self.0.state
    }

    /// The last version of an active Actor, or the refusal that a frozen or ended one gets.
    pub fn head(&self) -> Result<&Card, Problem> {
        let actor = self.actor();
        match (self.state(), self.0.proof.last()) {
            (State::Active, Some(head)) => Ok(head),
            (State::Ended, _) => Err(Problem::new(
                Code::Ended,
                format!("{actor} has ended: its recovery key signed rival recoveries"),
            )),
            _ => Err(Problem::new(
                Code::Frozen,
                format!("{actor} is frozen by rival Card versions, until its recovery key settles them"),
            )),
        }
    }

    /// The home that the head names.
    pub fn home(&self) -> Option<&Home> {
        self.head().ok()?.home()
    }

    /// The versions from which a verifier reaches the same state, parents first.
    pub fn cards(&self) -> &[Card] {
        &self.0.proof
    }

    /// When the newest of those versions was issued.
    pub fn changed_at(&self) -> Timestamp {
        self.cards().iter().map(|card| card.record().issued_at()).max().unwrap_or_default()
    }

    /// Equal for two histories that hold the same records.
    pub fn fingerprint(&self) -> Digest {
        self.0.fingerprint
    }

    fn versions(&self) -> impl Iterator<Item = &Card> {
        self.0.proof.iter().chain(&self.0.spare)
    }

    /// Whether `gateway` is the home of the head, and of the head or an ancestor named `card`.
    pub fn has_lived_at(&self, gateway: ActorId, card: Digest) -> bool {
        let names_it = |home: Option<&Home>| home.is_some_and(|home| home.gateway == gateway);
        names_it(self.home()) && self.cards().iter().any(|each| each.name() == card && names_it(each.home()))
    }

    /// Whether `recovery_key` has signed a recovery. Signing another would end the Actor.
    pub fn has_spent(&self, recovery_key: PublicKey) -> bool {
        self.cards().iter().any(|card| card.recovered_by() == Some(recovery_key))
    }

    /// What a recovery by `recovery_key` can follow: if possible, the last version before any fork.
    pub fn parent_of_recovery(&self, recovery_key: PublicKey) -> Option<&Card> {
        let cards = self.cards();
        let fork = cards.array_windows().position(|[one, other]| one.version() == other.version());
        let (undisputed, rivals) = cards.split_at(fork.unwrap_or(cards.len()));
        undisputed.iter().rev().chain(rivals).find(|card| card.recovery() == Some(recovery_key.commitment()))
    }

    /// Whether `key` spoke for the Actor at exactly `time`: how a record's signature is judged.
    pub fn valid_at(&self, key: &PublicKey, time: Timestamp) -> bool {
        self.0.windows.covers(key, time, std::time::Duration::ZERO)
    }

    /// Whether any version on the line revokes `key` by `now`.
    pub fn has_revoked(&self, key: &PublicKey, now: Timestamp) -> bool {
        self.0.windows.revoked_since(key).is_some_and(|since| since <= now)
    }

    /// Checks that `key` can grant something by a clock that reads `now`.
    pub fn check_grant(&self, key: &PublicKey, now: Timestamp) -> Result<(), Problem> {
        self.head()?;
        if let Some(since) = self.0.windows.revoked_since(key).filter(|since| *since <= now) {
            return Err(Problem::new(
                Code::KeyNotValid,
                format!("{} has revoked the key {key} from {since} on", self.actor()),
            ));
        }
        if !self.0.windows.covers(key, now, SKEW) {
            let detail = format!(
                "{key} is not a key of {} at {now}; sign with the current key, and publish the Card that has it",
                self.actor()
            );
            return Err(Problem::new(Code::KeyNotValid, detail));
        }
        Ok(())
    }

    /// Checks that the Actor may send now, with `key`.
    pub fn check_sender(&self, key: &PublicKey, now: Timestamp) -> Result<(), Problem> {
        self.check_grant(key, now)?;
        match self.head()?.record().expires_at() {
            Some(expiry) if now >= expiry => Err(Problem::new(
                Code::CardExpired,
                format!("the Card of {} expired at {expiry}; renew it", self.actor()),
            )),
            _ => Ok(()),
        }
    }

    /// Checks that the Actor issued `record`, with a key that can grant something now.
    pub fn check_issued(&self, record: &Record, now: Timestamp) -> Result<(), Problem> {
        let mut keys = record.signatures_by(self.actor()).map(|each| &each.key);
        if record.issuer() != self.actor() || !keys.any(|key| self.check_grant(key, now).is_ok()) {
            return Err(Problem::new(
                Code::KeyNotValid,
                format!("the record is not signed by a current key of {}", self.actor()),
            ));
        }
        Ok(())
    }
}
