//! One timed run: each sender has one request in flight at a time.

use std::time::Duration;

use aep_ports::{Http, HttpRequest, Reach};
use aep_protocol::MINUTE;
use aep_protocol::api::{BatchAnswer, SendStatus, Taken, path};
use aep_system::SystemHttp;
use anyhow::{Result, ensure};
use futures::future::try_join_all;
use indicatif::ProgressBar;
use serde::Serialize;
use tokio::time::Instant;

use super::mail::Request;
use crate::trial::TrialGateway;

#[derive(Serialize)]
pub(super) struct Figures {
    pub(super) accepted_per_s: f64,
    pub(super) cpu_us_per_envelope: f64,
    /// Of a request.
    pub(super) latency_ms: Latency,
    pub(super) envelopes: usize,
    pub(super) senders: usize,
    pub(super) batch: usize,
}

#[derive(Serialize)]
pub(super) struct Latency {
    pub(super) p50: f64,
    pub(super) p99: f64,
    max: f64,
}

impl Latency {
    /// Of at least one time.
    pub(super) fn of(mut times: Vec<Duration>) -> Self {
        times.sort();
        let percentile = |percent: usize| times[(times.len() - 1) * percent / 100].as_secs_f64() * 1e3;
        Self { p50: percentile(50), p99: percentile(99), max: percentile(100) }
    }
}

pub(super) async fn apply(
    gateway: &TrialGateway,
    senders: Vec<Vec<Request>>,
    batch: usize,
    progress: &ProgressBar,
) -> Result<Figures> {
    progress.set_message("Sending");
    progress.set_position(0);
    let url = format!("{}{}", gateway.url, if batch == 1 { path::SEND } else { path::SEND_BATCH });
    let http = SystemHttp::default();
    let send_all = async |requests: &Vec<Request>| {
        let mut latencies = Vec::with_capacity(requests.len());
        for (body, count) in requests {
            let started = Instant::now();
            let answer =
                http.request(HttpRequest::new(url.clone(), Some(body.clone()), Reach::Any, MINUTE)).await?;
            latencies.push(started.elapsed());
            ensure!(answer.status == 200, "the Gateway refused: {}", String::from_utf8_lossy(&answer.body));
            check_accepted(&answer.body, *count, batch)?;
            progress.inc(*count as u64);
        }
        Ok(latencies)
    };
    let (cpu_before, started) = (gateway.admin.cpu_time().await?, Instant::now());
    let latencies: Vec<Duration> = try_join_all(senders.iter().map(send_all)).await?.concat();
    let (elapsed, cpu) = (started.elapsed(), gateway.admin.cpu_time().await?.saturating_sub(cpu_before));

    let envelopes: usize = senders.iter().flatten().map(|(_, count)| count).sum();
    Ok(Figures {
        accepted_per_s: envelopes as f64 / elapsed.as_secs_f64(),
        cpu_us_per_envelope: cpu.as_secs_f64() * 1e6 / envelopes as f64,
        latency_ms: Latency::of(latencies),
        envelopes,
        senders: senders.len(),
        batch,
    })
}

/// A refusal or a duplicate is cheaper than an accept, and would flatter the figures.
fn check_accepted(answer: &[u8], count: usize, batch: usize) -> Result<()> {
    let results = match batch {
        1 => vec![Ok(serde_json::from_slice::<Taken>(answer)?)],
        _ => serde_json::from_slice::<BatchAnswer>(answer)?.into_results(count)?,
    };
    for result in results {
        ensure!(result? == Taken::new(SendStatus::Accepted, false), "an envelope was not newly accepted");
    }
    Ok(())
}
