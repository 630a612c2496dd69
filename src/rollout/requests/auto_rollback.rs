//! Rolling a run back unattended, through the request that `fleetgate rollback` makes.

use jiff::{SignedDuration, Timestamp};

use super::new_run::RollbackOptions;
use super::{NewRun, Reasons, RunOptions};
use crate::api::keys::{NOT_ROLLED_BACK, RUN_UID, SUPERSEDED_BY};
use crate::api::{Consequence, Hold, Override, Run, SUCCEEDED, StoredRun};
use crate::model::history::Undo;
use crate::model::{PartialModel, PlacementModel, proposal};
use crate::rollout::checks::gate::last_judgement;
use crate::rollout::gates::waiver;
use crate::rollout::mode::Loops;
use crate::text::{counted_names, one_line, quoted};

/// After this long, people may have begun to deal with the failure in their own way.
const MAX_AGE: SignedDuration = SignedDuration::from_mins(20);

/// A recent failure that a policy wants rolled back, and that has had no answer yet.
pub struct Failure<'a> {
    pub run: &'a Run,
    /// In words, for the note on the rollback.
    cause: String,
    /// Why the failure itself is no reason to roll back.
    doubt: Option<&'static str>,
}

pub fn due(model: &PlacementModel, now: Timestamp) -> Option<Failure<'_>> {
    let is_unanswered = |run: &Run| {
        [NOT_ROLLED_BACK, SUPERSEDED_BY].iter().all(|key| run.metadata.annotation(key).is_none())
            && !run.metadata.is_deleting()
            && model.stored_run(&proposal::automatic_rollback_name(&run.metadata, model)).is_none()
    };
    let covers_failed_runs = model.policy().rolls_back_failed_runs();
    if !covers_failed_runs && !model.policy().has_checks() {
        return None;
    }
    let is_recent = |time: Timestamp| now.duration_since(time) < MAX_AGE;
    let mut failures = model.full_runs().filter_map(|run| match (run.failure(), run.hold()) {
        (Some(cause), _) if covers_failed_runs && run.has_moved() => {
            let end =
                run.status.conditions.get(SUCCEEDED).filter(|end| is_recent(end.last_transition_time()))?;
            let doubt = "it did not fail for its clusters, so the release may be sound";
            Some(Failure {
                run,
                cause: end.message.to_string(),
                doubt: (!cause.blames_the_release()).then_some(doubt),
            })
        }
        (None, Some(hold @ Hold::FailedCheck(_))) if !run.is_active() => {
            let judgement =
                last_judgement(run, model).filter(|it| now < it.expiry() && is_recent(it.since))?;
            let doubt = match judgement.consequence {
                Consequence::Nothing | Consequence::Hold => return None,
                Consequence::HoldAsOthersAreBad => Some("clusters that it has not reached are as bad"),
                Consequence::RollBack => None,
            };
            Some(Failure { run, cause: hold.to_string(), doubt })
        }
        _ => None,
    });
    failures.find(|failure| is_unanswered(failure.run))
}

impl<'a> Failure<'a> {
    /// The run to create, or why there is none.
    pub fn rollback(&self, partial: &'a PartialModel, loops: Loops) -> Result<NewRun<'a>, String> {
        let run = self.run;
        let model = partial.seen();
        if !loops.staged {
            return Err("KubeFleet's controller drives the runs, and this needs --loops staged".into());
        }
        if run.claims_rollback() || model.run(run).rollback().is_proven() {
            return Err("it is a rollback itself".into());
        }
        if let Some(doubt) = self.doubt {
            return Err(doubt.into());
        }
        let going_on = model.history().going_on().map(|other| &other.metadata);
        let later = model.history().created_after(&run.metadata).map(StoredRun::metadata);
        if let Some(other) = going_on.chain(later).find(|other| other.uid != run.metadata.uid) {
            return Err(format!("run {} is on the same placement", quoted(&other.name)));
        }
        let note = one_line(&format!("automatic rollback of run {}: {}", run.metadata.name, self.cause), 800);
        let options = RunOptions {
            name: Some(proposal::automatic_rollback_name(&run.metadata, model)),
            reasons: Reasons { note: Some(note), ..Reasons::default() },
            ..RunOptions::default()
        };
        let undo = Undo::Run(&run.metadata.name);
        if model.history().way_back(undo).is_err() {
            return Err("the stored runs do not say which release to go back to".into());
        }
        let rollback =
            NewRun::rollback(partial, options, RollbackOptions { undo, ..RollbackOptions::default() })
                .map_err(|refusal| refusal.message)?;
        if rollback.origin.is_none() {
            return Err(format!("no stored run has released snapshot {} with success", rollback.index));
        }
        Ok(rollback.run)
    }

    /// Why `rollback`, with these overrides, would do more than undo the failed run.
    pub fn excess(&self, rollback: &Run, overrides: &[Override], model: &PlacementModel) -> Option<String> {
        let Some(plan) = model.run(rollback).plan() else {
            return Some("the stages of a rollback cannot be planned".into());
        };
        let deployed = model.deployed();
        let was_changed = |cluster: &str| {
            deployed
                .binding(cluster)
                .is_some_and(|it| it.metadata.annotation(RUN_UID) == Some(&self.run.metadata.uid))
        };
        let changed =
            waiver::clusters_to_change(rollback, &plan, &overrides.iter().collect::<Vec<_>>(), model);
        let others: Vec<_> =
            changed.into_iter().map(|(_, cluster)| cluster).filter(|it| !was_changed(it)).collect();
        (!others.is_empty()).then(|| {
            format!("that would also change {}, which the run did not", counted_names(&others, "cluster"))
        })
    }
}
