//! `bayplan run`: the loop on a thread of its own, and all I/O on the main thread.

mod args;
mod brakes;
mod election;
mod emptied;
mod files;
mod host;
mod http;
mod ignored;
mod kube_scheduler;
mod link;
mod published;
mod reload;
mod setup;
mod volcano;

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use bayplan_framework::profile::Registry;
use bayplan_scheduler::Inbox;
use bayplan_shim::Duties;
use bayplan_web::Monitor;

pub(crate) use self::args::Args;
use self::files::Files;
use self::host::Daemon;
use self::link::ShimLink;
use self::published::published;
use self::reload::Reload;
use self::setup::Setup;
use crate::{Failure, engine, runtime};

/// Events in each of the loop's channels. More would only make a turn, and so a decision's delay, longer.
const CHANNEL_CAPACITY: usize = 4096;
/// How far back the page's history goes.
const HISTORY: Duration = Duration::from_hours(24);

pub(crate) fn run(args: Args, registry: Registry) -> Result<(), Failure> {
    runtime::block_on(serve(args, registry))
}

async fn serve(mut args: Args, mut registry: Registry) -> Result<(), Failure> {
    args.ignored.warn();
    args.adopt_foreign_flags();
    // Start watching the files before loading them, so that no change is missed in between.
    let files = Files::watch(&args.engine.config);
    let Setup {
        in_force,
        settings,
        connection,
        shim,
        outlet,
        extenders,
        mut scheduler,
        last_good,
        is_fallback,
    } = Setup::new(&args, &mut registry).await?;
    args.kube_scheduler.warn_unless_kubeconfig_is(connection.kubeconfig.as_deref());
    let names: Vec<_> = settings.profiles.iter().map(|profile| profile.name.clone()).collect();
    let duties = Duties::new(&settings, scheduler.needs());

    let link = ShimLink { mode: connection.mode.clone(), health: shim.health() };
    let monitor = Monitor::new(Arc::clone(scheduler.cluster()), names.clone()).with_link(link);
    let monitor = Arc::new(
        monitor.with_desk(scheduler.open_desk(HISTORY)).with_validator(engine::validator(registry.clone())),
    );
    monitor.set_settings(published(&in_force.config, &settings));
    if is_fallback {
        monitor.fell_back();
    }
    let stop = runtime::stop_signal()?;
    let url = args.http.serve(Arc::clone(&monitor), shim.reviews()).await?;
    tracing::info!(
        "bayplan {} answers to {} at {}; its page, health and metrics are on {url}",
        env!("CARGO_PKG_VERSION"),
        names.join(", "),
        shim.url(),
    );

    let (inbox, feed) = Inbox::bounded(CHANNEL_CAPACITY);
    let mut host = Daemon::new(outlet, Arc::clone(&monitor));
    // Never joined: a plugin that hangs must not keep the process alive. If the thread dies, the shim fails.
    thread::Builder::new().name("scheduler".to_owned()).spawn(move || {
        scheduler.run(&feed, &mut host);
        // The shim waits for this, and freeing a large cluster takes a while.
        drop(host);
    })?;
    if let Some(rights) = shim.rights(&duties) {
        tokio::spawn(
            rights.with_last_good(last_good.as_ref()).with_token_reviews(args.http.reviews_tokens()).run(),
        );
    }
    if let Some(last_good) = last_good.clone() {
        tokio::spawn(last_good.keep());
    }
    if let Some(files) = files {
        let (reloader, throttle) = (shim.reloader(), shim.throttle());
        Reload {
            args,
            registry,
            connection,
            extenders,
            reloader,
            throttle,
            monitor: Arc::clone(&monitor),
            last_good,
            brakes: in_force.config.brakes.clone(),
            in_force,
            is_refused: is_fallback,
        }
        .spawn(files)?;
    }

    Ok(shim.run(duties, inbox, || monitor.mark_ready(), stop).await?)
}
