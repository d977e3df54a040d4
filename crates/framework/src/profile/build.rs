//! From a profile's configuration to its plugins.

use std::sync::Arc;

use crossbeam_channel::Sender;

use super::{Enabled, Hook, PluginChoice, Point, Problem, Profile, ProfileError, ProfileSpec, Registry};
use crate::extender::Extender;
use crate::model::Name;
use crate::plugin::hooks::Hooks;
use crate::plugin::{Instance, Needs, Signal};

/// Each plugin of a profile needs a bit in a `PluginSet`, which is a `u128`.
const MOST_PLUGINS: usize = u128::BITS as usize;
/// Keeps a node's total, which is at most 100 points times this, within a `u32`.
const HIGHEST_WEIGHT_SUM: u64 = 40_000_000;

/// What the profiles of one framework share while they are built.
pub(crate) struct BuildContext<'a> {
    pub(crate) registry: &'a Registry,
    pub(crate) signals: Sender<Signal>,
    pub(crate) extenders: Arc<[Arc<dyn Extender>]>,
    pub(crate) needs: Needs,
    pub(crate) errors: Vec<ProfileError>,
}

impl BuildContext<'_> {
    /// Builds every profile. They are usable only if `errors` is still empty afterwards.
    pub(crate) fn build_all(&mut self, specs: &[ProfileSpec]) -> Vec<Arc<Profile>> {
        let mut profiles: Vec<Arc<Profile>> = Vec::new();
        let order = |profile: &Profile, spec: &ProfileSpec| {
            let sorter = profile.queue_sort.first().map(|hook| hook.plugin);
            (sorter, sorter.and_then(|name| spec.arguments.get(name)).cloned())
        };
        for (number, spec) in specs.iter().enumerate() {
            let mut builder = Builder {
                build_context: self,
                spec,
                instances: Vec::new(),
                inherited: Vec::new(),
                listing: Vec::new(),
            };
            let profile = builder.build(number);
            if profiles.iter().any(|other| other.name == profile.name) {
                builder.report_error(None, None, Problem::DuplicateName);
            }
            let differs =
                profiles.first().is_some_and(|first| order(first, &specs[0]) != order(&profile, spec));
            if profile.queue_sort.len() != 1 || differs {
                builder.report_error(Some(Point::QueueSort), None, Problem::QueueSort);
            }
            profiles.push(Arc::new(profile));
        }
        profiles
    }
}

struct Builder<'a, 'b> {
    build_context: &'a mut BuildContext<'b>,
    spec: &'a ProfileSpec,
    instances: Vec<Instance>,
    inherited: Vec<Enabled>,
    listing: Vec<(Point, &'static str, u32)>,
}

impl Builder<'_, '_> {
    fn build(&mut self, number: usize) -> Profile {
        self.inherited = self.spec.multi_point.over_defaults(&self.build_context.registry.defaults);
        self.create_plugins();
        let filter = self.list(Point::Filter, &[], |hooks| &mut hooks.filter);
        let score = self.list(Point::Score, &[], |hooks| &mut hooks.score);
        let (filters, scorers): (Vec<_>, Vec<_>) =
            (filter.iter().map(|hook| hook.plugin).collect(), score.iter().map(|hook| hook.plugin).collect());
        let profile = Profile {
            name: self.spec.name.clone(),
            number,
            percentage_of_nodes_to_score: self.spec.percentage_of_nodes_to_score,
            extenders: Arc::clone(&self.build_context.extenders),
            pre_enqueue: self.list(Point::PreEnqueue, &[], |hooks| &mut hooks.pre_enqueue),
            queue_sort: self.list(Point::QueueSort, &[], |hooks| &mut hooks.queue_sort),
            pre_filter: self.list(Point::PreFilter, &filters, |hooks| &mut hooks.pre_filter),
            filter,
            post_filter: self.list(Point::PostFilter, &[], |hooks| &mut hooks.post_filter),
            pre_score: self.list(Point::PreScore, &scorers, |hooks| &mut hooks.pre_score),
            score,
            reserve: self.list(Point::Reserve, &[], |hooks| &mut hooks.reserve),
            permit: self.list(Point::Permit, &[], |hooks| &mut hooks.permit),
            pre_bind: self.list(Point::PreBind, &[], |hooks| &mut hooks.pre_bind),
            bind: self.list(Point::Bind, &[], |hooks| &mut hooks.bind),
            post_bind: self.list(Point::PostBind, &[], |hooks| &mut hooks.post_bind),
            listing: std::mem::take(&mut self.listing),
            conditional: (self.instances.iter().take(MOST_PLUGINS).enumerate())
                .filter_map(|(slot, instance)| (!instance.info.only_with.is_empty()).then_some(slot))
                .collect(),
            plugins: self.instances.drain(..).map(|instance| instance.info).collect(),
        };
        let weights: u64 = profile.score.iter().map(|hook| u64::from(hook.weight)).sum();
        if profile.plugins.len() > MOST_PLUGINS || weights > HIGHEST_WEIGHT_SUM {
            self.report_error(None, None, Problem::TooLarge);
        }
        if profile.bind.is_empty() && self.binds_by_default() {
            self.report_error(Some(Point::Bind), None, Problem::NoBinder);
        }
        profile
    }

    /// Creates each enabled plugin once. The arguments of the others are checked all the same.
    fn create_plugins(&mut self) {
        let spec = self.spec;
        let lists = spec.points.iter().map(|(point, choice)| (Some(*point), choice));
        for (point, choice) in lists.clone().chain([(None, &spec.multi_point)]) {
            for (position, enabled) in choice.enabled.iter().enumerate() {
                if choice.enabled[..position].iter().any(|earlier| earlier.name == enabled.name) {
                    self.report_error(point, Some(&enabled.name), Problem::EnabledTwice);
                }
            }
        }
        let inherited = self.inherited.clone();
        let at_points =
            lists.flat_map(|(point, choice)| choice.enabled.iter().map(move |entry| (point, entry)));
        let enabled = inherited.iter().map(|entry| (None, entry)).chain(at_points);
        let named = enabled.map(|(point, entry)| (point, &entry.name, true));
        let mut seen = Vec::new();
        for (point, name, is_enabled) in named.chain(spec.arguments.keys().map(|name| (None, name, false))) {
            if seen.contains(&name) {
                continue;
            }
            seen.push(name);
            match self.build_context.registry.create(
                name,
                spec.arguments.get(name),
                &self.build_context.signals,
            ) {
                Ok(mut instance) if is_enabled => {
                    if let Err(problem) = self.build_context.needs.merge(std::mem::take(&mut instance.needs))
                    {
                        self.report_error(None, Some(name), problem);
                    }
                    self.instances.push(instance);
                }
                Ok(_) => {}
                Err(problem @ Problem::Arguments(_)) => self.report_error(None, Some(name), problem),
                Err(problem) => self.report_error(point, Some(name), problem),
            }
        }
    }

    /// The hooks at `point`. Those of the plugins in `implied` are added even if they are disabled: a
    /// filter or a score cannot work without the state that it prepares.
    fn list<T>(
        &mut self,
        point: Point,
        implied: &[&'static str],
        hook_of: fn(&mut Hooks) -> &mut Option<T>,
    ) -> Vec<Hook<T>> {
        let mut implements = |name: &str| {
            let instance = self.instances.iter_mut().find(|instance| instance.info.name == name);
            instance.is_some_and(|instance| hook_of(&mut instance.hooks).is_some())
        };
        let unchanged = PluginChoice::default();
        let choice = self.spec.points.get(&point).unwrap_or(&unchanged);
        let mut plugins =
            choice.over_inherited(self.inherited.iter().filter(|entry| implements(&entry.name)));
        plugins.extend(implied.iter().filter(|name| implements(name)).map(|name| Enabled::new(*name, 1)));

        let mut hooks: Vec<Hook<T>> = Vec::new();
        for Enabled { name, weight } in plugins {
            let Some(slot) = self.instances.iter().position(|instance| name == instance.info.name) else {
                continue;
            };
            let (plugin, weight) = (self.instances[slot].info.name, weight.max(1));
            match hook_of(&mut self.instances[slot].hooks).take() {
                Some(call) => {
                    self.listing.push((point, plugin, weight));
                    hooks.push(Hook { plugin, point, slot, weight, call });
                }
                None if hooks.iter().any(|hook| hook.slot == slot) => {}
                // kube-scheduler's files list some plugins at PreFilter or PreScore that need no such step here.
                // Accept those.
                None if implied.contains(&plugin) => {}
                None => self.report_error(Some(point), Some(&name), Problem::PointNotImplemented),
            }
        }
        hooks
    }

    /// Whether any default plugin implements Bind. If none does, the embedding program binds pods itself, and a
    /// profile needs no Bind plugin.
    fn binds_by_default(&self) -> bool {
        let BuildContext { registry, signals, .. } = &*self.build_context;
        let mut defaults =
            registry.defaults.iter().filter_map(|entry| registry.create(&entry.name, None, signals).ok());
        defaults.any(|instance| instance.hooks.bind.is_some())
    }

    fn report_error(&mut self, point: Option<Point>, plugin: Option<&Name>, problem: Problem) {
        let error = ProfileError { profile: self.spec.name.clone(), point, plugin: plugin.cloned(), problem };
        self.build_context.errors.push(error);
    }
}
