//! The executor. It writes its intent, calls the application, and writes the result; after a crash it asks first.

use aep_protocol::api::{Freshness, ReceiptAnswer, ReceiptParams, path};
use aep_protocol::exchange::{Carrier, Command, Deal, Outcome};
use aep_protocol::owner::Moment;
use aep_protocol::{Digest, Evidence, Record, Timestamp, json};
use aep_store::{Rows, Transaction};
use futures::future::join;
use serde_json::json;
use tokio::time::timeout;

use super::{Application, Deals, Order, Trouble, parties};
use crate::Error;
use crate::tables::{DEALS, Intent, MANDATES, Submission, WORK, read_message};

const TAKEN: &str = "another process has taken it";

/// What became of one command.
#[derive(Clone, Debug)]
pub enum Progress {
    /// It has its answer, which the other parties are sent.
    Answered(Outcome),
    /// It is left for a later call, for this reason.
    Waiting(String),
}

/// One command on its way through.
struct Job<'a> {
    deal: &'a Deal,
    command: &'a Command,
    submission: Submission,
    order: Order,
    /// As this process last read or wrote it.
    intent: Option<Intent>,
}

impl Deals {
    /// Executes or refuses every command that has come, and says what became of each, by deal.
    pub async fn execute_all(&self, application: &dyn Application) -> Result<Vec<(Digest, Progress)>, Error> {
        let mut all = Vec::new();
        for (deal, ()) in WORK.scan(self.store(), Rows::first(usize::MAX)).await? {
            all.extend(self.execute(deal, application).await?.into_iter().map(|progress| (deal, progress)));
        }
        Ok(all)
    }

    /// As [`execute_all`](Self::execute_all), for one deal. At most one of its commands is ever executed.
    pub async fn execute(&self, id: Digest, application: &dyn Application) -> Result<Vec<Progress>, Error> {
        let mut all = Vec::new();
        while !matches!(all.last(), Some(Progress::Waiting(_))) {
            let row = self.row(id).await?;
            let deal = row.deal()?;
            let is_next = |it: &Submission| {
                row.intent.map_or(deal.answer_to(it.command).is_none(), |intent| intent.command == it.command)
            };
            let Some(submission) = row.submissions.iter().find(|it| is_next(it)).cloned() else { break };
            let command =
                deal.command(submission.command).ok_or_else(|| Error::damaged("a deal lacks its command"))?;
            let order = Order {
                key: submission.command,
                deal: id,
                terms: command.terms.clone(),
                owner: command.authority.owner(),
            };
            all.push(
                self.run(Job { deal: &deal, command, submission, order, intent: row.intent }, application)
                    .await?,
            );
        }
        Ok(all)
    }

    async fn run(&self, mut job: Job<'_>, application: &dyn Application) -> Result<Progress, Error> {
        if let Some(Intent { claimed_until, judged_at, .. }) = job.intent {
            if self.now() < claimed_until {
                return Ok(Progress::Waiting(format!(
                    "an earlier try may be under way until {claimed_until}"
                )));
            }
            match within(application, application.recall(&job.order)).await {
                Ok(Some(outcome)) => return self.answer(&job, outcome, judged_at).await,
                Ok(None) => {}
                Err(cause) => {
                    return Ok(Progress::Waiting(format!(
                        "the application cannot say what happened: {cause}"
                    )));
                }
            }
        }
        let judged_at = match self.judge(&mut job, application).await? {
            Ok(judged_at) => judged_at,
            Err(Progress::Answered(refusal)) => return self.answer(&job, refusal, self.now()).await,
            Err(waiting) => return Ok(waiting),
        };
        let intent = Intent {
            command: job.order.key,
            judged_at,
            claimed_until: self.now() + application.time_limit(),
        };
        if !self.replace_intent(&job, intent).await? {
            return Ok(Progress::Waiting(TAKEN.into()));
        }
        job.intent = Some(intent);
        // Timed by the claim, since writing that took some of it.
        match timeout(intent.claimed_until.since(self.now()), application.execute(&job.order)).await {
            Ok(Ok(outcome)) => self.answer(&job, outcome, judged_at).await,
            Ok(Err(cause)) => {
                self.replace_intent(&job, Intent { claimed_until: self.now(), ..intent }).await?;
                Ok(Progress::Waiting(format!(
                    "the application gave no result, and will be asked what happened: {cause}"
                )))
            }
            Err(_) => Ok(Progress::Waiting(
                "the application ran out of time, and will be asked what happened".into(),
            )),
        }
    }

    /// When the command was found executable; or its refusal, or why it has to wait.
    async fn judge(
        &self,
        job: &mut Job<'_>,
        application: &dyn Application,
    ) -> Result<Result<Timestamp, Progress>, Error> {
        let refuse = |cause: String| Ok(Err(Progress::Answered(Outcome::refused(cause))));
        let wait = |cause: String| Ok(Err(Progress::Waiting(cause)));
        let (deal, command) = (job.deal, job.command);
        let approval = job.submission.approval.and_then(|digest| deal.approval(digest));
        if deal.outcome().is_some() {
            return refuse("another command of this deal has been executed".into());
        }
        if self.now() >= command.expires_at {
            return refuse(format!("the command expired at {}", command.expires_at));
        }
        let mut message = read_message(&job.submission.message)?;
        // Before any wait, since the Gateway gives the receipt only while it keeps the envelope.
        let others = command.authority.actors().chain(command.terms.cosigners.iter().copied());
        let (doubts, fetched) =
            join(self.confirm(others), self.fetch_receipt(job.order.deal, &mut message)).await;
        job.submission.message = message.to_json();
        if let Some(doubt) = doubts?.into_iter().chain(fetched?).next() {
            return wait(format!("its keys cannot be checked yet: {doubt}"));
        }
        let knowledge = self.knowledge_of(parties::in_case(deal, std::slice::from_ref(&message))).await?;
        let moment = Moment::new(self.now(), Carrier::delivered_at(&message, command, approval, &knowledge));
        if let Err(problem) = deal.check_executable(command, approval, &knowledge, moment) {
            return refuse(problem.detail);
        }
        if deal.lacks_verification() {
            return wait("the verifier has yet to attest".into());
        }
        if let (None, Some(mandate)) = (approval, &command.mandate) {
            if MANDATES
                .get(self.store(), &mandate_key(command))
                .await?
                .is_some_and(|spent_on| spent_on != job.order.key)
            {
                return refuse("its mandate has been spent on another command".into());
            }
            match within(application, application.accepts_mandate(mandate, &job.order)).await {
                Ok(true) => {}
                Ok(false) => return refuse("the executor does not accept its mandate".into()),
                Err(cause) => return wait(format!("its mandate cannot be checked yet: {cause}")),
            }
        }
        Ok(Ok(moment.now))
    }

    /// Adds the home's `delivered` to the message and stores it, or says why that may still be had later.
    async fn fetch_receipt(&self, deal: Digest, message: &mut Evidence) -> Result<Option<String>, Error> {
        let (Some(envelope), Some(appended_at), []) =
            (&message.envelope, message.appended_at, &message.records[..])
        else {
            return Ok(None);
        };
        let (params, before) = (json!(ReceiptParams::new(appended_at, envelope.digest())), message.to_json());
        let fetched = async {
            let answer: ReceiptAnswer =
                self.hooks().call((None, path::RECEIPT), (None, "receipt", &params), |call| call).await?;
            let receipt = answer.receipt;
            let held = self.hooks().held(receipt.issuer()).await?;
            if held.is_none_or(|home| home.check_issued(&receipt, self.now()).is_err()) {
                self.hooks().look_up(receipt.issuer(), Freshness::Local).await?;
            }
            Ok::<Record, aep_client::Error>(receipt)
        };
        match fetched.await {
            Ok(receipt) => message.records.push(receipt),
            Err(cause) if cause.is_transient() => return Ok(Some(cause.to_string())),
            Err(failure @ aep_client::Error::Store(_)) => return Err(failure.into()),
            // It came straight to an endpoint, or the home no longer has it. Then no exception applies.
            Err(_) => return Ok(None),
        }
        let mut txn = Transaction::new(self.store());
        loop {
            let mut row = txn.get(&DEALS, &deal).await?.ok_or(Error::NoSuchDeal(deal))?;
            row.submissions
                .iter_mut()
                .filter(|it| it.message == before)
                .for_each(|it| it.message = message.to_json());
            txn.put(&DEALS, &deal, &row)?;
            if txn.commit().await? {
                return Ok(None);
            }
        }
    }

    /// It answers whether the deal was still as `job` has it. Writing an intent spends the approval or mandate.
    async fn replace_intent(&self, job: &Job<'_>, intent: Intent) -> Result<bool, Error> {
        let (id, mut txn) = (job.order.deal, Transaction::new(self.store()));
        loop {
            let mut row = txn.get(&DEALS, &id).await?.ok_or(Error::NoSuchDeal(id))?;
            let deal = row.deal()?;
            if row.intent != job.intent
                || deal.outcome().is_some()
                || deal.answer_to(intent.command).is_some()
            {
                return Ok(false);
            }
            if job.submission.approval.is_none() {
                let key = mandate_key(job.command);
                if txn.get(&MANDATES, &key).await?.is_some_and(|spent_on| spent_on != intent.command) {
                    return Ok(false);
                }
                txn.put(&MANDATES, &key, &intent.command)?;
            }
            row.intent = Some(intent);
            txn.put(&DEALS, &id, &row)?;
            if txn.commit().await? {
                return Ok(true);
            }
        }
    }

    /// Attests the outcome, erases the intent and queues the news, in one commit.
    async fn answer(&self, job: &Job<'_>, outcome: Outcome, judged_at: Timestamp) -> Result<Progress, Error> {
        let (id, mut txn) = (job.order.deal, Transaction::new(self.store()));
        loop {
            let mut row = txn.get(&DEALS, &id).await?.ok_or(Error::NoSuchDeal(id))?;
            let before = row.deal()?;
            if row.intent != job.intent || before.answer_to(job.order.key).is_some() {
                return Ok(Progress::Waiting(TAKEN.into()));
            }
            let about = (job.order.key, job.submission.approval);
            let news =
                self.hooks().sign(|signer| before.report(signer, about, &outcome, judged_at)).await??;
            let deal = before.merge(news.iter().cloned())?;
            row.intent = None;
            let messages = self.announce(&mut txn, (&deal, &mut row), &news).await?;
            self.save(&mut txn, &deal, &mut row)?;
            if txn.commit().await? {
                return self.send(id, &messages).await.map(|()| Progress::Answered(outcome));
            }
        }
    }
}

fn mandate_key(command: &Command) -> Digest {
    Digest::of_bytes(json::encode(&command.mandate).as_bytes())
}

async fn within<T>(
    application: &dyn Application,
    call: impl Future<Output = Result<T, Trouble>>,
) -> Result<T, Trouble> {
    timeout(application.time_limit(), call).await.unwrap_or_else(|_| Err("it ran out of time".into()))
}
