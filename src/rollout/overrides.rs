//! Which override snapshots apply to a release, and to each of its clusters.

use std::collections::HashSet;

use super::plan::{Cause, Obstacle};
use crate::api::binding::{NamespacedName, Overrides};
use crate::api::manifest::Manifest;
use crate::api::meta::{Key, Labels};
use crate::api::overrides::{ObjectName, OverrideSnapshot, PlacementScope};
use crate::api::policy::ClusterTerm;
use crate::api::text::quoted;

/// The overrides that are for this placement and for one of these objects, in the order that they are applied.
pub fn relevant<'a>(
    mut latest: Vec<OverrideSnapshot>,
    placement: &Key,
    objects: impl Iterator<Item = &'a Manifest>,
) -> Result<Vec<OverrideSnapshot>, Obstacle> {
    let mut targets = HashSet::new();
    objects.for_each(|object| add_targets(object, &mut targets));
    latest.retain(|snapshot| {
        let namespace = snapshot.metadata.namespace.clone().unwrap_or_default();
        let selects = |name: &ObjectName| targets.contains(&(namespace.clone(), name.clone()));
        is_for(snapshot, placement) && snapshot.spec.override_spec.resource_selectors.iter().any(selects)
    });
    latest.sort_by_cached_key(|snapshot| snapshot.metadata.key());
    for snapshot in &latest {
        let mut selectors = terms(snapshot).flatten().filter_map(|term| term.label_selector.as_ref());
        if let Some(fault) = selectors.find_map(|selector| selector.faults().pop()) {
            return Err(Cause::Selection
                .because(format!("in override snapshot {}, {fault}", quoted(&snapshot.metadata.name))));
        }
    }
    Ok(latest)
}

/// Whether the override names this placement, or none.
pub fn is_for(snapshot: &OverrideSnapshot, placement: &Key) -> bool {
    snapshot.spec.override_spec.placement.as_ref().is_none_or(|named| {
        let namespace =
            snapshot.metadata.namespace.clone().filter(|_| named.scope == PlacementScope::Namespaced);
        Key { namespace, name: named.name.clone() } == *placement
    })
}

/// What an override may select to reach `object`, by the namespace that the override must be in.
fn add_targets(object: &Manifest, targets: &mut HashSet<(String, ObjectName)>) {
    let namespace = object.namespace();
    if !namespace.is_empty() {
        let name = ObjectName {
            group: String::new(),
            version: "v1".into(),
            kind: "Namespace".into(),
            name: namespace.into(),
        };
        targets.insert((String::new(), name));
    }
    if !object.is_envelope() {
        targets.insert((namespace.to_owned(), object.object_name()));
        return;
    }
    let inner = object.0["data"].as_object().into_iter().flatten().map(|(_, inner)| Manifest(inner.clone()));
    targets.extend(
        inner
            .filter(|inner| inner.namespace() == namespace)
            .map(|inner| (namespace.to_owned(), inner.object_name())),
    );
}

/// The cluster terms of each rule that has a cluster selector.
fn terms(snapshot: &OverrideSnapshot) -> impl Iterator<Item = &[ClusterTerm]> {
    let rules = snapshot.spec.override_spec.policy.override_rules.iter();
    rules.filter_map(|rule| Some(rule.cluster_selector.as_ref()?.cluster_selector_terms.as_slice()))
}

pub fn for_cluster(relevant: &[OverrideSnapshot], labels: &Labels) -> Overrides {
    let matches =
        |term: &ClusterTerm| term.label_selector.as_ref().is_some_and(|selector| selector.matches(labels));
    let mut overrides = Overrides::default();
    for snapshot in relevant
        .iter()
        .filter(|snapshot| terms(snapshot).any(|terms| terms.is_empty() || terms.iter().any(matches)))
    {
        match snapshot.metadata.key() {
            Key { namespace: Some(namespace), name } => {
                overrides.namespaced.push(NamespacedName { namespace, name })
            }
            Key { namespace: None, name } => overrides.cluster.push(name),
        }
    }
    overrides
}
