//! From an extender's TLS settings to those of rustls.

use std::sync::Arc;

use bayplan_config::{ExtenderSettings, Pem};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

pub(super) fn client_config(settings: &ExtenderSettings) -> Result<ClientConfig, String> {
    #[expect(deprecated, reason = "ring is the provider that the API client uses too")]
    let provider = Arc::new(ring::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?;
    let builder = if settings.tls.insecure {
        builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyCertificate(algorithms)))
    } else {
        builder.with_root_certificates(roots(settings)?)
    };
    let (Some(cert), Some(key)) = (&settings.tls.cert, &settings.tls.key) else {
        return Ok(builder.with_no_client_auth());
    };
    let chain = items(cert, "client certificate")?;
    let key = items::<PrivateKeyDer<'_>>(key, "client key")?.swap_remove(0);
    builder
        .with_client_auth_cert(chain, key)
        .map_err(|error| format!("the client certificate and key cannot be used: {error}"))
}

fn roots(settings: &ExtenderSettings) -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    if let Some(ca) = &settings.tls.ca {
        for certificate in items(ca, "CA")? {
            roots.add(certificate).map_err(|error| format!("the CA cannot be used: {error}"))?;
        }
    } else if settings.url.to_ascii_lowercase().starts_with("https:") {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        if roots.is_empty() {
            return Err("this system has no certificate authorities; give the extender's CA".to_owned());
        }
    }
    Ok(roots)
}

/// The items of one kind in `pem`, of which there is at least one.
fn items<T: PemObject>(pem: &Pem, what: &str) -> Result<Vec<T>, String> {
    let (bytes, what) = match pem {
        Pem::Text(text) => (Ok(text.clone().into_bytes()), what.to_owned()),
        Pem::File(path) => (std::fs::read(path), format!("{what} in {}", path.display())),
    };
    let bytes = bytes.map_err(|error| format!("cannot read the {what}: {error}"))?;
    // The parser's errors quote the input, which may be a private key.
    let items = T::pem_slice_iter(&bytes).collect::<Result<Vec<_>, _>>().ok();
    items.filter(|items| !items.is_empty()).ok_or_else(|| format!("the {what} is not one in PEM form"))
}

/// What `insecure` asks for: the connection is encrypted, but the server could be anybody.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
