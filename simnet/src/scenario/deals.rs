//! The `[[deals]]` tables.

use serde::Deserialize;
use toml::Spanned;

use super::AgentPlan;
use super::mistake::{Checked, Mistake, require, value};
use super::names::Register;
use super::values::{Names, Word};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DealTable {
    clients: Spanned<Names>,
    executors: Spanned<Names>,
    payment: Option<Spanned<Word>>,
    #[serde(default)]
    plots: Vec<Spanned<Word>>,
    crashes: Option<Spanned<f64>>,
    #[serde(default)]
    forgetful: bool,
}

/// The plan of one deal.
#[derive(Clone, Debug)]
pub(crate) struct DealPlan {
    pub(crate) client: usize,
    pub(crate) executor: usize,
    pub(crate) payment: Option<usize>,
    pub(crate) plot: Plot,
    /// The chance that the executor is killed, for each attempt to execute the command.
    pub(crate) crashes: f64,
    /// Whether the executor's application denies, after a crash, having done what it did.
    pub(crate) forgetful: bool,
}

/// The script for one deal. `docs/research/scenarios.md` describes each plot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Plot {
    Plain,
    Countered,
    Duplicated,
    Disputed,
    LateRevocation,
    Unapproved,
    OtherCommand,
    RevokedDelegation,
    StolenKey,
    StolenDevice,
}

const PLOTS: [(&str, Plot); 10] = [
    ("plain", Plot::Plain),
    ("countered", Plot::Countered),
    ("duplicated", Plot::Duplicated),
    ("disputed", Plot::Disputed),
    ("late-revocation", Plot::LateRevocation),
    ("unapproved", Plot::Unapproved),
    ("other-command", Plot::OtherCommand),
    ("revoked-delegation", Plot::RevokedDelegation),
    ("stolen-key", Plot::StolenKey),
    ("stolen-device", Plot::StolenDevice),
];

impl Plot {
    pub(crate) fn name(self) -> &'static str {
        PLOTS.iter().find(|(_, plot)| *plot == self).map_or("", |(name, _)| name)
    }

    /// Whether nothing in the plot can stop the command, so that the command must run.
    pub(crate) fn is_undisturbed(self) -> bool {
        matches!(self, Self::Plain | Self::Countered | Self::Duplicated | Self::Disputed)
    }
}

impl DealTable {
    pub(super) fn add_to(
        &self,
        names: &Register,
        agents: &[AgentPlan],
        plans: &mut Vec<DealPlan>,
    ) -> Checked<()> {
        let read = |word: &Spanned<Word>| {
            let known = PLOTS.iter().find(|(name, _)| *name == word.get_ref().0).map(|(_, plot)| *plot);
            known.ok_or_else(|| {
                Mistake::at(word, format!("expected one of {}", PLOTS.map(|(name, _)| name).join(", ")))
            })
        };
        let mut plots = self.plots.iter().map(read).collect::<Checked<Vec<_>>>()?;
        if plots.is_empty() {
            plots.push(Plot::Plain);
        }
        self.crashes
            .iter()
            .try_for_each(|it| require((0.0..=0.9).contains(it.get_ref()), it, "expected 0 to 0.9"))?;
        let clients = names.select(Some(&self.clients))?;
        let executors = names.select(Some(&self.executors))?;
        let payment = self.payment.as_ref().map(|name| super::rooms::one(names, name)).transpose()?;
        require(!executors.is_empty(), &self.executors, "this names no agent")?;
        for ((&client, &executor), &plot) in
            clients.iter().zip(executors.iter().cycle()).zip(plots.iter().cycle())
        {
            let is_taken =
                |plan: &DealPlan| plan.has(client) || plan.client == executor || Some(plan.client) == payment;
            let is_free = client != executor && Some(client) != payment && !plans.iter().any(is_taken);
            require(is_free, &self.clients, "a client has one deal, and no part in any other")?;
            let crashes = value(&self.crashes).unwrap_or(0.0);
            let forgetful = self.forgetful;
            let plan = DealPlan { client, executor, payment, plot, crashes, forgetful };
            for agent in plan.parties().map(|party| &agents[party]) {
                let fits = agent.endpoint.is_none() && agent.encryption != aep_client::Encryption::None;
                require(fits, &self.clients, "each party to a deal needs `encryption`, and no endpoint")?;
            }
            plans.push(plan);
        }
        Ok(())
    }
}

impl DealPlan {
    fn parties(&self) -> impl Iterator<Item = usize> {
        [self.client, self.executor].into_iter().chain(self.payment)
    }

    pub(crate) fn has(&self, agent: usize) -> bool {
        self.parties().any(|party| party == agent)
    }
}
