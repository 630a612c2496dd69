//! Whether a policy is well formed, and whether this hub can enforce it.

use std::time::Duration;

use jiff::Timestamp;

use super::placements::{Reach, escapes_freeze, ungated_reach};
use crate::api::placement::IntOrPercent;
use crate::api::rollout_policy::{
    ApprovalRule, FleetChanges, Freeze, HealthRules, RolloutPolicy, RolloutPolicySpec,
};
use crate::api::window::{Moment, time_zone};
use crate::fleet::Fleet;
use crate::rollout::policy::approvals;
use crate::rules::finding::Findings;
use crate::rules::{Change, Context, Rule};
use crate::text::{listed_names, quoted};

/// Every step of every run that the policy binds goes through these lists.
const MAX_ENTRIES: usize = 100;

pub fn check(change: &Change<RolloutPolicy>, context: Context, out: &mut Findings) {
    let Some(new) = change.written() else { return };
    out.add_changed(change.old(), new, |policy, out| check_fields(&policy.spec, context.now, out));
    if change.old().is_none_or(|old| old.spec != new.spec) {
        warn_of_mode(&new.spec, context, out);
        warn_of_idleness(&new.spec, context.fleet, out);
        warn_of_reach(new, context, out);
    }
}

fn check_fields(spec: &RolloutPolicySpec, now: Timestamp, out: &mut Findings) {
    let windows = spec.freeze.as_ref().map(|freeze| ("spec.freeze.windows", freeze.windows.len(), 1));
    for (field, count, least) in
        [("spec.placements", spec.placements.len(), 1), ("spec.approvals", spec.approvals.len(), 0)]
            .into_iter()
            .chain(windows)
    {
        if !(least..=MAX_ENTRIES).contains(&count) {
            return out.add(
                Rule::RolloutPolicyField,
                field,
                format!("there are {count} entries. List {least} to {MAX_ENTRIES}"),
            );
        }
    }
    for (at, pattern) in spec.placements.iter().enumerate() {
        check_pattern(pattern.name.as_deref(), "-.", &format!("spec.placements[{at}].name"), out);
        check_pattern(
            pattern.namespace.as_deref().filter(|it| !it.is_empty()),
            "-",
            &format!("spec.placements[{at}].namespace"),
            out,
        );
    }
    spec.approvals
        .iter()
        .enumerate()
        .for_each(|(at, rule)| check_approval_rule(rule, &format!("spec.approvals[{at}]"), out));
    spec.freeze.iter().for_each(|freeze| check_freeze(freeze, now, out));
    spec.health.iter().for_each(|health| check_health(health, out));
}

fn check_pattern(pattern: Option<&str>, marks: &str, field: &str, out: &mut Findings) {
    let fits = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '*' || marks.contains(c);
    if let Some(pattern) = pattern.filter(|pattern| {
        pattern.is_empty() || pattern.len() > 253 || !pattern.chars().all(fits) || pattern.contains(".*")
    }) {
        let message = format!(
            "{} would not match what you mean. Write a name, in which * stands for any text; it is no regular expression",
            quoted(pattern)
        );
        out.add(Rule::RolloutPolicyField, field, message);
    }
}

fn check_approval_rule(rule: &ApprovalRule, field: &str, out: &mut Findings) {
    if rule.stage.is_some() == rule.required_before.is_some() {
        out.add(
            Rule::RolloutPolicyField,
            field,
            "give either stage, to say who approves there, or requiredBefore, to require an approval",
        );
    }
    check_pattern(rule.stage.as_deref(), "", &format!("{field}.stage"), out);
    for fault in rule.required_before.iter().flat_map(|selector| selector.faults()) {
        out.add(Rule::LabelSelector, format!("{field}.requiredBefore"), fault);
    }
    check_names(&rule.users, &format!("{field}.users"), out);
    check_names(&rule.groups, &format!("{field}.groups"), out);
}

fn check_names(names: &[String], field: &str, out: &mut Findings) {
    if let Some(name) = names.iter().find(|name| name.is_empty() || name.contains('*')) {
        out.add(
            Rule::RolloutPolicyField,
            field,
            format!("{} is nobody. Users and groups are named in full", quoted(name)),
        );
    }
}

fn check_freeze(freeze: &Freeze, now: Timestamp, out: &mut Findings) {
    check_names(&freeze.exempt_groups, "spec.freeze.exemptGroups", out);
    let zone = time_zone(&freeze.time_zone).unwrap_or_else(|fault| {
        out.add(Rule::RolloutPolicyField, "spec.freeze.timeZone", fault);
        jiff::tz::TimeZone::UTC
    });
    for (at, window) in freeze.windows.iter().enumerate() {
        let (field, name) = (format!("spec.freeze.windows[{at}]"), quoted(&window.name));
        let ends = [("from", &window.from), ("until", &window.until)];
        let faults: Vec<_> =
            ends.into_iter().filter_map(|(end, text)| Some((end, Moment::parse(text).err()?))).collect();
        match window.spans(&zone, now) {
            Ok(spans) if spans.iter().all(|span| span.end <= now) => {
                out.add(
                    Rule::RolloutPolicyIdle,
                    field,
                    format!("window {name} is over. Check its year, or remove it"),
                );
            }
            Err(fault) if faults.is_empty() => {
                out.add(Rule::RolloutPolicyField, field, format!("window {name} {fault}"))
            }
            _ => faults
                .into_iter()
                .for_each(|(end, fault)| out.add(Rule::RolloutPolicyField, format!("{field}.{end}"), fault)),
        }
    }
}

fn check_health(health: &HealthRules, out: &mut Findings) {
    if let Some(deadline) = &health.cluster_deadline {
        let fault = match deadline.parse() {
            Err(error) => Some(error.to_string()),
            Ok(time) => {
                (time < Duration::from_secs(1)).then(|| "would fail every cluster. Allow at least 1s".into())
            }
        };
        fault.into_iter().for_each(|fault| {
            out.add(
                Rule::RolloutPolicyField,
                "spec.health.clusterDeadline",
                format!("{} {fault}", quoted(&deadline.0)),
            )
        });
    }
    let Some(budget) = &health.failure_budget else { return };
    if !matches!(budget, IntOrPercent::Int(0..)) && budget.percent().is_none() {
        let message = format!("{budget} is no budget. Use a number from 0, without quotes, or 0% to 100%");
        out.add(Rule::RolloutPolicyField, "spec.health.failureBudget", message);
    } else if health.cluster_deadline.is_none() && !health.watch_finished_clusters {
        let message = "a cluster counts as failed only when it misses a deadline. Set clusterDeadline, here or in another policy";
        out.add(Rule::RolloutPolicyIdle, "spec.health.failureBudget", message);
    }
}

fn warn_of_idleness(spec: &RolloutPolicySpec, fleet: &Fleet, out: &mut Findings) {
    if *spec == (RolloutPolicySpec { placements: spec.placements.clone(), ..RolloutPolicySpec::default() }) {
        out.add(
            Rule::RolloutPolicyIdle,
            "spec",
            "the policy asks nothing. Add approvals, freeze, health or fleetChanges",
        );
    }
    for (at, rule) in
        spec.approvals.iter().enumerate().take(MAX_ENTRIES).filter(|_| !fleet.clusters.is_empty())
    {
        if rule.required_before.as_ref().is_some_and(|selector| {
            !fleet.clusters.iter().any(|member| selector.matches(&member.metadata.labels))
        }) {
            let message = "no member cluster has these labels, so nothing is protected. Check them against the clusters' labels";
            out.add(Rule::RolloutPolicyIdle, format!("spec.approvals[{at}].requiredBefore"), message);
        }
    }
}

fn warn_of_mode(spec: &RolloutPolicySpec, context: Context, out: &mut Findings) {
    let asked = [
        ("spec.health", spec.health.is_some()),
        ("spec.fleetChanges", spec.fleet_changes == Some(FleetChanges::Tolerate)),
    ];
    for (field, _) in
        asked.into_iter().filter(|(_, is_asked)| *is_asked && !context.settings.mode.drives_runs())
    {
        out.add(Rule::RolloutPolicyNeedsLoop, field, "KubeFleet's run controller ignores this. It takes effect once fleetgate runs with --loops staged");
    }
}

fn warn_of_reach(policy: &RolloutPolicy, context: Context, out: &mut Findings) {
    let alone =
        |fleet: &Fleet| Fleet { rollout_policies: [policy.clone()].into_iter().collect(), ..fleet.clone() };
    let fleets: Vec<Fleet> =
        context.busy_fleets.iter().filter(|fleet| policy.spec.binds(&fleet.key)).map(alone).collect();
    let mut warn = |field, what: &str, is_hit: &dyn Fn(&Fleet) -> bool| {
        let names =
            listed_names(fleets.iter().filter(|fleet| is_hit(fleet)).map(|fleet| fleet.key.to_string()));
        if !names.is_empty() {
            out.add(Rule::RolloutPolicyCannotHold, field, format!("{what}: {names}"));
        }
    };
    warn(
        "spec.freeze",
        "no freeze can hold these placements, which KubeFleet rolls out itself. Make them External",
        &|fleet| {
            fleet
                .placement()
                .is_some_and(|placement| escapes_freeze(placement, fleet, context.settings).is_some())
        },
    );
    warn(
        "spec.approvals",
        "these placements roll out with no approval, and go on doing so. Make them External and release them with runs",
        &|fleet| {
            fleet.placement().is_some_and(|placement| {
                ungated_reach(placement, fleet).any(|(_, reach)| matches!(reach, Reach::Now(_)))
            })
        },
    );
    warn(
        "spec.approvals",
        "the active runs of these placements lack the approval, and will be held short of those clusters",
        &|fleet| fleet.active_runs().any(|run| approvals::ungated_ahead(run, fleet).is_some()),
    );
}
