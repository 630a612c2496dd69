//! The limits of a rolling update, and the annotation that hands a placement to our rolling loop.

use crate::api::{IntOrPercent, MemberCluster, Placement, RollingUpdate, keys};
use crate::rollout::commands;
use crate::rollout::run_stages::progress;
use crate::rules::{Context, Findings, Rule};
use crate::text::{counted, quoted};

const ANNOTATION: &str = "metadata.annotations[fleetgate.dev/rolling-update]";
const ROLLING_UPDATE: &str = "spec.strategy.rollingUpdate";

pub fn check(placement: &Placement, out: &mut Findings) {
    let spec = &placement.spec;
    match &spec.strategy.rolling_update {
        Some(_) if spec.is_external() => {
            let message = "an External placement is rolled out by runs, which ignore these limits. \
                           Remove rollingUpdate";
            out.add(Rule::RollingUpdateUnused, ROLLING_UPDATE, message);
        }
        Some(limits) => check_limits(limits, ROLLING_UPDATE, out),
        None => {}
    }
    if placement.metadata.annotation(keys::ROLLING_UPDATE).is_none() {
        return;
    }
    match placement.rolling_update() {
        _ if !spec.is_external() => {
            let message = "KubeFleet rolls this placement itself and ignores the annotation. \
                           Set spec.strategy.type to External, or remove the annotation";
            out.add(Rule::RollingAnnotation, ANNOTATION, message);
        }
        Ok(limits) => check_limits(&limits, ANNOTATION, out),
        Err(fault) => out.add(Rule::RollingAnnotation, ANNOTATION, format!("the annotation {fault}")),
    }
}

pub fn check_against_fleet(old: Option<&Placement>, new: &Placement, context: Context, out: &mut Findings) {
    if new.is_staged() {
        return;
    }
    let has_same_limits = old.is_some_and(|old| old.rolling_update() == new.rolling_update());
    if !has_same_limits || old.is_some_and(|old| old.spec.policy != new.spec.policy) {
        check_enough_clusters(new, context, out);
    }
    if !new.is_rolled_by_annotation() || old.is_some_and(Placement::is_rolled_by_annotation) {
        return;
    }
    for run in context.model.active_runs() {
        let message = format!(
            "run {} is releasing this placement ({}), which cannot be both staged and rolled. \
             Wait for it, or stop it: {}",
            quoted(&run.metadata.name),
            progress(run),
            commands::fleetgate("stop", &run.metadata.key())
        );
        out.add(Rule::RollingDuringRun, ANNOTATION, message);
    }
    if context.settings.mode.loops().rolling.is_none() {
        let message = "nothing will roll this placement out until fleetgate runs with --loops rolling";
        out.add(Rule::RollingLoopOff, ANNOTATION, message);
    } else if old.is_some_and(Placement::is_staged) {
        let message = "what is on the hub now starts rolling out to every cluster, without stages or \
                       approvals, and no stopped run can be resumed";
        out.add(Rule::RollingReplacesRuns, ANNOTATION, message);
    }
}

fn check_enough_clusters(placement: &Placement, context: Context, out: &mut Findings) {
    let Some(policy) = &placement.spec.policy else { return };
    let Some(wanted) = placement.spec.wanted_clusters() else { return };
    let Ok(limits) = placement.rolling_update() else { return };
    let floor = wanted.saturating_sub(limits.max_unavailable.of(wanted));
    let selected = context.model.selected_bindings();
    let can_pick = |it: &&MemberCluster| policy.admits(it) || selected.contains_key(&*it.metadata.name);
    let eligible = context.model.clusters.iter().filter(can_pick).count();
    if eligible > 0 && eligible < wanted && eligible <= floor {
        let message = format!(
            "the policy wants {} and at most {eligible} can be picked, while maxUnavailable requires {floor} \
             to stay ready, so no healthy cluster will get a new version. Ask for fewer, or raise \
             maxUnavailable",
            counted(wanted, "cluster")
        );
        out.add(Rule::RollingTooFewClusters, "spec.policy", message);
    }
}

fn check_limits(limits: &RollingUpdate, field: &str, out: &mut Findings) {
    for (name, limit) in [("maxUnavailable", &limits.max_unavailable), ("maxSurge", &limits.max_surge)] {
        let fault = match limit {
            IntOrPercent::Int(count) if *count < 0 => "is negative. Use 0 or more",
            IntOrPercent::Int(count) if i32::try_from(*count).is_err() => {
                "is more than the hub agent can read. Use \"100%\""
            }
            IntOrPercent::Text(text) if text.parse::<u64>().is_ok() => {
                "is text, which KubeFleet reads as 0. Write the number without quotes, or add a % sign"
            }
            IntOrPercent::Text(_) if limit.percent().is_none() => {
                "is neither a number nor a percentage from 0% to 100%"
            }
            _ => continue,
        };
        out.add(Rule::RollingUpdateLimit, format!("{field}.{name}"), format!("{limit} {fault}"));
    }
    if limits.unavailable_period_seconds < 0 {
        let message = format!("{} is negative. Use 0 or more", limits.unavailable_period_seconds);
        out.add(Rule::RollingUpdateLimit, format!("{field}.unavailablePeriodSeconds"), message);
    }
    if limits.max_unavailable == IntOrPercent::Int(0) || limits.max_unavailable.percent() == Some(0) {
        let message = "clusters are updated in place, so with 0 unavailable a healthy cluster never gets a \
                       new version, whatever maxSurge is. Allow at least 1";
        out.add(Rule::RollingUpdateStalls, format!("{field}.maxUnavailable"), message);
    }
}
