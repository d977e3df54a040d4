//! The body of an answer.

use std::io::Write;

use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE, VARY};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;

use super::{Answer, Problem};

/// Less than this fits in one packet as it is.
const WORTH_COMPRESSING: usize = 1400;

#[derive(Clone, Default)]
pub(crate) struct Reply {
    media_type: &'static str,
    body: Bytes,
    is_compressed: bool,
}

impl Reply {
    pub(crate) fn new(media_type: &'static str, body: impl Into<Bytes>) -> Self {
        Self { media_type, body: body.into(), is_compressed: false }
    }

    pub(crate) fn json(value: &impl Serialize) -> Answer {
        let body = serde_json::to_vec(value)
            .map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
        Ok(Self::new("application/json", body))
    }

    pub(super) fn len(&self) -> usize {
        self.body.len()
    }

    pub(super) fn compressed_if(self, is_wanted: bool) -> Self {
        if !is_wanted || self.len() < WORTH_COMPRESSING {
            return self;
        }
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        match encoder.write_all(&self.body).and_then(|()| encoder.finish()) {
            Ok(body) => Self { body: body.into(), is_compressed: true, ..self },
            Err(_) => self,
        }
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        let mut response =
            ([(CONTENT_TYPE, self.media_type), (VARY, "accept, accept-encoding")], self.body).into_response();
        response
            .headers_mut()
            .extend(self.is_compressed.then(|| (CONTENT_ENCODING, HeaderValue::from_static("gzip"))));
        response
    }
}
