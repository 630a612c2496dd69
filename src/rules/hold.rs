//! The hold, which keeps a stop from being undone by a sync, and a restored run from releasing again.

use super::fields::{self, STATE};
use super::finding::{Finding, Findings};
use super::{Change, Context, Level, Rule, Settings};
use crate::api::keys::{HOLD, RUN_FINALIZER, VELERO_RESTORE};
use crate::api::{Hold, Meta, POLICY_HOLD_TAG, Run, RunState};
use crate::rollout::mode::Mode;
use crate::rollout::requests::commands;
use crate::text::quoted;

/// The reason of the hold that a restored run gets.
pub const RESTORED: &str = "restored";

/// For an object that is being created.
pub fn comes_from_backup(meta: &Meta, settings: &Settings) -> bool {
    matches!(settings.mode, Mode::Restore(_)) || meta.label(VELERO_RESTORE).is_some()
}

/// For a run that is being created. Only a controller adds the finalizer, so a run that has it was exported
/// from a hub.
pub fn is_restored(run: &Run, settings: &Settings) -> bool {
    let is_exported = run.metadata.finalizers.iter().any(|finalizer| finalizer == RUN_FINALIZER);
    settings.level(Rule::RunRestored) == Level::Deny
        && (is_exported || comes_from_backup(&run.metadata, settings))
}

pub fn is_restore(change: &Change<Run>, settings: &Settings) -> bool {
    change.old().is_none() && is_restored(change.latest(), settings)
}

/// The state that mutation gives a run in place of `Run`, and the warning that says so.
pub fn held_back(change: &Change<Run>, settings: &Settings) -> Option<(RunState, Finding)> {
    let was = change.old().map_or(RunState::Stop, |old| old.spec.state);
    let run = change.written().filter(|new| new.spec.state == RunState::Run && was != RunState::Run)?;
    let start = commands::fleetgate("start", &run.metadata.key());
    let (rule, message) = if is_restore(change, settings) {
        (
            Rule::RunRestored,
            format!(
                "the run is being restored and may have ended long ago, so it is held in Stop. \
                 To release it again: {start}"
            ),
        )
    } else {
        let hold = quoted(&run.hold()?.to_string());
        if settings.level(Rule::RunHeld) != Level::Deny {
            return None;
        }
        let way_out = match change.old().and_then(Run::rejection) {
            Some(_) => "That is final, so create a new run".into(),
            None => format!("To lift the hold: {start}"),
        };
        (Rule::RunHeld, format!("the run is held ({hold}), so it stays in {was:?}. {way_out}"))
    };
    Some((was, Finding { excused: true, ..Finding::new(rule, STATE, message) }))
}

pub fn writes_policy_hold(change: &Change<Run>) -> bool {
    let hold = change.written().and_then(Run::hold);
    hold.is_some_and(Hold::is_for_policy) && hold != change.old().and_then(Run::hold)
}

/// Mutation is skipped when it times out, and the hold must hold all the same.
pub fn check(change: &Change<Run>, context: Context, out: &mut Findings) {
    let run = change.latest();
    let key = change.latest().metadata.key();
    if writes_policy_hold(change) && !context.is_own {
        let message = format!(
            "a hold that begins {} is fleetgate's own, and it would resume the run by itself. \
             Word the hold in any other way",
            quoted(POLICY_HOLD_TAG)
        );
        out.add(Rule::RunHoldForged, fields::annotation(HOLD), message);
    }
    if change.activated().is_some() && is_restore(change, context.settings) {
        let message =
            "a restored run in state Run would release an old version again. Create it in Stop, or try again";
        out.add(Rule::RunRestored, STATE, message);
    } else if let Some(hold) = change.activated().and_then(Run::hold) {
        let message = format!(
            "the run is held ({}). To lift the hold: {}",
            quoted(&hold.to_string()),
            commands::fleetgate("start", &key)
        );
        out.add(Rule::RunHeld, STATE, message);
    } else if run.is_active() && run.hold().is_some() && change.old().is_some_and(|old| old.hold().is_none())
    {
        let message = format!(
            "a hold does not stop a run that is active. To stop it: {}",
            commands::fleetgate("stop", &key)
        );
        out.add_excused(Rule::RunHeld, fields::annotation(HOLD), message);
    }
}
