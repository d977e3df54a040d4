//! Resource-seconds.

use bayplan_objects::{Meter, Payer};
use proptest::prelude::*;

use super::{amount, at, path};

fn payer(namespace: &str) -> Payer {
    Payer { partition: "default".into(), queue: path("q"), namespace: namespace.into(), node_label: None }
}

/// Of the payer in `namespace` or, with `None`, of those that found no room.
fn seconds(meter: &Meter, namespace: Option<&str>, resource: &str) -> Option<f64> {
    let reading = meter.read().into_iter().find(|reading| reading.payer == namespace.map(payer))?;
    reading.seconds.into_iter().find(|(name, _)| name.as_str() == resource).map(|(_, seconds)| seconds)
}

#[test]
fn nothing_is_billed_from_before_the_meter_runs() {
    let meter = Meter::default();
    let _early = meter.start_pod(payer("a"), &amount("cpu=2"), None, at(0));
    meter.start_pod(payer("a"), &amount("cpu=5"), None, at(0)).stop(at(50));
    meter.advance(at(100));
    assert_eq!(meter.read(), []);
    meter.start(at(100));
    meter.start(at(105));
    meter.advance(at(110));
    assert_eq!(["cpu", "pods"].map(|name| seconds(&meter, Some("a"), name)), [20.0, 10.0].map(Some));
}

#[test]
fn payers_past_the_limit_share_a_total_and_those_that_left_make_room() {
    let (meter, size) = (Meter::default(), amount("cpu=1"));
    meter.start(at(0));
    let start_pod = |serial: usize| meter.start_pod(payer(&serial.to_string()), &size, None, at(0));
    let metered_pods: Vec<_> = (0..Meter::MOST_PAYERS + 7).map(start_pod).collect();
    for metered_pod in metered_pods {
        metered_pod.stop(at(10));
    }

    let gone = 10 + Meter::LINGER.as_secs();
    meter.advance(at(gone - 60));
    assert_eq!((meter.read().len(), seconds(&meter, None, "cpu")), (Meter::MOST_PAYERS + 1, Some(70.0)));
    meter.advance(at(gone));
    assert_eq!(meter.read(), []);
    let _late = meter.start_pod(payer("late"), &size, None, at(gone));
    assert_eq!(seconds(&meter, Some("late"), "cpu"), Some(0.0));
}

#[test]
fn made_up_resources_neither_pile_up_nor_hide_a_real_one() {
    let (meter, node) = (Meter::default(), amount("z.example/gpu=8"));
    meter.start(at(0));
    let junk: Vec<_> = (0..100).map(|serial| format!("a.example/r{serial}=1")).collect();
    let size = amount(&format!("{}, z.example/gpu=2", junk.join(",")));
    let metered_pod = meter.start_pod(payer("a"), &size, Some(&node), at(0));
    let _stays = meter.start_pod(payer("a"), &amount("z.example/gpu=1"), Some(&node), at(0));
    metered_pod.stop(at(10));
    meter.advance(at(10));
    assert_eq!(
        (meter.read()[0].seconds.len(), seconds(&meter, Some("a"), "z.example/gpu")),
        (17, Some(30.0))
    );
    meter.advance(at(10) + Meter::LINGER);
    assert_eq!(meter.read()[0].seconds.len(), 2, "only the pods and the GPUs are still in use");
}

proptest! {
    #![proptest_config(super::sequences::config())]

    #[test]
    fn a_total_is_the_sum_over_pods_of_size_times_time(
        pods in prop::collection::vec((0..3_usize, 1..64_u32, 0..100_u32, 0..100_u32), 1..20),
    ) {
        let (meter, namespaces) = (Meter::default(), ["a", "b", "c"]);
        let mut metered_pods: Vec<_> = pods.iter().map(|_| None).collect();
        let mut expected = [0; 3];
        meter.start(at(0));
        for second in 0..150 {
            let now = at(second.into());
            meter.advance(now);
            for (namespace, total) in namespaces.into_iter().zip(expected) {
                let read = seconds(&meter, Some(namespace), "cpu").unwrap_or(0.0);
                prop_assert_eq!(read.to_bits(), (f64::from(total) / 4.0).to_bits());
            }
            for (&(owner, quarters, start, length), metered_pod) in pods.iter().zip(&mut metered_pods) {
                if second == start {
                    let size = amount(&format!("cpu={}m", quarters * 250));
                    *metered_pod = Some(meter.start_pod(payer(namespaces[owner]), &size, None, now));
                }
                if let Some(metered_pod) = metered_pod.take_if(|_| second == start + length) {
                    metered_pod.stop(now);
                }
                expected[owner] += if metered_pod.is_some() { quarters } else { 0 };
            }
        }
    }
}
