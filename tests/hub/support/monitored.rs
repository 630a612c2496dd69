//! A hub with the sandbox's Prometheus, and a replica whose endpoints file the tests add to.

use std::path::PathBuf;
use std::process::Child;
use std::sync::{Arc, Mutex, Weak};

use serde_json::{Value, json};

use super::{Gate, Hub, text, wait_until};

pub struct Monitored {
    /// A Prometheus that a test has started again.
    pub restarted: Mutex<Option<Child>>,
    pub gate: Gate,
    pub hub: Hub,
    pub prometheus: String,
    pub file: PathBuf,
    endpoints: Mutex<Value>,
}

impl Monitored {
    /// `hub` was started with `--metrics`.
    pub fn start(hub: Hub, flags: &[&str]) -> Self {
        let file = hub.dir.join("endpoints.yaml");
        let endpoints: Value = serde_saphyr::from_str(&std::fs::read_to_string(&file).unwrap()).unwrap();
        let gate = Gate::start(
            &hub,
            &[flags, &["--lease-duration=7s", "--endpoints", file.to_str().unwrap()]].concat(),
        );
        let prometheus = text(&endpoints["sources"]["metrics"]["url"]).into();
        Self { restarted: Mutex::default(), gate, hub, prometheus, file, endpoints: endpoints.into() }
    }

    /// In drive mode. It ends with the last test that uses it, because Prometheus is never idle.
    pub fn shared() -> Arc<Self> {
        static SHARED: Mutex<Weak<Monitored>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock().unwrap();
        let start = || {
            Self::start(
                Hub::start_with(|sandbox| _ = sandbox.arg("--metrics")).shared(),
                &["--loops=staged", "--stuck-after=3s"],
            )
        };
        let monitored = shared.upgrade().unwrap_or_else(|| Arc::new(start()));
        *shared = Arc::downgrade(&monitored);
        monitored
    }

    /// `kind` is "sources" or "sinks". Returns once the leader has taken the entry up.
    pub fn add(&self, kind: &str, name: &str, entry: Value) {
        {
            let mut endpoints = self.endpoints.lock().unwrap();
            let draft = self.file.with_extension("new");
            endpoints[kind][name] = entry;
            std::fs::write(&draft, endpoints.to_string()).unwrap();
            std::fs::rename(draft, &self.file).unwrap();
        }
        wait_until(
            "the leader to read the file",
            || stated_endpoints(&self.hub),
            |stated| !stated[kind][name].is_null(),
        );
    }
}

/// What the leader says of its sources and sinks.
pub fn stated_endpoints(hub: &Hub) -> Value {
    stated_settings(hub)["endpoints"].clone()
}

/// What the leader says of itself on its Lease, or null.
pub fn stated_settings(hub: &Hub) -> Value {
    let metadata = json!({"name": "fleetgate-leader", "namespace": "fleet-gate"});
    let lease = hub
        .admin
        .get(&json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}));
    let settings = text(&lease["metadata"]["annotations"]["fleetgate.dev/settings"]);
    serde_json::from_str(settings).unwrap_or_default()
}
