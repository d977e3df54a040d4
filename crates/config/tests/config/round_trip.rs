use std::num::NonZeroUsize;
use std::time::Duration;

use bayplan_config::{Config, ExtenderSettings, ManagedResource, Pem};
use bayplan_framework::profile::{Disabled, Enabled, PluginChoice, Point, ProfileSpec};
use bayplan_resources::ResourceName;
use fastrand::Rng;
use serde_json::Value;

use crate::config;

#[test]
fn printed_toml_loads_to_an_equal_configuration() {
    for seed in 0..300 {
        let original = Maker(Rng::with_seed(seed)).config();
        let text = original.to_toml();
        let loaded =
            crate::read(text.as_str()).unwrap_or_else(|error| panic!("seed {seed}: {error}\n{text}"));
        assert_eq!(loaded.config, original, "seed {seed}:\n{text}");
    }
}

#[test]
fn an_imported_file_converts_without_loss() {
    let imported = config(include_str!("written_out.yaml"));
    assert_eq!(config(imported.to_toml()), imported);
}

struct Maker(Rng);

impl Maker {
    fn maybe<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.0.bool().then(|| make(self))
    }

    fn some<T, C: FromIterator<T>>(&mut self, mut make: impl FnMut(&mut Self, usize) -> T) -> C {
        (0..self.0.usize(..4)).map(|index| make(self, index)).collect()
    }

    fn text(&mut self) -> String {
        let pieces =
            ["a", "B-1", ".", " ", "\"", "'", "'''", "\\", "\n", "\r\n", "\t", "\0", "#", "=", "é", "\u{7F}"];
        (0..self.0.usize(1..5)).map(|_| self.0.choice(pieces).unwrap()).collect()
    }

    fn duration(&mut self, seconds: std::ops::Range<u64>) -> Duration {
        Duration::new(self.0.u64(seconds), self.maybe(|own| own.0.u32(..1_000_000_000)).unwrap_or(0))
    }

    fn value(&mut self, depth: u8) -> Value {
        match self.0.u8(..if depth == 0 { 4 } else { 6 }) {
            0 => self.0.bool().into(),
            1 => self.0.i64(..).into(),
            2 => self.0.choice([0.5, -3.0, 1e300, 1e-9]).into(),
            3 => self.text().into(),
            4 => self.some(|own, _| own.value(depth - 1)),
            _ => self.table(depth - 1),
        }
    }

    fn table(&mut self, depth: u8) -> Value {
        self.some(|own, _| (own.text(), own.value(depth)))
    }

    fn choice(&mut self) -> PluginChoice {
        let scorers = ["ImageLocality", "NodeAffinity", "TaintToleration"];
        let enabled = self.some(|own, index| Enabled::new(scorers[index], own.0.u32(..3)));
        PluginChoice { enabled, disabled: Disabled::Named(self.some(|_, index| scorers[2 - index].into())) }
    }

    fn profile(&mut self, index: usize) -> ProfileSpec {
        let mut profile = ProfileSpec::new(format!("{}{index}", self.text()));
        profile.multi_point = self.choice();
        profile.points.extend(
            self.maybe(|own| (Point::Score, PluginChoice { disabled: Disabled::All, ..own.choice() })),
        );
        profile.arguments.extend(self.maybe(|own| ("Opaque".into(), own.table(3))));
        profile.percentage_of_nodes_to_score = self.maybe(|own| own.0.u8(..=100));
        profile
    }

    fn pem(&mut self) -> Pem {
        if self.0.bool() { Pem::Text(self.text()) } else { Pem::File(self.text().into()) }
    }

    fn extender(&mut self, index: usize) -> ExtenderSettings {
        let mut extender = ExtenderSettings::new(format!("https://127.0.0.1:1/{index}"));
        [extender.filter, extender.prioritize, extender.preempt] =
            ["f", "a/p", "v"].map(|verb| self.maybe(|_| verb.to_owned()));
        extender.bind = self.maybe(|_| "b".to_owned()).filter(|_| index == 0);
        extender.weight = self.0.u32(1..4);
        extender.timeout = self.duration(4..7);
        (extender.node_cache_capable, extender.ignorable) = (self.0.bool(), self.0.bool());
        extender.managed_resources = self.some(|own, number| ManagedResource {
            name: ResourceName::new(&format!("example.com/r{index}-{number}")),
            ignored_by_scheduler: own.0.bool(),
        });
        extender.tls.ca = self.maybe(Self::pem);
        extender.tls.insecure = extender.tls.ca.is_none() && self.0.bool();
        extender.tls.server_name = self.maybe(Self::text);
        (extender.tls.cert, extender.tls.key) = self.maybe(|own| (own.pem(), own.pem())).unzip();
        extender
    }

    fn config(&mut self) -> Config {
        let mut config = Config::default();
        config.parallelism = NonZeroUsize::new(self.0.usize(..4));
        config.percentage_of_nodes_to_score = self.maybe(|own| own.0.u8(..=100));
        config.initial_backoff = self.maybe(|own| own.duration(1..10));
        config.max_backoff = self.maybe(|own| own.duration(10..1_000_000));
        config.client.kubeconfig = self.maybe(|own| own.text().into());
        let election = &mut config.leader_election;
        election.enabled = self.maybe(|own| own.0.bool());
        election.lease_name = self.maybe(|_| "a.lease".to_owned());
        election.lease_namespace = self.maybe(|_| "a-namespace".to_owned());
        election.lease_duration = self.duration(14..17);
        election.renew_deadline = self.duration(9..12);
        election.retry_period = self.duration(1..4);
        config.profiles = self.some(Self::profile);
        config.extenders = self.some(Self::extender);
        config
    }
}
