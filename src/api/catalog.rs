//! The kinds that a hub serves, and which of them KubeFleet places.

use std::collections::HashSet;

use super::{CLUSTER_GROUP, PLACEMENT_GROUP, ResourceSelector, Scope};

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// Within a group, more preferred versions come first.
    pub kinds: Vec<ServedKind>,
    /// Groups and versions whose server does not answer, so that their kinds are unknown.
    pub unavailable: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ServedKind {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub scope: Scope,
    pub watchable: bool,
}

impl Catalog {
    /// The selected kind in each version that serves it, the preferred one first.
    pub fn versions<'a>(&'a self, group: &'a str, kind: &'a str) -> impl Iterator<Item = &'a ServedKind> {
        self.kinds.iter().filter(move |served| served.kind == kind && served.group == group)
    }

    /// Each kind once, at its preferred version.
    pub fn preferred(&self) -> impl Iterator<Item = &ServedKind> {
        let mut seen = HashSet::new();
        self.kinds.iter().filter(move |kind| seen.insert((&kind.group, &kind.kind)))
    }

    pub fn find<'a>(&'a self, selector: &'a ResourceSelector) -> Option<&'a ServedKind> {
        self.versions(&selector.group, &selector.kind).find(|served| served.version == selector.version)
    }

    pub fn is_unavailable(&self, selector: &ResourceSelector) -> bool {
        self.unavailable.contains(&(selector.group.clone(), selector.version.clone()))
    }
}

/// Kinds that the hub agent leaves out of every snapshot by default.
pub fn is_skipped_kind(group: &str, kind: &str) -> bool {
    match group {
        CLUSTER_GROUP | "events.k8s.io" | "coordination.k8s.io" | "metrics.k8s.io" => true,
        "placement.kubefleet.dev" => true,
        PLACEMENT_GROUP => !is_envelope(group, kind),
        "" => matches!(kind, "Pod" | "Node" | "Event"),
        "networking.fleet.azure.com" => {
            matches!(kind, "ServiceImport" | "TrafficManagerProfile" | "TrafficManagerBackend")
        }
        _ => false,
    }
}

pub fn is_envelope(group: &str, kind: &str) -> bool {
    group == PLACEMENT_GROUP && matches!(kind, "ResourceEnvelope" | "ClusterResourceEnvelope")
}

/// Namespaces whose content the hub agent refuses to place.
pub fn is_reserved_namespace(name: &str) -> bool {
    name == "default" || name.starts_with("kube-") || name.starts_with("fleet-")
}
