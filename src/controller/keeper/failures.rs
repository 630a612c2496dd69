//! Remembers where a run has failed until that is written onto it. A rollback can rebind those clusters first.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::api::{Key, Run, StoredRun};
use crate::model::run::Failures;
use crate::model::{Named, PlacementModel};

/// By placement and run uid.
#[derive(Default)]
pub struct SeenFailures(Mutex<HashMap<Key, HashMap<String, Failures>>>);

impl SeenFailures {
    /// To be called as soon as the placement's runs differ from the `earlier` ones.
    pub fn observe(&self, model: &PlacementModel, earlier: &Named<StoredRun>) {
        let mut all = self.0.lock();
        let mut known = all.remove(&model.key).unwrap_or_default();
        let mut unrecorded = HashMap::new();
        for run in model.full_runs() {
            let seen = known.remove(&run.metadata.uid);
            let was_going_on = earlier.get(&run.metadata.name).is_some_and(StoredRun::is_going_on);
            if (was_going_on || seen.is_some())
                && let Some(failures) = model.run(run).failures_to_record(seen.unwrap_or_default())
            {
                unrecorded.insert(run.metadata.uid.clone(), failures);
            }
        }
        if !unrecorded.is_empty() {
            all.insert(model.key.clone(), unrecorded);
        }
    }

    /// Nothing while the run is active, because that write could make its stop conflict.
    pub fn to_record(&self, run: &Run, model: &PlacementModel) -> Option<Failures> {
        if run.is_active() {
            return None;
        }
        let seen = self.0.lock().get(&model.key).and_then(|runs| runs.get(&run.metadata.uid)).cloned();
        model.run(run).failures_to_record(seen.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::keys::{FAILURES, HOLD, SUPERSEDES_UID};
    use crate::api::{Binding, BindingState};
    use crate::model::PlacementObjects;

    fn bad_run(state: &str, annotations: Value) -> Value {
        json!({
            "metadata": {"name": "bad", "uid": "uid-bad", "annotations": annotations},
            "spec": {"placementName": "web", "resourceSnapshotIndex": "1", "state": state},
            "status": {"resourceSnapshotIndexUsed": "1", "stagesStatus": [
                {"stageName": "canary", "startTime": "2026-01-01T00:00:00Z", "clusters": [{"clusterName": "east"}]},
            ]},
        })
    }

    fn rollback() -> Value {
        json!({
            "metadata": {"name": "back", "uid": "uid-back", "annotations": {SUPERSEDES_UID: "uid-bad"}},
            "spec": {"placementName": "web", "resourceSnapshotIndex": "0", "state": "Run"},
        })
    }

    /// With one binding, which has failed to apply this snapshot.
    fn model(runs: &[Value], snapshot: u64) -> PlacementModel {
        let failed = json!({"type": "Applied", "status": "False", "observedGeneration": 1, "reason": "Failed",
            "message": "over quota", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let mut binding = Binding::default();
        binding.metadata.generation = 1;
        binding.spec.state = BindingState::Bound;
        binding.spec.target_cluster = "east".into();
        binding.spec.resource_snapshot_name = format!("web-{snapshot}-snapshot").as_str().into();
        binding.status = serde_json::from_value(json!({"conditions": [failed]})).unwrap();
        let mut objects = PlacementObjects::default();
        objects.bindings.insert(binding);
        for run in runs {
            objects.runs.insert(StoredRun::from(serde_json::from_value::<Run>(run.clone()).unwrap()));
        }
        objects.into()
    }

    /// What is due for the bad run in the last of these states, and whether anything is still remembered.
    fn after(states: &[PlacementModel]) -> (Option<Failures>, bool) {
        let seen = SeenFailures::default();
        for pair in states.windows(2) {
            seen.observe(&pair[1], &pair[0].runs);
        }
        let last = states.last().unwrap();
        let due = seen.to_record(last.full_run("bad").unwrap(), last);
        (due, !seen.0.lock().is_empty())
    }

    #[test]
    fn a_failure_outlasts_a_rebinding_until_it_is_recorded_or_the_run_goes_on() {
        let failures = Failures::from([("east".into(), "over quota".into())]);
        let going = || model(&[bad_run("Run", json!({}))], 1);
        let replaced = || model(&[bad_run("Run", json!({})), rollback()], 1);
        let stopped = || model(&[bad_run("Stop", json!({}))], 1);
        let rebound = || model(&[bad_run("Stop", json!({HOLD: "superseded by back"})), rollback()], 0);
        let recorded =
            model(&[bad_run("Stop", json!({FAILURES: json!(failures).to_string()})), rollback()], 0);

        assert_eq!(after(&[going(), going()]), (None, false));
        assert_eq!(after(&[going(), replaced()]), (None, true));
        assert_eq!(after(&[going(), replaced(), rebound()]), (Some(failures.clone()), true));
        assert_eq!(after(&[going(), stopped(), rebound()]), (Some(failures), true));
        assert_eq!(after(&[going(), replaced(), rebound(), recorded]), (None, false));
        assert_eq!(after(&[going(), stopped(), going()]), (None, false));
    }
}
