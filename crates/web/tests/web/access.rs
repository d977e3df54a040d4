//! Who may read what.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bayplan_web::{AccessDecision, Limits, Monitor, Reviewer, Role, Server};
use tokio::io::AsyncWriteExt;
use tokio::sync::watch;

use crate::client::{Site, eventually, get};
use crate::fixture::Fixture;

#[derive(Clone, Copy, Default)]
enum Behavior {
    #[default]
    Normal,
    Down,
    Revoked,
}

/// `admin` may read all, `scraper` `/metrics`, and `narrow` `/ws/v1/metrics`. The review of a token that begins with `slow` never ends.
#[derive(Clone, Default)]
struct ApiServer {
    behavior: watch::Sender<Behavior>,
    reviews: Arc<AtomicUsize>,
}

impl Reviewer for ApiServer {
    async fn review(&self, token: &str, path: &str) -> Result<AccessDecision, Box<dyn Error + Send + Sync>> {
        self.reviews.fetch_add(1, Relaxed);
        let behavior = *self.behavior.borrow();
        match (behavior, token, path) {
            _ if token.starts_with("slow") => std::future::pending().await,
            (Behavior::Down, ..) => Err("10.0.0.1 refused the connection".into()),
            (Behavior::Normal, "admin", _)
            | (Behavior::Normal, "scraper", "/metrics")
            | (Behavior::Normal, "narrow", "/ws/v1/metrics") => Ok(AccessDecision::Allowed),
            (_, "admin" | "scraper" | "narrow", _) => {
                Ok(AccessDecision::Forbidden { user: format!("<{token}>") })
            }
            _ => Ok(AccessDecision::Unauthenticated),
        }
    }
}

async fn guarded(edit: impl FnOnce(&mut Limits)) -> (Fixture, ApiServer, Site) {
    let (fixture, api) = (Fixture::new(), ApiServer::default());
    fixture.monitor.mark_ready();
    let site = Site::serve(Server::guarded(Arc::clone(&fixture.monitor), api.clone()), edit).await;
    (fixture, api, site)
}

#[tokio::test]
async fn every_path_but_the_probes_and_the_pages_files_needs_a_token_whether_or_not_it_has_a_route() {
    let (fixture, api, site) = guarded(|_| {}).await;
    for probe in ["/healthz", "/livez", "/readyz?verbose"] {
        site.get(probe).await.expect(200, "ok");
        site.get_as("nonsense", probe).await.expect(200, "ok");
    }
    for path in [
        "/metrics",
        "/ws/v1/shadow",
        "/page/../metrics",
        "/later",
        "/healthz/",
        "/healthz/../metrics",
        "/%68ealthz",
    ] {
        site.get(path).await.expect(401, "www-authenticate: bearer");
    }
    for header in ["Basic YTpi", "Bearer", "Bearer   ", "admin", "Bearer \u{e9}"] {
        site.send(&get("/metrics", &format!("Authorization: {header}\r\n")))
            .await
            .expect(401, "Bearer TOKEN");
    }
    assert_eq!((api.reviews.load(Relaxed), fixture.refusals("unauthenticated")), (0, Some(12.0)));

    site.send(&get("/metrics", "authorization: bEARER  scraper\r\n")).await.expect(200, "bayplan_deciding");
    site.send(&get("/metrics", "X-Bayplan-Authorization: Bearer scraper\r\n"))
        .await
        .expect(200, "bayplan_deciding");
    site.get("/").await.expect(200, "content-security-policy: default-src 'none'");
    site.get_as("nonsense", "/metrics").await.expect(401, "does not accept this token");
    let forbidden = site.get_as("scraper", "/later").await;
    forbidden.expect(403, r#"user \"<scraper>\" may not get \"/later\""#);
    assert!(
        forbidden.head.contains("application/json") && forbidden.head.contains("nosniff"),
        "{forbidden:?}"
    );
    site.get_as("admin", "/later").await.expect(404, "no such route");
}

#[tokio::test]
async fn the_metrics_take_no_right_that_the_api_server_honours_too() {
    let (_, _, site) = guarded(|_| {}).await;
    site.get_as("narrow", "/metrics").await.expect(200, "bayplan_deciding");
    site.get_as("narrow", "/ws/v1/shadow").await.expect(403, "may not get");
}

#[tokio::test]
async fn a_standby_turns_away_a_request_for_the_leader() {
    let (fixture, _, site) = guarded(|_| {}).await;
    let request = get("/metrics", "Authorization: Bearer admin\r\nX-Bayplan-Leader-Only: true\r\n");
    site.send(&request).await.expect(200, "bayplan_deciding");
    fixture.link.set(Role::Standby, &[]);
    site.send(&request).await.expect(421, "does not lead");
    site.get_as("admin", "/metrics").await.expect(200, "bayplan_deciding");
}

#[tokio::test]
async fn open_metrics_open_nothing_else() {
    let server = Server::guarded(Fixture::new().monitor, ApiServer::default()).metrics_without_token(true);
    let site = Site::serve(server, |_| {}).await;
    site.get("/metrics").await.expect(200, "bayplan_deciding");
    for path in ["/metrics/", "/metricsx", "/ws/v1/shadow"] {
        site.get(path).await.expect(401, "needs a Kubernetes token");
    }
}

#[tokio::test]
async fn a_decision_is_reused_for_the_same_token_and_path() {
    let (_, api, site) = guarded(|_| {}).await;
    for query in ["", "?a=1", "?a=2"] {
        assert_eq!(site.get_as("scraper", &format!("/metrics{query}")).await.status, 200);
    }
    assert_eq!(api.reviews.load(Relaxed), 1);
    assert_eq!(site.get_as("scraper", "/ws/v1/shadow").await.status, 403);
}

#[tokio::test]
async fn an_outage_locks_out_only_newcomers_and_a_lost_right_is_not_revived_by_one() {
    let (fixture, api, site) = guarded(|limits| limits.access_cache_time = Duration::ZERO).await;
    assert_eq!(site.get_as("scraper", "/metrics").await.status, 200);
    api.behavior.send_replace(Behavior::Down);
    assert_eq!(site.get_as("scraper", "/metrics").await.status, 200);
    let newcomer = site.get_as("admin", "/metrics").await;
    newcomer.expect(503, "could not be checked");
    assert!(!newcomer.body.contains("10.0.0.1"));

    api.behavior.send_replace(Behavior::Revoked);
    assert_eq!(site.get_as("scraper", "/metrics").await.status, 403);
    api.behavior.send_replace(Behavior::Down);
    assert_eq!(site.get_as("scraper", "/metrics").await.status, 503);
    assert_eq!(["review_failed", "forbidden"].map(|cause| fixture.refusals(cause)), [2.0, 1.0].map(Some));
}

#[tokio::test]
async fn slow_reviews_are_capped_even_if_their_clients_leave_and_hold_up_no_known_reader() {
    let (_, api, site) = guarded(|limits| limits.access_cache_time = Duration::ZERO).await;
    assert_eq!(site.get_as("scraper", "/metrics").await.status, 200);
    let mut clients = Vec::new();
    for serial in 0..20 {
        let mut client = site.connect().await;
        let request = get("/metrics", &format!("Authorization: Bearer slow{serial}\r\n"));
        client.write_all(request.as_bytes()).await.unwrap();
        clients.push(client);
    }
    eventually(async || api.reviews.load(Relaxed) > 8).await;
    clients.drain(..10).for_each(drop);
    site.get("/readyz").await.expect(200, "ok");
    assert_eq!(site.get_as("scraper", "/metrics").await.status, 200);
    assert_eq!(api.reviews.load(Relaxed), 2 + 8);
}

#[tokio::test]
async fn a_review_and_the_wait_for_one_have_deadlines() {
    let (_, _, site) = guarded(|limits| limits.review_time = Duration::from_millis(200)).await;
    let ask = |serial| tokio::spawn(async move { site.get_as(&format!("slow{serial}"), "/metrics").await });
    let mut bodies = String::new();
    for request in (0..40).map(ask).collect::<Vec<_>>() {
        let answer = request.await.unwrap();
        answer.expect(503, "retry-after: 1");
        bodies += &answer.body;
    }
    assert!(bodies.contains("could not be checked") && bodies.contains("too many tokens"), "{bodies}");
}

#[tokio::test]
async fn a_local_server_answers_to_no_name_that_a_web_site_could_own() {
    let monitor = Arc::new(Monitor::new(Arc::default(), []));
    let site = Site::serve(Server::local(monitor), |_| {}).await;
    let hosts = [("localhost:9080", 200), ("127.0.0.1", 200), ("[::1]:9080", 200), ("example.com:9080", 421)];
    for (host, status) in hosts {
        site.send(&format!("GET /metrics HTTP/1.1\r\nHost: {host}\r\n\r\n")).await.expect(status, "");
    }
    site.send("GET /metrics HTTP/1.1\r\nHost: localhost.example.com\r\n\r\n")
        .await
        .expect(421, r#""status_code":421"#);
    site.send("GET /healthz HTTP/1.1\r\nHost: example.com\r\n\r\n").await.expect(200, "ok");
}
