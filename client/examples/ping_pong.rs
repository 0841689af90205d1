//! Two agents exchange a question and an answer through a Gateway with open registration:
//!
//!     cargo run -p aep-client --example ping_pong -- http://127.0.0.1:7400

use std::time::Duration;

use aep_client::{Enrolment, Folder, Outgoing, Payload};
use anyhow::Context;

const WAIT: Duration = Duration::from_secs(10);

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let gateway = std::env::args().nth(1).context("give the URL of a Gateway")?.parse()?;
    let enrolment = Enrolment::at(gateway);
    let scratch = tempfile::tempdir()?;
    let [alice, bob] = ["alice", "bob"].map(|name| Folder::new(scratch.path().join(name)));
    let alice = alice.create(&enrolment, &alice.recovery_file()).await?;
    let bob = bob.create(&enrolment, &bob.recovery_file()).await?;

    let ping = alice.send(Outgoing::text(bob.id(), "ping")).await?;
    println!("Alice's ping is {}", ping.status);

    for message in bob.receive(WAIT).await? {
        println!("Bob got {:?} from {}", message.text().unwrap_or_default(), message.header.from);
        bob.mark_processed(&message).await?;
        bob.send(Outgoing::reply(&message, Payload::text("pong"))).await?;
    }

    for message in alice.receive(WAIT).await? {
        println!("Alice got {:?}", message.text().unwrap_or_default());
    }
    println!("Alice's ping is {}", alice.sent_message(&ping.header.id).await?.status);
    Ok(())
}
