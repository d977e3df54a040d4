//! HTTPS, and a certificate that changes.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bayplan_web::{Server, Tls};
use rcgen::{CertifiedKey, KeyPair, generate_simple_self_signed};
use rustls::{ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;

use crate::client::{Site, eventually, exchange, get};
use crate::fixture::Fixture;

type Pair = CertifiedKey<KeyPair>;

fn pair() -> Pair {
    generate_simple_self_signed(["localhost".into()]).unwrap()
}

fn load(dir: &Path) -> Result<Tls, String> {
    Tls::load(dir.join("tls.crt"), dir.join("tls.key")).map_err(|error| error.to_string())
}

/// Whether a client that trusts only `pair` gets an answer.
#[expect(deprecated, reason = "the process has one provider, so none need be named")]
async fn serves(site: Site, pair: &Pair) -> bool {
    let mut roots = RootCertStore::empty();
    roots.add(pair.cert.der().clone()).unwrap();
    let config = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    let name = "localhost".try_into().unwrap();
    let Ok(mut stream) = TlsConnector::from(Arc::new(config)).connect(name, site.connect().await).await
    else {
        return false;
    };
    exchange(&mut stream, &get("/metrics", "")).await.body.ends_with("0\n")
}

#[tokio::test]
async fn a_new_pair_is_served_once_both_halves_are_there() {
    let (dir, old, new) = (tempfile::tempdir().unwrap(), pair(), pair());
    let write = |name, text: String| fs::write(dir.path().join(name), text).unwrap();
    write("tls.crt", format!("\u{feff}{}", old.cert.pem().replace('\n', "\r\n")));
    write("tls.key", format!("# a comment\n{}", old.signing_key.serialize_pem()));
    let site =
        Site::serve(Server::open(Fixture::new().monitor).tls(Some(load(dir.path()).unwrap())), |_| {}).await;
    assert!(serves(site, &old).await && !serves(site, &new).await);
    site.get("/healthz").await.expect(400, "use https://");

    write("tls.crt", new.cert.pem());
    tokio::time::sleep(Duration::from_millis(1500)).await;
    assert!(serves(site, &old).await);
    write("tls.key", new.signing_key.serialize_pem());
    eventually(async || serves(site, &new).await).await;
}

#[test]
fn a_bad_pair_is_refused_with_the_file_and_the_cause_but_none_of_the_key() {
    let (dir, good) = (tempfile::tempdir().unwrap(), pair());
    assert!(load(dir.path()).unwrap_err().contains("cannot read"));
    let (certificate, key) = (good.cert.pem(), good.signing_key.serialize_pem());
    let secret = key.lines().nth(1).unwrap();
    for (certificate, key, advice) in [
        ("", key.as_str(), "tls.crt holds no certificate"),
        (&key, &key, "tls.crt holds no certificate"),
        (&certificate, &certificate, "tls.key holds no private key"),
        (&certificate, &key[..key.len() - 30], "tls.key holds no private key"),
        (&certificate, &pair().signing_key.serialize_pem(), "the key of another certificate"),
        (&"x".repeat(2 << 20), &key, "larger than 1 MiB"),
    ] {
        fs::write(dir.path().join("tls.crt"), certificate).unwrap();
        fs::write(dir.path().join("tls.key"), key).unwrap();
        let error = load(dir.path()).unwrap_err();
        assert!(error.contains(advice) && !error.contains(secret), "{error}");
    }
}
