//! Checks against the real VictoriaMetrics, with every default of its own and of the source.

use serde_json::json;

use crate::checks::{canary_world, check, wait_for_annotation};
use crate::policy::policy;
use crate::support::*;
use crate::ui::served::plain_agent;

#[test]
#[ignore = "needs victoria-metrics"]
fn the_values_from_before_a_release_do_not_pass_for_it() {
    let hub = Hub::borrowed();
    let address = free_address();
    let data = tempfile::tempdir().unwrap();
    let mut store = tethered(which::which("victoria-metrics").unwrap().to_str().unwrap())
        .args([format!("-httpListenAddr={address}"), format!("-storageDataPath={}", data.path().display())])
        .args(["-loggerLevel=ERROR"])
        .spawn()
        .unwrap();
    let file = data.path().join("endpoints.yaml");
    std::fs::write(
        &file,
        json!({"sources": {"metrics": {"url": format!("http://{address}"), "interval": "2s"}}}).to_string(),
    )
    .unwrap();
    let _gate = Gate::start(&hub, &["--loops=staged", "--endpoints", file.to_str().unwrap()]);

    let [(good, passing), (bad, failing)] = [("good", 0.0), ("bad", 0.5)].map(|(name, rate)| {
        let world = canary_world(&hub, Scope::Cluster, &format!("victoria-{name}"));
        let errors = check(json!({"query": "errors", "approves": true}));
        world.alice.create(&policy(&world, json!({"checks": [errors]}))).ok();
        // It takes samples ahead of their time. All are good until now.
        let now = jiff::Timestamp::now().as_second();
        let sample = |cluster: &str, second: i64| {
            let value = if second < now { 0.0 } else { rate };
            format!("errors{{cluster=\"{}\"}} {value} {second}000\n", world.named(cluster))
        };
        let lines: String = (now - 300..now + 600)
            .flat_map(|it| ["canary-1", "canary-2"].map(|name| sample(name, it)))
            .collect();
        let import = || plain_agent().post(format!("http://{address}/api/v1/import/prometheus")).send(&lines);
        assert_eq!(eventually("VictoriaMetrics", import).status(), 204);
        let run = world.start("one");
        (world, run)
    });
    good.succeeds(&passing);
    wait_for_annotation(&bad, &failing, "fleetgate.dev/hold", "check failed");
    assert_eq!(bad.on_snapshot(0), ["canary-1", "canary-2"]);
    store.wait().unwrap();
}
