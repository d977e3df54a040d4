use bayplan_resources::{Amount, Limit, ResourceName, Share};

use crate::{amount, limit};

#[test]
fn no_limit_an_absent_name_and_zero_stay_apart() {
    let name = ResourceName::new("a");
    assert_ne!(Limit::NONE, Limit::empty());
    assert_ne!(Limit::empty(), limit("a=0"));
    assert!(Limit::default().is_none() && !Limit::empty().is_none());
    assert!(Limit::NONE.is_unlimited() && Limit::empty().is_unlimited() && !limit("a=0").is_unlimited());
    assert_eq!(
        [Limit::NONE, limit("b=1"), limit("a=0")].map(|limit| limit.get(&name)),
        [None, None, Some(0)]
    );
}

#[test]
fn only_a_named_resource_is_bounded() {
    assert!(Limit::NONE.admits(&amount("a=1")));
    assert!(limit("a=2").admits(&amount("a=2, b=1")));
    assert!(limit("a=0").admits(&Amount::new()));
    assert!(!limit("a=0").admits(&amount("a=1")));
    assert!(limit("a=0").applies_to(&amount("a=1")) && !limit("a=0").applies_to(&amount("b=1")));
}

#[test]
fn a_giant_quota_admits_a_small_pod() {
    assert_eq!(limit("cpu=1E").first_excess(&amount("cpu=5"), &amount("cpu=1")), None);
}

#[test]
fn an_overrun_holds_back_only_work_that_asks_for_more_of_it() {
    let (quota, used) = (limit("cpu=4, a=1"), amount("cpu=3, a=2"));
    assert_eq!(quota.headroom(&used), limit("cpu=1, a=0"));
    assert_eq!(quota.overage(&used), amount("a=1"));
    assert_eq!(quota.first_excess(&used, &amount("cpu=1")), None);
    let excess = quota.first_excess(&used, &amount("cpu=1500m, a=1")).unwrap();
    assert_eq!(excess.to_string(), "cpu: 1500m requested with 3 in use, but the limit is 4");
}

#[test]
fn limits_combine_by_name() {
    let (this, other) = (limit("a=3, c=0"), limit("a=2, b=1"));
    assert_eq!(this.tightest(&other), limit("a=2, b=1, c=0"));
    assert_eq!(this.merge(&other), limit("a=3, b=1, c=0"));
    assert_eq!(this.first_above(&other), Some(&ResourceName::new("a")));
    assert_eq!(other.first_above(&this), None);
}

#[test]
fn a_share_compares_only_what_is_bounded() {
    let used = amount("cpu=100, a=2");
    assert_eq!(limit("a=8, b=0").dominant_share(&used), Some(Share::new(1, 4)));
    assert!(limit("a=0").dominant_share(&used) > Some(Share::FULL));
    assert_eq!(Limit::empty().dominant_share(&used), None);
}
