//! What a run or a rolling update brings to its clusters: a resource snapshot, and the overrides that go with
//! it.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

use super::obstacle::{Cause, Obstacle};
use crate::api::keys::{OVERRIDE_INDEX, PARENT_OVERRIDE};
use crate::api::{
    ClusterTerm, Key, Labels, Manifest, Meta, NamespacedName, ObjectName, Override, OverrideSnapshot,
    OverrideSpec, Overrides, PlacementScope, parse_index,
};
use crate::text::{listed_names, quoted};

/// An override that the hub agent never snapshots, or spells otherwise, holds a release up no longer than
/// this.
const SNAPSHOT_PATIENCE: SignedDuration = SignedDuration::from_secs(60);

pub struct Release {
    pub index: u64,
    /// Those that are for the placement and the snapshot's content, in the order that they are applied.
    pub overrides: Vec<OverrideSnapshot>,
}

/// The overrides that could reach into a placement's scope, with all their snapshots.
pub struct StoredOverrides {
    pub live: Vec<Override>,
    pub snapshots: Vec<OverrideSnapshot>,
}

impl StoredOverrides {
    /// Whether any is or was for this placement. If none is, the release does not depend on its content.
    pub fn may_concern(&self, placement: &Key) -> bool {
        self.live.iter().any(|live| spec_of(live).is_none_or(|spec| is_for(&live.metadata, &spec, placement)))
            || self.snapshots.iter().any(|it| is_for(&it.metadata, &it.spec.override_spec, placement))
    }

    /// The overrides of a release with this content.
    /// Fails, for a cause that will pass, while the hub agent has yet to snapshot an override that concerns
    /// it.
    pub fn resolve(
        self,
        placement: &Key,
        content: &[Manifest],
        now: Timestamp,
    ) -> Result<Vec<OverrideSnapshot>, Obstacle> {
        let mut targets = HashSet::new();
        for object in content {
            add_targets(object, &mut targets);
        }
        let concerns = |meta: &Meta, spec: &OverrideSpec| {
            let namespace = meta.namespace.clone().unwrap_or_default();
            let selects = |name: &ObjectName| targets.contains(&(namespace.clone(), name.clone()));
            is_for(meta, spec, placement) && spec.resource_selectors.iter().any(selects)
        };
        let is_relevant =
            |snapshot: &OverrideSnapshot| concerns(&snapshot.metadata, &snapshot.spec.override_spec);
        let newest = newest_by_override(self.snapshots);
        let mut pending = Vec::new();
        for live in self.live.iter().filter(|live| !live.metadata.is_deleting()) {
            let snapshot = newest.get(&live.metadata.key());
            let will_concern = spec_of(live).is_none_or(|spec| concerns(&live.metadata, &spec));
            if (will_concern || snapshot.is_some_and(is_relevant)) && awaits_snapshot(live, snapshot, now) {
                pending.push(&live.metadata.name);
            }
        }
        if !pending.is_empty() {
            let message = format!("the hub agent has yet to snapshot override {}", listed_names(pending));
            return Err(Cause::HubUnavailable.because(message));
        }
        let mut overrides = Vec::from_iter(newest.into_values());
        overrides.retain(|snapshot| snapshot.metadata.is_latest_snapshot() && is_relevant(snapshot));
        overrides.sort_by_cached_key(|snapshot| snapshot.metadata.key());
        for snapshot in &overrides {
            let mut selectors = terms(snapshot).flatten().filter_map(|term| term.label_selector.as_ref());
            if let Some(fault) = selectors.find_map(|selector| selector.faults().pop()) {
                let name = quoted(&snapshot.metadata.name);
                return Err(Cause::Selection.because(format!("in override snapshot {name}, {fault}")));
            }
        }
        Ok(overrides)
    }
}

impl Release {
    /// The overrides for a cluster with these labels.
    pub fn overrides_for(&self, labels: &Labels) -> Overrides {
        let matches = |term: &ClusterTerm| term.label_selector.as_ref().is_some_and(|it| it.matches(labels));
        let mut overrides = Overrides::default();
        for snapshot in &self.overrides {
            if terms(snapshot).any(|terms| terms.is_empty() || terms.iter().any(matches)) {
                let Key { namespace, name } = snapshot.metadata.key();
                match namespace {
                    Some(namespace) => overrides.namespaced.push(NamespacedName { namespace, name }),
                    None => overrides.cluster.push(name),
                }
            }
        }
        overrides
    }
}

fn spec_of(live: &Override) -> Option<OverrideSpec> {
    OverrideSpec::deserialize(&live.spec).ok()
}

fn newest_by_override(mut snapshots: Vec<OverrideSnapshot>) -> HashMap<Key, OverrideSnapshot> {
    snapshots.sort_by_key(|snapshot| snapshot.metadata.label(OVERRIDE_INDEX).and_then(parse_index));
    let parent = |meta: &Meta| meta.key().sibling(meta.label(PARENT_OVERRIDE).unwrap_or(&meta.name));
    snapshots.into_iter().map(|snapshot| (parent(&snapshot.metadata), snapshot)).collect()
}

/// The hub agent takes the `latest` label off the old snapshot before it makes the new one. A release
/// resolved in between would lack the override, so that gap is waited out however long it lasts.
fn awaits_snapshot(live: &Override, newest: Option<&OverrideSnapshot>, now: Timestamp) -> bool {
    match newest {
        Some(snapshot) if !snapshot.metadata.is_latest_snapshot() => true,
        Some(snapshot) if without_blanks(&snapshot.spec.whole) == without_blanks(&live.spec) => false,
        _ => {
            live.metadata.last_write().is_some_and(|changed| now.duration_since(changed) < SNAPSHOT_PATIENCE)
        }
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
fn is_for(meta: &Meta, spec: &OverrideSpec, placement: &Key) -> bool {
    let Some(named) = &spec.placement else { return true };
    let namespace = match named.scope {
        PlacementScope::Namespaced => meta.namespace.as_ref(),
        PlacementScope::Cluster => None,
    };
    named.name == placement.name && namespace == placement.namespace.as_ref()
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

#[cfg(test)]
mod tests {
    use super::*;

    const LATER: SignedDuration = SNAPSHOT_PATIENCE;
    const AT_ONCE: SignedDuration = SignedDuration::ZERO;

    fn spec(placement: &str, object: &str, version: &str) -> Value {
        let selector = json!({"group": "", "version": "v1", "kind": "ClusterRole", "name": object});
        json!({"placement": {"name": placement}, "clusterResourceSelectors": [selector], "version": version})
    }

    /// Resolves a release of placement `web`, whose content is the object `app`, beside one override.
    fn resolve(
        live: Option<Value>,
        snapshots: &[(Value, bool)],
        age: SignedDuration,
    ) -> Result<Vec<String>, Cause> {
        let live = live.map(|mut spec| {
            spec["policy"] = json!({"overrideRules": []});
            let metadata = json!({"name": "o", "creationTimestamp": Timestamp::UNIX_EPOCH});
            serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
        });
        let snapshots = (9..).zip(snapshots).map(|(index, (spec, is_latest))| {
            let labels = json!({
                PARENT_OVERRIDE: "o",
                OVERRIDE_INDEX: index.to_string(),
                crate::api::keys::IS_LATEST_SNAPSHOT: is_latest.to_string(),
            });
            let metadata = json!({"name": format!("o-{index}"), "labels": labels});
            serde_json::from_value(json!({"metadata": metadata, "spec": {"overrideSpec": spec}})).unwrap()
        });
        let stored = StoredOverrides { live: Vec::from_iter(live), snapshots: snapshots.collect() };
        let content =
            [Manifest(json!({"apiVersion": "v1", "kind": "ClusterRole", "metadata": {"name": "app"}}))];
        let release = stored.resolve(&Key::parse("web"), &content, Timestamp::UNIX_EPOCH + age);
        let overrides = release.map_err(|obstacle| obstacle.cause)?;
        Ok(overrides.into_iter().map(|snapshot| snapshot.metadata.name).collect())
    }

    #[test]
    fn a_release_waits_a_while_for_the_snapshot_of_a_changed_override() {
        let (old, new) = (spec("web", "app", "1"), spec("web", "app", "2"));
        let stale = [(old.clone(), true)];
        assert_eq!(resolve(Some(old.clone()), &stale, AT_ONCE), Ok(vec!["o-9".into()]));
        assert_eq!(resolve(Some(new.clone()), &stale, AT_ONCE), Err(Cause::HubUnavailable));
        assert_eq!(resolve(Some(new.clone()), &[], AT_ONCE), Err(Cause::HubUnavailable));
        assert_eq!(resolve(Some(new.clone()), &stale, LATER), Ok(vec!["o-9".into()]));
        assert_eq!(
            resolve(Some(new.clone()), &[(old, false), (new, true)], AT_ONCE),
            Ok(vec!["o-10".into()])
        );
    }

    #[test]
    fn the_gap_between_two_snapshots_is_waited_out_unless_the_override_is_gone() {
        let gap = [(spec("web", "app", "1"), false)];
        assert_eq!(resolve(Some(spec("web", "app", "2")), &gap, LATER * 100), Err(Cause::HubUnavailable));
        assert_eq!(resolve(None, &gap, AT_ONCE), Ok(Vec::new()));
    }

    #[test]
    fn only_an_override_that_concerns_the_release_before_or_after_its_change_is_waited_for() {
        for (placement, object) in [("other", "app"), ("web", "other")] {
            let unrelated = |version| spec(placement, object, version);
            assert_eq!(resolve(Some(unrelated("2")), &[], AT_ONCE), Ok(Vec::new()));
            assert_eq!(resolve(Some(unrelated("2")), &[(unrelated("1"), false)], AT_ONCE), Ok(Vec::new()));
            let was_ours = [(spec("web", "app", "1"), true)];
            assert_eq!(resolve(Some(unrelated("2")), &was_ours, AT_ONCE), Err(Cause::HubUnavailable));
        }
    }
}
