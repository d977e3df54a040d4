use bayplan_resources::{Amount, ResourceName, Share};

use crate::amount;

#[test]
fn zero_and_absent_are_the_same() {
    let mut some = amount("a=0, cpu=1");
    assert_eq!(some, amount("cpu=1000m"));
    some.set(ResourceName::CPU, 0);
    assert!(some.is_zero());
    assert_eq!(some.to_string(), "nothing");
}

#[test]
fn text_lists_resources_in_name_order() {
    let text = "cpu=500m, memory=1Gi, nvidia.com/gpu=2";
    assert_eq!(amount("nvidia.com/gpu = 2,memory=1024Mi, cpu=.5,").to_string(), text);
}

#[test]
fn a_bad_list_names_the_entry() {
    let error = |text: &str| text.parse::<Amount>().unwrap_err().to_string();
    assert!(error("cpu=1, memory").starts_with(r#""memory" is not of the form name=quantity"#));
    assert!(error(" =1").starts_with(r#""=1" is not of the form"#));
    assert!(error("memory=1GB").starts_with(r#"memory: "1GB" is not a quantity"#));
    assert_eq!(error("cpu=-1"), "cpu is -1, but must be zero or more");
    assert_eq!(error("cpu=0, cpu=2"), "cpu is given twice; keep one");
}

#[test]
fn a_refused_subtraction_gives_the_numbers_and_changes_nothing() {
    let mut free = amount("cpu=2, memory=1Gi");
    let shortfall = free.checked_sub_assign(&amount("cpu=1, memory=2Gi")).unwrap_err();
    assert_eq!(shortfall.to_string(), "memory: 2Gi needed, 1Gi available");
    assert_eq!(free, amount("cpu=2, memory=1Gi"));
}

#[test]
fn giant_pods_fill_a_node_and_leave_it_exactly_empty() {
    let node = amount("memory=8Gi");
    assert!(!amount("memory=50E").fits_in(&node));

    let giant = amount("memory=9223372036854775800");
    let mut used = &giant + &giant;
    assert!(node.saturating_sub(&used).is_zero());
    used.checked_sub_assign(&giant).unwrap();
    used.checked_sub_assign(&giant).unwrap();
    assert!(used.is_zero());
}

#[test]
fn billions_of_the_largest_request_add_up_exactly() {
    let largest = amount("cpu=1e99");
    assert_eq!(
        largest.times(300_000_000_001).checked_sub(&largest.times(300_000_000_000)),
        Ok(largest.clone())
    );
    assert_eq!((largest.times(u64::MAX) + &largest).get(&ResourceName::CPU), u128::MAX);
}

#[test]
fn the_dominant_share_is_the_scarcest_resource() {
    let total = amount("cpu=10, memory=3Gi");
    let used = amount("cpu=1, memory=2Gi");
    assert_eq!(used.dominant_share(&total), Share::new(2, 3));
    assert_eq!(used.shares_of(&total).map(|(_, share)| share.percent()).collect::<Vec<_>>(), [10, 66]);
    assert_eq!(Amount::new().dominant_share(&Amount::new()), Share::ZERO);
    assert!(amount("a=1").dominant_share(&total) > Share::new(u128::MAX, 1));
}

#[test]
fn shares_stay_exact_at_the_extremes() {
    assert!(Share::new(u128::MAX - 2, u128::MAX - 1) < Share::new(u128::MAX - 1, u128::MAX));
    assert_eq!(Share::new(u128::MAX - 1, u128::MAX).percent(), 99);
    assert_eq!(Share::new(u128::MAX, 1).percent(), u32::MAX);
    assert_eq!((Share::new(0, 0).percent(), Share::new(1, 0).percent()), (0, 100));
    assert_eq!(Share::new(1, 4).to_f64().to_string(), "0.25");
}
