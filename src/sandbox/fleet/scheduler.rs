//! A stand-in for KubeFleet's placement controller and scheduler: policy snapshots and bindings.
//!
//! It takes clusters in name order. It honours names, labels and taints, and nothing else of a policy.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::json;

use super::members::WORK_FINALIZER;
use super::simulation::{PARALLEL_WRITES, Simulation, is_simulated};
use crate::api::names::sha256_hex;
use crate::api::{
    Binding, CLUSTER_NAME_PREFIX, FleetObject, Meta, PLACEMENT_NAME_PREFIX, Placement, PolicySnapshot,
    SCHEDULED, SchedulingPolicy, Stamp, Truth, keys, parse_index,
};
use crate::hub::selection::selected_objects;
use crate::hub::{OrMissing, Result, Target, snapshots};
use crate::model::plan::obstacle::Obstacle;
use crate::model::{Named, PlacementModel};
use crate::release::snapshot::{Content, Filter, Reuse, Selection, SnapshotWrite, record};
use crate::rollout::retention;

const PLACEMENT_FINALIZER: &str = "kubernetes-fleet.io/scheduler-cleanup";

pub async fn schedule(sim: &Simulation, model: &PlacementModel) -> Result<()> {
    let Some(placement) = model.placement() else { return Ok(()) };
    let meta = &placement.metadata;
    if meta.is_deleting() {
        delete_all(sim, &model.bindings).await?;
        delete_all(sim, &model.policy_snapshots).await?;
        delete_all(sim, &model.resource_snapshots).await?;
    }
    if let Some(patch) = meta.finalizer_patch(PLACEMENT_FINALIZER, !meta.is_deleting()) {
        return sim.patch::<Placement>(meta, Target::Object, patch).await;
    }
    // KubeFleet does not begin to schedule a placement whose selectors it cannot resolve.
    let is_unresolved = async || content(sim, placement).await.is_err_and(|why| !why.cause.will_pass());
    if meta.is_deleting() || (model.policy_snapshots.is_empty() && is_unresolved().await) {
        return Ok(());
    }
    let snapshot = latest_snapshot(sim, model, placement).await?;
    let policy = placement.spec.effective_policy();
    let (picked, wanted) = pick(policy, model);
    bind(sim, model, &picked, &snapshot.metadata.name).await?;
    report(sim, &snapshot, picked.len(), wanted.unwrap_or(picked.len()), meta).await
}

async fn delete_all<T: FleetObject>(sim: &Simulation, objects: &Named<T>) -> Result<()> {
    for object in objects.iter().filter(|object| !object.meta().is_deleting()) {
        sim.hub.delete(T::KIND, object.meta()).await.or_missing()?;
    }
    Ok(())
}

async fn latest_snapshot(
    sim: &Simulation,
    model: &PlacementModel,
    placement: &Placement,
) -> Result<PolicySnapshot> {
    let policy = placement.spec.policy.as_ref();
    let count = policy.and_then(|policy| policy.number_of_clusters).map(|count| count.to_string());
    let policy = policy.map(SchedulingPolicy::without_count);
    let generation = placement.metadata.generation.to_string();
    let annotations = json!({keys::NUMBER_OF_CLUSTERS: count, keys::PLACEMENT_GENERATION: generation});
    let hash = sha256_hex(json!(policy).to_string().as_bytes());
    let index_of =
        |snapshot: &PolicySnapshot| snapshot.metadata.label(keys::POLICY_INDEX).and_then(parse_index);
    let newest = model.policy_snapshots.iter().max_by_key(|snapshot| index_of(snapshot));

    let snapshot: PolicySnapshot = match newest {
        Some(newest) if newest.spec.policy_hash == hash => {
            if newest.metadata.annotation(keys::PLACEMENT_GENERATION) == Some(&generation) {
                return Ok(newest.clone());
            }
            let patch = json!({"metadata": {"annotations": annotations}});
            sim.hub.patch(&newest.metadata, Target::Object, patch).await?
        }
        _ => {
            if let Some(old) = newest.filter(|old| old.metadata.is_latest_snapshot()) {
                let retire = json!({"metadata": {"labels": {keys::IS_LATEST_SNAPSHOT: "false"}}});
                sim.patch::<PolicySnapshot>(&old.metadata, Target::Object, retire).await?;
            }
            let name = &model.key.name;
            let index = newest.and_then(index_of).map_or(0, |index| index + 1);
            let labels = json!({
                keys::PARENT_PLACEMENT: name,
                keys::POLICY_INDEX: index.to_string(),
                keys::IS_LATEST_SNAPSHOT: "true",
            });
            // Merging leaves out the nulls.
            let mut body = json!({"metadata": {"labels": labels}, "spec": {"policyHash": hash}});
            let optional = json!({"metadata": {"annotations": annotations}, "spec": {"policy": policy}});
            json_patch::merge(&mut body, &optional);
            sim.hub.create(&model.key.sibling(&format!("{name}-{index}")), body).await?
        }
    };
    sim.cache.written(snapshot.clone());
    Ok(snapshot)
}

/// The clusters to be on, and how many the policy asks for.
fn pick<'a>(policy: &SchedulingPolicy, model: &'a PlacementModel) -> (BTreeSet<&'a str>, Option<usize>) {
    let wanted = policy.wanted_clusters();
    // Labels and taints are ignored once a cluster is picked, until the policy changes.
    let latest = model.policy_snapshots.iter().find(|snapshot| snapshot.metadata.is_latest_snapshot());
    let same_policy =
        latest.filter(|latest| latest.spec.policy.clone().unwrap_or_default() == policy.without_count());
    let deployed = model.deployed();
    let stays = |name: &str| {
        deployed.binding(name).zip(same_policy).is_some_and(|(binding, latest)| {
            binding.spec.scheduling_policy_snapshot_name == latest.metadata.name
        })
    };
    let mut eligible = Vec::new();
    for cluster in model.clusters.iter().filter(|cluster| !cluster.metadata.is_deleting()) {
        if stays(&cluster.metadata.name) || policy.admits(cluster) {
            eligible.push(cluster.metadata.name.as_str());
        }
    }
    eligible.sort_by_key(|name| !deployed.is_selected(name));
    (eligible.into_iter().take(wanted.unwrap_or(usize::MAX)).collect(), wanted)
}

async fn bind(
    sim: &Simulation,
    model: &PlacementModel,
    picked: &BTreeSet<&str>,
    snapshot: &str,
) -> Result<()> {
    let live = || model.bindings.iter().filter(|binding| !binding.metadata.is_deleting());
    // As in KubeFleet, new clusters come before old ones are dropped, so that the count wanted never dips.
    let bound: BTreeSet<&str> = live().map(|binding| binding.spec.target_cluster.as_str()).collect();
    let creates: Vec<_> =
        picked.difference(&bound).map(|cluster| create_binding(sim, model, cluster, snapshot)).collect();
    let created = stream::iter(creates).buffer_unordered(PARALLEL_WRITES).collect::<Vec<_>>().await;
    created.into_iter().collect::<Result<(), _>>()?;
    let mut unbound = picked.clone();
    for binding in live() {
        let patch = match (unbound.remove(binding.spec.target_cluster.as_str()), binding.is_unscheduled()) {
            (true, true) => {
                let state = binding.metadata.annotation(keys::PREVIOUS_BINDING_STATE);
                json!({"spec": {"state": state, "schedulingPolicySnapshotName": snapshot}})
            }
            (true, false) if binding.spec.scheduling_policy_snapshot_name != snapshot => {
                json!({"spec": {"schedulingPolicySnapshotName": snapshot}})
            }
            (false, false) => json!({
                "metadata": {"annotations": {keys::PREVIOUS_BINDING_STATE: binding.spec.state}},
                "spec": {"state": "Unscheduled"},
            }),
            _ => continue,
        };
        sim.patch::<Binding>(&binding.metadata, Target::Object, patch).await?;
    }
    Ok(())
}

async fn create_binding(
    sim: &Simulation,
    model: &PlacementModel,
    cluster: &str,
    snapshot: &str,
) -> Result<()> {
    let placement = &model.key.name;
    let prefix = format!("{placement:.PLACEMENT_NAME_PREFIX$}-{cluster:.CLUSTER_NAME_PREFIX$}");
    let name = format!("{prefix}-{:08x}", fastrand::u32(..));
    let reason = "picked by the simulated scheduler";
    let body = json!({
        "metadata": {"labels": {keys::PARENT_PLACEMENT: placement}, "finalizers": [WORK_FINALIZER]},
        "spec": {
            "state": "Scheduled",
            "targetCluster": cluster,
            "schedulingPolicySnapshotName": snapshot,
            "resourceSnapshotName": "",
            "clusterDecision": {"clusterName": cluster, "selected": true, "reason": reason},
        },
    });
    sim.cache.written(sim.hub.create::<Binding>(&model.key.sibling(&name), body).await?);
    Ok(())
}

async fn report(
    sim: &Simulation,
    snapshot: &PolicySnapshot,
    picked: usize,
    wanted: usize,
    placement: &Meta,
) -> Result<()> {
    let (status, reason) = if picked == wanted {
        (Truth::True, "SchedulingPolicyFulfilled")
    } else {
        (Truth::False, "SchedulingPolicyUnfulfilled")
    };
    let stamp = Stamp { generation: snapshot.metadata.generation, now: Timestamp::now() };
    let mut conditions = snapshot.status.conditions.clone();
    let message = format!("found {picked} of {wanted} clusters");
    conditions.set(stamp.condition(SCHEDULED, status, reason, message));
    if conditions != snapshot.status.conditions {
        let patch =
            json!({"status": {"conditions": conditions, "observedCRPGeneration": placement.generation}});
        sim.patch::<PolicySnapshot>(&snapshot.metadata, Target::Status, patch).await?;
    }
    Ok(())
}

const EVERY: Duration = Duration::from_secs(2);

/// Stands in for the hub agent's resource snapshots of `RollingUpdate` placements. It polls.
pub async fn keep_taking_snapshots(sim: &Simulation) {
    loop {
        tokio::time::sleep(EVERY).await;
        for model in sim.every_placement().iter().map(|key| sim.cache.model(key)) {
            let Some(placement) = model.placement() else { continue };
            if !placement.spec.is_external() && !placement.metadata.is_deleting() && is_simulated(placement) {
                // Whatever fails is tried again in the next round.
                let _ = take(sim, placement, &model).await;
            }
        }
    }
}

pub async fn content(sim: &Simulation, placement: &Placement) -> Result<Content, Obstacle> {
    let selection = Selection { catalog: &*sim.discovery.refresh().await?, filter: &Filter::default() };
    Content::new(selected_objects(&sim.hub, &selection, placement).await?)
}

async fn take(sim: &Simulation, placement: &Placement, model: &PlacementModel) -> Result<(), Obstacle> {
    let mut writes = record(&content(sim, placement).await?, Reuse::Latest, placement, model).1;
    let surplus = retention::surplus(model, placement, &model.history().kept());
    let pruned =
        model.resource_snapshots.iter().filter(|part| part.index().is_some_and(|it| surplus.contains(&it)));
    writes.extend(pruned.map(|part| SnapshotWrite::Delete(&part.metadata)));
    for write in writes {
        snapshots::write(&sim.hub, &sim.cache, &model.key, write).await?;
    }
    Ok(())
}
