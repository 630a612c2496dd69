//! The hold, which keeps a stop from being undone by a sync, a restored run from releasing again, and a new
//! one from moving before its content is known.

use super::fields::{self, STATE};
use super::finding::{Finding, Findings};
use super::{Change, Context, Level, Rule, Settings, Subject};
use crate::api::keys::{CREATED_BY, HOLD, RUN_FINALIZER, STARTED_BY, STOPS, SUPERSEDED_BY, VELERO_RESTORE};
use crate::api::{Hold, POLICY_HOLD_TAG, Run, RunState, parse_index};
use crate::rollout::mode::Mode;
use crate::rollout::requests::commands;
use crate::text::quoted;

/// Admission reads no larger snapshot. KubeFleet splits one into parts of 800 KiB.
pub const MAX_REVIEWED_PARTS: usize = 5;

/// The reason of the hold that a restored run gets.
pub const RESTORED: &str = "restored";

/// For a run that is being created. Only a controller adds the finalizer, so a run that has it was exported
/// from a hub.
pub fn is_restored(run: &Run, settings: &Settings) -> bool {
    let is_exported = run.metadata.finalizers.iter().any(|finalizer| finalizer == RUN_FINALIZER);
    let is_from_velero = run.metadata.label(VELERO_RESTORE).is_some();
    settings.level(Rule::RunRestored) == Level::Deny
        && (is_exported || is_from_velero || matches!(settings.mode, Mode::Restore(_)))
}

pub fn is_restore(change: &Change<Run>, settings: &Settings) -> bool {
    change.old().is_none() && is_restored(change.latest(), settings)
}

/// What mutation puts in place of a write's state and hold.
pub struct Correction {
    pub state: RunState,
    pub hold: Option<String>,
    pub warning: Option<Finding>,
}

/// `None` if the write stands as it is.
pub fn correction(change: &Change<Run>, context: Context) -> Option<Correction> {
    // Validation refuses a spec that is not understood.
    let new = change.written().filter(|new| new.spec.fault.is_none())?;
    if is_restore(change, context.settings) {
        return Some(for_restore(new));
    }
    let was = change.old().map(|old| old.spec.state);
    let kept = change.old().filter(|old| replaces_hold(old, new)).and_then(Run::hold);
    let hold = kept.or(new.hold());
    let stored_hold = hold.map(|hold| hold.to_string());

    // The CRD lets no run go from `Initialize` to `Stop`, and that is where one that was starting stays.
    let was_started = change.old().is_some_and(|old| old.metadata.annotation(STARTED_BY).is_some());
    if was == Some(RunState::Initialize) && new.spec.state == RunState::Stop && was_started {
        let hold = stored_hold.filter(|_| hold != Some(Hold::Starting));
        return Some(Correction { state: RunState::Initialize, hold, warning: None });
    }
    if new.spec.state == RunState::Run && was != Some(RunState::Run) {
        if let Some(hold) = hold.filter(|hold| *hold != Hold::Starting) {
            let state = was.unwrap_or(RunState::Stop);
            let warning = Some(stays_held(change, hold, state));
            let is_enforced = context.settings.level(Rule::RunHeld) == Level::Deny;
            return is_enforced.then_some(Correction { state, hold: stored_hold, warning });
        }
        if awaits_verdict(change, context) {
            let state = was.unwrap_or(RunState::Initialize);
            return Some(Correction { state, hold: Some(Hold::Starting.to_string()), warning: None });
        }
    }
    kept.map(|_| Correction { state: new.spec.state, hold: stored_hold, warning: None })
}

fn for_restore(run: &Run) -> Correction {
    // The leader would lift a hold that it had once set for itself.
    let hold = run.hold().filter(|hold| !hold.is_for_policy() && *hold != Hold::Starting);
    let hold = Some(hold.map_or(RESTORED.into(), |hold| hold.to_string()));
    if run.spec.state != RunState::Run {
        return Correction { state: run.spec.state, hold, warning: None };
    }
    let message = format!(
        "the run is being restored and may have ended long ago, so it is held in Stop. To release it again: {}",
        commands::on_run("start", run)
    );
    let warning = Some(Finding::new(Rule::RunRestored, STATE, message).excused_if(true));
    Correction { state: RunState::Stop, hold, warning }
}

fn stays_held(change: &Change<Run>, hold: Hold, state: RunState) -> Finding {
    let way_out = match change.old().and_then(Run::rejection) {
        Some(_) => "That is final, so create a new run".into(),
        None if matches!(hold, Hold::Content(_)) => "Mend the cause, and create a new run".into(),
        None => {
            format!("To lift the hold: {}", commands::on_run("start", change.latest()))
        }
    };
    let message =
        format!("the run is held ({}), so it stays in {state:?}. {way_out}", quoted(&hold.to_string()));
    Finding::new(Rule::RunHeld, STATE, message).excused_if(true)
}

/// Whoever means to lift a hold removes just that. `kubectl replace` drops our records with it.
pub fn replaces_hold(old: &Run, new: &Run) -> bool {
    let drops = |key: &str| old.metadata.annotation(key).is_some() && new.metadata.annotation(key).is_none();
    drops(HOLD) && [CREATED_BY, STARTED_BY, STOPS, SUPERSEDED_BY].into_iter().any(drops)
}

/// Whether a write that asks for state `Run` has to leave the start to the leader, because admission cannot
/// see what KubeFleet's controller would release.
fn awaits_verdict(change: &Change<Run>, context: Context) -> bool {
    let Context { model, settings, .. } = context;
    let run = change.latest();
    let has_leader = settings.mode.running_loops().is_some_and(|loops| !loops.staged);
    if !has_leader || settings.level(Rule::RunUnjudged) != Level::Deny || !run.is_open() {
        return false;
    }
    if let Some(old) = change.old() {
        if context.is_own || old.has_moved() {
            return false;
        }
        if old.is_starting() {
            return true;
        }
    }
    let needs_gate = model.policy().requires_approval() || model.policy().freezes_some_clusters();
    // KubeFleet picks the overrides of the leader's own run, and nobody has looked at those.
    if context.is_own {
        return true;
    }
    // A strategy may lose its gate between this review and the run's initialization.
    if run.snapshot_index().is_empty() || (!run.is_initialized() && needs_gate) {
        return true;
    }
    let master = parse_index(run.snapshot_index()).and_then(|index| model.snapshot_masters().remove(&index));
    master.is_some_and(|master| master.part_count() > MAX_REVIEWED_PARTS)
}

/// Whether the write could change clusters with no later verdict of the leader's on its content.
pub fn is_last_verdict_on_content(subject: &Subject, context: Context) -> bool {
    let is_judged_later =
        |run: &Run| run.is_starting() || (context.settings.mode.loops().staged && !run.is_initialized());
    match subject {
        // The leader has judged what it starts.
        _ if context.is_own => false,
        Subject::Run(change) => change.activated().is_some_and(|run| !is_judged_later(run)),
        // Not even our own rolling loop applies the rules for a placement's selectors.
        Subject::Placement(Change::Update { old, new }) => !new.is_staged() && old.spec != new.spec,
        _ => false,
    }
}

/// For a write that mutation should have corrected.
pub fn unjudged_start(change: &Change<Run>, context: Context) -> Option<Finding> {
    let is_start = change.activated().is_some_and(|run| !run.is_starting());
    if !is_start || !awaits_verdict(change, context) {
        return None;
    }
    let message = "the run would move clusters before its content is checked, because fleetgate's mutating \
                   webhook did not run. Try again";
    Some(Finding::new(Rule::RunUnjudged, STATE, message).lifted_soon())
}

pub fn writes_policy_hold(change: &Change<Run>) -> bool {
    let hold = change.written().and_then(Run::hold);
    hold.is_some_and(Hold::is_for_policy) && hold != change.old().and_then(Run::hold)
}

/// Mutation is skipped when it times out, and the hold must hold all the same.
pub fn check(change: &Change<Run>, context: Context, out: &mut Findings) {
    let run = change.latest();

    if writes_policy_hold(change) && !context.is_own {
        let message = format!(
            "a hold that begins {} is fleetgate's own, and it would resume the run by itself. \
             Word the hold in any other way",
            quoted(POLICY_HOLD_TAG)
        );
        out.add(Rule::RunHoldForged, fields::annotation(HOLD), message);
    }
    if let Some(old) = change.old().filter(|old| replaces_hold(old, run)) {
        let message = format!(
            "this would drop the run's hold ({}) together with fleetgate's records. To lift the hold: {}",
            quoted(old.metadata.annotation(HOLD).unwrap_or_default()),
            commands::on_run("start", run)
        );
        out.add(Rule::RunHeld, fields::annotation(HOLD), message);
    }
    if run.is_starting() && !is_restore(change, context.settings) {
        return;
    }
    if change.activated().is_some() && is_restore(change, context.settings) {
        let message =
            "a restored run in state Run would release an old version again. Create it in Stop, or try again";
        out.add(Rule::RunRestored, STATE, message);
    } else if let Some(hold) = change.activated().and_then(Run::hold) {
        let message = format!(
            "the run is held ({}). To lift the hold: {}",
            quoted(&hold.to_string()),
            commands::on_run("start", run)
        );
        out.add(Rule::RunHeld, STATE, message);
    } else if run.is_active() && run.hold().is_some() && change.old().is_some_and(|old| old.hold().is_none())
    {
        let message = format!(
            "a hold does not stop a run that is active. To stop it: {}",
            commands::on_run("stop", run)
        );
        out.add_excused(Rule::RunHeld, fields::annotation(HOLD), message);
    }
}
