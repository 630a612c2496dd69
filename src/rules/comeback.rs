//! Runs that would bring back what someone has taken away: a withdrawn value, or a Secret's old one.

use std::collections::HashSet;

use super::fields::{self, PLACEMENT};
use super::finding::{Finding, Settings};
use super::git::is_from_command;
use super::table::Rule;
use crate::api::keys::{CONFIRM_ROLLED_BACK, RESTORE_SECRETS};
use crate::api::{Run, Withdrawal, parse_index};
use crate::content::{ContentCache, Unavailable};
use crate::model::PlacementModel;
use crate::release::content::ReleaseContent;
use crate::release::secrets;
use crate::release::withdrawn::{self, Comeback};
use crate::text::{listed, quoted};

pub fn of_withdrawn(
    release: &ReleaseContent,
    run: &Run,
    model: &PlacementModel,
    content: &ContentCache,
    settings: &Settings,
) -> Result<Option<Finding>, Unavailable> {
    let comebacks = withdrawn::comebacks(release, run, model, content, settings.envelopes)?;
    if comebacks.is_empty() {
        return Ok(None);
    }
    let what = in_words(&comebacks);
    let mut way_out = if is_from_command(&run.metadata) {
        "start it with --confirm-rolled-back REASON".to_owned()
    } else {
        format!("give the run annotation {CONFIRM_ROLLED_BACK}: REASON")
    };
    if let Some(reason) = run.metadata.rolled_back_confirmation() {
        way_out +=
            &format!(". It takes a new reason, because {} was given for something earlier", quoted(reason));
    }
    let message =
        format!("this releases again {what}. Revert or fix that on the hub. If it is meant, {way_out}");
    Ok(Some(Finding::new(Rule::RunRolledBack, PLACEMENT, message)))
}

fn fate(Withdrawal { withdrawn, rollback, .. }: &Withdrawal) -> String {
    let source = match &withdrawn.run {
        Some(run) => format!("run {}", quoted(run)),
        None => format!("snapshot {}", withdrawn.release.snapshot.unwrap_or_default()),
    };
    match rollback {
        Some(rollback) => format!("{source} released and run {} rolled back", quoted(rollback)),
        None => format!("{source} was releasing when it was rejected"),
    }
}

/// For any run that goes back, whatever it calls itself.
pub fn of_secrets(
    release: &ReleaseContent,
    run: &Run,
    model: &PlacementModel,
    content: &ContentCache,
    settings: &Settings,
) -> Result<Option<Finding>, Unavailable> {
    let Some(index) = parse_index(&run.spec.resource_snapshot_index) else { return Ok(None) };
    let goes_back =
        run.claims_rollback() || model.deployed().selected().any(|(_, it)| it.snapshot_index() > Some(index));
    if !goes_back || run.has_moved() || run.metadata.annotation(RESTORE_SECRETS) == Some("true") {
        return Ok(None);
    }
    let places = secrets::rotated_out(release, run, model, content, settings.envelopes)?;
    if places.is_empty() {
        return Ok(None);
    }
    let way_out = if run.claims_rollback() && is_from_command(&run.metadata) {
        "use fleetgate rollback --restore-secrets".to_owned()
    } else {
        format!(
            "give the run annotation {RESTORE_SECRETS}: \"true\", or use fleetgate rollback --restore-secrets"
        )
    };
    let message = format!(
        "this brings back a value that no cluster has any more, and that may have been revoked, in {}. To keep \
         today's, revert only the fault on the hub and start a run. To bring the old one back, {way_out}",
        listed(places)
    );
    Ok(Some(Finding::new(Rule::RunRestoresSecret, fields::annotation(RESTORE_SECRETS), message)))
}

pub fn in_words(comebacks: &[Comeback]) -> String {
    let describe = |Comeback { withdrawal, fields }: &Comeback| match fields.is_empty() {
        true => format!("all that {}", fate(withdrawal)),
        false => format!("what {}, in {}", fate(withdrawal), listed(fields)),
    };
    let mut told = HashSet::new();
    let distinct = comebacks.iter().filter(|it| told.insert((&it.withdrawal.withdrawn.run, &it.fields)));
    distinct.take(3).map(describe).collect::<Vec<_>>().join("; and ")
}
