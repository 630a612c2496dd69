//! Fleets of a given size.

use base64::Engine;
use serde_json::{Value, json};

use crate::measure::in_parallel;
use crate::support::{self, GROUP, Hub, Scope, World, merged, name_of, now, text};

/// Its members answer at once, and half of each stage may be in flight.
pub fn staged_world<'h>(hub: &'h Hub, test: &str, stages: &[(&'static str, usize)]) -> World<'h> {
    let mut world = World::empty(hub, Scope::Cluster, test);
    world.stages = stages.to_vec();
    let names: Vec<_> = stages
        .iter()
        .flat_map(|(stage, size)| (1..=*size).map(move |number| format!("{stage}-{number}")))
        .collect();
    let prompt = json!({"metadata": {"annotations": {"sandbox.fleetgate.dev/delay": "0s"}}});
    in_parallel(names.len(), 8, |at| {
        hub.hub_agent().create(&merged(&world.cluster(&names[at]), prompt.clone())).ok()
    });
    let stages: Vec<_> =
        stages.iter().map(|(name, _)| world.stage(name, json!({"maxConcurrency": "50%"}))).collect();
    world.alice.create(&merged(&world.strategy(), json!({"spec": {"stages": stages}}))).ok();
    world.edit_app("1");
    world.alice.create(&world.placement()).ok();
    world.wait_until_scheduled(names.len());
    world
}

/// With the reasons and the length of the messages that the hub agent leaves on a healthy binding.
pub fn settled_conditions(generation: &Value, run: &str) -> Value {
    let conditions = [
        ("RolloutStarted", "RolloutStarted", format!("run {run} is releasing resource snapshot 0")),
        (
            "Overridden",
            "NoOverrideSpecified",
            "no override rule is set for any of the selected resources".into(),
        ),
        (
            "WorkSynchronized",
            "AllWorkSynced",
            "every work object has been brought up to the latest state".into(),
        ),
        ("Applied", "AllWorkHaveBeenApplied", "every work object of this binding is applied".into()),
        ("Available", "AllWorkAreAvailable", "every work object of this binding is available".into()),
    ];
    let condition = |(name, reason, message)| json!({"type": name, "status": "True", "reason": reason, "message": message, "observedGeneration": generation, "lastTransitionTime": now()});
    conditions.into_iter().map(condition).collect()
}

/// Placements that have been released, each to 100 of 1,000 clusters.
///
/// One binding goes through the API server, and the rest are copies of it that are put straight into the
/// hub's etcd. That takes seconds, where 200,000 writes would take many minutes.
pub fn released_placements(hub: &Hub, numbers: std::ops::Range<usize>) {
    let world = World::empty(hub, Scope::Cluster, "seed");
    let writer = hub.break_glass();
    let model =
        merged(&world.new_binding("prod-1"), json!({"spec": {"state": "Bound", "applyStrategy": {}}}));
    let finalizers = ["kubernetes-fleet.io/scheduler-crb-cleanup", "kubernetes-fleet.io/work-cleanup"];
    writer.create(&model).ok();
    let model = writer.patch_status(&model, json!({"conditions": settled_conditions(&json!(1), "run")})).ok();
    writer.delete(&model).ok();
    let etcd = Etcd::of(hub);
    in_parallel(numbers.len(), 2, |at| {
        let number = numbers.start + at;
        let name = format!("team-service-{:04}", numbers.start + at);
        writer
            .create(&merged(
                &world.placement(),
                json!({"metadata": {"name": name, "labels": {"sandbox.fleetgate.dev/simulate": "false"}}}),
            ))
            .ok();
        let bindings = (0..100).map(|member| {
            let cluster = format!("member-cluster-{:04}", (number * 7 + member * 10) % 1000);
            let binding = format!("{name}-{cluster}-{:08x}", fastrand::u32(..));
            let metadata = json!({
                "name": binding, "uid": format!("{number:08x}-{member:04x}-4000-8000-{:012x}", fastrand::u64(..1 << 48)), "resourceVersion": null,
                "labels": {"kubernetes-fleet.io/parent-CRP": name}, "annotations": {"fleetgate.dev/run-uid": format!("{number:036}")}, "finalizers": finalizers,
            });
            let reason = format!("cluster {cluster} was picked by the scheduling policy (affinity score: 0, topology spread score: 0)");
            let spec = json!({
                "targetCluster": cluster, "schedulingPolicySnapshotName": format!("{name}-0"), "resourceSnapshotName": format!("{name}-0-snapshot"),
                "clusterDecision": {"clusterName": cluster, "reason": reason, "clusterScore": {"affinityScore": 0, "priorityScore": 0}},
            });
            merged(&model, json!({"metadata": metadata, "spec": spec, "status": {"conditions": settled_conditions(&json!(1), &name)}}))
});
        etcd.put(bindings);
    });
}

/// Ten snapshots of 100 KB for each of those placements.
pub fn past_snapshots(hub: &Hub, numbers: std::ops::Range<usize>) {
    let world = World::empty(hub, Scope::Cluster, &format!("snapshots{}", numbers.start));
    let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"text": "x".repeat(100_000)}});
    let model = world.add_snapshot_of(0, &[settings]);
    let etcd = Etcd::of(hub);
    in_parallel(numbers.len() * 10, 2, |at| {
        let name = format!("team-service-{:04}", numbers.start + at / 10);
        let index = at % 10;
        let metadata = json!({
            "name": format!("{name}-{index}-snapshot"),
            "uid": format!("{:08x}-0000-4000-8000-{at:012x}", numbers.start),
            "resourceVersion": null,
            "labels": {"kubernetes-fleet.io/parent-CRP": name, "kubernetes-fleet.io/resource-index": index.to_string()},
            "annotations": {"kubernetes-fleet.io/resource-hash": format!("{:064x}", fastrand::u128(..))},
        });
        etcd.put([merged(&model, json!({"metadata": metadata}))]);
    });
}

/// A way round the API server, for cluster-scoped objects of KubeFleet.
pub struct Etcd(support::Etcd);

impl Etcd {
    pub fn of(hub: &Hub) -> Self {
        Self(support::Etcd::of(hub))
    }

    /// In one transaction.
    pub fn put(&self, objects: impl IntoIterator<Item = Value>) {
        let encoded = |text: String| base64::engine::general_purpose::STANDARD.encode(text);
        let put = |object: Value| {
            let key =
                format!("/registry/{GROUP}/{}s/{}", text(&object["kind"]).to_lowercase(), name_of(&object));
            json!({"requestPut": {"key": encoded(key), "value": encoded(object.to_string())}})
        };
        let puts: Value = objects.into_iter().map(put).collect();
        self.0.call("txn", &json!({"success": puts}));
    }
}
