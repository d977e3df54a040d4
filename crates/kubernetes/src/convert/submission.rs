//! What a pod's labels and annotations say of its queue, application and owner.

use std::sync::Arc;

use bayplan_framework::model::Name;
use bayplan_objects::{User, UserName};
use bayplan_scheduler::{Charge, PartitionSettings, Submission};
use serde::Deserialize;

use super::Conversion;
use super::vocabulary::{
    APPLICATION, CHARGED_PARTITION, CHARGED_QUEUE, PARTITION, QUEUE_SOURCES, USER, YUNIKORN_ID_SOURCES,
};
use crate::wire::{Meta, Text, null_as_default};

/// An id that ends in this stands for one application for each pod.
const UNIQUE_SUFFIX: &str = "-uniqueautogen";
const LONGEST_LABEL_VALUE: usize = 63;

impl Conversion<'_> {
    pub(super) fn attribute(&self, submission: &mut Submission, meta: &Meta) {
        submission.queue = QUEUE_SOURCES.iter().find_map(|key| key.of(meta)).map(|queue| self.name(queue));
        submission.partition = PARTITION.of(meta).map(|partition| self.name(partition));
        submission.application = self.application(meta);
        submission.workload = meta.workload().map(|(_, name)| self.name(name));
        submission.owner_pod =
            meta.owner_pod().filter(|owner| !owner.uid.is_empty()).map(|owner| owner.uid.as_str().into());
        submission.user = USER.of(meta).and_then(user).map(Arc::new);
        submission.charge = self.charge(meta);
    }

    pub(super) fn application(&self, meta: &Meta) -> Option<Name> {
        if let Some(id) = APPLICATION.of(meta) {
            return Some(self.name(id));
        }
        let id = YUNIKORN_ID_SOURCES.iter().find_map(|key| key.of(meta))?;
        match id.strip_suffix(UNIQUE_SUFFIX) {
            Some(stem) => Some(format!("{stem}-{}", meta.uid).into()),
            None => (!is_generated(id, &meta.namespace)).then(|| self.name(id)),
        }
    }

    fn charge(&self, meta: &Meta) -> Option<Charge> {
        let queue = CHARGED_QUEUE.of(meta)?.parse().ok()?;
        let partition = CHARGED_PARTITION.of(meta).unwrap_or(PartitionSettings::DEFAULT_NAME);
        Some(Charge::new(self.name(partition), queue))
    }
}

/// YuniKorn's webhook gives this id to all the pods of a namespace that have none. Taken at its word, it
/// would send them all to the queue of the first.
fn is_generated(id: &str, namespace: &str) -> bool {
    id.starts_with("yunikorn-") && id == generated_id(namespace)
}

pub(super) fn generated_id(namespace: &str) -> String {
    let mut id = format!("yunikorn-{namespace}-autogen");
    id.truncate(id.floor_char_boundary(LONGEST_LABEL_VALUE));
    id
}

fn user(json: &str) -> Option<User> {
    #[derive(Deserialize)]
    struct Info {
        user: Text,
        #[serde(default, deserialize_with = "null_as_default")]
        groups: Vec<Text>,
    }
    let Info { user, groups } = serde_json::from_str(json).ok()?;
    let groups = groups.iter().filter(|group| !group.is_empty()).map(|group| group.as_str().into());
    (!user.is_empty()).then(|| User::new(UserName::from(user.as_str()), groups.collect()))
}
