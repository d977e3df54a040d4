//! The topics by which a pod that comes, changes or goes finds the waiting pods that have a term which selects it.

use bayplan_framework::model::{Name, Pod, PodAffinityTerm};
use bayplan_framework::plugin::Topics;

use super::PodCounts;
use super::query::namespaces_of;

/// The pods that have a label in a namespace. `None` stands for any.
#[derive(Hash)]
struct Labelled<'a> {
    namespace: Option<&'a Name>,
    label: Option<(&'a Name, &'a Name)>,
}

impl PodCounts {
    /// Subscribes to the pods that `term` may select. Of its labels it takes the rarest, which comes up least often.
    pub(crate) fn subscribe_to_selected(&self, term: &PodAffinityTerm, topics: &mut Topics) {
        let rarest = self.pods.rarest(term.selector.requirements());
        for namespace in namespaces_of(term) {
            match rarest {
                Some((key, values)) => {
                    for value in values {
                        topics.add(Labelled { namespace, label: Some((key, value)) });
                    }
                }
                None => topics.add(Labelled { namespace, label: None }),
            }
        }
    }
}

/// Publishes a topic of every term that selects `pod`.
pub(crate) fn publish_labels(pod: &Pod, topics: &mut Topics) {
    for namespace in [Some(&pod.namespace), None] {
        pod.labels.iter().map(Some).chain([None]).for_each(|label| topics.add(Labelled { namespace, label }));
    }
}
