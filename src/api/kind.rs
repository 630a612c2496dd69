//! The kinds that fleetgate knows, and their names in each scope.

pub const PLACEMENT_GROUP: &str = "placement.kubernetes-fleet.io";
pub const CLUSTER_GROUP: &str = "cluster.kubernetes-fleet.io";
pub const OWN_GROUP: &str = "fleetgate.dev";

/// The only version that has every field, and the one that KubeFleet stores.
pub const STORAGE_VERSION: &str = "v1beta1";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    Cluster,
    Namespaced,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Placement,
    Strategy,
    Run,
    Approval,
    Binding,
    PolicySnapshot,
    ResourceSnapshot,
    Override,
    OverrideSnapshot,
    Envelope,
    Budget,
    Eviction,
    MemberCluster,
    RolloutPolicy,
}

impl Kind {
    pub const ALL: [Self; 14] = [
        Self::Placement,
        Self::Strategy,
        Self::Run,
        Self::Approval,
        Self::Binding,
        Self::PolicySnapshot,
        Self::ResourceSnapshot,
        Self::Override,
        Self::OverrideSnapshot,
        Self::Envelope,
        Self::Budget,
        Self::Eviction,
        Self::MemberCluster,
        Self::RolloutPolicy,
    ];

    pub fn parse(group: &str, name: &str) -> Option<Self> {
        let is_named = |kind: &Self| kind.scopes().iter().any(|&scope| kind.name(scope) == name);
        Self::ALL.into_iter().find(|kind| kind.group() == group && is_named(kind))
    }

    pub fn group(self) -> &'static str {
        match self {
            Self::MemberCluster => CLUSTER_GROUP,
            Self::RolloutPolicy => OWN_GROUP,
            _ => PLACEMENT_GROUP,
        }
    }

    /// The stored version.
    pub fn version(self) -> &'static str {
        if self == Self::RolloutPolicy { "v1alpha1" } else { STORAGE_VERSION }
    }

    pub fn api_version(self) -> String {
        format!("{}/{}", self.group(), self.version())
    }

    pub fn scopes(self) -> &'static [Scope] {
        match self {
            Self::Budget | Self::Eviction | Self::MemberCluster | Self::RolloutPolicy => &[Scope::Cluster],
            _ => &[Scope::Cluster, Scope::Namespaced],
        }
    }

    pub fn name(self, scope: Scope) -> &'static str {
        let cluster_name = match self {
            Self::Placement => "ClusterResourcePlacement",
            Self::Strategy => "ClusterStagedUpdateStrategy",
            Self::Run => "ClusterStagedUpdateRun",
            Self::Approval => "ClusterApprovalRequest",
            Self::Binding => "ClusterResourceBinding",
            Self::PolicySnapshot => "ClusterSchedulingPolicySnapshot",
            Self::ResourceSnapshot => "ClusterResourceSnapshot",
            Self::Override => "ClusterResourceOverride",
            Self::OverrideSnapshot => "ClusterResourceOverrideSnapshot",
            Self::Envelope => "ClusterResourceEnvelope",
            Self::Budget => "ClusterResourcePlacementDisruptionBudget",
            Self::Eviction => "ClusterResourcePlacementEviction",
            Self::MemberCluster => "MemberCluster",
            Self::RolloutPolicy => "RolloutPolicy",
        };
        match scope {
            Scope::Cluster => cluster_name,
            Scope::Namespaced => cluster_name.trim_start_matches("Cluster"),
        }
    }

    /// The field that holds what users write.
    pub fn body(self) -> &'static str {
        if self == Self::Envelope { "data" } else { "spec" }
    }

    pub fn singular(self, scope: Scope) -> String {
        self.name(scope).to_ascii_lowercase()
    }

    pub fn plural(self, scope: Scope) -> String {
        let singular = self.singular(scope);
        singular.strip_suffix('y').map_or_else(|| format!("{singular}s"), |stem| format!("{stem}ies"))
    }

    pub fn plurals(self) -> Vec<String> {
        self.scopes().iter().map(|&scope| self.plural(scope)).collect()
    }
}
