//! Valid objects as they are on the wire, and edits to them. The scope is added when they are judged.
//!
//! Placement `web` is on the clusters `canary-1` and `prod-1`. Its strategy has the stages `canary` and
//! `prod`, with an approval after the first.

use serde::Serialize;
use serde_json::{Value, json};

use crate::api::keys;

/// A Wednesday.
pub const NOW: &str = "2026-03-04T12:00:00Z";
pub const CREATED: &str = "2026-03-04T11:00:00Z";
pub const EARLIER: &str = "2026-03-04T10:59:59Z";
pub const NULL: Value = Value::Null;
pub const BUDGET: &str = "ClusterResourcePlacementDisruptionBudget";

pub trait Edit {
    /// Sets the field at a path such as `spec.stages.0.name`. Null removes it.
    fn set(&self, path: &str, value: impl Serialize) -> Value;
    /// Applies a JSON merge patch.
    fn merge(&self, patch: Value) -> Value;

    fn annotate(&self, key: &str, value: impl Serialize) -> Value {
        self.merge(json!({"metadata": {"annotations": {key: value}}}))
    }

    fn label(&self, key: &str, value: impl Serialize) -> Value {
        self.merge(json!({"metadata": {"labels": {key: value}}}))
    }

    fn deleting(&self) -> Value {
        self.set("metadata.deletionTimestamp", NOW)
    }
}

impl Edit for Value {
    fn set(&self, path: &str, value: impl Serialize) -> Value {
        let mut object = self.clone();
        let field = path.split('.').fold(&mut object, |parent, key| match key.parse::<usize>() {
            Ok(index) => &mut parent[index],
            Err(_) => &mut parent[key],
        });
        *field = json!(value);
        without_nulls(object)
    }

    fn merge(&self, patch: Value) -> Value {
        let mut object = self.clone();
        json_patch::merge(&mut object, &patch);
        object
    }
}

/// The API server prunes them before any webhook sees the object.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        Value::Object(fields) => {
            let kept = fields.into_iter().filter(|(_, field)| !field.is_null());
            kept.map(|(key, field)| (key, without_nulls(field))).collect()
        }
        other => other,
    }
}

/// The field path of an annotation.
pub fn annotation(key: &str) -> String {
    format!("metadata.annotations[{key}]")
}

pub fn condition(name: &str, status: &str) -> Value {
    json!({
        "type": name, "status": status, "observedGeneration": 1,
        "lastTransitionTime": CREATED, "reason": name, "message": "",
    })
}

pub fn all_true(names: &[&str]) -> Value {
    names.iter().map(|name| condition(name, "True")).collect()
}

pub fn env(name: &str) -> Value {
    json!({"matchLabels": {"env": name}})
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let uid = format!("uid-{name}");
    let metadata = json!({"name": name, "uid": uid, "generation": 1, "creationTimestamp": CREATED});
    json!({"kind": kind, "metadata": metadata, "spec": spec})
}

/// A selector of the one kind that suits the placement's scope, whichever that is.
pub fn widgets() -> Value {
    json!({"group": "example.com", "version": "v1", "kind": "Widget"})
}

pub fn placement() -> Value {
    let spec = json!({
        "resourceSelectors": [widgets()],
        "policy": {"placementType": "PickAll"},
        "strategy": {"type": "External"},
    });
    object("ResourcePlacement", "web", spec)
}

/// One that KubeFleet rolls out itself.
pub fn rolling_placement() -> Value {
    placement().set("spec.strategy.type", "RollingUpdate")
}

pub fn strategy() -> Value {
    let stages = json!([
        {"name": "canary", "labelSelector": env("canary"), "afterStageTasks": [{"type": "Approval"}]},
        {"name": "prod", "labelSelector": env("prod")},
    ]);
    object("StagedUpdateStrategy", "staged", json!({"stages": stages}))
}

pub fn ungated_strategy() -> Value {
    strategy().set("spec.stages.0.afterStageTasks", NULL)
}

/// Its `env` label is its name up to the dash.
pub fn member(name: &str) -> Value {
    object("MemberCluster", name, json!({})).label("env", name.split('-').next())
}

pub fn policy_snapshot(index: u64) -> Value {
    let spec = json!({"policy": {"placementType": "PickAll"}, "policyHash": "aGFzaA=="});
    object("SchedulingPolicySnapshot", &format!("web-{index}"), spec)
        .label(keys::PARENT_PLACEMENT, "web")
        .label(keys::POLICY_INDEX, index.to_string())
        .label(keys::IS_LATEST_SNAPSHOT, "true")
        .annotate(keys::PLACEMENT_GENERATION, "1")
        .set("status.conditions", all_true(&["Scheduled"]))
}

pub fn snapshot(index: u64) -> Value {
    object("ResourceSnapshot", &format!("web-{index}-snapshot"), json!({}))
        .label(keys::PARENT_PLACEMENT, "web")
        .label(keys::RESOURCE_INDEX, index.to_string())
        .annotate(keys::RESOURCE_HASH, format!("hash-{index}"))
}

/// As the scheduler creates it.
pub fn scheduled(cluster: &str) -> Value {
    let spec = json!({
        "state": "Scheduled",
        "targetCluster": cluster,
        "schedulingPolicySnapshotName": "web-0",
        "clusterDecision": {"clusterName": cluster, "selected": true, "reason": "picked"},
        "resourceSnapshotName": "",
    });
    object("ResourceBinding", &format!("web-{cluster}"), spec).label(keys::PARENT_PLACEMENT, "web")
}

pub fn bound(cluster: &str, snapshot: u64) -> Value {
    let name = format!("web-{snapshot}-snapshot");
    let spec = json!({"state": "Bound", "resourceSnapshotName": name, "applyStrategy": {}});
    scheduled(cluster).merge(json!({"spec": spec}))
}

pub fn unscheduled(cluster: &str) -> Value {
    bound(cluster, 0).set("spec.state", "Unscheduled").annotate(keys::PREVIOUS_BINDING_STATE, "Bound")
}

pub fn eviction(cluster: &str) -> Value {
    let spec = json!({"placementName": "web", "clusterName": cluster});
    object("ClusterResourcePlacementEviction", "evict", spec)
}

pub fn budget(spec: Value) -> Value {
    object(BUDGET, "web", spec)
}

pub fn namespace(name: &str) -> Value {
    object("Namespace", name, json!({}))
}

pub fn widget(name: &str) -> Value {
    let spec = json!({"size": 1, "paint": {"colour": "red"}});
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": name}, "spec": spec})
}

pub fn snapshot_of(index: u64, objects: &[Value]) -> Value {
    snapshot(index).set("spec.selectedResources", objects)
}

/// Override `tune`, of widget `a`, with one patch for the clusters of that environment.
pub fn tuning(cluster_env: &str, op: &str, path: &str, value: impl Serialize) -> Value {
    let clusters = json!({"clusterSelectorTerms": [{"labelSelector": env(cluster_env)}]});
    let rule = json!({"clusterSelector": clusters, "jsonPatchOverrides": [{"op": op, "path": path, "value": value}]});
    let spec =
        json!({"resourceSelectors": [widgets().set("name", "a")], "policy": {"overrideRules": [rule]}});
    without_nulls(object("ResourceOverride", "tune", spec))
}

/// Policy `rules`, which applies to every placement.
pub fn rollout_policy(spec: Value) -> Value {
    object("RolloutPolicy", "rules", json!({"placements": [{}]}).merge(spec))
}

/// The request that run `first` makes after stage `canary`.
pub fn request() -> Value {
    let spec = json!({"parentStageRollout": "first", "targetStage": "canary"});
    object("ApprovalRequest", "first-after-canary", spec)
        .label(keys::TARGET_RUN, "first")
        .label(keys::TARGET_STAGE, "canary")
        .label(keys::TASK_TYPE, "afterStage")
}

/// The same once `user` has approved it, and mutation has recorded that.
pub fn approved_by(user: &str) -> Value {
    let record = condition("fleetgate.dev/ApprovedBy", "True").set("message", user);
    request().set("status.conditions", [condition("Approved", "True"), record])
}

/// The same once the run has accepted the approval.
pub fn accepted() -> Value {
    let mut request = approved_by("alice");
    request["status"]["conditions"].as_array_mut().unwrap().push(condition("ApprovalAccepted", "True"));
    request
}

/// A run of snapshot 1 with no status. In state `Run`, mutation has recorded that alice started it.
pub fn run(name: &str, state: &str) -> Value {
    let spec = json!({
        "placementName": "web",
        "stagedRolloutStrategyName": "staged",
        "resourceSnapshotIndex": "1",
        "state": state,
    });
    let run = object("StagedUpdateRun", name, spec);
    if state == "Run" { started(&run) } else { run }
}

pub fn started(run: &Value) -> Value {
    run.set("spec.state", "Run").annotate(keys::STARTED_BY, "alice")
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Progress {
    Planned,
    InCanary,
    AtGate,
    InProd,
    Succeeded,
}

/// `run` with the status that KubeFleet writes when it initializes it. Stage `x` has the cluster `x-1`.
pub fn planned(run: &Value, strategy: &Value) -> Value {
    let record = |stage: &Value| {
        let run = run["metadata"]["name"].as_str().unwrap();
        let name = stage["name"].as_str().unwrap();
        let mut record = json!({"stageName": name, "clusters": [{"clusterName": format!("{name}-1")}]});
        for side in ["before", "after"] {
            let Some(tasks) = stage[format!("{side}StageTasks")].as_array() else { continue };
            let tasks = tasks.iter().map(|task| match task["type"].as_str().unwrap() {
                "Approval" => task.set("approvalRequestName", format!("{run}-{side}-{name}")),
                other => json!({"type": other}),
            });
            record[format!("{side}StageTaskStatus")] = tasks.collect();
        }
        record
    };
    let status = json!({
        "policySnapshotIndexUsed": "0",
        "policyObservedClusterCount": 2,
        "resourceSnapshotIndexUsed": run["spec"]["resourceSnapshotIndex"],
        "appliedStrategy": {},
        "stagedUpdateStrategySnapshot": strategy["spec"],
        "stagesStatus": Value::from_iter(strategy["spec"]["stages"].as_array().unwrap().iter().map(record)),
        "deletionStageStatus": {"stageName": "kubernetes-fleet.io/deleteStage", "clusters": []},
        "conditions": all_true(&["Initialized"]),
    });
    run.set("status", status)
}

/// Run `first` of the usual strategy, when it has come this far.
pub fn first_run(state: &str, progress: Progress) -> Value {
    use Progress::*;
    let gate = "stagesStatus.0.afterStageTaskStatus.0";
    let history: [(Progress, &str, &[&str]); _] = [
        (InCanary, "stagesStatus.0", &["Progressing"]),
        (InCanary, "stagesStatus.0.clusters.0", &["Started"]),
        (AtGate, "stagesStatus.0.clusters.0", &["Started", "Succeeded"]),
        (AtGate, gate, &["ApprovalRequestCreated"]),
        (InProd, gate, &["ApprovalRequestCreated", "ApprovalRequestApproved"]),
        (InProd, "stagesStatus.0", &["Succeeded"]),
        (InProd, "stagesStatus.1", &["Progressing"]),
        (InProd, "stagesStatus.1.clusters.0", &["Started"]),
        (Succeeded, "stagesStatus.1.clusters.0", &["Started", "Succeeded"]),
        (Succeeded, "stagesStatus.1", &["Succeeded"]),
        (Succeeded, "deletionStageStatus", &["Succeeded"]),
    ];
    let mut run = planned(&run("first", state), &strategy());
    for (_, part, conditions) in history.into_iter().filter(|(since, ..)| *since <= progress) {
        run = run.set(&format!("status.{part}.conditions"), all_true(conditions));
    }
    for (stage, since) in [InCanary, InProd].into_iter().enumerate() {
        if since <= progress {
            run = run.set(&format!("status.stagesStatus.{stage}.startTime"), CREATED);
        }
    }
    if progress == Succeeded {
        run = run.set("status.conditions", all_true(&["Initialized", "Succeeded"]));
    }
    run
}

pub fn failed(run: &Value) -> Value {
    run.set("status.conditions", [condition("Initialized", "True"), condition("Succeeded", "False")])
}
