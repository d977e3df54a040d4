//! The requests of one resource: a list in pages, and then one watch after another. kube's own watcher keeps its
//! bookmarks and its version to itself, and a [takeover](super::catch_up) needs both.

use futures::StreamExt;

use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::core::Status;

use super::endpoint::{self, Endpoint, Events};
use super::served::Served;

const PAGE_SIZE: u32 = 500;
/// A resource of fewer bytes than this is listed in less time than a bookmark takes to come.
const LARGE_BYTES: u64 = 8 << 20;
/// No request asks for a bookmark, but the server sends one about two seconds before a watch's end.
const BOOKMARK_WATCH_SECONDS: u32 = 3;

pub(super) enum Item {
    ListBegins,
    Present(Served),
    Removed(Served),
    ListEnds,
    /// Only the version has moved.
    Bookmark,
}

pub(super) enum Error {
    List(kube::Error),
    /// A watch could not be opened.
    Open(kube::Error),
    /// An open watch broke off, or sent what cannot be decoded.
    Read(kube::Error),
    /// An open watch sent an error.
    Reported(Box<Status>),
    NoVersion,
    /// What was sent as protobuf cannot be read.
    Protobuf(String),
}

impl Error {
    fn of(step: fn(kube::Error) -> Self) -> impl Fn(endpoint::Error) -> Self {
        move |error| match error {
            endpoint::Error::Client(error) => step(error),
            endpoint::Error::Protobuf(cause) => Self::Protobuf(cause),
        }
    }
}

enum Phase {
    Unlisted,
    /// `rest` has the next page's token, which is empty for the first.
    Listing {
        page: std::vec::IntoIter<Served>,
        rest: Option<String>,
    },
    Opening {
        seconds: u32,
    },
    Watching(Events),
}

/// Estimates how many bytes a list would bring.
#[derive(Default)]
struct Size {
    objects: u64,
    samples: u64,
    sampled_bytes: u64,
}

impl Size {
    fn sample(&mut self, served: &Served, is_new: bool) {
        self.objects += u64::from(is_new);
        self.samples += 1;
        self.sampled_bytes += served.bytes as u64;
    }
}

pub(super) struct ListWatch {
    endpoint: Endpoint,
    watch_seconds: u32,
    phase: Phase,
    version: String,
    size: Size,
}

impl ListWatch {
    pub(super) fn new(endpoint: Endpoint, watch_seconds: u32) -> Self {
        Self {
            endpoint,
            watch_seconds,
            phase: Phase::Unlisted,
            version: String::new(),
            size: Size::default(),
        }
    }

    /// Outside a list, all that happened up to this version has been returned.
    pub(super) fn version(&self) -> &str {
        &self.version
    }

    pub(super) fn is_large(&self) -> bool {
        let Size { objects, samples, sampled_bytes } = self.size;
        objects.saturating_mul(sampled_bytes) >= LARGE_BYTES.saturating_mul(samples.max(1))
    }

    pub(super) fn relist(&mut self) {
        self.phase = Phase::Unlisted;
    }

    /// Goes on from the same version with a short watch.
    pub(super) fn ask_for_bookmark(&mut self) {
        if matches!(self.phase, Phase::Opening { .. } | Phase::Watching(_)) {
            self.phase = Phase::Opening { seconds: BOOKMARK_WATCH_SECONDS.min(self.watch_seconds) };
        }
    }

    /// The store's present version. A list that names none is a consistent read.
    pub(super) fn latest_version(&self) -> impl Future<Output = Option<String>> + use<> {
        let endpoint = self.endpoint.clone();
        async move {
            let page = endpoint.list(&ListParams::default().limit(1)).await.ok()?;
            Some(page.version).filter(|version| !version.is_empty())
        }
    }

    /// After an error it tries the same again. It is safe to cancel.
    pub(super) async fn next(&mut self) -> Result<Item, Error> {
        loop {
            match &mut self.phase {
                Phase::Unlisted => {
                    self.phase = Phase::Listing { page: Vec::new().into_iter(), rest: Some(String::new()) };
                    self.size = Size::default();
                    return Ok(Item::ListBegins);
                }
                Phase::Listing { page, rest } => {
                    if let Some(served) = page.next() {
                        self.size.sample(&served, true);
                        return Ok(Item::Present(served));
                    }
                    let Some(token) = rest.clone() else {
                        self.phase = Phase::Opening { seconds: self.watch_seconds };
                        return Ok(Item::ListEnds);
                    };
                    self.read_page(token).await?;
                }
                Phase::Opening { seconds } => {
                    let parameters = WatchParams::default().timeout(*seconds);
                    let events = self.endpoint.watch(&parameters, &self.version).await;
                    self.phase = Phase::Watching(events.map_err(Error::of(Error::Open))?);
                }
                Phase::Watching(events) => match events.next().await {
                    Some(event) => return self.take(event.map_err(Error::of(Error::Read))?),
                    None => self.phase = Phase::Opening { seconds: self.watch_seconds },
                },
            }
        }
    }

    async fn read_page(&mut self, token: String) -> Result<(), Error> {
        let mut parameters = ListParams::default().limit(PAGE_SIZE);
        parameters.continue_token = Some(token).filter(|token| !token.is_empty());
        let page = self.endpoint.list(&parameters).await.map_err(Error::of(Error::List))?;
        self.reach(&page.version)?;
        self.phase = Phase::Listing { page: page.items.into_iter(), rest: page.continue_token };
        Ok(())
    }

    fn take(&mut self, event: WatchEvent<Served>) -> Result<Item, Error> {
        let is_new = matches!(event, WatchEvent::Added(_));
        match event {
            WatchEvent::Added(served) | WatchEvent::Modified(served) => {
                self.reach(&served.object.meta().resource_version)?;
                self.size.sample(&served, is_new);
                Ok(Item::Present(served))
            }
            WatchEvent::Deleted(served) => {
                self.reach(&served.object.meta().resource_version)?;
                self.size.objects = self.size.objects.saturating_sub(1);
                Ok(Item::Removed(served))
            }
            WatchEvent::Bookmark(bookmark) => {
                self.reach(&bookmark.metadata.resource_version).map(|()| Item::Bookmark)
            }
            WatchEvent::Error(status) => Err(Error::Reported(status)),
        }
    }

    fn reach(&mut self, version: &str) -> Result<(), Error> {
        if version.is_empty() {
            return Err(Error::NoVersion);
        }
        version.clone_into(&mut self.version);
        Ok(())
    }
}
