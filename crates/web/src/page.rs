//! The page, which is built into the binary and loads nothing from elsewhere.

use axum::Router;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use axum::routing::get;

/// No script runs but the page's own files, and none may turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! files {
    ($($media_type:literal: $($name:literal),+;)*) => {
        &[
            ("/", "text/html; charset=utf-8", include_str!("../page/index.html")),
            $($((concat!("/page/", $name), $media_type, include_str!(concat!("../page/", $name))),)+)*
        ]
    };
}

/// Each file's path, media type and text.
const FILES: &[(&str, &str, &str)] = files! {
    "text/css; charset=utf-8": "style.css";
    "image/svg+xml": "icon.svg";
    "text/javascript; charset=utf-8": "api.js", "app.js", "bookings.js", "chart.js", "decisions.js", "dom.js",
        "explanation.js", "format.js", "freshness.js", "history.js", "jobs.js", "keys.js", "node.js", "nodes.js", "panel.js",
        "parts.js", "place.js", "queues.js", "region.js", "resources.js", "scroll.js", "summary.js", "theme.js",
        "timeline.js", "views.js", "waiting.js";
};

pub(crate) fn has_file(path: &str) -> bool {
    FILES.iter().any(|(file, ..)| *file == path)
}

pub(crate) fn routes() -> Router {
    FILES.iter().fold(Router::new(), |router, &(path, media_type, text)| {
        let headers =
            [(CONTENT_TYPE, media_type), (CONTENT_SECURITY_POLICY, POLICY), (REFERRER_POLICY, "no-referrer")];
        router.route(path, get((headers, text)))
    })
}
