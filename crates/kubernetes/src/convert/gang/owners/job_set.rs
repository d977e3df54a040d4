//! A `JobSet` is a gang for each restart and each stage of its Jobs. A `TrainJob` is the `JobSet` that it makes.

use std::collections::{BTreeMap, BTreeSet};

use super::{Claim, Operated, Role, Scope, is_of_a_job};
use crate::convert::known_keys::{JOB_SET_ATTEMPT, JOB_SET_JOB, JOB_SET_NAME, JOB_SET_UID};
use crate::wire::Meta;
use crate::wire::operators::keys::COMPLETION_INDEX;
use crate::wire::operators::{JobSet, ReplicatedJob};

impl Operated for JobSet {
    fn roles(&self) -> Vec<Role<'_>> {
        // The pods of a Job that has succeeded may be deleted, and then count for nothing.
        let succeeded: BTreeMap<_, _> = self
            .status
            .replicated_jobs_status
            .iter()
            .map(|status| (&status.name, status.succeeded))
            .collect();
        let mut roles = Vec::new();
        for job in &self.spec.replicated_jobs {
            let (spec, stage) = (&job.template.spec, stage(self, job));
            let jobs = job.count().saturating_sub(succeeded.get(&job.name).copied().unwrap_or(0));
            let (mut pods, scope) = (spec.pods_at_once(), Scope::Jobs(job.count()));
            if self.exclusive_topology(job).is_some() && pods > 0 {
                pods -= 1;
                let stage = leaders_of(&stage);
                roles.push(Role {
                    stage,
                    scope,
                    needs_gang: true,
                    ..Role::new(&leaders_of(&job.name), jobs, &spec.template)
                });
            }
            roles.push(Role {
                stage,
                scope,
                ..Role::new(&job.name, jobs.saturating_mul(pods), &spec.template)
            });
        }
        roles
    }

    fn claim(pod: &Meta) -> Option<Claim> {
        let (set, job) = (JOB_SET_NAME.of(pod).filter(|_| is_of_a_job(pod))?, JOB_SET_JOB.of(pod)?);
        let mut claim = Claim::new::<Self>(pod, set, JOB_SET_UID.of(pod).unwrap_or_default(), job);
        if pod.labels.get(&COMPLETION_INDEX).is_some_and(|index| index == "0") {
            claim.link.roles.insert(0, leaders_of(job).into());
        }
        if let Some(attempt) = JOB_SET_ATTEMPT.of(pod).filter(|attempt| *attempt != "0") {
            claim.run = format!("restart {attempt}");
        }
        Some(claim)
    }
}

/// Jobs that wait for the same things are created together.
fn stage(set: &JobSet, job: &ReplicatedJob) -> String {
    if set.starts_in_order() {
        return job.name.to_string();
    }
    let awaited: BTreeSet<_> =
        job.depends_on.iter().map(|other| format!("{}={}", other.name, other.status)).collect();
    Vec::from_iter(awaited).join(",")
}

/// The first pods of Jobs under exclusive placement. No Job's name has a space.
fn leaders_of(name: &str) -> String {
    format!("{name} leaders")
}
