//! The one task that changes the store.
//!
//! Transactions are optimistic, so sends to a busy mailbox would keep undoing each other. Here all that
//! wait join one transaction, and only another process can conflict with it.

use std::sync::Arc;

use aep_ports::StoreError;
use aep_store::Transaction;
use futures::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};

use crate::{Core, Error};

/// Callers past this many wait their turn to join.
const MAX_WAITING: usize = 256;

/// One atomic change. After a conflict it is applied again, so it acts only through the transaction.
pub(crate) trait Operation: Send + Sync + 'static {
    type Output: Send;

    /// An error undoes this operation's writes, and no other's.
    fn apply(
        &self,
        core: &Core,
        txn: &mut Transaction<'_>,
    ) -> impl Future<Output = Result<Self::Output, Error>> + Send;
}

#[derive(Clone)]
pub(crate) struct Writer(mpsc::Sender<Box<dyn Job>>);

impl Writer {
    pub(crate) fn new(core: Arc<Core>) -> (Self, impl Future<Output = ()> + Send + use<>) {
        let (sender, mut waiting) = mpsc::channel(MAX_WAITING);
        let writing = async move {
            let mut jobs: Vec<Box<dyn Job>> = Vec::new();
            while waiting.recv_many(&mut jobs, MAX_WAITING).await > 0 {
                let committed = commit(&core, &mut jobs).await;
                jobs.drain(..).for_each(|job| job.answer(&committed));
            }
        };
        (Self(sender), writing)
    }

    pub(crate) async fn submit<O: Operation>(&self, operation: O) -> Result<O::Output, Error> {
        let stopped = || StoreError::Failed("the Gateway is stopping".into());
        let (caller, answered) = oneshot::channel();
        self.0.send(Box::new(Pending { operation, outcome: None, caller })).await.map_err(|_| stopped())?;
        answered.await.map_err(|_| stopped())?
    }
}

async fn commit(core: &Core, jobs: &mut [Box<dyn Job>]) -> Result<(), StoreError> {
    let mut txn = Transaction::new(&*core.ports.store);
    loop {
        for job in jobs.iter_mut() {
            job.apply(core, &mut txn).await;
        }
        if txn.commit().await? {
            return Ok(());
        }
    }
}

/// An operation with its type erased.
trait Job: Send {
    fn apply<'a>(&'a mut self, core: &'a Core, txn: &'a mut Transaction<'_>) -> BoxFuture<'a, ()>;
    fn answer(self: Box<Self>, committed: &Result<(), StoreError>);
}

struct Pending<O: Operation> {
    operation: O,
    outcome: Option<Result<O::Output, Error>>,
    caller: oneshot::Sender<Result<O::Output, Error>>,
}

impl<O: Operation> Job for Pending<O> {
    fn apply<'a>(&'a mut self, core: &'a Core, txn: &'a mut Transaction<'_>) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            txn.checkpoint();
            self.outcome = Some(self.operation.apply(core, txn).await.inspect_err(|_| txn.roll_back()));
        })
    }

    /// Even a refusal waits for the commit: it may rest on what an earlier job wrote.
    fn answer(self: Box<Self>, committed: &Result<(), StoreError>) {
        if let Some(outcome) = self.outcome {
            _ = self.caller.send(committed.clone().map_err(Error::from).and(outcome));
        }
    }
}
