//! How a placement is rolled out and reported on.

use crate::api::kind::Scope;
use crate::api::placement::{
    ApplyType, IntOrPercent, Placement, ReportBackType, ReportingScope, RollingUpdate,
};
use crate::rules::Rule;
use crate::rules::finding::Findings;

const ROLLING_UPDATE: &str = "spec.strategy.rollingUpdate";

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
        let message = "statusReportingScope NamespaceAccessible reports into one namespace. Select exactly one Namespace";
        out.add(Rule::ReportingScope, "spec.resourceSelectors", message);
    }
    match &spec.strategy.rolling_update {
        Some(_) if spec.is_external() => {
            let message = "an External placement is rolled out by runs, which ignore these limits. Remove rollingUpdate";
            out.add(Rule::RollingUpdateUnused, ROLLING_UPDATE, message);
        }
        Some(limits) => check_limits(limits, out),
        None => {}
    }
    let apply = spec.strategy.apply_strategy;
    if apply.server_side_apply_config.is_some() && apply.apply_type != ApplyType::ServerSideApply {
        let message = format!(
            "apply type {:?} does not use it. Remove it, or set type to ServerSideApply",
            apply.apply_type
        );
        out.add(Rule::ServerSideConfig, "spec.strategy.applyStrategy.serverSideApplyConfig", message);
    }
    if spec
        .strategy
        .report_back_strategy
        .is_some_and(|r| r.report_type == ReportBackType::Mirror && r.destination.is_none())
    {
        let message = "Mirror needs a destination. Use OriginalResource or WorkAPI";
        out.add(Rule::ReportBack, "spec.strategy.reportBackStrategy.destination", message);
    }
}

fn check_limits(limits: &RollingUpdate, out: &mut Findings) {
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
        out.add(Rule::RollingUpdateLimit, format!("{ROLLING_UPDATE}.{name}"), format!("{limit} {fault}"));
    }
    if limits.unavailable_period_seconds < 0 {
        let message = format!("{} is negative. Use 0 or more", limits.unavailable_period_seconds);
        out.add(Rule::RollingUpdateLimit, format!("{ROLLING_UPDATE}.unavailablePeriodSeconds"), message);
    }
    if limits.max_unavailable == IntOrPercent::Int(0) || limits.max_unavailable.percent() == Some(0) {
        let message = "clusters are updated in place, so with 0 unavailable a healthy cluster never gets a new version, \
                       whatever maxSurge is. Allow at least 1";
        out.add(Rule::RollingUpdateStalls, format!("{ROLLING_UPDATE}.maxUnavailable"), message);
    }
}

pub fn check_update(old: &Placement, new: &Placement, out: &mut Findings) {
    if new.metadata.key().scope() == Scope::Cluster
        && old.spec.status_reporting_scope != new.spec.status_reporting_scope
    {
        let message = format!(
            "it stays {:?} for the life of the placement. Create a new one",
            old.spec.status_reporting_scope
        );
        out.add(Rule::ReportingScope, "spec.statusReportingScope", message);
    }
    match (old.spec.is_external(), new.spec.is_external()) {
        (true, false) => {
            let message = "an External placement cannot go back to RollingUpdate, which is also what leaving the type out means. \
                           Keep type: External, or create a new placement";
            out.add(Rule::RolloutTypeChange, "spec.strategy.type", message);
        }
        (false, true) => {
            let message = "there is no way back from External, and from now on changes reach clusters only through a staged update run";
            out.add(Rule::ExternalOneWay, "spec.strategy.type", message);
        }
        _ => {}
    }
}
