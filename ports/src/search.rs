use aep_protocol::ActorId;
use async_trait::async_trait;

use crate::StoreError;

/// Ranked search over public Cards. It starts empty and keeps nothing: a node fills it from its store.
#[async_trait]
pub trait TextSearch: Send + Sync {
    /// Replaces each Actor's document, or removes it. A later [`search`](Self::search) sees all of this.
    async fn update(&self, documents: Vec<(ActorId, Option<Document>)>) -> Result<(), StoreError>;

    /// The Actors that have `capability` and any word of `text`, the best first. An empty one of them fits all.
    ///
    /// Both are plain text, in which case and accents do not count.
    async fn search(
        &self,
        text: &str,
        capability: &str,
        ranks: std::ops::Range<usize>,
    ) -> Result<Vec<ActorId>, StoreError>;
}

/// What an Actor can be found by.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Document {
    /// Its name, description and capabilities.
    pub text: String,
    /// Its capabilities, each matched whole.
    pub capabilities: Vec<String>,
}
