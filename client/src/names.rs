//! Handles and search. An answer is believed only as far as its signatures go.

use aep_protocol::api::{Freshness, Hit, Search};
use aep_protocol::{ActorId, Address, Code, Handle, HandleGrant, History, IndexEntry, Problem};
use aep_store::{Rows, Transaction};
use serde_json::{Value, json};

use crate::tables::HANDLES;
use crate::{Agent, CallError, Error};

/// Whom an address names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Named {
    /// Now.
    pub actor: ActorId,
    /// Someone else, whom the same handle named when this agent last used it.
    pub before: Option<ActorId>,
}

/// One page of a search.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Found {
    /// Their verified Cards, the best first.
    pub agents: Vec<History>,
    /// The `page` to ask for next, if there may be more.
    pub page: Option<String>,
}

impl Agent {
    /// The identifier behind an address. It warns if a handle has passed to someone else, and remembers it.
    ///
    /// While the home or the scope's Gateway is away, a handle names whom it named last. Which Gateway holds
    /// a scope is the word of the home's lists, so keep the identifier of a contact.
    pub async fn find(&self, address: &Address) -> Result<Named, Error> {
        match address {
            Address::Actor(actor) => Ok(Named { actor: *actor, before: None }),
            Address::Handle(handle) => self.wherever_home_is(|| self.find_handle(handle)).await,
        }
    }

    async fn find_handle(&self, handle: &Handle) -> Result<Named, Error> {
        let me = self.me().await?;
        let home = self.chosen(&me.home.url);
        let resolved = match (
            home.resolve_handle(handle, Freshness::Cached).await,
            HANDLES.get(self.store(), handle).await?,
        ) {
            (Err(cause), Some(actor))
                if matches!(cause, CallError::Unreachable { .. })
                    || cause.code() == Some(Code::Unavailable) =>
            {
                tracing::warn!(
                    "taking {handle} for {actor}, whom it named when it was last used here: {cause}"
                );
                return Ok(Named { actor, before: None });
            }
            (resolved, _) => resolved?,
        };
        let record = resolved
            .handle
            .clone()
            .ok_or_else(|| home.bad_answer(format!("it gave no record for {handle}")))?;
        let issuer = self.look_up(&me, record.issuer(), Freshness::Local).await?;
        let actor = HandleGrant::verify(record, handle, &issuer, self.now())?.actor();
        if actor != resolved.actor {
            return Err(home.bad_answer(format!("the Cards that it gave are not those of {handle}")).into());
        }
        self.remember_answer(actor, &resolved, false).await?;
        let before = self.note_handle(handle, Some(actor)).await?.filter(|before| *before != actor);
        if let Some(before) = before {
            tracing::warn!("{handle} is now {actor}, and was {before} when it was last used here");
        }
        Ok(Named { actor, before })
    }

    /// Takes a handle in a scope of the home's. It is lost on moving.
    pub async fn claim_handle(&self, handle: &Handle) -> Result<(), Error> {
        let me = self.current().await?;
        let home = &self.chosen(&me.home.url);
        let send = |call: Value| async move { home.claim_handle(&call).await };
        self.signed(&me, (me.home.gateway, "claim-handle", &json!({"handle": handle})), send).await?;
        self.note_handle(handle, Some(self.id)).await.map(drop)
    }

    /// Gives a handle up. The home holds it back from others for a while.
    pub async fn release_handle(&self, handle: &Handle) -> Result<(), Error> {
        let me = self.current().await?;
        let home = &self.chosen(&me.home.url);
        let send = |call: Value| async move { home.release_handle(&call).await };
        self.signed(&me, (me.home.gateway, "release-handle", &json!({"handle": handle})), send).await?;
        self.note_handle(handle, None).await.map(drop)
    }

    /// The handles that were claimed or looked up here, each with whom it named then.
    pub async fn known_handles(&self) -> Result<Vec<(Handle, ActorId)>, Error> {
        Ok(HANDLES.scan(self.store(), Rows::first(usize::MAX)).await?)
    }

    /// Searches the index that the home has or lists. A result that does not verify is left out, with a warning.
    pub async fn search(&self, search: &Search) -> Result<Found, Error> {
        search.check()?;
        let answer = self.chosen(&self.me().await?.home.url).query(search).await?;
        let mut agents = Vec::new();
        for hit in answer.results {
            let (actor, held) = (hit.actor, self.contact(hit.actor).await?);
            match self.verify_hit(hit, held) {
                Ok(history) => agents.push(history),
                Err(problem) => tracing::warn!("leaving {actor} out of the results: {problem}"),
            }
        }
        Ok(Found { agents, page: answer.page })
    }

    fn verify_hit(&self, hit: Hit, held: Option<History>) -> Result<History, Problem> {
        let (entry, now) = (IndexEntry::from_record(hit.entry)?, self.now());
        entry.check_issued(&History::new(&hit.home_cards, now)?, now)?;
        let history =
            held.map_or_else(|| History::new(&hit.cards, now), |held| held.merge(&hit.cards, now))?;
        entry.check_card(&history, now).map(|()| history)
    }

    /// A home releases the handles of an agent that has left.
    pub(crate) async fn forget_own_handles(&self) -> Result<(), Error> {
        for (handle, _) in self.known_handles().await?.into_iter().filter(|(_, actor)| *actor == self.id) {
            self.note_handle(&handle, None).await?;
        }
        Ok(())
    }

    /// It returns whom the handle named before.
    async fn note_handle(&self, handle: &Handle, actor: Option<ActorId>) -> Result<Option<ActorId>, Error> {
        let mut txn = Transaction::new(self.store());
        loop {
            let before = txn.get(&HANDLES, handle).await?;
            match actor {
                _ if actor == before => {}
                Some(actor) => txn.put(&HANDLES, handle, &actor)?,
                None => txn.delete(&HANDLES, handle),
            }
            if txn.commit().await? {
                return Ok(before);
            }
        }
    }
}
