//! Judging without a hub. What is not among the files may be on the hub, so its absence proves nothing.

use super::assumptions::{self, Revision};
use super::bundle::UNKNOWN_NAMESPACE;
use super::forecast::{self, Forecasts};
use super::kinds;
use super::report::Unknown;
use crate::api::{Catalog, PlacementType, Run};
use crate::model::plan::obstacle::Cause;
use crate::model::plan::stages;
use crate::model::{Named, PlacementModel};
use crate::rules::{Basis, Finding, Rule, Settings, Subject, Verdict};
use crate::text::quoted;

/// What the files say of a run's placement and clusters.
pub fn model_for(
    run: &Run,
    revision: Revision,
    mut model: PlacementModel,
    forecasts: &Forecasts,
) -> PlacementModel {
    // A name that is missing gets no suggestion offline, and looking for one would take quadratic time.
    if model.placement().is_none() {
        model.objects_mut().placements = Named::default();
    }
    if model.strategies.get(&run.spec.strategy_name).is_none() {
        model.objects_mut().strategies = Named::default();
    }
    model.objects_mut().policy_snapshots = Named::default();
    assumptions::scheduled_model(
        model,
        if run.is_initialized() { Revision::Same } else { revision },
        forecasts,
    )
}

/// The groups and versions of selected kinds that a hub may or may not serve.
pub fn open_groups(subject: &Subject, model: &PlacementModel, catalog: &Catalog) -> Vec<(String, String)> {
    let placement =
        if let Subject::Placement(change) = subject { Some(change.latest()) } else { model.placement() };
    let selectors = placement.iter().flat_map(|placement| &placement.spec.resource_selectors);
    let open = selectors.filter(|selector| !kinds::settles(catalog, selector));
    open.map(|selector| (selector.group.clone(), selector.version.clone())).collect()
}

/// Leaves in the verdict what the files prove, and returns what is unknown.
pub fn set_aside_doubts(
    verdict: &mut Verdict,
    subject: &Subject,
    model: &PlacementModel,
    settings: &Settings,
) -> Vec<Unknown> {
    let mut unknown = Vec::new();
    for findings in [&mut verdict.denials, &mut verdict.warnings] {
        for finding in findings
            .extract_if(.., |finding| !is_proven(finding.rule, subject, model) || rests_on_namespace(finding))
        {
            unknown.extend(doubt(&finding, subject, model).map(|doubt| (finding.field, doubt)));
        }
    }
    allow_for_more_clusters(verdict);
    if let Subject::Run(change) = subject {
        let run = change.latest();
        if run.is_active() {
            let doubt = "whether the hub has another active run on the placement";
            unknown.push(("spec.state".into(), doubt.into()));
        }
        if run.is_open() && run.is_initialized() {
            unknown.push(("status".into(), "whether the run's frozen plan still fits the fleet".into()));
        } else if run.is_open() {
            verdict.extend(settings.verdict(possible_overlaps(run, model)));
        }
    }
    unknown
}

/// The hub may have more clusters than the files, and a stage that gets one no longer has its gate skipped.
fn allow_for_more_clusters(verdict: &mut Verdict) {
    if verdict.warnings.iter().any(|finding| finding.rule == Rule::RunEmptyGate) {
        verdict.warnings.extend(verdict.denials.extract_if(.., |finding| finding.rule == Rule::RequiredGate));
    }
    for finding in &mut verdict.warnings {
        if matches!(finding.rule, Rule::RunEmptyGate | Rule::RollingTooFewClusters) {
            finding.message.insert_str(0, "among the files, ");
        }
    }
}

/// An envelope that names no namespace may yet be applied in that of its entries.
fn rests_on_namespace(finding: &Finding) -> bool {
    finding.message.contains(&format!("envelope is in namespace {}", quoted(UNKNOWN_NAMESPACE)))
}

/// Whether a finding of this rule stands whatever else is on the hub.
/// A rule that reads other objects proves nothing offline unless it is listed here.
fn is_proven(rule: Rule, subject: &Subject, model: &PlacementModel) -> bool {
    use Rule::*;
    match (rule, subject) {
        (SelectorUnchecked | AutoReleaseOff, _) => false,
        (AutoReleaseApprover, _) => true,
        (RunConflict | RunSupersedes | RollingDuringRun | RollingTooFewClusters | EvictionAbortsRun, _) => {
            true
        }
        (RequiredGate | RolloutPolicyCannotHold | Freeze, _) => true,
        (
            OverrideMisaimed
            | OverrideFails
            | OverrideOverwrites
            | PlacementSharesObject
            | BudgetBlocksEvictions,
            _,
        ) => true,
        (EvictionInvalid, _) => model
            .placement()
            .is_some_and(|it| it.spec.effective_policy().placement_type == PlacementType::PickFixed),
        (PlacementRemoves | RunFieldDropped, _) => true,
        _ if rule.entry().basis != Basis::Model => true,
        (_, Subject::Run(change)) if change.latest().is_initialized() => false,
        (ApprovalEarly, Subject::Approval(change)) => model.runs.get(&change.latest().spec.run).is_some(),
        (RunPlacementMissing, _) => model.placement().is_some(),
        (FreezeExemption, _) => model.policy().has_freeze(),
        (CheckExemption, _) => model.policy().has_checks(),
        (RunPlacementType | RunSelection | RunTooLarge | RunLeftoverApproval, _) => true,
        (RunStrategyInvalid | RunStageOverlap | RunClusterUnstaged | RunSortingLabel, _) => true,
        (RunRenderFails | RunOverrideUntried, _) => true,
        (RunRollback | RunEmptyGate | RunEmptiesClusters | RunStaleContent | ClusterMaintenance, _) => true,
        _ => false,
    }
}

/// What is unknown in place of a finding that is not proven.
fn doubt(finding: &Finding, subject: &Subject, model: &PlacementModel) -> Option<String> {
    use Rule::*;
    let absent =
        |noun: &str, name: &str| format!("{noun} {}, which is not among the usable manifests", quoted(name));
    if matches!(subject, Subject::Run(change) if change.latest().is_initialized()) {
        return None;
    }
    if rests_on_namespace(finding) {
        return Some("whether the envelope is applied in the namespace of its entries".into());
    }
    Some(match (finding.rule, subject) {
        (SelectorUnchecked, Subject::Placement(change)) => {
            let at: usize = finding.field.trim_matches(|c: char| !c.is_ascii_digit()).parse().ok()?;
            let selector = change.latest().spec.resource_selectors.get(at)?;
            let api_version = format!("{}/{}", selector.group, selector.version);
            let api_version = quoted(api_version.trim_start_matches('/'));
            format!("whether the hub serves kind {} in {api_version}", quoted(&selector.kind))
        }
        (RunPlacementMissing, _) => absent("placement", &model.key.name),
        (RunStrategyMissing, Subject::Run(change)) => absent("strategy", &change.latest().spec.strategy_name),
        (ApprovalEarly, Subject::Approval(change)) => absent("run", &change.latest().spec.run),
        (AutoReleaseOff, _) => "whether the server runs with --auto-release".into(),
        (AutoReleaseStrategy, Subject::Placement(change)) => {
            absent("strategy", change.latest().auto_release()?)
        }
        (RunLinkMissing, _) => "whether the hub has the run that this annotation names".into(),
        (RunNotScheduled, _) if model.clusters.is_empty() => {
            "whether the stages fit the clusters, since no MemberCluster is among the manifests".into()
        }
        (RunNotScheduled, _) => "which clusters the scheduler picks, and whether the stages fit them".into(),
        (RunSnapshotMissing | RunSnapshotIncomplete, _) => "whether the hub has this snapshot".into(),
        (BudgetIdle | EvictionInvalid, _) if model.placement().is_none() => {
            absent("placement", &model.key.name)
        }
        // The heartbeats in an export are as old as the export.
        (ClusterSilent, _) => return None,
        (ClusterUnknown, _) if model.clusters.is_empty() => return None,
        (OverrideIgnored | ClusterUnknown | PlacementSelectsNothing | PlacementLeavesNothing, _) => {
            format!("whether the hub has what these files lack. By the files alone: {}", finding.message)
        }
        (rule, _) => format!("rule {}, which depends on what the hub has", rule.id()),
    })
}

/// Without a schedule, an overlap on clusters that may be selected is worth a warning.
fn possible_overlaps(run: &Run, model: &PlacementModel) -> Vec<Finding> {
    let is_scheduled = model.placement().is_some() && !model.policy_snapshots.is_empty();
    let mut warnings = Vec::new();
    if !is_scheduled
        && let Some(strategy) = model.strategies.get(&run.spec.strategy_name)
        && let Err(obstacles) = stages::assign(&strategy.spec, &forecast::eligible(model), &model.clusters)
    {
        for overlap in obstacles.iter().filter(|obstacle| obstacle.cause == Cause::StageOverlap) {
            let message = format!("the run fails if the placement picks these clusters: {}", overlap.message);
            let finding = Finding::new(Rule::RunStageOverlap, "spec.stagedRolloutStrategyName", message);
            warnings.push(finding.excused_if(true));
        }
    }
    warnings
}
