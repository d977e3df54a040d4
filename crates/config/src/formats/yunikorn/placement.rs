//! Placement rules, and YuniKorn's check that a fixed one can be followed.

use std::iter::successors;

use bayplan_objects::QueuePath;
use bayplan_scheduler::{NameList, PlacementRule, QueueSource, UserFilter};

use super::queues::Queue;
use super::values::{self, NameRule};
use crate::diagnostic::suggestion;
use crate::field::{Field, Table};
use crate::partitions::{fixed_queue, may_nest};

/// The rules, with those that YuniKorn implies written out.
pub(super) fn rules(fields: &[Field<'_>], root: &Queue<'_>) -> Vec<PlacementRule> {
    let checked = |field| rule(field, 0).inspect(|rule| check_fixed_part(rule, field, root));
    let mut rules: Vec<_> = fields.iter().filter_map(checked).collect();
    if rules.is_empty() {
        rules.push(PlacementRule::new(QueueSource::Provided));
    }
    rules.push(PlacementRule::new(QueueSource::Fixed("root.default".into())));
    rules
}

fn rule(field: &Field<'_>, depth: usize) -> Option<PlacementRule> {
    if !may_nest(field, depth) {
        return None;
    }
    field.table(|table| {
        let (create, filter) = (table.flag("create"), table.table("filter", filter));
        let parent = table.take("parent").filter(|parent| !is_just_root(parent));
        let source = source(table, field, parent.is_some());
        let parent = parent.map(|field| rule(&field, depth + 1));
        let mut rule = PlacementRule::new(source?);
        (rule.create, rule.filter) = (create, filter);
        if let Some(parent) = parent {
            rule.parent = Some(Box::new(parent?));
        }
        Some(rule)
    })?
}

/// Whether a parent rule only names root, which is the same as having no parent rule.
fn is_just_root(rule: &Field<'_>) -> bool {
    let says = |key, word| rule.text_at(key).is_some_and(|text| text.eq_ignore_ascii_case(word));
    let is_plain = |(key, _): &(&str, _)| ["name", "value", "create"].contains(key);
    says("name", "fixed") && says("value", "root") && rule.entries().iter().flatten().all(is_plain)
}

fn source(table: &mut Table<'_>, rule: &Field<'_>, has_parent: bool) -> Option<QueueSource> {
    let value = values::text(table, "value");
    let field = table.require("name")?;
    let name = field.spelling()?.to_ascii_lowercase();
    match (name.as_str(), value) {
        ("provided" | "user", value) => {
            value.inspect(|(_, field)| field.warn(format!("this has no effect on a {name} rule")));
            return Some(if name == "user" { QueueSource::User } else { QueueSource::Provided });
        }
        ("tag", Some((tag, field))) => {
            let tag = tag.to_ascii_lowercase();
            if tag != "namespace" && !tag.starts_with("namespace.") {
                field.warn("no pod has this tag; the tags are namespace and namespace.parentqueue");
            }
            return Some(QueueSource::Tag(tag.into()));
        }
        ("fixed", Some((value, field))) => {
            return fixed_queue(value, &field, has_parent).map(QueueSource::Fixed);
        }
        ("tag" | "fixed", None) => rule.error(format!("a {name} rule needs a value")),
        _ => {
            field
                .error(format!("unknown rule; {}", suggestion(&name, &["provided", "user", "tag", "fixed"])));
        }
    }
    None
}

fn filter(table: &mut Table<'_>) -> UserFilter {
    let mut filter = UserFilter::default();
    match values::text(table, "type") {
        Some((text, field)) if text.eq_ignore_ascii_case("deny") => {
            if text != "deny" {
                field.warn("this denies here, while YuniKorn takes any spelling but deny for allow");
            }
            filter.denies = true;
        }
        Some((text, field)) if !text.eq_ignore_ascii_case("allow") => {
            _ = field.expected::<()>("allow or deny");
        }
        _ => {}
    }
    filter.users = name_list(&table.items("users"), NameRule::USER);
    filter.groups = name_list(&table.items("groups"), NameRule::GROUP);
    filter
}

fn name_list(items: &[Field<'_>], rule: NameRule) -> NameList {
    let mut names = Vec::new();
    for (name, field) in items.iter().filter_map(|field| Some((field.spelling()?, field))) {
        match items.len() {
            1 if name.contains(|c| "^$*+?()[{}|".contains(c)) => {
                return field.parse().map(NameList::Matching).unwrap_or_default();
            }
            _ if rule.allows(name) => {}
            1 => _ = field.expected::<()>(format!("a regular expression, or {}", rule.wanted())),
            _ => field.warn("this is taken as a name; a regular expression must be alone in its list"),
        }
        names.push(name.into());
    }
    NameList::Exactly(names)
}

/// The queue that a chain's leading fixed rules name must be there or be made, and be of the right kind.
fn check_fixed_part(rule: &PlacementRule, field: &Field<'_>, root: &Queue<'_>) {
    let chain: Vec<_> = successors(Some(rule), |rule| rule.parent.as_deref()).collect();
    let fixed = chain.iter().rev().map_while(|rule| match &rule.source {
        QueueSource::Fixed(value) => Some(value.as_str()),
        _ => None,
    });
    let fixed: Vec<_> = fixed.collect();
    if fixed.is_empty() {
        return;
    }
    let path = match fixed.join(".").parse::<QueuePath>() {
        Ok(path) => path,
        Err(error) => return field.error(error),
    };
    let mut deepest = root;
    for name in path.as_str().split('.').skip(1) {
        let Some(child) = deepest.children.iter().find(|child| child.path.name() == name) else { break };
        deepest = child;
    }
    let problem = match (deepest.path == path, fixed.len() < chain.len()) {
        (false, _) if deepest.is_leaf() => format!("cannot be made below the leaf {}", deepest.path),
        (false, _) if !rule.create => "does not exist; add it, or set create to true".to_owned(),
        (true, true) if !deepest.is_declared_parent() => {
            "is to have queues below it; set parent to true".to_owned()
        }
        (true, false) if deepest.is_declared_parent() => {
            "is a parent, which takes no pods; name a leaf".to_owned()
        }
        _ => return,
    };
    field.error(format!("the queue {path} {problem}"));
}
