//! kube-scheduler's rules for merging lists of plugins, and the mistakes that a profile can have.

use bayplan_framework::engine::{Engine, Options};
use bayplan_framework::plugin::{
    Assignment, Bind, BindError, Bound, Candidates, Context, ContextMut, Extensions, Filter, Plugin,
    PreFilter, Score, Status, Verdict,
};
use bayplan_framework::profile::{
    ArgumentError, Disabled, Enabled, NoArguments, PluginChoice, Point, Problem, ProfileError, ProfileSpec,
    Registry,
};
use bayplan_framework::snapshot::NodeView;
use serde_json::json;

#[derive(Default)]
struct Letter<const N: usize>;

impl<const N: usize> Plugin for Letter<N> {
    const NAME: &'static str = ["A", "B", "C", "D", "E"][N];
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.pre_filter().filter().score();
    }
}

impl<const N: usize> PreFilter for Letter<N> {
    fn pre_filter(&self, _: &mut ContextMut<'_>, (): &mut ()) -> Result<Candidates, Status> {
        Ok(Candidates::All)
    }
}

impl<const N: usize> Filter for Letter<N> {
    fn filter(&self, _: &Context<'_>, (): &(), _: NodeView<'_>) -> Verdict {
        Ok(())
    }
}

impl<const N: usize> Score for Letter<N> {
    fn score(&self, _: &Context<'_>, (): &(), _: NodeView<'_>) -> Result<i32, Status> {
        Ok(0)
    }
}

struct Binder;

#[derive(serde::Deserialize)]
struct BinderArguments {
    retries: Option<u8>,
}

impl Plugin for Binder {
    const NAME: &'static str = "Binder";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.bind();
    }
}

impl Bind for Binder {
    async fn bind(&self, _: &Assignment, (): &()) -> Result<Bound, BindError> {
        Ok(Bound::Yes)
    }
}

/// The defaults are `Fifo A:3 B:2 C:1 Binder`.
fn registry() -> Registry {
    let mut registry = crate::rig::registry();
    registry.register::<Letter<0>>().enable_by_default::<Letter<0>>(3);
    registry.register::<Letter<1>>().enable_by_default::<Letter<1>>(2);
    registry.register::<Letter<2>>().enable_by_default::<Letter<2>>(1);
    registry.register::<Letter<3>>().register::<Letter<4>>();
    registry.register_with(|BinderArguments { retries }, _| match retries {
        Some(0) => Err(ArgumentError::new("retries", "must be positive")),
        _ => Ok(Binder),
    });
    registry.enable_by_default::<Binder>(1);
    registry
}

/// Reads `A` or `A:5` as enabled, and `-A` or `-*` as disabled.
fn choice(words: &str) -> PluginChoice {
    let (off, on): (Vec<_>, Vec<_>) = words.split_whitespace().partition(|word| word.starts_with('-'));
    let enabled = on.into_iter().map(|word| word.split_once(':').unwrap_or((word, "0")));
    PluginChoice {
        enabled: enabled.map(|(name, weight)| Enabled::new(name, weight.parse().unwrap())).collect(),
        disabled: match off[..] {
            ["-*"] => Disabled::All,
            _ => Disabled::Named(off.iter().map(|word| word[1..].into()).collect()),
        },
    }
}

fn profile(multi_point: &str, points: &[(Point, &str)]) -> ProfileSpec {
    let mut profile = ProfileSpec::new("one");
    profile.multi_point = choice(multi_point);
    profile.points = points.iter().map(|(point, words)| (*point, choice(words))).collect();
    profile
}

fn listed(profile: ProfileSpec, point: Point) -> String {
    let (engine, _) = Engine::new(&registry(), &[profile], Options::default()).unwrap();
    let words = engine.profiles()[0].plugins_at(point).map(|(name, weight)| format!("{name}:{weight}"));
    words.collect::<Vec<_>>().join(" ")
}

fn scores(multi_point: &str, score: &str) -> String {
    listed(profile(multi_point, &[(Point::Score, score)]), Point::Score)
}

fn errors(registry: &Registry, profiles: &[ProfileSpec]) -> Vec<ProfileError> {
    Engine::new(registry, profiles, Options::default()).unwrap_err().0
}

#[test]
fn the_defaults_run_in_order_at_the_points_that_they_implement() {
    assert_eq!(scores("", ""), "A:3 B:2 C:1");
    assert_eq!(listed(profile("", &[]), Point::Bind), "Binder:1");
    assert_eq!(listed(profile("", &[]), Point::Permit), "");
}

#[test]
fn multi_point_drops_the_defaults_that_it_disables() {
    assert_eq!(scores("-B", ""), "A:3 C:1");
    assert_eq!(scores("-* Fifo Binder C A", ""), "C:1 A:1");
}

#[test]
fn a_default_that_is_enabled_again_keeps_its_place_and_takes_the_new_weight() {
    assert_eq!(scores("B:7 A:5", ""), "A:5 B:7 C:1");
}

#[test]
fn other_plugins_are_appended() {
    assert_eq!(scores("E:4 D", ""), "A:3 B:2 C:1 E:4 D:1");
}

#[test]
fn disabling_and_enabling_moves_a_plugin_last() {
    assert_eq!(scores("-A A:3", ""), "B:2 C:1 A:3");
    assert_eq!(scores("", "-A A:3"), "B:2 C:1 A:3");
}

#[test]
fn a_point_that_disables_all_has_just_its_own_list() {
    assert_eq!(scores("E", "-* D C A"), "D:1 C:1 A:1");
}

#[test]
fn a_point_puts_repeated_plugins_first_then_inherited_ones_then_its_own() {
    assert_eq!(scores("D", "E D C"), "D:1 C:1 A:3 B:2 E:1");
}

#[test]
fn a_change_at_one_point_leaves_the_others_alone() {
    let changed = || profile("", &[(Point::Score, "-A D")]);
    assert_eq!(listed(changed(), Point::Score), "B:2 C:1 D:1");
    assert_eq!(listed(changed(), Point::Filter), "A:3 B:2 C:1");
}

#[test]
fn a_weight_under_score_beats_one_under_multi_point() {
    assert_eq!(scores("A:5", "A:9"), "A:9 B:2 C:1");
}

#[test]
fn no_weight_means_one_and_not_the_default() {
    assert_eq!(scores("A", ""), "A:1 B:2 C:1");
    assert_eq!(scores("A:5", "A"), "A:1 B:2 C:1");
}

#[test]
fn disabling_an_unknown_name_is_accepted() {
    assert_eq!(scores("-Nothing", "-Nobody"), "A:3 B:2 C:1");
}

#[test]
fn a_filter_keeps_the_pre_filter_that_prepares_its_state() {
    let profile = profile("", &[(Point::PreFilter, "-*"), (Point::Filter, "-* B D")]);
    assert_eq!(listed(profile, Point::PreFilter), "B:1 D:1");
}

#[test]
fn every_mistake_is_reported_at_once() {
    let first = profile("Bindr D:50000000", &[(Point::Filter, "A A Fifo"), (Point::Bind, "-*")]);
    let first = first.with_arguments("E", json!({"speed": 1}));
    let found = errors(&registry(), &[first, profile("-Fifo", &[])]);

    let unknown_field = ArgumentError::new("speed", "unknown field `speed`, there are no fields");
    let expected = [
        (Some(Point::Filter), Some("A"), Problem::EnabledTwice),
        (None, Some("Bindr"), Problem::UnknownPlugin { nearest: Some("Binder") }),
        (None, Some("E"), Problem::Arguments(unknown_field)),
        (Some(Point::Filter), Some("Fifo"), Problem::PointNotImplemented),
        (None, None, Problem::TooLarge),
        (Some(Point::Bind), None, Problem::NoBinder),
        (None, None, Problem::DuplicateName),
        (Some(Point::QueueSort), None, Problem::QueueSort),
    ];
    let places = found.iter().map(|error| (error.point, error.plugin.as_deref(), error.problem.clone()));
    assert_eq!(places.collect::<Vec<_>>(), expected);
    assert_eq!(
        found[0].to_string(),
        "profile one, plugin A at Filter: it is enabled twice; remove one entry"
    );
}

#[test]
fn profiles_must_give_the_queue_sort_plugin_the_same_arguments() {
    let mut registry = registry();
    registry.register_with(|_: serde_json::Value, _| Ok(crate::rig::Fifo));
    let profiles = [("one", 1), ("two", 1), ("three", 2)]
        .map(|(name, order)| ProfileSpec::new(name).with_arguments("Fifo", json!({"order": order})));
    let found = errors(&registry, &profiles).into_iter().map(|error| (error.profile, error.problem));
    assert_eq!(found.collect::<Vec<_>>(), [("three".into(), Problem::QueueSort)]);
}

#[test]
fn a_factory_that_refuses_or_panics_is_a_mistake_in_the_arguments() {
    let mut registry = registry();
    registry.register_with(|_: NoArguments, _| -> Result<Letter<3>, _> { panic!("boom") });
    let found = errors(&registry, &[profile("D", &[]).with_arguments("Binder", json!({"retries": 0}))]);
    assert_eq!(
        [found[0].to_string(), found[1].to_string()],
        [
            "profile one, plugin Binder: bad arguments: retries: must be positive",
            "profile one, plugin D: bad arguments: the plugin's factory panicked",
        ]
    );
}
