//! The last good configuration as text. Replicas of different releases read each other's.

use std::path::PathBuf;

use bayplan_config::{Loaded, Pem};
use serde::{Deserialize, Serialize};

use super::LoadError;

const VERSION: u64 = 1;
/// A ConfigMap holds 1 MiB.
const MOST_BYTES: usize = 1000 << 10;

#[derive(Serialize, Deserialize)]
struct Document {
    version: u64,
    installation: String,
    /// The files that had settings. Not every release has stored them.
    files: Option<Vec<String>>,
    #[serde(flatten)]
    content: Content,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Content {
    Toml(String),
    /// Why there is none. It takes the place of an older one, which would pass for the last.
    Omitted(String),
}

/// The text to store, and why the configuration is left out of it, if it is.
pub(super) fn encode(loaded: &Loaded, installation: &str) -> (String, Option<&'static str>) {
    let config = &loaded.config;
    let text = |content| {
        let files = Some(loaded.files_with_settings.iter().map(|file| file.display().to_string()).collect());
        let document = Document { version: VERSION, installation: installation.to_owned(), files, content };
        serde_json::json!(document).to_string()
    };
    let cause = if config.extenders.iter().any(|extender| matches!(extender.tls.key, Some(Pem::Text(_)))) {
        "it holds an extender's private key; name a file in its place"
    } else {
        let whole = text(Content::Toml(config.to_toml()));
        if whole.len() <= MOST_BYTES {
            return (whole, None);
        }
        "it is larger than the 1 MiB that a ConfigMap holds"
    };
    (text(Content::Omitted(cause.to_owned())), Some(cause))
}

fn parse(text: &str) -> Result<Document, LoadError> {
    #[derive(Deserialize)]
    struct Header {
        version: u64,
    }
    let damaged = |error: serde_json::Error| LoadError::Damaged(error.to_string());
    match serde_json::from_str::<Header>(text).map_err(damaged)?.version {
        VERSION => serde_json::from_str(text).map_err(damaged),
        other => Err(LoadError::Version(other)),
    }
}

/// The files that had settings, if `text` says. Other flags make no difference to that.
pub(super) fn files(text: &str) -> Result<Option<Vec<PathBuf>>, LoadError> {
    Ok(parse(text)?.files.map(|files| files.into_iter().map(PathBuf::from).collect()))
}

/// The native TOML in `text`.
pub(super) fn decode(text: &str, installation: &str) -> Result<String, LoadError> {
    match parse(text)? {
        Document { installation: other, .. } if other != installation => Err(LoadError::Foreign(other)),
        Document { content: Content::Omitted(cause), .. } => Err(LoadError::Omitted(cause)),
        Document { content: Content::Toml(toml), .. } => Ok(toml),
    }
}

#[cfg(test)]
mod tests {
    use bayplan_config::ExtenderSettings;

    use super::*;

    #[test]
    fn version_1_is_read_by_its_own_installation_alone() {
        let text = r#"{"version":1,"installation":"a","toml":"[queues.q]","added-later":true}"#;
        assert_eq!(decode(text, "a").unwrap(), "[queues.q]");
        assert_eq!(files(text).unwrap(), None);
        assert!(matches!(decode(text, "b"), Err(LoadError::Foreign(other)) if other == "a"));
        assert!(matches!(decode(r#"{"version":2}"#, "a"), Err(LoadError::Version(2))));
        for damaged in ["", "{", r#"{"version":1,"installation":"a"}"#] {
            assert!(matches!(decode(damaged, "a"), Err(LoadError::Damaged(_))), "{damaged}");
        }
    }

    #[test]
    fn a_private_key_or_too_much_text_is_left_out() {
        let with = |key, ca: &str| {
            let mut extender = ExtenderSettings::new("https://extender.invalid");
            (extender.tls.key, extender.tls.ca) = (Some(key), Some(Pem::Text(ca.to_owned())));
            let mut loaded = Loaded::default();
            loaded.config.extenders.push(extender);
            loaded.files_with_settings.push("main".into());
            let (text, omitted) = encode(&loaded, "a");
            assert_eq!(files(&text).unwrap().unwrap(), loaded.files_with_settings);
            assert!(text.len() < 1000 && !text.contains("SECRET"));
            assert_eq!(decode(&text, "a").ok(), omitted.is_none().then(|| loaded.config.to_toml()));
            omitted.unwrap_or_default()
        };
        let file = || Pem::File("/etc/key".into());
        assert_eq!(with(file(), "ca"), "");
        assert!(with(Pem::Text("SECRET".to_owned()), "ca").contains("private key"));
        assert!(with(file(), &"x".repeat(MOST_BYTES)).contains("larger"));
    }
}
