//! Terms, grants and digests as people read and type them.

use aep_client::{ActorId, Record};
use aep_exchange::{Approval, Delegation, Digest, Knowledge, Revocation, Terms};
use aep_protocol::Target;
use anyhow::{Result, bail, ensure};

use crate::output;

const SHORT_DIGITS: usize = 12;
const FEWEST_DIGITS: usize = 6;

pub(in crate::agent) type Rows = Vec<(&'static str, String)>;

pub(in crate::agent) fn short(digest: Digest) -> String {
    digits(digest).chars().take(SHORT_DIGITS).collect()
}

fn digits(digest: Digest) -> String {
    digest.to_string().replace("sha256:", "")
}

/// The one of `known` whose digits start as typed.
pub(in crate::agent) fn by_prefix(
    typed: &str,
    known: impl IntoIterator<Item = Digest>,
) -> Result<Option<Digest>> {
    let prefix = typed.trim().to_lowercase().replace("sha256:", "");
    let fitting = Vec::from_iter(known.into_iter().filter(|digest| digits(*digest).starts_with(&prefix)));
    ensure!(prefix.len() >= FEWEST_DIGITS, "{typed:?} is too short; give at least {FEWEST_DIGITS} digits");
    match fitting[..] {
        [] => Ok(None),
        [digest] => Ok(Some(digest)),
        _ => bail!("several digests start with {typed:?}; give more digits"),
    }
}

/// An identifier, with the name that its Card claims.
pub(in crate::agent) fn named(actor: ActorId, knowledge: &Knowledge) -> String {
    let name = knowledge.of(actor).ok().and_then(|history| history.head().ok()?.text("name"));
    let name = name.map(|name| name.chars().take(60).collect::<String>());
    name.map_or(actor.to_string(), |name| format!("{actor} {name:?}"))
}

/// Every member of the terms. The parties' own text is quoted, so that none of it passes for another row.
pub(in crate::agent) fn terms(terms: &Terms, knowledge: &Knowledge) -> Rows {
    let price = terms.price.as_ref().map_or("none".into(), ToString::to_string);
    let mut rows = vec![
        ("Action", terms.action.to_string()),
        ("Summary", format!("{:?}", terms.summary)),
        ("Price", price),
    ];
    rows.extend(terms.details.iter().map(|(name, value)| ("Detail", format!("{name:?}: {value}"))));
    let parties = [("Client", terms.client), ("Executor", terms.executor)].into_iter();
    let cosigners = terms.cosigners.iter().map(|actor| ("Cosigner", *actor));
    let attesters = [("Verifier", terms.verifier), ("Payment", terms.payment)].into_iter();
    let roles = parties.chain(cosigners).chain(attesters.filter_map(|(role, actor)| Some((role, actor?))));
    rows.extend(roles.map(|(role, actor)| (role, named(actor, knowledge))));
    rows
}

pub(in crate::agent) fn lines(rows: Rows) -> Vec<String> {
    output::columns(&Vec::from_iter(rows.into_iter().map(|(name, value)| [format!("  {name}"), value])))
}

pub(in crate::agent) fn delegation(link: &Delegation) -> String {
    let list = |items: Vec<String>| items.join(" or ");
    let powers = &link.powers;
    let actions = list(powers.actions.iter().map(ToString::to_string).collect());
    let with = powers
        .counterparties
        .as_ref()
        .map_or("anyone".into(), |all| list(all.iter().map(ToString::to_string).collect()));
    let amount =
        powers.max_amount.as_ref().map_or("no money".into(), |limit| format!("up to {limit} a deal"));
    let depth = match link.depth {
        0 => String::new(),
        depth => format!(", to pass on through {}", output::count(depth, "more agent")),
    };
    format!("{actions} with {with}, for {amount}, until {}{depth}", link.expires_at)
}

/// What an approval or a revocation is of.
pub(in crate::agent) fn grant(record: &Record) -> String {
    match (Approval::from_record(record.clone()), Revocation::from_record(record.clone())) {
        (Ok(approval), _) => {
            format!("of the command {}, at {}", short(approval.approves), record.issued_at())
        }
        (_, Ok(Revocation { target: Target::Key(key), actor, effective_at, .. })) => {
            format!("of the key {key} of {actor}, from {effective_at} on")
        }
        (_, Ok(Revocation { target: Target::Record(digest), effective_at, .. })) => {
            format!("of the record {}, from {effective_at} on", short(digest))
        }
        _ => String::new(),
    }
}
