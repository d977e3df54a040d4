use std::fs;
use std::path::Path;

use rcgen::{CertifiedKey, KeyPair};

use crate::Error;

/// A self-signed serving certificate and an administrator's token, fresh for each control plane.
pub(crate) struct Credentials {
    pub(crate) serving: CertifiedKey<KeyPair>,
    pub(crate) token: String,
    service_account_key: KeyPair,
}

impl Credentials {
    pub(crate) const CERTIFICATE: &str = "serving.crt";
    pub(crate) const KEY: &str = "serving.key";
    pub(crate) const SERVICE_ACCOUNT_KEY: &str = "service-accounts.key";
    pub(crate) const SERVICE_ACCOUNT_PUBLIC_KEY: &str = "service-accounts.pub";
    pub(crate) const TOKENS: &str = "tokens.csv";

    pub(crate) fn generate() -> Result<Self, Error> {
        let failed = |error: rcgen::Error| Error::Credentials(error.to_string());
        let mut random = [0; 16];
        let source = crypto_provider().secure_random;
        source.fill(&mut random).map_err(|_| Error::Credentials("the system gave no random bytes".into()))?;
        Ok(Self {
            serving: rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).map_err(failed)?,
            token: format!("{:032x}", u128::from_le_bytes(random)),
            service_account_key: KeyPair::generate().map_err(failed)?,
        })
    }

    /// Writes the files that the API server reads.
    pub(crate) fn write(&self, dir: &Path) -> Result<(), Error> {
        [
            (Self::CERTIFICATE, self.serving.cert.pem()),
            (Self::KEY, self.serving.signing_key.serialize_pem()),
            (Self::SERVICE_ACCOUNT_KEY, self.service_account_key.serialize_pem()),
            (Self::SERVICE_ACCOUNT_PUBLIC_KEY, self.service_account_key.public_key_pem()),
            (Self::TOKENS, format!("{},admin,admin,system:masters\n", self.token)),
        ]
        .into_iter()
        .try_for_each(|(name, text)| fs::write(dir.join(name), text))
        .map_err(Error::io(format!("write credentials to {}", dir.display())))
    }
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, which loopback traffic does not need")]
pub(crate) fn crypto_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
