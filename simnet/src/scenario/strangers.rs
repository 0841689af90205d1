//! The `[[strangers]]` tables.

use std::time::Duration;

use aep_protocol::Envelope;
use serde::Deserialize;
use toml::Spanned;

use super::AgentPlan;
use super::mistake::{Checked, Mistake, check, given, only, require, value};
use super::names::{Register, plain};
use super::rooms::one;
use super::values::{Names, Period, Rate, Sizes, Span, Word};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StrangerTable {
    pub(super) name: Spanned<Word>,
    kind: Spanned<Word>,
    gateway: Spanned<Word>,
    rate: Spanned<Rate>,
    addresses: Option<Spanned<usize>>,
    to: Option<Spanned<Names>>,
    listed: Option<Spanned<Word>>,
    identities: Option<Spanned<usize>>,
    size: Option<Spanned<Sizes>>,
    expires_in: Option<Spanned<Period>>,
    at: Option<Spanned<Span>>,
    #[serde(rename = "for")]
    lasting: Option<Spanned<Period>>,
}

/// The plan of one flood of requests from strangers.
#[derive(Clone, Debug)]
pub(crate) struct FloodPlan {
    pub(crate) name: String,
    pub(crate) kind: FloodKind,
    pub(crate) gateway: usize,
    /// The mean time between requests.
    pub(crate) gap: Duration,
    pub(crate) addresses: usize,
    /// The agents that get the flood's mail. They live at `gateway`, or for lookups at the listed Gateway.
    pub(crate) to: Vec<usize>,
    /// How many identities take turns, or `None` for a new one each time.
    pub(crate) identities: Option<usize>,
    pub(crate) size: Sizes,
    pub(crate) lifetime: Duration,
    pub(crate) start: Duration,
    pub(crate) end: Duration,
}

/// What a flood's requests are. `docs/research/scenarios.md` describes each kind.
#[derive(Clone, Copy, Debug)]
pub(crate) enum FloodKind {
    Mail,
    Unreadable,
    Chains,
    Deposits { listed: usize },
    Lookups { listed: usize },
    Json,
    Applications,
}

impl StrangerTable {
    pub(super) fn plan(
        &self,
        (gateways, names): (&Register, &Register),
        agents: &[AgentPlan],
        duration: Duration,
    ) -> Checked<FloodPlan> {
        let word = self.kind.get_ref().0.as_str();
        let listed = || {
            let missing = || Mistake::at(&self.kind, format!("`{word}` needs `listed`"));
            one(gateways, self.listed.as_ref().ok_or_else(missing)?)
        };
        let (kind, meaningful): (_, &[_]) = match word {
            "mail" => (FloodKind::Mail, &["to", "identities", "size", "expires_in"]),
            "unreadable" => (FloodKind::Unreadable, &["to", "identities", "expires_in"]),
            "chains" => (FloodKind::Chains, &["to", "size"]),
            "deposits" => (FloodKind::Deposits { listed: listed()? }, &["listed", "size"]),
            "lookups" => (FloodKind::Lookups { listed: listed()? }, &["to", "listed", "size"]),
            "json" => (FloodKind::Json, &["size"]),
            "applications" => (FloodKind::Applications, &[]),
            _ => {
                let expected = "expected mail, unreadable, chains, deposits, lookups, json or applications";
                return Err(Mistake::at(&self.kind, expected));
            }
        };
        only(&format!("`{word}`"), meaningful, given!(self; to, listed, identities, size, expires_in))?;

        let gateway = one(gateways, &self.gateway)?;
        let home = if let FloodKind::Lookups { listed } = kind { listed } else { gateway };
        let named = names.select(self.to.as_ref())?;
        let to = Vec::from_iter(named.iter().copied().filter(|agent| agents[*agent].home == home));
        let home = &gateways.names[home];
        if let Some(given) = &self.to {
            require(to.len() == named.len(), given, format!("expected only agents that live at {home}"))?;
        }
        let has_recipient = !to.is_empty() || !meaningful.contains(&"to");
        require(has_recipient, &self.kind, format!("`{word}` needs an agent at {home}; add `[[agents]]`"))?;

        let start = super::start(self.at.as_ref(), duration)?;
        let end = super::end(start, self.lasting.as_ref(), duration)?;
        let Rate(rate) = *self.rate.get_ref();
        super::check_count(rate * (end - start).as_secs_f64(), &self.rate)?;
        let count = |field| check(field, |count| (1..=10_000).contains(count), "a number from 1 to 10000");
        let lifetime = check(&self.expires_in, |span| span.0 <= Envelope::MAX_LIFETIME, "at most 7 days")?;
        Ok(FloodPlan {
            name: plain(&self.name)?.into(),
            kind,
            gateway,
            gap: Duration::from_secs_f64(1.0 / rate),
            addresses: count(&self.addresses)?.unwrap_or(1),
            to,
            identities: count(&self.identities)?,
            size: value(&self.size).unwrap_or(Sizes(200, 200)),
            lifetime: lifetime.map_or(Envelope::MAX_LIFETIME, |span| span.0),
            start,
            end,
        })
    }
}
