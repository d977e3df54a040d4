//! Which disruption budgets cover a pod.

use bayplan_framework::model::{
    DisruptionBudget, LabelSelector, ObjectKey, ObjectKind, ObjectUpdate, Operator, Requirement,
};
use bayplan_framework::preemption::Budgets;
use bayplan_framework::snapshot::Snapshot;
use bayplan_framework::testing::{Generator, pod};

const NAMESPACES: [&str; 3] = ["", "blue", "green"];
const KEYS: [&str; 2] = ["app", "tier"];
const VALUES: [&str; 3] = ["a", "b", "c"];

fn selector(random: &mut Generator) -> LabelSelector {
    let count = random.below(3);
    let mut requirement = || {
        let values: Vec<_> = (0..random.below(3)).map(|_| random.pick(&VALUES).into()).collect();
        let operators = [
            Operator::In(values.clone()),
            Operator::In(values.clone()),
            Operator::NotIn(values),
            Operator::Exists,
        ];
        Requirement::new(random.pick(&KEYS), random.pick(&operators))
    };
    (0..count).map(|_| requirement()).collect()
}

#[test]
fn the_index_finds_the_budgets_that_a_look_at_all_would() {
    let (mut random, mut snapshot, mut found) = (Generator::new(1), Snapshot::default(), 0);
    for _ in 0..2000 {
        let key = ObjectKey::new(random.pick(&NAMESPACES), format!("b{}", random.below(6)));
        let mut budget = DisruptionBudget::default();
        (budget.selector, budget.disruptions_allowed) = (selector(&mut random), random.pick(&[0, 1]));
        snapshot.update_object(if random.one_in(4) {
            ObjectUpdate::remove(ObjectKind::of::<DisruptionBudget>(), key)
        } else {
            ObjectUpdate::set(key, budget)
        });
        let mut victim = pod("victim", "cpu=1").namespace(random.pick(&NAMESPACES[1..]));
        for key in &KEYS[..random.below(3)] {
            victim = victim.label(key, random.pick(&VALUES));
        }
        let victim = victim.build();
        let expected: Vec<_> = (snapshot.objects::<DisruptionBudget>())
            .filter(|(key, budget)| {
                (key.namespace.is_empty() || key.namespace == victim.namespace) && budget.counts(&victim)
            })
            .map(|(key, budget)| (key.clone(), budget.disruptions_allowed))
            .collect();
        assert_eq!(Budgets::covering(&snapshot, &victim), expected);
        found += expected.len();
    }
    assert!(found > 2000, "only {found} budgets covered a pod");
}
