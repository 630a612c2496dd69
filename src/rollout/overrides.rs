//! Which override snapshots apply to a release, and to each of its clusters.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::obstacle::{Cause, Obstacle};
use crate::api::binding::{NamespacedName, Overrides};
use crate::api::keys::{OVERRIDE_INDEX, PARENT_OVERRIDE};
use crate::api::manifest::Manifest;
use crate::api::meta::{Key, Labels};
use crate::api::overrides::{ObjectName, Override, OverrideSnapshot, PlacementScope};
use crate::api::scheduling::ClusterTerm;
use crate::api::snapshot::parse_index;
use crate::text::{listed_names, quoted};

/// An override that the hub agent never snapshots, or spells otherwise, holds runs up no longer than this.
const SNAPSHOT_PATIENCE: SignedDuration = SignedDuration::from_secs(60);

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

/// The snapshot in force for each override. Between two snapshots none is labelled latest, and the older one holds.
pub fn newest(live: &[Override], mut history: Vec<OverrideSnapshot>) -> Vec<OverrideSnapshot> {
    let live: HashSet<Key> =
        live.iter().filter(|live| !live.metadata.is_deleting()).map(|live| live.metadata.key()).collect();
    let parent = |snapshot: &OverrideSnapshot| {
        let meta = &snapshot.metadata;
        meta.key().sibling(meta.label(PARENT_OVERRIDE).unwrap_or(&meta.name))
    };
    history.retain(|snapshot| snapshot.metadata.is_latest_snapshot() || live.contains(&parent(snapshot)));
    history.sort_by_key(|snapshot| snapshot.metadata.label(OVERRIDE_INDEX).and_then(parse_index));
    let by_parent: HashMap<_, _> =
        history.into_iter().map(|snapshot| (parent(&snapshot), snapshot)).collect();
    by_parent.into_values().collect()
}

/// An override applied together with a run is snapshotted a moment later, and the run must not freeze the old one.
pub fn check_snapshotted(
    overrides: &[Override],
    latest: &[OverrideSnapshot],
    now: Timestamp,
) -> Result<(), Obstacle> {
    let is_snapshotted = |live: &Override| {
        latest.iter().any(|snapshot| {
            snapshot.metadata.namespace == live.metadata.namespace
                && snapshot.metadata.label(PARENT_OVERRIDE) == Some(&live.metadata.name)
                && without_blanks(&snapshot.spec.whole) == without_blanks(&live.spec)
        })
    };
    let is_recent = |live: &&Override| {
        let changed = live
            .metadata
            .managed_fields
            .iter()
            .filter_map(|writer| writer.time)
            .chain(live.metadata.creation_timestamp)
            .max();
        changed.is_some_and(|changed| now.duration_since(changed) < SNAPSHOT_PATIENCE)
    };
    let behind = overrides
        .iter()
        .filter(is_recent)
        .filter(|live| !live.metadata.is_deleting() && !is_snapshotted(live));
    match Vec::from_iter(behind.map(|live| &live.metadata.name)) {
        names if names.is_empty() => Ok(()),
        names => Err(Cause::HubUnavailable
            .because(format!("the hub agent has yet to snapshot override {}", listed_names(names)))),
    }
}

/// The hub agent leaves empty fields out as it copies a spec.
fn without_blanks(value: &Value) -> Value {
    let is_blank = |value: &Value| [Value::Null, json!(""), json!([]), json!({})].contains(value);
    match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| (key, without_blanks(field)))
            .filter(|(_, field)| !is_blank(field))
            .collect(),
        Value::Array(items) => items.iter().map(without_blanks).collect(),
        other => other.clone(),
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn between_two_snapshots_the_older_holds_unless_its_override_is_gone() {
        let snapshot = |parent: &str, index: u32| {
            let labels = json!({PARENT_OVERRIDE: parent, OVERRIDE_INDEX: index.to_string()});
            let metadata = json!({"name": format!("{parent}-{index}"), "labels": labels});
            serde_json::from_value(json!({"metadata": metadata, "spec": {"overrideSpec": {}}})).unwrap()
        };
        let live = [serde_json::from_value(json!({"metadata": {"name": "kept"}, "spec": {}})).unwrap()];
        let found = newest(&live, vec![snapshot("kept", 10), snapshot("kept", 9), snapshot("gone", 0)]);
        assert_eq!(Vec::from_iter(found.iter().map(|snapshot| &snapshot.metadata.name)), ["kept-10"]);
    }

    #[test]
    fn a_run_waits_a_while_for_the_snapshot_of_a_changed_override() {
        let spec = |name: &str| json!({"resourceSelectors": [{"group": "", "version": "v1", "kind": "ConfigMap", "name": name}]});
        let live = |name| {
            let mut spec = spec(name);
            spec["policy"] = json!({"overrideRules": []});
            serde_json::from_value(
                json!({"metadata": {"name": "o", "creationTimestamp": Timestamp::UNIX_EPOCH}, "spec": spec}),
            )
            .unwrap()
        };
        let latest = [serde_json::from_value(
            json!({"metadata": {"labels": {PARENT_OVERRIDE: "o"}}, "spec": {"overrideSpec": spec("old")}}),
        )
        .unwrap()];
        let check = |name, latest, age| {
            check_snapshotted(&[live(name)], latest, Timestamp::UNIX_EPOCH + age)
                .map_err(|obstacle| obstacle.cause)
        };
        assert_eq!(check("old", &latest, SignedDuration::ZERO), Ok(()));
        assert_eq!(check("new", &latest, SignedDuration::ZERO), Err(Cause::HubUnavailable));
        assert_eq!(check("old", &[], SignedDuration::ZERO), Err(Cause::HubUnavailable));
        assert_eq!(check("new", &latest, SNAPSHOT_PATIENCE), Ok(()));
    }
}
