//! fleetgate beside KubeFleet's real hub agent. docs/architecture.md says how to run these.

mod argo;
mod busy_day;
mod checks;
mod defects;
mod drive;
mod flux;
mod guard;
mod on_change;
mod policy;
mod releases;
mod rendering;
mod restore;
mod rolling;
mod shown;
mod verdicts;

use std::process::Command;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use serde_json::{Value, json};

use crate::support::{Guarded, Hub, Reply, Scope, World, find_condition, in_both_scopes, wait_until};

const NO_RUN_CONTROLLER: &str = "--enable-staged-update-run-apis=false";

fn required(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("set {variable} to run this test"))
}

#[derive(Clone, Copy, PartialEq)]
enum Version {
    /// v0.3.1.
    Released,
    /// Commit e160c1c.
    Later,
}

fn version() -> Version {
    match required("KUBEFLEET_VERSION").as_str() {
        "v0.3.1" => Version::Released,
        "e160c1c" => Version::Later,
        other => panic!("KUBEFLEET_VERSION is {other}, and the tests know v0.3.1 and e160c1c"),
    }
}

/// The hub agent's webhook server has a fixed port, so one test at a time may turn it on.
fn webhook_port() -> MutexGuard<'static, ()> {
    static PORT: Mutex<()> = Mutex::new(());
    PORT.lock().unwrap_or_else(PoisonError::into_inner)
}

fn with_hub_agent(flags: &[&str], configure: impl FnOnce(&mut Command)) -> Hub {
    required("KUBEFLEET_CRDS");
    Hub::start_with(|sandbox| {
        sandbox
            .args(["--hub-agent", &required("KUBEFLEET_HUB_AGENT")])
            .args(flags.iter().map(|flag| format!("--hub-agent-flag={flag}")));
        configure(sandbox);
    })
}

fn with_member(sandbox: &mut Command) {
    sandbox.args(["--member-agent", &required("KUBEFLEET_MEMBER_AGENT")]);
}

/// KubeFleet as it comes, with no fleetgate.
fn stock() -> &'static Hub {
    static HUB: OnceLock<Hub> = OnceLock::new();
    HUB.get_or_init(|| with_hub_agent(&[], |_| {}))
}

fn guard_mode() -> &'static Guarded {
    static HUB: OnceLock<Guarded> = OnceLock::new();
    HUB.get_or_init(|| Guarded::start(with_hub_agent(&[], with_member), &[]))
}

fn drive_mode() -> &'static Guarded {
    static HUB: OnceLock<Guarded> = OnceLock::new();
    HUB.get_or_init(|| {
        Guarded::start(
            with_hub_agent(&[NO_RUN_CONTROLLER], with_member),
            &["--loops=staged,rolling", "--snapshot-delay=1s"],
        )
    })
}

/// With something for the placement to select.
fn real_world<'h>(hub: &'h Hub, scope: Scope, test: &str, stages: &[(&'static str, usize)]) -> World<'h> {
    let world = World::staged(hub, scope, test, stages);
    world.edit_app("1");
    world
}

/// Waits until the selected clusters are these, and all are available on their binding's current spec.
#[track_caller]
fn wait_until_available(world: &World, clusters: &[&str]) {
    let available = |binding: &Value| {
        let condition = find_condition(&binding["status"], "Available");
        condition["status"] == "True" && condition["observedGeneration"] == binding["metadata"]["generation"]
    };
    let state = || {
        world
            .bindings()
            .iter()
            .map(|binding| (world.short_name(binding), available(binding)))
            .collect::<Vec<_>>()
    };
    wait_until("the fleet to settle", state, |state| {
        state
            .iter()
            .map(|(name, ready)| (name.as_str(), *ready))
            .eq(clusters.iter().map(|&name| (name, true)))
    });
}

fn evict(world: &World, short: &str) -> Reply {
    let spec = json!({"placementName": world.name, "clusterName": world.named(short)});
    world.alice.create(&world.object("ResourcePlacementEviction", &world.named(short), spec))
}
