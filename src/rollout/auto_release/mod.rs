//! Release on change: when the leader creates a run, and what it records of a change that is not starting.
//!
//! Like the staged step, this keeps nothing between calls. A run's name follows from the stored runs, and
//! whether there is a change from what the newest gives, so a crash neither repeats a run nor loses one.

mod catch_up;
pub mod once;
pub mod questions;
mod turn;

use jiff::Timestamp;
use serde_json::json;

use super::requests::commands;
use super::step::{Step, Write};
use crate::api::keys::{
    ALL_ACTIVE, AUTO_RELEASE_STATE, AUTOMATIC, COPY_OF, NOTE, RESTORE_SECRETS, RESTORES, ROLLBACK,
    SUPERSEDES, WITHDRAWS,
};
use crate::api::{AutoReleaseState, Placement, Run, Stamp, Unreleased, UnreleasedReason, parse_index};
use crate::model::PlacementModel;
use crate::model::history::Baseline;
use crate::model::policy::freeze::Exempt;
use crate::model::proposal::{ProposedRun, Purpose, RunRequest};
use crate::release::comparison::Comparison;
use crate::text::{listed_names, one_line, quoted};
use questions::{Answers, Question};
use turn::Turn;

const MAX_MESSAGE: usize = 1500;

/// What becomes of the hub's content for now.
enum Outcome {
    UpToDate,
    /// It is too early to tell, so the record stays as it is.
    Undecided,
    Ask(Question),
    Unreleased(UnreleasedReason, String),
    Start(Box<ProposedRun>),
}

pub fn step(model: &PlacementModel, answers: &Answers, has_own_loop: bool, now: Timestamp) -> Step {
    let Some(placement) = model.placement() else { return Step::default() };
    let Some(strategy) = placement.auto_release() else { return Step::default() };
    let baseline = model.history().baseline();
    let stored = placement.auto_release_state();
    let mut state = AutoReleaseState {
        is_restored: turn::awaits_first_run(model),
        last_run: baseline.as_ref().map(|it| it.record.clone()),
        unreleased: stored.unreleased.clone(),
        label_digests: match &answers.comparison {
            Some(Ok(comparison)) => comparison.relabelling.digests.clone(),
            _ => stored.label_digests.clone(),
        },
    };

    let mut pass =
        Pass { model, strategy, baseline, answers, now, step: Step::default(), has_stranded_cluster: false };
    let question = if state.is_restored { None } else { pass.catch_up() };
    let outcome = question.map_or_else(|| pass.decide(has_own_loop), Outcome::Ask);
    let mut step = pass.step;
    match outcome {
        Outcome::UpToDate => state.unreleased = None,
        Outcome::Undecided => {}
        Outcome::Ask(question) => step.question = Some(question),
        Outcome::Unreleased(reason, message) => {
            let since = stored.unreleased.as_ref().filter(|it| it.reason == reason).map(|it| it.since);
            let since = since.unwrap_or(Stamp { generation: 0, now }.time());
            state.unreleased = Some(Unreleased { reason, message: one_line(&message, MAX_MESSAGE), since });
        }
        Outcome::Start(run) => {
            state.unreleased = None;
            if let Some(Ok(comparison)) = &answers.comparison {
                state.label_digests.extend(comparison.relabelling.at_start.clone());
            }
            step.writes.push(Write::CreateRun(run));
        }
    }

    if !answers.is_live && !step.writes.is_empty() {
        return Step { question: Some(Question::LiveRead), ..Step::default() };
    }
    if state != stored {
        step.writes.push(record(placement, &state));
    }
    step
}

fn record(placement: &Placement, state: &AutoReleaseState) -> Write {
    let patch = json!({"metadata": {"annotations": {AUTO_RELEASE_STATE: json!(state).to_string()}}});
    Write::PatchPlacement(placement.metadata.clone(), patch)
}

struct Pass<'a> {
    model: &'a PlacementModel,
    strategy: &'a str,
    baseline: Option<Baseline<'a>>,
    answers: &'a Answers,
    now: Timestamp,
    step: Step,
    /// Some cluster cannot catch up, and no run is on its way there.
    has_stranded_cluster: bool,
}

impl Pass<'_> {
    fn decide(&mut self, has_own_loop: bool) -> Outcome {
        let turn = turn::of(self.model, self.strategy, has_own_loop, self.now);
        if let Turn::Paused(message) = turn {
            return Outcome::Unreleased(UnreleasedReason::Paused, message);
        }
        // Until it has its content, there is nothing to compare the hub with.
        let is_initializing = self
            .baseline
            .as_ref()
            .and_then(|it| it.run?.full())
            .is_some_and(|run| run.is_active() && !run.is_initialized());
        let repeats_rollback = matches!(turn, Turn::Repeat { run, .. } if run.claims_rollback());
        if is_initializing || (self.answers.is_settling && !repeats_rollback) {
            return Outcome::Undecided;
        }
        let comparison = match &self.answers.comparison {
            None => return Outcome::Ask(Question::Comparison),
            Some(Err(cause)) => return Outcome::Unreleased(UnreleasedReason::Refused, cause.clone()),
            Some(Ok(comparison)) => comparison,
        };
        let has_fleet_changed = self.has_stranded_cluster || has_cluster_to_empty(self.model);
        match turn {
            Turn::Repeat { not_before, .. } if self.now < not_before => {
                self.step.wake_at(not_before);
                Outcome::Undecided
            }
            Turn::Repeat { run, keeps_content, .. } => {
                self.start(repetition(run, keeps_content, self.strategy, self.model), comparison)
            }
            Turn::Free { has_failed } if comparison.has_change() || (has_fleet_changed && !has_failed) => {
                if comparison.has_change() && self.was_tried_twice(comparison) {
                    let message = "the last two runs were made for what the hub has now, and KubeFleet has given them something else. fleetgate diff shows what";
                    return Outcome::Unreleased(UnreleasedReason::Refused, message.into());
                }
                if !comparison.relabelling.rejected.is_empty() {
                    return self.refuse_rejected_labels(&comparison.relabelling.rejected);
                }
                self.start(new_run(self.model, self.strategy, Purpose::Release, None), comparison)
            }
            Turn::Wait { message, until } if comparison.has_change() || has_fleet_changed => {
                self.step.wake = self.step.wake.into_iter().chain(until).min();
                Outcome::Unreleased(UnreleasedReason::RunAhead, message)
            }
            _ => self.after_deletion(),
        }
    }

    /// Whoever deletes a run does not want it made again.
    fn after_deletion(&self) -> Outcome {
        let Some(Baseline { record, run: None }) = &self.baseline else { return Outcome::UpToDate };
        if self
            .model
            .deployed()
            .selected()
            .all(|(_, binding)| binding.snapshot_index() == record.release.snapshot)
        {
            return Outcome::UpToDate;
        }
        let start = commands::start(self.model, self.strategy);
        let message = format!(
            "run {} was deleted, so its content waits for the next change. To release it now: {start}",
            quoted(&record.name)
        );
        Outcome::Unreleased(UnreleasedReason::Paused, message)
    }

    /// Admission cannot refuse such a run, since no snapshot holds a label.
    fn refuse_rejected_labels(&self, clusters: &[String]) -> Outcome {
        let message = format!(
            "the last run was rejected, and the next would also ship its new labels of {}. Change those back, or if they are right: {}",
            listed_names(clusters),
            commands::start(self.model, self.strategy)
        );
        Outcome::Unreleased(UnreleasedReason::Refused, message)
    }

    /// The snapshot that `index` stands for in the placement's history.
    fn original_of(&self, index: u64, comparison: &Comparison) -> u64 {
        let is_copy = comparison.relabelling.needs_run && !comparison.differs;
        let copied = self.baseline.as_ref().and_then(|it| it.record.release.snapshot).filter(|_| is_copy);
        self.model.history().originals().snapshot(copied.unwrap_or(index))
    }

    /// KubeFleet picks a run's overrides from its cache, so once may be a lag. Twice, and runs would never end.
    fn was_tried_twice(&self, comparison: &Comparison) -> bool {
        let last_two = self.model.history().by_creation().rev().filter(|run| run.is_initialized()).take(2);
        last_two.filter(|run| run.metadata().annotation(AUTOMATIC) == Some(&comparison.digest)).count() == 2
    }

    fn start(&mut self, mut run: ProposedRun, comparison: &Comparison) -> Outcome {
        let is_of_hub = run.spec.resource_snapshot_index.is_empty();
        run.annotations
            .insert(AUTOMATIC, if is_of_hub { comparison.digest.clone() } else { "repetition".into() });
        let relabelled = &comparison.relabelling.clusters;
        if !relabelled.is_empty() {
            let note = format!(
                "new labels change what the overrides give to {}, which the summary and diff may not show",
                listed_names(relabelled)
            );
            run.annotations.entry(NOTE).or_insert(note);
        }
        match &self.answers.snapshot {
            None => Outcome::Ask(Question::Snapshot(Box::new(run))),
            Some(Ok(index)) => {
                run.spec.resource_snapshot_index = index.to_string();
                let original = self.original_of(*index, comparison);
                if original < *index && !run.annotations.contains_key(ROLLBACK) {
                    run.annotations.insert(COPY_OF, original.to_string());
                }
                Outcome::Start(Box::new(run))
            }
            Some(Err((reason, message))) => {
                let freezes = self.model.policy().freezes(&Exempt::default(), self.now);
                self.step.wake = self.step.wake.into_iter().chain(freezes.next_end()).min();
                Outcome::Unreleased(*reason, message.clone())
            }
        }
    }
}

/// One that is no longer selected, has a release, and is in no run's delete stage.
fn has_cluster_to_empty(model: &PlacementModel) -> bool {
    let is_planned = |cluster: &str| {
        model.history().going_on().any(|run| {
            run.status.delete_stage.iter().any(|it| it.cluster_names().any(|name| name == cluster))
        })
    };
    let deselected = model
        .bindings
        .iter()
        .filter(|it| it.is_unscheduled() && !it.metadata.is_deleting() && it.snapshot_index().is_some());
    deselected
        .map(|binding| &*binding.spec.target_cluster)
        .any(|it| model.member(it).is_some() && model.maintenance(it).is_none() && !is_planned(it))
}

/// It takes the place of whatever is unfinished.
fn new_run(model: &PlacementModel, strategy: &str, purpose: Purpose, snapshot: Option<u64>) -> ProposedRun {
    let mut run = model.propose(RunRequest { purpose, name: None, strategy: strategy.into(), snapshot });
    let history = model.history();
    let replaced = match history.going_on().count() {
        0 => {
            history.baseline().and_then(|it| it.run).filter(|run| !run.has_succeeded()).map(|run| run.name())
        }
        1 => history.going_on().next().map(|run| run.metadata.name.as_str()),
        _ => Some(ALL_ACTIVE),
    };
    run.annotations.extend(replaced.map(|name| (SUPERSEDES, name.to_owned())));
    run
}

fn repetition(ended: &Run, keeps_content: bool, strategy: &str, model: &PlacementModel) -> ProposedRun {
    let snapshot = parse_index(ended.snapshot_index()).filter(|_| keeps_content);
    if !ended.claims_rollback() {
        return new_run(model, strategy, Purpose::Release, snapshot);
    }
    let mut run = new_run(model, &ended.spec.strategy_name, Purpose::Rollback, snapshot);
    for key in [ROLLBACK, RESTORES, WITHDRAWS, RESTORE_SECRETS, NOTE] {
        run.annotations.extend(ended.metadata.annotation(key).map(|value| (key, value.to_owned())));
    }
    run
}
