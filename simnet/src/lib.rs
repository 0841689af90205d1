//! Real nodes and real agents, on simulated ports and in virtual time.
//!
//! ```
//! use std::time::Duration;
//! use aep_client::Outgoing;
//!
//! aep_simnet::run(7, async |world| {
//!     let [north, south] = world.federation(["north", "south"]).await?;
//!     let (alice, bob) = (world.agent(&north).await?, world.agent(&south).await?);
//!     alice.send(Outgoing::text(bob.id(), "hello")).await?;
//!     assert_eq!(bob.receive(Duration::from_secs(5)).await?[0].text(), Some("hello"));
//!     Ok(())
//! })
//! # .unwrap();
//! ```

mod disk;
mod host;
mod http;
mod link;
mod network;
mod world;

pub use disk::Disk;
pub use host::Host;
pub use network::{Network, Traffic};
pub use world::World;

/// Whatever went wrong in a simulated run.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// Runs `story` on one thread, with a clock that jumps to the next timer. A seed always gives the same run.
pub fn run<T>(seed: u64, story: impl AsyncFnOnce(World) -> Result<T, Error>) -> Result<T, Error> {
    // Pausing later would leave the clock at a different point in each run.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
    runtime.block_on(async {
        let world = World::new(seed);
        let outcome = story(world.clone()).await;
        world.network().shut_down();
        outcome
    })
}
