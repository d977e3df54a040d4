//! The limits of queues as a list, so that two configurations can be compared.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use bayplan_objects::QueueSettings;
use bayplan_resources::Limit;
use bayplan_scheduler::PartitionSettings;

/// Each limit in words, by whom and what it limits.
#[derive(Default)]
struct Quotas(BTreeMap<(String, String), String>);

impl Quotas {
    fn of(partitions: &[PartitionSettings]) -> Self {
        let mut quotas = Self::default();
        for partition in partitions {
            for (path, queue) in &partition.queues {
                let subject = match partition.name.as_str() {
                    PartitionSettings::DEFAULT_NAME => path.to_string(),
                    name => format!("{path} in {name}"),
                };
                quotas.add_queue(&subject, queue);
            }
        }
        quotas
    }

    fn add_queue(&mut self, subject: &str, queue: &QueueSettings) {
        self.add_maximums(subject, &queue.max, queue.max_applications);
        for (name, flavor) in &queue.flavors {
            self.add_maximums(&format!("{subject}, in the flavor {name}"), &flavor.max, None);
        }
        for limit in &queue.limits {
            let users = limit.users.iter().map(|user| format!("user {user}"));
            for principal in users.chain(limit.groups.iter().map(|group| format!("group {group}"))) {
                self.add_maximums(
                    &format!("{subject}, for the {principal}"),
                    &limit.max,
                    limit.max_applications,
                );
            }
        }
        for (key, is_set) in [("namespaces", queue.namespaces.is_some()), ("submit", queue.submit.is_some())]
        {
            if is_set {
                self.add(subject, key, format!("the list under {key}"));
            }
        }
        if let Some(template) = &queue.template {
            self.add_queue(&format!("queues made below {subject}"), template);
        }
    }

    fn add_maximums(&mut self, subject: &str, max: &Limit, applications: Option<NonZeroU32>) {
        for (resource, units) in max.iter() {
            self.add(
                subject,
                &format!("max.{resource}"),
                format!("max of {} {resource}", resource.display(units)),
            );
        }
        if let Some(count) = applications {
            self.add(subject, "max-applications", format!("max-applications of {count}"));
        }
    }

    fn add(&mut self, subject: &str, key: &str, words: String) {
        self.0.insert((subject.to_owned(), key.to_owned()), words);
    }
}

pub(crate) fn removed(before: &[PartitionSettings], after: &[PartitionSettings]) -> Vec<String> {
    let (Quotas(before), Quotas(after)) = (Quotas::of(before), Quotas::of(after));
    let gone = before.into_iter().filter(|(key, _)| !after.contains_key(key));
    gone.map(|((subject, _), words)| format!("{subject}: {words}")).collect()
}
