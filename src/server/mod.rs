//! The running process: puts the parts together, says when they are ready, and takes them down in order.

mod ops;
mod policies;
mod register;
mod shutdown;
mod sockets;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::controller::{self, Controller};
use crate::hub::cache::Cache;
use crate::hub::claims::Claims;
use crate::hub::discovery::Discovery;
use crate::hub::events::Events;
use crate::hub::leader::Election;
use crate::hub::permissions::Duties;
use crate::hub::watch::Watches;
use crate::hub::{Hub, access, settings};
use crate::outside::{self, Endpoints};
use crate::release::snapshot::Filter;
use crate::rollout::mode::{Loops, Mode};
use crate::rules::Settings;
use crate::webhook::listener::Listener;
use crate::webhook::readiness::{Component, Readiness};
use crate::webhook::registration::Registration;
use crate::webhook::tls::{self, Files, Issuance, Keeper, Managed, Resolver, Terms};
use crate::webhook::trust::Trust;
use crate::webhook::{self, Admission, registered};
use policies::UnreadablePolicies;
use register::register;
use shutdown::Shutdown;
use sockets::{bind, raise_open_file_limit};

const REPORT_CACHE_EVERY: Duration = Duration::from_millis(100);

pub struct Options {
    pub listen: SocketAddr,
    pub ops_listen: SocketAddr,
    /// With this, the replica writes both webhook configurations itself.
    pub register_url: Option<String>,
    pub namespace: String,
    pub settings: Settings,
    pub trust: Trust,
    /// Without these, the certificate is self-managed, under `certificate_terms`.
    pub tls_files: Option<Files>,
    pub certificate_terms: Terms,
    pub client_ca: Option<PathBuf>,
    pub endpoints: Option<PathBuf>,
    pub filter: Filter,
    pub shutdown_delay: Duration,
    pub snapshot_delay: Duration,
    pub quiet_period: Duration,
    pub stuck_after: Duration,
    pub lease_duration: Duration,
}

/// Returns once a signal has ended the serving, and the reviews in flight are answered.
pub async fn run(hub: Hub, options: Options) -> anyhow::Result<()> {
    let Options { listen, ops_listen, ref namespace, .. } = options;
    let mode = options.settings.mode;
    raise_open_file_limit();
    let mut registry = Registry::default();
    let readiness = Arc::new(Readiness::register(&mut registry));
    let metrics = Arc::new(webhook::Metrics::register(&mut registry));
    let loop_metrics = controller::Metrics::register(&mut registry);
    let endpoints = Endpoints::load(options.endpoints.clone(), outside::Metrics::register(&mut registry));
    let endpoints = Arc::new(endpoints.map_err(anyhow::Error::msg)?);
    let unreadable_policies = UnreadablePolicies::register(&mut registry);
    let help = "Time since the stalest watch was known to be current";
    let cache_age = registered(&mut registry, "cache_age_seconds", help);
    let Shutdown { leaving, closing } = Shutdown::on_signals(options.shutdown_delay, Arc::clone(&readiness))?;
    let resolver = Arc::new(Resolver::default());
    let tls = tls::acceptor(Arc::clone(&resolver), options.client_ca.as_deref())?;
    let port = bind(listen, "--listen")?;
    tokio::spawn(ops::serve(bind(ops_listen, "--ops-listen")?, Arc::clone(&readiness), registry));

    let starting = start(hub, &options, metrics, &readiness, resolver, Arc::clone(&endpoints));
    let Some(started) = leaving.run_until_cancelled(starting).await else { return Ok(()) };
    let (admission, mut keeper, watches) = started?;
    let listener = Listener { admission: Arc::clone(&admission), tls, leaving, closing: closing.clone() };
    let serving = tokio::spawn(listener.serve(port));
    readiness.set(Component::Listener, Ok(()));
    let observe = mode == Mode::Observe;
    tracing::info!(%listen, %ops_listen, observe, restoring = matches!(mode, Mode::Restore(_)), "serving");
    // Only now, because a registered hook that nothing answers refuses writes.
    if let Some(url) = options.register_url {
        let trust = admission.trust.clone();
        let own_user = admission.own_user.clone();
        let registration = Registration { url, trust, own_user, observe };
        register(&admission.hub, &mut keeper, &registration, namespace).await?;
    }

    let controller = Arc::new(Controller {
        hub: admission.hub.clone(),
        cache: Arc::clone(&admission.cache),
        discovery: Arc::clone(&admission.discovery),
        claims: Arc::clone(&admission.claims),
        events: Arc::clone(&admission.events),
        endpoints: Arc::clone(&endpoints),
        metrics: loop_metrics,
        settings: options.settings,
        snapshot_delay: options.snapshot_delay,
        quiet_period: options.quiet_period,
        stuck_after: options.stuck_after.try_into()?,
        filter: options.filter,
    });
    let speaker = Arc::clone(&controller);
    let statement = move || settings::statement(&speaker.settings, speaker.endpoints.report());
    let election = Election::new(admission.hub.clone(), namespace, options.lease_duration, statement);
    tokio::select! {
        () = election.run(&watches, controller.kinds_spared(), &closing, |term| Arc::clone(&controller).lead(term)) => {}
        () = keeper.maintain() => {}
        () = endpoints.keep_fresh() => {}
        () = admission.discovery.keep_fresh() => {}
        () = unreadable_policies.report(&admission.cache) => {}
        () = report_cache(&watches, &cache_age, &readiness) => {}
    }
    Ok(serving.await?)
}

async fn start(
    hub: Hub,
    options: &Options,
    metrics: Arc<webhook::Metrics>,
    readiness: &Arc<Readiness>,
    resolver: Arc<Resolver>,
    endpoints: Arc<Endpoints>,
) -> anyhow::Result<(Arc<Admission>, Keeper, Watches)> {
    let Options { namespace, tls_files, certificate_terms, .. } = options;
    let duties = Duties {
        registers: options.register_url.is_some(),
        loops: options.settings.mode.loops(),
        keeps_secret: tls_files.is_none(),
        publishes_ca: tls_files.as_ref().is_none_or(|files| files.ca.is_some()),
        has_endpoints: options.endpoints.is_some(),
        rolls_back: false,
    };
    let discovery = Arc::new(Discovery::new(hub.clone()));
    let own_user = access::preflight(&hub, &discovery, namespace, duties).await?;

    let issuance = match tls_files {
        Some(files) => Issuance::Files(files.clone()),
        None => Issuance::Managed(Managed::new(hub.clone(), namespace, certificate_terms.clone()).into()),
    };
    let mut keeper =
        Keeper::new(hub.clone(), issuance, resolver, Arc::clone(readiness), Arc::clone(&metrics));
    keeper.load().await?;
    let cache = Arc::new(Cache::default());
    let watches = Watches::start(&hub, &cache);

    let has_loops = duties.loops != Loops::default();
    let admission = Admission {
        claims: Arc::new(Claims::new(hub.clone(), Arc::clone(&cache), namespace)),
        events: Arc::new(Events::start(&hub)),
        settings: options.settings.clone(),
        content: webhook::ContentReads::new(options.filter.clone()),
        trust: Trust { own_user: has_loops.then(|| own_user.clone()), ..options.trust.clone() },
        own_user,
        outage: Default::default(),
        readiness: Arc::clone(readiness),
        hub,
        cache,
        discovery,
        metrics,
        endpoints,
    };
    Ok((Arc::new(admission), keeper, watches))
}

async fn report_cache(watches: &Watches, age: &Gauge, readiness: &Readiness) {
    loop {
        age.set(watches.age().as_secs().try_into().unwrap_or(i64::MAX));
        let state = if watches.is_current() { Ok(()) } else { Err("the cache is stale".into()) };
        readiness.set(Component::Caches, state);
        tokio::time::sleep(REPORT_CACHE_EVERY).await;
    }
}
