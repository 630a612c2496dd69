//! Whether a policy is well formed, and whether this hub can enforce it.

use std::collections::HashSet;
use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::monitoring;
use super::placements::{Exposure, escapes_freeze, is_rolled_by_kubefleet, ungated_exposure};
use super::runs::ungated_ahead;
use crate::api::{
    ApprovalRule, Check, FaultKind, FleetChanges, Freeze, HealthRules, LabelSelector, MAX_COUNT, Moment,
    PolicyFault, RolloutPolicy, RolloutPolicySpec, time_zone, zone_meant_by,
};
use crate::model::{PlacementModel, PlacementObjects};
use crate::rules::auto_release::TURN_IT_ON;
use crate::rules::{Change, Context, Finding, Findings, Rule};
use crate::text::{counted, listed_names, quoted};

/// A policy's lists are read on every step of every run under it, so they must stay short.
const MAX_ENTRIES: usize = 100;

pub fn check(change: &Change<RolloutPolicy>, context: Context, out: &mut Findings) {
    let Some(new) = change.written() else { return };
    // A policy that is not understood already holds its placements, and may take several edits to repair.
    let is_repair = change.old().is_some_and(|old| !old.spec.faults.is_empty());
    for PolicyFault { kind, fault } in &new.spec.faults {
        let rule = match kind {
            FaultKind::Undecodable => Rule::Undecodable,
            FaultKind::Selector => Rule::LabelSelector,
            FaultKind::Malformed => Rule::RolloutPolicyField,
        };
        out.push(Finding::new(rule, &fault.field, &fault.message).excused_if(is_repair));
    }
    // Of an undecodable policy we know too little to tell which of these faults it already had.
    let stored = if is_repair { Some(new) } else { change.old() };
    out.add_changed(stored, new, |policy, out| check_fields(&policy.spec, context.now, out));
    if new.spec.faults.is_empty() && change.old().is_none_or(|old| old.spec != new.spec) {
        if !context.settings.mode.drives_runs() {
            warn_of_guard_mode(&new.spec, out);
        }
        if new.spec.retention.is_some() && !context.settings.mode.loops().auto_release {
            out.add_excused(
                Rule::AutoReleaseOff,
                "spec.retention",
                format!("fleetgate may not delete runs on this hub. {TURN_IT_ON}"),
            );
        }
        warn_of_idleness(&new.spec, context.model, out);
        monitoring::warn_of_missing_endpoints(&new.spec, context, out);
        warn_of_rollouts(new, context, out);
    }
}

/// What can be understood, and is wrong all the same.
fn check_fields(spec: &RolloutPolicySpec, now: Timestamp, out: &mut Findings) {
    let lists = [
        ("spec.placements", spec.placements.len(), 1..=MAX_ENTRIES),
        ("spec.exceptPlacements", spec.except_placements.len(), 0..=MAX_ENTRIES),
        ("spec.approvals", spec.approvals.len(), 0..=MAX_ENTRIES),
        (
            "spec.freeze.windows",
            spec.freeze.as_ref().map_or(1, |freeze| freeze.windows.len()),
            1..=MAX_ENTRIES,
        ),
        ("spec.checks", spec.checks.len(), 0..=monitoring::MAX_CHECKS),
        ("spec.notify", spec.notify.len(), 0..=monitoring::MAX_SINKS),
    ];
    for (field, count, allowed) in lists {
        if !allowed.contains(&count) {
            let message = format!("there are {count} entries. List {} to {}", allowed.start(), allowed.end());
            return out.add(Rule::RolloutPolicyField, field, message);
        }
    }
    monitoring::check_fields(spec, out);
    for (at, check) in spec.checks.iter().enumerate() {
        check_names(&check.exempt_groups, &format!("spec.checks[{at}].exemptGroups"), out);
    }
    for (at, rule) in spec.approvals.iter().enumerate() {
        let field = format!("spec.approvals[{at}]");
        if rule.stage.is_some() && rule.required_before.is_some() {
            out.add(
                Rule::RolloutPolicyField,
                &field,
                "give either stage or requiredBefore. For both, write two entries",
            );
        }
        check_count(rule, &format!("{field}.count"), out);
        check_names(&rule.users, &format!("{field}.users"), out);
        check_names(&rule.groups, &format!("{field}.groups"), out);
    }
    if let Some(freeze) = &spec.freeze {
        check_freeze(freeze, now, out);
    }
    if let Some(health) = &spec.health {
        check_health(health, out);
    }
}

fn check_count(rule: &ApprovalRule, field: &str, out: &mut Findings) {
    let users = rule.users.iter().collect::<HashSet<_>>().len();
    if rule.count() > MAX_COUNT {
        out.add(
            Rule::RolloutPolicyField,
            field,
            format!("a gate can take at most {MAX_COUNT} people for each entry"),
        );
    } else if rule.groups.is_empty() && (1..rule.count()).contains(&users) {
        let message = format!(
            "this takes {} people and names only {}, so no run can pass these gates. Lower the count, or name more",
            rule.count(),
            counted(users, "user")
        );
        out.add(Rule::RolloutPolicyUnmeetable, field, message);
    }
}

fn check_names(names: &[String], field: &str, out: &mut Findings) {
    if let Some(name) = names.iter().find(|name| name.is_empty() || name.contains('*')) {
        let message = format!("{} is nobody. Users and groups are named in full", quoted(name));
        out.add(Rule::RolloutPolicyField, field, message);
    }
}

fn check_freeze(freeze: &Freeze, now: Timestamp, out: &mut Findings) {
    check_names(&freeze.exempt_groups, "spec.freeze.exemptGroups", out);
    let Ok(zone) = time_zone(&freeze.time_zone) else { return };
    if let Some(meant) = zone_meant_by(&freeze.time_zone) {
        let message = format!(
            "{} has no daylight saving time. Name a place, such as {meant}",
            quoted(&freeze.time_zone)
        );
        out.add(Rule::RolloutPolicyField, "spec.freeze.timeZone", message);
    }
    for (at, window) in freeze.windows.iter().enumerate() {
        let is_ancient =
            |text: &&String| matches!(Moment::parse(text), Ok(Moment::Once(time)) if time.year() < 1000);
        if let Some(text) = [&window.from, &window.until].into_iter().find(is_ancient) {
            let message = format!(
                "{} is not in this millennium. Write the year first and in full, as in \"2026-12-24 00:00\"",
                quoted(text)
            );
            out.add(Rule::RolloutPolicyField, format!("spec.freeze.windows[{at}]"), message);
        } else if window.spans(&TimeZone::UTC, now).is_ok_and(|spans| spans.iter().all(Range::is_empty)) {
            let message = format!(
                "window {} ends when it begins. For whole days, write from 00:00 until 24:00",
                quoted(&window.name)
            );
            out.add(Rule::RolloutPolicyField, format!("spec.freeze.windows[{at}]"), message);
        } else if window.spans(&zone, now).is_ok_and(|spans| spans.iter().all(|span| span.end <= now)) {
            let message = format!("window {} is over. Check its year, or remove it", quoted(&window.name));
            out.add(Rule::RolloutPolicyIdle, format!("spec.freeze.windows[{at}]"), message);
        }
    }
}

fn check_health(health: &HealthRules, out: &mut Findings) {
    if let Some(deadline) = &health.cluster_deadline
        && deadline.parse().is_ok_and(|time| time.as_secs() == 0)
    {
        let message = format!("{} would fail every cluster. Allow at least 1s", quoted(&deadline.0));
        out.add(Rule::RolloutPolicyField, "spec.health.clusterDeadline", message);
    }
    let Some(budget) = &health.failure_budget else { return };
    if let Some(message) = monitoring::budget_fault(budget) {
        out.add(Rule::RolloutPolicyField, "spec.health.failureBudget", message);
    } else if health.cluster_deadline.is_none() && !health.watch_finished_clusters {
        let message = "a cluster counts as failed only when it misses a deadline. \
                       Set clusterDeadline, here or in another policy";
        out.add(Rule::RolloutPolicyIdle, "spec.health.failureBudget", message);
    }
}

fn warn_of_idleness(spec: &RolloutPolicySpec, model: &PlacementModel, out: &mut Findings) {
    if *spec
        == (RolloutPolicySpec {
            placements: spec.placements.clone(),
            except_placements: spec.except_placements.clone(),
            ..RolloutPolicySpec::default()
        })
    {
        let message = "the policy asks nothing. Add approvals, checks, freeze, health, fleetChanges, \
                       protectDeletion, rollback or notify";
        out.add(Rule::RolloutPolicyIdle, "spec", message);
    }
    let approvals =
        spec.approvals.iter().enumerate().map(|(at, rule)| ("approvals", at, rule.required_before.as_ref()));
    let checks =
        spec.checks.iter().enumerate().map(|(at, check)| ("checks", at, Some(&check.required_before)));
    let mut warn = |field: String, selector: Option<&LabelSelector>, effect: &str| {
        let matches_none =
            |selector: &LabelSelector| !model.clusters.iter().any(|it| selector.matches(&it.metadata.labels));
        if selector.is_some_and(matches_none) && !model.clusters.is_empty() {
            let message = format!(
                "no member cluster has these labels, so nothing is {effect}. Check them against the clusters' labels"
            );
            out.add(Rule::RolloutPolicyIdle, field, message);
        }
    };
    for (list, at, selector) in approvals.take(MAX_ENTRIES).chain(checks.take(MAX_ENTRIES)) {
        warn(format!("spec.{list}[{at}].requiredBefore"), selector, "protected");
    }
    warn("spec.freeze.clusters".into(), spec.freeze.as_ref().and_then(|it| it.clusters.as_ref()), "frozen");
}

fn warn_of_guard_mode(spec: &RolloutPolicySpec, out: &mut Findings) {
    let message =
        "KubeFleet's run controller ignores this. It takes effect once fleetgate runs with --loops staged";
    if spec.health.is_some() {
        out.add(Rule::RolloutPolicyNeedsLoop, "spec.health", message);
    }
    if spec.skips_gates() {
        out.add(Rule::RolloutPolicyNeedsLoop, "spec.rollback.skipGates", message);
    }
    if spec.rolls_back_failed_runs() {
        out.add(Rule::RolloutPolicyNeedsLoop, "spec.rollback.onFailedRun", message);
    }
    if let Some(at) = spec.checks.iter().position(Check::rolls_back) {
        let message = "a failure only holds the run, until fleetgate runs with --loops staged";
        out.add(Rule::RolloutPolicyNeedsLoop, format!("spec.checks[{at}].onFailure"), message);
    }
    if spec.fleet_changes == Some(FleetChanges::Tolerate) {
        out.add(Rule::RolloutPolicyNeedsLoop, "spec.fleetChanges", message);
    }
}

/// Names the placements whose rollouts this policy, taken alone, cannot govern as it asks.
fn warn_of_rollouts(policy: &RolloutPolicy, context: Context, out: &mut Findings) {
    let [mut unfrozen, mut unapproved, mut to_stall, mut to_be_held] = <[Vec<String>; 4]>::default();
    for model in context.other_placements.iter().filter(|model| policy.spec.binds(&model.key)) {
        let model = &PlacementModel::from(PlacementObjects {
            rollout_policies: [policy.clone()].into_iter().collect(),
            ..PlacementObjects::clone(model)
        });
        if let Some(placement) = model.placement() {
            if escapes_freeze(placement, model, context.settings).is_some() {
                unfrozen.push(model.key.to_string());
            }
            let exposure = ungated_exposure(placement, model);
            if exposure.iter().any(|(_, reach)| matches!(reach, Exposure::Now(_))) {
                let is_ours = !is_rolled_by_kubefleet(placement, context.settings);
                if is_ours { &mut to_stall } else { &mut unapproved }.push(model.key.to_string());
            }
        }
        if model.active_runs().any(|run| ungated_ahead(run, model).is_some()) {
            to_be_held.push(model.key.to_string());
        }
    }
    let mut warn = |field, names: Vec<String>, what: &str| {
        if !names.is_empty() {
            out.add(Rule::RolloutPolicyCannotHold, field, format!("{what}: {}", listed_names(names)));
        }
    };
    let what = "no freeze can hold these placements, which KubeFleet rolls out itself. Make them External";
    warn("spec.freeze", unfrozen, what);
    let field = if policy.spec.approvals.is_empty() { "spec.checks" } else { "spec.approvals" };
    let what = "these placements roll out with no approval, and go on doing so. \
                Make them External and release them with runs";
    warn(field, unapproved, what);
    let what = "the rolling updates of these placements have no approval, and will leave those clusters as \
                they are. Release them with runs";
    warn(field, to_stall, what);
    let what =
        "the active runs of these placements lack the approval, and will be held short of those clusters";
    warn(field, to_be_held, what);
}
