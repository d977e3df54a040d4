//! User and group limits, and YuniKorn's rules for them.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;

use bayplan_objects::{Principal, QueuePath, UserLimit};
use bayplan_resources::Limit;

use super::queues::{Queue, exceeded_cap};
use super::values::{self, NameRule};
use crate::field::{Field, Table};
use crate::partitions::excess;

const ANYONE: &str = "*";

pub(super) struct Entry<'a> {
    pub(super) limit: UserLimit,
    pub(super) field: Field<'a>,
}

impl Entry<'_> {
    /// Each user and group that it names, with the `*` of its kind.
    fn principals(&self) -> impl Iterator<Item = (Principal, Principal)> {
        let users = self.limit.users.iter().map(|user| [user.clone(), ANYONE.into()].map(Principal::User));
        let groups =
            self.limit.groups.iter().map(|group| [group.clone(), ANYONE.into()].map(Principal::Group));
        users.chain(groups).map(Into::into)
    }
}

pub(super) fn read(fields: Vec<Field<'_>>) -> Vec<Entry<'_>> {
    let entries = fields
        .into_iter()
        .map(|field| Some(Entry { limit: field.table(|table| limit(table, &field))?, field }));
    let entries: Vec<_> = entries.flatten().collect();
    check_order(&entries);
    entries
}

fn limit(table: &mut Table<'_>, whole: &Field<'_>) -> UserLimit {
    let mut limit = UserLimit::default();
    limit.description = values::text(table, "limit").map(|(text, _)| text.to_owned()).unwrap_or_default();
    let (users, groups) = (table.items("users"), table.items("groups"));
    if users.is_empty() && groups.is_empty() {
        whole.error("this applies to nobody; give users or groups");
    }
    limit.users = users.iter().filter_map(|field| name(field, NameRule::USER)).collect();
    limit.groups = groups.iter().filter_map(|field| name(field, NameRule::GROUP)).collect();

    limit.max_applications = values::max_applications(table);
    if let Some(field) = table.take("maxresources") {
        limit.max = values::resources(&field).unwrap_or_else(|| {
            field.error("at least one of these must be above zero");
            Limit::empty()
        });
    }
    if limit.max.is_none() && limit.max_applications.is_none() {
        whole.error("this limits nothing; give maxresources or maxapplications");
    }
    limit
}

fn name<'a, T: From<&'a str>>(field: &Field<'a>, rule: NameRule) -> Option<T> {
    match field.spelling()? {
        name if name == ANYONE || rule.allows(name) => Some(name.into()),
        _ => field.expected(format!(r#""*", or {}"#, rule.wanted())),
    }
}

fn check_order(entries: &[Entry<'_>]) {
    let mut seen = BTreeSet::new();
    for entry in entries {
        for (principal, anyone) in entry.principals() {
            let is_group = |named: &Principal| matches!(named, Principal::Group(_));
            if seen.contains(&principal) {
                entry.field.error(format!("{principal} already has a limit in this queue; merge the two"));
            } else if seen.contains(&anyone) {
                entry
                    .field
                    .error(format!("{principal} comes after {anyone}, which must be last; move it up"));
            } else if principal == anyone && is_group(&anyone) && !seen.iter().any(is_group) {
                entry.field.error("group * is for those in no listed group, so list a group before it");
            }
            seen.insert(principal);
        }
    }
}

/// The limits of the queues above.
pub(super) type Inherited<'q> = BTreeMap<Principal, Bound<'q>>;

#[derive(Clone)]
pub(super) struct Bound<'q> {
    /// The nearest queue that sets it.
    queue: &'q QueuePath,
    max: Limit,
    max_applications: Option<NonZeroU32>,
}

/// No limit may exceed its queue, or a limit further up.
pub(super) fn check<'q>(queue: &'q Queue<'_>, above: &Inherited<'q>) {
    let mut set_here = Inherited::new();
    for entry @ Entry { limit, field } in &queue.limits {
        let at = |key| field.follow(key).0;
        if let Some(excess) = excess(&limit.max, &queue.settings.max) {
            at("maxresources").error(format!("this is more than the max of {} ({excess})", queue.path));
        }
        if let Some(cap) = exceeded_cap(limit.max_applications, queue.settings.max_applications)
            && limit.max_applications.is_some()
        {
            at("maxapplications").error(format!("this is more than the {cap} that {} allows", queue.path));
        }
        for (principal, anyone) in entry.principals() {
            if let Some((whom, outer)) =
                above.get_key_value(&principal).or_else(|| above.get_key_value(&anyone))
            {
                let path = outer.queue;
                if let Some(excess) = excess(&limit.max, &outer.max) {
                    at("maxresources")
                        .error(format!("this is more than {whom} may have in {path} ({excess})"));
                }
                if let Some(cap) = exceeded_cap(limit.max_applications, outer.max_applications) {
                    at("maxapplications").error(format!(
                        "{whom} may have {cap} applications in {path}, so set maxapplications to at most that"
                    ));
                }
            }
            let max = above
                .get(&principal)
                .map_or_else(|| limit.max.clone(), |outer| limit.max.tightest(&outer.max));
            set_here.insert(
                principal,
                Bound { queue: &queue.path, max, max_applications: limit.max_applications },
            );
        }
    }
    if !queue.children.is_empty() {
        let inherited = above.clone().into_iter().chain(set_here).collect();
        queue.children.iter().for_each(|child| check(child, &inherited));
    }
}
