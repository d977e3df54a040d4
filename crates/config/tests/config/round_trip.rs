use std::num::{NonZeroU32, NonZeroUsize};
use std::time::{Duration, SystemTime};

use bayplan_config::{Config, ExtenderSettings, ManagedResource, Pem, Scoring};
use bayplan_framework::profile::{Disabled, Enabled, PluginChoice, Point, ProfileSpec};
use bayplan_objects::{Acl, ApplicationOrder, FlavorSettings, QueuePath, QueueSettings, UserLimit};
use bayplan_resources::{Limit, ResourceName};
use bayplan_scheduler::{
    Booking, DeclaredShares, EndedGangs, EvictionMode, Flavor, NameList, PartitionSettings, PlacementRule,
    QueueSource, UserFilter,
};
use fastrand::Rng;
use serde_json::Value;

use crate::config;

const FLAVORS: [&str; 3] = ["max", "h100.sxm", "A-100"];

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
        Duration::new(self.0.u64(seconds), self.maybe(|maker| maker.0.u32(..1_000_000_000)).unwrap_or(0))
    }

    fn value(&mut self, depth: u8) -> Value {
        match self.0.u8(..if depth == 0 { 4 } else { 6 }) {
            0 => self.0.bool().into(),
            1 => self.0.i64(..).into(),
            2 => self.0.choice([0.5, -3.0, 1e300, 1e-9]).into(),
            3 => self.text().into(),
            4 => self.some(|maker, _| maker.value(depth - 1)),
            _ => self.table(depth - 1),
        }
    }

    fn table(&mut self, depth: u8) -> Value {
        self.some(|maker, _| (maker.text(), maker.value(depth)))
    }

    fn choice(&mut self) -> PluginChoice {
        let scorers = ["ImageLocality", "NodeAffinity", "TaintToleration"];
        let enabled = self.some(|maker, index| Enabled::new(scorers[index], maker.0.u32(..3)));
        PluginChoice { enabled, disabled: Disabled::Named(self.some(|_, index| scorers[2 - index].into())) }
    }

    fn profile(&mut self, index: usize) -> ProfileSpec {
        let mut profile = ProfileSpec::new(format!("{}{index}", self.text()));
        profile.multi_point = self.choice();
        profile.points.extend(
            self.maybe(|maker| (Point::Score, PluginChoice { disabled: Disabled::All, ..maker.choice() })),
        );
        profile.arguments.extend(self.maybe(|maker| ("Opaque".into(), maker.table(3))));
        profile.percentage_of_nodes_to_score = self.maybe(|maker| maker.0.u8(..=100));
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
        extender.managed_resources = self.some(|maker, number| {
            ManagedResource::new(ResourceName::new(&format!("example.com/r{index}-{number}")), maker.0.bool())
        });
        extender.tls.ca = self.maybe(Self::pem);
        extender.tls.insecure = extender.tls.ca.is_none() && self.0.bool();
        extender.tls.server_name = self.maybe(Self::text);
        (extender.tls.cert, extender.tls.key) = self.maybe(|maker| (maker.pem(), maker.pem())).unzip();
        extender
    }

    /// Each value is a number from `range`, times a unit of its own.
    fn resources(&mut self, range: std::ops::Range<u128>) -> Limit {
        let units = [("cpu", 250), ("memory", 1 << 58), ("nvidia.com/gpu", 1)];
        let limit = self.maybe(|maker| {
            maker.some(|maker, at| (units[at].0.into(), maker.0.u128(range.clone()) * units[at].1))
        });
        limit.unwrap_or(Limit::NONE)
    }

    fn name<T: for<'a> From<&'a str>>(&mut self, suffix: impl std::fmt::Display) -> T {
        format!("{}{suffix}", self.text()).as_str().into()
    }

    fn user_limit(&mut self, index: usize) -> UserLimit {
        let mut limit = UserLimit::default();
        limit.description = self.maybe(Self::text).unwrap_or_default();
        limit.users = self.some(|maker, at| maker.name(format!("{index}/{at}")));
        limit.groups = self.some(|maker, at| maker.name(format!("{index}/{at}")));
        limit.groups.extend(limit.users.is_empty().then(|| self.name(format!("only {index}"))));
        limit.max = self.resources(0..99);
        limit.max_applications = NonZeroU32::new(self.0.u32(u32::from(limit.max.is_none())..3));
        limit
    }

    fn leaf(&mut self) -> QueueSettings {
        let mut queue = QueueSettings::default();
        (queue.guaranteed, queue.max) = (self.resources(0..9).bounds(), self.resources(9..99));
        // Those of a whole tree add up to less than any max.
        queue.flavors = self.some(|maker, at| {
            let mut flavor = FlavorSettings::default();
            flavor.guaranteed.set(ResourceName::CPU, maker.0.u128(..9));
            flavor.max = maker.resources(1..99);
            (FLAVORS[at].to_owned(), flavor)
        });
        queue.weight = self.maybe(|maker| maker.0.u32(..3));
        queue.max_applications = NonZeroU32::new(self.0.u32(..3));
        queue.limits = self.some(Self::user_limit);
        queue.priority_offset = self.maybe(|maker| maker.0.i32(..)).unwrap_or(0);
        let orders = [
            ApplicationOrder::Fifo,
            ApplicationOrder::StrictFifo,
            ApplicationOrder::Fair,
            ApplicationOrder::ResponseRatio,
        ];
        queue.order = self.maybe(|maker| maker.0.choice(orders).unwrap());
        [queue.priority_fence, queue.is_closed, queue.preemption_fence] = [(); 3].map(|()| self.0.bool());
        [queue.priority_first, queue.reclaimable, queue.preemptable, queue.movable] =
            [(); 4].map(|()| self.maybe(|maker| maker.0.bool()));
        queue.submit = self.maybe(|maker| {
            let mut acl = Acl::default();
            (acl.users, acl.groups) = (maker.some(Self::name), maker.some(Self::name));
            acl
        });
        queue.namespaces = self.maybe(|maker| maker.some(|_, at| format!("space-{at}")));
        [queue.preemption_delay, queue.min_runtime, queue.quota_preemption_delay] =
            [(); 3].map(|()| self.maybe(|maker| maker.duration(0..3)));
        queue.max_runtime = self.maybe(|maker| maker.duration(1..100_000));
        queue.properties = self.some(|maker, _| (maker.text(), maker.maybe(Self::text).unwrap_or_default()));
        queue
    }

    fn queue(&mut self, _: usize) -> (QueuePath, QueueSettings) {
        let names: Vec<_> =
            self.some(|maker, _| maker.0.choice(["root", "a", "template", "b:#/@-_1"]).unwrap());
        let mut queue = self.maybe(Self::leaf).unwrap_or_default();
        queue.reserved = self.resources(0..3).bounds();
        queue.is_parent = self.0.bool();
        queue.template = self.maybe(|maker| maker.maybe(Self::leaf).unwrap_or_default().into());
        (names.into_iter().fold(QueuePath::root(), |path, name| path.child(name).unwrap()), queue)
    }

    fn rule(&mut self) -> PlacementRule {
        let sources = [
            QueueSource::Provided,
            QueueSource::User,
            QueueSource::Tag(self.name("")),
            QueueSource::Fixed("a.b".into()),
        ];
        let mut rule = PlacementRule::new(self.0.choice(sources).unwrap());
        rule.create = self.0.bool();
        rule.parent = (self.0.u8(..3) == 0).then(|| self.rule().into());
        rule.filter = self.maybe(|maker| {
            let mut filter = UserFilter::default();
            filter.denies = maker.0.bool();
            [filter.users, filter.groups] = [(); 2].map(|()| {
                let names = maker.maybe(|maker| NameList::Exactly(maker.some(Self::name)));
                names.unwrap_or_else(|| NameList::Matching(r#"^\w+['"]$"#.parse().unwrap()))
            });
            filter
        });
        rule
    }

    fn partition(&mut self, name: &str) -> PartitionSettings {
        let mut partition = PartitionSettings::new(name);
        if name != PartitionSettings::DEFAULT_NAME {
            partition.node_selector = self.some(|_, at| format!("a.io/pool={at}").parse().unwrap());
        }
        partition.queues = self.some(Self::queue);
        partition.placement = self.some(|maker, _| maker.rule());
        partition.default_queue = self.maybe(|_| "default".into());
        let switches = &mut partition.preemption;
        [switches.reclaim, switches.priority, switches.priority_shields] = [(); 3].map(|()| self.0.bool());
        [switches.reclaim_heeds_budgets, switches.priority_heeds_budgets] = [(); 2].map(|()| self.0.bool());
        [switches.required_node, switches.foreign_victims, switches.priority_crosses_queues] =
            [(); 3].map(|()| self.0.bool());
        switches.spared_namespaces = self.some(|_, at| format!("space-{at}").into());
        [switches.reclaim_ends_gangs, switches.priority_ends_gangs] = [(); 2]
            .map(|()| self.0.choice([EndedGangs::Any, EndedGangs::SinglePods, EndedGangs::None]).unwrap());
        partition
    }

    fn booking(&mut self, index: usize) -> Booking {
        let from = SystemTime::UNIX_EPOCH + self.duration(0..1 << 36);
        let mut booking =
            Booking::new(["z.1", "Rack-7", "until"][index], from, from + self.duration(1..1 << 30));
        booking.node_selector = self.some(|_, at| format!("a.io/rack={index}-{at}").parse().unwrap());
        booking.nodes = NonZeroUsize::new(self.0.usize(usize::from(booking.node_selector.is_empty())..3));
        booking.queue = self.maybe(|maker| maker.queue(0).0).filter(|path| path.depth() > 0);
        booking
    }

    fn config(&mut self) -> Config {
        let mut config = Config::default();
        config.parallelism = NonZeroUsize::new(self.0.usize(..4));
        config.percentage_of_nodes_to_score = self.maybe(|maker| maker.0.u8(..=100));
        config.initial_backoff = self.maybe(|maker| maker.duration(1..10));
        config.max_backoff = self.maybe(|maker| maker.duration(10..1_000_000));
        config.client.kubeconfig = self.maybe(|maker| maker.text().into());
        config.client.qps = self.maybe(|maker| maker.0.u32(..3));
        config.client.burst = NonZeroU32::new(self.0.u32(..3));
        config.client.request_timeout = self.maybe(|maker| maker.duration(1..100));
        config.client.max_binds_in_flight = NonZeroUsize::new(self.0.usize(..3));
        let election = &mut config.leader_election;
        election.enabled = self.maybe(|maker| maker.0.bool());
        election.lease_name = self.maybe(|_| "a.lease".to_owned());
        election.lease_namespace = self.maybe(|_| "a-namespace".to_owned());
        election.lease_duration = self.duration(14..17);
        election.renew_deadline = self.duration(9..12);
        election.retry_period = self.duration(1..4);
        let partitions = ["default", "z.1", "Edge"].map(|name| self.maybe(|maker| maker.partition(name)));
        config.partitions = partitions.into_iter().flatten().collect();
        config
            .partitions
            .retain(|partition| *partition != PartitionSettings::new(PartitionSettings::DEFAULT_NAME));
        config.flavors =
            FLAVORS.map(|name| Flavor::new(name, vec![format!("a.io/model={name}").parse().unwrap()])).into();
        config.bookings = self.some(Self::booking);
        config.fairness_half_life = self.maybe(|maker| maker.duration(1..1_000_000));
        let shares = [DeclaredShares::Either, DeclaredShares::Weight, DeclaredShares::Deserved];
        config.declared_shares = self.maybe(|maker| maker.0.choice(shares).unwrap());
        config.pack_gpus = self.maybe(|maker| maker.0.bool());
        config.bare_labels = self.0.bool();
        let reservations = &mut config.reservations;
        (reservations.enabled, reservations.backfill) = (self.0.bool(), self.0.bool());
        reservations.after = self.maybe(|maker| maker.duration(0..40));
        reservations.lapse_after = self.duration(599..602);
        reservations.max_percent = self.0.u8(98..=100);
        reservations.max_holders = NonZeroUsize::new(self.0.usize(1..6)).unwrap();
        let gangs = &mut config.gangs;
        (gangs.bind_timeout, gangs.replacement_grace) = (self.duration(299..302), self.duration(0..40));
        gangs.below_minimum_timeout = self.maybe(|maker| maker.duration(1..10));
        gangs.topology_levels = self.some(|_, at| format!("a.io/level-{at}").into());
        (gangs.controller_wait, gangs.priority_classes) = (self.duration(0..62), self.0.bool());
        gangs.from_owners = self.0.bool();
        let brakes = &mut config.brakes;
        brakes.evictions =
            self.0.choice([EvictionMode::On, EvictionMode::DryRun, EvictionMode::Off]).unwrap();
        brakes.evictions_per_minute = NonZeroU32::new(300 * self.0.u32(..3));
        (brakes.holds, brakes.paused_queues) = (self.0.bool(), self.some(|maker, at| maker.queue(at).0));
        config.chargeback_label = self.maybe(|_| "a.io/model".into());
        config.forecast_interval = self.maybe(|maker| maker.duration(0..3));
        config.scoring = self.maybe(|maker| {
            let mut scoring = Scoring::default();
            scoring.plugins = maker.choice().enabled;
            scoring.arguments.extend(maker.maybe(|maker| ("Opaque".into(), maker.table(2))));
            scoring
        });
        config.profiles = self.some(Self::profile);
        config.extenders = self.some(Self::extender);
        config
    }
}
