//! Worked examples of what queues are entitled to.

use super::*;

/// What the queues are entitled to on 100 CPUs, when each leaf wants so many.
fn entitled(tree: &[&str], wants: &[(&str, u32)]) -> String {
    let mut cluster = TestCluster::new(queues(tree)).with_node("cpu=100");
    for (queue, cpus) in wants {
        cluster.submit(job(queue, &format!("cpu={cpus}")).queue(queue));
    }
    cluster.settle();
    cluster.entitled("cpu")
}

#[test]
fn what_one_queue_does_not_want_goes_to_the_others_by_weight() {
    let tree = ["a: weight 1", "b: weight 3", "c: weight 4"];
    assert_eq!(entitled(&tree, &[("a", 200), ("b", 200), ("c", 200)]), "a=12500m b=37500m c=50");
    assert_eq!(entitled(&tree, &[("a", 200), ("b", 200), ("c", 20)]), "a=20 b=60 c=20");
    assert_eq!(entitled(&tree, &[("a", 200), ("b", 30)]), "a=70 b=30");
}

#[test]
fn a_guarantee_is_a_floor_and_a_maximum_a_ceiling() {
    let all = [("a", 200), ("b", 200), ("c", 200)];
    assert_eq!(
        entitled(&["a: weight 1; guaranteed cpu=60", "b: weight 1", "c: weight 1"], &all),
        "a=60 b=20 c=20"
    );
    assert_eq!(
        entitled(&["a: weight 1; max cpu=10", "b: weight 1", "c: guaranteed cpu=30"], &all),
        "a=10 b=60 c=30"
    );
    assert_eq!(entitled(&["a: weight 1", "b: weight 0", "c"], &all), "a=100");
    assert_eq!(
        entitled(&["root: max cpu=30", "a: weight 1", "b: weight 1", "c: weight 1"], &all),
        "a=10 b=10 c=10"
    );
    // An idle queue's guarantee is lent.
    assert_eq!(entitled(&["a: weight 1", "idle: guaranteed cpu=40"], &all[..1]), "a=100 idle=40");
}

#[test]
fn each_level_divides_what_it_got() {
    let tree = ["a: weight 1", "a.x: weight 1; max cpu=10", "a.y: weight 1", "a.z: weight 3", "b: weight 1"];
    let busy = [("a.x", 200), ("b", 200), ("a.y", 200), ("a.z", 200)];
    assert_eq!(entitled(&tree, &busy), "a=50 a.x=10 a.y=10 a.z=30 b=50");
    // A parent wants no more than its children's maxima let it use.
    assert_eq!(entitled(&tree, &busy[..2]), "a=10 a.x=10 b=90");
}

#[test]
fn the_children_of_a_parent_with_no_weight_divide_what_it_could_borrow() {
    let tree = ["a: guaranteed cpu=20", "a.x: weight 1", "a.y: weight 1", "b: weight 1"];
    assert_eq!(entitled(&tree, &[("a.x", 200), ("a.y", 200), ("b", 200)]), "a=20 a.x=10 a.y=10 b=80");
    assert_eq!(entitled(&tree, &[("a.x", 200), ("a.y", 200), ("b", 40)]), "a=20 a.x=30 a.y=30 b=40");
}

#[test]
fn a_unit_that_does_not_divide_moves_on_when_its_queue_no_longer_wants_it() {
    let mut cluster = TestCluster::new(queues(&["a: weight 1", "b: weight 1"])).with_node("nvidia.com/gpu=5");
    let gpus = |queue, count: u32| job(queue, &format!("nvidia.com/gpu={count}")).queue(queue);
    cluster.send(Event::Unsynced(Channel::Nodes)).submit(gpus("a", 9)).submit(gpus("b", 9)).settle();
    assert_eq!(cluster.entitled("nvidia.com/gpu"), "a=3 b=2");
    cluster.submit(gpus("a", 2)).settle();
    assert_eq!(cluster.entitled("nvidia.com/gpu"), "a=2 b=3");
}

#[test]
fn a_gated_pod_is_no_demand() {
    let mut cluster = TestCluster::new(queues(&["a: weight 1", "b: weight 1"])).with_node("cpu=10");
    cluster.submit(job("a", "cpu=20").queue("a"));
    cluster.submit(job("b", "cpu=20").queue("b").spec(|spec| spec.gates.push("later".into()))).settle();
    assert_eq!(cluster.entitled("cpu"), "a=10");
    cluster.edit_pod("b", |job| job.spec(|spec| spec.gates.clear())).settle();
    assert_eq!(cluster.entitled("cpu"), "a=5 b=5");
}

#[test]
fn a_queue_that_is_made_again_has_no_entitlement_from_its_former_life() {
    let mut cluster = TestCluster::new(queues(&["root: template guaranteed cpu=3"])).with_node("cpu=10");
    cluster.submit(job("p", "cpu=1")).settle();
    assert_eq!(cluster.entitled("cpu"), "default=3");
    cluster.delete("p").reload(queues(&[])).skip(1).submit(job("q", "cpu=1")).settle();
    assert_eq!(cluster.entitled("cpu"), "");
}
