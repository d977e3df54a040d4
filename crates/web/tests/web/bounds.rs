//! Users make up the names of queues and resources, and cannot make up series without end.

use std::sync::Arc;
use std::time::Duration;

use bayplan_objects::{QueueKind, QueueOrigin};

use crate::fixture::{Fixture, NOW, pod, value};

fn count(scrape: &str, start: &str) -> usize {
    scrape.lines().filter(|line| line.starts_with(start)).count()
}

fn overflow(scrape: &str, family: &str) -> Option<f64> {
    value(scrape, &format!(r#"bayplan_label_overflow{{family="{family}"}}"#))
}

#[test]
fn queues_past_the_limit_are_added_up_and_the_dead_leave_nothing_behind() {
    let fixture = Fixture::new();
    fixture.partition.define_queue(
        &"z".parse().unwrap(),
        QueueKind::Leaf,
        QueueOrigin::Configured,
        Arc::default(),
    );
    let mut pods = vec![fixture.submit_to("y.early", pod("p", "cpu=1"))];
    let before = fixture.scrape();
    pods.extend((0..2100).map(|serial| fixture.submit_to(&format!("q{serial}.leaf"), pod("p", "cpu=1"))));

    let scrape = fixture.scrape();
    let pending = |partition, queue| {
        let labels = format!(r#"partition="{partition}",queue="{queue}",resource="pods""#);
        value(&scrape, &format!("bayplan_queue_pending{{{labels}}}"))
    };
    assert_eq!(count(&scrape, "bayplan_queue_running_applications{"), 2001);
    assert_eq!(
        ["root", "root.z", "root.y.early"].map(|queue| pending("default", queue)),
        [2101.0, 0.0, 1.0].map(Some)
    );
    assert_eq!(
        pending("@other@", "@other@"),
        Some(2100.0),
        "each leaf counts once, whatever became of its parent"
    );
    assert_eq!([&before, &scrape].map(|text| overflow(text, "queue")), [0.0, 1.0].map(Some));

    pods.drain(1..).for_each(|pod| fixture.partition.release(&pod, NOW));
    for hours in 1..=2 {
        fixture.cluster.clean_up(NOW + Duration::from_hours(hours));
        fixture.cluster.meter().advance(NOW + Duration::from_hours(hours));
        fixture.scrape();
    }
    assert_eq!(count(&fixture.scrape(), "bayplan_"), count(&before, "bayplan_"));
}

#[test]
fn made_up_resources_are_added_up_and_hide_none_that_a_node_offers() {
    let fixture = Fixture::new();
    fixture.partition.upsert_node(&"n".into(), Arc::new("z.example/gpu=8".parse().unwrap()), true);
    let _stays = fixture.submit("stays", "cpu=1");
    let mut pods = vec![fixture.submit("real", "z.example/gpu=3")];
    pods.extend((0..100).map(|serial| fixture.submit("junk", &format!("a.example/r{serial}=1"))));
    let of_team =
        || count(&fixture.scrape(), r#"bayplan_queue_pending{partition="default",queue="root.team""#);

    assert_eq!(["z.example/gpu", "@other@"].map(|name| fixture.team("pending", name)), [3.0, 72.0].map(Some));
    assert_eq!((of_team(), overflow(&fixture.scrape(), "resource")), (32, Some(1.0)));

    for pod in &pods {
        fixture.partition.release(pod, NOW);
    }
    assert_eq!((of_team(), fixture.team("pending", "@other@")), (32, Some(0.0)));
    fixture.cluster.meter().advance(NOW + Duration::from_hours(1));
    assert_eq!((of_team(), fixture.team("pending", "z.example/gpu")), (3, Some(0.0)));
    assert_eq!(overflow(&fixture.scrape(), "resource"), Some(0.0));
}
