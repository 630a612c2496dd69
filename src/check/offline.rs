//! Judging without a hub. What is not among the files may be on the hub, so its absence proves nothing.

use super::schedule::{self, Revision};
use super::world::World;
use super::{forecast, kinds};
use crate::api::run::Run;
use crate::fleet::{Fleet, Named};
use crate::rollout::obstacle::Cause;
use crate::rollout::stages;
use crate::rules::{self, Basis, Context, Finding, Rule, Settings, Subject, Verdict};
use crate::text::quoted;

/// A field, and what is not known about it.
pub type Unknown = (String, String);

/// What the files say of a run's fleet.
pub fn fleet_for(run: &Run, mut fleet: Fleet, revision: Revision) -> Fleet {
    // A name that is missing gets no suggestion offline, and looking for one would take quadratic time.
    if fleet.placement().is_none() {
        fleet.placements = Named::default();
    }
    if fleet.strategies.get(&run.spec.strategy_name).is_none() {
        fleet.strategies = Named::default();
    }
    fleet.policy_snapshots = Named::default();
    schedule::of(fleet, if run.is_initialized() { Revision::Same } else { revision })
}

pub fn judge(
    subject: &Subject,
    fleet: &Fleet,
    world: &mut World,
    settings: &Settings,
) -> (Verdict, Vec<Unknown>) {
    let placement =
        if let Subject::Placement(change) = subject { Some(change.latest()) } else { fleet.placement() };
    let selectors = placement.iter().flat_map(|placement| &placement.spec.resource_selectors).enumerate();
    let open: Vec<_> = selectors.filter(|(_, selector)| !kinds::settles(&world.catalog, selector)).collect();
    world.catalog.unavailable =
        open.iter().map(|(_, selector)| (selector.group.clone(), selector.version.clone())).collect();

    let bound = world.bound_fleets(subject);
    let context = Context { busy_fleets: &bound, ..world.context(settings, fleet) };
    let (mut verdict, mut unknown) = (rules::judge(subject, context), Vec::new());
    for findings in [&mut verdict.denials, &mut verdict.warnings] {
        findings.retain(|finding| {
            let is_proven = is_proven(finding.rule, subject, fleet);
            let doubt = (!is_proven).then(|| doubt(finding, subject, fleet)).flatten();
            unknown.extend(doubt.map(|doubt| (finding.field.clone(), doubt)));
            is_proven
        });
    }
    if let Subject::Run(change) = subject {
        let run = change.latest();
        if run.is_active() {
            unknown.push((
                "spec.state".into(),
                "whether the hub has another active run on the placement".into(),
            ));
        }
        if run.is_open() && run.is_initialized() {
            unknown.push(("status".into(), "whether the run's frozen plan still fits the fleet".into()));
        } else if run.is_open() {
            verdict.extend(settings.verdict(possible_overlaps(run, fleet)));
        }
    }
    (verdict, unknown)
}

/// Whether a finding of this rule stands whatever else is on the hub. One that reads the fleet must be listed to count.
fn is_proven(rule: Rule, subject: &Subject, fleet: &Fleet) -> bool {
    match (rule, subject) {
        (Rule::SelectorUnchecked, _) => false,
        (
            Rule::RunConflict
            | Rule::RunSupersedes
            | Rule::RollingDuringRun
            | Rule::RollingTooFewClusters
            | Rule::RequiredGate
            | Rule::RolloutPolicyCannotHold
            | Rule::Freeze
            | Rule::EvictionAbortsRun,
            _,
        ) => true,
        _ if rule.entry().basis != Basis::Fleet => true,
        (_, Subject::Run(change)) if change.latest().is_initialized() => false,
        (Rule::ApprovalEarly, Subject::Approval(change)) => {
            fleet.runs.get(&change.latest().spec.run).is_some()
        }
        (Rule::RunPlacementMissing, _) => fleet.placement().is_some(),
        (Rule::FreezeExemption, _) => fleet.applicable_policies().any(|(_, policy)| policy.freeze.is_some()),
        _ => matches!(
            rule,
            Rule::RunPlacementType
                | Rule::RunStrategyInvalid
                | Rule::RunStageOverlap
                | Rule::RunClusterUnstaged
                | Rule::RunSortingLabel
                | Rule::RunSelection
                | Rule::RunTooLarge
                | Rule::RunLeftoverApproval
                | Rule::RunRollback
                | Rule::RunEmptyGate
                | Rule::RunEmptiesClusters
                | Rule::RunStaleContent
        ),
    }
}

/// What is unknown in place of a finding that is not proven.
fn doubt(finding: &Finding, subject: &Subject, fleet: &Fleet) -> Option<String> {
    let absent =
        |noun: &str, name: &str| format!("{noun} {}, which is not among the usable manifests", quoted(name));
    Some(match (finding.rule, subject) {
        (_, Subject::Run(change)) if change.latest().is_initialized() => return None,
        (Rule::SelectorUnchecked, Subject::Placement(change)) => {
            let at: usize = finding.field.trim_matches(|c: char| !c.is_ascii_digit()).parse().ok()?;
            let selector = change.latest().spec.resource_selectors.get(at)?;
            let api_version = format!("{}/{}", selector.group, selector.version);
            format!(
                "whether the hub serves kind {} in {}",
                quoted(&selector.kind),
                quoted(api_version.trim_start_matches('/'))
            )
        }
        (Rule::RunPlacementMissing, _) => absent("placement", &fleet.key.name),
        (Rule::RunStrategyMissing, Subject::Run(change)) => {
            absent("strategy", &change.latest().spec.strategy_name)
        }
        (Rule::ApprovalEarly, Subject::Approval(change)) => absent("run", &change.latest().spec.run),
        (Rule::RunLinkMissing, _) => "whether the hub has the run that this annotation names".into(),
        (Rule::RunNotScheduled, _) if fleet.clusters.is_empty() => {
            "whether the stages fit the clusters, since no MemberCluster is among the manifests".into()
        }
        (Rule::RunNotScheduled, _) => {
            "which clusters the scheduler picks, and whether the stages fit them".into()
        }
        (Rule::RunSnapshotMissing | Rule::RunSnapshotIncomplete, _) => {
            "whether the hub has this snapshot".into()
        }
        (rule, _) => format!("rule {}, which depends on what the hub has", rule.id()),
    })
}

/// Without a schedule, an overlap on clusters that may be selected is worth a warning.
fn possible_overlaps(run: &Run, fleet: &Fleet) -> Vec<Finding> {
    let strategy = fleet.strategies.get(&run.spec.strategy_name);
    let Some(strategy) =
        strategy.filter(|_| fleet.policy_snapshots.is_empty() || fleet.placement().is_none())
    else {
        return Vec::new();
    };
    let obstacles = stages::assign(&strategy.spec, &forecast::eligible(fleet), &fleet.clusters).err();
    let overlaps = obstacles.into_iter().flatten().filter(|obstacle| obstacle.cause == Cause::StageOverlap);
    let warning = |message| Finding {
        excused: true,
        ..Finding::new(Rule::RunStageOverlap, "spec.stagedRolloutStrategyName", message)
    };
    overlaps
        .map(|overlap| {
            warning(format!("the run fails if the placement picks these clusters: {}", overlap.message))
        })
        .collect()
}
