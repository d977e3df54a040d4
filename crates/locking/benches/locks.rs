//! Ranked locks beside bare `parking_lot` ones, uncontended, with detection off and then on.

#![expect(clippy::disallowed_types, reason = "the bare locks are the baseline")]

use std::hint::black_box;

use bayplan_locking::{Mutex, RwLock, Token, detector, rank};
use criterion::Criterion;

fn bare(criterion: &mut Criterion) {
    let mutex = parking_lot::Mutex::new(0_u64);
    let rw_lock = parking_lot::RwLock::new(0_u64);
    criterion
        .bench_function("mutex/bare", |b| b.iter(|| *black_box(&mutex).lock() += 1))
        .bench_function("read/bare", |b| b.iter(|| *black_box(&rw_lock).read()))
        .bench_function("write/bare", |b| b.iter(|| *black_box(&rw_lock).write() += 1));
}

fn ranked(criterion: &mut Criterion, name: &str) {
    let mutex = Mutex::<rank::Leaf, _>::new(0_u64);
    let rw_lock = RwLock::<rank::Leaf, _>::new(0_u64);
    let token = &mut Token::root();
    criterion
        .bench_function(&format!("mutex/{name}"), |b| b.iter(|| *black_box(&mutex).lock(token) += 1))
        .bench_function(&format!("read/{name}"), |b| b.iter(|| *black_box(&rw_lock).read(token)))
        .bench_function(&format!("write/{name}"), |b| b.iter(|| *black_box(&rw_lock).write(token) += 1));
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    bare(&mut criterion);
    detector::disable();
    ranked(&mut criterion, "ranked");
    detector::configure(|settings| settings.enabled = true);
    ranked(&mut criterion, "detecting");
    criterion.final_summary();
}
