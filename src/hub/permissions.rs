//! The permissions that fleetgate needs. The chart's RBAC is generated from them.

#[cfg(any(test, feature = "sandbox"))]
use k8s_openapi::api::rbac::v1::PolicyRule;

use super::watch::WATCHED;
use crate::api::Kind;
use crate::rollout::mode::Loops;

pub const LEADER_LEASE: &str = "fleetgate-leader";
pub const TLS_SECRET: &str = "fleetgate-tls";
pub const WEBHOOK_CONFIGURATION: &str = "fleetgate";

/// What this replica has been asked to do.
#[derive(Clone, Copy, Default)]
pub struct Duties {
    pub registers: bool,
    pub loops: Loops,
    pub keeps_secret: bool,
    pub publishes_ca: bool,
    /// It has an endpoints file, and so writes verdicts.
    pub has_endpoints: bool,
    /// Never asked for at start: without the right, a failed run stays held and says why.
    pub rolls_back: bool,
}

/// One RBAC rule.
#[derive(PartialEq)]
pub(super) struct Permission {
    pub group: &'static str,
    pub resources: Vec<String>,
    pub verbs: &'static [&'static str],
    pub name: Option<&'static str>,
    /// Needed only in fleetgate's own namespace.
    pub is_local: bool,
}

impl Permission {
    fn on(group: &'static str, resources: &[&str], verbs: &'static [&'static str]) -> Self {
        let resources = resources.iter().map(|&name| name.to_owned()).collect();
        Self { group, resources, verbs, name: None, is_local: false }
    }

    fn on_kind(kind: Kind, verbs: &'static [&'static str]) -> Self {
        Self { resources: kind.plurals(), ..Self::on(kind.group(), &[], verbs) }
    }

    fn on_status(kind: Kind) -> Self {
        let resources = kind.plurals().into_iter().map(|plural| plural + "/status").collect();
        Self { resources, ..Self::on_kind(kind, &["patch"]) }
    }

    fn local(self) -> Self {
        Self { is_local: true, ..self }
    }

    fn named(self, name: &'static str) -> Self {
        Self { name: Some(name), ..self }
    }
}

/// The rules, for a Role or a ClusterRole, that `duties` needs and `without` does not.
#[cfg(any(test, feature = "sandbox"))]
pub fn rules(duties: Duties, without: Option<Duties>, is_local: bool) -> Vec<PolicyRule> {
    let granted = without.map(permissions).unwrap_or_default();
    let mut needed = permissions(duties);
    needed.retain(|needed| needed.is_local == is_local && !granted.contains(needed));
    let rule = |needed: Permission| PolicyRule {
        api_groups: Some(vec![needed.group.into()]),
        resources: Some(needed.resources),
        verbs: needed.verbs.iter().map(|&verb| verb.into()).collect(),
        resource_names: needed.name.map(|name| vec![name.into()]),
        non_resource_urls: None,
    };
    needed.into_iter().map(rule).collect()
}

pub(super) fn permissions(duties: Duties) -> Vec<Permission> {
    let both = ["validatingwebhookconfigurations", "mutatingwebhookconfigurations"];
    let configurations = |verbs| Permission::on("admissionregistration.k8s.io", &both, verbs);
    let secrets = |verbs| Permission::on("", &["secrets"], verbs).local();
    let mut needed: Vec<_> =
        WATCHED.into_iter().map(|kind| Permission::on_kind(kind, &["get", "list", "watch"])).collect();
    needed.extend([
        Permission::on_kind(Kind::RolloutPolicy, &["get", "list", "watch"]),
        // To see that the object of a warning was stored, before an Event is written for it.
        Permission::on_kind(Kind::Eviction, &["get"]),
        Permission::on_kind(Kind::Envelope, &["get"]),
        Permission::on_kind(Kind::Budget, &["get"]),
        Permission::on_kind(Kind::Override, &["get", "list", "watch"]),
        Permission::on("", &["namespaces"], &["get", "list", "watch"]),
        // To keep the snapshots of releases and prune the others, and to mark the newest for the next run.
        Permission::on_kind(Kind::OverrideSnapshot, &["list", "watch", "patch"]),
        Permission::on_kind(Kind::ResourceSnapshot, &["patch", "delete"]),
        // To stop a superseded run, once its successor's author is known to be allowed to.
        Permission::on_kind(Kind::Run, &["patch"]),
        Permission::on("authorization.k8s.io", &["subjectaccessreviews"], &["create"]),
        Permission::on("", &["events"], &["create"]),
        configurations(&["get", "list", "watch"]).named(WEBHOOK_CONFIGURATION),
        Permission::on("coordination.k8s.io", &["leases"], &["get", "list", "create", "update", "delete"])
            .local(),
    ]);
    if duties.keeps_secret {
        needed.push(secrets(&["get", "list", "watch", "update"]).named(TLS_SECRET));
        // RBAC cannot limit a create by name.
        needed.push(secrets(&["create"]));
    }
    if duties.publishes_ca {
        needed.push(configurations(&["update"]).named(WEBHOOK_CONFIGURATION));
    }
    if duties.has_endpoints || duties.loops.staged {
        needed.push(Permission::on_status(Kind::Approval));
    }
    if duties.rolls_back {
        needed.push(Permission::on_kind(Kind::Run, &["create"]));
    }
    if duties.loops.auto_release {
        needed.extend([
            Permission::on_kind(Kind::Run, &["create", "delete"]),
            // To record why a change is not starting.
            Permission::on_kind(Kind::Placement, &["patch"]),
            // To catch a cluster up.
            Permission::on_kind(Kind::Binding, &["patch"]),
            Permission::on_status(Kind::Binding),
            Permission::on_kind(Kind::ResourceSnapshot, &["create"]),
            Permission::on("*", &["*"], &["list", "watch"]),
        ]);
    }
    if duties.registers {
        needed.push(configurations(&["create"]));
    }
    if duties.loops.staged {
        needed.push(Permission::on_status(Kind::Run));
        needed.push(Permission::on_kind(Kind::Approval, &["create", "delete"]));
    }
    if duties.loops.rolling.is_some() {
        needed.push(Permission::on("*", &["*"], &["watch"]));
        // To record that a confirmation is spent.
        needed.push(Permission::on_kind(Kind::Placement, &["patch"]));
    }
    if duties.loops.staged || duties.loops.rolling.is_some() {
        needed.extend([
            Permission::on_status(Kind::Binding),
            Permission::on_kind(Kind::Binding, &["patch", "delete"]),
            Permission::on_kind(Kind::ResourceSnapshot, &["create"]),
            // A snapshot holds whatever its placement selects, Secrets included. Never `get`, which on
            // subresources such as pods/exec and nodes/proxy is the right to run commands.
            Permission::on("*", &["*"], &["list"]),
        ]);
    }
    needed
}
