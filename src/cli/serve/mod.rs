//! `fleetgate serve`: puts the parts together, and takes them down in order.

mod args;
mod logging;
mod ops;
mod shutdown;

use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use prometheus_client::registry::Registry;
use tokio::net::{TcpListener, TcpSocket};

pub use args::{Args, duration};

use crate::controller::{self, Controller};
use crate::hub::Hub;
use crate::hub::access;
use crate::hub::cache::Cache;
use crate::hub::claims::Claims;
use crate::hub::discovery::Discovery;
use crate::hub::events::Events;
use crate::hub::leader::Election;
use crate::hub::watch::{STALE_AFTER, Watches};
use crate::rollout::mode::Mode;
use crate::webhook::readiness::{Component, Readiness};
use crate::webhook::registration::Registration;
use crate::webhook::server::Server;
use crate::webhook::tls::{self, Keeper, Managed, Resolver, Source};
use crate::webhook::{self, Admission};
use shutdown::Shutdown;

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    logging::start(args.log_format);
    let mut registry = Registry::default();
    let (readiness, resolver) = (Arc::new(Readiness::register(&mut registry)), Arc::new(Resolver::default()));
    let Shutdown { leaving, closing } = Shutdown::on_signals(args.shutdown_delay, Arc::clone(&readiness))?;
    let tls = tls::acceptor(Arc::clone(&resolver), args.client_ca.as_deref())?;
    let (listener, ops_listener) = (bind(args.listen, "--listen")?, bind(args.ops_listen, "--ops-listen")?);
    let (metrics, loop_metrics) =
        (Arc::new(webhook::Metrics::register(&mut registry)), controller::Metrics::register(&mut registry));
    tokio::spawn(ops::serve(ops_listener, Arc::clone(&readiness), registry));

    let Some(started) = leaving.run_until_cancelled(start(&args, metrics, &readiness, resolver)).await else {
        return Ok(ExitCode::SUCCESS);
    };
    let (admission, mut keeper, watches) = started?;
    let mode = admission.settings.mode;
    let server = tokio::spawn(
        Server { admission: Arc::clone(&admission), tls, leaving, closing: closing.clone() }.serve(listener),
    );
    readiness.set(Component::Listener, Ok(()));
    tracing::info!(listen = %args.listen, ops_listen = %args.ops_listen, observe = mode == Mode::Observe, restoring = matches!(mode, Mode::Restore(_)), "serving");
    // Only now, because a registered hook that nothing answers refuses writes.
    if let Some(url) = &args.register_url {
        keeper
            .register(&Registration {
                url: url.base.clone(),
                trust: admission.trust.clone(),
                observe: mode == Mode::Observe,
            })
            .await?;
    }

    let controller = Arc::new(Controller {
        hub: admission.hub.clone(),
        cache: Arc::clone(&admission.cache),
        discovery: Arc::clone(&admission.discovery),
        claims: Arc::clone(&admission.claims),
        events: Arc::clone(&admission.events),
        metrics: loop_metrics,
        mode,
        snapshot_delay: args.snapshot_delay,
        stuck_after: args.stuck_after.try_into()?,
        filter: args.filter(),
    });
    let election = Election::new(admission.hub.clone(), &args.namespace, args.lease_duration);
    tokio::select! {
        () = election.run(&closing, |term| Arc::clone(&controller).lead(term)) => {}
        () = keeper.maintain() => {}
        () = admission.discovery.keep_fresh() => {}
        () = report_cache_age(&watches, &admission, &readiness) => {}
    }
    server.await?;
    Ok(ExitCode::SUCCESS)
}

async fn start(
    args: &Args,
    metrics: Arc<webhook::Metrics>,
    readiness: &Arc<Readiness>,
    resolver: Arc<Resolver>,
) -> anyhow::Result<(Arc<Admission>, Keeper, Watches)> {
    let hub = Hub::connect().await?;
    let discovery = Arc::new(Discovery::new(hub.clone()));
    let own_user = access::preflight(&hub, &discovery, &args.namespace, args.duties()).await?;

    let source = match args.tls_files() {
        Some(files) => Source::Files(files),
        None => {
            Source::Managed(Box::new(Managed::new(hub.clone(), &args.namespace, args.certificate_policy()?)))
        }
    };
    let mut keeper = Keeper::new(hub.clone(), source, resolver, Arc::clone(readiness), Arc::clone(&metrics));
    keeper.load().await?;
    let cache = Arc::new(Cache::default());
    let watches = Watches::start(&hub, &cache);
    watches.synced().await;

    let admission = Admission {
        claims: Arc::new(Claims::new(hub.clone(), Arc::clone(&cache), &args.namespace)),
        events: Arc::new(Events::start(&hub)),
        settings: args.settings(),
        trust: args.trust(own_user.clone()),
        own_user,
        readiness: Arc::clone(readiness),
        hub,
        cache,
        discovery,
        metrics,
    };
    Ok((Arc::new(admission), keeper, watches))
}

async fn report_cache_age(watches: &Watches, admission: &Admission, readiness: &Readiness) {
    loop {
        let age = watches.age();
        admission.metrics.show_cache_age(age);
        let stale = || format!("a watch has been down for over {STALE_AFTER:?}");
        readiness.set(Component::Caches, if age > STALE_AFTER { Err(stale()) } else { Ok(()) });
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

fn bind(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        // Room for a burst of connections, which the default of 128 would make the API server wait behind.
        socket.listen(4096)
    };
    listen().map_err(|error| {
        anyhow!("cannot listen on {address}: {error}. Free the port, or choose another address with {flag}")
    })
}
