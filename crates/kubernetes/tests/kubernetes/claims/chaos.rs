//! Pods, faults, restarts and a late watch, drawn from a seed.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use bayplan_framework::engine::Path;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::harness::{Harness, list, text};
use crate::objects::*;
use crate::server::Fate;

const NODES: [&str; 3] = ["n0", "n1", "n2"];
const PLUGIN: &str = "plugin";
const GPUS: usize = 2;

fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn arrive(harness: &Harness, random: &mut Rng, number: usize) {
    let members = random.choice([1, 1, 1, 2, 3]).unwrap();
    let (count, share) = random.choice([(1, 100), (1, 100), (2, 100), (1, 30), (1, 50), (1, 70)]).unwrap();
    let (priority, cpu, kind) =
        (random.choice([0, 0, 0, 5]).unwrap(), random.choice(["500m", "1", "2"]).unwrap(), random.u8(..14));
    for member in 0..members {
        let pod_name = format!("p{number:03}-{member}");
        let mut pod = with(pod(&pod_name, cpu), "spec.priority", priority);
        if members > 1 {
            pod = in_gang(pod, &format!("g{number}"), members);
        }
        if kind < 2 {
            pod = using(pod, &format!("shared{kind}"));
        } else if kind < 9 {
            harness.server.put(gpu_claim(&pod_name, count, share));
            pod = using(pod, &pod_name);
        }
        if kind >= 10 {
            pod = requesting(pod, count);
        } else if kind >= 8 {
            harness.server.put(volume_claim(&pod_name));
            harness.server.put(local_volume(&pod_name, random.choice(NODES).unwrap()));
            pod = mounting(pod, &pod_name);
        }
        harness.server.put(pod);
    }
}

/// What the controller of claims does, whenever it gets round to it.
fn collect_claims(harness: &Harness) {
    for claim in harness.server.all(Some("ResourceClaim")) {
        let users = list(&claim["status"]["reservedFor"]);
        let left: Vec<_> =
            users.iter().filter(|user| !harness.server.find("Pod", text(&user["name"])).is_null()).collect();
        if left.len() < users.len() {
            let status = if left.is_empty() {
                json!({"allocation": null, "reservedFor": null})
            } else {
                json!({"reservedFor": left})
            };
            harness.server.patch("ResourceClaim", name(&claim), &json!({"status": status}));
        }
    }
}

/// Checks that every bound pod could start, and returns what is in use of each node's CPU and of each device.
fn audit(harness: &Harness) -> BTreeMap<(String, String), u64> {
    let (mut used, mut counted) = (BTreeMap::new(), Vec::new());
    for pod in harness.server.all(Some("Pod")) {
        let Some(node) = pod["spec"]["nodeName"].as_str() else { continue };
        *used.entry((node.to_owned(), "cpu".to_owned())).or_default() += cpu(&pod);
        if let Some(claim) = pod["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"].as_str() {
            let volume = harness.server.find(
                "PersistentVolume",
                text(&harness.server.find("PersistentVolumeClaim", claim)["spec"]["volumeName"]),
            );
            assert_eq!(volume["spec"]["nodeAffinity"], local_volume("", node)["spec"]["nodeAffinity"]);
        }
        let made = pod["status"]["extendedResourceClaimStatus"]["resourceClaimName"].as_str();
        let devices = made.map_or(0, |claim| harness.allocation(claim).matches("/gpu").count() as u64);
        if node == PLUGIN {
            *used.entry((node.to_owned(), GPU.to_owned())).or_default() += extended(&pod) * 100 / GPUS as u64;
            assert_eq!(made, None, "{} has a device plugin", name(&pod));
        } else {
            assert_eq!(devices, extended(&pod), "{} has other devices than it requests", name(&pod));
        }
        let Some(claim) = made.or(pod["spec"]["resourceClaims"][0]["resourceClaimName"].as_str()) else {
            continue;
        };
        let status = harness.server.find("ResourceClaim", claim)["status"].clone();
        assert!(
            list(&status["reservedFor"]).iter().any(|user| user["name"] == name(&pod)),
            "{} runs without its claim",
            name(&pod)
        );
        for result in list(&status["allocation"]["devices"]["results"])
            .iter()
            .filter(|_| !counted.contains(&claim.to_owned()))
        {
            assert_eq!(result["pool"], node);
            let share: u64 = text(&result["consumedCapacity"]["share"]).parse().unwrap();
            *used.entry((node.to_owned(), text(&result["device"]).to_owned())).or_default() += share;
        }
        counted.push(claim.to_owned());
    }
    assert!(used.values().all(|percent| *percent <= 100), "overfilled: {used:?}");
    used
}

fn extended(pod: &Value) -> u64 {
    pod["spec"]["containers"][0]["resources"]["requests"][GPU].as_u64().unwrap_or(0)
}

/// As a percentage of a node's.
fn cpu(pod: &Value) -> u64 {
    match text(&pod["spec"]["containers"][0]["resources"]["requests"]["cpu"]) {
        "500m" => 12,
        cores => 25 * cores.parse::<u64>().unwrap(),
    }
}

/// No pod that has only a claim of its own, or an extended resource, waits while there is room for it.
fn check_rest(harness: &Harness) {
    let used = audit(harness);
    let free = |node: &str, what: &str| 100 - used.get(&(node.to_owned(), what.to_owned())).unwrap_or(&0);
    for pod in harness.server.all(Some("Pod")) {
        let claim = harness.server.find("ResourceClaim", name(&pod));
        if pod["spec"]["nodeName"].is_string()
            || (claim.is_null() && extended(&pod) == 0)
            || !pod["metadata"]["labels"].is_null()
            || !pod["spec"]["volumes"].is_null()
        {
            continue;
        }
        let request = &claim["spec"]["devices"]["requests"][0]["exactly"];
        let count = request["count"].as_u64().unwrap_or(extended(&pod));
        let share = request["capacity"]["requests"]["share"].as_u64().unwrap_or(100);
        let fits = |node: &&str| {
            free(node, "cpu") >= cpu(&pod) + 4
                && (0..GPUS).filter(|gpu| free(node, &format!("gpu{gpu}")) >= share).count() as u64 >= count
        };
        assert_eq!(NODES.into_iter().find(fits), None, "{} waits: {}", name(&pod), harness.why(name(&pod)));
    }
}

fn play(seed: u64, path: Path) -> Harness {
    let holds_room = seed.is_multiple_of(3);
    let preset = if seed.is_multiple_of(2) { "preset = 'gpu'" } else { "" };
    let config = format!("{preset}\n[reservations]\nenabled = {holds_room}\nafter = '5s'");
    let objects = NODES.iter().flat_map(|name| [node(name), gpus(name, GPUS)]);
    let others = [
        extended_class(),
        plugin_node(PLUGIN, GPUS),
        storage_class("kubernetes.io/no-provisioner"),
        gpu_claim("shared0", 1, 100),
        gpu_claim("shared1", 1, 50),
    ];
    let (mut harness, mut random) =
        (Harness::configured(&config, path, objects.chain(others)), Rng::with_seed(seed));
    for step in 0..300 {
        match random.u8(..100) {
            0..8 => arrive(&harness, &mut random, step),
            8..19 => random
                .choice(harness.server.all(Some("Pod")))
                .iter()
                .for_each(|pod| harness.server.delete("Pod", name(pod))),
            19..24 => harness
                .server
                .fates
                .0
                .send(random.choice([Fate::Refused, Fate::StoredButUnanswered]).unwrap())
                .unwrap(),
            24..30 => harness.server.refuses_binds.store(random.u8(..3) == 0, SeqCst),
            30..36 => collect_claims(&harness),
            36..42 => _ = harness.bind_volumes(),
            42..55 => harness.now += Duration::from_secs(2),
            55..57 => harness.restart(),
            _ => {}
        }
        harness.turn(random.usize(..5));
        audit(&harness);
    }
    harness.server.refuses_binds.store(false, SeqCst);
    harness.server.fates.1.try_iter().for_each(drop);
    for _ in 0..5 {
        collect_claims(&harness);
        harness.bind_volumes().wait(11);
    }
    if !holds_room {
        check_rest(&harness);
    }
    harness
}

#[test]
fn no_device_or_volume_is_given_twice_and_none_is_lost() {
    let seeds = std::env::var("BAYPLAN_SEEDS").map_or(24, |count| count.parse().unwrap());
    let mut bound = 0;
    for seed in 0..seeds {
        println!("seed {seed}");
        let [fast, plain] = [Path::Fast, Path::Plain].map(|path| play(seed, path));
        assert_eq!((fast.server.all(None), &fast.said), (plain.server.all(None), &plain.said));
        let faults = fast
            .said
            .values()
            .flatten()
            .filter(|said| said.contains("panicked") || said.contains("two answers"));
        assert_eq!(faults.collect::<Vec<_>>(), [""; 0]);
        bound += fast.places().matches("@n").count();
    }
    assert!(bound as u64 > 3 * seeds, "only {bound} pods were bound");
}
