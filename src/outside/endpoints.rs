//! The sources and sinks in use: read from the operator's file, kept current, and watched for their health.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::call::{self, Fault};
use super::file::{EndpointsFile, Interval, read_text};
use super::sink::{Pace, Sink};
use super::source::Source;
use crate::api::{Check, MemberCluster};
use crate::hub::settings::{EndpointReport, Health};
use crate::model::Named;
use crate::rollout::checks::verdict::{Samples, Window};
use crate::rules::EndpointNames;
use crate::view::notice::Notice;

const READ_EVERY: Duration = Duration::from_secs(2);
const PROBE_EVERY: Duration = Duration::from_secs(30);

/// Azure Monitor takes no query without a metric's name.
const PROBE_QUERY: &str = "fleetgate_probe";

const SOURCE: &str = "source";
const SINK: &str = "sink";

pub struct Endpoints {
    path: Option<PathBuf>,
    loaded: ArcSwap<Loaded>,
    /// By kind and name, while this replica leads.
    last_calls: Mutex<HashMap<(&'static str, String), LastCall>>,
    metrics: Metrics,
}

/// All that is read to make the clients. They are made again when it changes.
#[derive(Default, PartialEq)]
struct Contents {
    file: EndpointsFile,
    authorities: BTreeMap<PathBuf, String>,
}

#[derive(Default)]
struct Loaded {
    contents: Contents,
    sources: BTreeMap<String, Source>,
    sinks: BTreeMap<String, Sink>,
}

struct LastCall {
    health: Health,
    time: Instant,
    is_probe: bool,
}

impl Contents {
    fn read(path: &Path) -> Result<Self, String> {
        let file = EndpointsFile::read(path)?;
        let mut authorities = BTreeMap::new();
        let of_sources = file.sources.values().flat_map(|source| &source.ca_file);
        for ca_file in of_sources.chain(file.sinks.values().flat_map(|sink| &sink.ca_file)) {
            let pem = read_text(ca_file)
                .map_err(|error| format!("cannot read caFile {}: {error}", ca_file.display()))?;
            authorities.insert(ca_file.clone(), pem);
        }
        Ok(Self { file, authorities })
    }

    fn load(self) -> Result<Loaded, String> {
        let client = |kind: &str, name: &str, ca_file: &Option<PathBuf>| {
            let pem = ca_file.as_ref().and_then(|path| self.authorities.get(path));
            call::client(pem.map(String::as_str))
                .map_err(|fault| format!("{kind} {name} cannot be used: {fault}"))
        };
        let mut sources = BTreeMap::new();
        let mut sinks = BTreeMap::new();
        for (name, spec) in &self.file.sources {
            sources.insert(name.clone(), Source::new(spec.clone(), client(SOURCE, name, &spec.ca_file)?));
        }
        for (name, spec) in &self.file.sinks {
            sinks.insert(
                name.clone(),
                Sink { spec: spec.clone(), client: client(SINK, name, &spec.ca_file)? },
            );
        }
        Ok(Loaded { contents: self, sources, sinks })
    }
}

impl Endpoints {
    pub fn load(path: Option<PathBuf>, metrics: Metrics) -> Result<Self, String> {
        let contents = path.as_deref().map(Contents::read).transpose()?.unwrap_or_default();
        Ok(Self {
            path,
            loaded: ArcSwap::from_pointee(contents.load()?),
            last_calls: Mutex::default(),
            metrics,
        })
    }

    /// Takes up changes to the file. While it is faulty, the last good one stays.
    pub async fn keep_fresh(self: &Arc<Self>) {
        let mut told = None;
        loop {
            tokio::time::sleep(READ_EVERY).await;
            let this = Arc::clone(self);
            let fault = tokio::task::spawn_blocking(move || this.reload()).await.ok().and_then(Result::err);
            self.metrics.file_faulty.set(fault.is_some().into());
            if let Some(fault) = fault.as_ref().filter(|_| fault != told) {
                tracing::error!(fault, "keeping the last good endpoints file");
            }
            told = fault;
        }
    }

    fn reload(&self) -> Result<(), String> {
        let Some(path) = &self.path else { return Ok(()) };
        let contents = Contents::read(path)?;
        if contents != self.loaded.load().contents {
            self.loaded.store(Arc::new(contents.load()?));
            self.forget_health();
            tracing::info!("took up a changed endpoints file");
        }
        Ok(())
    }

    pub fn has_file(&self) -> bool {
        self.path.is_some()
    }

    pub fn names(&self) -> EndpointNames {
        self.loaded.load().contents.file.names()
    }

    /// How often a source is asked. For one that the file lacks, how often that is looked into.
    pub fn interval(&self, source: &str) -> SignedDuration {
        let known = self.loaded.load().sources.get(source).map(|source| source.spec.interval);
        known.map_or(READ_EVERY.try_into().unwrap_or_default(), |Interval(interval)| interval)
    }

    /// The samples that a check is judged by now.
    pub fn window(&self, check: &Check) -> Window {
        let delay = self
            .loaded
            .load()
            .sources
            .get(&check.source)
            .map(|source| source.spec.delay.0)
            .unwrap_or_default();
        let now = Timestamp::now();
        Window::of(check, self.interval(&check.source), now.checked_sub(delay).unwrap_or(now))
    }

    pub fn hub_name(&self) -> Option<String> {
        self.loaded.load().contents.file.hub.clone()
    }

    pub async fn query(
        &self,
        source: &str,
        query: &str,
        window: Window,
        members: Named<MemberCluster>,
    ) -> Result<Samples, Fault> {
        let loaded = self.loaded.load_full();
        let outcome = loaded.sources.get(source).ok_or(Fault::Missing)?.query(query, window, members).await;
        self.note(SOURCE, source, outcome.as_ref().err().filter(|fault| !fault.is_of_request()), false);
        outcome
    }

    /// `None` if the file lacks the sink.
    pub fn pace(&self, sink: &str) -> Option<Pace> {
        self.loaded.load().sinks.get(sink).map(|sink| Pace::of(&sink.spec))
    }

    pub async fn send(&self, sink: &str, notice: &Notice) -> Result<(), Fault> {
        let loaded = self.loaded.load_full();
        let outcome = loaded.sinks.get(sink).ok_or(Fault::Missing)?.send(notice).await;
        self.note(SINK, sink, outcome.as_ref().err(), false);
        outcome
    }

    /// For the leader. It finds out about the sources that no check is using, and about new sinks.
    pub async fn keep_probing(&self) {
        let _forgetful = Probing(self);
        loop {
            let loaded = self.loaded.load_full();
            let sources = loaded.sources.keys().filter(|name| self.needs_probe(SOURCE, name)).map(|name| {
                let window = Window { end: Timestamp::now().as_second(), step: 1, steps: 0 };
                self.query(name, PROBE_QUERY, window, Named::default())
            });
            let sinks = loaded.sinks.iter().filter(|(name, _)| self.needs_probe(SINK, name));
            let sinks = sinks.map(|(name, sink)| async move {
                self.note(SINK, name, sink.probe().await.err().as_ref(), true)
            });
            let sources: Vec<_> = sources.into_iter().collect();
            let sinks: Vec<_> = sinks.into_iter().collect();
            tokio::join!(join_all(sources), join_all(sinks), tokio::time::sleep(READ_EVERY));
        }
    }

    /// A probe tells less of a sink than a delivery does, so it never overrules one.
    fn needs_probe(&self, kind: &'static str, name: &str) -> bool {
        self.last_calls.lock().get(&(kind, name.into())).is_none_or(|last| {
            last.time.elapsed() >= PROBE_EVERY
                && (kind == SOURCE || (last.is_probe && last.health != Health::Usable))
        })
    }

    fn note(&self, kind: &'static str, name: &str, fault: Option<&Fault>, is_probe: bool) {
        let health = fault.map_or(Health::Usable, |fault| Health::Failing(fault.to_string()));
        let mut labels = vec![("kind", kind.to_owned()), ("name", name.to_owned())];
        self.metrics.up.get_or_create(&labels).set(fault.is_none().into());
        labels.push(("outcome", if fault.is_some() { "failed" } else { "ok" }.into()));
        self.metrics.calls.get_or_create(&labels).inc();
        let call = LastCall { health: health.clone(), time: Instant::now(), is_probe };
        let before = self
            .last_calls
            .lock()
            .insert((kind, name.into()), call)
            .map_or(Health::Usable, |last| last.health);
        if before == health {
            return;
        }
        match fault {
            Some(fault) => tracing::warn!("{kind} {name} {fault}"),
            None => tracing::info!("{kind} {name} works again"),
        }
    }

    fn forget_health(&self) {
        self.last_calls.lock().clear();
        self.metrics.up.clear();
    }

    pub fn report(&self) -> EndpointReport {
        let names = self.names();
        let last_calls = self.last_calls.lock();
        let with_health = |kind, names: Vec<String>| {
            let health =
                |name: &String| last_calls.get(&(kind, name.clone())).map(|last| last.health.clone());
            names.iter().map(|name| (name.clone(), health(name).unwrap_or(Health::Untried))).collect()
        };
        EndpointReport {
            sources: with_health(SOURCE, names.sources),
            sinks: with_health(SINK, names.sinks),
            is_file_faulty: self.metrics.file_faulty.get() == 1,
        }
    }
}

/// A replica that has stopped leading no longer knows how the endpoints are.
struct Probing<'a>(&'a Endpoints);

impl Drop for Probing<'_> {
    fn drop(&mut self) {
        self.0.forget_health();
    }
}

type Labels = Vec<(&'static str, String)>;

#[derive(Default)]
pub struct Metrics {
    pub(super) calls: Family<Labels, Counter>,
    pub(super) up: Family<Labels, Gauge>,
    pub(super) file_faulty: Gauge,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        registry.register("fleetgate_endpoint_calls", "Calls to sources and sinks", metrics.calls.clone());
        registry.register("fleetgate_endpoint_up", "0 if the last call to it failed", metrics.up.clone());
        let help = "1 while the endpoints file is faulty, and the last good one is in use";
        registry.register("fleetgate_endpoints_file_faulty", help, metrics.file_faulty.clone());
        metrics
    }
}
