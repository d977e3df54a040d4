//! Whether a token may be sent to a server.

use std::net::IpAddr;

use http::Uri;
use kube::Config;

/// Whether what is sent to the server is encrypted, or else stays on this machine.
pub(super) fn is_private(config: &Config) -> bool {
    config.cluster_url.scheme_str() == Some("https")
        || (is_loopback(&config.cluster_url) && config.proxy_url.as_ref().is_none_or(is_loopback))
}

fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default();
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::Connector;
    use crate::health::HealthRecorder;

    #[test]
    fn credentials_are_kept_only_for_tls_or_loopback() {
        for (url, proxy, is_kept) in [
            ("https://example.invalid", None, true),
            ("https://example.invalid", Some("http://proxy.invalid"), true),
            ("http://127.0.0.2:9080", None, true),
            ("http://LOCALHOST", None, true),
            ("http://[::1]:9080", None, true),
            ("http://[::ffff:127.0.0.1]", None, true),
            ("http://127.0.0.1", Some("http://localhost:3128"), true),
            ("http://127.0.0.1", Some("http://proxy.invalid"), false),
            ("http://example.invalid", None, false),
            ("http://192.0.2.1:9080", None, false),
            ("http://localhost.example.invalid", None, false),
            ("http://127.0.0.1@example.invalid", None, false),
        ] {
            let mut config = Config::new(url.parse().unwrap());
            config.proxy_url = proxy.map(|proxy: &str| proxy.parse().unwrap());
            config.auth_info.token = Some("secret".to_owned().into());
            let connector = Connector::with(config, HealthRecorder::default()).unwrap();
            let outcome = (connector.is_private(), connector.config.auth_info.token.is_some());
            assert_eq!(outcome, (is_kept, is_kept), "{url} by {proxy:?}");
        }
    }
}
