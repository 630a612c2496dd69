//! Deletes and evictions, which empty clusters at once and outside any run.

use super::policy::objection_to_change;
use super::{Context, Findings, Rule};
use crate::api::keys::{CONFIRM_DELETION, CONFIRM_REMOVAL};
use crate::api::{Binding, Confirmations, Eviction, Kind, Placement, STORAGE_VERSION};
use crate::model::PlacementModel;
use crate::text::{counted, quoted};

/// Kubernetes' namespace controller and garbage collector, and both without service accounts of their own.
const KUBE_CONTROLLERS: [&str; 3] = [
    "system:serviceaccount:kube-system:namespace-controller",
    "system:serviceaccount:kube-system:generic-garbage-collector",
    "system:kube-controller-manager",
];

/// The taint that `kubectl fleet draincluster` sets before it evicts.
const CORDON: &str = "cordon-key";

pub fn check_placement(placement: &Placement, context: Context, out: &mut Findings) {
    let model = context.model;
    let occupied = model.deployed().occupied_clusters();
    if occupied.is_empty() || placement.metadata.is_deleting() || placement.abandons() {
        return;
    }
    let mut effect = format!("this empties {} at once", counted(occupied.len(), "cluster"));
    let objection = objection_to_change(occupied, context);
    if let Some(objection) = &objection {
        effect += &format!(", although {objection}");
    }
    let guardian = guardian(model);
    let is_excused = KUBE_CONTROLLERS.contains(&context.user) && guardian.is_none();
    if is_excused || is_confirmed(placement) {
        if objection.is_some() {
            out.add(Rule::DeleteUnderPolicy, "metadata.name", effect);
        }
        return;
    }

    let way_out = if model.placement().is_some_and(Placement::abandons) {
        let key = placement.metadata.key();
        let resource =
            format!("{}.{STORAGE_VERSION}.{}", Kind::Placement.plural(key.scope()), Kind::Placement.group());
        let namespace = key.namespace.map(|it| format!(" -n {it}")).unwrap_or_default();
        format!(
            "A delete through v1 erases its deleteStrategy Abandon. To keep the objects: kubectl delete {resource} {}{namespace}",
            key.name
        )
    } else {
        format!(
            "A forced apply deletes a placement whose type it cannot change. If it is meant, first: {}",
            confirming(placement)
        )
    };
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

/// A reason that the placement was created with was for the deletion of an earlier one.
fn is_confirmed(placement: &Placement) -> bool {
    let meta = &placement.metadata;
    meta.deletion_confirmation().is_some_and(|reason| !Confirmations::of(meta).has(reason))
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
            && !is_confirmed(placement)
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
pub fn is_planned(eviction: &Eviction, model: &PlacementModel) -> bool {
    let is_drained = model.member(&eviction.spec.cluster_name).is_some_and(|member| {
        member.metadata.removal_confirmation().is_some()
            && member.spec.taints.iter().any(|taint| taint.key == CORDON)
    });
    is_drained || eviction.metadata.removal_confirmation().is_some()
}

pub fn check_eviction(eviction: &Eviction, context: Context, out: &mut Findings) {
    let model = context.model;
    let cluster = eviction.spec.cluster_name.as_str();
    if is_planned(eviction, model) || !model.deployed().occupied_clusters().contains(&cluster) {
        return;
    }
    if let Some(objection) = objection_to_change([cluster], context) {
        let message = format!(
            "this empties cluster {}, although {objection}. If that is meant, give the eviction annotation \
             {CONFIRM_REMOVAL}: REASON, or give it to the member cluster before a drain",
            quoted(cluster)
        );
        out.add(Rule::EvictionUnderPolicy, "spec.clusterName", message);
    }
}
