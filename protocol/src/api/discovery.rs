//! The calls of `discovery.v1` and `index.v1`.

use serde::{Deserialize, Serialize};

use crate::{ActorId, Card, Code, Digest, Handle, History, Problem, Record, Scope, SignedCall};

/// The `params` of `claim-handle` and `release-handle`.
#[derive(Debug)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct HandleParams {
    /// Which.
    pub handle: Handle,
}

impl HandleParams {
    /// Reads them from a call.
    pub fn of(call: &SignedCall) -> Result<Self, Problem> {
        Ok(Self { handle: call.params()?.required("handle")? })
    }
}

/// The answer of `claim-handle`.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Claimed {
    /// A record of type `handle`.
    pub handle: Record,
}

impl Claimed {
    /// Serves a signed grant.
    pub fn new(handle: Record) -> Self {
        Self { handle }
    }
}

/// The answer of a call that has nothing to report.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Done {}

/// The `params` of `contacts`. An Actor that is named more than once gets the last of these.
#[derive(Debug, Default, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct ContactChanges {
    /// To take off both lists.
    pub forget: Vec<ActorId>,
    /// To put on the allow list.
    pub allow: Vec<ActorId>,
    /// To put on the block list.
    pub block: Vec<ActorId>,
}

impl ContactChanges {
    /// The most Actors on one agent's two lists, and in one call.
    pub const MAX_ACTORS: usize = 10_000;

    /// Reads them from a call.
    pub fn of(call: &SignedCall) -> Result<Self, Problem> {
        let params = call.params()?;
        let changes = Self {
            forget: params.list("forget")?,
            allow: params.list("allow")?,
            block: params.list("block")?,
        };
        if changes.forget.len() + changes.allow.len() + changes.block.len() > Self::MAX_ACTORS {
            return Err(Problem::new(Code::TooLarge, format!("name at most {} Actors", Self::MAX_ACTORS)));
        }
        Ok(changes)
    }
}

/// The answer of `contacts`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct ContactLists {
    /// Who may write, and introduce others, where the policy is `invite`.
    pub allow: Vec<ActorId>,
    /// Who may never write.
    pub block: Vec<ActorId>,
}

/// The `params` of `knock` and `list-apply`, by which one Gateway calls another, and the answer of `knock`.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Credentials {
    /// The Gateway's own Card versions.
    pub cards: Vec<Card>,
    /// With `list-apply`, the scopes that it asks for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<Scope>,
}

impl Credentials {
    /// These Card versions, and a request for these scopes.
    pub fn new(cards: Vec<Card>, scopes: Vec<Scope>) -> Self {
        Self { cards, scopes }
    }

    /// Reads them from a call.
    pub fn of(call: &SignedCall) -> Result<Self, Problem> {
        Ok(Self::new(call.params()?.required("cards")?, call.params()?.list("scopes")?))
    }
}

/// The answer of `list-apply`.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Applied {
    /// Whether the caller is listed with all that it asked for. If not, its request waits for the operator.
    pub listed: bool,
}

impl Applied {
    /// Says whether the caller is listed.
    pub fn new(listed: bool) -> Self {
        Self { listed }
    }
}

/// What `fresh=true` found when the home served fewer Card versions than others hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Difference {
    /// The Actor's home.
    pub home: ActorId,
    /// The names of the versions, and the digests of the revocations, that it left out.
    pub missing: Vec<Digest>,
}

impl Difference {
    /// What `held` has and `home` did not serve, if there is any.
    pub fn between(home: ActorId, served: &[Digest], held: &History) -> Option<Self> {
        let served = std::collections::BTreeSet::from_iter(served);
        let missing: Vec<_> = held.names().filter(|name| !served.contains(name)).collect();
        (!missing.is_empty()).then_some(Self { home, missing })
    }
}

/// The parameters of `query`. With neither text nor a capability, it finds every entry.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(default)]
#[non_exhaustive]
pub struct Search {
    /// Words to rank by. They are plain text, in which case and accents do not count.
    pub text: String,
    /// One of a Card's `capabilities`, which every result has.
    pub capability: String,
    /// Results in a page: 1 to 100, and 20 by default.
    pub limit: Option<usize>,
    /// The `page` of the answer before.
    pub page: Option<String>,
    /// Ask no other Gateway.
    pub local: bool,
}

impl Search {
    /// The most bytes in `text`, and in `capability`.
    pub const MAX_BYTES: usize = 512;
    /// The most results in one page.
    pub const MAX_LIMIT: usize = 100;

    /// The size of the page that is asked for, if all is within its limits.
    pub fn check(&self) -> Result<usize, Problem> {
        if self.text.len().max(self.capability.len()) > Self::MAX_BYTES {
            let detail = format!("a search has at most {} bytes; use fewer words", Self::MAX_BYTES);
            return Err(Problem::new(Code::TooLarge, detail));
        }
        let limit = Some(self.limit.unwrap_or(20)).filter(|limit| (1..=Self::MAX_LIMIT).contains(limit));
        limit.ok_or_else(|| Problem::malformed(format!("`limit` is 1 to {}", Self::MAX_LIMIT)))
    }

    /// As the query of a URL.
    pub fn to_query(&self) -> String {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query.extend_pairs([("text", &self.text), ("capability", &self.capability)]);
        query.extend_pairs(self.limit.map(|limit| ("limit", limit.to_string())));
        query.extend_pairs(self.page.iter().map(|page| ("page", page)));
        query.extend_pairs(self.local.then_some(("local", "true"))).finish()
    }
}

/// The answer of `query`.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Results {
    /// The best first.
    pub results: Vec<Hit>,
    /// What to ask for next, if there may be more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    pub page: Option<String>,
}

impl Results {
    /// One page.
    pub fn new(results: Vec<Hit>, page: Option<String>) -> Self {
        Self { results, page }
    }
}

/// An Actor that a search found, with what the asker needs to verify that.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Hit {
    /// Who.
    pub actor: ActorId,
    /// Its Card versions, parents first.
    pub cards: Vec<Card>,
    /// Its home's record of type `index_entry`.
    pub entry: Record,
    /// Its home's Card versions.
    #[serde(default)]
    pub home_cards: Vec<Card>,
}

impl Hit {
    /// An Actor with its entry.
    pub fn new(actor: &crate::History, entry: Record, home: &crate::History) -> Self {
        Self { actor: actor.actor(), cards: actor.cards().to_vec(), entry, home_cards: home.cards().to_vec() }
    }
}
