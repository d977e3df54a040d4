//! `bayplan run`, against a real etcd and kube-apiserver.
//!
//! A control plane takes seconds to start, so each test runs several cases on one, each in a [`Fixture`].

mod adoption;
mod conflicts;
mod credentials;
mod devices;
mod extended;
mod extender;
mod faults;
mod fixture;
mod gangs;
mod grouping;
mod history;
mod jobs;
mod newer;
mod owners;
mod page;
mod plugins;
mod questions;
mod queues;
mod readers;
mod reload;
mod rollout;
mod safety;
mod scheduling;
mod shadow;
mod swap;
mod takeover;
mod trees;
mod usage;
mod volumes;

use xtask::{ControlPlane, Programs, Tool, report_skipped};

use self::fixture::Fixture;

#[test]
fn schedules_on_a_real_cluster() {
    let Some(plane) = ControlPlane::start_or_skip() else { return };
    scheduling::binds_what_fits_and_says_why_the_rest_wait(&Fixture::new(&plane, "binding"));
    scheduling::wakes_a_pod_on_the_change_that_lets_it_fit(&Fixture::new(&plane, "waking"));
    scheduling::leaves_an_unsupported_pod_waiting(&Fixture::new(&plane, "unsupported"));
    scheduling::preempts_and_tells_both_pods(&Fixture::new(&plane, "preempting"));
    shadow::reports_differences_and_writes_nothing(&Fixture::new(&plane, "shadow"));
    scheduling::finds_the_cluster_through_the_environment(&Fixture::new(&plane, "environment"));
    scheduling::does_without_what_it_may_not_read(&Fixture::new(&plane, "restricted"));
    extender::filters_and_binds_but_not_for_a_shadow(&Fixture::new(&plane, "extender"));
    plugins::get_a_resource_that_appears_later_and_may_be_slow(&Fixture::new(&plane, "plugins"));
    plugins::get_what_they_need_after_a_reload(&Fixture::new(&plane, "needs"));
}

#[test]
fn shares_a_real_cluster() {
    let Some(plane) = ControlPlane::start_or_skip() else { return };
    reload::takes_a_good_file_and_refuses_a_bad_one(&Fixture::new(&plane, "reload"));
    reload::follows_a_mounted_config_map_and_keeps_to_its_flags(&Fixture::new(&plane, "mounted"));
    reload::keeps_the_limits_of_an_emptied_file(&Fixture::new(&plane, "emptied"));
    queues::keeps_a_charge_through_relabelling_and_a_restart(&Fixture::new(&plane, "charge"));
    queues::heeds_a_namespaces_quota(&Fixture::new(&plane, "tenant"));
    history::outlives_a_restart(&Fixture::new(&plane, "history"));
    history::opens_the_first_releases_whole(&Fixture::new(&plane, "released"));
    history::replaces_a_damaged_one_but_not_a_newer(&Fixture::new(&plane, "versions"));
    queues::follows_volcanos_objects(&Fixture::new(&plane, "declared"));
}

#[test]
fn runs_gangs_on_a_real_cluster() {
    let Some(plane) = ControlPlane::start_or_skip() else { return };
    gangs::starts_whole_across_a_restart(&Fixture::new(&plane, "whole"));
    gangs::starts_a_jobs_last_wave(&Fixture::new(&plane, "waves"));
    gangs::takes_a_volcano_group_through_its_phases(&Fixture::new(&plane, "phases"));
    gangs::leaves_a_coscheduling_groups_status_alone(&Fixture::new(&plane, "cosched"));
    gangs::fails_a_hard_gang_that_times_out(&Fixture::new(&plane, "hard"));
    gangs::tells_a_victim_who_reclaimed_its_room(&Fixture::new(&plane, "reclaim"));

    let Some(program) = Tool::ControllerManager.find_or_skip() else { return };
    let _controllers = plane.start_controllers(&program, "deployment,job,replicaset").unwrap();
    jobs::a_reclaimed_gang_comes_back_each_time_with_no_failure_counted(&Fixture::new(&plane, "returning"));
    jobs::an_evicted_index_comes_back_alone_and_keeps_its_own_failures(&Fixture::new(&plane, "indexed"));
    rollout::goes_on_while_a_gang_holds_the_free_room(&Fixture::new(&plane, "rollout"));
}

#[test]
fn reads_trees_of_gangs_on_a_real_cluster() {
    let Some(plane) = ControlPlane::start_or_skip() else { return };
    trees::follows_kais_groups_once_they_are_served(&Fixture::new(&plane, "kai"));
    trees::keeps_a_gang_within_a_hyper_node(&Fixture::new(&plane, "tiers"));
}

#[test]
fn gives_volumes_and_devices_on_a_real_cluster() {
    let gates = "--feature-gates=DRAConsumableCapacity=true,DRADeviceTaints=true,\
                 DRAExtendedResource=true,DRADeviceBindingConditions=true"
        .to_owned();
    let Some(plane) = ControlPlane::start_or_skip() else { return };
    volumes::provisions_for_the_chosen_node_across_a_restart(&Fixture::new(&plane, "provision"));
    volumes::keeps_a_local_volume_for_its_claim(&Fixture::new(&plane, "local"));
    if plane.client().get("/apis/resource.k8s.io/v1").is_err() {
        return;
    }
    drop(plane);

    let Some(plane) = ControlPlane::start_with_or_skip(&[gates]) else { return };
    devices::are_kept_or_given_back_after_a_restart_between_reserve_and_bind(&Fixture::new(
        &plane, "restart",
    ));
    devices::go_to_a_gang_whole(&Fixture::new(&plane, "gang"));
    devices::are_shared_and_pass_from_a_victim_to_its_preemptor(&Fixture::new(&plane, "shares"));
    devices::are_awaited_until_their_binding_conditions_hold(&Fixture::new(&plane, "attach"));
    extended::get_a_claim_and_pass_from_a_victim_to_its_preemptor(&Fixture::new(&plane, "extended"));
    extended::leave_nothing_behind_after_failed_binds_and_restarts(&Fixture::new(&plane, "leftover"));
}

#[test]
fn follows_newer_features_on_a_real_cluster() {
    let Some(plane) = ControlPlane::start_or_skip() else { return };
    let version = plane.client().get("/version").unwrap();
    newer::preempts_for_a_volume_slot_and_waits_for_the_detach(&Fixture::new(&plane, "slots"));
    newer::avoids_a_node_only_for_its_own_rejections(&Fixture::new(&plane, "rejecting"));
    // Other releases have other gates, and refuse to start with one that they do not know.
    if version["minor"] != "34" {
        return;
    }
    drop(plane);

    let gates =
        "--feature-gates=ClearingNominatedNodeNameAfterBinding=true,ContainerRestartRules=true".to_owned();
    let Some(plane) = ControlPlane::start_with_or_skip(&[gates]) else { return };
    newer::is_nominated_until_its_volume_is_made(&Fixture::new(&plane, "nominated"));
    newer::counts_a_whole_pods_size_and_needs_no_feature_for_a_plain_restart(&Fixture::new(&plane, "whole"));
}

#[test]
fn answers_questions_on_a_real_cluster() {
    let Some(plane) = ControlPlane::start_or_skip() else { return };
    questions::a_snapshot_has_no_secret_and_explains_as_the_daemon_does(&Fixture::new(&plane, "saved"));
    questions::a_snapshot_has_the_daemons_configuration_and_holds(&Fixture::new(&plane, "holding"));
    questions::a_watch_of_the_jobs_follows_the_cluster_and_says_when_it_cannot(&Fixture::new(
        &plane, "listed",
    ));
    readers::see_only_the_jobs_of_their_own_namespaces(&Fixture::new(&plane, "ours"));
    questions::the_page_follows_the_cluster(&Fixture::new(&plane, "watched"));
}

#[test]
fn rides_out_faults_on_a_real_cluster() {
    let Some(mut plane) = ControlPlane::start_or_skip() else { return };
    faults::hands_over_at_once_when_stopped(&Fixture::new(&plane, "stopped"));
    faults::takes_over_from_a_dead_leader(&Fixture::new(&plane, "killed"));
    faults::exits_when_its_lease_is_taken(&Fixture::new(&plane, "deposed"));
    faults::keeps_what_it_has_to_say_until_it_leads(&Fixture::new(&plane, "standby"));
    faults::catches_up_after_an_api_server_restart(&Fixture::new(&plane, "restart"), &mut plane);
}

#[test]
fn takes_over_without_a_list_on_a_real_cluster() {
    let plane = match Programs::find_or_install() {
        Ok(programs) => ControlPlane::start_with_current_bookmarks(&programs).unwrap(),
        Err(why) => return report_skipped("the test of a takeover", &why).unwrap(),
    };
    takeover::proves_busy_and_quiet_watches_current(&Fixture::new(&plane, "proving"));
}

#[test]
fn never_decides_beside_another_scheduler_on_a_real_cluster() {
    let Some(plane) = ControlPlane::start_or_skip() else { return };
    conflicts::leads_only_with_kube_schedulers_lease(&Fixture::new(&plane, "replacing"));
    conflicts::takes_volcanos_lease_wherever_it_can_be(&Fixture::new(&plane, "moved"));
    conflicts::reports_foreign_binds_and_an_overfilled_node(&Fixture::new(&plane, "foreign"));
}

#[test]
fn replaces_volcano_on_a_real_cluster() {
    let Some(plane) = ControlPlane::start_or_skip() else { return };
    swap::does_the_work_of_volcanos_scheduler(&Fixture::new(&plane, "volcano"));
}

#[test]
fn is_safe_to_adopt_on_a_real_cluster() {
    let Some(plane) = ControlPlane::start_or_skip() else { return };
    adoption::from_volcano(&Fixture::new(&plane, "volcano"));
    adoption::from_yunikorn(&Fixture::new(&plane, "yunikorn"));
    safety::brakes_are_set_and_released_by_a_reload(&Fixture::new(&plane, "brakes"));
    safety::a_restart_after_a_bad_edit_keeps_scheduling_loudly(&Fixture::new(&plane, "fallback"));
    safety::users_text_starts_no_line_of_the_log(&Fixture::new(&plane, "forger"));
}
