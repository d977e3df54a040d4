use std::collections::BTreeMap;

use bayplan_resources::{Amount, Limit, Quantity, ResourceName, Share};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::quantity;

const NAMES: [&str; 6] = ["cpu", "memory", "pods", "hugepages-2Mi", "a.io/x", "b.io/y"];

/// Mostly tiny values, so that ties and zeros are common.
fn units() -> impl Strategy<Value = u128> {
    prop_oneof![6 => 0..4_u128, 1 => (0..2000_u128, 0..64).prop_map(|(n, shift)| n << shift), 1 => 0..10_u128.pow(24)]
}

fn entries() -> impl Strategy<Value = Vec<(ResourceName, u128)>> {
    prop::collection::vec((prop::sample::select(&NAMES[..]).prop_map(ResourceName::new), units()), 0..7)
        .prop_map(|entries| BTreeMap::from_iter(entries).into_iter().rev().collect())
}

fn amounts() -> impl Strategy<Value = Amount> {
    entries().prop_map(Amount::from_iter)
}

fn limits() -> impl Strategy<Value = Limit> {
    prop_oneof![1 => Just(Limit::NONE), 7 => entries().prop_map(Limit::from_iter)]
}

fn quantities() -> impl Strategy<Value = Quantity> {
    let number = (prop::sample::select(&["", "+", "-"][..]), any::<u64>(), 0..64, 0..1000);
    let suffixes = &["", "n", "u", "m", "k", "G", "E", "Ki", "Gi", "Ei", "e-7", "e5"][..];
    (number, prop::sample::select(suffixes)).prop_map(|((sign, whole, shift, fraction), suffix)| {
        quantity(&format!("{sign}{}.{fraction}{suffix}", whole >> shift))
    })
}

fn each(a: &Amount, b: &Amount, combine: fn(u128, u128) -> u128) -> Amount {
    NAMES
        .map(ResourceName::new)
        .into_iter()
        .map(|name| (name.clone(), combine(a.get(&name), b.get(&name))))
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 512, ..ProptestConfig::default() })]

    #[test]
    fn canonical_text_reads_back(a in quantities(), b in quantities()) {
        prop_assert_eq!(quantity(&a.to_string()), a);
        prop_assert_eq!(quantity(&(a + b).to_string()), b + a);
    }

    #[test]
    fn parsing_agrees_with_plain_arithmetic(whole in 0..8_u128, fraction in 0..10_u128.pow(15), power in 1..=6_usize) {
        let suffix = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"][power - 1];
        let nanos = ((whole * 10_u128.pow(15) + fraction) << (10 * power)).div_ceil(1_000_000);
        prop_assert_eq!(quantity(&format!("{whole}.{fraction:015}{suffix}")), quantity(&format!("{nanos}n")));
    }

    #[test]
    fn any_text_is_refused_or_reads_back(text in prop::collection::vec(prop::sample::select(&['0', '1', '9', '.', '-', '+', 'e', 'E', 'i', 'é'][..]), 0..7)) {
        let text = String::from_iter(text);
        match text.parse::<Quantity>() {
            Ok(parsed) => prop_assert_eq!(quantity(&parsed.to_string()), parsed),
            Err(error) => prop_assert!(error.to_string().contains(&text)),
        }
    }

    #[test]
    fn units_are_the_least_that_cover_a_quantity(value in quantities(), name in prop::sample::select(&NAMES[..])) {
        let name = ResourceName::new(name);
        let units = value.units(&name);
        prop_assert_eq!(units.is_err(), value.is_negative());
        if let Ok(units) = units {
            prop_assert!(Quantity::from_units(&name, units) >= value);
            prop_assert!(units == 0 || Quantity::from_units(&name, units - 1) < value);
        }
    }

    #[test]
    fn lists_read_back(amount in amounts(), limit in limits()) {
        prop_assert_eq!(amount.to_string().parse(), Ok(amount));
        prop_assert_eq!(limit.to_string().parse(), Ok(limit));
    }

    #[test]
    fn amounts_work_resource_by_resource(a in amounts(), b in amounts()) {
        for (result, expected) in [
            (&a + &b, each(&a, &b, |a, b| a + b)),
            (a.saturating_sub(&b), each(&a, &b, u128::saturating_sub)),
            (a.max_each(&b), each(&a, &b, u128::max)),
            (a.min_each(&b), each(&a, &b, u128::min)),
        ] {
            prop_assert!(result.iter().all(|(_, units)| units > 0));
            prop_assert!(result.iter().map(|(name, _)| name).is_sorted_by(|a, b| a < b));
            prop_assert_eq!(result, expected);
        }
    }

    #[test]
    fn what_was_added_is_subtracted_exactly(a in amounts(), b in amounts(), count in 0..4_usize) {
        let added = b.times(count as u64);
        prop_assert_eq!(&added, &std::iter::repeat_n(&b, count).sum::<Amount>());
        prop_assert_eq!((&a + &added).checked_sub(&added), Ok(a));
    }

    #[test]
    fn every_way_to_ask_whether_it_fits_agrees(a in amounts(), b in amounts()) {
        let fits = a.fits_in(&b);
        prop_assert_eq!(fits, a.saturating_sub(&b).is_zero());
        prop_assert_eq!(fits, b.checked_sub(&a).is_ok());
        prop_assert_eq!(fits, a.dominant_share(&b) <= Share::FULL);
        prop_assert_eq!(fits, a.copies_in(&b) != Some(0));
        prop_assert_eq!(a.overlaps(&b), !a.min_each(&b).is_zero());
    }

    #[test]
    fn gauges_set_from_changes_follow_the_amount(earlier in amounts(), now in amounts()) {
        let mut gauges = earlier.clone();
        for (name, units) in now.changes_since(&earlier) {
            prop_assert_ne!(gauges.get(name), units);
            gauges.set(name.clone(), units);
        }
        prop_assert_eq!(gauges, now);
    }

    #[test]
    fn the_tightest_limit_admits_what_both_admit(a in limits(), b in limits(), amount in amounts()) {
        prop_assert_eq!(a.tightest(&b).admits(&amount), a.admits(&amount) && b.admits(&amount));
        prop_assert_eq!(a.tightest(&b), b.tightest(&a));
        prop_assert_eq!(a.tightest(&Limit::NONE), a);
    }

    #[test]
    fn headroom_admits_what_has_no_excess(limit in limits(), used in amounts(), request in amounts()) {
        let fits = limit.first_excess(&used, &request).is_none();
        prop_assert_eq!(fits, limit.headroom(&used).admits(&request));
        prop_assert_eq!(fits && limit.admits(&used), limit.admits(&(&used + &request)));
    }

    #[test]
    fn a_limit_splits_usage_into_within_and_beyond(limit in limits(), used in amounts()) {
        prop_assert!(limit.admits(&limit.cap(&used)));
        prop_assert_eq!(limit.admits(&used), limit.overage(&used).is_zero());
        prop_assert_eq!(&(limit.cap(&used) + &limit.overage(&used)), &used);
        prop_assert_eq!(Limit::only(&used).bounds(), used);
    }

    #[test]
    fn percent_rounds_down(used in 0..100_000_u32, total in 1..1000_u32, scale in 1..10_u128.pow(33)) {
        let share = Share::new(u128::from(used) * scale, u128::from(total) * scale);
        prop_assert_eq!(share.percent(), 100 * used / total);
    }
}
