//! Which objects KubeFleet waits for. Of any other, it reports a cluster as done once the object is applied.

use crate::api::Manifest;

/// Whether the member agent follows the object until it is available, or knows that it is so once it is stored.
pub fn is_awaited(object: &Manifest) -> bool {
    let [group, kind, ..] = object.identity();
    match (group, kind) {
        ("", "Service") => object.0["spec"]["type"] != "ExternalName",
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ControllerRevision")
        | ("apiextensions.k8s.io", "CustomResourceDefinition")
        | ("policy", "PodDisruptionBudget")
        | ("", "Namespace" | "Secret" | "ConfigMap" | "ServiceAccount" | "LimitRange" | "ResourceQuota")
        | ("rbac.authorization.k8s.io", "Role" | "ClusterRole" | "RoleBinding" | "ClusterRoleBinding")
        | ("networking.k8s.io", "NetworkPolicy" | "IngressClass")
        | ("storage.k8s.io", "CSIDriver" | "CSINode" | "StorageClass" | "CSIStorageCapacity")
        | ("scheduling.k8s.io", "PriorityClass") => true,
        _ => false,
    }
}
