//! A quick set of seeds. `cargo xtask soak` runs more.

use bayplan_soak::{Tally, Tracing, soak};

/// Each has shown a fault in the rules of reclaim that the quick set does not.
#[test]
fn seeds_that_need_rare_rules_of_reclaim_hold() {
    // A victim that is surplus in one resource of two; one that a claim rests on; a gang with members that have succeeded.
    for seed in [22_208, 79_103, 99_702] {
        assert_eq!(soak(seed, Tracing::Off).violation, None, "cargo xtask soak --seed {seed}");
    }
}

#[test]
fn every_invariant_holds_through_every_kind_of_fault() {
    let mut tally = Tally::new();
    for seed in 0..150 {
        let run = soak(seed, Tracing::Off);
        assert_eq!(run.violation, None, "to see what happened: cargo xtask soak --seed {seed}");
        // No fault makes a replica take its own binds, or its predecessor's, for another scheduler's.
        assert_eq!(run.tally.get("turns in a conflict"), None, "seed {seed}");
        run.tally.into_iter().for_each(|(what, count)| *tally.entry(what).or_default() += count);
    }
    let kinds = [
        "binds",
        "broken watches",
        "crashes",
        "evictions by priority",
        "evictions by reclaim",
        "freezes",
        "leases lost",
        "leases released",
        "moves",
        "partitions",
        "pods marked at a takeover",
        "reloads",
        "requests failed",
        "requests stored but failed",
        "rests with room held",
        "stalled watches",
        "starts in pairs",
        "takeovers",
        "watches listed at a takeover",
        "watches proved current",
    ];
    assert!(kinds.iter().all(|kind| tally.contains_key(kind)), "{tally:?}");
}

#[test]
fn a_seed_replays_to_the_letter_whether_it_is_traced_or_not() {
    for seed in 0..8 {
        let [first, second, untraced] =
            [Tracing::On, Tracing::On, Tracing::Off].map(|tracing| soak(seed, tracing));
        assert!(first.trace.lines().count() > 50 && first.trace == second.trace, "seed {seed}");
        assert_eq!(first.tally, untraced.tally);
    }
}
