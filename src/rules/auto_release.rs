//! The annotation by which a placement releases each change, and the runs that come of it.

use super::fields::{self, STATE};
use super::{Change, Context, Finding, Findings, Rule};
use crate::api::keys::{APPROVAL_WINDOW, AUTO_RELEASE, AUTO_RELEASE_STATE, AUTOMATIC, ROLLING_UPDATE};
use crate::api::{AutoReleaseState, GitTool, Placement, Run, names};
use crate::content::Unavailable;
use crate::model::PlacementModel;
use crate::rollout::mode::Mode;
use crate::text::{did_you_mean, quoted};

pub const TURN_IT_ON: &str = "Set the chart's value autoRelease, or serve with --auto-release";

pub fn check_placement(change: &Change<Placement>, context: Context, out: &mut Findings) {
    let Some(new) = change.written().filter(|new| !new.metadata.is_deleting()) else { return };
    out.add_changed(change.old(), new, |placement, out| {
        check_window(placement, out);
        if let Some(strategy) = placement.metadata.annotation(AUTO_RELEASE) {
            check_annotation(placement, strategy, context, out);
        }
    });
}

fn check_window(placement: &Placement, out: &mut Findings) {
    if let Err(fault) = placement.approval_window() {
        let text = quoted(placement.metadata.annotation(APPROVAL_WINDOW).unwrap_or_default());
        out.add(Rule::AutoReleaseField, fields::annotation(APPROVAL_WINDOW), format!("{text} {fault}"));
    }
}

fn check_annotation(placement: &Placement, strategy: &str, context: Context, out: &mut Findings) {
    let field = &fields::annotation(AUTO_RELEASE);
    let strategies = &context.model.strategies;
    if !placement.spec.is_external() {
        let message =
            "KubeFleet rolls this placement out itself, with no runs. Set spec.strategy.type to External";
        return out.add(Rule::AutoReleaseField, field, message);
    }
    if !placement.is_staged() {
        return out.add(
            Rule::AutoReleaseField,
            field,
            format!("a placement cannot be both staged and rolled. Remove this or {ROLLING_UPDATE}"),
        );
    }
    let hint = did_you_mean(strategy, strategies.names());
    let is_switch = ["true", "false"].contains(&strategy) && strategies.get(strategy).is_none();
    if !names::is_dns_subdomain(strategy) || is_switch {
        let message = format!(
            "{} is no strategy's name{hint}. Name the strategy to release by, or remove the annotation",
            quoted(strategy)
        );
        return out.add(Rule::AutoReleaseField, field, message);
    }
    let is_restore = matches!(context.settings.mode, Mode::Restore(_));
    if strategies.get(strategy).is_none() {
        let is_from_tool = GitTool::of(&placement.metadata).is_some()
            || placement.metadata.label("app.kubernetes.io/managed-by") == Some("Helm");
        let message = format!(
            "strategy {} does not exist{hint}, so nothing would be released. Apply the strategy first",
            quoted(strategy)
        );
        // It may come later in the same set, which these tools would give up on.
        out.push(
            Finding::new(Rule::AutoReleaseStrategy, field, message)
                .excused_if(context.dry_run || is_from_tool || is_restore),
        );
    }
    if !context.settings.mode.loops().auto_release {
        out.add(
            Rule::AutoReleaseOff,
            field,
            format!("fleetgate may not create runs on this hub, so nothing would be released. {TURN_IT_ON}"),
        );
    }
    out.extend(lone_approver(context.model, field).map(|finding| finding.excused_if(is_restore)));
}

/// A policy may be younger than the annotation.
pub fn check_run(change: &Change<Run>, context: Context, out: &mut Findings) {
    let is_automatic = |run: &&Run| run.metadata.annotation(AUTOMATIC).is_some();
    if change.activated().filter(is_automatic).is_some() && change.old().is_none() {
        out.extend(lone_approver(context.model, STATE));
    }
}

fn lone_approver(model: &PlacementModel, field: &str) -> Option<Finding> {
    let message = format!(
        "policy {} wants a second person, but nobody knows who made a change that is released by itself, so its author could approve it. \
         Give each of the policy's approvals a count of 2 or more, or allowStarter: true",
        quoted(model.policy().needs_known_starter()?)
    );
    Some(Finding::new(Rule::AutoReleaseApprover, field, message))
}

/// Whether the write has the leader create runs in a way that it did not before.
pub fn is_turned_on(change: &Change<Placement>) -> bool {
    let strategy = change.written().and_then(Placement::auto_release);
    strategy.is_some() && strategy != change.old().and_then(Placement::auto_release)
}

/// `cause` is why the API server could not be asked.
pub fn forbidden(user: &str, cause: Option<Unavailable>) -> Finding {
    let user = quoted(user);
    let finding =
        |message| Finding::new(Rule::AutoReleaseForbidden, fields::annotation(AUTO_RELEASE), message);
    match cause {
        None => finding(format!(
            "this has fleetgate create runs, which user {user} may not. Ask someone who may to set it"
        )),
        Some(cause) => {
            finding(format!("cannot tell whether user {user} may create runs: {cause}. Try again"))
                .for_want_of(&cause)
        }
    }
}

/// What the leader's record should say after this write. It must outlive a replace, and not come with a copy.
pub fn state_after(change: &Change<Placement>, context: Context) -> Option<String> {
    let stored = |placement: &Placement| placement.metadata.annotation(AUTO_RELEASE_STATE).map(str::to_owned);
    match change {
        Change::Update { new, .. } if context.is_own => stored(new),
        Change::Update { old, .. } | Change::Delete(old) => stored(old),
        Change::Create(new) => {
            let is_restored =
                new.auto_release().is_some() && matches!(context.settings.mode, Mode::Restore(_));
            is_restored.then(|| {
                serde_json::json!(AutoReleaseState { is_restored, ..AutoReleaseState::default() }).to_string()
            })
        }
    }
}
