//! Which of fleetgate's kinds a document is, if any. A slip in its kind or version must not get it skipped.

use super::node::Node;
use crate::api::kind::{CLUSTER_GROUP, Kind, OWN_GROUP, PLACEMENT_GROUP, Scope};
use crate::api::schema::served_versions;
use crate::api::text::{nearest, quoted};
use crate::rules::{Finding, Rule, decode};

pub struct Identity {
    pub kind: Kind,
    pub scope: Scope,
    pub version: &'static str,
}

/// `Ok(None)` is something else.
pub fn of(node: &Node) -> Result<Option<Identity>, Finding> {
    let (api_version, name) = (node.text(&["apiVersion"]), node.text(&["kind"]));
    let (group, version) = api_version.split_once('/').unwrap_or((api_version, ""));
    let is_fleet_group = nearest(group, [PLACEMENT_GROUP, CLUSTER_GROUP, OWN_GROUP]).is_some();
    let known = || {
        let kinds = Kind::ALL.into_iter().filter(|&kind| kind != Kind::OverrideSnapshot);
        kinds.flat_map(|kind| kind.scopes().iter().map(move |&scope| (kind, scope)))
    };
    let fault = |field, message: String| Err(Finding::new(Rule::Undecodable, field, message));
    let Some((kind, scope)) = known().find(|(kind, scope)| kind.name(*scope) == name) else {
        return match nearest(name, known().map(|(kind, scope)| kind.name(scope))) {
            _ if !is_fleet_group => Ok(None),
            Some(meant) => fault("kind", format!("there is no kind {}. Did you mean {meant}?", quoted(name))),
            None if name.is_empty() => fault("kind", "this field is required".into()),
            None => Ok(None),
        };
    };
    // Another project may have a kind of the same name, in a group of its own.
    if !is_fleet_group && group.contains('.') {
        return Ok(None);
    }
    let served = served_versions(kind, scope);
    let Some(version) = served.iter().find(|&&served| served == version && group == kind.group()) else {
        let written = if api_version.is_empty() {
            "without a version".into()
        } else {
            format!("as {}", quoted(api_version))
        };
        return fault(
            "apiVersion",
            format!("{name} is not served {written}. Use {}/{}", kind.group(), served[0]),
        );
    };
    Ok(Some(Identity { kind, scope, version }))
}

impl Identity {
    pub fn legacy_fault(&self) -> Option<Finding> {
        decode::refuse_legacy(self.kind, self.version).err()
    }
}
