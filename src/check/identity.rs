//! Which of fleetgate's kinds a document is, if any. A slip in its kind or version must not get it skipped.

use super::node::{Node, Origin};
use crate::api::schema::served_versions;
use crate::api::{CLUSTER_GROUP, Kind, OWN_GROUP, PLACEMENT_GROUP, Scope};
use crate::rules::{Finding, Rule};
use crate::text::{nearest, quoted};

const GROUPS: [&str; 3] = [PLACEMENT_GROUP, CLUSTER_GROUP, OWN_GROUP];
const TYPE_KEYS: [&str; 2] = ["apiVersion", "kind"];

/// KubeFleet's kinds that no rule reads.
const UNJUDGED: [(&str, &str); 6] = [
    (CLUSTER_GROUP, "InternalMemberCluster"),
    (PLACEMENT_GROUP, "AppliedWork"),
    (PLACEMENT_GROUP, "ClusterResourceOverrideSnapshot"),
    (PLACEMENT_GROUP, "ClusterResourcePlacementStatus"),
    (PLACEMENT_GROUP, "ResourceOverrideSnapshot"),
    (PLACEMENT_GROUP, "Work"),
];
/// Placements and member clusters were once served here. Other kinds still are.
const RETIRED_GROUP: &str = "fleet.azure.com";

pub struct Identity {
    pub kind: Kind,
    pub scope: Scope,
    pub version: &'static str,
}

/// Why a document that was meant to be a fleet object is none.
pub struct Misidentified {
    pub finding: Finding,
    /// The group and kind whose CRD would show that it is no slip.
    pub unless_served: Option<(String, String)>,
}

impl Misidentified {
    pub fn new(field: &str, message: impl Into<String>) -> Self {
        Self { finding: Finding::new(Rule::Undecodable, field, message), unless_served: None }
    }

    pub fn no_kind() -> Self {
        Self::new("kind", "this field is required")
    }
}

/// Two objects that have run together parse as the second, which may be of a kind that is skipped.
pub fn refuse_joined(node: &Node) -> Result<(), Misidentified> {
    let is_repeated = |key: &&str| node.entry(key).is_some_and(|entry| entry.origin == Origin::Repeated);
    let Some(key) = TYPE_KEYS.into_iter().find(is_repeated) else { return Ok(()) };
    Err(Misidentified::new(
        key,
        "this key is written twice, so one object hides another. Is a --- missing above it?",
    ))
}

pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or(api_version, |(group, _)| group)
}

pub fn looks_like_fleet(group: &str) -> bool {
    let receiver = group.to_lowercase().replace(['-', '_', '.'], "");
    let domain = group.split_once('.').map_or("", |(_, domain)| domain);
    ["kubernetesfleet", "kubefleet", "k8sfleet", "fleetgate"].iter().any(|name| receiver.contains(name))
        || nearest(group, GROUPS).is_some()
        || nearest(domain, ["kubernetes-fleet.io"]).is_some()
}

fn judged() -> impl Iterator<Item = (Kind, Scope)> {
    let kinds = Kind::ALL.into_iter().filter(|&kind| kind != Kind::OverrideSnapshot);
    kinds.flat_map(|kind| kind.scopes().iter().map(move |&scope| (kind, scope)))
}

/// `Ok(None)` for a document that no rule reads.
pub fn of(node: &Node) -> Result<Option<Identity>, Misidentified> {
    let entries = TYPE_KEYS.map(|key| {
        node.entry(key).or_else(|| node.entries().iter().find(|entry| entry.key.eq_ignore_ascii_case(key)))
    });
    let [api_version, name] = entries.map(|entry| entry.map_or("", |entry| entry.value.text(&[])));
    let group = group_of(api_version);
    let known = judged().find(|(kind, scope)| kind.name(*scope) == name);
    // Another project may have a kind of the same name, in a group of its own.
    if !looks_like_fleet(group) && (known.is_none() || (group.contains('.') && group != RETIRED_GROUP)) {
        return Ok(None);
    }
    for (entry, key) in entries.into_iter().zip(TYPE_KEYS) {
        if let Some(entry) = entry.filter(|entry| entry.key != key) {
            let message = format!("there is no field {}. Write {key}", quoted(&entry.key));
            return Err(Misidentified::new(&entry.key, message));
        }
    }
    let unless_served = |slip| Misidentified { unless_served: Some((group.into(), name.into())), ..slip };
    let Some((kind, scope)) = known else {
        return unknown_kind(group, name).map_or(Ok(None), |slip| Err(unless_served(slip)));
    };
    let served = served_versions(kind, scope);
    let version = api_version.split_once('/').map_or("", |(_, version)| version);
    let Some(version) = served.iter().find(|&&served| served == version && group == kind.group()) else {
        let written = match api_version {
            "" => "without a version".into(),
            _ => format!("as {}", quoted(api_version)),
        };
        let message = format!("{name} is not served {written}. Use {}/{}", kind.group(), served[0]);
        let slip = Misidentified::new("apiVersion", message);
        return Err(if group == kind.group() { slip } else { unless_served(slip) });
    };
    Ok(Some(Identity { kind, scope, version }))
}

fn unknown_kind(group: &str, name: &str) -> Option<Misidentified> {
    if name.is_empty() {
        return Some(Misidentified::no_kind());
    }
    if let Some((home, _)) = UNJUDGED.into_iter().find(|(_, kind)| *kind == name) {
        if home == group {
            return None;
        }
        return Some(Misidentified::new("apiVersion", format!("{name} is in the group {home}")));
    }
    let names = judged().map(|(kind, scope)| kind.name(scope)).chain(UNJUDGED.map(|(_, kind)| kind));
    let advice = match nearest(name, names) {
        Some(meant) => format!(". Did you mean {meant}?"),
        None if nearest(group, GROUPS).is_some() => {
            format!(" in {}. If a newer release has it, give its CRD too", quoted(group))
        }
        None => return None,
    };
    Some(Misidentified::new("kind", format!("there is no kind {}{advice}", quoted(name))))
}
