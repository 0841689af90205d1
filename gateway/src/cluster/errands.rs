//! What one process asks of the process that has a peer's session, and the knocks that all must hear.

use aep_ports::Watch;
use aep_protocol::{ActorId, Digest, MINUTE, Timestamp};
use aep_store::{Key, Rows, Transaction};
use serde::{Deserialize, Serialize};

use super::tables::{ERRAND_ANSWERS, ERRANDS, KNOCKS};
use crate::tables::{Chore, Topic};
use crate::writer::Operation;
use crate::{Core, Error, Gateway, sweeper};

const KNOCKS_KEPT: usize = 64;

/// Something for the process that holds the work for a peer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Errand {
    /// To send this frame in the session, and bring the answer.
    Request(Vec<u8>),
    /// To end every back-off.
    Retry,
}

/// An errand's peer, time and number.
pub type ErrandId = (ActorId, Timestamp, u64);

impl Gateway {
    /// Leaves an errand, which is forgotten after a minute.
    pub async fn leave_errand(&self, peer: ActorId, errand: Errand) -> Result<ErrandId, Error> {
        let id = (peer, self.now(), self.ports().random.number());
        self.write(Step::Leave(id, errand)).await.map(|()| id)
    }

    /// Waits for what came of one. The caller bounds the wait.
    pub async fn errand_answer(&self, (.., number): ErrandId) -> Result<Result<Vec<u8>, String>, Error> {
        let answers = self.store().watch(&Topic::ErrandAnswer(number).bytes());
        loop {
            match ERRAND_ANSWERS.get(self.store(), &number).await? {
                Some(answer) => return Ok(answer),
                None => answers.changed().await,
            }
        }
    }

    /// Notice of errands for a peer.
    pub fn watch_errands(&self, peer: ActorId) -> Box<dyn Watch> {
        self.store().watch(&Topic::Errands(peer).bytes())
    }

    /// The first `limit` of those that have no answer.
    pub async fn errands(&self, peer: ActorId, limit: usize) -> Result<Vec<(ErrandId, Errand)>, Error> {
        Ok(ERRANDS.scan(self.store(), Rows::first(limit).under(&peer)).await?)
    }

    /// Says what came of one.
    pub async fn answer_errand(&self, id: ErrandId, answer: Result<Vec<u8>, String>) -> Result<(), Error> {
        self.write(Step::Answer(id, answer)).await
    }

    /// Tells every process that `guest` is about to dial one of them.
    pub async fn pass_knock_on(&self, guest: ActorId) -> Result<(), Error> {
        self.write(Step::Knock(guest)).await
    }

    /// Notice of knocks.
    pub fn watch_knocks(&self) -> Box<dyn Watch> {
        self.store().watch(&Topic::Knocks.bytes())
    }

    /// How many knocks there have been, and who made the latest of those after the first `heard`.
    pub async fn knocks(&self, heard: u64) -> Result<(u64, Vec<ActorId>), Error> {
        let (count, mut latest) = KNOCKS.get(self.store(), &()).await?.unwrap_or_default();
        latest.truncate(count.saturating_sub(heard).try_into().unwrap_or(usize::MAX));
        Ok((count, latest))
    }
}

pub(crate) fn forget_errand(txn: &mut Transaction<'_>, id: ErrandId) {
    txn.delete(&ERRANDS, &id);
    txn.delete(&ERRAND_ANSWERS, &id.2);
}

enum Step {
    Leave(ErrandId, Errand),
    Answer(ErrandId, Result<Vec<u8>, String>),
    Knock(ActorId),
}

impl Operation for Step {
    type Output = ();

    async fn apply(&self, core: &Core, txn: &mut Transaction<'_>) -> Result<(), Error> {
        match self {
            Self::Leave(id, errand) => {
                txn.put(&ERRANDS, id, errand)?;
                txn.announce(Topic::Errands(id.0).bytes());
                let (due, subject) = (core.now() + MINUTE, Digest::of_bytes(&id.to_bytes()));
                sweeper::schedule(core, txn, due, subject, &Chore::ForgetErrand(*id))?;
            }
            Self::Answer(id, answer) => {
                if txn.get(&ERRANDS, id).await?.is_some() {
                    txn.delete(&ERRANDS, id);
                    txn.put(&ERRAND_ANSWERS, &id.2, answer)?;
                    txn.announce(Topic::ErrandAnswer(id.2).bytes());
                }
            }
            Self::Knock(guest) => {
                let (count, mut latest) = txn.get(&KNOCKS, &()).await?.unwrap_or_default();
                latest.truncate(KNOCKS_KEPT - 1);
                latest.insert(0, *guest);
                txn.put(&KNOCKS, &(), &(count + 1, latest))?;
                txn.announce(Topic::Knocks.bytes());
            }
        }
        Ok(())
    }
}
