//! Values that are read alike in every format.

use std::time::SystemTime;

use bayplan_framework::model::Name;
use http::Uri;
use jiff::{Timestamp, civil};

use crate::field::Field;
use crate::syntax::Value;
use crate::{is_label_key, is_object_name};

/// What the URLs of an extender's verbs start with.
pub(crate) fn extender_url(field: &Field<'_>) -> Option<String> {
    let text = field.text()?;
    let url = text.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
    match url.as_ref().and_then(Uri::authority) {
        // The URL is quoted in logs and in pods' conditions.
        Some(authority) if authority.as_str().contains('@') => {
            field.error("a user name or password in the URL is not supported; use a client certificate");
            None
        }
        Some(authority) if !authority.host().is_empty() && !text.contains(['?', '#']) => {
            Some(text.to_owned())
        }
        _ => field.expected("an http:// or https:// URL with no query"),
    }
}

/// The path of one of an extender's verbs, below its URL.
pub(crate) fn extender_verb(field: &Field<'_>) -> Option<String> {
    let verb = field.text()?;
    let is_path = format!("/{verb}").parse::<Uri>().is_ok() && !verb.contains('#');
    if is_path { Some(verb.to_owned()) } else { field.expected(r#"the end of a URL, such as "filter""#) }
}

/// The name of a Lease.
pub(crate) fn object_name(field: &Field<'_>) -> Option<String> {
    let name = field.text()?;
    if is_object_name(name) {
        Some(name.to_owned())
    } else {
        field.expected("a Kubernetes name, of lower-case letters, digits, '-' and '.'")
    }
}

pub(crate) fn node_label_key(field: &Field<'_>) -> Option<Name> {
    match field.text()? {
        key if is_label_key(key) => Some(key.into()),
        _ => field.expected("a node label's key, such as topology.kubernetes.io/zone"),
    }
}

pub(crate) fn namespace(field: &Field<'_>) -> Option<String> {
    match field.text()? {
        name if is_object_name(name) && !name.contains('.') => Some(name.to_owned()),
        _ => field.expected("the name of a namespace, of lower-case letters, digits and '-'"),
    }
}

/// A date and time with its offset from UTC: TOML's own, or the same in quotes.
pub(crate) fn instant(field: &Field<'_>) -> Option<SystemTime> {
    const WANTED: &str = "a date and time with its offset, such as 2026-01-06T08:00:00Z";
    let Value::Text(text, _) = field.value() else { return field.expected(WANTED) };
    if let Ok(instant) = text.parse::<Timestamp>() {
        let instant = (instant >= Timestamp::UNIX_EPOCH).then(|| instant.into());
        return instant.or_else(|| field.expected("a date from 1970 on"));
    }
    // The scheduler's own time zone is seldom the author's, so none is assumed.
    let (lack, addition, example) = match (text.parse::<civil::DateTime>(), text.parse::<civil::Time>()) {
        (Ok(local), _) if local.year() == civil::Date::MAX.year() => {
            return field.expected("a date before the year 9999");
        }
        (Ok(local), Ok(_)) => ("offset from UTC", "the offset", local.to_string()),
        (Ok(midnight), Err(_)) => ("time of day", "the time and the offset", midnight.to_string()),
        (Err(_), Ok(time)) => ("date", "the date and the offset", format!("2026-01-06T{time}")),
        (Err(_), Err(_)) => return field.expected(WANTED),
    };
    field.error(format!("this has no {lack}; add {addition}, as in {example}Z for UTC or {example}+01:00"));
    None
}
