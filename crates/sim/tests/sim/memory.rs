//! Ever-new names leave memory flat.

use std::time::Duration;

use crate::churn::Churn;

#[test]
#[ignore = "probe"]
fn curve() {
    let mut churn = Churn::new(Duration::from_secs(10), 5);
    let start = std::time::Instant::now();
    for _ in 0..30 {
        let bytes: Vec<_> = (0..100).map(|_| churn.advance() >> 10).collect();
        println!("{} {:?} {:?} {:?}", churn.waves, bytes.iter().min(), bytes.iter().max(), start.elapsed());
    }
    for (uid, (pod, report)) in &churn.live.pods {
        println!("{uid} {:?} {:?}", pod.node(), report.as_ref().map(|own| own.reason));
    }
    println!("{:?}", churn.live.scheduler.stats());
}
