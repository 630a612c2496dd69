//! What kubectl would refuse among the objects that no rule reads. `diff -f` must not show those as changes.

use super::node::Node;
use crate::api::{Catalog, Manifest};
use crate::content::{fields, validity};
use crate::rules::{Finding, Rule};
use crate::text::{did_you_mean, quoted};

/// `is_whole` if the catalog is a hub's. A file of a group that it lacks may be meant for another tool.
pub fn refusal(node: &Node, catalog: &Catalog, is_whole: bool) -> Option<Finding> {
    let refuse = |field: &str, message: String| Some(Finding::new(Rule::Undecodable, field, message));
    let object = Manifest(node.to_value());
    let (group, version) = object.group_and_version();
    let kind = object.kind();
    let in_group = || catalog.kinds.iter().filter(|served| served.group == group);
    if object.api_version().is_empty() {
        let is_meant =
            is_whole && !object.name().is_empty() && catalog.kinds.iter().any(|served| served.kind == kind);
        return if is_meant { refuse("apiVersion", "this field is required".into()) } else { None };
    }
    if catalog.unavailable.iter().any(|(stale, _)| stale == group) {
        return None;
    }
    let Some(preferred) = catalog.versions(group, kind).next() else {
        let is_slip = in_group().any(|served| served.kind.eq_ignore_ascii_case(kind));
        let is_absent = is_whole && in_group().next().is_some() && !object.name().is_empty();
        let hint = did_you_mean(kind, in_group().map(|served| served.kind.as_str()));
        let message = format!("there is no kind {} in {}{hint}", quoted(kind), quoted(object.api_version()));
        return if is_slip || is_absent { refuse("kind", message) } else { None };
    };
    if !catalog.versions(group, kind).any(|served| served.version == version) {
        let message = format!(
            "the hub does not serve {kind} in version {}. Use {}",
            quoted(version),
            preferred.version
        );
        return if is_whole { refuse("apiVersion", message) } else { None };
    }
    if object.name().is_empty() && node.text(&["metadata", "generateName"]).is_empty() {
        return refuse("metadata.name", format!("this {kind} has no name"));
    }
    if !is_whole {
        return None;
    }
    if let Some(field) =
        fields::settle_metadata(&mut object.clone()).err().or_else(|| fields::mistyped(&object))
    {
        return refuse(&field, "Kubernetes refuses this value. Check its type and its quotes".into());
    }
    // A server-side apply may give only some of an object's fields.
    let is_complete = ["/spec/selector", "/spec/template/spec/containers"]
        .iter()
        .all(|path| object.0.pointer(path).is_some());
    let (field, fault) = validity::fault(&object).filter(|_| is_complete)?;
    refuse(&field, format!("this {fault}"))
}
