//! The dialect's URLs. `kube_cel` has them too, but by a browser's rules, which drop a default port and add a slash,
//! and at the cost of building Unicode tables.

use std::collections::HashMap;
use std::sync::Arc;

use cel::extractors::This;
use cel::objects::Opaque;
use cel::{Context, ExecutionError, ResolveResult, Value};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

/// What is escaped in a path, beside all that is not ASCII.
const IN_PATH: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

#[derive(Debug, Default, PartialEq, Eq)]
struct Url {
    scheme: String,
    /// With the port, if there is one.
    host: String,
    path: String,
    query: String,
    fragment: String,
}

impl Opaque for Url {
    fn runtime_type_name(&self) -> &'static str {
        "kubernetes.URL"
    }
}

impl Url {
    /// Takes a URL with a scheme, or an absolute path.
    fn parse(text: &str) -> Option<Self> {
        let (rest, fragment) = text.split_once('#').unwrap_or((text, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let is_scheme = |scheme: &str| {
            scheme.starts_with(|c: char| c.is_ascii_alphabetic())
                && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
        };
        let (scheme, rest) = match rest.split_once(':') {
            _ if rest.starts_with('/') => ("", rest),
            split => split.filter(|(scheme, _)| is_scheme(scheme))?,
        };
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            // What follows the scheme of `mailto:someone` is no path.
            None => ("", if rest.starts_with('/') { rest } else { "" }),
        };
        let host = authority.rsplit('@').next().unwrap_or_default();
        let url = Self {
            scheme: scheme.to_ascii_lowercase(),
            host: host.into(),
            path: path.into(),
            query: query.into(),
            fragment: fragment.into(),
        };
        let is_escape = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
        let is_valid = !text.contains(|c: char| c.is_ascii_control())
            && !authority.contains([' ', '\\', '^', '`', '{', '|', '}'])
            && host.starts_with('[') == host.contains(']')
            && url.name_and_port().1.bytes().all(|digit| digit.is_ascii_digit())
            && path.split('%').skip(1).all(is_escape);
        is_valid.then_some(url)
    }

    fn name_and_port(&self) -> (&str, &str) {
        let split = self.host.rsplit_once(':').filter(|(_, port)| !port.contains(']'));
        let (name, port) = split.unwrap_or((&self.host, ""));
        (name.trim_start_matches('[').trim_end_matches(']'), port)
    }

    fn parameters(&self) -> Value {
        let decode =
            |text: &str| percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned();
        let mut parameters: HashMap<String, Vec<String>> = HashMap::new();
        for pair in self.query.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            parameters.entry(decode(key)).or_default().push(decode(value));
        }
        parameters.into()
    }
}

pub(super) fn add_to(context: &mut Context<'_>) {
    context.add_function("isURL", |text: Arc<String>| Url::parse(&text).is_some());
    context.add_function("url", |text: Arc<String>| -> ResolveResult {
        let invalid = || ExecutionError::function_error("url", "the text is no URL; guard it with isURL()");
        Ok(Value::Opaque(Arc::new(Url::parse(&text).ok_or_else(invalid)?)))
    });
    let mut add = |name: &str, get: fn(&Url) -> Value| {
        context.add_function(name, move |This(url): This<Arc<dyn Opaque>>| -> ResolveResult {
            url.downcast_ref().map(get).ok_or(ExecutionError::NoSuchOverload)
        });
    };
    add("getScheme", |url| url.scheme.as_str().into());
    add("getHost", |url| url.host.as_str().into());
    add("getHostname", |url| url.name_and_port().0.into());
    add("getPort", |url| url.name_and_port().1.into());
    add("getEscapedPath", |url| utf8_percent_encode(&url.path, IN_PATH).to_string().into());
    add("getQuery", Url::parameters);
}
