//! `bayplan run`, against a real etcd and kube-apiserver.
//!
//! A control plane takes seconds to start, so each test runs several cases on one, each in a [`Stage`].

mod extender;
mod faults;
mod plugins;
mod scheduling;
mod stage;
mod usage;

use xtask::ControlPlane;

use self::stage::Stage;

#[test]
fn schedules_on_a_real_cluster() {
    let Some(plane) = ControlPlane::start_or_skip() else { return };
    scheduling::binds_what_fits_and_says_why_the_rest_wait(&Stage::new(&plane, "binding"));
    scheduling::wakes_a_pod_on_the_change_that_lets_it_fit(&Stage::new(&plane, "waking"));
    scheduling::leaves_an_unsupported_pod_waiting(&Stage::new(&plane, "unsupported"));
    scheduling::preempts_and_tells_both_pods(&Stage::new(&plane, "preempting"));
    scheduling::writes_nothing_as_a_shadow(&Stage::new(&plane, "shadow"));
    scheduling::finds_the_cluster_through_the_environment(&Stage::new(&plane, "environment"));
    scheduling::does_without_what_it_may_not_read(&Stage::new(&plane, "restricted"));
    extender::filters_and_binds_but_not_for_a_shadow(&Stage::new(&plane, "extender"));
    plugins::get_a_resource_that_appears_later_and_may_be_slow(&Stage::new(&plane, "plugins"));
}

#[test]
fn rides_out_faults_on_a_real_cluster() {
    let Some(mut plane) = ControlPlane::start_or_skip() else { return };
    faults::hands_over_at_once_when_stopped(&Stage::new(&plane, "stopped"));
    faults::takes_over_from_a_dead_leader(&Stage::new(&plane, "killed"));
    faults::exits_when_its_lease_is_taken(&Stage::new(&plane, "deposed"));
    faults::keeps_what_it_has_to_say_until_it_leads(&Stage::new(&plane, "standby"));
    faults::catches_up_after_an_api_server_restart(&Stage::new(&plane, "restart"), &mut plane);
}
