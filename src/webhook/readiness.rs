//! What has to be in place before a replica is sent reviews.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::metrics::registered;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Component {
    Caches,
    Certificate,
    Listener,
    Registration,
}

pub struct Readiness {
    /// Why each component that is not ready is not.
    faults: Mutex<BTreeMap<Component, String>>,
    ready: Gauge,
}

impl Readiness {
    pub fn register(registry: &mut Registry) -> Self {
        let all = [Component::Caches, Component::Certificate, Component::Listener, Component::Registration];
        let faults = Mutex::new(all.map(|component| (component, "starting".to_owned())).into());
        Self { faults, ready: registered(registry, "ready", "1 while /readyz answers 200") }
    }

    fn faults(&self) -> MutexGuard<'_, BTreeMap<Component, String>> {
        self.faults.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set(&self, component: Component, state: Result<(), String>) {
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

    pub fn has(&self, component: Component) -> bool {
        !self.faults().contains_key(&component)
    }

    /// One line for each component that is not ready.
    pub fn check(&self) -> Result<(), String> {
        let lines: String =
            self.faults().iter().map(|(component, fault)| format!("{component:?}: {fault}\n")).collect();
        if lines.is_empty() { Ok(()) } else { Err(lines) }
    }
}
