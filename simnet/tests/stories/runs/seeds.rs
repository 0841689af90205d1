//! Seeds of `chaos` that broke an invariant. Each cause also has a story, since a seed's run shifts with the code.

use super::*;

fn chaos_holds(seeds: &[u64]) {
    let chaos = Scenario::built_in("chaos").unwrap();
    seeds.iter().for_each(|seed| _ = clean(&chaos, *seed));
}

#[test]
fn restores_among_rotations_and_moves() {
    chaos_holds(&[22]);
}

#[test]
fn a_former_home_that_forgets_the_move() {
    chaos_holds(&[126]);
}

#[test]
fn a_rejection_for_a_sender_that_its_home_has_forgotten() {
    chaos_holds(&[680]);
}

#[test]
fn a_wrong_clock_loses_no_receipt_and_strands_no_deal() {
    chaos_holds(&[107, 120]);
}
