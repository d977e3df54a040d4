//! Finds the queue file in YuniKorn's two ConfigMaps, of which one overlays the other key by key.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::MultiGzDecoder;

use crate::Source;
use crate::diagnostic::Log;
use crate::field::Field;
use crate::formats::{Document, Format};
use crate::limits::{Budget, LARGEST_FILE};
use crate::syntax::{Content, Input, Lines, Node, Value};

pub(crate) const QUEUE_FILE: &str = "queues.yaml";
const POLICY_GROUP: &str = "service.policyGroup";

/// What YuniKorn runs with when it has no queue file.
const BUILT_IN: &str = "partitions: [{
    placementrules: [{ name: tag, value: namespace, create: true }],
    queues: [{ name: root, submitacl: '*' }],
}]";

/// Later ones overlay earlier ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Layer {
    Defaults,
    Configs,
}

impl Layer {
    /// Which of the two `config_map` is, if either. Kustomize may have added to its name.
    pub(crate) fn of(config_map: &Node) -> Option<Self> {
        let name =
            config_map.get("metadata").and_then(|metadata| metadata.text_at("name")).unwrap_or_default();
        let has = |part, key| config_map.get(part).and_then(|entries| entries.get(key)).is_some();
        let is_marked =
            has("data", POLICY_GROUP) || has("binaryData", QUEUE_FILE) || has("binaryData", "queues.yaml.gz");
        match () {
            () if name.contains("yunikorn-defaults") => Some(Self::Defaults),
            () if name.contains("yunikorn-configs") || is_marked => Some(Self::Configs),
            () => None,
        }
    }
}

#[derive(Clone, Copy)]
enum Encoding {
    Plain,
    Base64,
    Gzip,
}

#[derive(Default)]
pub(crate) struct QueueFile {
    pub(crate) documents: Vec<Document>,
    /// The files whose ConfigMaps have one; none if the one that applies is empty.
    pub(crate) given_in: Vec<Arc<Path>>,
}

/// The queue file that the ConfigMaps among `documents` give. The built-in one yields to a bare file.
pub(crate) fn queue_file(documents: &[Document], log: &Log, budget: &Budget) -> QueueFile {
    let mut layers = BTreeMap::new();
    for document in documents {
        let Format::YuniKornConfigMap(layer) = document.format else { continue };
        let root = document.field(log);
        if let Some(first) = layers.insert(layer, root.clone()) {
            root.error(format!(
                "this ConfigMap of YuniKorn's is already given at {}; remove one",
                first.place()
            ));
        }
    }
    let Some(top) = layers.values().last() else { return QueueFile::default() };
    let errors_before = log.error_count();
    let mut keys = BTreeMap::new();
    keys.extend(layers.values().flat_map(entries));

    let group = keys.remove(POLICY_GROUP).and_then(|(field, encoding)| text(&field, encoding, log));
    let name = group.filter(|group| !group.is_empty()).map_or(QUEUE_FILE.to_owned(), |group| group + ".yaml");
    let entry = keys.remove(name.as_str());
    for (key, (field, _)) in &keys {
        field.warn(format!("this has no effect: {}", why_ignored(key, &name)));
    }

    let found = entry.and_then(|(field, encoding)| {
        let lines = match (field.value(), encoding) {
            (Value::Text(_, lines), Encoding::Plain) => *lines,
            _ => Lines::Within(field.line()),
        };
        Some(parse(&field, &text(&field, encoding, log)?, lines, log, budget))
    });
    let has_bare_file = documents.iter().any(|document| matches!(document.format, Format::YuniKorn));
    match found.filter(|found| !found.is_empty()) {
        Some(documents) => {
            let givers = layers.values().filter(|root| entries(root).iter().any(|(key, _)| *key == name));
            QueueFile { documents, given_in: givers.map(|root| Arc::clone(&root.place().file)).collect() }
        }
        None if has_bare_file || log.error_count() > errors_before => QueueFile::default(),
        None => {
            top.warn(format!("{name} is missing or empty, so YuniKorn's built-in queues apply"));
            let documents = parse(top, BUILT_IN, Lines::Within(top.line()), log, budget);
            QueueFile { documents, given_in: Vec::new() }
        }
    }
}

/// In the order in which they apply. With no `kind`, the document is the `data` alone.
fn entries<'a>(root: &Field<'a>) -> Vec<(&'a str, (Field<'a>, Encoding))> {
    let of = |part: Option<Field<'a>>| part.and_then(|part| part.entries()).unwrap_or_default().into_iter();
    let data = if root.text_at("kind").is_some() { root.get("data") } else { Some(root.clone()) };
    let binary = of(root.get("binaryData")).map(|(key, field)| match key.rsplit_once('.') {
        Some((stem, suffix)) if suffix.eq_ignore_ascii_case("gz") => (stem, (field, Encoding::Gzip)),
        _ => (key, (field, Encoding::Base64)),
    });
    of(data).map(|(key, field)| (key, (field, Encoding::Plain))).chain(binary).collect()
}

fn text(field: &Field<'_>, encoding: Encoding, log: &Log) -> Option<String> {
    let written = field.spelling()?;
    let decode = || {
        let bytes = BASE64_STANDARD.decode(written.split_whitespace().collect::<String>());
        bytes.map_err(|error| field.error(format!("this is not base64: {error}"))).ok()
    };
    let bytes = match encoding {
        Encoding::Plain => return Some(written.to_owned()),
        Encoding::Base64 => decode()?,
        Encoding::Gzip => gunzip(&decode()?, field)?,
    };
    Source::new(&field.place().file, bytes).text(log)
}

fn gunzip(bytes: &[u8], field: &Field<'_>) -> Option<Vec<u8>> {
    let mut unpacked = Vec::new();
    match MultiGzDecoder::new(bytes).take(LARGEST_FILE as u64 + 1).read_to_end(&mut unpacked) {
        Ok(size) if size <= LARGEST_FILE => return Some(unpacked),
        Ok(_) => field.error(format!("this unpacks to more than {} MiB", LARGEST_FILE >> 20)),
        Err(error) => field.error(format!("this is not gzip data: {error}")),
    }
    None
}

fn parse(origin: &Field<'_>, text: &str, lines: Lines, log: &Log, budget: &Budget) -> Vec<Document> {
    let file = &origin.place().file;
    let input = Input { file, text, lines, log, budget };
    let roots = input.parse_yaml().into_iter().filter(|root| !input.has_odd_spaces(root, Content::Settings));
    roots.map(|root| Document { file: file.clone(), format: Format::YuniKorn, root }).collect()
}

fn why_ignored(key: &str, queue_file: &str) -> String {
    let reason = match key.split_once('.') {
        Some((_, "yaml" | "yml")) => return format!("the queue file is {queue_file}"),
        Some(("admissionController", _)) => "Bayplan has no admission controller",
        Some(("kubernetes", _)) => "set the rate of requests under [client] in a native file",
        Some(("log", _)) => "set the level with RUST_LOG",
        _ => "Bayplan has no such setting",
    };
    reason.to_owned()
}
