//! The replayed pods as jobs: a gang is one, and so is each other pod.

use std::collections::BTreeMap;

use bayplan_resources::Amount;
use bayplan_scheduler::{Event, GangKey, GangSpec};

use super::tracked::Tracked;
use crate::admission::Dated;
use crate::report::{Job, JobSize};

/// The minimum of each gang that an object declares.
pub(super) struct Minimums(BTreeMap<GangKey, usize>);

impl Minimums {
    pub(super) fn declared_in(objects: &[Dated]) -> Self {
        let declared = objects.iter().filter_map(|object| match &object.event {
            Event::Gang(key, Some(gang)) => Some((key.clone(), minimum(&gang.spec))),
            _ => None,
        });
        Self(declared.collect())
    }

    /// Zero for a group whose pods start singly.
    fn of(&self, gang: &GangKey, members: &[&Tracked]) -> usize {
        let stated =
            members.iter().filter_map(|tracked| tracked.admitted.submission.gang.as_ref()?.spec.as_deref());
        self.0.get(gang).copied().or_else(|| stated.map(minimum).max()).unwrap_or(members.len())
    }
}

fn minimum(spec: &GangSpec) -> usize {
    spec.root.least_members()
}

pub(super) fn of(pods: &[Tracked], minimums: &Minimums) -> Vec<Job> {
    let (mut jobs, mut gangs) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for pod in pods.iter().filter(|pod| pod.arrived.is_some()) {
        match &pod.admitted.submission.gang {
            Some(membership) => gangs.entry(&membership.gang).or_default().push(pod),
            None => jobs.extend(single(pod)),
        }
    }
    for (gang, mut members) in gangs {
        members.sort_by_key(|member| member.arrived);
        for run in runs(&members) {
            match minimums.of(gang, run) {
                0 => jobs.extend(run.iter().copied().filter_map(single)),
                minimum => jobs.extend(job(format!("{}/{}", gang.namespace, gang.name), run, minimum)),
            }
        }
    }
    jobs.sort_by_key(|job| job.arrival);
    jobs
}

/// A gang's name is being used again where a member arrives after all the earlier ones have ended.
fn runs<'a>(members: &'a [&'a Tracked]) -> Vec<&'a [&'a Tracked]> {
    let (mut runs, mut first, mut last_end) = (Vec::new(), 0, None);
    for (position, member) in members.iter().enumerate() {
        if position > 0 && member.arrived > last_end {
            runs.push(&members[first..position]);
            first = position;
        }
        if member.ended.is_none() {
            break;
        }
        last_end = last_end.max(member.ended);
    }
    runs.push(&members[first..]);
    runs
}

fn single(pod: &Tracked) -> Option<Job> {
    job(pod.pod().to_string(), &[pod], 1)
}

/// `members` are in order of arrival. Work that the input has placed is no job of the replay's.
fn job(name: String, members: &[&Tracked], minimum: usize) -> Option<Job> {
    // A gang with task groups starts before all its members exist.
    let minimum = minimum.min(members.len());
    let core = &members[..minimum];
    if core.iter().all(|member| member.is_bound_before) {
        return None;
    }
    let mut starts: Vec<_> = members.iter().filter_map(|member| member.first_start).collect();
    starts.sort();
    let size: Amount = core.iter().map(|member| &**member.pod().shape.requests.actual()).sum();
    Some(Job {
        name,
        charge: members.iter().find_map(|member| member.charge.clone()),
        size: JobSize::of(&size),
        arrival: core.first()?.arrived?,
        start: starts.get(minimum - 1).copied(),
    })
}
