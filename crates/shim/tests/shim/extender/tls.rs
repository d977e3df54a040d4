use std::net::SocketAddr;
use std::sync::Arc;

use bayplan_framework::testing::pod;
use bayplan_kubernetes::api::Offline;
use bayplan_shim::extender::Extenders;
use rcgen::generate_simple_self_signed;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::fixture::{Fixture, Reply, app, config};
use super::{FILTER, nodes};

struct TlsListener(TcpListener, TlsAcceptor);

impl axum::serve::Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, address) = self.0.accept().await.unwrap();
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

#[tokio::test]
#[expect(deprecated, reason = "the process has one provider, so none need be named")]
async fn both_ends_prove_who_they_are_unless_told_otherwise() {
    let [server, client] =
        ["extender.test", "client.test"].map(|name| generate_simple_self_signed([name.into()]).unwrap());
    let mut clients = RootCertStore::empty();
    clients.add(client.cert.der().clone()).unwrap();
    let tls = ServerConfig::builder()
        .with_client_cert_verifier(WebPkiClientVerifier::builder(clients.into()).build().unwrap())
        .with_single_cert(
            vec![server.cert.der().clone()],
            server.signing_key.serialize_der().try_into().unwrap(),
        )
        .unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}/x", listener.local_addr().unwrap());
    let (app, _) = app(|_| Reply::Json(json!({"NodeNames": ["b"]})));
    tokio::spawn(axum::serve(TlsListener(listener, Arc::new(tls).into()), app).into_future());

    let identity =
        format!("tls.cert = {:?}\ntls.key = {:?}\n", client.cert.pem(), client.signing_key.serialize_pem());
    let [right_ca, wrong_ca] = [&server, &client].map(|pair| format!("tls.ca = {:?}\n", pair.cert.pem()));
    let name = "tls.server-name = 'extender.test'\n";
    for (toml, expected) in [
        (format!("{identity}{right_ca}{name}"), "on b"),
        (format!("{identity}tls.insecure = true"), "on b"),
        (format!("{identity}{wrong_ca}{name}"), "invalid peer certificate"),
        (format!("{identity}{right_ca}"), "not valid for name"),
        (format!("{right_ca}{name}"), "SchedulerError"),
    ] {
        let outcome =
            Fixture::new(&url, &format!("{FILTER}{toml}"), nodes()).schedule(pod("p", "cpu=1")).await;
        assert!(outcome.contains(expected), "{expected}: {outcome}");
    }
}

#[test]
fn an_unusable_certificate_is_reported_at_the_start() {
    for (toml, cause) in [
        ("tls.ca-file = 'no-such-file.pem'", "cannot read the CA in no-such-file.pem"),
        ("tls.ca = 'hello'", "the CA is not one in PEM form"),
    ] {
        let settings = config("https://127.0.0.1", toml).extenders;
        let error = Extenders::new(&settings, Arc::new(Offline)).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
