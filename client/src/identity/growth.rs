//! How long the agent's own chain may grow. It never shrinks, and a new home takes it in one request of 4 MiB.

use aep_protocol::{Card, Code, History, Problem};

/// Up to this many bytes and versions since the last recovery, the Card takes any change.
const ANY_CHANGE: (usize, usize) = (2 << 20, 896);
/// The rest is for new keys and moves. What is left after that is for recoveries, and a renewal adds nothing.
const KEYS_AND_HOME: (usize, usize) = (3584 << 10, 1020);
const VITAL_MEMBERS: [&str; 5] = ["key", "home", "enc_keys", "device_keys", "revoked"];

/// Refuses a child of the head while there is still room for what the agent cannot do without.
pub(super) fn check(history: &History, parent: &Card, child: &Card) -> Result<(), Problem> {
    let is_changed = |member: &&str| parent.record().content()[member] != child.record().content()[member];
    // A recovery can only be renewed by a child.
    if parent.recovered_by().is_some() || has_room(history, ANY_CHANGE) {
        return Ok(());
    }
    let detail = match VITAL_MEMBERS.iter().any(is_changed) {
        true if has_room_for_keys(history) => return Ok(()),
        true => {
            "nothing was changed: the Card has had too many versions. It can still be renewed and recovered"
        }
        false => {
            "nothing was changed: the Card has had too many versions, and the room that is left is kept for new keys, \
             moves and recovery. For a description that changes often, use a message or make a new agent"
        }
    };
    Err(Problem::new(Code::TooLarge, detail))
}

pub(super) fn has_room_for_keys(history: &History) -> bool {
    has_room(history, KEYS_AND_HOME)
}

fn has_room(history: &History, (bytes, versions): (usize, usize)) -> bool {
    let since_recovery =
        history.cards().iter().rev().take_while(|card| card.recovered_by().is_none()).count();
    since_recovery < versions && history.to_stored().len() < bytes
}
