//! `bayplan run`: the loop on a thread of its own, and all I/O on the main thread.

mod args;
mod files;
mod host;
mod ignored;
mod reload;

use std::sync::Arc;
use std::thread;

use anyhow::Context;
use bayplan_framework::profile::Registry;
use bayplan_scheduler::{Inbox, Scheduler};
use bayplan_shim::extender::Extenders;
use bayplan_shim::{Duties, Shim};
use bayplan_web::Monitor;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

pub(crate) use self::args::Args;
use self::files::Files;
use self::host::Daemon;
use self::reload::Reload;
use crate::Failure;

/// Events in each of the loop's channels. More would only make a turn, and so a decision's delay, longer.
const CHANNEL_CAPACITY: usize = 4096;

pub(crate) fn run(args: Args, registry: Registry) -> Result<(), Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(serve(args, registry));
    // Not dropped, which would wait for any name look-up that hangs.
    runtime.shutdown_background();
    outcome
}

async fn serve(args: Args, mut registry: Registry) -> Result<(), Failure> {
    args.ignored.warn();
    // Before they are loaded, so that no change can fall in between.
    let files = Files::watch(&args.engine.config);
    let config = args.engine.config(&registry)?;
    let (mut settings, connection) = args.apply_to(&config).map_err(Failure::input)?;
    let names: Vec<_> = settings.profiles.iter().map(|profile| profile.name.clone()).collect();
    let (mut shim, outlet) =
        Shim::new(connection.kubeconfig.as_deref(), connection.mode.clone()).await.map_err(Failure::input)?;
    shim.keep_history_beside(&connection.lease);

    bayplan_kubernetes::register(&mut registry, shim.api());
    let extenders = Extenders::connect(&config.extenders, shim.api()).map_err(Failure::input)?;
    settings.engine.extenders = extenders.to_vec();
    let mut scheduler = Scheduler::new(&registry, settings.clone()).map_err(Failure::input)?;
    let duties = Duties::new(&settings, scheduler.needs());

    let stop = stop_signal().context("cannot listen for signals")?;
    let listener = TcpListener::bind(args.listen)
        .await
        .with_context(|| format!("cannot listen on {}; choose another address with --listen", args.listen))?;
    tracing::info!(
        "bayplan {} answers to {} at {}; health and metrics are on http://{}",
        env!("CARGO_PKG_VERSION"),
        names.join(", "),
        shim.url(),
        listener.local_addr()?,
    );

    let monitor = Arc::new(Monitor::new(Arc::clone(scheduler.cluster()), names));
    let (inbox, feed) = Inbox::bounded(CHANNEL_CAPACITY);
    let mut host = Daemon::new(outlet, Arc::clone(&monitor));
    // Never joined: a plugin that hangs must not keep the process alive. If the thread dies, the shim fails.
    thread::Builder::new().name("scheduler".to_owned()).spawn(move || {
        scheduler.run(&feed, &mut host);
        // The shim waits for this, and freeing a large cluster takes a while.
        drop(host);
    })?;
    tokio::spawn(bayplan_web::serve(listener, Arc::clone(&monitor)));
    if let Some(files) = files {
        let reloader = shim.reloader();
        Reload { args, registry, connection, extenders, reloader }.spawn(files, Arc::clone(&monitor))?;
    }

    Ok(shim.run(duties, inbox, || monitor.mark_ready(), stop).await?)
}

/// Ends at the first SIGTERM or SIGINT from now on.
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
    })
}
