//! What has to be in place before a replica is sent reviews.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::metrics::registered;

/// An API server that has just started forbids everything, until it has read the RBAC rules.
const REGISTRATION_GRACE: Duration = Duration::from_secs(15);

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
    registration_failing_since: Mutex<Option<Instant>>,
    ready: Gauge,
    cache_current: Gauge,
}

impl Readiness {
    pub fn register(registry: &mut Registry) -> Self {
        let needed = [Component::Certificate, Component::Listener, Component::Registration];
        let current = "1 while the cache is current, and 0 while reviews are judged on live reads";
        Self {
            faults: Mutex::new(needed.map(|component| (component, "starting".to_owned())).into()),
            registration_failing_since: Mutex::default(),
            ready: registered(registry, "ready", "1 while /readyz answers 200"),
            cache_current: registered(registry, "cache_current", current),
        }
    }

    pub fn set(&self, component: Component, state: Result<(), String>) {
        if component == Component::Caches {
            return self.set_cache(state);
        }
        if component == Component::Registration && self.is_in_grace(&state, Instant::now()) {
            return;
        }
        let mut faults = self.faults.lock();
        if let Err(fault) = state {
            if faults.insert(component, fault.clone()).as_ref() != Some(&fault) {
                tracing::warn!(?component, fault, "not ready");
            }
        } else if faults.remove(&component).is_some() && faults.is_empty() {
            tracing::info!("ready");
        }
        self.ready.set(faults.is_empty().into());
    }

    /// Whether a registration that was in order has only just begun to fail.
    fn is_in_grace(&self, state: &Result<(), String>, now: Instant) -> bool {
        let mut since = self.registration_failing_since.lock();
        let Err(fault) = state else {
            *since = None;
            return false;
        };
        if !self.has(Component::Registration) {
            return false;
        }
        tracing::warn!(fault, "cannot confirm our registration");
        now < *since.get_or_insert(now) + REGISTRATION_GRACE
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
            _ => !self.faults.lock().contains_key(&component),
        }
    }

    /// One line for each component that is not ready.
    pub fn check(&self) -> Result<(), String> {
        let lines: String =
            self.faults.lock().iter().map(|(component, fault)| format!("{component:?}: {fault}\n")).collect();
        if lines.is_empty() { Ok(()) } else { Err(lines) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_a_stale_cache_nor_a_passing_refusal_takes_a_replica_out() {
        let readiness = Readiness::register(&mut Registry::default());
        let refused = Err("forbidden".to_owned());
        readiness.set(Component::Certificate, Ok(()));
        readiness.set(Component::Listener, Ok(()));
        readiness.set(Component::Registration, refused.clone());
        assert_eq!(readiness.check(), Err("Registration: forbidden\n".into()));

        readiness.set(Component::Registration, Ok(()));
        assert_eq!((readiness.check(), readiness.has(Component::Caches)), (Ok(()), false));
        readiness.set(Component::Registration, refused.clone());
        assert_eq!(readiness.check(), Ok(()));
        assert!(!readiness.is_in_grace(&refused, Instant::now() + REGISTRATION_GRACE));
    }
}
