//! Tells the formats apart by content. Each has a module that reads its tree into the one [`Draft`].

mod kube_scheduler;
mod native;
mod volcano;
mod yunikorn;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use self::native::{DECLARED_SHARES, ORDERS};
use self::yunikorn::config_map::{self, Layer, QUEUE_FILE, QueueFile};
use crate::diagnostic::{Log, Tolerance, nearest};
use crate::draft::Draft;
use crate::field::Field;
use crate::limits::Budget;
use crate::syntax::{Content, Input, Lines, Node, Parsed, Value};
use crate::{Place, Source};

#[derive(Clone, Copy)]
enum Format {
    Native,
    KubeScheduler,
    YuniKorn,
    YuniKornConfigMap(Layer),
    Volcano,
}

impl Format {
    fn of_yaml(root: &Node) -> Option<Self> {
        let has = |key| root.get(key).is_some();
        let is_kube_scheduler = root.text_at("kind") == Some(kube_scheduler::KIND)
            || root.text_at("apiVersion").is_some_and(|version| version.starts_with(kube_scheduler::GROUP));
        match () {
            () if is_kube_scheduler => Some(Self::KubeScheduler),
            () if has("partitions") => Some(Self::YuniKorn),
            () if has(QUEUE_FILE) => Some(Self::YuniKornConfigMap(Layer::Configs)),
            () if root.text_at("kind") == Some("ConfigMap") => Layer::of(root).map(Self::YuniKornConfigMap),
            () if has("actions") || has("tiers") => Some(Self::Volcano),
            () => None,
        }
    }

    /// Only Volcano's parser lets a key be given twice.
    fn repeated_keys(root: &Node) -> Tolerance {
        if matches!(Self::of_yaml(root), Some(Self::Volcano)) { Tolerance::Warn } else { Tolerance::Refuse }
    }
}

/// One piece of configuration. A file may hold several.
pub(crate) struct Document {
    file: Arc<Path>,
    format: Format,
    root: Node,
}

impl Document {
    fn field<'a>(&'a self, log: &'a Log) -> Field<'a> {
        Field::root(&self.file, &self.root, log)
    }

    fn is_empty(&self) -> bool {
        matches!(&self.root.value, Value::Map(keys) if keys.is_empty())
    }

    pub(crate) fn read<'a>(&'a self, draft: &mut Draft<'a>, log: &'a Log) {
        let root = self.field(log);
        match self.format {
            Format::Native => native::read(&root, draft),
            Format::KubeScheduler => kube_scheduler::read(&root, draft),
            Format::YuniKorn => yunikorn::read(&root, draft),
            // Its queue file is a document of its own.
            Format::YuniKornConfigMap(_) => {}
            Format::Volcano => volcano::read(&root, draft),
        }
    }
}

/// The configuration in all the files.
pub(crate) struct Contents {
    pub(crate) documents: Vec<Document>,
    pub(crate) files_with_settings: BTreeSet<Arc<Path>>,
    pub(crate) entries: Vec<Entry>,
}

/// An entry of a ConfigMap that has settings, or nothing at all.
pub(crate) struct Entry {
    pub(crate) file: Arc<Path>,
    /// `FILE/CONFIGMAP/KEY`.
    pub(crate) path: PathBuf,
    pub(crate) has_settings: bool,
}

pub(crate) fn contents(sources: &[Source], log: &Log) -> Contents {
    let budget = &Budget::default();
    let mut entries = Vec::new();
    let mut documents: Vec<_> =
        sources.iter().flat_map(|source| documents_in(source, log, budget, &mut entries)).collect();
    let QueueFile { documents: queues, given_in } = config_map::queue_file(&documents, log, budget);
    let with_settings = documents
        .iter()
        .filter(|document| !document.is_empty() && !matches!(document.format, Format::YuniKornConfigMap(_)));
    let files_with_settings =
        with_settings.map(|document| Arc::clone(&document.file)).chain(given_in).collect();
    documents.extend(queues);
    Contents { documents, files_with_settings, entries }
}

/// The configuration in a file. Other Kubernetes objects beside it, as in a whole manifest, are passed over.
fn documents_in(source: &Source, log: &Log, budget: &Budget, entries: &mut Vec<Entry>) -> Vec<Document> {
    let Some(text) = source.text(log) else { return Vec::new() };
    let errors_before = log.error_count();
    let mut search = Search {
        file: &source.file,
        log,
        budget,
        found: Vec::new(),
        entries,
        passed_over: None,
        in_config_map: false,
    };
    search.text(&text, Lines::From(1));
    if let Some((line, kind)) = search.passed_over
        && search.found.is_empty()
        && log.error_count() == errors_before
    {
        let hint = nearest(&kind, [kube_scheduler::KIND]).filter(|_| kind != "ConfigMap");
        let hint = hint.map(|kind| format!("; did you mean {kind}?")).unwrap_or_default();
        let message = format!("this {} holds no scheduler configuration{hint}", kind.escape_debug());
        log.error(Place::new(&source.file, Some(line)), message);
    } else if search.found.iter().all(Document::is_empty) {
        log.warn(Place::new(&source.file, None), "the file is empty, so it changes nothing");
    }
    search.found
}

struct Search<'a> {
    file: &'a Arc<Path>,
    log: &'a Log,
    budget: &'a Budget,
    found: Vec<Document>,
    entries: &'a mut Vec<Entry>,
    /// The line and kind of the object to blame if nothing is found: a ConfigMap, else the first.
    passed_over: Option<(usize, String)>,
    /// One ConfigMap is not searched for another, which bounds the work.
    in_config_map: bool,
}

impl Search<'_> {
    fn text(&mut self, text: &str, lines: Lines) {
        let input = Input { file: self.file, text, lines, log: self.log, budget: self.budget };
        match input.parse(Format::repeated_keys) {
            Parsed::Toml(root) => root.into_iter().for_each(|root| self.keep(Format::Native, root, input)),
            Parsed::Yaml(roots) => roots.into_iter().for_each(|root| self.object(root, input)),
        }
    }

    fn object(&mut self, root: Node, input: Input<'_>) {
        if let Some(format) = Format::of_yaml(&root) {
            return self.keep(format, root, input);
        }
        if input.has_odd_spaces(&root, Content::Free) {
            return;
        }
        let Some(kind) = root.text_at("kind") else {
            let message = format!(
                "this is not native TOML, nor has it YuniKorn's `partitions`, Volcano's `actions` or `tiers`, \
                 or `kind: {}`",
                kube_scheduler::KIND,
            );
            return self.log.error(Place::new(self.file, Some(root.line)), message);
        };
        if self.passed_over.is_none() || kind == "ConfigMap" {
            self.passed_over = Some((root.line, kind.to_owned()));
        }
        let kind = kind.to_owned();
        let object = root.get("metadata").and_then(|metadata| metadata.text_at("name"));
        let object = object.unwrap_or_default().to_owned();
        match (kind.as_str(), root.take(if kind == "List" { "items" } else { "data" })) {
            ("ConfigMap", Some(Value::Map(entries))) if !self.in_config_map => {
                self.in_config_map = true;
                for (name, entry) in entries {
                    self.entry(&object, &name, &entry.value);
                }
                self.in_config_map = false;
            }
            ("List", Some(Value::List(items))) => items.into_iter().for_each(|item| self.object(item, input)),
            _ => {}
        }
    }

    fn entry(&mut self, config_map: &str, name: &str, value: &Value) {
        let found_before = self.found.len();
        match value {
            Value::Text(text, lines) if is_configuration(name, text) => self.text(text, *lines),
            Value::Text(text, _)
                if text.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with('#')) => {}
            Value::Null => {}
            _ => return,
        }
        self.entries.push(Entry {
            file: Arc::clone(self.file),
            path: format!("{}/{config_map}/{name}", self.file.display()).into(),
            has_settings: !self.found[found_before..].iter().all(Document::is_empty),
        });
    }

    fn keep(&mut self, format: Format, root: Node, input: Input<'_>) {
        let content =
            if matches!(format, Format::YuniKornConfigMap(_)) { Content::Free } else { Content::Settings };
        if !input.has_odd_spaces(&root, content) {
            self.found.push(Document { file: Arc::clone(self.file), format, root });
        }
    }
}

/// Whether an entry of a ConfigMap is meant for a scheduler. The others may hold anything at all.
fn is_configuration(name: &str, text: &str) -> bool {
    let starts_a_line = |key| text.lines().any(|line| line.starts_with(key));
    Path::new(name).extension().is_some_and(|extension| extension == "toml")
        || [QUEUE_FILE, volcano::FILE].contains(&name)
        || [kube_scheduler::KIND, kube_scheduler::GROUP].iter().any(|mark| text.contains(mark))
        || ["partitions:", "actions:", "tiers:"].into_iter().any(starts_a_line)
}
