//! Deletes and evictions, which empty clusters at once and outside any run.

use super::policy::objection_to_change;
use super::{Context, Findings, Rule};
use crate::api::keys::{CONFIRM_DELETION, CONFIRM_REMOVAL};
use crate::api::{Act, Binding, Confirmations, Eviction, Kind, MemberCluster, Placement};
use crate::model::PlacementModel;
use crate::text::{counted, quoted};

/// Kubernetes' namespace controller and garbage collector, and both without service accounts of their own.
const KUBE_CONTROLLERS: [&str; 3] = [
    "system:serviceaccount:kube-system:namespace-controller",
    "system:serviceaccount:kube-system:generic-garbage-collector",
    "system:kube-controller-manager",
];

pub fn check_placement(placement: &Placement, context: Context, out: &mut Findings) {
    let model = context.model;
    let occupied = model.deployed().occupied_clusters();
    if occupied.is_empty() || placement.metadata.is_deleting() {
        return;
    }
    let mut effect = format!("this empties {} at once", counted(occupied.len(), "cluster"));
    let objection = objection_to_change(occupied, context);
    if let Some(objection) = &objection {
        effect += &format!(", although {objection}");
    }
    let guardian = guardian(model);
    let is_excused = KUBE_CONTROLLERS.contains(&context.user) && guardian.is_none();
    if is_excused || is_confirmed(placement, context) {
        if objection.is_some() {
            out.add(Rule::DeleteUnderPolicy, "metadata.name", effect);
        }
        return;
    }

    let mut way_out = format!(
        "A forced apply does this too, and may not create the placement again, so for another type make a second one. \
         To empty the clusters, first: {}",
        confirming(placement)
    );
    if model.placement().is_some_and(Placement::abandons) {
        way_out.insert_str(0, "KubeFleet does not act on deleteStrategy Abandon. ");
    }
    match guardian {
        None => out.add(Rule::DeleteUnconfirmed, "metadata.name", format!("{effect}. {way_out}")),
        Some(policy) => {
            let message = format!("{effect}, and policy {} has protectDeletion. {way_out}", quoted(policy));
            out.add(Rule::DeleteProtected, "metadata.name", message);
        }
    }
}

/// A policy that wants a confirmation from Kubernetes' own controllers too. One with faults may be such a one.
fn guardian(model: &PlacementModel) -> Option<&str> {
    let mut policies = model.policy().each();
    policies.find(|(_, policy)| policy.protect_deletion || !policy.faults.is_empty()).map(|(name, _)| name)
}

/// A reason that was given while fleetgate was down has no record yet.
fn is_confirmed(placement: &Placement, context: Context) -> bool {
    let record = Confirmations::of(&placement.metadata);
    let act = placement.metadata.deletion_confirmation().map(Act::Deletion);
    act.is_some_and(|act| record.is_open(act, context.now) || !record.has(act))
}

fn confirming(placement: &Placement) -> String {
    let meta = &placement.metadata;
    let reason = if meta.deletion_confirmation().is_some() { "NEW-REASON --overwrite" } else { "REASON" };
    format!("kubectl annotate {} {CONFIRM_DELETION}={reason}", meta.key().kubectl_args(Kind::Placement))
}

pub fn check_binding(binding: &Binding, context: Context, out: &mut Findings) {
    let Some(placement) = context.model.placement().filter(|it| !it.metadata.is_deleting()) else { return };
    if !binding.is_selected() || binding.snapshot_index().is_none() {
        return;
    }
    let cluster = binding.spec.target_cluster.as_str();
    let effect = format!("this empties cluster {}", quoted(cluster));
    // The namespace controller deletes a placement's bindings whether or not the placement goes.
    if KUBE_CONTROLLERS.contains(&context.user) {
        if let Some(policy) = guardian(context.model)
            && !is_confirmed(placement, context)
        {
            let message = format!(
                "{effect}, and policy {} has protectDeletion. If it is meant, first: {}",
                quoted(policy),
                confirming(placement)
            );
            out.add(Rule::DeleteProtected, "metadata.name", message);
        }
    } else if binding.metadata.removal_confirmation().is_none()
        && let Some(objection) = objection_to_change([cluster], context)
    {
        let message = format!(
            "{effect}, although {objection}. If that is meant, first annotate the binding with {CONFIRM_REMOVAL}=REASON"
        );
        out.add(Rule::EvictionUnderPolicy, "spec.targetCluster", message);
    }
}

/// A drain writes its own evictions, so its reason is on the cluster, and counts while that is cordoned.
pub fn is_planned(eviction: &Eviction, context: Context) -> bool {
    let is_drained = |member: &MemberCluster| {
        let act = member.metadata.removal_confirmation().map(Act::Drain);
        member.is_cordoned()
            && act.is_some_and(|act| Confirmations::of(&member.metadata).is_open(act, context.now))
    };
    eviction.metadata.removal_confirmation().is_some()
        || context.model.member(&eviction.spec.cluster_name).is_some_and(is_drained)
}

pub fn check_eviction(eviction: &Eviction, context: Context, out: &mut Findings) {
    let model = context.model;
    let cluster = eviction.spec.cluster_name.as_str();
    if is_planned(eviction, context) || !model.deployed().occupied_clusters().contains(&cluster) {
        return;
    }
    if let Some(objection) = objection_to_change([cluster], context) {
        let message = format!(
            "this empties cluster {}, although {objection}. If that is meant, give the eviction annotation \
             {CONFIRM_REMOVAL}: REASON, or before a drain give the member cluster a new one",
            quoted(cluster)
        );
        out.add(Rule::EvictionUnderPolicy, "spec.clusterName", message);
    }
}
