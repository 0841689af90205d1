//! A memory of what has passed its checks, for a thread on which many parties check the same things.
//!
//! Each thing is looked for under a cheap hash, and counts only if it is then equal in every byte.

use std::cell::RefCell;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use crate::{Card, History, Problem};

/// Of the text on each shelf. Parsed Cards take several times as much.
const MAX_BYTES: usize = 256 << 20;
const BYTES_PER_CARD: usize = 1024;

/// A key and its signature.
type Proof = ([u8; 32], [u8; 64]);

#[derive(Default)]
struct Memory {
    signatures: Shelf<(Proof, Box<[u8]>)>,
    cards: Shelf<Card>,
    histories: Shelf<(Box<str>, History)>,
}

struct Shelf<T> {
    #[expect(clippy::disallowed_types, reason = "it is never iterated")]
    things: std::collections::HashMap<u64, T>,
    bytes: usize,
}

thread_local!(static MEMORY: RefCell<Option<Memory>> = const { RefCell::new(None) });

/// Runs `work`, during which this thread verifies the same signature, Card or stored chain only once, and a
/// signature that it has made itself not at all.
///
/// No result changes. It pays where one thread plays many parties, as in a simulator.
pub fn verifying_once<T>(work: impl FnOnce() -> T) -> T {
    let before = MEMORY.replace(Some(Memory::default()));
    let result = work();
    MEMORY.set(before);
    result
}

pub(crate) fn signature(proof: Proof, message: &[u8], verify: impl FnOnce() -> bool) -> bool {
    // Only cargo-fuzz sets this. No mutated input would get past a signature to the code behind it.
    if cfg!(fuzzing) {
        return true;
    }
    let is_same = |(held, text): &(Proof, Box<[u8]>)| *held == proof && **text == *message;
    if with_memory(|memory| memory.signatures.get(&proof.1).is_some_and(is_same)) == Some(true) {
        return true;
    }
    let is_valid = verify();
    if is_valid {
        with_memory(|memory| memory.signatures.keep(&proof.1, (proof, message.into()), message.len()));
    }
    is_valid
}

pub(crate) fn card(value: Value, read: impl FnOnce(Value) -> Result<Card, Problem>) -> Result<Card, Problem> {
    fn mark(card: &Value) -> Option<&str> {
        card["signatures"][0]["sig"].as_str()
    }
    match with_memory(|memory| memory.cards.get(&mark(&value)).cloned()).flatten() {
        Some(card) if *card.record().as_value() == value => Ok(card),
        _ => read(value).inspect(|card| {
            with_memory(|memory| {
                memory.cards.keep(&mark(card.record().as_value()), card.clone(), BYTES_PER_CARD)
            });
        }),
    }
}

pub(crate) fn history(
    stored: &str,
    read: impl FnOnce() -> Result<History, Problem>,
) -> Result<History, Problem> {
    let recalled = with_memory(|memory| {
        memory
            .histories
            .get(&stored)
            .filter(|(text, _)| **text == *stored)
            .map(|(_, history)| history.clone())
    });
    match recalled.flatten() {
        Some(history) => Ok(history),
        None => read().inspect(|history| {
            with_memory(|memory| {
                memory.histories.keep(&stored, (stored.into(), history.clone()), stored.len())
            });
        }),
    }
}

fn with_memory<T>(work: impl FnOnce(&mut Memory) -> T) -> Option<T> {
    MEMORY.with_borrow_mut(|memory| memory.as_mut().map(work))
}

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self { things: Default::default(), bytes: 0 }
    }
}

impl<T> Shelf<T> {
    fn get(&self, mark: &impl Hash) -> Option<&T> {
        self.things.get(&hash(mark))
    }

    fn keep(&mut self, mark: &impl Hash, thing: T, bytes: usize) {
        if self.bytes > MAX_BYTES {
            *self = Self::default();
        }
        self.bytes += bytes;
        self.things.insert(hash(mark), thing);
    }
}

fn hash(mark: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    mark.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SecretKey;

    #[test]
    fn a_remembered_signature_vouches_for_nothing_else() {
        let [key, other] = [1, 2].map(|byte| SecretKey::from_seed([byte; 32]));
        let signature = key.sign("tag", "text");
        verifying_once(|| {
            for _ in 0..2 {
                assert!(key.public().verify("tag", "text", &signature).is_ok());
                assert!(key.public().verify("tag", "next", &signature).is_err());
                assert!(key.public().verify("tag", "text", &other.sign("tag", "text")).is_err());
                assert!(other.public().verify("tag", "text", &signature).is_err());
            }
        });
    }
}
