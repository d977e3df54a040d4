//! Profiles as read so far, with where each part was given, so that the framework's errors can be given a line.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;

use bayplan_framework::engine::{Engine, Options};
use bayplan_framework::model::Name;
use bayplan_framework::profile::{
    ArgumentError, Disabled, Enabled, PluginChoice, Point, Problem, ProfileError, ProfileSpec, Registry,
};
use serde_json::{Map, Value};

use crate::diagnostic::{Tolerance, suggestion, typo_hint};
use crate::field::Field;
use crate::foreign_plugins::{self, COSCHEDULING, IfUnregistered, if_unregistered, is_dispensable};

/// Each extension point, with its native key and kube-scheduler's.
pub(crate) const POINTS: [(Point, &str, &str); 12] = [
    (Point::PreEnqueue, "pre-enqueue", "preEnqueue"),
    (Point::QueueSort, "queue-sort", "queueSort"),
    (Point::PreFilter, "pre-filter", "preFilter"),
    (Point::Filter, "filter", "filter"),
    (Point::PostFilter, "post-filter", "postFilter"),
    (Point::PreScore, "pre-score", "preScore"),
    (Point::Score, "score", "score"),
    (Point::Reserve, "reserve", "reserve"),
    (Point::Permit, "permit", "permit"),
    (Point::PreBind, "pre-bind", "preBind"),
    (Point::Bind, "bind", "bind"),
    (Point::PostBind, "post-bind", "postBind"),
];

/// In the methods, a point of `None` is the list for all points.
pub(crate) struct ProfileDraft<'a> {
    pub(crate) spec: ProfileSpec,
    pub(crate) field: Field<'a>,
    /// What becomes of arguments for a plugin that does not exist and is not enabled.
    pub(crate) stray_arguments: Tolerance,
    enabled: Vec<(Option<Point>, &'a str, Field<'a>)>,
    disabled: Vec<(Option<Point>, &'a str, Field<'a>)>,
    /// Where the plugin is named, and where its arguments are.
    arguments: BTreeMap<&'a str, (Field<'a>, Field<'a>)>,
}

impl<'a> ProfileDraft<'a> {
    pub(crate) fn new(field: Field<'a>, name: &str) -> Self {
        let spec = ProfileSpec::new(name);
        Self {
            spec,
            field,
            stray_arguments: Tolerance::Refuse,
            enabled: Vec::new(),
            disabled: Vec::new(),
            arguments: BTreeMap::new(),
        }
    }

    /// The draft of a [`Scoring`](crate::Scoring), which is checked as if it were a profile.
    pub(crate) fn scoring(field: &Field<'a>) -> Self {
        Self::new(field.clone(), "scoring")
    }

    /// Enables a Score plugin that an imported file implies without naming it.
    pub(crate) fn score_with(&mut self, plugin: Enabled, arguments: Option<Value>) {
        self.spec.arguments.extend(arguments.map(|arguments| (plugin.name.clone(), arguments)));
        self.choice(Some(Point::Score)).enabled.push(plugin);
    }

    pub(crate) fn enable(&mut self, point: Option<Point>, name: Field<'a>, weight: Option<Field<'a>>) {
        let weight = weight.and_then(|field| field.integer(0..=i32::MAX.unsigned_abs())).unwrap_or(0);
        let Some(plugin) = name.text() else { return };
        self.choice(point).enabled.push(Enabled::new(plugin, weight));
        self.enabled.push((point, plugin, name));
    }

    pub(crate) fn disable(&mut self, point: Option<Point>, name: Field<'a>) {
        let Some(plugin) = name.text() else { return };
        match &mut self.choice(point).disabled {
            disabled if plugin == "*" => *disabled = Disabled::All,
            Disabled::Named(names) => names.push(plugin.into()),
            Disabled::All => {}
        }
        self.disabled.push((point, plugin, name));
    }

    pub(crate) fn configure(
        &mut self,
        plugin: &'a str,
        name: Field<'a>,
        at: Field<'a>,
        values: Map<String, Value>,
    ) {
        if let Some((first, _)) = self.arguments.get(plugin) {
            return name
                .error(format!("this plugin already has arguments at {}; merge the two", first.place()));
        }
        self.spec.arguments.insert(plugin.into(), values.into());
        self.arguments.insert(plugin, (name, at));
    }

    /// Warns of the tolerated arguments for plugins that do not exist, and drops them.
    pub(crate) fn drop_stray_arguments(&mut self, registry: &Registry) {
        if self.stray_arguments == Tolerance::Refuse {
            return;
        }
        let enabled: BTreeSet<_> = self.enabled.iter().map(|(_, plugin, _)| *plugin).collect();
        let is_stray = |plugin: &str| !is_known(plugin, registry) && !enabled.contains(plugin);
        for (plugin, (name, _)) in self.arguments.extract_if(.., |plugin, _| is_stray(plugin)) {
            self.spec.arguments.remove(plugin);
            let hint = hint(plugin, registry);
            name.warn(format!(
                "there is no plugin {}, so its arguments have no effect{hint}",
                plugin.escape_debug()
            ));
        }
    }

    fn choice(&mut self, point: Option<Point>) -> &mut PluginChoice {
        point.map_or(&mut self.spec.multi_point, |point| self.spec.points.entry(point).or_default())
    }

    /// The places where it enables a plugin or gives it arguments.
    fn mentions(&self) -> impl Iterator<Item = (&'a str, &Field<'a>)> {
        let enabled = self.enabled.iter().map(|(_, plugin, field)| (*plugin, field));
        enabled.chain(self.arguments.iter().map(|(plugin, (name, _))| (*plugin, name)))
    }

    fn report(&self, ProfileError { point, plugin, problem, .. }: &ProfileError, registry: &Registry) {
        let Some(plugin) = plugin else {
            // A point is short of a plugin because of what was disabled, at the point or everywhere.
            let at = |point| self.disabled.iter().chain(&self.enabled).find(|mention| mention.0 == point);
            let culprit = point.and_then(|point| at(Some(point)).or_else(|| at(None)));
            return culprit.map_or(&self.field, |mention| &mention.2).error(problem);
        };
        let listed = self
            .enabled
            .iter()
            .filter(|mention| mention.0 == *point && *plugin == mention.1)
            .map(|mention| &mention.2);
        let mut fields: Vec<_> = match problem {
            Problem::UnknownPlugin { .. } => {
                self.mentions().filter(|mention| *plugin == mention.0).map(|mention| mention.1).collect()
            }
            Problem::EnabledTwice => listed.skip(1).collect(),
            _ => listed.collect(),
        };
        if fields.is_empty() {
            fields.push(&self.field);
        }
        let cause = match (problem, if_unregistered(plugin)) {
            (Problem::UnknownPlugin { .. }, Some(IfUnregistered::Unsupported(project))) => {
                format!(
                    "this plugin of {project} is not supported; remove it, or leave its pods to that scheduler"
                )
            }
            (Problem::UnknownPlugin { .. }, _) => {
                format!("there is no such plugin{}", hint(plugin, registry))
            }
            _ => problem.to_string(),
        };
        for field in fields {
            field.error(format!("{}: {cause}", plugin.escape_debug()));
        }
    }
}

/// Has the framework check the profiles. Returns the plugins that they name, that are not registered and that they can
/// run without.
pub(crate) fn check(drafts: &[ProfileDraft<'_>], registry: &Registry) -> BTreeSet<Name> {
    let absent = warn_of_unknown_plugins(drafts, registry);
    // Errors name their profile, so each is checked under its position: a name may be there twice.
    let mut specs = Vec::new();
    for (position, draft) in drafts.iter().enumerate() {
        if let Some(first) = drafts[..position].iter().find(|earlier| earlier.spec.name == draft.spec.name) {
            let (name, first) = (&draft.spec.name, first.field.place());
            draft
                .field
                .error(format!("the profile {name:?} is already given at {first}; rename or remove one"));
        }
        let mut spec = draft.spec.clone();
        spec.name = position.to_string().into();
        remove_plugins(&mut spec, &absent);
        specs.push(spec);
    }

    // A factory stops at its first bad argument. Taking that one out and asking again finds the next.
    let mut removed = Vec::new();
    loop {
        let mut options = Options::default();
        options.parallelism = NonZeroUsize::MIN;
        let Err(errors) = Engine::new(registry, &specs, options) else { break };
        let removed_before = removed.len();
        for error in &errors.0 {
            let Some(position) = specs.iter().position(|spec| spec.name == error.profile) else { continue };
            let draft = &drafts[position];
            let given =
                error.plugin.as_ref().and_then(|plugin| draft.arguments.get_key_value(plugin.as_str()));
            let (Problem::Arguments(problem), Some((plugin, (_, arguments)))) = (&error.problem, given)
            else {
                draft.report(error, registry);
                continue;
            };
            let (field, steps) = arguments.follow(&problem.path);
            // An error about what held or neighboured a removed argument may be the removal's doing.
            let is_echo = removed.iter().any(|(profile, of_plugin, gone): &(usize, &str, Vec<String>)| {
                (*profile, of_plugin) == (position, plugin) && gone.starts_with(&steps)
            });
            if is_echo {
                continue;
            }
            field.error(explain(problem, field.place().key.ends_with(&problem.path)));
            if specs[position]
                .arguments
                .get_mut(*plugin)
                .and_then(|arguments| remove(arguments, &steps))
                .is_some()
            {
                removed.push((position, plugin, steps));
            }
        }
        if removed.len() == removed_before || drafts.iter().any(|draft| draft.field.is_log_full()) {
            break;
        }
    }
    absent
}

fn is_registered(plugin: &str, registry: &Registry) -> bool {
    registry.names().any(|name| name == plugin)
}

fn is_known(plugin: &str, registry: &Registry) -> bool {
    is_registered(plugin, registry) || is_dispensable(plugin)
}

/// The name of another project's plugin is not a typo, however much it resembles one of the registry's.
fn hint(plugin: &str, registry: &Registry) -> String {
    let known = registry.names().chain(foreign_plugins::dispensable());
    if if_unregistered(plugin).is_some() { String::new() } else { typo_hint(plugin, known) }
}

fn warn_of_unknown_plugins(drafts: &[ProfileDraft<'_>], registry: &Registry) -> BTreeSet<Name> {
    let if_unregistered = |plugin: &str| if_unregistered(plugin).filter(|_| !is_registered(plugin, registry));
    let mut absent = BTreeSet::new();
    for (plugin, field) in drafts.iter().flat_map(ProfileDraft::mentions) {
        match if_unregistered(plugin) {
            Some(IfUnregistered::LeftOut) if absent.insert(plugin.into()) => {
                field.warn(format!("{plugin} is not available here, and is left out"));
            }
            Some(IfUnregistered::BuiltIn) => _ = absent.insert(plugin.into()),
            _ => {}
        }
    }
    for (plugin, (name, _)) in drafts.iter().flat_map(|draft| &draft.arguments) {
        if if_unregistered(plugin) == Some(IfUnregistered::BuiltIn) {
            name.warn(format!(
                "the arguments of {plugin} have no effect: a gang is placed in one step, so no member waits for another"
            ));
        }
    }
    for (_, plugin, field) in drafts.iter().flat_map(|draft| &draft.disabled) {
        if if_unregistered(plugin) == Some(IfUnregistered::BuiltIn) {
            field.warn(format!("the work of {plugin} is built in, so disabling it has no effect"));
        } else if *plugin != "*" && !is_known(plugin, registry) {
            let (plugin, hint) = (plugin.escape_debug(), hint(plugin, registry));
            field.warn(format!("there is no plugin {plugin}, so disabling it has no effect{hint}"));
        }
    }
    absent
}

pub(crate) fn remove_plugins(spec: &mut ProfileSpec, plugins: &BTreeSet<Name>) {
    let loses_its_order = plugins.contains(COSCHEDULING) && is_sorted_by_coscheduling(spec);
    spec.arguments.retain(|name, _| !plugins.contains(name));
    for choice in spec.points.values_mut().chain([&mut spec.multi_point]) {
        choice.enabled.retain(|enabled| !plugins.contains(&enabled.name));
    }
    // Coscheduling sorts by priority and then by age, as the default does.
    if loses_its_order {
        let sort = spec.points.entry(Point::QueueSort).or_default();
        (sort.disabled, sort.enabled) = (Disabled::All, vec![Enabled::new("PrioritySort", 0)]);
    }
}

fn is_sorted_by_coscheduling(spec: &ProfileSpec) -> bool {
    let listed = spec.points.get(&Point::QueueSort).filter(|sort| !sort.enabled.is_empty());
    listed.unwrap_or(&spec.multi_point).enabled.iter().any(|enabled| enabled.name == COSCHEDULING)
}

/// Removes the key that `steps` lead to. An item of a list stays, or its followers would be renumbered.
fn remove(arguments: &mut Value, steps: &[String]) -> Option<Value> {
    let (last, way) = steps.split_last()?;
    let holder = way.iter().try_fold(arguments, |value, step| match value {
        Value::Array(items) => items.get_mut(step.parse::<usize>().ok()?),
        other => other.get_mut(step),
    })?;
    holder.as_object_mut()?.remove(last)
}

/// The cause, with the nearest valid name where serde has listed them all.
fn explain(problem: &ArgumentError, is_at_its_key: bool) -> String {
    for (serde_says, complaint) in
        [("unknown field `", "unknown key"), ("unknown variant `", "unknown value")]
    {
        if let Some((name, rest)) =
            problem.cause.strip_prefix(serde_says).and_then(|rest| rest.split_once("`, "))
        {
            let valid: Vec<_> = rest.split('`').skip(1).step_by(2).collect();
            return format!("{complaint}; {}", suggestion(name, &valid));
        }
    }
    if is_at_its_key { problem.cause.clone() } else { problem.to_string() }
}
