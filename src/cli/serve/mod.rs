//! `fleetgate serve`: puts the parts together, and takes them down in order.

mod args;
mod ops;

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::anyhow;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tracing_subscriber::EnvFilter;

pub use args::Args;

use crate::controller::{self, Controller};
use crate::hub::Hub;
use crate::hub::access::{self, Duties};
use crate::hub::cache::Cache;
use crate::hub::claims::Claims;
use crate::hub::discovery::Discovery;
use crate::hub::events::Events;
use crate::hub::leader::Election;
use crate::hub::watch::Watches;
use crate::webhook::identity::Identity;
use crate::webhook::readiness::{Component, Readiness};
use crate::webhook::registration::Registration;
use crate::webhook::{self, Admission, server};

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    start_logging();
    let shutdown = super::on_termination()?;
    let webhook_listener = bind(args.listen, "--listen").await?;
    let ops_listener = bind(args.ops_listen, "--ops-listen").await?;
    let readiness = Arc::new(Readiness::default());
    let mut registry = Registry::default();
    let (metrics, loop_metrics) =
        (webhook::Metrics::register(&mut registry), controller::Metrics::register(&mut registry));
    tokio::spawn(axum::serve(ops_listener, ops::router(Arc::clone(&readiness), registry)).into_future());

    let Some(started) = shutdown.run_until_cancelled(start(&args, metrics, &readiness)).await else {
        return Ok(ExitCode::SUCCESS);
    };
    let Started { admission, identity, ca_bundle, watches: _watches } = started?;
    let server = tokio::spawn(server::serve(
        webhook_listener,
        identity.acceptor()?,
        Arc::clone(&admission),
        shutdown.clone(),
    ));
    readiness.set(Component::Listener, Ok(()));
    tracing::info!(listen = %args.listen, ops_listen = %args.ops_listen, observe = args.observe, "serving");
    // Only now, because a registered hook that nothing answers refuses writes.
    if let Some(url) = &args.register_url {
        let registration =
            Registration { url: url.base.clone(), trust: admission.trust.clone(), observe: args.observe };
        identity.register(&registration, &ca_bundle).await?;
    }

    let controller = Arc::new(Controller {
        hub: admission.hub.clone(),
        cache: Arc::clone(&admission.cache),
        discovery: Arc::clone(&admission.discovery),
        claims: Arc::clone(&admission.claims),
        events: Arc::clone(&admission.events),
        metrics: loop_metrics,
        staged: args.drives_runs(),
        stuck_after: args.stuck_after.try_into()?,
        filter: args.filter(),
    });
    let election = Election::new(admission.hub.clone(), &args.namespace, args.lease_duration);
    tokio::select! {
        () = election.run(&shutdown, |term| Arc::clone(&controller).lead(term)) => {}
        () = identity.maintain() => {}
        () = admission.discovery.keep_fresh() => {}
    }
    server.await?;
    Ok(ExitCode::SUCCESS)
}

struct Started {
    admission: Arc<Admission>,
    identity: Identity,
    ca_bundle: String,
    watches: Watches,
}

async fn start(
    args: &Args,
    metrics: webhook::Metrics,
    readiness: &Arc<Readiness>,
) -> anyhow::Result<Started> {
    let hub = Hub::connect().await?;
    let discovery = Arc::new(Discovery::new(hub.clone()));
    let duties = Duties { registers: args.register_url.is_some(), drives_runs: args.drives_runs() };
    let own_user = access::preflight(&hub, &discovery, &args.namespace, duties).await?;

    let identity = Identity {
        hub: hub.clone(),
        namespace: args.namespace.clone(),
        hosts: args.hosts(),
        readiness: Arc::clone(readiness),
        certificate: Arc::default(),
    };
    let ca_bundle = identity.load_certificate().await?;
    let cache = Arc::new(Cache::default());
    let watches = Watches::start(&hub, &cache);
    watches.synced().await;
    readiness.set(Component::Caches, Ok(()));

    let admission = Admission {
        claims: Arc::new(Claims::new(hub.clone(), Arc::clone(&cache), &args.namespace)),
        events: Arc::new(Events::start(&hub)),
        settings: args.settings(),
        trust: args.trust(own_user),
        observe: args.observe,
        hub,
        cache,
        discovery,
        metrics,
    };
    Ok(Started { admission: Arc::new(admission), identity, ca_bundle, watches })
}

async fn bind(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| {
        anyhow!("cannot listen on {address}: {error}. Free the port, or choose another address with {flag}")
    })
}

fn start_logging() {
    // kube logs each failed call itself, which would bury our one message about it.
    let filter = EnvFilter::try_from_default_env()
        .unwrap_or_else(|_| EnvFilter::new("warn,fleetgate=info,kube_client=off,kube_runtime=off"));
    let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(colour)
        .with_target(false)
        .init();
}
