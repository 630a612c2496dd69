//! What one run means beside the rest of its placement.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeBounds;

use super::PlacementModel;
use super::history::succession;
use super::plan::obstacle::{Cause, Obstacle};
use super::plan::progress::{NoStages, RunStages};
use super::plan::{Plan, drift, size};
use super::policy::approvals::Ungated;
use crate::api::keys::{FAILURES, REJECTED, RUN_UID, STATUS_ERROR};
use crate::api::{
    APPROVED, Approval, BLOCKED, ClusterStatus, ConditionKind, Hold, LabelSelector, RESTORES_RELEASE,
    ROLLS_BACK, Rejection, Run, Side, StageId, StoredRun, TaskType, Waiver, parse_index,
};
use crate::text::{listed_names, one_line, quoted};

/// By cluster, what its member reported.
pub type Failures = BTreeMap<String, String>;

/// The run may be stored, proposed or under review.
#[derive(Clone, Copy)]
pub struct RunModel<'a> {
    run: &'a Run,
    model: &'a PlacementModel,
}

/// Whether a run is shown to be a rollback. [`Run::claims_rollback`] is only what its author says.
#[derive(Clone, Copy)]
pub struct RollbackStatus {
    proof: Option<Proof>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Proof {
    /// It goes back to a release that succeeded. It has no failure budget, and passes gates that guard no change.
    EarlierRelease,
    /// It also does nothing else, so a policy may let it skip gates.
    RestoreOnly,
}

impl RollbackStatus {
    pub fn is_proven(self) -> bool {
        self.proof.is_some()
    }

    pub fn only_restores(self) -> bool {
        self.proof == Some(Proof::RestoreOnly)
    }
}

/// Why a run may need a person.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Attention {
    Failed,
    Stuck,
    /// fleetgate has stopped it.
    Held,
    HeldByPerson,
    /// It is active, and waits for something outside its usual course, such as a freeze.
    Blocked,
    AwaitingApproval,
}

impl PlacementModel {
    pub fn run<'a>(&'a self, run: &'a Run) -> RunModel<'a> {
        RunModel { run, model: self }
    }

    /// Of the runs that are going on, or else of the newest. So a later run settles an earlier one's failure.
    pub fn needing_attention(&self) -> Vec<(&Run, Attention)> {
        let mut runs: Vec<_> = self.full_runs().filter(|run| run.is_active_or_policy_held()).collect();
        if runs.is_empty() {
            runs.extend(self.history().current_release().and_then(StoredRun::full));
        }
        // A release that was refused as it started leaves the one before going, and must not pass unseen.
        let last_creation = self.runs.iter().filter_map(StoredRun::created).max();
        for run in self.full_runs().filter(|run| run.metadata.creation_timestamp == last_creation) {
            let is_listed = runs.iter().any(|listed| listed.metadata.name == run.metadata.name);
            if !is_listed && matches!(run.hold(), Some(Hold::Content(_) | Hold::NotResumed(_))) {
                runs.push(run);
            }
        }
        // Nobody can do anything more for a placement that has been deleted.
        runs.retain(|run| self.placement().is_some() || !run.is_initialized() || run.is_active());
        runs.into_iter().filter_map(|run| Some((run, self.run(run).attention()?))).collect()
    }
}

impl<'a> RunModel<'a> {
    /// The frozen plan, or until there is one, the predicted. [`Plan::predicted`] and [`RunStages::of`] say why
    /// there may be none.
    pub fn plan(self) -> Option<Plan<'a>> {
        if self.run.is_open() && !self.run.is_initialized() {
            return Plan::predicted(self.run, self.model).ok();
        }
        Some(Plan::frozen(self.run, &RunStages::of(self.run).ok()?))
    }

    pub fn rollback(self) -> RollbackStatus {
        let proof = if self.only_restores() {
            Some(Proof::RestoreOnly)
        } else if self.run.status.conditions.is_true(ROLLS_BACK)
            || self.model.history().shows_going_back(self.run)
        {
            Some(Proof::EarlierRelease)
        } else {
            None
        };
        RollbackStatus { proof }
    }

    /// As our loop recorded it at initialization, or until then, as it would.
    fn only_restores(self) -> bool {
        if self.run.is_initialized() {
            return self.run.status.conditions.is_true(RESTORES_RELEASE);
        }
        let Ok(Some(origin)) = self.model.history().origin(self.run) else { return false };
        self.plan().is_some_and(|plan| self.beyond_restoring(&plan, origin).is_none())
    }

    /// What a run that is yet to be initialized would do besides restoring `origin`. Nobody has approved that.
    pub fn beyond_restoring(self, plan: &Plan, origin: &StoredRun) -> Option<String> {
        let model = self.model;
        let name = quoted(origin.name());
        let applied = origin.applied_strategy().map(|strategy| strategy.defaulted());
        if applied != model.placement().map(|placement| placement.spec.apply_strategy()) {
            return Some(format!("the apply strategy has changed since run {name}"));
        }
        // A summary proves no cluster reached. That can only withhold a waiver, and the answer then says why.
        let stages = origin.full().map_or(&[][..], |origin| &origin.status.stages);
        let started = stages.iter().flat_map(|stage| &stage.clusters).filter(|cluster| cluster.has_started());
        let reached: HashSet<&str> = started.map(|cluster| cluster.cluster_name.as_str()).collect();
        // A release has had a policy's approval only if it came to clusters that the policy protects, and not
        // because it left them as they were.
        let mut tasks = stages.iter().flat_map(|stage| stage.before_tasks.iter().chain(&stage.after_tasks));
        let was_asked = !tasks.any(|task| task.waiver() == Some(Waiver::NoClusterChanges));
        let is_met = |selector: &LabelSelector| {
            let mut members = reached.iter().filter_map(|name| model.clusters.get(name));
            was_asked && members.any(|member| selector.matches(&member.metadata.labels))
        };
        let protections = model.policy().protections().map(|protection| protection.selector);
        let unmet: Vec<_> = protections.filter(|selector| !is_met(selector)).collect();
        let deployed = model.deployed();
        let is_like_those_reached = |cluster: &str| {
            let labels = model.clusters.get(cluster).map(|member| &member.metadata.labels);
            deployed.snapshot(cluster).is_some()
                && labels.is_some_and(|labels| !unmet.iter().any(|selector| selector.matches(labels)))
        };
        for stage in &plan.stages {
            if stage.id == StageId::Delete && !stage.clusters.is_empty() {
                return Some(format!("it also empties {}", listed_names(&stage.clusters)));
            }
            let mut others = stage
                .clusters
                .iter()
                .filter(|it| !reached.contains(*it) && !is_like_those_reached(it))
                .peekable();
            if others.peek().is_some() {
                let others = listed_names(others);
                return Some(match origin {
                    StoredRun::Full(_) => format!("it also goes to {others}, which run {name} did not"),
                    StoredRun::Summary(_) => {
                        format!("run {name} was not read in full, so it may not have gone to {others}")
                    }
                });
            }
        }
        None
    }

    pub fn attention(self) -> Option<Attention> {
        let run = self.run;
        if run.failure().is_some() {
            return Some(Attention::Failed);
        }
        if !run.is_open() {
            return None;
        }
        if !run.is_active() {
            return match run.hold()? {
                Hold::Superseded(_) | Hold::Starting => None,
                Hold::Manual(_) => Some(Attention::HeldByPerson),
                Hold::Policy { .. } | Hold::FailedCheck(_) | Hold::Content(_) | Hold::NotResumed(_) => {
                    Some(Attention::Held)
                }
            };
        }
        if ConditionKind::RUN_STUCK.is_in(&run.status.conditions) || self.unwritable_status().is_some() {
            return Some(Attention::Stuck);
        }
        if run.status.conditions.get(BLOCKED).is_some() {
            return Some(Attention::Blocked);
        }
        let stage = RunStages::of(run).ok()?.current().record;
        let mut approvals = Side::BOTH.into_iter().filter_map(|side| stage.task(side, TaskType::Approval));
        approvals.any(|task| task.has_asked() && !task.has_passed()).then_some(Attention::AwaitingApproval)
    }

    /// Whether its clusters show a fault. A workload that has only just begun to start shows none.
    pub fn is_failing(self) -> bool {
        let targets = self.model.deployed().targets(self.run);
        let is_in_trouble = |record: &ClusterStatus| {
            let troubled = targets.on_target(record).filter(|binding| binding.trouble().is_some());
            record.has_failed()
                || troubled.is_some_and(|binding| record.has_succeeded() || !binding.is_starting())
        };
        ConditionKind::RUN_STUCK.is_in(&self.run.status.conditions)
            || self.run.status.updated_clusters().any(is_in_trouble)
    }

    pub fn recorded_failures(self) -> Failures {
        self.run.metadata.record(FAILURES).unwrap_or_default()
    }

    /// The whole record, if a run that has halted or is being replaced has a failure that it lacks. Its bindings
    /// may no longer show those that were `seen` earlier.
    pub fn failures_to_record(self, seen: Failures) -> Option<Failures> {
        const KEPT: usize = 20;
        let successor = match self.run.hold() {
            Some(Hold::Superseded(name)) => Some(name),
            _ => succession::successor(self.run, self.model).map(|new| &*new.name),
        };
        if self.run.has_succeeded() || (self.run.is_active_or_policy_held() && successor.is_none()) {
            return None;
        }
        let is_rollback = |name| self.model.stored_run(name).is_some_and(StoredRun::claims_rollback);
        // A run that merely gave way to a newer one may have a workload that has just begun to start.
        let has_given_way = successor.is_some_and(|name| !is_rollback(name));
        let targets = self.model.deployed().targets(self.run);
        // KubeFleet does not mark a cluster as started if it has failed by the time that it looks.
        let shown = self.run.status.clusters_of_entered_stages().filter_map(|record| {
            let binding = targets.on_target(record).filter(|it| !(has_given_way && it.is_starting()))?;
            Some((record.cluster_name.to_string(), binding.trouble()?))
        });

        let mut failures = self.recorded_failures();
        let known = failures.len();
        for (cluster, cause) in seen.into_iter().chain(shown) {
            if failures.len() < KEPT {
                failures.entry(cluster).or_insert(cause);
            }
        }
        (failures.len() > known).then_some(failures)
    }

    /// Why the run cannot go on, whoever approves it. `tolerates` if its controller heeds a policy's `fleetChanges`.
    pub fn outdated(self, tolerates: bool) -> Option<String> {
        let stages = RunStages::of(self.run).ok().filter(|_| self.run.is_open())?;
        let obstacle = match tolerates {
            true => drift::assess(self.run, &stages, self.model).0,
            false => drift::check(self.run, &stages, self.model).err(),
        };
        obstacle.filter(|obstacle| !obstacle.cause.will_pass()).map(|obstacle| obstacle.message)
    }

    /// Why the run's status is no longer written, which keeps the run where it is.
    pub fn unwritable_status(self) -> Option<String> {
        let run = self.run;
        if let Some(cause) = run.metadata.annotation(STATUS_ERROR) {
            return Some(format!("its status cannot be written, so no further cluster is moved: {cause}"));
        }
        // There may have been no room for that note, and KubeFleet's controller writes none.
        size::is_full(&run.status).then(|| {
            "its status has reached the size that etcd stores in one object. Split the placement, or merge overrides".into()
        })
    }

    /// A rejected approval request ends its run.
    pub fn rejection(self) -> Option<Rejection> {
        self.run.rejection().or_else(|| self.unrecorded_rejection())
    }

    /// One that the leader has yet to copy from the request onto the run.
    pub fn unrecorded_rejection(self) -> Option<Rejection> {
        let Self { run, model } = self;
        if !run.is_open() || run.metadata.annotation(REJECTED).is_some() {
            return None;
        }
        let stage = run.status.stages.iter().find(|stage| !stage.has_succeeded())?;
        let tasks = Side::BOTH.into_iter().filter_map(|side| stage.task(side, TaskType::Approval));
        let mut requests = tasks
            .filter(|task| !task.has_passed())
            .filter_map(|task| model.approvals.get(&task.approval_request_name));
        let is_own = |request: &Approval| {
            !request.predates(&run.metadata)
                && request.metadata.annotation(RUN_UID).is_none_or(|uid| uid == run.metadata.uid)
        };
        let request = requests.find(|request| request.is_rejected() && is_own(request))?;
        let answer = request.status.conditions.get(APPROVED)?;
        Some(Rejection {
            user: request.rejecter().map(Into::into),
            stage: stage.stage_name.clone(),
            reason: one_line(&answer.message, 500),
            time: answer.last_transition_time(),
        })
    }

    /// How many clusters may fail in a stage of this many.
    pub fn failure_budget(self, clusters: usize) -> usize {
        // One dead cluster must not keep a bad version on all the others.
        if self.rollback().is_proven() { clusters } else { self.model.policy().failure_budget(clusters) }
    }

    /// A policy that requires a gate before one of these stages, which the run lacks.
    pub fn ungated(self, stages: impl RangeBounds<StageId>) -> Option<Ungated<'a>> {
        // This also spares planning the run where no policy asks for a gate.
        let policy = self.model.policy().protections().next()?.policy;
        if let Err(fault @ (NoStages::Mismatch(_) | NoStages::Unreadable(_))) = RunStages::of(self.run) {
            return Some(Ungated { policy, effect: format!("requires an approval, and {fault}") });
        }
        self.model.policy().ungated(self.run, &self.plan()?, stages)
    }

    /// Why the run, releasing the snapshot `index`, cannot go behind the runs that it follows.
    pub fn obstacle_to_following(self, index: Option<u64>) -> Option<Obstacle> {
        let Self { run, model } = self;
        succession::runs_ahead(run, model).find_map(|ahead| {
            // While an evicted binding is being replaced, a new plan would lack its cluster.
            if !run.is_initialized()
                && ahead.is_open()
                && let Ok(stages) = RunStages::of(ahead)
                && let (Some(obstacle), _) = drift::assess(ahead, &stages, model)
                && obstacle.cause.will_pass()
            {
                return Some(obstacle);
            }
            let fault = match (index, parse_index(ahead.snapshot_index())) {
                (Some(ours), Some(theirs)) if ours < theirs => {
                    format!("that run releases snapshot {theirs}, and this one the older {ours}")
                }
                _ => self.plan()?.difference(&model.run(ahead).plan()?)?,
            };
            let name = quoted(&ahead.metadata.name);
            let message = format!("this run cannot follow {name}: {fault}. Wait for it, or supersede it");
            Some(Cause::CannotFollow.because(message))
        })
    }
}
