//! The agents of a benchmark, and their mail, all signed before any clock starts.

use aep_ports::{Bytes, Clock};
use aep_protocol::api::Register;
use aep_protocol::{ActorId, Envelope, Genesis, Home, Kind, Payload, SecretKey, Signer};
use aep_system::{SystemClock, SystemRandom};
use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use tokio::time::Instant;

use crate::trial::TrialGateway;

pub(super) const ENVELOPE_BYTES: usize = 1024;

pub(super) struct Population(Vec<(ActorId, SecretKey)>);

/// A request's body, and the number of envelopes in it.
pub(super) type Request = (Bytes, usize);

impl Population {
    pub(super) async fn register(gateway: &TrialGateway, agents: usize) -> Result<Self> {
        let home = Home { gateway: gateway.id, url: gateway.url.clone() };
        let mut population = Vec::new();
        for _ in 0..agents {
            let made =
                Genesis::new(Kind::Agent, SystemClock.now(), &SystemRandom, |card| card.set("home", &home))?;
            gateway.binding.register(&Register::new(made.history.cards().to_vec())).await?;
            population.push((made.history.actor(), made.key));
        }
        Ok(Self(population))
    }

    /// The requests of each of the first `senders` agents, with `envelopes` in all.
    pub(super) async fn sign(
        &self,
        senders: usize,
        envelopes: usize,
        batch: usize,
        progress: &ProgressBar,
    ) -> Result<Vec<Vec<Request>>> {
        progress.set_message("Signing");
        progress.set_length(envelopes as u64);
        progress.set_position(0);
        let mut all = Vec::new();
        let recipients = self.0.iter().cycle().skip(1);
        for (place, ((from, key), (to, _))) in self.0.iter().zip(recipients).take(senders).enumerate() {
            let signer = Signer::new(*from, key, SystemClock.now(), &SystemRandom);
            let bare = signer.envelope(*to, &Payload::text("").sign(&signer)?)?.as_str().len();
            ensure!(bare <= ENVELOPE_BYTES, "an empty message takes {bare} bytes");
            let payload = Payload::text("x".repeat(ENVELOPE_BYTES - bare));
            let (mut left, mut requests) =
                (envelopes / senders + usize::from(place < envelopes % senders), Vec::new());
            while left > 0 {
                let count = left.min(batch);
                let signed = (0..count).map(|_| signer.envelope(*to, &payload.sign(&signer)?));
                requests.push((body(&signed.collect::<Result<Vec<_>, _>>()?, batch), count));
                left -= count;
                progress.inc(count as u64);
                // Lets Ctrl-C through.
                tokio::task::yield_now().await;
            }
            all.push(requests);
        }
        Ok(all)
    }
}

fn body(envelopes: &[Envelope], batch: usize) -> Bytes {
    let joined = envelopes.iter().map(Envelope::as_str).collect::<Vec<_>>().join(",");
    if batch == 1 { format!(r#"{{"envelope":{joined}}}"#) } else { format!(r#"{{"envelopes":[{joined}]}}"#) }
        .into()
}

/// The microseconds that one strict verification of an envelope's worth of bytes takes: the median of rounds.
pub(super) fn verify_us() -> Result<f64> {
    const ROUNDS: usize = 15;
    const EACH: u32 = 200;
    let (key, text) = (SecretKey::generate(&SystemRandom), "x".repeat(ENVELOPE_BYTES));
    let (public, signature) = (key.public(), key.sign("aep.bench", &text));
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let started = Instant::now();
        (0..EACH).try_for_each(|_| public.verify("aep.bench", std::hint::black_box(&text), &signature))?;
        rounds.push(started.elapsed() / EACH);
    }
    rounds.sort();
    Ok(rounds[ROUNDS / 2].as_secs_f64() * 1e6)
}
