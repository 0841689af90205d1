//! Finding an Actor's Card and its home's lease. Anyone may supply Cards; only the home gives a route.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use aep_gateway::{Error, Known};
use aep_protocol::api::Freshness;
use aep_protocol::{ActorId, Code, GatewayUrl, Kind, Lease};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::{Instant, timeout, timeout_at};

use crate::Federation;
use crate::channel::Failure;

const TIMEOUT: Duration = Duration::from_secs(4);
/// How long a lookup waits for what it can do without, such as second opinions once the home has answered.
const GRACE: Duration = Duration::from_secs(1);
const MAX_IN_FLIGHT: usize = 64;
/// The listed Gateways that are asked about an Actor whose Card is held already.
const SECOND_OPINIONS: usize = 32;
/// Homes that one lookup follows a moving Actor through.
const MAX_HOMES: usize = 4;

/// Whether a Gateway hosts the Actor, by its own lease.
pub(crate) type Finding = Result<bool, Failure>;

impl Federation {
    /// Whether the Actor's home says that it hosts the Actor. What is learnt on the way is stored.
    pub(crate) async fn find(&self, actor: ActorId, freshness: Freshness) -> Finding {
        let (own, fresh) = (self.gateway.id(), freshness == Freshness::Fresh);
        let mut deadline = Instant::now() + TIMEOUT;
        // `None` while an answer is awaited.
        let mut asked = BTreeMap::<ActorId, Option<Finding>>::new();
        let (mut pending, mut others, mut homes) = (FuturesUnordered::new(), None, 0);
        let ask = |gateway, hint| async move { (gateway, self.ask(gateway, actor, hint).await) };
        loop {
            let known = self.gateway.known(actor).await?;
            let home = known.as_ref().and_then(Known::home);
            let finding = match &known {
                Some(known) if home == Some(own) || home.is_none() => Some(Ok(known.hosted)),
                _ => home.and_then(|home| asked.get(&home)?.clone()),
            };
            // A Gateway has no mailbox, so there is no point in asking around for one.
            let is_gateway = known.as_ref().is_some_and(|known| known.history.kind() == Kind::Gateway);
            match &finding {
                Some(Ok(false)) if !is_gateway => {}
                Some(finding) if !fresh => return finding.clone(),
                Some(Ok(_)) => deadline = deadline.min(Instant::now() + GRACE),
                _ => {}
            }
            if let Some(home) =
                home.filter(|home| *home != own && !asked.contains_key(home) && homes < MAX_HOMES)
            {
                homes += 1;
                asked.insert(home, None);
                pending.push(ask(home, known.as_ref().and_then(hint_for_home)));
            }
            if fresh || known.is_none() || finding.is_some() {
                let others = others.get_or_insert_with(|| self.second_path(known.as_ref()));
                while pending.len() < MAX_IN_FLIGHT
                    && let Some(other) = others.pop_front()
                {
                    if other != own && !asked.contains_key(&other) {
                        asked.insert(other, None);
                        pending.push(ask(other, None));
                    }
                }
            }
            match timeout_at(deadline, pending.next()).await {
                Ok(Some((gateway, finding))) => _ = asked.insert(gateway, Some(finding)),
                _ if known.is_some() => return finding.unwrap_or_else(|| Err(Failure::timed_out(TIMEOUT))),
                _ => return nobody_knows(asked),
            }
        }
    }

    /// The former home, then listed Gateways: all of them for a stranger, and otherwise a random stretch.
    fn second_path(&self, known: Option<&Known>) -> VecDeque<ActorId> {
        let mut listed = VecDeque::from(self.listed_ids());
        if known.is_some() && listed.len() > SECOND_OPINIONS {
            listed.rotate_left(self.gateway.ports().random.number() as usize % listed.len());
            listed.truncate(SECOND_OPINIONS);
        }
        known.and_then(Known::former_home).into_iter().chain(listed).collect()
    }

    async fn ask(&self, gateway: ActorId, actor: ActorId, hint: Option<GatewayUrl>) -> Finding {
        let peer = self.peer(gateway);
        let _turn = peer.lookups.acquire().await;
        let _share = match self.listed(gateway) {
            Some(_) => None,
            None => Some(self.unlisted_lookups.acquire().await),
        };
        match (self.gateway.known(gateway).await?, &hint) {
            (None, Some(hint)) => self.fetch_card(gateway, hint).await?,
            // Nothing else would tell that a Gateway without a session has a new URL.
            (Some(known), Some(hint))
                if self.session(&peer).is_none() && hint_for_home(&known).as_ref() != Some(hint) =>
            {
                _ = timeout(GRACE, self.fetch_card(gateway, hint)).await;
            }
            _ => {}
        }
        if self.gateway.known(gateway).await?.is_some_and(|known| known.history.kind() != Kind::Gateway) {
            return Ok(false);
        }
        let Some(resolved) = self.resolve(&self.channel(&peer).await?, actor).await? else {
            return Ok(false);
        };
        let Some(lease) = resolved.lease.filter(|lease| lease.issuer() == gateway) else {
            self.gateway.learn(actor, resolved.cards).await?;
            return Ok(false);
        };
        let lease = Lease::from_record(lease).map_err(Failure::Refused)?;
        let take_route = || self.gateway.learn_route(actor, resolved.cards.clone(), lease.clone());
        let mut taken = take_route().await;
        if matches!(&taken, Err(Error::Refused(problem)) if problem.code == Code::KeyNotValid) {
            self.fetch_card(gateway, &self.url_of(gateway).await?).await?;
            taken = take_route().await;
        }
        match taken {
            Ok(_) => Ok(true),
            // The Cards may be good though the lease is not. Only a home's bad lease is a failure.
            Err(cause) => match self.gateway.learn(actor, resolved.cards).await? {
                known if known.history.home().is_some_and(|home| home.gateway == gateway) => {
                    Err(cause.into())
                }
                _ => Ok(false),
            },
        }
    }
}

fn hint_for_home(known: &Known) -> Option<GatewayUrl> {
    known.history.home().map(|home| home.url.clone())
}

/// An Actor is missing only if everyone said so.
fn nobody_knows(asked: BTreeMap<ActorId, Option<Finding>>) -> Finding {
    for (gateway, finding) in asked {
        if let Err(failure) = finding.unwrap_or_else(|| Err(Failure::timed_out(TIMEOUT))) {
            return Err(Failure::Silent(format!("{gateway}: {failure}")));
        }
    }
    Ok(false)
}
