//! The control plane's CPU for each of Bayplan's requests, by the encoding of the answer. What is written is Bayplan's own
//! JSON in both cases. The client decodes no answer that is measured.

use std::array;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use bayplan_framework::model::{Labels, Pod};
use bayplan_framework::plugin::Needs;
use bayplan_kubernetes::writes::{self, PodEvent, Request};
use bayplan_kubernetes::{Converter, wire};
use bayplan_scheduler::Event;
use xtask::{Client, ControlPlane, Programs};

use super::cluster::{self, PODS, connections, in_parallel, post_each};
use crate::objects::{large, pod};
use crate::table::{figure, heading, row};
use crate::{Options, median};

/// The pods that one turn of writes is for.
const BATCH: usize = 64;
const WRITE_TURNS: usize = 64;
const READ_TURNS: usize = 12;
const STEPS: [&str; 4] =
    ["List it", "Watch its creation and its binding", "Bind it", "Write its `Scheduled` event"];
const NODE: &str = "n0";

#[derive(Clone, Copy)]
enum Encoding {
    Json,
    Protobuf,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let columns = ["For each pod of 8 KB", "JSON, µs", "Protobuf, µs", "Saved, % of all in JSON"];
    heading("The control plane's CPU", &columns);
    let batch = options.count(BATCH);
    let runs: Vec<_> = (0..options.runs.get()).map(|_| measure(batch)).collect::<Result<_>>()?;
    let steps: [_; STEPS.len()] =
        array::from_fn(|step| [0, 1].map(|encoding| median(runs.iter().map(|run| run[step][encoding]))));
    let all @ [all_json, _] = [0, 1].map(|encoding| steps.iter().map(|step| step[encoding]).sum::<f64>());
    for (name, [json, protobuf]) in STEPS.into_iter().zip(steps).chain([("All", all)]) {
        row(name, [figure(json), figure(protobuf), format!("{:.1}", 100.0 * (json - protobuf) / all_json)]);
    }
    Ok(())
}

/// Microseconds for each pod in each of the [`STEPS`], in JSON and in protobuf, on a fresh cluster.
fn measure(batch: usize) -> Result<[[f64; 2]; STEPS.len()]> {
    let plane = ControlPlane::start(&Programs::find_or_install()?)?;
    let (api, count) = (plane.client(), WRITE_TURNS * batch);
    let version = cluster::version(api, PODS)?;
    post_each(api, count, |i| (PODS.to_owned(), large(pod(i))))?;
    let bytes = api.get(&format!("{PODS}/p0"))?.to_string().len();
    ensure!((7500..8500).contains(&bytes), "a pod has {bytes} bytes, and not about 8 KB");
    let pods = read_pods(api, count)?;

    let read = |step: &dyn Fn(Encoding) -> Result<()>| {
        in_turns(&plane, READ_TURNS, count, |encoding, _| step(encoding))
    };
    // Connections are kept from turn to turn, since a handshake costs more than a request.
    let clients = connections(api);
    let write = |request: fn(&Pod) -> Request| {
        in_turns(&plane, WRITE_TURNS, batch, |encoding, turn| {
            in_parallel(&clients, batch, |api, number| {
                let Request { path, body, .. } = request(&pods[turn * batch + number]);
                let body = (Encoding::Json.media_type(), body.as_bytes());
                drain(api.in_encoding(encoding.media_type(), &path, Some(body))?)
            })
        })
    };
    let list = read(&|encoding| drain(api.in_encoding(encoding.media_type(), PODS, None)?))?;
    let bind = write(|pod| writes::binding(pod, NODE, &Labels::default()))?;
    // The server replays the changes from its cache, so their cost is apart from that of making them.
    let watch = read(&|encoding| encoding.watch(api, &version, 2 * count))?;
    let event =
        write(|pod| writes::event(pod, &PodEvent::Scheduled(NODE.into()), SystemTime::now(), "host"))?;
    Ok([list, watch, bind, event])
}

/// The pods as Bayplan knows them. Its writes name their UIDs, which the server chooses.
fn read_pods(api: &Client, count: usize) -> Result<Vec<Arc<Pod>>> {
    let converter = Converter::new(&Needs::default());
    let read = |number| {
        let pod: wire::Pod = wire::tree::from_value(&api.get(&format!("{PODS}/p{number}"))?)?;
        let Event::Pod(submission) = converter.convert(&pod, None).event else {
            bail!("p{number} has ended")
        };
        Ok(submission.pod)
    };
    (0..count).map(read).collect()
}

/// Microseconds for each pod in each encoding, where a turn deals with so many `pods`. The machine's speed drifts by more than
/// the encodings differ, so the turns are short and go JSON, protobuf, protobuf, JSON.
fn in_turns(
    plane: &ControlPlane,
    turns: usize,
    pods: usize,
    step: impl Fn(Encoding, usize) -> Result<()>,
) -> Result<[f64; 2]> {
    use Encoding::{Json, Protobuf};
    let mut seconds = [0.0; 2];
    for (turn, encoding) in (0..turns).zip([Json, Protobuf, Protobuf, Json].into_iter().cycle()) {
        let before = cluster::cpu_seconds(plane)?;
        step(encoding, turn)?;
        seconds[encoding as usize] += cluster::cpu_seconds(plane)? - before;
    }
    Ok(seconds.map(|seconds| seconds * 1e6 / (turns / 2 * pods) as f64))
}

impl Encoding {
    fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Protobuf => "application/vnd.kubernetes.protobuf",
        }
    }

    fn watch(self, api: &Client, version: &str, events: usize) -> Result<()> {
        let path = format!("{PODS}?watch=1&resourceVersion={version}");
        let mut stream = BufReader::with_capacity(1 << 16, api.in_encoding(self.media_type(), &path, None)?);
        for seen in 0..events {
            let length = match self {
                Self::Json => stream.skip_until(b'\n')? as u64,
                Self::Protobuf => {
                    let mut length = [0; 4];
                    stream.read_exact(&mut length).context("the watch broke off")?;
                    io::copy(&mut stream.by_ref().take(u32::from_be_bytes(length).into()), &mut io::sink())?
                }
            };
            // An error is much shorter than a pod.
            ensure!(length > 1000, "the watch broke off after {seen} of {events} events");
        }
        Ok(())
    }
}

fn drain(mut answer: impl Read) -> Result<()> {
    Ok(io::copy(&mut answer, &mut io::sink()).map(drop)?)
}
