//! Gangs that an object declares: their admission, what is kept for them, and their status.

use std::time::{Duration, SystemTime};

use bayplan_scheduler::{DeclaredGang, GangKey, GangKind, GangSpec, Membership};

use super::*;

fn member(name: &str) -> Membership {
    Membership::new(GangKey::new("default", GangKind::Volcano, name))
}

impl TestCluster {
    /// Declares a group that belongs to this scheduler. The shorter its name, the older it is.
    fn group(&mut self, name: &str, min_members: u32, edit: impl FnOnce(&mut DeclaredGang)) -> &mut Self {
        let mut spec = GangSpec::default();
        spec.root.min_members = min_members;
        let mut gang = DeclaredGang::new(spec);
        gang.scheduler_name = Some("".into());
        gang.created = SystemTime::UNIX_EPOCH + Duration::from_secs(name.len() as u64);
        edit(&mut gang);
        self.set_gang(&member(name).gang, Some(gang))
    }

    /// The phases that were published for a group, without repeats.
    fn phases(&self, name: &str) -> String {
        let statuses = self.output.gang_statuses.iter().filter(|status| status.gang.name == name);
        let mut phases: Vec<_> = statuses.map(|status| format!("{:?}", status.phase)).collect();
        phases.dedup();
        phases.join(" ")
    }
}

fn needs(amount: &str) -> impl FnOnce(&mut DeclaredGang) {
    |gang| gang.min_resources = amount.parse().unwrap()
}

#[test]
fn nothing_binds_until_the_group_is_seen() {
    let mut cluster = new_cluster(3, plain());
    assert_eq!(cluster.submit_members(&member("g"), "a0 a1", CPU).settle().affected(), "");
    assert!(cluster.why("a0").starts_with("WaitingForGang: gang default/g has not been declared yet"));
    assert_eq!(cluster.group("g", 2, |_| ()).settle().affected(), "a0 a1");
}

#[test]
fn a_minimum_counts_from_when_it_is_seen() {
    let mut cluster = new_cluster(3, plain());
    cluster.group("g", 2, |_| ()).submit_members(&member("g"), "a0 a1", CPU).settle();
    assert_eq!(
        cluster.submit_members(&member("g"), "a2 a3", CPU).group("g", 4, |_| ()).settle().affected(),
        ""
    );
    assert_eq!(cluster.group("g", 3, |_| ()).settle().affected(), "a2");
}

#[test]
fn members_wait_while_their_group_is_gone_or_cannot_be_honoured() {
    let mut cluster = new_cluster(0, plain());
    cluster.group("g", 1, |_| ()).submit_members(&member("g"), "a0 a1", CPU).settle();
    assert_eq!(cluster.set_gang(&member("g").gang, None).add_nodes(2, CPU).run(1).affected(), "");
    assert_eq!(cluster.reasons("a0 a1"), "WaitingForGang");
    assert_eq!(cluster.group("g", 1, |gang| gang.obstacle = Some("too odd".into())).run(1).affected(), "");
    assert_eq!(cluster.why("a1"), "Unsupported: too odd");
    assert_eq!(cluster.group("g", 1, |_| ()).settle().affected(), "a0 a1");
}

#[test]
fn a_group_goes_through_its_phases() {
    let mut cluster = new_cluster(3, plain());
    cluster.server.unbindable.insert("a2".into());
    cluster.group("g", 3, |_| ()).settle();
    assert_eq!(cluster.submit_members(&member("g"), "a0 a1 a2", CPU).run(4).affected(), "a0 a1");
    assert_eq!(cluster.phases("g"), "Admitted");
    cluster.server.unbindable.clear();
    cluster.run(10);
    cluster.finish("a0 a1", true).settle();
    assert_eq!(cluster.phases("g"), "Admitted Running");
    cluster.finish("a2", false).settle();
    assert_eq!(cluster.phases("g"), "Admitted Running Completed");
    assert_eq!(
        cluster.output.gang_statuses.last().map(|status| (status.running, status.succeeded, status.failed)),
        Some((0, 2, 1))
    );
}

#[test]
fn a_cluster_with_no_nodes_withholds_no_admission() {
    let mut cluster = new_cluster(0, plain());
    cluster.group("g", 2, needs("cpu=1000")).settle();
    assert_eq!(cluster.phases("g"), "Admitted");
    cluster.submit_members(&member("g"), "a0 a1", CPU).settle();
    assert_eq!(cluster.reasons("a0 a1"), "Unschedulable");
    assert!(
        cluster
            .output
            .gang_statuses
            .last()
            .unwrap()
            .message
            .as_ref()
            .unwrap()
            .contains("needs 2 more member(s)")
    );
}

#[test]
fn a_limit_admits_the_older_group_and_the_next_when_there_is_room() {
    let mut cluster = new_cluster(0, limited("cpu=4"));
    cluster
        .group("ggg", 1, needs("cpu=3"))
        .group("gg", 1, needs("cpu=3"))
        .group("g", 1, needs("cpu=3"))
        .settle();
    assert_eq!(["g", "gg", "ggg"].map(|name| cluster.phases(name)), ["Admitted", "Pending", "Pending"]);
    cluster.set_gang(&member("g").gang, None).settle();
    assert_eq!(["gg", "ggg"].map(|name| cluster.phases(name)), ["Pending Admitted", "Pending"]);
    cluster.reload(limited("cpu=6")).settle();
    assert_eq!(cluster.phases("ggg"), "Pending Admitted");
}

#[test]
fn an_admission_on_record_stands_after_a_restart() {
    let mut cluster = new_cluster(0, limited("cpu=4"));
    cluster.group("g", 1, needs("cpu=3")).group("gg", 1, |gang| {
        needs("cpu=3")(gang);
        gang.is_admitted = true;
    });
    cluster.restart().settle();
    assert_eq!(["g", "gg"].map(|name| cluster.phases(name)), ["Pending", "Admitted"]);
}

#[test]
fn drivers_do_not_fill_the_queue_that_their_executors_need() {
    let mut cluster = new_cluster(4, limited("cpu=2"));
    cluster.group("g", 1, needs("cpu=2")).group("gg", 1, needs("cpu=2"));
    assert_eq!(
        cluster
            .submit_members(&member("g"), "d0", CPU)
            .submit_members(&member("gg"), "d1", CPU)
            .settle()
            .affected(),
        "d0"
    );
    assert_eq!(cluster.submit_singles("x", CPU).run(1).affected(), "");
    assert_eq!(cluster.reasons("d1 x"), "QuotaExceeded");
    assert_eq!(cluster.reload(limited("cpu=2")).run(1).affected(), "");
    assert_eq!(cluster.restart().run(1).affected(), "");

    assert_eq!(cluster.delete("x").submit_members(&member("g"), "e0", CPU).settle().affected(), "e0");
    assert_eq!(cluster.finish("d0 e0", true).settle().affected(), "d1");
    assert_eq!(cluster.submit_members(&member("gg"), "e1", CPU).settle().affected(), "e1");
}

#[test]
fn drivers_do_not_fill_the_nodes_that_their_executors_need() {
    let mut cluster = new_cluster(6, plain());
    for (name, driver) in [("g", "d0"), ("gg", "d1"), ("ggg", "d2"), ("gggg", "d3")] {
        cluster.group(name, 1, needs("cpu=3")).submit_members(&member(name), driver, CPU);
    }
    assert_eq!(cluster.settle().affected(), "d0 d1");
    assert!(cluster.why("d2").contains("is held for gang default/g"), "{}", cluster.why("d2"));
    assert_eq!(cluster.restart().run(1).affected(), "");

    cluster.submit_members(&member("gg"), "b0 b1", CPU).submit_members(&member("g"), "a0 a1", CPU);
    assert_eq!(cluster.settle().affected(), "a0 a1 b0 b1");
    // What a gang gives up once it has had all is no longer kept for it.
    assert_eq!(cluster.delete("a0 a1").settle().affected(), "d2");
}

#[test]
fn room_for_executors_is_kept_where_the_driver_may_run_and_not_for_ever() {
    let mut cluster = new_cluster(0, plain());
    let node = "cpu=4, example.com/gpu=4";
    cluster.model_node("a", "a", node).model_node("h", "h", node).group(
        "g",
        1,
        needs("cpu=2, example.com/gpu=4"),
    );
    cluster.submit_member(&member("g"), pod("driver", CPU).selects("model", "h")).settle();
    assert_eq!(cluster.held_nodes(), ["h"]);
    cluster.create("other", "example.com/gpu=4; selects h");
    assert_eq!(cluster.run(700).timeline(), "600s: other -> h");
}

#[test]
fn room_that_frees_up_goes_to_the_executors_of_a_driver_that_runs() {
    let mut cluster = new_cluster(3, plain());
    cluster.submit_singles("x y", CPU).settle();
    cluster.group("g", 1, needs("cpu=3")).group("gg", 1, needs("cpu=3"));
    cluster.submit_members(&member("g"), "d0", CPU).submit_members(&member("gg"), "d1", CPU);
    assert_eq!(cluster.settle().affected(), "d0");
    assert_eq!(cluster.delete("x y").run(1).affected(), "");
    assert_eq!(cluster.create("urgent", "cpu=1; priority 1; runs 5").run(10).affected(), "urgent");
    assert_eq!(cluster.submit_members(&member("g"), "e0 e1", CPU).settle().affected(), "e0 e1");
}

#[test]
fn a_quota_reservation_in_a_paused_queue_is_not_counted_as_waiting() {
    let (mut cluster, mut paused) = (new_cluster(4, limited("cpu=4")), limited("cpu=4"));
    paused.brakes.paused_queues = ["default".parse().unwrap()].into();
    cluster.group("g", 1, needs("cpu=2")).submit_members(&member("g"), "d", CPU).settle();
    cluster.reload(paused).settle();
    cluster.group("g", 1, needs("cpu=3")).settle();
    let stats = cluster.scheduler.stats();
    assert_eq!((stats.placed, stats.active, stats.gated), (1, 0, 0));
}

#[test]
fn a_quota_reservation_goes_with_its_group() {
    let mut cluster = new_cluster(4, limited("cpu=2"));
    cluster.group("g", 1, needs("cpu=2")).submit_members(&member("g"), "d", CPU).settle();
    assert_eq!(cluster.submit_singles("x", CPU).settle().affected(), "");
    assert_eq!(cluster.set_gang(&member("g").gang, None).settle().affected(), "x");
}

#[test]
fn members_follow_their_group_to_another_queue() {
    let mut cluster = new_cluster(2, limited("cpu=2"));
    cluster
        .group("g", 2, |gang| gang.queue = Some("missing".into()))
        .submit_members(&member("g"), "a0 a1", CPU)
        .settle();
    assert_eq!(
        (cluster.phases("g").as_str(), cluster.reasons("a0 a1").as_str()),
        ("Pending", "QueueUnavailable")
    );
    assert_eq!(
        cluster.group("g", 2, |gang| gang.queue = Some("default".into())).settle().affected(),
        "a0 a1"
    );
}

#[test]
fn spare_members_follow_a_change_of_topology() {
    let mut cluster = new_cluster(1, plain());
    cluster.node(node("racked", CPU).label("rack", "r"));
    cluster.group("g", 1, |gang| Arc::make_mut(&mut gang.spec).root.topology.required = Some("rack".into()));
    assert_eq!(cluster.submit_members(&member("g"), "a0 a1", CPU).settle().affected(), "a0");
    assert_eq!(cluster.group("g", 1, |_| ()).settle().affected(), "a1");
}

#[test]
fn another_schedulers_group_is_left_alone() {
    let mut cluster = new_cluster(1, limited("cpu=2"));
    cluster.group("g", 1, |gang| {
        needs("cpu=2")(gang);
        (gang.scheduler_name, gang.is_admitted) = (Some("volcano".into()), true);
    });
    cluster.group("gg", 1, needs("cpu=2")).settle();
    assert_eq!(["g", "gg"].map(|name| cluster.phases(name)), ["", "Admitted"]);
}

#[test]
fn a_standby_publishes_nothing_until_it_leads() {
    let mut cluster = new_cluster(1, plain());
    cluster.send(Event::Unsynced(Channel::Nodes)).group("g", 1, needs(CPU)).run(60);
    assert_eq!(cluster.phases("g"), "");
    cluster.send(Event::Synced(Channel::Nodes)).settle();
    assert_eq!(cluster.phases("g"), "Admitted");
}
