//! How a placement is rolled out and reported on.

use crate::api::{ApplyType, Placement, ReportBackType, ReportingScope, Scope};
use crate::rules::Rule;
use crate::rules::finding::Findings;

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
