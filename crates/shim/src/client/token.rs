//! A bearer token in a file that is replaced from time to time, as a pod's is.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use bayplan_config::TextReader;
use http::HeaderValue;
use tokio::sync::watch;

/// The kubelet replaces a token at least two minutes before it expires.
const READ_EVERY: Duration = Duration::from_secs(30);

/// Replaces kube's token file, which is not read again when the server refuses the token. Its next read may come
/// after the lease has run out. It also fails on a file that ends in a newline.
#[derive(Debug)]
pub(super) struct TokenFile {
    path: PathBuf,
    /// The `Authorization` header, and when to read the file again.
    cached: watch::Sender<(HeaderValue, Instant)>,
}

impl TokenFile {
    pub(super) fn open(path: PathBuf) -> Result<Self, String> {
        let header =
            read(&path).map_err(|error| format!("cannot read the token in {}: {error}", path.display()))?;
        Ok(Self { path, cached: watch::Sender::new((header, Instant::now() + READ_EVERY)) })
    }

    pub(super) fn header(&self) -> HeaderValue {
        let now = Instant::now();
        if self.cached.borrow().1 <= now {
            // A file that is half written or has been removed leaves the last token in use.
            let header = read(&self.path).unwrap_or_else(|_| self.cached.borrow().0.clone());
            self.cached.send_replace((header, now + READ_EVERY));
        }
        self.cached.borrow().0.clone()
    }

    /// The server has refused the token, so the next request looks for a new one.
    pub(super) fn invalidate(&self) {
        self.cached.send_modify(|(_, due)| *due = Instant::now());
    }
}

fn read(path: &Path) -> io::Result<HeaderValue> {
    let mut text = String::new();
    TextReader::new(fs::File::open(path)?).read(u64::MAX, &mut text).map_err(io::Error::other)?;
    bearer(text.trim()).ok_or_else(|| io::Error::other("it must be one line of text"))
}

/// The `Authorization` header for `token`, unless that cannot be one.
pub(super) fn bearer(token: &str) -> Option<HeaderValue> {
    let mut header = HeaderValue::try_from(format!("Bearer {token}")).ok().filter(|_| !token.is_empty())?;
    header.set_sensitive(true);
    Some(header)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_that_is_due_is_read_again_and_outlives_its_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert!(TokenFile::open(file.path().into()).unwrap_err().ends_with("one line of text"));
        fs::write(&file, "\u{feff}first\r\n").unwrap();
        let token = TokenFile::open(file.path().into()).unwrap();
        fs::write(&file, "second").unwrap();
        assert_eq!(token.header(), "Bearer first");
        token.invalidate();
        assert_eq!(token.header(), "Bearer second");
        drop(file);
        token.invalidate();
        assert_eq!(token.header(), "Bearer second");
        assert!(!format!("{token:?}").contains("second"));
    }
}
