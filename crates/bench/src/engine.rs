//! What each workload costs the scheduling thread.

use anyhow::Result;

use crate::table::{figure, heading, row};
use crate::{Options, plot, workloads};

/// `peer` is kube-scheduler's mean decision in the basic race, in microseconds.
pub(crate) fn run(options: &Options, peer: Option<f64>) -> Result<()> {
    let columns = ["Workload", "µs for each pod", "Times less than kube-scheduler's basic decision"];
    heading("The engine", &columns[..2 + usize::from(peer.is_some())]);
    let mut bars = Vec::new();
    for (name, workload) in workloads::all().into_iter().filter(|(name, _)| options.wants(name)) {
        let cost = options.median(|| workload(options));
        row(name, [cost].into_iter().chain(peer.map(|peer| peer / cost)).map(figure));
        bars.push((name.to_owned(), cost, plot::BAYPLAN));
    }
    bars.extend(peer.map(|peer| ("kube-scheduler's decision alone, basic".to_owned(), peer, plot::PEER)));
    plot::bars(&options.out.join("engine.svg"), "µs for each pod", &bars)
}
