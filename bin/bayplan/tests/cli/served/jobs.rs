//! The page's list of jobs, and its timeline.

use xtask::Browser;

use super::Site;
use crate::jobs::backlog;

const BOOKING: &str = "
[bookings.firmware]
node-selector = ['kubernetes.io/hostname=b']
from = 2030-01-01T06:00:00Z
until = 2030-01-01T08:00:00Z
";

#[test]
fn running_work_holds_starts_and_bookings_are_on_one_axis() {
    let Some(browser) = Browser::start_or_skip() else { return };
    let workspace = backlog();
    workspace.write("booking.toml", BOOKING);
    let site = Site::start(&workspace, "--config booking.toml");
    for (width, height) in [(360, 740), (1400, 900)] {
        browser.resize(width, height);
        browser.open(&format!("{}/#/jobs", site.url));
        browser.sees(".job", "research/urgent");
        browser.sees("#view", "3 of 3");
        browser.screenshot("jobs");
        let edge = |kind: &str, side: &str| {
            let edge = format!("document.querySelector('.track .{kind}').getBoundingClientRect().{side}");
            browser.evaluate(&edge).as_f64().unwrap()
        };
        // The hold ends, and its holder starts, when the running job ends.
        for other in [edge("held", "right"), edge("waiting", "left")] {
            assert!((edge("used", "right") - other).abs() < 1.0);
        }
        assert!(
            edge("used", "left") < edge("held", "left") && edge("waiting", "right") < edge("booked", "left")
        );
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);

        browser.click(".job small a", "ana");
        browser.waits_until("document.querySelectorAll('.job').length === 1");
        browser.click(".job a", "research/train");
        browser.sees("#detail .badge", "No node");
    }
    assert_eq!(browser.console_errors(), serde_json::json!([]));
}
