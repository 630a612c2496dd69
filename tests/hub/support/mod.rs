//! Hubs, replicas, clients and fixtures.

pub mod abuse;
mod balancer;
mod borrowed;
mod client;
mod command;
mod endpoint;
mod etcd;
mod gate;
mod hub;
mod monitored;
mod process;
mod release;
mod reply;
mod turn;
mod world;

use std::fmt::Debug;
use std::net::{Ipv4Addr, TcpListener};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub use balancer::Balancer;
pub use client::{Client, certificates, path_of};
pub use command::Printed;
pub use endpoint::{Answer, CREDENTIAL, Endpoint};
pub use etcd::Etcd;
pub use gate::Gate;
pub use hub::{Guarded, Hub, driven, guarded, on_generated_crds, sandbox};
pub use monitored::{Monitored, stated_endpoints, stated_settings};
pub use process::{descendants, ps, tethered};
pub use release::{Recorder, reason, version_of};
pub use reply::Reply;
pub use turn::Turn;
pub use world::{SCOPES, Scope, World, in_both_scopes};

pub const FLEETGATE: &str = env!("CARGO_BIN_EXE_fleetgate");
pub const GROUP: &str = "placement.kubernetes-fleet.io";

/// Generous, because it only bounds a failure: tests wait for states, never for time to pass.
const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `probe` succeeds, and fails with its last error.
#[track_caller]
pub fn eventually<T, E: Debug>(what: &str, mut probe: impl FnMut() -> Result<T, E>) -> T {
    let began = Instant::now();
    loop {
        let asked = Instant::now();
        match probe() {
            Ok(value) => return value,
            Err(error) => assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}: {error:?}"),
        }
        // A costly probe, such as a command, would take the CPU time from what it waits for.
        let pause = (asked.elapsed() * 3).max(began.elapsed() / 4);
        std::thread::sleep(pause.clamp(Duration::from_millis(40), Duration::from_millis(700)));
    }
}

/// Polls `read` until its value passes `wanted`.
#[track_caller]
pub fn wait_until<T: Debug>(what: &str, read: impl Fn() -> T, wanted: impl Fn(&T) -> bool) -> T {
    eventually(what, || {
        let value = read();
        if wanted(&value) { Ok(value) } else { Err(value) }
    })
}

/// Below the range of outgoing connections.
pub fn free_address() -> String {
    let mut ports = std::iter::repeat_with(|| fastrand::u16(12_000..32_000));
    format!(
        "127.0.0.1:{}",
        ports.find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()).unwrap()
    )
}

/// `base` with a JSON merge patch applied.
pub fn merged(base: &Value, patch: Value) -> Value {
    let mut merged = base.clone();
    json_patch::merge(&mut merged, &patch);
    merged
}

pub fn now() -> String {
    jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

/// Kubernetes' times have whole seconds.
pub fn wait_for_next_second() {
    let second = now();
    wait_until("the next second", now, |time| *time != second);
}

pub fn condition(name: &str, status: &str, generation: impl Into<Value>) -> Value {
    json!({"type": name, "status": status, "observedGeneration": generation.into(), "reason": "Test", "message": "", "lastTransitionTime": now()})
}

/// The condition of that type in `holder.conditions`, or null.
pub fn find_condition<'a>(holder: &'a Value, name: &str) -> &'a Value {
    items(&holder["conditions"]).iter().find(|condition| condition["type"] == name).unwrap_or(&Value::Null)
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}
