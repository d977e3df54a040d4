//! The Jobs of a `JobSet`, and one run of a CronJob.

use std::collections::BTreeMap;

use bayplan_kubernetes::wire::operators::keys::{
    COMPLETION_INDEX, JOB_SET_ATTEMPT, JOB_SET_JOB, JOB_SET_JOB_INDEX, JOB_SET_NAME,
};
use bayplan_kubernetes::wire::operators::{CronJob, JobSet};

use super::pod_set::{PodSet, label_among};
use crate::admission::{Admission, Milestone};
use crate::error::Refusal;
use crate::manifests::Entry;

const JOB_KEY: &str = "jobset.sigs.k8s.io/job-key";

impl Admission<'_> {
    /// `spec` is the path of the set's spec in the entry.
    pub(super) fn job_set(&mut self, entry: &Entry, set: &JobSet, spec: &str) -> Result<(), Refusal> {
        let (meta, jobs) = (&set.metadata, &set.spec.replicated_jobs);
        let siblings = self.marked(meta, JOB_SET_NAME);
        let attempt = label_among(&siblings, JOB_SET_ATTEMPT).unwrap_or("0");
        let all_jobs: u64 = jobs.iter().map(|job| u64::from(job.count())).sum();
        let (mut made, mut earlier_jobs) = (BTreeMap::<_, Vec<usize>>::new(), 0);
        let mut previous = Vec::new();
        for (position, job) in jobs.iter().enumerate() {
            let (field, of_job) = (format!("{spec}.replicatedJobs[{position}]"), &job.template.spec);
            self.check_count(job.count(), of_job.pods_at_once().max(1), &field)?;
            let (mut pods, exclusive) = (Vec::new(), set.exclusive_topology(job));
            for index in 0..job.count() {
                let name = format!("{}-{}-{index}", meta.name, job.name);
                let pod_set =
                    PodSet::new(meta, &*name, &of_job.template, format!("{field}.template.spec.template"))
                        .of_job(of_job, of_job.completion_mode != "NonIndexed")
                        .label(JOB_SET_NAME, &meta.name)
                        .label(JOB_SET_JOB, &job.name)
                        .label(JOB_SET_ATTEMPT, attempt)
                        .label(JOB_SET_JOB_INDEX, &index)
                        .label(JOB_KEY, &name)
                        .label("jobset.sigs.k8s.io/replicatedjob-replicas", &job.count())
                        .label("jobset.sigs.k8s.io/job-global-index", &(earlier_jobs + u64::from(index)))
                        .label("jobset.sigs.k8s.io/global-replicas", &all_jobs)
                        .exclusive(JOB_KEY, exclusive)
                        .among(&siblings, &[JOB_SET_JOB, JOB_SET_JOB_INDEX]);
                let of_this_job = self.make(entry, pod_set)?;
                if let [leader, followers @ ..] = &of_this_job[..]
                    && exclusive.is_some()
                    && self.has_index_zero(*leader)
                {
                    self.create_after_start(&[*leader], followers);
                }
                pods.extend(of_this_job);
            }
            let mut awaited = self.milestones(&previous, Milestone::Start);
            for (number, other) in job.depends_on.iter().enumerate() {
                let earlier = made.get(&other.name).ok_or_else(|| {
                    let cause =
                        format!("no replicated Job before this one is called {:?}; name one", other.name);
                    Refusal::invalid(format!("{field}.dependsOn[{number}].name"), cause)
                })?;
                let milestone =
                    if other.status == "Complete" { Milestone::Success } else { Milestone::Start };
                awaited.extend(self.milestones(earlier, milestone));
            }
            self.create_after(awaited, &pods);
            if set.starts_in_order() && !pods.is_empty() {
                previous.clone_from(&pods);
            }
            made.insert(&job.name, pods);
            earlier_jobs += u64::from(job.count());
        }
        Ok(())
    }

    fn has_index_zero(&self, pod: usize) -> bool {
        let labels = &self.admitted.pods[pod].submission.pod.labels;
        labels.get(COMPLETION_INDEX).is_some_and(|index| *index == "0")
    }

    pub(super) fn cron_job(&mut self, entry: &Entry, job: &CronJob) -> Result<(), Refusal> {
        let (meta, spec) = (&job.metadata, &job.spec.job_template.spec);
        let field = "spec.jobTemplate.spec.template".to_owned();
        let run = PodSet::new(meta, format!("{}-0", meta.name), &spec.template, field);
        self.make(entry, run.of_job(spec, spec.completion_mode == "Indexed")).map(drop)
    }
}
