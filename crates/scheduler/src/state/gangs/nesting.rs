//! Declared gangs that are parts of others, as Kubernetes' `PodGroup`s are of a `CompositePodGroup`.
//!
//! Only the topmost is a gang to the loop. The others become its parts, and their members its members.

use std::collections::BTreeSet;
use std::sync::Arc;

use bayplan_framework::model::Name;
use foldhash::HashMap;

use crate::api::{DeclaredGang, GangKey, GangKind, GangSpec, Part, Parts};

/// The declarations that name a parent.
#[derive(Debug, Default)]
pub(super) struct Nesting {
    nested: HashMap<GangKey, Arc<DeclaredGang>>,
    children: HashMap<GangKey, BTreeSet<GangKey>>,
}

impl Nesting {
    /// Sets a declaration that has a parent or, with `None`, forgets it.
    pub(super) fn set(&mut self, key: &GangKey, declared: Option<Arc<DeclaredGang>>) {
        if let Some(parent) = self.nested.remove(key).and_then(|former| former.parent.clone())
            && let Some(siblings) = self.children.get_mut(&parent)
        {
            siblings.remove(key);
            if siblings.is_empty() {
                self.children.remove(&parent);
            }
        }
        if let Some((declared, parent)) =
            declared.and_then(|declared| Some((Arc::clone(&declared), declared.parent.clone()?)))
        {
            self.children.entry(parent).or_default().insert(key.clone());
            self.nested.insert(key.clone(), declared);
        }
    }

    /// The gang that the members of `key` are in. If its parents never end, that is itself.
    pub(super) fn top<'a>(&'a self, key: &'a GangKey) -> &'a GangKey {
        if self.nested.is_empty() {
            return key;
        }
        let mut lineage = std::iter::successors(Some(key), |key| self.nested.get(key)?.parent.as_ref());
        lineage
            .by_ref()
            .take(GangSpec::MOST_DEPTH + 1)
            .last()
            .filter(|_| lineage.next().is_none())
            .unwrap_or(key)
    }

    /// The names of the parts on the way down to a gang that has a top.
    pub(super) fn path(&self, key: &GangKey) -> Vec<Name> {
        let lineage = std::iter::successors(Some(key), |key| self.nested.get(key)?.parent.as_ref());
        let mut path: Vec<_> = lineage.take(GangSpec::MOST_DEPTH + 1).map(part_name).collect();
        path.pop();
        path.reverse();
        path
    }

    /// The gang and all those within it.
    pub(super) fn family(&self, key: &GangKey) -> BTreeSet<GangKey> {
        let (mut family, mut unseen) = (BTreeSet::new(), vec![key]);
        while let Some(key) = unseen.pop() {
            if family.insert(key.clone()) {
                unseen.extend(self.children.get(key).into_iter().flatten());
            }
        }
        family
    }

    /// The spec of a topmost gang, with the gangs within it as its parts. The error is what keeps its members waiting.
    pub(super) fn assemble(
        &self,
        key: &GangKey,
        own: Option<&Arc<GangSpec>>,
    ) -> Result<Option<Arc<GangSpec>>, Name> {
        if self.nested.contains_key(key) {
            let most = GangSpec::MOST_DEPTH;
            return Err(format!(
                "the parents of gang {key} form a cycle, or are more than {most}; give the topmost group no parent"
            )
            .into());
        }
        let Some(own) = own.filter(|_| self.children.contains_key(key)) else { return Ok(own.cloned()) };
        Ok(Some(Arc::new(GangSpec {
            root: self.with_children(key, own.root.clone(), 0)?,
            ..GangSpec::clone(own)
        })))
    }

    fn with_children(&self, key: &GangKey, mut part: Part, depth: usize) -> Result<Part, Name> {
        // Gangs that lie deeper have no top, and say so themselves.
        for child in self.children.get(key).into_iter().flatten().filter(|_| depth < GangSpec::MOST_DEPTH) {
            let declared = &self.nested[child];
            declared.obstacle.clone().map_or(Ok(()), Err)?;
            let Parts::Named(parts) = &mut part.parts else {
                return Err(format!(
                    "gang {key} is divided by labels, so {child} cannot be a part of it; remove its parent"
                )
                .into());
            };
            parts.insert(part_name(child), self.with_children(child, declared.spec.root.clone(), depth + 1)?);
        }
        Ok(part)
    }
}

/// The name that a nested gang has as a part. A group of groups may share its name with a group of pods.
pub(super) fn part_name(key: &GangKey) -> Name {
    if key.kind == GangKind::Composite {
        format!("{} (composite)", key.name).into()
    } else {
        key.name.clone()
    }
}
