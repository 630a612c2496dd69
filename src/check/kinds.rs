//! The kinds that a hub is known to serve without asking it: Kubernetes' own, and the CRDs among the files.

use std::cmp::Reverse;

use kube_core::Version;
use serde_json::Value;

use super::node::Node;
use crate::api::{Catalog, ResourceSelector, Scope, ServedKind};
use crate::text::nearest;

/// For each group at v1, its cluster-scoped kinds and its namespaced ones.
const BUILT_IN: &[(&str, &str, &str)] = &[
    (
        "",
        "Namespace Node PersistentVolume",
        "ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod PodTemplate ReplicationController \
         ResourceQuota Secret Service ServiceAccount",
    ),
    ("apps", "", "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet"),
    ("batch", "", "CronJob Job"),
    ("policy", "", "PodDisruptionBudget"),
    ("apiextensions.k8s.io", "CustomResourceDefinition", ""),
    ("networking.k8s.io", "IngressClass", "Ingress NetworkPolicy"),
    ("rbac.authorization.k8s.io", "ClusterRole ClusterRoleBinding", "Role RoleBinding"),
    ("scheduling.k8s.io", "PriorityClass", ""),
    ("storage.k8s.io", "StorageClass", ""),
];

/// The rules do not read the plural.
fn served(group: &str, version: &str, kind: &str, scope: Scope) -> ServedKind {
    let [group, version, kind] = [group, version, kind].map(str::to_owned);
    ServedKind { group, version, kind, plural: String::new(), scope, watchable: true }
}

pub fn built_in() -> Catalog {
    let mut catalog = Catalog::default();
    for &(group, cluster, namespaced) in BUILT_IN {
        for (kinds, scope) in [(cluster, Scope::Cluster), (namespaced, Scope::Namespaced)] {
            catalog.kinds.extend(kinds.split_whitespace().map(|kind| served(group, "v1", kind, scope)));
        }
    }
    catalog
}

/// The preferred version first.
pub fn defined_by(crd: &Node) -> Vec<ServedKind> {
    let group = crd.text(&["spec", "group"]);
    let kind = crd.text(&["spec", "names", "kind"]);
    let scope = if crd.text(&["spec", "scope"]) == "Cluster" { Scope::Cluster } else { Scope::Namespaced };
    let versions = crd.get("spec").and_then(|spec| spec.get("versions")).map_or(&[][..], Node::items);
    let is_served = |version: &&Node| version.get("served").map(Node::to_value) == Some(Value::Bool(true));
    let mut names: Vec<_> = versions.iter().filter(is_served).map(|served| served.text(&["name"])).collect();
    names.sort_by_key(|&name| Reverse(Version::parse(name).priority()));
    names.into_iter().map(|version| served(group, version, kind, scope)).collect()
}

/// Whether `catalog` settles what a hub would say to this selector.
pub fn settles(catalog: &Catalog, selector: &ResourceSelector) -> bool {
    // No CRD can join a group without a dot, so a near miss of a built-in kind there is a mistake.
    let is_closed = |(group, ..): &(&str, &str, &str)| *group == selector.group && !group.contains('.');
    let names =
        BUILT_IN.iter().flat_map(|(_, cluster, namespaced)| cluster.split(' ').chain(namespaced.split(' ')));
    let is_in_closed_group = selector.version == "v1" && BUILT_IN.iter().any(is_closed);
    catalog.find(selector).is_some() || (is_in_closed_group && nearest(&selector.kind, names).is_some())
}
