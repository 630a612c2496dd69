//! The way out of a denial for an object that is applied from Git, where a typed command fixes nothing.

use super::finding::Finding;
use super::table::Rule;
use crate::api::keys::FIELD_MANAGER;
use crate::api::{GitTool, Meta};

impl GitTool {
    /// What becomes of a commit that is refused only for now.
    fn retries(self) -> &'static str {
        match self {
            Self::Kustomization => "Flux keeps trying until then",
            Self::HelmRelease => {
                "A HelmRelease that is out of retries needs flux reconcile helmrelease --reset"
            }
            Self::ArgoCd => {
                "Argo CD gives up after five retries unless syncPolicy.retry says otherwise, so sync again then"
            }
        }
    }
}

/// For an object that is being created: one of our commands has made it, so the way out is a flag.
pub fn is_from_command(meta: &Meta) -> bool {
    meta.managed_fields.iter().any(|writer| writer.manager == FIELD_MANAGER)
}

/// Flux dry-runs a whole set against the hub as it is, applies runs before strategies, and prunes last.
fn fix(rule: Rule) -> Option<&'static str> {
    use Rule::*;
    Some(match rule {
        RunConflict => {
            "annotate the new run's manifest with fleetgate.dev/supersedes: \"*\", and add one run at a time. \
             That waits for a rollback"
        }
        RunRolledBack => {
            "commit the revert or the fix first, in a Kustomization or sync wave before the run's"
        }
        RunPlacementMissing | RunStrategyMissing | RunNotScheduled | RunPlacementType => {
            "keep runs in a Kustomization or sync wave of their own, after the one with the placement and \
             strategy"
        }
        RunStageOverlap | RunClusterUnstaged | RunSortingLabel | RunStrategyInvalid => {
            "a run is judged by the stored strategy, so commit a change to that first, or keep runs in a \
             later Kustomization or sync wave"
        }
        RunSpecChange | RunLinkChange | RunPlanOutdated | RunResumeMoved | RunRejected => {
            "give the run a new metadata.name"
        }
        RunStateChange => "write the run's state out as Run or Stop, or remove its manifest",
        RunSnapshotMissing => "remove resourceSnapshotIndex, or the manifest of a run that has ended",
        RunFollowsNeedsLoop => "remove the annotation, and the run can be synced once the other has ended",
        RunCannotFollow => {
            "remove the annotation to wait for the other run, or change it to fleetgate.dev/supersedes"
        }
        EditDuringRun | RollingDuringRun => {
            "set the run's state to Stop in a commit before this one, or wait until the run has ended"
        }
        Freeze => {
            "commit the run in state Initialize so that other changes can sync, or wait for the end of the freeze"
        }
        RolloutPolicyUnreadable => {
            "repair the policy in a commit of its own, since a whole commit is dry-run first"
        }
        FreezeExemption => {
            "remove the exemption from the manifest. A person has to give it, with fleetgate start --exempt"
        }
        CheckExemption => {
            "remove the exemption from the manifest. A person has to give it, with fleetgate start --exempt-checks"
        }
        RequiredGate => {
            "commit the strategy with its approval first, and give the run a new name if it exists"
        }
        PlacementLeavesNothing => "if the namespace or the objects are new too, commit those first",
        RunRenderFails => {
            "a run is judged by the stored overrides and objects, so commit a fix to those first, or keep \
             runs in a later Kustomization or sync wave"
        }
        DeleteUnconfirmed | DeleteProtected => {
            "put the placement back as it was, or commit annotation fleetgate.dev/confirm-deletion before its removal"
        }
        ActorForged => "remove that record from the manifest",
        _ => return None,
    })
}

pub fn add_fixes(denials: &mut [Finding], object: &Meta) {
    use Rule::*;
    let Some(tool) = GitTool::of(object) else { return };
    for finding in denials {
        if let Some(fix) = fix(finding.rule) {
            finding.message += &format!(". In Git: {fix}");
        }
        if matches!(finding.rule, RunFollowsNeedsLoop | EditDuringRun | RollingDuringRun | Freeze) {
            finding.message += &format!(". {}", tool.retries());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_denial_that_time_resolves_says_whether_the_tool_tries_again() {
        let advice = |rule, metadata| {
            let mut denials = [Finding::new(rule, "spec", "no")];
            add_fixes(&mut denials, &serde_json::from_value(metadata).unwrap());
            denials[0].message.clone()
        };
        let argo = json!({"annotations": {"argocd.argoproj.io/tracking-id": "shop"}});
        for (metadata, says) in [
            (json!({"labels": {"kustomize.toolkit.fluxcd.io/name": "shop"}}), "Flux keeps trying"),
            (
                json!({"managedFields": [{"manager": "helm-controller"}]}),
                "flux reconcile helmrelease --reset",
            ),
            (argo.clone(), "Argo CD gives up after five retries"),
        ] {
            assert!(advice(Rule::Freeze, metadata).contains(says), "{says}");
        }
        assert_eq!(advice(Rule::RunRejected, argo), "no. In Git: give the run a new metadata.name");
        assert_eq!(advice(Rule::Freeze, json!({})), "no");
    }
}
