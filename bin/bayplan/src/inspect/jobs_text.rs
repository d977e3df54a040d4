//! A list of jobs for people.

use std::fmt::{self, Display, Formatter};

use bayplan_sim::layout::{counted, escape_controls, grid};
use bayplan_web::api::{HoldKind, Job, JobKind, JobState};

use super::figures::{between, is_minor, size};
use super::jobs::Listing;

const HEADINGS: [&str; 10] =
    ["job", "queue", "user", "pods", "size", "state", "cause", "in line", "age", "estimate"];

pub(super) struct Text<'a>(pub(super) &'a Listing);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Listing { time, total, jobs, restricted } = self.0;
        if jobs.is_empty() {
            writeln!(f, "There is no such job.")?;
        } else {
            let rows: Vec<_> = jobs.iter().map(|job| row(job, time)).collect();
            grid(f, &without_empty_columns(&rows), HEADINGS.len())?;
        }
        if *total > jobs.len() {
            writeln!(f, "  and {}; --all lists them", counted(total - jobs.len(), "more job"))?;
        }
        if *restricted {
            writeln!(f, "\nOnly the namespaces whose pods you may list are shown.")?;
        } else if let Some(job) = jobs.iter().find(|job| job.waiting_pods > 0) {
            let pod = escape_controls(&format!("{}/{}", job.namespace, job.pod));
            writeln!(f, "\nFor what would let one start: explain {pod}")?;
        }
        Ok(())
    }
}

fn row(job: &Job, now: &str) -> [Option<String>; HEADINGS.len()] {
    let mut requests = job.requests.clone();
    requests.retain(|name, _| !is_minor(name));
    let pods = job.running_pods + job.waiting_pods;
    [
        Some(format!("{}/{}", job.namespace, job.name)),
        job.queue.as_ref().map(|path| path.strip_prefix("root.").unwrap_or(path).to_owned()),
        job.user.clone(),
        (job.state != JobState::Leaving).then(|| format!("{}/{pods}", job.running_pods)),
        Some(size(&requests)).filter(|size| !size.is_empty()),
        Some(job.state.as_str().to_owned()),
        job.reason.as_ref().map(|reason| format!("{reason}{}", job.hold.map_or("", held))),
        job.place.map(|place| format!("{} of {}", place.number, place.of)),
        Some(between(&job.created, now)),
        estimate(job, now),
    ]
}

fn held(kind: HoldKind) -> &'static str {
    match kind {
        HoldKind::Steering => "",
        HoldKind::Preemption => ", evicting",
        _ => ", room held",
    }
}

fn estimate(job: &Job, now: &str) -> Option<String> {
    let (verb, time) = match job.kind {
        _ if job.waiting_pods > 0 => ("starts", &job.estimated_start),
        // A Job may have more pods to come.
        JobKind::Workload => ("pods end", &job.estimated_end),
        _ => ("ends", &job.estimated_end),
    };
    let source = if job.estimate_is_learnt { " (learnt)" } else { "" };
    Some(format!("{verb} in {}{source}", between(now, time.as_ref()?)))
}

/// The headings, and then the rows. Many clusters name no users, or declare no run times.
fn without_empty_columns(rows: &[[Option<String>; HEADINGS.len()]]) -> Vec<Vec<String>> {
    let columns: Vec<_> =
        (0..HEADINGS.len()).filter(|at| rows.iter().any(|row| row[*at].is_some())).collect();
    let cells = |row: &[Option<String>; HEADINGS.len()]| {
        columns.iter().map(|at| escape_controls(row[*at].as_deref().unwrap_or("-"))).collect()
    };
    [columns.iter().map(|at| HEADINGS[*at].to_owned()).collect()]
        .into_iter()
        .chain(rows.iter().map(cells))
        .collect()
}
