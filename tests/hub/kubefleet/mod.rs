//! fleetgate beside KubeFleet's real hub agent. docs/compatibility.md says how to run these.

mod defects;
mod drive;
mod guard;
mod policy;
mod rendering;
mod rolling;
mod verdicts;

use std::process::Command;
use std::sync::OnceLock;

use serde_json::{Value, json};

use crate::support::{Guarded, Hub, Reply, Scope, World, find_condition, in_both_scopes, wait_until};

/// By default the hub agent lets 15 to 30 s pass before it makes a new resource snapshot.
const NO_SNAPSHOT_DELAY: [&str; 2] =
    ["--resource-snapshot-creation-minimum-interval=0s", "--resource-changes-collection-duration=0s"];
const NO_RUN_CONTROLLER: &str = "--enable-staged-update-run-apis=false";

fn required(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("set {variable} to run this test"))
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

/// KubeFleet as it comes, with no fleetgate.
fn stock() -> &'static Hub {
    static HUB: OnceLock<Hub> = OnceLock::new();
    HUB.get_or_init(|| with_hub_agent(&[], |_| {}))
}

fn guard_mode() -> &'static Guarded {
    static HUB: OnceLock<Guarded> = OnceLock::new();
    HUB.get_or_init(|| Guarded::start(with_hub_agent(&NO_SNAPSHOT_DELAY, |_| {}), &[]))
}

fn drive_mode() -> &'static Guarded {
    static HUB: OnceLock<Guarded> = OnceLock::new();
    let with_member =
        |sandbox: &mut Command| _ = sandbox.args(["--member-agent", &required("KUBEFLEET_MEMBER_AGENT")]);
    let flags = [NO_SNAPSHOT_DELAY[0], NO_SNAPSHOT_DELAY[1], NO_RUN_CONTROLLER];
    HUB.get_or_init(|| {
        Guarded::start(
            with_hub_agent(&flags, with_member),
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
        Vec::from_iter(world.bindings().iter().map(|binding| (world.short_name(binding), available(binding))))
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
