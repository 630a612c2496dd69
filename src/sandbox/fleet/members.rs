//! Stand-ins for the work generator and the member agents: they report on bindings after a delay.

use std::collections::HashMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{PARALLEL_WRITES, Simulation};
use crate::api::binding::{
    APPLIED, AVAILABLE, Binding, BindingState, DIFF_REPORTED, OVERRIDDEN, ROLLOUT_STARTED, WORK_SYNCHRONIZED,
};
use crate::api::condition::{Conditions, Stamp, Truth};
use crate::api::meta::Key;
use crate::api::placement::ApplyType;
use crate::fleet::Fleet;
use crate::hub::{Error, Target};

pub const WORK_FINALIZER: &str = "kubernetes-fleet.io/work-cleanup";

/// On a MemberCluster: `fail`, `hang` or `diff`.
const BEHAVIOUR: &str = "sandbox.fleetgate.dev/behaviour";
/// On a MemberCluster: how long it takes to apply or remove anything, such as `5s`.
const DELAY: &str = "sandbox.fleetgate.dev/delay";
const DEFAULT_DELAY: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq)]
enum Behaviour {
    Succeed,
    Fail,
    Hang,
    ReportDiff,
}

/// When each member first saw each generation of its binding, by placement and binding uid.
#[derive(Default)]
pub struct Members(HashMap<Key, HashMap<(String, i64), Instant>>);

impl Members {
    /// Returns how long until the next member answers.
    pub async fn report(&mut self, sim: &Simulation, fleet: &Fleet) -> Result<Option<Duration>, Error> {
        let earlier = self.0.remove(&fleet.key).unwrap_or_default();
        let (mut writes, mut waits) = (Vec::new(), Vec::new());
        for binding in fleet.bindings.iter() {
            let (behaviour, delay) = member_of(binding, fleet);
            let Some((target, patch)) = answer(binding, behaviour) else { continue };
            let work = (binding.metadata.uid.clone(), binding.metadata.generation);
            let seen = earlier.get(&work).copied().unwrap_or_else(Instant::now);
            self.0.entry(fleet.key.clone()).or_default().insert(work, seen);
            match delay.checked_sub(seen.elapsed()).filter(|left| !left.is_zero()) {
                Some(left) => waits.push(left),
                None => writes.push(sim.hub.patch::<Binding>(&binding.metadata, target, patch)),
            }
        }
        for written in stream::iter(writes).buffer_unordered(PARALLEL_WRITES).collect::<Vec<_>>().await {
            sim.cache.written(written?);
        }
        Ok(waits.into_iter().min())
    }
}

fn member_of(binding: &Binding, fleet: &Fleet) -> (Behaviour, Duration) {
    let setting = |name| fleet.clusters.get(&binding.spec.target_cluster)?.metadata.annotation(name);
    let behaviour = match setting(BEHAVIOUR) {
        Some("fail") => Behaviour::Fail,
        Some("hang") => Behaviour::Hang,
        Some("diff") => Behaviour::ReportDiff,
        _ if binding.spec.apply_strategy.is_some_and(|apply| apply.apply_type == ApplyType::ReportDiff) => {
            Behaviour::ReportDiff
        }
        _ => Behaviour::Succeed,
    };
    let delay = setting(DELAY).and_then(|text| text.parse::<SignedDuration>().ok()?.try_into().ok());
    (behaviour, delay.unwrap_or(DEFAULT_DELAY).min(Duration::from_secs(86_400)))
}

/// The write that the member owes, if any.
fn answer(binding: &Binding, behaviour: Behaviour) -> Option<(Target, Value)> {
    if behaviour == Behaviour::Hang {
        return None;
    }
    if binding.metadata.is_deleting() {
        return Some((Target::Object, binding.metadata.finalizer_patch(WORK_FINALIZER, false)?));
    }
    let (stored, generation) = (&binding.status.conditions, binding.metadata.generation);
    // The work generator leaves a bound binding alone until this condition is fresh.
    let started =
        stored.fresh(ROLLOUT_STARTED, generation).filter(|_| binding.spec.state == BindingState::Bound)?;
    let outcome: &[(&str, Truth, &str)] = match behaviour {
        Behaviour::Fail => &[(APPLIED, Truth::False, "NotAllWorkHaveBeenApplied")],
        Behaviour::ReportDiff => &[(DIFF_REPORTED, Truth::True, "AllWorkHaveDiffReported")],
        _ => &[
            (APPLIED, Truth::True, "AllWorkHaveBeenApplied"),
            (AVAILABLE, Truth::True, "AllWorkAreAvailable"),
        ],
    };
    if outcome.iter().all(|(name, status, _)| {
        stored.fresh(name, generation).is_some_and(|condition| condition.status == *status)
    }) {
        return None;
    }
    let stamp = Stamp { generation, now: Timestamp::now() };
    let mut conditions = Conditions(vec![started.clone()]);
    for (name, status, reason) in
        [(OVERRIDDEN, Truth::True, "NoOverrideSpecified"), (WORK_SYNCHRONIZED, Truth::True, "AllWorkSynced")]
            .iter()
            .chain(outcome)
    {
        conditions.set(stamp.condition(name, *status, reason, "simulated"));
    }
    let cause = stamp.condition(
        APPLIED,
        Truth::False,
        "ManifestApplyFailed",
        "the simulated member was told to fail",
    );
    let failures = (behaviour == Behaviour::Fail)
        .then(|| json!([{"version": "v1", "kind": "ConfigMap", "name": "simulated", "condition": cause}]));
    Some((Target::Status, json!({"status": {"conditions": conditions, "failedPlacements": failures}})))
}
