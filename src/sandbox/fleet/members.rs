//! Stand-ins for the work generator and the member agents together: they report straight on bindings.

use std::collections::HashMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::behaviour::{Behaviour, FAILURE, Member};
use super::simulation::{PARALLEL_WRITES, Simulation};
use crate::api::{
    APPLIED, Binding, BindingState, Condition, Key, OVERRIDDEN, ROLLOUT_STARTED, Stamp, Truth,
    WORK_SYNCHRONIZED,
};
use crate::hub::{Result, Target};
use crate::model::PlacementModel;

pub const WORK_FINALIZER: &str = "kubernetes-fleet.io/work-cleanup";

/// On a placement: the name of a resource snapshot that every member fails to apply.
const BAD_SNAPSHOT: &str = "sandbox.fleetgate.dev/bad-snapshot";

/// A member that answers sooner than this is not seen at work.
const NOTICEABLE: Duration = Duration::from_millis(100);

/// When each member first saw each generation of its binding, by placement and binding uid.
#[derive(Default)]
pub struct Members(HashMap<Key, HashMap<(String, i64), Instant>>);

impl Members {
    /// Returns how long until the next member answers.
    pub async fn report(&mut self, sim: &Simulation, model: &PlacementModel) -> Result<Option<Duration>> {
        let earlier = self.0.remove(&model.key).unwrap_or_default();
        let mut writes = Vec::new();
        let mut waits = Vec::new();
        let bad = model.placement().and_then(|placement| placement.metadata.annotation(BAD_SNAPSHOT));
        for binding in model.bindings.iter() {
            let cluster = model.clusters.get(&binding.spec.target_cluster);
            let member = Member::of(cluster.map(|cluster| &*cluster.metadata.annotations));
            let is_bad = bad == Some(&binding.spec.resource_snapshot_name);
            let behaviour =
                if is_bad { Behaviour::Fail } else { member.behaviour.under(binding.spec.apply_strategy) };
            let Some(answer) = answer(binding, behaviour) else { continue };
            let work = (binding.metadata.uid.clone(), binding.metadata.generation);
            let seen = earlier.get(&work).copied().unwrap_or_else(Instant::now);
            self.0.entry(model.key.clone()).or_default().insert(work, seen);
            let left = member.time_left(seen);
            let write = match left {
                None => Some(answer),
                Some(left) if left > NOTICEABLE => at_work(binding),
                Some(_) => None,
            };
            writes
                .extend(write.map(|(target, patch)| sim.patch::<Binding>(&binding.metadata, target, patch)));
            waits.extend(left);
        }
        for written in stream::iter(writes).buffer_unordered(PARALLEL_WRITES).collect::<Vec<_>>().await {
            written?;
        }
        Ok(waits.into_iter().min())
    }
}

fn stamp(binding: &Binding) -> Stamp {
    Stamp { generation: binding.metadata.generation, now: Timestamp::now() }
}

/// The write that the member owes, if any.
fn answer(binding: &Binding, behaviour: Behaviour) -> Option<(Target, Value)> {
    if behaviour == Behaviour::Hang {
        return None;
    }
    if binding.metadata.is_deleting() {
        return Some((Target::Object, binding.metadata.finalizer_patch(WORK_FINALIZER, false)?));
    }
    let cause = stamp(binding).condition(APPLIED, Truth::False, "ManifestApplyFailed", FAILURE);
    let failures = json!([{"version": "v1", "kind": "ConfigMap", "name": "simulated", "condition": cause}]);
    let owed = behaviour.owed(&binding.status.conditions, stamp(binding))?;
    status(binding, owed, (behaviour == Behaviour::Fail).then_some(failures))
}

/// KubeFleet reports work in progress with the same status and reason as a failure.
fn at_work(binding: &Binding) -> Option<(Target, Value)> {
    if binding.status.conditions.fresh(APPLIED, binding.metadata.generation).is_some() {
        return None;
    }
    let message = "Work object simulated has not yet completed the apply op";
    let applying = stamp(binding).condition(APPLIED, Truth::False, "NotAllWorkHaveBeenApplied", message);
    status(binding, vec![applying], None)
}

fn status(binding: &Binding, outcome: Vec<Condition>, failures: Option<Value>) -> Option<(Target, Value)> {
    // The work generator serves a bound binding once this condition is fresh, and an unscheduled one at once.
    let started = binding.status.conditions.get(ROLLOUT_STARTED).filter(|started| {
        let is_fresh = started.observed_generation == binding.metadata.generation;
        let is_served = binding.is_unscheduled() || (binding.spec.state == BindingState::Bound && is_fresh);
        is_served && !binding.spec.resource_snapshot_name.is_empty() && !binding.metadata.is_deleting()
    })?;
    let generated = [(OVERRIDDEN, "NoOverrideSpecified"), (WORK_SYNCHRONIZED, "AllWorkSynced")];
    let generated =
        generated.map(|(name, reason)| stamp(binding).condition(name, Truth::True, reason, "simulated"));
    let conditions: Vec<_> = [started.clone()].into_iter().chain(generated).chain(outcome).collect();
    Some((Target::Status, json!({"status": {"conditions": conditions, "failedPlacements": failures}})))
}
