use serde::Serialize;
use serde_json::{Map, Value};

use crate::json::{self, FromJson, Members};
use crate::owner::{Action, Money};
use crate::{ActorId, Code, Problem};

const MAX_BYTES: usize = 3 * 1024;
const MAX_COSIGNERS: usize = 2;

/// What a deal is. A proposal, its agreement and each command repeat them word for word.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Terms {
    /// What is to be done.
    pub action: Action,
    /// Who wants it done, and gives the command.
    pub client: ActorId,
    /// Who does it.
    pub executor: ActorId,
    /// The deal in words, for people.
    pub summary: String,
    /// What it costs the client.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price: Option<Money>,
    /// Up to two more Actors that have to sign the agreement.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cosigners: Vec<ActorId>,
    /// Whose `verified` the executor waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verifier: Option<ActorId>,
    /// Who attests that it is paid for, if not the executor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payment: Option<ActorId>,
    /// The deal for programs. What it means is up to the action.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub details: Map<String, Value>,
}

impl Terms {
    /// Between two parties, with no price and no details.
    pub fn new(action: Action, client: ActorId, executor: ActorId, summary: impl Into<String>) -> Self {
        let (price, cosigners, verifier, payment, details) = Default::default();
        Self {
            action,
            client,
            executor,
            summary: summary.into(),
            price,
            cosigners,
            verifier,
            payment,
            details,
        }
    }

    /// Who signs the agreement, the client first and the executor last.
    pub fn signers(&self) -> impl Iterator<Item = ActorId> {
        [self.client].into_iter().chain(self.cosigners.iter().copied()).chain([self.executor])
    }

    /// Who attests `settled`.
    pub(crate) fn settler(&self) -> ActorId {
        self.payment.unwrap_or(self.executor)
    }
}

impl FromJson for Terms {
    fn from_json(value: &Value) -> Result<Self, Problem> {
        // A person approves what is shown, and an unknown member would not be.
        let members = Members::of(value)?.only(&[
            "action",
            "client",
            "executor",
            "summary",
            "price",
            "cosigners",
            "verifier",
            "payment",
            "details",
        ])?;
        if json::encode(value).len() > MAX_BYTES {
            return Err(Problem::new(
                Code::TooLarge,
                "the terms have at most 3 KiB; shorten the summary or the details",
            ));
        }
        let details = members.get("details").map(|details| Members::of(details).map(|_| details.as_object()));
        let terms = Self {
            action: members.required("action")?,
            client: members.required("client")?,
            executor: members.required("executor")?,
            summary: members.required("summary")?,
            price: members.optional("price")?,
            cosigners: members.list("cosigners")?,
            verifier: members.optional("verifier")?,
            payment: members.optional("payment")?,
            details: details.transpose()?.flatten().cloned().unwrap_or_default(),
        };
        let distinct = std::collections::BTreeSet::from_iter(terms.signers()).len();
        if terms.cosigners.len() > MAX_COSIGNERS || distinct != terms.cosigners.len() + 2 {
            return Err(Problem::malformed(
                "a deal has a client, an executor and at most two cosigners, all different",
            ));
        }
        Ok(terms)
    }
}
