//! What a change of a run's status means to the people and dashboards that follow it.

use jiff::SignedDuration;

use super::conditions::{BLOCKED, CLUSTERS_FAILED, ConditionKind, FLEET_CHANGED};
use crate::api::condition::{Condition, Conditions, Truth};
use crate::api::run::{
    INITIALIZED, PROGRESSING, REQUEST_APPROVED, REQUEST_CREATED, RunStatus, SUCCEEDED, StageStatus,
};
use crate::api::strategy::Side;

/// The conditions of the run, its stages and its tasks, in the order that a run passes them.
fn outline(status: &RunStatus) -> impl Iterator<Item = &Conditions> {
    fn of_stage(stage: &StageStatus) -> impl Iterator<Item = &Conditions> {
        let tasks = |side| stage.tasks(side).iter().map(|task| &task.conditions);
        tasks(Side::Before).chain(tasks(Side::After)).chain([&stage.conditions])
    }
    status.stages.iter().chain(&status.delete_stage).flat_map(of_stage).chain([&status.conditions])
}

/// Whether the two differ by more than messages and the progress of single clusters.
pub fn differ(old: &RunStatus, new: &RunStatus) -> bool {
    fn gist(status: &RunStatus) -> impl Iterator<Item = (&str, &str, i64)> {
        outline(status)
            .flat_map(|conditions| &conditions.0)
            .map(|c| (c.name.as_str(), c.reason.as_str(), c.observed_generation))
    }
    let starts = |status: &RunStatus| status.stages.iter().filter(|stage| stage.start_time.is_some()).count();
    let given_up = |status: &RunStatus| {
        status.clusters().filter(|cluster| cluster.is_settled() && !cluster.has_succeeded()).count()
    };
    !gist(old).eq(gist(new)) || starts(old) != starts(new) || given_up(old) != given_up(new)
}

/// Something worth an Event.
pub struct News<'a> {
    pub condition: &'a Condition,
    pub is_bad: bool,
}

pub fn news<'a>(old: &RunStatus, new: &'a RunStatus) -> Vec<News<'a>> {
    let none = Conditions::default();
    // Until a run is initialized, it has no stages to compare with.
    let pairs: Vec<_> = if old.stages.len() == new.stages.len() && old.delete_stage.is_some() {
        outline(old).zip(outline(new)).collect()
    } else {
        outline(new)
            .map(|conditions| {
                (if std::ptr::eq(conditions, &new.conditions) { &old.conditions } else { &none }, conditions)
            })
            .collect()
    };
    let mut news = Vec::new();
    for (before, after) in pairs {
        // These two name clusters, so a new message is news as well.
        let differs = |was: &Condition, now: &Condition| {
            was.reason != now.reason
                || ([CLUSTERS_FAILED, FLEET_CHANGED].contains(&&*now.name) && was.message != now.message)
        };
        let changed = after.0.iter().filter(|now| before.get(&now.name).is_none_or(|was| differs(was, now)));
        for condition in changed.filter(|condition| is_told(condition, before, after)) {
            let is_failure = condition.status == Truth::False
                && [INITIALIZED, SUCCEEDED].contains(&condition.name.as_str());
            let is_stuck = condition.name == PROGRESSING && ConditionKind::RUN_STUCK.is_in(after);
            news.push(News {
                condition,
                is_bad: is_failure
                    || is_stuck
                    || [BLOCKED, CLUSTERS_FAILED, FLEET_CHANGED].contains(&&*condition.name),
            });
        }
    }
    news
}

/// Most changes of `Progressing` only echo another condition.
fn is_told(condition: &Condition, before: &Conditions, after: &Conditions) -> bool {
    let any = |marks: &[ConditionKind], conditions| marks.iter().any(|mark| mark.is_in(conditions));
    condition.name != PROGRESSING
        || any(
            &[
                ConditionKind::STAGE_STARTED,
                ConditionKind::RUN_STOPPING,
                ConditionKind::RUN_STOPPED,
                ConditionKind::RUN_STUCK,
            ],
            after,
        )
        || (ConditionKind::RUN_WAITING.is_in(after)
            && after.is_true(INITIALIZED)
            && after.get(BLOCKED).is_none())
        || (ConditionKind::RUN_PROGRESSING.is_in(after)
            && any(
                &[ConditionKind::RUN_STOPPING, ConditionKind::RUN_STOPPED, ConditionKind::RUN_STUCK],
                before,
            ))
}

pub enum Timing {
    /// From asking for an approval to getting it.
    Approval(Side, SignedDuration),
    /// From a stage's start until its last cluster finished.
    Stage(SignedDuration),
}

pub fn timings(old: &RunStatus, new: &RunStatus) -> Vec<Timing> {
    let time = |conditions: &Conditions, name| Some(conditions.get(name)?.last_transition_time());
    let mut timings = Vec::new();
    for (before, after) in old.stages.iter().zip(&new.stages) {
        timings.extend(Side::BOTH.into_iter().filter_map(|side| {
            let task = &after
                .approval(side)
                .filter(|_| before.approval(side).is_some_and(|t| !t.conditions.is_true(REQUEST_APPROVED)))?
                .conditions;
            Some(Timing::Approval(
                side,
                time(task, REQUEST_APPROVED)?.duration_since(time(task, REQUEST_CREATED)?),
            ))
        }));
        if !before.is_settled() && after.is_settled() {
            timings.extend(
                after
                    .last_finish()
                    .zip(after.start_time)
                    .map(|(finished, started)| Timing::Stage(finished.duration_since(started))),
            );
        }
    }
    timings
}

/// The condition that sums a run up, and KubeFleet's name for whose fault it is.
pub fn summary(status: &RunStatus) -> Option<(&Condition, &'static str)> {
    let conditions = &status.conditions;
    let condition =
        [SUCCEEDED, PROGRESSING, INITIALIZED].into_iter().find_map(|name| conditions.get(name))?;
    let failure = match () {
        () if ConditionKind::RUN_FAILED.is_in(conditions)
            || ConditionKind::NOT_INITIALIZED.is_in(conditions) =>
        {
            "user_error"
        }
        () if ConditionKind::RUN_STUCK.is_in(conditions) => "internal_error",
        () => "none",
    };
    Some((condition, failure))
}
