//! The control plane's CPU for each of a scheduler's requests, in JSON and in protobuf. The client decodes no object.

use std::array;
use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Context, Result, ensure};
use prost::encoding::{bytes, int64};
use serde_json::{Value, json};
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
const EVENT_TIME: i64 = 1_767_225_600;

#[derive(Clone, Copy)]
enum Encoding {
    Json,
    Protobuf,
}

/// A path and a body.
type Post = (String, Vec<u8>);

/// A field of a request: its name in JSON, its number in protobuf, and its value.
struct Field<'a>(&'static str, u32, Content<'a>);

enum Content<'a> {
    Text(&'a str),
    Time(i64),
    Message(&'a [Field<'a>]),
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

    let read = |step: &dyn Fn(Encoding) -> Result<()>| {
        in_turns(&plane, READ_TURNS, count, |encoding, _| step(encoding))
    };
    // Connections are kept from turn to turn, since a handshake costs more than a request.
    let clients = connections(api);
    let write = |request: fn(Encoding, &str) -> Result<Post>| {
        in_turns(&plane, WRITE_TURNS, batch, |encoding, turn| {
            in_parallel(&clients, batch, |api, number| {
                let (path, body) = request(encoding, &format!("p{}", turn * batch + number))?;
                drain(api.in_encoding(encoding.media_type(), &path, Some(&body))?)
            })
        })
    };
    let list = read(&|encoding| drain(api.in_encoding(encoding.media_type(), PODS, None)?))?;
    let bind = write(Encoding::binding)?;
    // The server replays the changes from its cache, so their cost is apart from that of making them.
    let watch = read(&|encoding| encoding.watch(api, &version, 2 * count))?;
    Ok([list, watch, bind, write(Encoding::event)?])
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

    fn binding(self, pod: &str) -> Result<Post> {
        use Content::{Message, Text};
        let metadata = [Field("name", 1, Text(pod)), Field("namespace", 3, Text("default"))];
        let target = [Field("kind", 1, Text("Node")), Field("name", 3, Text("n0"))];
        let fields = [Field("metadata", 1, Message(&metadata)), Field("target", 2, Message(&target))];
        Ok((format!("{PODS}/{pod}/binding"), self.body("v1", "Binding", &fields)?))
    }

    fn event(self, pod: &str) -> Result<Post> {
        use Content::{Message, Text, Time};
        let (name, note) = (format!("{pod}.scheduled"), format!("Successfully assigned default/{pod} to n0"));
        let metadata = [Field("name", 1, Text(&name))];
        let regarding = [
            Field("kind", 1, Text("Pod")),
            Field("namespace", 2, Text("default")),
            Field("name", 3, Text(pod)),
            Field("apiVersion", 5, Text("v1")),
        ];
        let fields = [
            Field("metadata", 1, Message(&metadata)),
            Field("eventTime", 2, Time(EVENT_TIME)),
            Field("reportingController", 4, Text("bayplan")),
            Field("reportingInstance", 5, Text("bayplan-host")),
            Field("action", 6, Text("Binding")),
            Field("reason", 7, Text("Scheduled")),
            Field("regarding", 8, Message(&regarding)),
            Field("note", 10, Text(&note)),
            Field("type", 11, Text("Normal")),
        ];
        let path = "/apis/events.k8s.io/v1/namespaces/default/events".to_owned();
        Ok((path, self.body("events.k8s.io/v1", "Event", &fields)?))
    }

    fn body(self, version: &str, kind: &str, fields: &[Field<'_>]) -> Result<Vec<u8>> {
        use Content::{Message, Text};
        let type_meta = [Field("apiVersion", 1, Text(version)), Field("kind", 2, Text(kind))];
        Ok(match self {
            Self::Json => to_json(type_meta.iter().chain(fields))?.to_string().into_bytes(),
            Self::Protobuf => {
                let envelope = [Field("typeMeta", 1, Message(&type_meta)), Field("raw", 2, Message(fields))];
                [b"k8s\0".to_vec(), to_protobuf(&envelope)].concat()
            }
        })
    }
}

fn to_json<'a>(fields: impl IntoIterator<Item = &'a Field<'a>>) -> Result<Value> {
    let mut object = json!({});
    for Field(name, _, content) in fields {
        object[name] = match *content {
            Content::Text(text) => text.into(),
            Content::Time(seconds) => format!("{:.6}", jiff::Timestamp::from_second(seconds)?).into(),
            Content::Message(fields) => to_json(fields)?,
        };
    }
    Ok(object)
}

fn to_protobuf(fields: &[Field<'_>]) -> Vec<u8> {
    let mut message = Vec::new();
    for Field(_, number, content) in fields {
        let value = match content {
            Content::Text(text) => text.as_bytes().to_vec(),
            Content::Time(seconds) => {
                let mut time = Vec::new();
                int64::encode(1, seconds, &mut time);
                time
            }
            Content::Message(fields) => to_protobuf(fields),
        };
        bytes::encode(*number, &value, &mut message);
    }
    message
}

fn drain(mut answer: impl Read) -> Result<()> {
    Ok(io::copy(&mut answer, &mut io::sink()).map(drop)?)
}
