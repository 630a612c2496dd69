//! fleetgate's own metrics and the shipped alerts, in a real Prometheus.

use std::collections::BTreeSet;
use std::fs::File;

use serde_json::{Value, json};

use super::canary_world;
use crate::support::{Monitored, Scope, free_address, items, tethered, text, wait_until};

const ALERTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/chart/files/alerts.yaml");

#[test]
fn prometheus_scrapes_a_replica_and_the_alerts_see_a_waiting_run() {
    let monitored = Monitored::shared();
    let folder = tempfile::tempdir().unwrap();
    let address = free_address();
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [ALERTS],
        "scrape_configs": [{"job_name": "fleetgate", "static_configs": [{"targets": [monitored.gate.ops_address]}]}],
    });
    std::fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();
    let mut prometheus = tethered(monitored.hub.dir.join("bin/prometheus").to_str().unwrap());
    let log = folder.path().join("log");
    prometheus
        .current_dir(&folder)
        // Debian's build has other defaults for both.
        .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
        .arg(format!("--web.listen-address={address}"))
        .stderr(File::create(&log).unwrap());
    let mut prometheus = prometheus.spawn().unwrap();
    let api = |path: &str| -> Value {
        let direct = ureq::Agent::config_builder().proxy(None).build().new_agent();
        let Ok(answer) = direct.get(format!("http://{address}/api/v1/{path}")).call() else {
            return Value::Null;
        };
        serde_json::from_reader::<_, Value>(answer.into_body().into_reader()).unwrap()["data"].take()
    };

    wait_until(
        "Prometheus",
        || (api("alerts"), std::fs::read_to_string(&log).unwrap()),
        |(alerts, _)| !alerts.is_null(),
    );

    let world = canary_world(&monitored.hub, Scope::Namespaced, "scraped");
    world.asks(&world.start("one"), "after", "canary");
    let labels = json!({
        "alertname": "FleetgateRunWaitsTooLong", "severity": "warning", "namespace": world.name, "name": world.named("one"),
    });
    let is_pending = |alerts: &Value| items(&alerts["alerts"]).iter().any(|alert| alert["labels"] == labels);
    wait_until("the alert to be pending", || api("alerts"), is_pending);

    assert_eq!(api("query?query=fleetgate_ready")["result"][0]["value"][1], "1");
    let rules = api("rules")["groups"][0]["rules"].take();
    assert_eq!(
        items(&rules).iter().filter(|rule| rule["health"] == "err").collect::<Vec<_>>(),
        [&Value::Null; 0]
    );
    // These have no series until something goes wrong. The tests of those faults read them.
    let only_on_faults =
        ["fleetgate_change_refused", "fleetgate_policy_unreadable", "fleetgate_rollouts_stalled"];
    let declared = api("metadata");
    let words = items(&rules)
        .iter()
        .flat_map(|rule| text(&rule["query"]).split(|c: char| c != '_' && !c.is_alphanumeric()));
    let used: BTreeSet<_> =
        words.filter(|word| word.starts_with("fleetgate_") && !only_on_faults.contains(word)).collect();
    let unknown: Vec<_> =
        used.iter().filter(|name| declared[name.trim_end_matches("_total")].is_null()).collect();
    assert!(used.len() > 5 && unknown.is_empty(), "of {used:?}, the alerts use {unknown:?} in vain");
    prometheus.wait().unwrap();
}
