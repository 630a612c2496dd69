//! How a placement is rolled out and reported on: its strategy, and the limits of a rolling update.

use crate::api::{
    ApplyType, IntOrPercent, MemberCluster, Placement, ReportBackType, ReportingScope, RollingUpdate, Scope,
    keys,
};
use crate::model::plan::progress::progress;
use crate::rollout::requests::commands;
use crate::rules::{Context, Findings, Rule};
use crate::text::{counted, quoted};

pub fn check(placement: &Placement, out: &mut Findings) {
    let spec = &placement.spec;
    if !(1..=1000).contains(&spec.revision_history_limit) {
        let message = format!("{} is out of range. Keep 1 to 1000 revisions", spec.revision_history_limit);
        out.add(Rule::RevisionHistory, "spec.revisionHistoryLimit", message);
    }
    if placement.metadata.key().scope() == Scope::Cluster
        && spec.status_reporting_scope == ReportingScope::NamespaceAccessible
        && spec.resource_selectors.iter().filter(|selector| selector.kind == "Namespace").count() != 1
    {
        let message = "statusReportingScope NamespaceAccessible reports into one namespace. \
                       Select exactly one Namespace";
        out.add(Rule::ReportingScope, "spec.resourceSelectors", message);
    }
    let apply = spec.strategy.apply_strategy;
    if apply.server_side_apply_config.is_some() && apply.apply_type != ApplyType::ServerSideApply {
        let apply_type = apply.apply_type;
        let message =
            format!("apply type {apply_type:?} does not use it. Remove it, or set type to ServerSideApply");
        out.add(Rule::ServerSideConfig, "spec.strategy.applyStrategy.serverSideApplyConfig", message);
    }
    let report = spec.strategy.report_back_strategy;
    if report.is_some_and(|it| it.report_type == ReportBackType::Mirror && it.destination.is_none()) {
        let message = "Mirror needs a destination. Use OriginalResource or WorkAPI";
        out.add(Rule::ReportBack, "spec.strategy.reportBackStrategy.destination", message);
    }
}

pub fn check_update(old: &Placement, new: &Placement, out: &mut Findings) {
    let was = old.spec.status_reporting_scope;
    if new.metadata.key().scope() == Scope::Cluster && was != new.spec.status_reporting_scope {
        let message = format!("it stays {was:?} for the life of the placement. Create a new one");
        out.add(Rule::ReportingScope, "spec.statusReportingScope", message);
    }
    match (old.spec.is_external(), new.spec.is_external()) {
        (true, false) => {
            let message = "an External placement cannot go back to RollingUpdate, which is also what \
                           leaving the type out means. Keep type: External, or create a new placement";
            out.add(Rule::RolloutTypeChange, "spec.strategy.type", message);
        }
        (false, true) => {
            let mover = if new.is_staged() { "a staged update run" } else { "fleetgate's rolling loop" };
            let message = format!(
                "there is no way back from External, and from now on changes reach clusters only through \
                 {mover}"
            );
            out.add(Rule::ExternalOneWay, "spec.strategy.type", message);
        }
        _ => {}
    }
}

const ANNOTATION: &str = "metadata.annotations[fleetgate.dev/rolling-update]";
const ROLLING_UPDATE: &str = "spec.strategy.rollingUpdate";

pub fn check_rolling(placement: &Placement, out: &mut Findings) {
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
    if !spec.is_external() {
        let message = "KubeFleet rolls this placement itself and ignores the annotation. \
                       Set spec.strategy.type to External, or remove the annotation";
        out.add(Rule::RollingAnnotation, ANNOTATION, message);
        return;
    }
    match placement.rolling_update() {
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
            commands::on_run("stop", run)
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
    let deployed = context.model.deployed();
    let can_pick = |it: &&MemberCluster| policy.admits(it) || deployed.is_selected(&it.metadata.name);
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
