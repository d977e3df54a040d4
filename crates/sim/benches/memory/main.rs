//! The heap over a day in which no name, label or shape is ever used twice.
//!
//! `cargo bench -p bayplan-sim --bench memory [-- HOURS]` lets a tenant in every 10 seconds, and out again after 10
//! minutes. The bytes are those that conversion and the loop have asked the allocator for and not given back.
#![expect(clippy::print_stdout, reason = "a benchmark's result is its output")]
#![allow(clippy::unwrap_used)]

mod churn;
#[path = "../../tests/sim/live.rs"]
mod live;
mod wave;

use std::time::Duration;

use crate::churn::Churn;

const PACE: Duration = Duration::from_secs(10);
const WAVES_PER_HOUR: u32 = 360;
const WAVES_AT_A_TIME: u32 = 60;

fn main() {
    let hours = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(24);
    let mut churn = Churn::new(PACE, WAVES_AT_A_TIME);
    println!("hour  tenants  nodes now  pods now  evictions  least KiB  mean KiB  most KiB");
    for hour in 1..=hours {
        let kib: Vec<_> = (0..WAVES_PER_HOUR).map(|_| churn.advance() >> 10).collect();
        let (least, most) = (kib.iter().min().unwrap(), kib.iter().max().unwrap());
        let mean = kib.iter().sum::<i64>() / i64::from(WAVES_PER_HOUR);
        let (stats, pods) = (churn.live.scheduler.stats(), churn.live.pods.len());
        println!(
            "{hour:4}  {:7}  {:9}  {pods:8}  {:9}  {least:9}  {mean:8}  {most:8}",
            churn.waves, stats.nodes, stats.evictions
        );
    }
}
