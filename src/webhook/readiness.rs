//! What has to be in place before a replica is sent reviews.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::metrics::registered;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Component {
    /// A replica is ready without this one: it then judges on live reads.
    Caches,
    Certificate,
    Listener,
    Registration,
}

pub struct Readiness {
    /// Why each component that is not ready is not.
    faults: Mutex<BTreeMap<Component, String>>,
    ready: Gauge,
    cache_current: Gauge,
}

impl Readiness {
    pub fn register(registry: &mut Registry) -> Self {
        let needed = [Component::Certificate, Component::Listener, Component::Registration];
        let current = "1 while the cache is current, and 0 while reviews are judged on live reads";
        Self {
            faults: Mutex::new(needed.map(|component| (component, "starting".to_owned())).into()),
            ready: registered(registry, "ready", "1 while /readyz answers 200"),
            cache_current: registered(registry, "cache_current", current),
        }
    }

    fn faults(&self) -> MutexGuard<'_, BTreeMap<Component, String>> {
        self.faults.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set(&self, component: Component, state: Result<(), String>) {
        if component == Component::Caches {
            return self.set_cache(state);
        }
        let mut faults = self.faults();
        if let Err(fault) = state {
            if faults.insert(component, fault.clone()).as_ref() != Some(&fault) {
                tracing::warn!(?component, fault, "not ready");
            }
        } else if faults.remove(&component).is_some() && faults.is_empty() {
            tracing::info!("ready");
        }
        self.ready.set(faults.is_empty().into());
    }

    fn set_cache(&self, state: Result<(), String>) {
        let was_current = self.cache_current.set(state.is_ok().into()) == 1;
        match state {
            Ok(()) if !was_current => tracing::info!("the cache is current"),
            Err(fault) if was_current => tracing::warn!(fault, "judging on live reads"),
            _ => {}
        }
    }

    pub fn has(&self, component: Component) -> bool {
        match component {
            Component::Caches => self.cache_current.get() == 1,
            _ => !self.faults().contains_key(&component),
        }
    }

    /// One line for each component that is not ready.
    pub fn check(&self) -> Result<(), String> {
        let lines: String =
            self.faults().iter().map(|(component, fault)| format!("{component:?}: {fault}\n")).collect();
        if lines.is_empty() { Ok(()) } else { Err(lines) }
    }
}
