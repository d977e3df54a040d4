//! A trace's file, as jobs and a cluster of the right size for them.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use csv::{ByteRecord, ReaderBuilder, Trim};

pub(super) const GPUS_PER_NODE: u32 = 8;

const COLUMNS: [&str; 3] = ["submission_time", "duration", "num_gpu"];
/// These three are far above any real trace, and keep a slip from exhausting the memory or the clock.
const MOST_NODES: u32 = 100_000;
const MOST_PODS: u64 = 10_000_000;
const MOST_SECONDS: f64 = 30.0 * 365.0 * 86_400.0;

/// Its times are in seconds.
pub(super) struct Job {
    /// Counted from the first job's.
    pub(super) arrival: u64,
    pub(super) runtime: u64,
    /// What its owner would declare: one to three times its run time.
    pub(super) declared: u64,
    /// A job that is larger than a node is a gang of pods that take a whole node each.
    pub(super) pods: u32,
    pub(super) gpus_per_pod: u32,
}

impl Job {
    pub(super) fn gpus(&self) -> u32 {
        self.pods * self.gpus_per_pod
    }
}

pub(super) struct Trace {
    pub(super) name: String,
    /// Those that ask for a GPU, in order of arrival.
    pub(super) jobs: Vec<Job>,
    pub(super) nodes: usize,
}

/// A row of a file.
struct Row {
    submitted: f64,
    duration: f64,
    gpus: u32,
}

impl Trace {
    /// The `.csv` files in `folder`, by name.
    pub(super) fn read_folder(folder: &Path, pace: f64, load: f64) -> Result<Vec<Self>> {
        let list = || fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>();
        let mut paths = list().with_context(|| format!("cannot read the folder {}", folder.display()))?;
        paths.retain(|path| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("csv")));
        ensure!(!paths.is_empty(), "{} has no .csv file; name a folder of traces", folder.display());
        paths.sort();
        let read = |path: &Path| {
            let jobs = jobs(&rows(&fs::read(path)?)?, pace)?;
            let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            anyhow::Ok(Self { name, nodes: cluster_size(&jobs, load)?, jobs })
        };
        paths
            .iter()
            .map(|path| read(path).with_context(|| format!("cannot use {}", path.display())))
            .collect()
    }

    /// Keeps only the first jobs, on a cluster of the right size for them.
    pub(super) fn shorten(&mut self, jobs: usize, load: f64) -> Result<()> {
        self.jobs.truncate(jobs);
        self.nodes = cluster_size(&self.jobs, load)?;
        Ok(())
    }
}

/// The rows that ask for a GPU.
fn rows(bytes: &[u8]) -> Result<Vec<Row>> {
    let reader = ReaderBuilder::new().has_headers(false).flexible(true).trim(Trim::All).from_reader(bytes);
    let is_blank = |record: &ByteRecord| record.iter().all(<[u8]>::is_empty);
    let mut records = reader.into_byte_records().filter(|record| !record.as_ref().is_ok_and(is_blank));
    let header = records.next().transpose()?.unwrap_or_default();
    let mut positions = [0; COLUMNS.len()];
    for (name, position) in COLUMNS.iter().zip(&mut positions) {
        *position = header.iter().position(|column| column == name.as_bytes()).with_context(|| {
            format!("it has no column {name}; its first line must name {}", COLUMNS.join(", "))
        })?;
    }
    let mut rows = Vec::new();
    for record in records {
        let record = record?;
        let fields =
            positions.map(|position| String::from_utf8_lossy(record.get(position).unwrap_or_default()));
        let row = row(fields.each_ref().map(AsRef::as_ref));
        rows.push(row.with_context(|| format!("line {}", line_of(&record, bytes)))?);
    }
    rows.retain(|row| row.gpus > 0);
    Ok(rows)
}

/// The reader's own count is that of the blank lines before a record, if there are any.
fn line_of(record: &ByteRecord, bytes: &[u8]) -> usize {
    let offset = record.position().and_then(|position| usize::try_from(position.byte()).ok());
    let (before, after) = bytes.split_at_checked(offset.unwrap_or_default()).unwrap_or_default();
    let blanks = after.iter().take_while(|byte| matches!(byte, b'\r' | b'\n'));
    1 + before.iter().chain(blanks).filter(|byte| **byte == b'\n').count()
}

fn row([submitted, duration, gpus]: [&str; 3]) -> Result<Row> {
    let seconds = |column: &str, text: &str| {
        let seconds = text.parse::<f64>().ok().filter(|seconds| seconds.is_finite() && *seconds >= 0.0);
        seconds.with_context(|| format!("{column} is {text:?}; write a number of seconds, zero or more"))
    };
    let most = MOST_NODES * GPUS_PER_NODE;
    Ok(Row {
        submitted: seconds(COLUMNS[0], submitted)?,
        duration: seconds(COLUMNS[1], duration)?,
        gpus: (gpus.parse().ok().filter(|gpus| *gpus <= most))
            .with_context(|| format!("{} is {gpus:?}; write a whole number from 0 to {most}", COLUMNS[2]))?,
    })
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the times are checked first")]
fn jobs(rows: &[Row], pace: f64) -> Result<Vec<Job>> {
    let Some(first) = rows.iter().map(|row| row.submitted).reduce(f64::min) else {
        bail!("it has no job that asks for a GPU");
    };
    let mut random = fastrand::Rng::with_seed(1);
    let job = |row: &Row| {
        let (arrival, runtime) = ((row.submitted - first) * pace, (row.duration * pace).floor().max(1.0));
        ensure!(
            arrival.max(runtime) <= MOST_SECONDS,
            "it lasts over 30 years; give its times in seconds, or lower --pace"
        );
        Ok(Job {
            arrival: arrival as u64,
            runtime: runtime as u64,
            declared: (runtime * (1.0 + 2.0 * random.f64())).ceil() as u64,
            pods: row.gpus.div_ceil(GPUS_PER_NODE),
            gpus_per_pod: row.gpus.min(GPUS_PER_NODE),
        })
    };
    let mut jobs = rows.iter().map(job).collect::<Result<Vec<_>>>()?;
    let pods: u64 = jobs.iter().map(|job| u64::from(job.pods)).sum();
    ensure!(pods <= MOST_PODS, "its jobs have {pods} pods, and the most is {MOST_PODS}; shorten it");
    jobs.sort_by_key(|job| job.arrival);
    Ok(jobs)
}

/// As many nodes as the jobs would keep busy to `load` while they arrive, and enough for the largest.
#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the number is checked first")]
fn cluster_size(jobs: &[Job], load: f64) -> Result<usize> {
    let span = jobs.last().map_or(0, |job| job.arrival);
    ensure!(
        span > 0,
        "all its jobs arrive in one second, so it has no load; give a longer trace, or raise --pace"
    );
    let work: f64 = jobs.iter().map(|job| f64::from(job.gpus()) * job.runtime as f64).sum();
    let nodes = (work / span as f64 / load / f64::from(GPUS_PER_NODE)).ceil();
    ensure!(nodes <= f64::from(MOST_NODES), "it needs more than {MOST_NODES} nodes; raise --load");
    Ok(jobs.iter().map(|job| job.pods as usize).fold(nodes as usize, usize::max))
}
