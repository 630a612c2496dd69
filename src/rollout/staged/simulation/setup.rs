//! A random fleet to start from.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::*;
use crate::api::{INITIALIZED, Key, MemberCluster, ResourceSnapshot, STARTED, SUCCEEDED};
use crate::model::PlacementObjects;
use crate::model::plan::Plan;
use crate::rollout::mode::{Loops, Mode};

pub fn object<T: DeserializeOwned>(name: &str, labels: Value, mut rest: Value) -> T {
    rest["metadata"] = json!({"name": name, "uid": name, "generation": 1, "labels": labels, "creationTimestamp": Timestamp::UNIX_EPOCH});
    serde_json::from_value(rest).unwrap()
}

pub fn binding(name: &str, cluster: &str, state: &str) -> Binding {
    let decision = json!({"clusterName": cluster, "selected": true, "reason": ""});
    let snapshot = if state == "Scheduled" { "" } else { "p-0-snapshot" };
    let spec = json!({"state": state, "targetCluster": cluster, "schedulingPolicySnapshotName": "p-0", "resourceSnapshotName": snapshot, "clusterDecision": decision});
    object(name, json!({keys::PARENT_PLACEMENT: "p"}), json!({"spec": spec}))
}

pub fn request(run: &str, stage: &str, side: Side) -> Approval {
    object(
        &side.request_name(run, stage),
        json!({}),
        json!({"spec": {"parentStageRollout": run, "targetStage": stage}}),
    )
}

/// Run `r0`, which has released this snapshot with success by the plan of `r1`.
pub fn add_past_release(model: &mut PlacementModel, index: u64) {
    let labels = json!({keys::RESOURCE_INDEX: index.to_string()});
    let name = format!("p-{index}-snapshot");
    let metadata = json!({"name": name, "labels": labels, "annotations": {keys::RESOURCE_HASH: "h"}});
    model
        .objects_mut()
        .resource_snapshots
        .insert(serde_json::from_value::<ResourceSnapshot>(json!({"metadata": metadata})).unwrap());

    let mut origin = model.full_run("r1").unwrap().clone();
    origin.spec.resource_snapshot_index = index.to_string();
    origin.status = Plan::predicted(&origin, model).ok().unwrap().first_status("r0");
    origin.metadata.name = "r0".into();
    origin.metadata.uid = "r0".into();
    let stamp = Stamp { generation: 1, now: Timestamp::UNIX_EPOCH };
    let all_true = |names: [&str; 2]| names.map(|name| stamp.condition(name, Truth::True, "", "")).into();
    origin.status.conditions.0 = all_true([INITIALIZED, SUCCEEDED]);
    for cluster in origin.status.stages.iter_mut().flat_map(|stage| &mut stage.clusters) {
        cluster.conditions.0 = all_true([STARTED, SUCCEEDED]);
    }
    model.objects_mut().runs.insert(origin);
}

impl Hub {
    pub fn new(seed: u64, runs: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut model =
            PlacementModel::from(PlacementObjects { key: Key::parse("p"), ..PlacementObjects::default() });
        let mut stages = Vec::new();
        for name in ["a", "b", "c"].into_iter().take(rng.usize(1..=3)) {
            let tasks = [json!({"type": "Approval"}), json!({"type": "TimedWait", "waitTime": "30s"})];
            let stage: Stage = serde_json::from_value(json!({
                "name": name,
                "labelSelector": {"matchLabels": {"stage": name}},
                "maxConcurrency": rng.choice([json!(1), json!(2), json!("50%")]),
                "beforeStageTasks": tasks[..rng.usize(..2)],
                "afterStageTasks": tasks.iter().filter(|_| rng.bool()).collect::<Vec<_>>(),
            }))
            .unwrap();
            let clusters: Vec<String> =
                (0..rng.usize(usize::from(name == "a")..=4)).map(|n| format!("{name}{n}")).collect();
            for cluster in &clusters {
                model.objects_mut().clusters.insert(object::<MemberCluster>(
                    cluster,
                    json!({"stage": name}),
                    json!({"spec": {}}),
                ));
                model.objects_mut().bindings.insert(binding(
                    cluster,
                    cluster,
                    if rng.bool() { "Bound" } else { "Scheduled" },
                ));
            }
            stages.push((stage, clusters));
        }
        (0..rng.usize(..3)).for_each(|n| {
            model.objects_mut().bindings.insert(binding(
                &format!("old{n}"),
                &format!("old{n}"),
                "Unscheduled",
            ))
        });
        let stamp = Stamp { generation: 1, now: Timestamp::UNIX_EPOCH };
        // Approved and accepted in advance, to be ignored.
        for (stage, _) in stages.iter().filter(|_| rng.u8(..4) == 0) {
            let mut planted = request("r1", &stage.name, Side::After);
            planted.status.conditions.0 = [APPROVED, "ApprovalAccepted"]
                .map(|name| stamp.condition(name, Truth::True, "Early", ""))
                .into();
            model.objects_mut().approvals.insert(planted);
        }
        let strategy: Vec<_> = stages.iter().map(|(stage, _)| stage).collect();
        let latest = json!({keys::IS_LATEST_SNAPSHOT: "true", keys::POLICY_INDEX: "0"});
        let scheduled = json!({"spec": {"policyHash": ""}, "status": {"conditions": [stamp.condition("Scheduled", Truth::True, "Done", "")]}});
        model.objects_mut().strategies =
            [object("s", json!({}), json!({"spec": {"stages": strategy}}))].into_iter().collect();
        model.objects_mut().placements = [object(
            "p",
            json!({}),
            json!({"spec": {"resourceSelectors": [], "strategy": {"type": "External"}}}),
        )]
        .into_iter()
        .collect();
        model.objects_mut().policy_snapshots = [object("p-0", latest, scheduled)].into_iter().collect();
        let now = Timestamp::UNIX_EPOCH + SignedDuration::from_secs(1);
        let (late, ledger) = Default::default();
        let mode = Mode::Enforce(Loops { staged: true, rolling: None, auto_release: false });
        let api = MemoryHub { model, now, version: 0, mode, stuck_after: SignedDuration::from_hours(100) };
        let mut hub = Self { rng, api, past: Vec::new(), late, stages, created: 0, runs, ledger };
        hub.create_run();
        hub.past.push(hub.api.model.clone());
        hub
    }
}
