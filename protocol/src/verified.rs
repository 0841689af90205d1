//! A memory of what has passed its checks, for a thread on which many parties check the same things.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{Card, History, Problem};

const MAX_SIGNATURES: usize = 1 << 21;
const MAX_CARDS: usize = 1 << 18;

type Name = [u8; 32];

#[derive(Default)]
struct Memory {
    signatures: BTreeMap<Name, ()>,
    cards: BTreeMap<Name, Card>,
    histories: BTreeMap<Name, History>,
}

thread_local!(static MEMORY: RefCell<Option<Memory>> = const { RefCell::new(None) });

/// Runs `work`, during which this thread verifies the same signature, Card or stored chain only once.
///
/// No result changes. It pays where one thread plays many parties, as in a simulator.
pub fn verifying_once<T>(work: impl FnOnce() -> T) -> T {
    let before = MEMORY.replace(Some(Memory::default()));
    let result = work();
    MEMORY.set(before);
    result
}

/// All of `parts` but the last have a fixed length, so no two lists of them hash alike.
pub(crate) fn signature(parts: [&[u8]; 3], verify: impl FnOnce() -> bool) -> bool {
    let check = || verify().then_some(()).ok_or(());
    recall(|memory| &mut memory.signatures, MAX_SIGNATURES, &parts, check).is_ok()
}

/// A Card is looked for by its first signature, and must then be equal in every member.
pub(crate) fn card(value: Value, read: impl FnOnce(Value) -> Result<Card, Problem>) -> Result<Card, Problem> {
    let name = || name_of(&[value["signatures"][0]["sig"].as_str().unwrap_or_default().as_bytes()]);
    let Some((name, known)) = with_memory(|memory| {
        let name = name();
        (name, memory.cards.get(&name).cloned())
    }) else {
        return read(value);
    };
    match known {
        Some(card) if *card.record().as_value() == value => Ok(card),
        _ => read(value).inspect(|card| keep(|memory| &mut memory.cards, MAX_CARDS, name, card.clone())),
    }
}

pub(crate) fn history(
    stored: &str,
    read: impl FnOnce() -> Result<History, Problem>,
) -> Result<History, Problem> {
    recall(|memory| &mut memory.histories, MAX_CARDS, &[stored.as_bytes()], read)
}

/// One of the maps of a [`Memory`].
type Shelf<T> = fn(&mut Memory) -> &mut BTreeMap<Name, T>;

fn recall<T: Clone, E>(
    shelf: Shelf<T>,
    limit: usize,
    parts: &[&[u8]],
    check: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    let found = with_memory(|memory| {
        let name = name_of(parts);
        shelf(memory).get(&name).cloned().ok_or(name)
    });
    match found {
        Some(Ok(known)) => Ok(known),
        Some(Err(name)) => check().inspect(|passed| keep(shelf, limit, name, passed.clone())),
        None => check(),
    }
}

fn keep<T>(shelf: Shelf<T>, limit: usize, name: Name, passed: T) {
    with_memory(|memory| {
        if shelf(memory).len() == limit {
            shelf(memory).clear();
        }
        shelf(memory).insert(name, passed);
    });
}

fn with_memory<T>(work: impl FnOnce(&mut Memory) -> T) -> Option<T> {
    MEMORY.with_borrow_mut(|memory| memory.as_mut().map(work))
}

fn name_of(parts: &[&[u8]]) -> Name {
    parts.iter().fold(Sha256::new(), Sha256::chain_update).finalize().into()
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
