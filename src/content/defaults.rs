//! Which fields the hub may add to an object that a file describes.

use super::patch::{Miss, MissKind, steps};
use crate::api::Manifest;

/// Kinds that have no defaults but [`DEFAULTED`].
const KNOWN: &str = "Namespace ConfigMap Secret ServiceAccount Service Deployment StatefulSet DaemonSet \
    Role RoleBinding ClusterRole ClusterRoleBinding ResourceQuota";

/// The fields of those kinds that the API server fills in, at whatever depth.
const DEFAULTED: &str = "apiGroup apiVersion allocateLoadBalancerNodePorts clusterIPs creationTimestamp \
    defaultMode dnsPolicy expirationSeconds externalTrafficPolicy failureThreshold finalizers fsType \
    imagePullPolicy internalTrafficPolicy ipFamilies ipFamilyPolicy kind maxSurge maxUnavailable metadata \
    partition path periodSeconds persistentVolumeClaimRetentionPolicy podManagementPolicy \
    progressDeadlineSeconds protocol replicas resources restartPolicy revisionHistoryLimit rollingUpdate \
    schedulerName scheme securityContext serviceAccount serviceAccountName sessionAffinity \
    sessionAffinityConfig spec strategy successThreshold targetPort terminationGracePeriodSeconds \
    terminationMessagePath terminationMessagePolicy timeoutSeconds type updateStrategy volumeMode \
    whenDeleted whenScaled";

pub fn could_supply(object: &Manifest, miss: &Miss) -> bool {
    let is_in = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
    let steps = steps(&miss.path);
    let group = object.group_and_version().0;
    let is_known = is_in(KNOWN, object.kind()) && ["", "apps", "rbac.authorization.k8s.io"].contains(&group);
    match &steps.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        _ if !matches!(miss.kind, MissKind::Parent | MissKind::Target) => false,
        ["metadata", "labels", ..] => is_in("Namespace Job ReplicationController", object.kind()),
        ["metadata", "annotations", ..] => object.kind() == "DaemonSet",
        ["data", ..] if is_known => false,
        [.., field] if is_known => is_in(DEFAULTED, field),
        _ => true,
    }
}
