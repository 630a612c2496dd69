//! Deletes the runs that nobody needs any more. Each one's controller then deletes its approval requests.

use std::collections::HashSet;

use jiff::Timestamp;

use super::events::notices;
use super::step::{Step, Write};
use crate::api::keys::RESTORES;
use crate::api::{GitTool, Hold, Run, SUCCEEDED, StoredRun};
use crate::model::PlacementModel;
use crate::model::history::succession;

/// Of the leader's own runs that nobody has answered, so many stay to show what happened.
const DISCARDED_KEPT: usize = 10;
const RUNS_AT_ONCE: usize = 20;

pub fn step(model: &PlacementModel, now: Timestamp) -> Step {
    let mut step = Step::default();
    if model.policy().unreadable().is_some() {
        return step;
    }
    let model = &model.with_archive();

    let mut discarded = 0;
    let mut due = Vec::new();
    for run in model.history().by_creation().rev().filter(|run| is_over(run) && !run.metadata().is_deleting())
    {
        let is_discarded = run.is_automatic()
            && !run.has_succeeded()
            && run.rejection().is_none()
            && model.history().approvals(run).is_empty();
        discarded += usize::from(is_discarded);
        let end = run.time_of(SUCCEEDED).max(run.metadata().last_write()).or(run.created());
        let expiry = model.policy().retention(run.has_succeeded()).and_then(|age| end?.checked_add(age).ok());
        match expiry {
            _ if is_discarded && discarded > DISCARDED_KEPT => due.push(run),
            Some(expiry) if expiry <= now => due.push(run),
            Some(expiry) => step.wake_at(expiry),
            None => {}
        }
    }
    if due.is_empty() {
        return step;
    }

    let needed = needed(model);
    due.retain(|run| !needed.contains(run.name()) && GitTool::of(run.metadata()).is_none());
    for run in dispensable(due.into_iter().rev(), model, now, &mut step) {
        step.writes.push(Write::DeleteRun(run.metadata().clone()));
    }
    step
}

/// The first few of these runs that the placement can do without. `step` wakes when one more may be among them.
pub(super) fn dispensable<'a>(
    runs: impl Iterator<Item = &'a StoredRun>,
    model: &PlacementModel,
    now: Timestamp,
    step: &mut Step,
) -> Vec<&'a StoredRun> {
    let kept = model.history().kept();
    let mut without = model.clone();
    let mut found = Vec::new();
    for run in runs {
        if found.len() == RUNS_AT_ONCE {
            break;
        }
        let owed = notices::owed(run, model, now);
        if let Some(expiry) =
            owed.iter().filter_map(|(_, it)| it.time.checked_add(notices::MAX_AGE).ok()).max()
        {
            step.wake_at(expiry);
            continue;
        }
        // This spares the kept releases, and the runs that begin or end a withdrawal.
        without.objects_mut().runs.remove(run.name());
        if without.history().kept() == kept {
            found.push(run);
        } else {
            without.objects_mut().runs.insert(run.clone());
        }
    }
    found
}

pub(super) fn is_over(run: &StoredRun) -> bool {
    let is_refused = |run: &Run| matches!(run.hold(), Some(Hold::Content(_) | Hold::NotResumed(_)));
    run.full().is_none_or(|run| !run.is_active() && (!run.is_in_play() || is_refused(run)))
}

/// The names of the runs that something else still rests on.
pub(super) fn needed(model: &PlacementModel) -> HashSet<&str> {
    let history = model.history();
    let mut needed: HashSet<&str> = model.deployed().clusters_by_run().into_keys().collect();
    needed.extend(history.by_creation().next_back().map(StoredRun::name));
    needed.extend(history.baseline().and_then(|it| it.run).map(StoredRun::name));
    needed.extend(history.kept_releases().into_iter().map(StoredRun::name));
    for run in model.full_runs().filter(|run| run.is_in_play()) {
        needed.extend(succession::runs_ahead(run, model).map(|ahead| ahead.metadata.name.as_str()));
    }
    let origins: Vec<_> =
        needed.iter().filter_map(|name| model.runs.get(name)?.metadata().annotation(RESTORES)).collect();
    needed.extend(origins);
    for withdrawal in history.withdrawals() {
        let confirmed = history.confirmed_uids(&withdrawal);
        let is_part = |run: &&StoredRun| {
            let uid = &*run.metadata().uid;
            uid == withdrawal.uid
                || confirmed.contains(uid)
                || withdrawal.withdrawn.run.as_deref() == Some(run.name())
        };
        needed.extend(model.runs.iter().filter(is_part).map(StoredRun::name));
    }
    needed
}
