//! Sends one resource's lists and watches, and decodes each answer as its `Content-Type` says. kube reads only JSON.

use std::io;
use std::sync::Arc;

use bayplan_kubernetes::wire::protobuf::{self, Damage};
use bytes::{Bytes, BytesMut};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Request, Response};
use http_body_util::BodyExt;
use kube::Resource;
use kube::api::{ApiResource, DynamicObject, ListParams, ObjectList, WatchEvent, WatchParams};
use kube::client::Body;
use kube::core::watch::{Bookmark, BookmarkMeta};
use kube::core::{Status, TypeMeta};
use serde_json::value::RawValue;
use tokio_util::codec::{
    AnyDelimiterCodec, AnyDelimiterCodecError, Decoder, FramedRead, LengthDelimitedCodec,
};
use tokio_util::io::StreamReader;

use super::kind::Kind;
use super::served::Served;
use crate::client::{Accept, failure_message};
use crate::error::root_cause;

/// Far more than etcd stores of one object. Room for a frame is made before it is read.
const LONGEST_FRAME: usize = 64 << 20;

pub(super) enum Error {
    Client(kube::Error),
    /// An answer says that it is protobuf, and cannot be read as that.
    Protobuf(String),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::Client(error)
    }
}

impl From<Damage> for Error {
    fn from(damage: Damage) -> Self {
        Self::Protobuf(damage.to_string())
    }
}

pub(super) struct Page {
    pub(super) version: String,
    /// `None` on the last page.
    pub(super) continue_token: Option<String>,
    pub(super) items: Vec<Served>,
}

pub(super) type Events = BoxStream<'static, Result<WatchEvent<Served>, Error>>;

#[derive(Clone)]
pub(super) struct Endpoint {
    client: kube::Client,
    requests: kube::core::Request,
    kind: Arc<dyn Kind>,
    accept: Accept,
}

impl Endpoint {
    pub(super) fn new(
        client: kube::Client,
        resource: &ApiResource,
        kind: Arc<dyn Kind>,
        accept: Accept,
    ) -> Self {
        let requests = kube::core::Request::new(DynamicObject::url_path(resource, None));
        Self { client, requests, kind, accept }
    }

    pub(super) async fn list(&self, parameters: &ListParams) -> Result<Page, Error> {
        let response = send(&self.client, self.requests.list(parameters), self.accept).await?;
        let is_protobuf = self.is_protobuf(&response);
        let body = response.into_body().collect_bytes().await?;
        let (version, continue_token, items) = if is_protobuf {
            let page = protobuf::Page::decode(&body)?;
            let items = page
                .items
                .iter()
                .map(|item| Served::from_protobuf(&*self.kind, item).map_err(Error::Protobuf));
            (page.version.into(), Some(page.continue_token.into()), items.collect::<Result<_, _>>()?)
        } else {
            let ObjectList::<Box<RawValue>> { metadata, items, .. } =
                serde_json::from_slice(&body).map_err(kube::Error::SerdeError)?;
            let items = items.into_iter().map(|item| Served::from_json(&*self.kind, item));
            let items = items.collect::<Result<Vec<_>, _>>().map_err(kube::Error::SerdeError)?;
            (metadata.resource_version.unwrap_or_default(), metadata.continue_, items)
        };
        Ok(Page { version, continue_token: continue_token.filter(|token| !token.is_empty()), items })
    }

    pub(super) async fn watch(&self, parameters: &WatchParams, version: &str) -> Result<Events, Error> {
        let response = send(&self.client, self.requests.watch(parameters, version), self.accept).await?;
        let kind = Arc::clone(&self.kind);
        Ok(if self.is_protobuf(&response) {
            frames(response).map(move |frame| protobuf_event(&*kind, &frame?)).boxed()
        } else {
            lines(response).try_filter_map(move |line| future::ready(json_event(&*kind, &line))).boxed()
        })
    }

    fn is_protobuf(&self, response: &Response<Body>) -> bool {
        let content_type =
            response.headers().get(CONTENT_TYPE).filter(|_| matches!(self.accept, Accept::ProtobufOrJson));
        content_type.is_some_and(|header| header.as_bytes().starts_with(protobuf::MEDIA_TYPE.as_bytes()))
    }
}

/// The answer, if it is a success.
async fn send(
    client: &kube::Client,
    request: Result<Request<Vec<u8>>, kube::core::request::Error>,
    accept: Accept,
) -> kube::Result<Response<Body>> {
    let mut request = request.map_err(kube::Error::BuildRequest)?;
    request.headers_mut().insert(ACCEPT, accept.header());
    let response = client.send(request.map(Body::from)).await?;
    let code = response.status();
    if code.is_success() {
        return Ok(response);
    }
    let message = failure_message(&response.into_body().collect_bytes().await?);
    Err(kube::Error::Api(failure(code.as_u16(), &message)))
}

fn failure(code: u16, message: &str) -> Box<Status> {
    Status::failure(message, "").with_code(code).boxed()
}

/// A proxy may end an idle watch by closing its connection, which is an end like any other.
fn reader(response: Response<Body>) -> StreamReader<BoxStream<'static, io::Result<Bytes>>, Bytes> {
    let chunks = response.into_body().into_data_stream().take_while(|chunk| {
        let cause = chunk.as_ref().err().and_then(|error| root_cause(error).downcast_ref::<io::Error>());
        future::ready(cause.is_none_or(|cause| cause.kind() != io::ErrorKind::UnexpectedEof))
    });
    StreamReader::new(chunks.map_err(io::Error::other).boxed())
}

/// Each frame comes after its length, in four bytes.
struct FrameCodec(LengthDelimitedCodec);

impl Decoder for FrameCodec {
    type Item = BytesMut;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<BytesMut>> {
        self.0.decode(buffer)
    }

    /// A frame that the watch's end has cut short is no failure. The next watch sends it again.
    fn decode_eof(&mut self, buffer: &mut BytesMut) -> io::Result<Option<BytesMut>> {
        self.decode(buffer)
    }
}

fn frames(response: Response<Body>) -> BoxStream<'static, Result<Bytes, Error>> {
    let codec = FrameCodec(LengthDelimitedCodec::builder().max_frame_length(LONGEST_FRAME).new_codec());
    let explain = |error: io::Error| match error.kind() {
        io::ErrorKind::InvalidData => {
            Error::Protobuf(format!("a frame is longer than {LONGEST_FRAME} bytes"))
        }
        _ => kube::Error::ReadEvents(error).into(),
    };
    FramedRead::new(reader(response), codec).map_ok(Bytes::from).map_err(explain).boxed()
}

fn lines(response: Response<Body>) -> BoxStream<'static, Result<Bytes, Error>> {
    let explain = |error| match error {
        AnyDelimiterCodecError::Io(error) => kube::Error::ReadEvents(error).into(),
        AnyDelimiterCodecError::MaxChunkLengthExceeded => kube::Error::LinesCodecMaxLineLengthExceeded.into(),
    };
    FramedRead::new(reader(response), AnyDelimiterCodec::new(b"\n".to_vec(), Vec::new()))
        .map_err(explain)
        .boxed()
}

fn protobuf_event(kind: &dyn Kind, frame: &[u8]) -> Result<WatchEvent<Served>, Error> {
    use protobuf::Event;
    let served = |message| Served::from_protobuf(kind, message).map_err(Error::Protobuf);
    Ok(match Event::decode(frame)? {
        Event::Added(message) => WatchEvent::Added(served(message)?),
        Event::Modified(message) => WatchEvent::Modified(served(message)?),
        Event::Deleted(message) => WatchEvent::Deleted(served(message)?),
        Event::Bookmark(version) => WatchEvent::Bookmark(Bookmark {
            types: TypeMeta::default(),
            metadata: BookmarkMeta { resource_version: version.into(), annotations: [].into() },
        }),
        Event::Error(status) => {
            WatchEvent::Error(failure(status.code.try_into().unwrap_or(0), &status.message))
        }
    })
}

/// `None` for a line that the watch's end has cut short. The next watch sends it again.
fn json_event(kind: &dyn Kind, line: &[u8]) -> Result<Option<WatchEvent<Served>>, Error> {
    let served = |json| Served::from_json(kind, json);
    let event = serde_json::from_slice::<WatchEvent<Box<RawValue>>>(line).and_then(|event| match event {
        WatchEvent::Added(json) => served(json).map(WatchEvent::Added),
        WatchEvent::Modified(json) => served(json).map(WatchEvent::Modified),
        WatchEvent::Deleted(json) => served(json).map(WatchEvent::Deleted),
        WatchEvent::Bookmark(bookmark) => Ok(WatchEvent::Bookmark(bookmark)),
        WatchEvent::Error(status) => Ok(WatchEvent::Error(status)),
    });
    match event {
        Ok(event) => Ok(Some(event)),
        Err(error) if error.is_eof() => Ok(None),
        Err(error) => {
            let status = serde_json::from_slice::<Status>(line);
            Err(status
                .map_or(kube::Error::SerdeError(error), |status| kube::Error::Api(status.boxed()))
                .into())
        }
    }
}
