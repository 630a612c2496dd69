//! Stand-ins for member agents, under a real hub agent: they join, and report on Work objects.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::runtime::{WatchStreamExt, reflector, watcher};
use kube::{Api, ResourceExt};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::behaviour::{Behaviour, FAILURE, Member};
use super::simulation::{PARALLEL_WRITES, RETRY_AFTER};
use crate::api::{
    APPLIED, ApplyStrategy, CLUSTER_GROUP, Conditions, PLACEMENT_GROUP, STORAGE_VERSION, Stamp, Truth,
};
use crate::hub::{Hub, Result};
use crate::sandbox::kubefleet::REAL_MEMBER;

const HEARTBEAT_EVERY: SignedDuration = SignedDuration::from_secs(60);
const MEMBER_NAMESPACE: &str = "fleet-member-";

pub async fn stand_in_for_members(hub: Hub) {
    let resource = |group, kind| ApiResource::from_gvk(&GroupVersionKind::gvk(group, STORAGE_VERSION, kind));
    let resources = [
        resource(CLUSTER_GROUP, "MemberCluster"),
        resource(CLUSTER_GROUP, "InternalMemberCluster"),
        resource(PLACEMENT_GROUP, "Work"),
    ];
    let mut changes = stream::SelectAll::new();
    let [clusters, memberships, works] = resources.clone().map(|resource| {
        let writer = reflector::store::Writer::<DynamicObject>::new(resource.clone());
        let store = writer.as_reader();
        let events = watcher(Api::all_with(hub.client(), &resource), watcher::Config::default());
        changes.push(events.default_backoff().reflect(writer).boxed());
        store
    });
    let mut changes = changes.ready_chunks(256);
    let mut first_seen: HashMap<(Option<String>, Option<i64>), Instant> = HashMap::new();
    let mut answered = HashSet::new();
    loop {
        let owed = |joining: Arc<DynamicObject>| Some((&resources[1], heartbeat(&joining)?, joining));
        let mut writes: Vec<_> = memberships.state().into_iter().filter_map(owed).collect();
        let mut pause = Duration::from_secs(10);
        let earlier = std::mem::take(&mut first_seen);
        for work in works.state() {
            let cluster =
                clusters.get(&reflector::ObjectRef::new_with(&cluster_of(&work), resources[0].clone()));
            let member = Member::of(cluster.as_ref().map(|cluster| cluster.annotations()));
            let Some(status) = report(&work, member.behaviour) else { continue };
            let version = (work.uid(), work.metadata.generation);
            let seen = earlier.get(&version).copied().unwrap_or_else(Instant::now);
            first_seen.insert(version, seen);
            match member.time_left(seen) {
                Some(left) => pause = pause.min(left),
                None => writes.push((&resources[2], status, work)),
            }
        }
        writes.retain(|(.., object)| cluster_of(object) != REAL_MEMBER);
        // The watch may not have brought the last round's writes yet, and each would only conflict.
        let unseen = std::mem::take(&mut answered);
        let reports = writes.into_iter().map(|(resource, status, object)| {
            let hub = &hub;
            let version = (object.uid(), object.resource_version());
            let is_answered = unseen.contains(&version);
            async move {
                (is_answered || write_status(hub, resource, &object, status).await.is_ok()).then_some(version)
            }
        });
        let outcomes: Vec<_> = stream::iter(reports.into_iter().collect::<Vec<_>>())
            .buffer_unordered(PARALLEL_WRITES)
            .collect()
            .await;
        if outcomes.contains(&None) {
            pause = pause.min(RETRY_AFTER);
        }
        answered.extend(outcomes.into_iter().flatten());
        let _ = tokio::time::timeout(pause, changes.next()).await;
    }
}

async fn write_status(hub: &Hub, resource: &ApiResource, read: &DynamicObject, status: Value) -> Result<()> {
    let api =
        Api::<DynamicObject>::namespaced_with(hub.client(), &read.namespace().unwrap_or_default(), resource);
    let patch =
        Patch::Merge(json!({"metadata": {"resourceVersion": read.resource_version()}, "status": status}));
    let name = read.name_any();
    let params = PatchParams::default();
    hub.call("report as a member", api.patch_status(&name, &params, &patch)).await.map(drop)
}

fn cluster_of(object: &DynamicObject) -> String {
    object.namespace().unwrap_or_default().trim_start_matches(MEMBER_NAMESPACE).to_owned()
}

fn stamp(object: &DynamicObject) -> Stamp {
    Stamp { generation: object.metadata.generation.unwrap_or_default(), now: Timestamp::now() }
}

/// The status that a member owes on its InternalMemberCluster, if any.
fn heartbeat(membership: &DynamicObject) -> Option<Value> {
    let stamp = stamp(membership);
    let reported = &membership.data["status"]["agentStatus"][0];
    let last = Timestamp::deserialize(&reported["lastReceivedHeartbeat"]).ok();
    let is_current = reported["conditions"][0]["observedGeneration"] == stamp.generation;
    if is_current && last.is_some_and(|last| stamp.now.duration_since(last) < HEARTBEAT_EVERY) {
        return None;
    }
    let joined = if membership.data["spec"]["state"] == "Join" { Truth::True } else { Truth::False };
    let conditions = [("Joined", joined), ("Healthy", Truth::True)]
        .map(|(name, status)| stamp.condition(name, status, "Simulated", ""));
    let agent =
        json!({"type": "MemberAgent", "conditions": conditions, "lastReceivedHeartbeat": stamp.time()});
    Some(json!({"agentStatus": [agent]}))
}

/// The status that a member owes on a Work, if any.
fn report(work: &DynamicObject, behaviour: Behaviour) -> Option<Value> {
    let behaviour = behaviour.under(ApplyStrategy::deserialize(&work.data["spec"]["applyStrategy"]).ok());
    if work.metadata.deletion_timestamp.is_some() {
        return None;
    }
    let stamp = stamp(work);
    let stored = Conditions::deserialize(&work.data["status"]["conditions"]).unwrap_or_default();
    let conditions = behaviour.owed(&stored, stamp)?;
    let failure = json!([{
        "identifier": {"ordinal": 0, "version": "v1", "kind": "ConfigMap", "name": "simulated"},
        "conditions": [stamp.condition(APPLIED, Truth::False, "ManifestApplyFailed", FAILURE)],
    }]);
    let failure = (behaviour == Behaviour::Fail).then_some(failure);
    Some(json!({"conditions": conditions, "manifestConditions": failure}))
}
