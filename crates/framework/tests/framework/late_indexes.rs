//! An index that is added to a snapshot which holds pods already.

use bayplan_framework::engine::{Engine, Options};
use bayplan_framework::internal::SnapshotExt;
use bayplan_framework::model::Pod;
use bayplan_framework::plugin::{Extensions, Plugin};
use bayplan_framework::profile::ProfileSpec;
use bayplan_framework::snapshot::{Index, Snapshot};
use bayplan_framework::testing::{node, pod};

#[derive(Default)]
struct Seen(usize);

impl Index for Seen {
    fn pod_seen(&mut self, _: &Snapshot, _: &Pod) {
        self.0 += 1;
    }
}

impl Plugin for Seen {
    const NAME: &'static str = "Seen";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.index::<Self>();
    }
}

#[test]
fn it_sees_the_pods_that_run() {
    let mut registry = crate::rig::registry();
    registry.register::<Seen>();
    let start = |profile| Engine::new(&registry, &[profile], Options::default()).unwrap().1;
    let mut snapshot = start(ProfileSpec::new("test"));
    snapshot.set_node(node("a", "cpu=4").build());
    snapshot.place(pod("first", "cpu=1").on("a").build(), &"a".into());
    snapshot.add_missing_indexes(start(ProfileSpec::new("test").enable("Seen", 1)));
    assert_eq!(snapshot.index::<Seen>().0, 1);
}
