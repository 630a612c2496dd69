//! Hubs that tests use one after another, since starting one costs more than most tests do.

use std::sync::Mutex;

use serde_json::json;

use super::turn::Queue;
use super::{Gate, Hub, Turn, wait_until};

const MAX_BORROWED: usize = 3;

static BORROWERS: Queue = Queue::new();
static SPARE: Mutex<Vec<Hub>> = Mutex::new(Vec::new());

/// A hub with no trace of fleetgate, for one test alone. The worlds of earlier tests are still on it.
pub struct Borrowed {
    hub: Option<Hub>,
    _turn: Turn,
}

impl Hub {
    pub fn borrowed() -> Borrowed {
        let turn = BORROWERS.wait(MAX_BORROWED);
        let spare = SPARE.lock().unwrap().pop();
        Borrowed { hub: Some(spare.unwrap_or_else(Self::start)), _turn: turn }
    }

    fn uninstall_fleetgate(&self) {
        for object in [Gate::configuration("Mutating"), Gate::configuration("Validating"), Gate::secret()] {
            let reply = self.admin.delete(&object);
            assert!(reply.is_ok() || reply.code == 404, "{reply:?}");
        }
        let leases = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"namespace": "fleet-gate"}});
        self.admin.delete_all(&leases, "").ok();
        wait_until("the API server to stop calling fleetgate", || self.probe(), |reply| reply.is_ok())
            .clean();
    }
}

impl std::ops::Deref for Borrowed {
    type Target = Hub;

    fn deref(&self) -> &Hub {
        self.hub.as_ref().unwrap()
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        // A test that failed may have left it in any state.
        if let Some(hub) = self.hub.take()
            && !std::thread::panicking()
        {
            hub.uninstall_fleetgate();
            SPARE.lock().unwrap().push(hub);
        }
    }
}
