//! Sends one resource's lists and watches, and decodes each answer as its `Content-Type` says. kube reads only JSON.

use std::io;

use bayplan_kubernetes::wire::protobuf::{self, Damage, Decoder};
use bytes::Bytes;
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
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, FramedRead, LengthDelimitedCodec};
use tokio_util::io::StreamReader;

use super::served::{Served, Slim};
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

pub(super) struct Page<T> {
    pub(super) version: String,
    /// `None` on the last page.
    pub(super) continue_token: Option<String>,
    pub(super) items: Vec<Served<T>>,
}

pub(super) type Events<T> = BoxStream<'static, Result<WatchEvent<Served<T>>, Error>>;

#[derive(Clone)]
pub(super) struct Endpoint<T> {
    client: kube::Client,
    requests: kube::core::Request,
    /// With one, protobuf is asked for. The server may answer in JSON all the same.
    decoder: Option<Decoder<T>>,
}

impl<T: Slim> Endpoint<T> {
    pub(super) fn new(client: kube::Client, resource: &ApiResource, decoder: Option<Decoder<T>>) -> Self {
        Self { client, requests: kube::core::Request::new(DynamicObject::url_path(resource, None)), decoder }
    }

    pub(super) async fn list(&self, parameters: &ListParams) -> Result<Page<T>, Error> {
        let response = send(&self.client, self.requests.list(parameters), self.accept()).await?;
        let decoder = self.decoder.filter(|_| is_protobuf(&response));
        let body = response.into_body().collect_bytes().await?;
        let (version, continue_token, items) = if let Some(decoder) = decoder {
            let page = protobuf::Page::decode(&body)?;
            let items = page.items.iter().map(|item| Served::from_protobuf(item, decoder));
            (page.version.into(), Some(page.continue_token.into()), items.collect::<Result<_, _>>()?)
        } else {
            let ObjectList { metadata, items, .. } =
                serde_json::from_slice(&body).map_err(kube::Error::SerdeError)?;
            (metadata.resource_version.unwrap_or_default(), metadata.continue_, items)
        };
        Ok(Page { version, continue_token: continue_token.filter(|token| !token.is_empty()), items })
    }

    pub(super) async fn watch(&self, parameters: &WatchParams, version: &str) -> Result<Events<T>, Error> {
        let response = send(&self.client, self.requests.watch(parameters, version), self.accept()).await?;
        Ok(match self.decoder.filter(|_| is_protobuf(&response)) {
            Some(decoder) => frames(response).map(move |frame| protobuf_event(&frame?, decoder)).boxed(),
            None => lines(response).try_filter_map(|line| future::ready(json_event(&line))).boxed(),
        })
    }

    fn accept(&self) -> Accept {
        if self.decoder.is_some() { Accept::ProtobufOrJson } else { Accept::Json }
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

fn is_protobuf(response: &Response<Body>) -> bool {
    let content_type = response.headers().get(CONTENT_TYPE);
    content_type.is_some_and(|header| header.as_bytes().starts_with(protobuf::MEDIA_TYPE.as_bytes()))
}

/// A proxy may end an idle watch by closing its connection, which is an end like any other.
fn reader(response: Response<Body>) -> StreamReader<BoxStream<'static, io::Result<Bytes>>, Bytes> {
    let chunks = response.into_body().into_data_stream().take_while(|chunk| {
        let cause = chunk.as_ref().err().and_then(|error| root_cause(error).downcast_ref::<io::Error>());
        future::ready(cause.is_none_or(|cause| cause.kind() != io::ErrorKind::UnexpectedEof))
    });
    StreamReader::new(chunks.map_err(io::Error::other).boxed())
}

/// Each comes after its length, in four bytes.
fn frames(response: Response<Body>) -> BoxStream<'static, Result<Bytes, Error>> {
    let codec = LengthDelimitedCodec::builder().max_frame_length(LONGEST_FRAME).new_codec();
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

fn protobuf_event<T>(frame: &[u8], decoder: Decoder<T>) -> Result<WatchEvent<Served<T>>, Error> {
    use protobuf::Event;
    let served = |message| Served::from_protobuf(message, decoder);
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
fn json_event<T: Slim>(line: &[u8]) -> Result<Option<WatchEvent<Served<T>>>, Error> {
    match serde_json::from_slice(line) {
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
