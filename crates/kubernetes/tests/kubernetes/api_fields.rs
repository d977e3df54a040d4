//! Each field of the newest Kubernetes that `k8s-openapi` knows is either read or listed in `unread_fields.txt`.
//!
//! A program can link only one version of that crate, and this one links the earliest. So the newest is taken from
//! the crate's sources. Whether a field is read is found by giving it to the wire type.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use bayplan_kubernetes::wire::{self, Resource};
use serde_ignored::Path;
use serde_json::{Value, json};

/// A field of one of the API's types.
#[derive(Clone)]
struct Field {
    /// As it is in JSON.
    name: String,
    /// As it is in Rust, such as `Option<std::vec::Vec<crate::api::core::v1::Taint>>`.
    r#type: String,
}

impl Field {
    /// The path of the API type within its lists and maps, such as `api::core::v1::Taint`.
    fn inner_type(&self) -> Option<&str> {
        Some(self.r#type.rsplit_once("crate::")?.1.trim_end_matches('>'))
    }

    /// An object that has only this field, with `value` as its value or as its one item.
    fn around(&self, value: Value) -> Value {
        let containers = self.r#type.rsplit('<').skip(1);
        let value = containers.fold(value, |value, container| match container.rsplit("::").next() {
            Some("Vec") => json!([value]),
            Some("BTreeMap") => json!({"key": value}),
            _ => value,
        });
        json!({&self.name: value})
    }
}

/// The sources of the newest version, and what has been found in them.
struct Survey {
    sources: PathBuf,
    types: HashMap<String, Vec<Field>>,
    /// Each as `Type.field`.
    unread: BTreeSet<String>,
}

impl Survey {
    fn new() -> Self {
        let output = Command::new(env!("CARGO"))
            .args(["metadata", "--format-version=1", "--offline", "--locked", "--filter-platform=host-tuple"])
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
        let mut packages = metadata["packages"].as_array().unwrap().iter();
        let package = packages.find(|package| package["name"] == "k8s-openapi").unwrap();
        let root = PathBuf::from(package["manifest_path"].as_str().unwrap()).with_file_name("src");
        let minor_of =
            |entry: fs::DirEntry| entry.file_name().to_str()?.strip_prefix("v1_")?.parse::<u32>().ok();
        let newest = fs::read_dir(&root).unwrap().flatten().filter_map(minor_of).max().unwrap();
        Self { sources: root.join(format!("v1_{newest}")), types: HashMap::new(), unread: BTreeSet::new() }
    }

    fn kind<T: Resource>(&mut self) {
        let group = T::GROUP.split('.').next().filter(|group| !group.is_empty()).unwrap_or("core");
        let path = format!("api::{group}::{}::{}", T::VERSION, T::KIND);
        assert!(!self.fields(&path).is_empty(), "{path} has no fields");
        self.visit::<T>(&path, &mut Vec::new());
    }

    /// Goes through a type that is reached from a `T` by way of `parents`. What is within an unread field is left out.
    fn visit<T: Resource>(&mut self, path: &str, parents: &mut Vec<Field>) {
        for field in self.fields(path) {
            if !is_read::<T>(parents, &field) {
                self.unread.insert(format!("{}.{}", path.rsplit("::").next().unwrap(), field.name));
            } else if let Some(inner) = field.inner_type() {
                parents.push(field.clone());
                self.visit::<T>(inner, parents);
                parents.pop();
            }
        }
    }

    fn fields(&mut self, path: &str) -> Vec<Field> {
        let read = || {
            let (module, name) = path.rsplit_once("::").unwrap();
            let folder = self.sources.join(module.replace("::", "/"));
            let index = fs::read_to_string(folder.join("mod.rs")).unwrap();
            let export = format!("::{name};");
            let file =
                index.lines().find_map(|line| line.strip_prefix("pub use self::")?.strip_suffix(&export));
            let file = file.unwrap_or_else(|| panic!("k8s-openapi has no {path}"));
            fields_in(&fs::read_to_string(folder.join(format!("{file}.rs"))).unwrap())
        };
        self.types.entry(path.to_owned()).or_insert_with(read).clone()
    }
}

/// The fields of the one type that a generated file declares. A quantity, a time and the like have none.
fn fields_in(source: &str) -> Vec<Field> {
    let field = |line: &str| {
        let (ident, r#type) = line.strip_prefix("    pub ")?.strip_suffix(',')?.split_once(": ")?;
        let arm = format!("\" => Field::Key_{ident},");
        let name = source.lines().find_map(|line| line.trim().strip_prefix('"')?.strip_suffix(&arm));
        Some(Field {
            name: name.unwrap_or_else(|| panic!("no name for {line}")).to_owned(),
            r#type: r#type.to_owned(),
        })
    };
    source.lines().filter_map(field).collect()
}

/// A field within one of which only the presence is read counts as read.
fn is_read<T: Resource>(parents: &[Field], field: &Field) -> bool {
    let object = parents.iter().rev().fold(json!({&field.name: null}), |value, parent| parent.around(value));
    let mut is_skipped = false;
    let note = |path: Path<'_>| is_skipped |= matches!(path, Path::Map { key, .. } if key == field.name);
    serde_ignored::deserialize::<_, _, T>(&object, note).unwrap_or_else(|error| panic!("{object}: {error}"));
    !is_skipped
}

fn listed() -> BTreeSet<String> {
    let lines =
        include_str!("unread_fields.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let entries = lines.flat_map(|line| {
        let (r#type, fields) = line.split_once(':').unwrap();
        fields.split_whitespace().map(move |field| format!("{type}.{field}"))
    });
    entries.collect()
}

#[test]
fn each_field_is_read_or_has_no_bearing_on_scheduling() {
    let mut survey = Survey::new();
    macro_rules! survey {
        ($($kind:ident)*) => { $(survey.kind::<wire::$kind>();)* };
    }
    survey!(Pod Node NativePodGroup CompositePodGroup);
    survey!(PersistentVolume PersistentVolumeClaim StorageClass VolumeAttachment);
    survey!(CsiNode CsiDriver CsiStorageCapacity);
    survey!(ResourceClaim ResourceSlice DeviceClass DeviceTaintRule);

    let listed = listed();
    let unlisted: Vec<_> = survey.unread.difference(&listed).collect();
    let needless: Vec<_> = listed.difference(&survey.unread).collect();
    assert!(
        unlisted.is_empty() && needless.is_empty(),
        "read these in src/wire or, if they have no bearing on scheduling, add them to unread_fields.txt: {unlisted:?}\n\
         remove these from unread_fields.txt, since they are read or gone: {needless:?}"
    );
}
