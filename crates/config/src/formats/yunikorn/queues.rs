//! A partition's tree of queues, and YuniKorn's rules for their resources.

use std::num::NonZeroU32;

use bayplan_objects::{Acl, QueuePath, QueueSettings};
use bayplan_resources::{Amount, Limit};

use super::limits::{self, Entry};
use super::properties::{self, PREEMPTION_DELAY};
use super::values;
use crate::field::{Field, Table};
use crate::partitions::{PartitionDraft, QueueDraft, excess};

pub(super) struct Queue<'a> {
    pub(super) path: QueuePath,
    /// Everything but the user limits.
    pub(super) settings: QueueSettings,
    pub(super) limits: Vec<Entry<'a>>,
    pub(super) children: Vec<Self>,
    /// With its zeros, which bind the children's guarantees too.
    guaranteed: Limit,
    field: Field<'a>,
}

impl<'a> Queue<'a> {
    /// The tree in a partition's `list` of queues. A root is put above them, unless they are just that.
    pub(super) fn root(list: Option<&Field<'a>>, partition: &Field<'a>, preempts_for_quota: bool) -> Self {
        let top = list.map(Field::items).unwrap_or_default();
        let mut root = Self::new(QueuePath::root(), list.unwrap_or(partition));
        match top.as_slice() {
            [only] if only.text_at("name").is_some_and(|name| name.eq_ignore_ascii_case("root")) => {
                root.field = only.clone();
                only.table(|table| {
                    if let Some((_, name)) = values::text(table, "name").filter(|(name, _)| *name != "root") {
                        name.expected::<()>("root, in lower case");
                    }
                    root.read(table, preempts_for_quota);
                });
            }
            _ => root.read_children(&top, preempts_for_quota),
        }
        if !root.settings.max.is_none() || !root.guaranteed.is_none() {
            root.at("resources").error("root has all that the nodes offer; remove its max and guaranteed");
        }
        root.settings.is_parent = false;
        root
    }

    fn new(path: QueuePath, field: &Field<'a>) -> Self {
        let (settings, guaranteed, field) = (QueueSettings::default(), Limit::NONE, field.clone());
        Self { path, settings, limits: Vec::new(), children: Vec::new(), guaranteed, field }
    }

    fn read(&mut self, table: &mut Table<'a>, preempts_for_quota: bool) {
        (self.settings, self.guaranteed) = leaf(table, preempts_for_quota);
        self.settings.is_parent = table.flag("parent");
        self.settings.submit = values::acl(table);
        self.limits = limits::read(table.items("limits"));
        self.read_children(&table.items("queues"), preempts_for_quota);

        let template = table.table("childtemplate", |table| leaf(table, false).0);
        match template.filter(|template| *template != QueueSettings::default()) {
            Some(template) if !self.is_leaf() => self.settings.template = Some(on_demand(template)),
            Some(_) => self.at("childtemplate").warn("this has no effect on a leaf; set parent to true"),
            None => {}
        }
    }

    fn read_children(&mut self, fields: &[Field<'a>], preempts_for_quota: bool) {
        for field in fields {
            field.table(|table| {
                let name = table.require("name");
                let path = name.and_then(|name| {
                    self.path.child(name.spelling()?).map_err(|cause| name.error(cause)).ok()
                });
                // What is below a bad name has no path to be judged under.
                let Some(path) = path else {
                    table.take_if(|_, _| true);
                    return;
                };
                let mut child = Self::new(path, field);
                child.read(table, preempts_for_quota);
                self.children.push(child);
            });
        }
    }

    /// Whether it is root, or says `parent: true`.
    pub(super) fn is_declared_parent(&self) -> bool {
        self.settings.is_parent || self.path.depth() == 0
    }

    pub(super) fn is_leaf(&self) -> bool {
        !self.is_declared_parent() && self.children.is_empty()
    }

    fn at(&self, key: &str) -> Field<'a> {
        self.field.follow(key).0
    }

    /// A partition's limits are its root's.
    pub(super) fn adopt_limits(&mut self, fields: Vec<Field<'a>>) {
        let entries = limits::read(fields);
        if self.limits.is_empty() {
            self.limits = entries;
        } else if let Some(first) = entries.first()
            && !entries.iter().map(|entry| &entry.limit).eq(self.limits.iter().map(|entry| &entry.limit))
        {
            first.field.error("the partition's limits are root's, and root has other ones; keep one list");
        }
    }

    pub(super) fn check(&self) {
        self.check_resources(&Limit::NONE);
        limits::check(self, &limits::Inherited::new());
    }

    /// Returns what it guarantees, or else what its children do. That no single guarantee is above a max
    /// is checked for all formats.
    fn check_resources(&self, outer_max: &Limit) -> Amount {
        if let Some(excess) = excess(&self.settings.max, outer_max) {
            self.at("resources.max")
                .error(format!("this is more than the max of a queue above it ({excess})"));
        }
        let max = self.settings.max.tightest(outer_max);
        let promised: Amount = self.children.iter().map(|child| child.check_resources(&max)).sum();
        for (bound, key) in [(&self.guaranteed, "guaranteed"), (&max, "max")] {
            if let Some(excess) = excess(&Limit::only(&promised), bound) {
                let message =
                    format!("the guarantees below {} add up to more than its {key} ({excess})", self.path);
                self.at(&format!("resources.{key}")).error(message);
            }
        }
        for child in &self.children {
            if let Some(cap) = exceeded_cap(child.settings.max_applications, self.settings.max_applications) {
                let message = format!(
                    "{} allows {cap} applications, so set maxapplications to at most that",
                    self.path
                );
                child.at("maxapplications").error(message);
            }
        }
        if self.guaranteed.is_none() { promised } else { self.guaranteed.bounds() }
    }

    /// Gives root those of YuniKorn's defaults that are not Bayplan's.
    pub(super) fn set_defaults(&mut self, makes_queues: bool) {
        if !self.admits_anyone() {
            self.field
                .warn("no queue has a submitacl or adminacl that admits anyone, so every pod is refused");
        }
        self.settings.submit.get_or_insert_default();
        self.settings.preemption_delay.get_or_insert(PREEMPTION_DELAY);
        if makes_queues {
            self.settings.template.get_or_insert_with(|| on_demand(QueueSettings::default()));
        }
    }

    fn admits_anyone(&self) -> bool {
        self.settings.submit.as_ref().is_some_and(|acl| *acl != Acl::default())
            || self.children.iter().any(Self::admits_anyone)
    }

    pub(super) fn add_to(mut self, partition: &mut PartitionDraft<'a>) {
        let resources = self.at("resources");
        self.settings.limits = self.limits.into_iter().map(|entry| entry.limit).collect();
        partition.add_queue(self.path, QueueDraft { settings: self.settings, field: self.field, resources });
        for child in self.children {
            child.add_to(partition);
        }
    }
}

/// The `outer` cap on applications, if `inner` is missing or above it.
pub(super) fn exceeded_cap(inner: Option<NonZeroU32>, outer: Option<NonZeroU32>) -> Option<NonZeroU32> {
    outer.filter(|outer| inner.is_none_or(|inner| inner > *outer))
}

/// The keys that a queue and a template share, and the guarantee with its zeros.
fn leaf(table: &mut Table<'_>, preempts_for_quota: bool) -> (QueueSettings, Limit) {
    let bounds = |field: Field<'_>| values::resources(&field).filter(|limit| !limit.is_unlimited());
    let resources = table.table("resources", |table| {
        let max = table.take("max").and_then(|field| {
            let max = values::resources(&field);
            if max.is_none() {
                field.warn("this limits nothing, as in YuniKorn, since all of its values are zero");
            }
            max.filter(|max| !max.is_unlimited())
        });
        (table.take("guaranteed").and_then(bounds).unwrap_or_default(), max.unwrap_or_default())
    });
    let (guaranteed, max) = resources.unwrap_or_default();
    let mut settings = QueueSettings::default();
    (settings.guaranteed, settings.max) = (guaranteed.bounds(), max);
    settings.max_applications = values::max_applications(table);
    properties::apply(table.entries("properties"), preempts_for_quota, &mut settings);
    (settings, guaranteed)
}

/// A queue that is made from a template inherits nothing, so the template spells out YuniKorn's defaults.
fn on_demand(mut template: QueueSettings) -> Box<QueueSettings> {
    template.reclaimable.get_or_insert(true);
    template.preemption_delay.get_or_insert(PREEMPTION_DELAY);
    Box::new(template)
}
