//! The server's certificate: one that follows its files, or one that it signs itself.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bayplan_config::TextReader;
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair, SanType};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::sync::watch;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::sleep;
use tokio_rustls::TlsAcceptor;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const MOST_BYTES: usize = 1 << 20;

/// A certificate and its key.
pub struct Tls {
    /// Where they are from, and what was read there. A self-signed pair has no files.
    source: Option<(Files, Pems)>,
    acceptor: TlsAcceptor,
}

/// Why a certificate and a key cannot be served. It never quotes either.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TlsError {
    /// A file cannot be read.
    #[error("cannot read {}: {cause}", path.display())]
    #[non_exhaustive]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// Why not.
        cause: io::Error,
    },
    /// The certificate's file has none.
    #[error("{} holds no certificate; give the chain in PEM form, the server's own first", .0.display())]
    NoCertificate(PathBuf),
    /// The key's file has none.
    #[error("{} holds no private key; give one in PEM form, with no passphrase", .0.display())]
    NoKey(PathBuf),
    /// They do not belong together, or are of a kind that is not supported.
    #[error("cannot serve {} with the key in {}: {cause}", certificate.display(), key.display())]
    #[non_exhaustive]
    Unusable {
        /// The certificate's file.
        certificate: PathBuf,
        /// The key's file.
        key: PathBuf,
        /// Why not.
        cause: String,
    },
    /// No key could be made, or it could not sign.
    #[error("cannot make a self-signed certificate: {0}")]
    SelfSigning(String),
}

#[derive(Clone, Debug)]
struct Files {
    certificate: PathBuf,
    key: PathBuf,
}

#[derive(PartialEq, Eq)]
struct Pems {
    certificate: Vec<u8>,
    key: Vec<u8>,
}

impl Tls {
    /// Reads a certificate chain and its private key, both in PEM form. While they are served, the files are read once a
    /// second and compared by content. A pair that cannot be used is logged, and the last good one stays.
    pub fn load(certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Result<Self, TlsError> {
        let files = Files { certificate: certificate.into(), key: key.into() };
        let pems = files.read()?;
        Ok(Self { acceptor: files.parse(&pems)?, source: Some((files, pems)) })
    }

    /// Makes a key that never leaves memory, and a certificate for `address` and the loopback names. It does not
    /// expire, since nothing would renew it.
    pub fn self_signed(address: IpAddr) -> Result<Self, TlsError> {
        let sign = || -> Result<_, Box<dyn std::error::Error>> {
            let mut params = CertificateParams::new(["localhost", "127.0.0.1", "::1"].map(String::from))?;
            if !address.is_unspecified() {
                params.subject_alt_names.push(SanType::IpAddress(address));
            }
            params.distinguished_name.push(DnType::CommonName, "bayplan");
            params.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
            let key = KeyPair::generate()?;
            Ok(acceptor(vec![params.self_signed(&key)?.into()], key.into())?)
        };
        let acceptor = sign().map_err(|error| TlsError::SelfSigning(error.to_string()))?;
        Ok(Self { source: None, acceptor })
    }

    /// The latest good pair, which a task in `tasks` keeps up to date.
    pub(super) fn follow(self, tasks: &mut JoinSet<()>) -> watch::Receiver<TlsAcceptor> {
        let (latest, follower) = watch::channel(self.acceptor);
        let Some((files, mut pems)) = self.source else { return follower };
        tasks.spawn(async move {
            let mut failure = None;
            loop {
                sleep(POLL_INTERVAL).await;
                let to_read = files.clone();
                let Ok(read) = spawn_blocking(move || to_read.read()).await else { return };
                let outcome = read.and_then(|read| {
                    if read != pems {
                        latest.send_replace(files.parse(&read)?);
                        pems = read;
                        tracing::info!("serving the new certificate in {}", files.certificate.display());
                    }
                    Ok(())
                });
                let former = std::mem::replace(&mut failure, outcome.err().map(|error| error.to_string()));
                if let Some(failure) = failure.as_ref().filter(|new| former.as_ref() != Some(new)) {
                    tracing::warn!("kept the last good certificate: {failure}");
                }
            }
        });
        follower
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let files = self.source.as_ref().map(|(files, _)| files);
        f.debug_struct("Tls").field("files", &files).finish_non_exhaustive()
    }
}

impl Files {
    fn read(&self) -> Result<Pems, TlsError> {
        let read =
            |path: &Path| read_pem(path).map_err(|cause| TlsError::Unreadable { path: path.into(), cause });
        Ok(Pems { certificate: read(&self.certificate)?, key: read(&self.key)? })
    }

    fn parse(&self, pems: &Pems) -> Result<TlsAcceptor, TlsError> {
        let Self { certificate, key } = self.clone();
        // The parser's errors quote the input, which may be a private key.
        let chain = CertificateDer::pem_slice_iter(&pems.certificate).collect::<Result<Vec<_>, _>>();
        let Some(chain) = chain.ok().filter(|chain| !chain.is_empty()) else {
            return Err(TlsError::NoCertificate(certificate));
        };
        let Ok(secret) = PrivateKeyDer::from_pem_slice(&pems.key) else { return Err(TlsError::NoKey(key)) };
        acceptor(chain, secret).map_err(|error| {
            let cause = match error {
                rustls::Error::InconsistentKeys(_) => "it is the key of another certificate".to_owned(),
                other => other.to_string(),
            };
            TlsError::Unusable { certificate, key, cause }
        })
    }
}

fn acceptor(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
) -> Result<TlsAcceptor, rustls::Error> {
    #[expect(deprecated, reason = "ring is the provider that the API client uses too")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    Ok(Arc::new(builder.with_no_client_auth().with_single_cert(chain, key)?).into())
}

fn read_pem(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes)? > MOST_BYTES {
        return Err(io::Error::other("it is larger than 1 MiB, which no certificate or key is"));
    }
    let mut text = String::new();
    TextReader::new(bytes.as_slice()).read(u64::MAX, &mut text).map_err(io::Error::other)?;
    Ok(text.into_bytes())
}
