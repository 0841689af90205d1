//! Loading a real Gateway process, with every check and the fsync left on.

mod database;
mod load;
mod mail;
mod rooms;
mod round_trips;
mod search;

use std::path::{Path, PathBuf};

use aep_config::{Config, StoreLocation};
use anyhow::Result;
use clap::{Args, value_parser};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use self::database::Comparison;
use self::load::Figures;
use self::mail::{ENVELOPE_BYTES, Population};
use self::round_trips::RoundTrips;
use crate::output::{self, say};
use crate::trial::{TrialGateway, in_scratch};

const IS_RELEASE: bool = !cfg!(debug_assertions);
/// Unbatched sends are slower, so they get this much less mail.
const UNBATCHED_SHARE: usize = 8;
const LONE_SENDER_ENVELOPES: usize = 200;
const ROUND_TRIPS: usize = if IS_RELEASE { 200 } else { 10 };

#[derive(Args)]
#[command(after_help = "The load comes from this machine too, so the rates are lower than a Gateway's own.
CPU time is that of the Gateway's process alone.")]
pub(crate) struct Bench {
    /// How many envelopes to send in batches
    #[arg(long, default_value_t = if IS_RELEASE { 131_072 } else { 4096 }, value_parser = value_parser!(u32).range(1..=2_000_000))]
    envelopes: u32,
    /// How many agents send at once, each to another
    #[arg(long, default_value_t = 64, value_parser = value_parser!(u16).range(1..=512))]
    senders: u16,
    /// Envelopes in one request
    #[arg(long, default_value_t = 64, value_parser = value_parser!(u16).range(1..=256))]
    batch: u16,
    /// Measure queries in place of mail: on an index of this many entries, and on one a hundredth the size
    #[arg(long, value_name = "ENTRIES", num_args = 0..=1, default_missing_value = "100000", value_parser = value_parser!(u32).range(1..=1_000_000))]
    search: Option<u32>,
    /// Measure rooms in place of mail: of this many members, of a tenth as many, and of a hundredth
    #[arg(long, value_name = "MEMBERS", num_args = 0..=1, default_missing_value = "1000", conflicts_with = "search", value_parser = value_parser!(u16).range(2..=1990))]
    rooms: Option<u16>,
    /// Measure on PostgreSQL, in a temporary schema of the database at this URL, and compare with the embedded store
    #[arg(long, value_name = "URL", conflicts_with_all = ["search", "rooms"])]
    store: Option<String>,
    /// Where to put the Gateway's temporary folder. A RAM disk would make the fsync free
    #[arg(long, value_name = "FOLDER", default_value_os_t = std::env::temp_dir())]
    scratch: PathBuf,
    /// Print the figures as JSON. The top-level ones are for batched sends
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    batched: Figures,
    verify_us: f64,
    cpu_per_verify: f64,
    envelope_bytes: usize,
    release_build: bool,
    unbatched: Figures,
    one_sender: Figures,
    round_trip: RoundTrips,
    #[serde(skip_serializing_if = "Option::is_none")]
    postgres: Option<Comparison>,
}

impl Bench {
    pub(crate) async fn run(self) -> Result<()> {
        if !IS_RELEASE {
            tracing::warn!(
                "this is a debug build, and its figures say little; use `cargo run --release -- bench`"
            );
        }
        if let Some(entries) = self.search {
            let report =
                in_scratch(&self.scratch, async |scratch| search::measure(scratch, entries as usize).await)
                    .await?;
            return if self.json { Ok(output::json(&report)?) } else { report.show() };
        }
        if let Some(members) = self.rooms {
            let report =
                in_scratch(&self.scratch, async |scratch| rooms::measure(scratch, members.into()).await)
                    .await?;
            return if self.json { Ok(output::json(&report)?) } else { report.show() };
        }
        let measure = async |store| in_scratch(&self.scratch, async |it| self.measure(it, store).await).await;
        let report = match self.store.as_deref().map(crate::gateway::location).transpose()? {
            Some(StoreLocation::Postgres(url)) => database::in_schema(&url, measure).await?,
            _ => measure(StoreLocation::Embedded).await?,
        };
        if self.json { Ok(output::json(&report)?) } else { report.show() }
    }

    /// The rate of batched sends on the embedded store.
    async fn baseline(&self, scratch: &Path, progress: &ProgressBar) -> Result<f64> {
        let mut gateway =
            TrialGateway::launch(scratch.join("embedded"), settings(StoreLocation::Embedded)).await?;
        let (senders, batch) = (self.senders.into(), self.batch.into());
        let population = Population::register(&gateway, senders).await?;
        let requests = population.sign(senders, self.envelopes as usize, batch, progress).await?;
        let figures = load::apply(&gateway, requests, batch, progress).await?;
        gateway.kill().await.map(|()| figures.accepted_per_s)
    }

    async fn measure(&self, scratch: &Path, store: StoreLocation) -> Result<Report> {
        let mut gateway = TrialGateway::launch(scratch.join("gateway"), settings(store)).await?;
        let (senders, envelopes) = (self.senders.into(), self.envelopes as usize);
        let population = Population::register(&gateway, senders).await?;
        let progress =
            ProgressBar::new(0).with_style(ProgressStyle::with_template("{msg:24} {wide_bar} {pos}/{len}")?);
        let run = async |senders, envelopes, batch| {
            let requests = population.sign(senders, envelopes, batch, &progress).await?;
            load::apply(&gateway, requests, batch, &progress).await
        };
        let verify_before = mail::verify_us()?;
        let batched = run(senders, envelopes, self.batch.into()).await?;
        let postgres = match gateway.admin.status().await?.database {
            Some(database) => {
                Some(Comparison::of(&batched, &database, self.baseline(scratch, &progress).await?))
            }
            None => None,
        };
        // The lower of two, so that a disturbed measurement does not flatter the ratio.
        let verify_us = verify_before.min(mail::verify_us()?);
        let unbatched = run(senders, envelopes.div_ceil(UNBATCHED_SHARE), 1).await?;
        let one_sender = run(1, LONE_SENDER_ENVELOPES.min(envelopes), 1).await?;
        let round_trip =
            round_trips::measure(&gateway, scratch, ROUND_TRIPS.min(envelopes), &progress).await?;
        progress.finish_and_clear();
        gateway.kill().await?;
        Ok(Report {
            cpu_per_verify: batched.cpu_us_per_envelope / verify_us,
            batched,
            verify_us,
            envelope_bytes: ENVELOPE_BYTES,
            release_build: IS_RELEASE,
            unbatched,
            one_sender,
            round_trip,
            postgres,
        })
    }
}

fn settings(store: StoreLocation) -> Config {
    let mut config = Config::local();
    (config.mailbox_messages, config.mailbox_bytes, config.store) = (1 << 32, 1 << 40, store);
    config
}

impl Report {
    fn show(&self) -> Result<()> {
        say!(
            "Envelopes of {} bytes, each verified, and answered only once on stable storage.",
            self.envelope_bytes
        )?;
        say!()?;
        let heading = ["SENDERS", "BATCH", "ENVELOPES", "ACCEPTED/S", "CPU µs EACH", "MEDIAN ms", "P99 ms"];
        let rows = [&self.batched, &self.unbatched, &self.one_sender].map(|run| {
            [
                run.senders.to_string(),
                run.batch.to_string(),
                run.envelopes.to_string(),
                format!("{:.0}", run.accepted_per_s),
                format!("{:.1}", run.cpu_us_per_envelope),
                format!("{:.2}", run.latency_ms.p50),
                format!("{:.2}", run.latency_ms.p99),
            ]
        });
        output::table(&[&[heading.map(String::from)], &rows[..]].concat())?;
        say!()?;
        let (verify_us, ratio) = (self.verify_us, self.cpu_per_verify);
        say!(
            "One strict signature check takes {verify_us:.1} µs. A batched envelope costs the Gateway {ratio:.2} times that."
        )?;
        self.postgres.iter().try_for_each(Comparison::show)?;
        say!()?;
        let RoundTrips { direct_ms, mailbox_ms, mailbox_per_direct, rounds } = &self.round_trip;
        say!(
            "A sealed question and its answer between two agents, {rounds} times, each stored at both ends."
        )?;
        say!()?;
        let rows = [("direct", direct_ms), ("mailbox", mailbox_ms)]
            .map(|(path, times)| [path.into(), format!("{:.2}", times.p50), format!("{:.2}", times.p99)]);
        output::table(&[&[["PATH", "MEDIAN ms", "P99 ms"].map(String::from)], &rows[..]].concat())?;
        say!()?;
        Ok(say!("Through the mailbox it takes {mailbox_per_direct:.2} times as long.")?)
    }
}
