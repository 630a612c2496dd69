//! Drive mode is a drop-in for KubeFleet's run controller.

use std::fs::File;
use std::process::Child;

use serde_json::{Value, json};

use super::{
    NO_RUN_CONTROLLER, Version, drive_mode, guard_mode, in_both_scopes, real_world, required, version,
    with_hub_agent,
};
use crate::admission::assert_says;
use crate::staged::snapshots::store_awkward_app;
use crate::staged::{approval, message, wait_for_bound, wait_for_event};
use crate::support::{Client, GROUP, Gate, Hub, SCOPES, Scope, World, items, merged, tethered, wait_until};

#[test]
#[ignore = "needs KubeFleet's hub agent and member agent"]
fn an_edit_on_the_hub_reaches_a_real_member_with_its_overrides() {
    let member = Client::from_kubeconfig(&drive_mode().dir.join("member-kubeconfig"));
    for scope in SCOPES {
        let world = World::empty(drive_mode(), scope, "real");
        let settings = merged(&world.edit_app("1"), json!({"apiVersion": "v1", "kind": "ConfigMap"}));
        if scope == Scope::Namespaced {
            member
                .create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": world.name}}))
                .ok();
        }
        let fixed = json!({"spec": {"policy": {"affinity": null, "placementType": "PickFixed", "clusterNames": ["real-1"]}}});
        world.alice.create(&merged(&world.placement(), fixed)).ok();
        world
            .alice
            .create(&merged(
                &world.strategy(),
                json!({"spec": {"stages": [{"name": "all", "labelSelector": {}}]}}),
            ))
            .ok();
        let rule = json!({
            "clusterSelector": {"clusterSelectorTerms": [{"labelSelector": {"matchLabels": {"env": "staging"}}}]},
            "jsonPatchOverrides": [{"op": "add", "path": "/data/cluster", "value": "${MEMBER-CLUSTER-NAME}"}],
        });
        let spec = json!({
            "placement": {"name": world.name, "scope": if scope == Scope::Cluster { "Cluster" } else { "Namespaced" }},
            "resourceSelectors": [{"group": "", "version": "v1", "kind": "ConfigMap", "name": "settings"}],
            "policy": {"overrideRules": [rule]},
        });
        let own = |kind: &str, name: &str| json!({"apiVersion": format!("{GROUP}/v1beta1"), "kind": kind, "metadata": {"name": name, "namespace": world.name}});
        world.alice.create(&merged(&own("ResourceOverride", "named"), json!({"spec": spec}))).ok();

        for version in ["1", "2"] {
            world.edit_app(version);
            world.succeeds(&world.start(&format!("v{version}")));
            assert_eq!(member.get(&settings)["data"], json!({"version": version, "cluster": "real-1"}));
        }
    }
}

#[test]
#[ignore = "needs KubeFleet's hub agent and member agent"]
fn our_snapshot_equals_kubefleets_for_the_same_objects() {
    in_both_scopes(|scope| {
        let world = real_world(drive_mode(), scope, "same", &[("a", 1)]);
        store_awkward_app(&world);
        let store = |api_version: &str, kind: &str, name: &str, data: Value| {
            world.hub.admin.create(&json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": world.name}, "data": data})).ok();
        };
        ["x", "y", "z"]
            .into_iter()
            .for_each(|name| store("v1", "ConfigMap", name, json!({"blob": "<".repeat(60_000)})));
        let inner = json!({"apiVersion": "example.com/v1", "kind": "Ratio", "metadata": {"name": "r", "namespace": world.name}, "of": [0.1, 1e-7, 1e21, 3]});
        store(&format!("{GROUP}/v1beta1"), "ResourceEnvelope", "wrapped", json!({"ratio.yaml": inner}));
        let event = json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": "e", "namespace": world.name}, "involvedObject": {"namespace": world.name}});
        world.hub.admin.create(&event).ok();
        let run = world.alice.create(&world.run("one", "Initialize")).ok();
        world.reaches(&run, "Initialized", "UpdateRunInitializedSuccessfully");

        // KubeFleet takes the snapshots of a rolling placement itself.
        let selectors = world.alice.get(&world.placement())["spec"]["resourceSelectors"].take();
        let nowhere = json!({"placementType": "PickN", "numberOfClusters": 0});
        world
            .alice
            .create(&world.object(
                "ResourcePlacement",
                &world.named("twin"),
                json!({"resourceSelectors": selectors, "policy": nowhere}),
            ))
            .ok();
        let outline = |placement: &str| {
            let snapshots = world.alice.list(
                &world.object("ResourceSnapshot", "", json!({})),
                &format!("kubernetes-fleet.io/parent-CRP={placement}"),
            );
            let labels = |snapshot: &Value| {
                merged(&snapshot["metadata"]["labels"], json!({"kubernetes-fleet.io/parent-CRP": null}))
            };
            snapshots
                .iter()
                .map(|snapshot| {
                    (labels(snapshot), snapshot["metadata"]["annotations"].clone(), snapshot["spec"].clone())
                })
                .collect::<Vec<_>>()
        };
        let ours = outline(&world.name);
        let theirs = wait_until(
            "KubeFleet's snapshot",
            || outline(&world.named("twin")).len(),
            |&parts| parts == ours.len(),
        );
        assert_eq!(theirs, 2);
        for (ours, theirs) in ours.iter().zip(outline(&world.named("twin"))) {
            let names = |spec: &Value| {
                items(&spec["selectedResources"])
                    .iter()
                    .map(|o| format!("{} {}", o["kind"], o["metadata"]["name"]))
                    .collect::<Vec<_>>()
            };
            assert_eq!((&ours.0, names(&ours.2), &ours.1), (&theirs.0, names(&theirs.2), &theirs.1));
            assert!(ours.2 == theirs.2, "the content differs");
        }
    });
}

/// A status without what may differ: messages, times, and the order of conditions.
fn gist(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(gist).collect(),
        Value::Object(fields) => Value::from_iter(fields.iter().map(|(key, field)| match key.as_str() {
            "conditions" => (
                key,
                Value::from_iter(items(field).iter().map(|c| {
                    (
                        c["type"].as_str().unwrap(),
                        json!([c["status"], c["reason"], c["observedGeneration"].is_number()]),
                    )
                })),
            ),
            "startTime" | "endTime" => (key, "set".into()),
            _ => (key, gist(field)),
        })),
        other => other.clone(),
    }
}

#[test]
#[ignore = "needs KubeFleet's hub agent and member agent"]
fn the_same_scenario_gives_the_same_conditions_and_reasons_under_each_controller() {
    let scenario = |hub: &Hub, scope| {
        let world = real_world(hub, scope, "alike", &[("a", 2), ("b", 1), ("old", 1)]);
        world.alice.patch(&world.placement(), json!({"spec": {"policy": world.policy("old")}})).ok();
        world.wait_until_scheduled(3);
        let after =
            json!({"maxConcurrency": "100%", "afterStageTasks": [{"type": "TimedWait", "waitTime": "1s"}]});
        world.set_stages(&[
            world.stage("a", after),
            world.stage("none", json!({})),
            world.stage("b", json!({"beforeStageTasks": approval()})),
        ]);
        world.tell("b-1", "hang");
        let run = world.alice.create(&world.run("one", "Initialize")).ok();
        let mut seen = vec![world.reaches(&run, "Initialized", "UpdateRunInitializedSuccessfully")];
        world.set_state(&run, "Run").ok();
        let request = world.asks(&run, "before", "b");
        seen.push(world.reaches(&run, "Progressing", "UpdateRunWaiting"));
        world.approve(&world.alice, &request).ok();
        seen.push(world.starts_cluster(&run, "b-1"));
        world.set_state(&run, "Stop").ok();
        seen.push(world.reaches(&run, "Progressing", "UpdateRunStopping"));
        world.tell("b-1", "succeed");
        seen.push(world.reaches(&run, "Progressing", "UpdateRunStopped"));
        world.set_state(&run, "Run").ok();
        seen.extend([world.succeeds(&run), world.alice.get(&request)["status"].take()]);
        seen.iter().map(gist).collect::<Vec<_>>()
    };
    in_both_scopes(|scope| {
        for (at, (ours, theirs)) in
            scenario(drive_mode(), scope).iter().zip(&scenario(guard_mode(), scope)).enumerate()
        {
            let mut theirs = theirs.clone();
            // v0.3.1 has no reason of its own for a stage without clusters, and gives it no start time.
            if version() == Version::Released
                && let Some(empty) = theirs.pointer_mut("/stagesStatus/1")
                && empty["conditions"]["Succeeded"][1] == "StageUpdatingSucceeded"
            {
                empty["startTime"] = "set".into();
                for condition in ["Progressing", "Succeeded"] {
                    empty["conditions"][condition][1] = "StageUpdatingSkippedNoClusters".into();
                }
            }
            assert!(
                *ours == theirs,
                "moment {at}, from theirs to ours: {:#}",
                json_patch::diff(&theirs, ours)
            );
        }
    });
}

/// A hub agent that the test can restart.
struct OwnAgent(Child);

impl OwnAgent {
    fn start(hub: &Hub, flags: &[&str]) -> Self {
        let mut agent = tethered(&required("KUBEFLEET_HUB_AGENT"));
        agent.args(["--enable-webhook=false", "--enable-cluster-inventory-apis=false"]);
        agent
            .args(["--metrics-bind-address=0", "--health-probe-bind-address=0"])
            .args(flags)
            .env("KUBECONFIG", hub.dir.join("hub-agent.kubeconfig"));
        Self(agent.stderr(File::create(hub.dir.join("hub-agent.log")).unwrap()).spawn().unwrap())
    }
}

impl Drop for OwnAgent {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs KubeFleet's hub agent"]
fn a_run_handed_over_half_way_finishes_in_either_direction() {
    let hub = Hub::start_with(|sandbox| _ = sandbox.arg("--no-scheduler"));
    let theirs = || (Gate::start(&hub, &["--lease-duration=4s"]), OwnAgent::start(&hub, &[]));
    let ours = || {
        (
            OwnAgent::start(&hub, &[NO_RUN_CONTROLLER]),
            Gate::start(&hub, &["--loops=staged", "--lease-duration=4s"]),
        )
    };
    // In each scope, one run has a cluster in flight at each hand-over, and the other an open request.
    let driver = theirs();
    let worlds = SCOPES.map(|scope| {
        let flying = real_world(&hub, scope, "flying", &[("a", 3)]);
        let gated = real_world(&hub, scope, "gated", &[("a", 1), ("b", 1)]);
        gated.set_stages(&["a", "b"].map(|name| gated.stage(name, json!({"beforeStageTasks": approval()}))));
        ["a-1", "a-2"].into_iter().for_each(|short| flying.tell(short, "hang"));
        let runs = (flying.start("one"), gated.start("one"));
        wait_for_bound(&flying, 0, &["a-1"]);
        let request = gated.asks(&runs.1, "before", "a");
        (flying, gated, runs, request)
    });
    drop(driver);

    let driver = ours();
    for (flying, gated, runs, request) in &worlds {
        flying.tell("a-1", "succeed");
        wait_for_bound(flying, 0, &["a-1", "a-2"]);
        gated.approve(&gated.alice, request).ok();
        gated.asks(&runs.1, "before", "b");
        assert_eq!(gated.alice.get(request)["metadata"]["uid"], request["metadata"]["uid"]);
    }
    assert_eq!(driver.1.metric(&["fleetgate_loop_stand_downs_total"]), 0.0);
    drop(driver);

    let _driver = theirs();
    for (flying, gated, runs, _) in &worlds {
        flying.tell("a-2", "succeed");
        gated.approve(&gated.alice, &gated.request(&runs.1, "before", "b")).ok();
    }
    for (flying, gated, runs, _) in &worlds {
        flying.succeeds(&runs.0);
        gated.succeeds(&runs.1);
    }
}

#[test]
#[ignore = "needs KubeFleet's hub agent"]
fn with_both_run_controllers_on_ours_stands_down_and_says_so() {
    let hub = with_hub_agent(&[], |_| {});
    let gate = Gate::start(&hub, &["--loops=staged"]);
    in_both_scopes(|scope| {
        let world = real_world(&hub, scope, "both", &[("a", 1), ("b", 1)]);
        world.set_stages(&[
            world.stage("a", json!({})),
            world.stage("b", json!({"beforeStageTasks": approval()})),
        ]);
        let run = world.start("one");
        assert_says(&wait_for_event(&world, &run, "AnotherController"), &["hubagent", "stands down"]);
        world.approve(&world.alice, &world.asks(&run, "before", "b")).ok();
        assert!(
            !message(&world.succeeds(&run), "Succeeded").starts_with("resource snapshot"),
            "our loop finished the run"
        );
    });
    assert_eq!(gate.metric(&["fleetgate_loop_stand_downs_total"]), 2.0);
}
