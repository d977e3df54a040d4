//! `bayplan jobs`.

use std::io::{IsTerminal, stdout};
use std::time::Duration;

use anyhow::anyhow;
use bayplan_framework::profile::Registry;
use bayplan_sim::layout::escape_controls;
use bayplan_web::api::{FreshnessState, Job, Overview, Selection};
use bayplan_web::{Namespaces, View};
use serde::Serialize;

use super::jobs_text::Text;
use super::pages::{PAGE_SIZE, read_pages};
use super::source::Source;
use crate::output::{OutputArgs, write_more};
use crate::remote::{Remote, escaped};
use crate::{Failure, runtime};

/// More jobs than this are listed only on request.
const MOST_LISTED: usize = 40;
const WATCH_INTERVAL: Duration = Duration::from_secs(2);
/// An answer that takes longer leaves an old list on the screen.
const WATCH_TIMEOUT: Duration = Duration::from_secs(15);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

const EXAMPLES: &str = "\
A job is a gang, else an application that its pods name, else a workload such as a Job or a Deployment, else one pod.

Examples:
  bayplan jobs --demo
  kubectl bayplan jobs -n research --watch
  kubectl bayplan jobs --queue vision --user ana -o json";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct JobsArgs {
    /// Show only the jobs that have each of these in their names or their cause
    #[arg(value_name = "WORD")]
    search: Vec<String>,

    /// Show only this namespace
    #[arg(long, short, value_name = "NAME")]
    namespace: Option<String>,

    /// Show only this queue and those below it
    #[arg(long, value_name = "QUEUE")]
    queue: Option<String>,

    /// Show only this user's
    #[arg(long, value_name = "NAME")]
    user: Option<String>,

    /// List every job, however many there are
    #[arg(long)]
    all: bool,

    /// Keep the list up to date; JSON then has a line for each change
    #[arg(long, short, conflicts_with = "offline")]
    watch: bool,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    source: Source,
}

#[derive(Serialize)]
pub(super) struct Listing {
    /// The scheduler's time.
    pub(super) time: String,
    pub(super) total: usize,
    pub(super) jobs: Vec<Job>,
    /// Whether the reader sees only their own namespaces.
    pub(super) restricted: bool,
}

#[expect(clippy::needless_pass_by_value, reason = "every command takes its arguments and the registry")]
pub(crate) fn jobs(args: JobsArgs, registry: Registry) -> Result<(), Failure> {
    let view = args.source.is_offline().then(|| args.source.view(&registry)).transpose()?;
    runtime::block_on(async {
        let listing = if let Some(view) = view {
            args.list_simulated(&view).await?
        } else {
            let remote = args.source.connect().await?;
            let listing = args.list(&remote).await?;
            if args.watch {
                return args.watch(remote, listing).await;
            }
            listing
        };
        args.output.print(&listing, Text(&listing))
    })
}

impl JobsArgs {
    fn most(&self) -> usize {
        if self.all || self.output.is_json() { usize::MAX } else { MOST_LISTED }
    }

    async fn list_simulated(&self, view: &View) -> Result<Listing, Failure> {
        let mut selection = Selection::default();
        (selection.namespace, selection.queue) = (self.namespace.clone(), self.queue.clone());
        (selection.user, selection.search) = (self.user.clone(), Some(self.search.join(" ")));
        selection.limit = Some(self.most());
        let (jobs, total) = read_pages(self.most(), async |offset| {
            selection.offset = Some(offset);
            Ok(view.jobs(&selection, &Namespaces::All))
        })
        .await?;
        Ok(Listing { time: view.time(), total, jobs, restricted: false })
    }

    async fn list(&self, remote: &Remote) -> Result<Listing, Failure> {
        let filters = [("namespace", &self.namespace), ("queue", &self.queue), ("user", &self.user)];
        let filters = filters.map(|(name, value)| Some(format!("&{name}={}", escaped(value.as_ref()?))));
        let (search, limit) = (self.search.join(" "), self.most().min(PAGE_SIZE));
        let mut query = format!("search={}&limit={limit}", escaped(&search));
        query.extend(filters.into_iter().flatten());
        // The namespace in the query is what lets in a reader who has no other right.
        let overview: Overview = remote.get(&format!("overview?{query}")).await?;
        ensure_current(&overview)?;
        let page_at = async |offset| remote.get(&format!("jobs?{query}&offset={offset}")).await;
        let (jobs, total) = read_pages(self.most(), page_at).await?;
        Ok(Listing { time: overview.time, total, jobs, restricted: overview.restricted })
    }

    /// A terminal is drawn afresh each time. Anything else gets the list when that has changed.
    async fn watch(&self, mut remote: Remote, first: Listing) -> Result<(), Failure> {
        let is_screen = stdout().is_terminal() && !self.output.is_json();
        let (mut latest, mut shown) = (Ok(first), None);
        loop {
            let news = latest
                .as_ref()
                .map(|listing| (listing.total, listing.jobs.clone()))
                .map_err(Failure::to_string);
            let is_new = shown.replace(news.clone()) != Some(news);
            if (is_new || is_screen) && self.show(latest.as_ref(), is_screen)? {
                return Ok(());
            }
            tokio::time::sleep(WATCH_INTERVAL).await;
            latest = tokio::time::timeout(WATCH_TIMEOUT, self.list_again(&mut remote))
                .await
                .unwrap_or_else(|_| Err(anyhow!("the scheduler is not answering").into()));
        }
    }

    /// A token may have ended, or another replica may lead.
    async fn list_again(&self, remote: &mut Remote) -> Result<Listing, Failure> {
        if let Ok(listing) = self.list(remote).await {
            return Ok(listing);
        }
        *remote = self.source.connect().await?;
        self.list(remote).await
    }

    /// Returns whether the reader has gone.
    fn show(&self, latest: Result<&Listing, &Failure>, is_screen: bool) -> Result<bool, Failure> {
        let written = write_more(|out| match latest {
            Ok(listing) if is_screen => write!(out, "{CLEAR_SCREEN}{}", Text(listing)),
            Ok(listing) if self.output.is_json() => writeln!(out, "{}", serde_json::to_string(listing)?),
            Ok(listing) => writeln!(out, "{}", Text(listing)),
            Err(failure) if is_screen => writeln!(out, "{CLEAR_SCREEN}No list for now: {failure}"),
            Err(failure) => {
                tracing::warn!("no list for now: {failure}");
                Ok(())
            }
        })?;
        Ok(written.is_break())
    }
}

/// Any other scheduler would list too few jobs, or old ones.
fn ensure_current(Overview { freshness, .. }: &Overview) -> anyhow::Result<()> {
    let leader = freshness.leader.as_deref().map(|holder| format!(", {}", escape_controls(holder)));
    Err(match freshness.state {
        FreshnessState::Standby => {
            anyhow!("this replica is a standby; ask the leader{}", leader.unwrap_or_default())
        }
        FreshnessState::Reading => anyhow!("the scheduler is still reading the cluster; ask again shortly"),
        FreshnessState::Disconnected => {
            anyhow!("the scheduler cannot read from the API server; its log says why")
        }
        _ => return Ok(()),
    })
}
