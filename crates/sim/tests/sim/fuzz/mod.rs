//! Seeded damage to good samples. `FUZZ_ROUNDS=100` runs a hundred times as many cases.

mod checks;

use std::panic::catch_unwind;

use fastrand::Rng;

/// What parsers tend to trip over, with `|` between.
const TRAPS: &str = include_str!("samples/traps.txt");

/// Makes one edit: to a few bytes, to a word, or to a line.
fn damage(bytes: &mut Vec<u8>, random: &mut Rng) {
    let at = random.usize(..=bytes.len());
    let around = |at: usize, is_inside: fn(&u8) -> bool| {
        at - bytes[..at].iter().rev().take_while(|byte| is_inside(byte)).count()
            ..at + bytes[at..].iter().take_while(|byte| is_inside(byte)).count()
    };
    let word = |at| around(at, |byte| byte.is_ascii_alphanumeric() || b"-./".contains(byte));
    let line = |at| around(at, |byte| *byte != b'\n');
    let trap = random.choice(TRAPS.trim_end().split('|').collect::<Vec<_>>()).unwrap().as_bytes().to_vec();
    let elsewhere = random.usize(..=bytes.len());
    let (range, replacement) = match random.u8(..10) {
        0 => (at..at, vec![random.u8(..)]),
        1 => (at..bytes.len().min(at + random.usize(1..8)), Vec::new()),
        2 => (at..at, trap),
        3 => (line(at), Vec::new()),
        4 => (line(at), bytes[line(elsewhere)].to_vec()),
        5 | 6 => (word(at), bytes[word(elsewhere)].to_vec()),
        _ => (word(at), trap),
    };
    bytes.splice(range, replacement);
}

fn fuzz(check: fn(&[u8]) -> bool, samples: &[&str], cases: u64) {
    assert!(samples.iter().all(|sample| check(sample.as_bytes())), "every sample is good");
    let cases = cases * std::env::var("FUZZ_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let is_accepted = |seed: &u64| {
        let mut random = Rng::with_seed(*seed);
        let mut bytes = random.choice(samples).unwrap().as_bytes().to_vec();
        (0..random.u8(1..4)).for_each(|_| damage(&mut bytes, &mut random));
        catch_unwind(|| check(&bytes))
            .unwrap_or_else(|_| panic!("seed {seed}:\n{}", String::from_utf8_lossy(&bytes)))
    };
    let accepted = (0..cases).filter(is_accepted).count() as u64;
    assert!(
        (cases / 20..cases).contains(&accepted),
        "{accepted} of {cases} pass, so one outcome goes untested"
    );
}

#[test]
fn values() {
    fuzz(checks::value, &include_str!("samples/values.txt").lines().collect::<Vec<_>>(), 20_000);
}

#[test]
fn configuration_files() {
    let samples = [
        include_str!("samples/native.toml"),
        include_str!("samples/kube-scheduler.yaml"),
        include_str!("samples/volcano.yaml"),
        include_str!("../../../../config/tests/config/queues.yaml"),
    ];
    fuzz(checks::configuration, &samples, 1500);
}

#[test]
fn manifests() {
    let samples = [
        include_str!("samples/small.yaml"),
        include_str!("samples/workloads.yaml"),
        include_str!("samples/dump.json"),
    ];
    fuzz(checks::manifests, &samples, 600);
}

#[test]
fn labels_and_annotations() {
    fuzz(
        checks::annotations,
        &include_str!("samples/annotations.txt").split("\n\n").collect::<Vec<_>>(),
        1000,
    );
}
