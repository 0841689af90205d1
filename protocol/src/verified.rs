//! A memory of good signatures, for a thread on which many parties check the same ones.

use std::cell::RefCell;
use std::collections::BTreeSet;

use sha2::{Digest, Sha256};

const MAX_REMEMBERED: usize = 1 << 21;

thread_local!(static GOOD: RefCell<Option<BTreeSet<[u8; 32]>>> = const { RefCell::new(None) });

/// Runs `work`, during which this thread verifies the same key, bytes and signature only once.
///
/// No result changes. It pays where one thread plays many parties, as in a simulator.
pub fn remembering_signatures<T>(work: impl FnOnce() -> T) -> T {
    let before = GOOD.replace(Some(BTreeSet::new()));
    let result = work();
    GOOD.set(before);
    result
}

/// All of `parts` but the last have a fixed length, so no two lists of them hash alike.
pub(crate) fn remembered(parts: [&[u8]; 3], verify: impl FnOnce() -> bool) -> bool {
    GOOD.with_borrow_mut(|good| {
        let Some(good) = good else { return verify() };
        let name = parts.iter().fold(Sha256::new(), Sha256::chain_update).finalize().into();
        if good.len() == MAX_REMEMBERED {
            good.clear();
        }
        good.contains(&name) || (verify() && good.insert(name))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SecretKey;

    #[test]
    fn a_remembered_signature_vouches_for_nothing_else() {
        let [key, other] = [1, 2].map(|byte| SecretKey::from_seed([byte; 32]));
        let signature = key.sign("tag", "text");
        remembering_signatures(|| {
            for _ in 0..2 {
                assert!(key.public().verify("tag", "text", &signature).is_ok());
                assert!(key.public().verify("tag", "next", &signature).is_err());
                assert!(key.public().verify("tag", "text", &other.sign("tag", "text")).is_err());
                assert!(other.public().verify("tag", "text", &signature).is_err());
            }
        });
    }
}
