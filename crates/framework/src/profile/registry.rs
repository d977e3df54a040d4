use std::collections::BTreeMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crossbeam_channel::Sender;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{ArgumentError, Enabled, Problem};
use crate::plugin::{Handle, Instance, Plugin, Signal};

/// A misspelt name gets a suggestion only above this Jaro-Winkler similarity, so that an unrelated name gets none.
const LEAST_SIMILARITY_TO_SUGGEST: f64 = 0.7;

type Factory = Arc<dyn Fn(&Value, Handle) -> Result<Instance, ArgumentError> + Send + Sync>;

/// The arguments of a plugin that takes none.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NoArguments {}

/// The plugins that profiles can name, and those that they get without asking.
#[derive(Clone, Default)]
pub struct Registry {
    factories: BTreeMap<&'static str, Factory>,
    pub(super) defaults: Vec<Enabled>,
}

impl Registry {
    /// A registry with no plugins.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a plugin that takes no arguments, or replaces the one of that name.
    pub fn register<P: Plugin + Default>(&mut self) -> &mut Self {
        self.register_with(|_: NoArguments, _| Ok(P::default()))
    }

    /// Adds a plugin that `factory` creates, once for each profile that enables it. A profile that
    /// gives no arguments gives an empty map.
    pub fn register_with<P: Plugin, A: DeserializeOwned>(
        &mut self,
        factory: impl Fn(A, Handle) -> Result<P, ArgumentError> + Send + Sync + 'static,
    ) -> &mut Self {
        let create = move |arguments: &Value, handle| {
            let arguments = serde_path_to_error::deserialize(arguments).map_err(|error| {
                let path = error.path().to_string();
                ArgumentError::new(path.trim_start_matches('.'), error.into_inner().to_string())
            })?;
            factory(arguments, handle).map(Instance::new)
        };
        self.factories.insert(P::NAME, Arc::new(create));
        self
    }

    /// Has every profile run `P`, after the earlier defaults, unless it disables it.
    pub fn enable_by_default<P: Plugin>(&mut self, weight: u32) -> &mut Self {
        self.defaults.retain(|entry| entry.name != P::NAME);
        self.defaults.push(Enabled::new(P::NAME, weight));
        self
    }

    /// The same, just before the default plugin `next` if there is one. Order decides whose reason a node gives.
    pub fn enable_by_default_before<P: Plugin>(&mut self, weight: u32, next: &str) -> &mut Self {
        self.enable_by_default::<P>(weight);
        if let Some(position) = self.defaults.iter().position(|entry| entry.name == next) {
            self.defaults[position..].rotate_right(1);
        }
        self
    }

    pub(crate) fn clear_defaults(&mut self) {
        self.defaults.clear();
    }

    /// The names of the registered plugins, sorted.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.factories.keys().copied()
    }

    pub(super) fn create(
        &self,
        name: &str,
        arguments: Option<&Value>,
        signals: &Sender<Signal>,
    ) -> Result<Instance, Problem> {
        let Some((&plugin, factory)) = self.factories.get_key_value(name) else {
            return Err(Problem::UnknownPlugin { nearest: self.nearest(name) });
        };
        let none = Value::Object(serde_json::Map::new());
        let arguments = arguments.filter(|arguments| !arguments.is_null()).unwrap_or(&none);
        catch_unwind(AssertUnwindSafe(|| factory(arguments, Handle { plugin, signals: signals.clone() })))
            .unwrap_or_else(|_| Err(ArgumentError::new("", "the plugin's factory panicked")))
            .map_err(Problem::Arguments)
    }

    fn nearest(&self, name: &str) -> Option<&'static str> {
        let name = name.to_lowercase();
        let similarity =
            self.names().map(|known| (strsim::jaro_winkler(&known.to_lowercase(), &name), known));
        similarity
            .filter(|(similarity, _)| *similarity > LEAST_SIMILARITY_TO_SUGGEST)
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, known)| known)
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.names()).finish()
    }
}
