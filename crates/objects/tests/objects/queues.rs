//! Queue paths, the tree, and the cluster above it.

use bayplan_objects::{Cluster, ClusterState, QueuePathError};

use super::*;

#[test]
fn a_cluster_starts_with_the_default_partition_and_its_root() {
    let cluster = Cluster::new();
    assert_eq!(queue_paths(&cluster.partition("default").unwrap()), ["root"]);
    assert!(cluster.partition("other").is_none());
    assert_eq!(cluster.state(), ClusterState::Syncing);
    cluster.mark_synced();
    cluster.mark_synced();
    assert_eq!(cluster.state(), ClusterState::Ready);
}

#[test]
fn paths_are_lower_cased_and_rooted() {
    for (text, full) in [
        ("Team.Dev", "root.team.dev"),
        ("ROOT.team", "root.team"),
        ("root", "root"),
        ("root.root", "root.root"),
        ("rooted", "root.rooted"),
        ("a_:#/@-9", "root.a_:#/@-9"),
    ] {
        assert_eq!(path(text).as_str(), full);
    }
    let child = QueuePath::root().child("Root").unwrap();
    assert_eq!((child.as_str(), child.name(), child.depth()), ("root.root", "root", 1));
}

#[test]
fn a_bad_path_is_refused_with_its_cause() {
    let error = |text: &str| text.parse::<QueuePath>().unwrap_err();
    for text in ["", ".", "root.", "a..b", ".a"] {
        assert!(matches!(error(text), QueuePathError::EmptyName { .. }), "{text}");
    }
    assert!(matches!(error("é"), QueuePathError::BadCharacter { character: 'é', .. }));
    assert_eq!(
        error("a\nb").to_string(),
        r#"queue "a\nb" has '\n' in a name; use only a-z, A-Z, 0-9 and _ : # / @ -"#
    );
    assert!(matches!(QueuePath::root().child("a.b"), Err(QueuePathError::BadCharacter { .. })));

    assert_eq!(path(&"x".repeat(64)).name().len(), 64);
    assert!(matches!(error(&"x".repeat(65)), QueuePathError::NameTooLong { length: 65, .. }));

    let deepest = ["q"; QueuePath::MAX_DEPTH].join(".");
    assert!(matches!(path(&deepest).child("q"), Err(QueuePathError::TooDeep { .. })));
    assert!(matches!(error(&format!("{deepest}.q")), QueuePathError::TooDeep { .. }));
}

#[test]
fn a_leaf_is_made_once_with_its_ancestors_and_listed_depth_first() {
    let partition = partition();
    let [_, first, again, _] =
        ["a-b", "a.z", "A.Z", "a.c"].map(|queue| Arc::clone(application(&partition, queue).queue()));
    assert!(Arc::ptr_eq(&first, &again));
    assert_eq!(queue_paths(&partition), ["root", "root.a", "root.a.c", "root.a.z", "root.a-b"]);
}

#[test]
fn an_application_is_known_by_its_queue_and_id() {
    let partition = partition();
    assert!(Arc::ptr_eq(&application(&partition, "a"), &application(&partition, "a")));
    assert!(!Arc::ptr_eq(&application(&partition, "a"), &application(&partition, "b")));
}
