//! Untrusted writes to bindings.
//!
//! Every write of KubeFleet's own controllers passes these rules, so a hub agent that nobody marked as
//! trusted still works. That is why they do not ask that states only move forward, that referenced
//! objects exist, or that a deleting binding stays as it is: the controllers break each of those.

use super::deletion;

use super::{Change, Context, Findings, Rule, churn};
use crate::api::keys::{PARENT_PLACEMENT, PREVIOUS_BINDING_STATE, VELERO_RESTORE};
use crate::api::{
    Binding, BindingSpec, BindingState, ClusterStatus, Overrides, Placement, Run, index_in_master_name,
    index_in_policy_name,
};
use crate::model::PlacementModel;
use crate::model::plan::progress::progress;
use crate::rollout::gates::Gates;
use crate::rollout::mode::Mode;
use crate::text::quoted;

const STATE: &str = "spec.state";
const SNAPSHOT: &str = "spec.resourceSnapshotName";

pub fn check(change: &Change<Binding>, context: Context, out: &mut Findings) {
    let model = context.model;
    match change {
        Change::Create(new) => {
            check_fields(new, out);
            check_no_twin(new, model, out);
            if new.spec.state != BindingState::Scheduled && matches!(context.settings.mode, Mode::Restore(_))
            {
                let state = quoted(new.spec.state.as_str());
                let message = format!("the binding is restored as {state}, outside any run");
                return out.add(Rule::BindingRestored, STATE, message);
            }
            check_unbound(new, out);
            check_apply_strategy(None, new, context, out);
        }
        Change::Update { old, new } => {
            out.add_changed(Some(old), new, check_fields);
            check_identity_kept(old, new, out);
            check_state_change(old, new, out);
            check_content_change(old, new, context, out);
            check_apply_strategy(Some(old), new, context, out);
        }
        Change::Delete(old) => {
            deletion::check_binding(old, context, out);
            churn::check_binding_delete(old, context, out);
        }
    }
}

fn check_fields(binding: &Binding, out: &mut Findings) {
    let spec = &binding.spec;
    let placement = binding.metadata.parent_placement();
    if placement.is_empty() {
        let message = format!("label {PARENT_PLACEMENT} must name the placement");
        out.add(Rule::BindingIdentity, "metadata.labels", message);
    } else if index_in_policy_name(placement, &spec.scheduling_policy_snapshot_name).is_none() {
        let policy = quoted(&spec.scheduling_policy_snapshot_name);
        let message = format!("{policy} is no policy snapshot of placement {}", quoted(placement));
        out.add(Rule::BindingIdentity, "spec.schedulingPolicySnapshotName", message);
    }
    if spec.target_cluster.is_empty() {
        out.add(Rule::BindingIdentity, "spec.targetCluster", "a binding must name its cluster");
    } else if spec.cluster_decision.cluster_name != spec.target_cluster || !spec.cluster_decision.selected {
        let message =
            format!("the decision must be the one that selected cluster {}", quoted(&spec.target_cluster));
        out.add(Rule::BindingIdentity, "spec.clusterDecision", message);
    }
    let snapshot = &spec.resource_snapshot_name;
    let fault = match &spec.state {
        BindingState::Other(state) => {
            let message = format!("{} is no state. Use Scheduled, Bound or Unscheduled", quoted(state));
            return out.add(Rule::BindingState, STATE, message);
        }
        BindingState::Bound if snapshot.is_empty() => "a Bound binding must name a snapshot",
        BindingState::Scheduled if !snapshot.is_empty() => {
            "a Scheduled binding has no snapshot; the rollout sets one as it binds it"
        }
        _ if snapshot.is_empty() || index_in_master_name(placement, snapshot).is_some() => return,
        _ => &format!("{} is no resource snapshot of placement {}", quoted(snapshot), quoted(placement)),
    };
    out.add(Rule::BindingSnapshot, SNAPSHOT, fault);
}

fn check_unbound(new: &Binding, out: &mut Findings) {
    if matches!(new.spec.state, BindingState::Bound | BindingState::Unscheduled) {
        let mut message =
            "a new binding starts as Scheduled, and a run or rolling update binds it".to_owned();
        if new.metadata.label(VELERO_RESTORE).is_some() {
            message += ". To restore a backup, start fleetgate with --restoring first";
        }
        out.add(Rule::BindingState, STATE, message);
    } else if *new.spec.overrides != Overrides::default() {
        let message = "a new binding has no override snapshots; the rollout sets them as it binds it";
        out.add(Rule::BindingSnapshot, "spec", message);
    }
}

fn check_no_twin(new: &Binding, model: &PlacementModel, out: &mut Findings) {
    let is_twin = |other: &&Binding| {
        other.spec.target_cluster == new.spec.target_cluster
            && other.metadata.name != new.metadata.name
            && !other.metadata.is_deleting()
    };
    let Some(twin) = model.bindings.iter().find(is_twin) else { return };
    let twin = quoted(&twin.metadata.name);
    let cluster = quoted(&new.spec.target_cluster);
    let message = format!(
        "binding {twin} already puts this placement on cluster {cluster}, \
         and a second one would halt its rollout"
    );
    out.add(Rule::BindingDuplicate, "spec.targetCluster", message);
}

fn check_identity_kept(old: &Binding, new: &Binding, out: &mut Findings) {
    let identities = [
        ("metadata.labels", "placement", old.metadata.parent_placement(), new.metadata.parent_placement()),
        ("spec.targetCluster", "cluster", &old.spec.target_cluster, &new.spec.target_cluster),
    ];
    for (field, noun, was, is) in identities {
        if !was.is_empty() && was != is {
            let fix = "To move a workload, change the placement's policy";
            let message = format!("a binding stays with its {noun}, {}. {fix}", quoted(was));
            out.add(Rule::BindingIdentity, field, message);
        }
    }
}

fn check_state_change(old: &Binding, new: &Binding, out: &mut Findings) {
    use BindingState::{Bound, Scheduled, Unscheduled};
    let previous = old.metadata.annotation(PREVIOUS_BINDING_STATE);
    let changes_more = || old.spec != BindingSpec { state: old.spec.state.clone(), ..new.spec.clone() };
    let fault = match (&old.spec.state, &new.spec.state) {
        (Bound, Scheduled) => {
            "a Bound binding does not go back to Scheduled. To empty the cluster, evict the placement"
        }
        (Scheduled | Bound, Unscheduled) if new.metadata.annotation(PREVIOUS_BINDING_STATE).is_none() => {
            &format!(
                "without annotation {PREVIOUS_BINDING_STATE} the scheduler fails when it picks this cluster \
                 again. To drop a cluster, change the placement's policy"
            )
        }
        (Scheduled | Bound, Unscheduled) if changes_more() => {
            "a write that unschedules a binding changes nothing else in its spec"
        }
        (Unscheduled, state @ (Scheduled | Bound)) if previous != Some(state.as_str()) => &format!(
            "an Unscheduled binding returns only to the state in its annotation {PREVIOUS_BINDING_STATE}"
        ),
        _ => return,
    };
    out.add(Rule::BindingState, STATE, fault);
}

fn check_content_change(old: &Binding, new: &Binding, context: Context, out: &mut Findings) {
    let was = &old.spec;
    let is = &new.spec;
    let moves = was.resource_snapshot_name != is.resource_snapshot_name || was.overrides != is.overrides;
    let reschedules = was.scheduling_policy_snapshot_name != is.scheduling_policy_snapshot_name
        || was.cluster_decision != is.cluster_decision;
    if reschedules && (moves || was.apply_strategy != is.apply_strategy) {
        let message =
            "one write changes both the scheduling decision and what is rolled out, which no controller does";
        out.add(Rule::BindingMixedWrite, "spec", message);
    }
    let binds = is.state == BindingState::Bound
        && !matches!(was.state, BindingState::Bound | BindingState::Unscheduled);
    if moves && (old.is_unscheduled() || is.state != BindingState::Bound) {
        let message =
            "the snapshot and overrides change only on a selected binding, in a write that binds it";
        out.add(Rule::BindingSnapshot, SNAPSHOT, message);
    } else if (moves || binds) && context.model.placement().is_some_and(Placement::is_staged) {
        check_stage_reached(is, context, out);
    }
}

fn reached_cluster<'a>(run: &'a Run, cluster: &str, context: Context<'a>) -> Option<&'a ClusterStatus> {
    Gates::of(run, context.model, context.now).ok()?.reached_cluster(cluster)
}

fn check_stage_reached(spec: &BindingSpec, context: Context, out: &mut Findings) {
    let model = context.model;
    let cluster = quoted(&spec.target_cluster);
    let placement = quoted(&model.key.name);
    let mut fault =
        format!("placement {placement} is released by staged runs, and none is active. Create a run");
    for run in model.runs_under_way() {
        let name = quoted(&run.metadata.name);
        let snapshot = run.snapshot_name();
        fault = match reached_cluster(run, &spec.target_cluster, context) {
            Some(record)
                if spec.resource_snapshot_name == snapshot && *spec.overrides == record.overrides =>
            {
                return;
            }
            Some(_) => format!(
                "run {name} releases {} with its own overrides to cluster {cluster}. \
                 For other content, create a new run",
                quoted(&snapshot)
            ),
            None => format!(
                "run {name} has not reached cluster {cluster} (it is at: {}), so this would jump \
                 a stage or an approval. Let the run move it",
                progress(run)
            ),
        };
    }
    out.add(Rule::BindingStageJump, SNAPSHOT, fault);
}

fn check_apply_strategy(old: Option<&Binding>, new: &Binding, context: Context, out: &mut Findings) {
    let model = context.model;
    let written = new.spec.apply_strategy;
    if written == old.and_then(|old| old.spec.apply_strategy) {
        return;
    }
    let fault = match model.placement() {
        _ if written.is_none() => "the apply strategy cannot be removed from a binding",
        None => return,
        Some(placement) if placement.is_staged() && old.is_some() => {
            let has_brought = |run| reached_cluster(run, &new.spec.target_cluster, context).is_some();
            if model.runs_under_way().any(|run| run.status.applied_strategy == written && has_brought(run)) {
                return;
            }
            "under External, an apply strategy reaches a cluster only with a run, in that cluster's stage"
        }
        Some(placement) if written == Some(placement.spec.apply_strategy()) => return,
        Some(_) => "a binding has its placement's apply strategy, with every default filled in",
    };
    let message = format!("{fault}. Change it on placement {}", quoted(&model.key.name));
    out.add(Rule::BindingApplyStrategy, "spec.applyStrategy", message);
}
