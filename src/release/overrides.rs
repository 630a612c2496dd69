//! Which overrides go with a release. The loops and the predictions ask here, and differ in one thing:
//! a loop waits for the override snapshots that a prediction only assumes.
//!
//! | The release | Its overrides |
//! |---|---|
//! | Restores an earlier one | [`restored`] |
//! | Is being made by a loop | [`snapshotted`] |
//! | Is predicted | [`upcoming`] |

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use crate::api::names::LABEL_LENGTH;
use crate::api::{
    Key, Labels, Manifest, NamespacedName, Override, OverrideRule, Overrides, Run, Shared, StoredRun,
};
use crate::content::{ContentCache, Objects, StoredOverrides, Unavailable};
use crate::model::PlacementModel;
use crate::model::history::postdates;
use crate::model::plan::obstacle::{Cause, Obstacle};
use crate::text::{listed_names, quoted};

/// A snapshot that is no older than its override, and still differs after this long, is only spelt otherwise.
const SNAPSHOT_PATIENCE: SignedDuration = SignedDuration::from_secs(60);

pub struct Release {
    pub index: u64,
    /// The snapshots that are for the placement and its content, in the order that they are applied.
    pub overrides: Vec<Override>,
}

/// An override of an envelope counts, and so does one of an object inside: each KubeFleet version applies
/// one of the two, and passes over the other.
fn concerns(candidate: &Override, placement: &Key, selectable: &[Shared<Manifest>]) -> bool {
    candidate.is_for(placement) && selectable.iter().any(|object| candidate.reaches(object))
}

/// The overrides as they will be once the hub agent has snapshotted them, and with `written` stored.
pub fn upcoming<'a>(
    objects: &Objects,
    placement: &Key,
    written: Option<&'a Override>,
    content: &'a ContentCache,
) -> Result<Vec<&'a Override>, Unavailable> {
    let selectable = objects.selectable();

    let mut overrides = Vec::new();
    for (namespace, stored) in stored_near(&selectable, content) {
        overrides
            .extend(stored?.upcoming(written.filter(|it| it.metadata.namespace.as_deref() == namespace)));
    }
    overrides.retain(|it| concerns(it, placement, &selectable));
    Ok(overrides)
}

/// By namespace, the overrides that could reach the objects. Asking for all at once gets them read together.
fn stored_near<'a, 'o>(
    selectable: &'o [Shared<Manifest>],
    content: &'a ContentCache,
) -> Vec<(Option<&'o str>, Result<&'a StoredOverrides, Unavailable>)> {
    let within =
        selectable.iter().flat_map(|object| [None, Some(object.namespace()).filter(|it| !it.is_empty())]);
    let namespaces: BTreeSet<_> = within.collect();
    namespaces.into_iter().map(|namespace| (namespace, content.overrides(namespace))).collect()
}

/// The overrides, deleted or created again, whose kept snapshots the leader has yet to relabel. Until then
/// KubeFleet's run controller would take the wrong ones.
pub fn mislabelled(objects: &Objects, placement: &Key, content: &ContentCache) -> Vec<Key> {
    let selectable = objects.selectable();
    let mut found = Vec::new();
    for stored in stored_near(&selectable, content).into_iter().filter_map(|(_, stored)| stored.ok()) {
        for snapshot in stored.snapshots.iter().filter(|it| it.metadata.is_kept()) {
            let is_wrong = snapshot.metadata.is_latest_snapshot() != stored.should_be_latest(snapshot);
            if is_wrong && concerns(snapshot, placement, &selectable) {
                found.push(snapshot.own_key());
            }
        }
    }
    found
}

/// The latest override snapshots. Fails, for a cause that will pass, while the hub agent has yet to snapshot an
/// override that concerns the release.
fn snapshotted(
    stored: &StoredOverrides,
    placement: &Key,
    objects: &Objects,
    now: Timestamp,
) -> Result<Vec<Override>, Obstacle> {
    let selectable = objects.selectable();
    let concerns = |it: &Override| concerns(it, placement, &selectable);
    let newest = stored.newest_snapshots();

    let mut pending = Vec::new();
    for live in stored.live.iter().filter(|live| !live.metadata.is_deleting()) {
        let snapshot = newest.get(&live.metadata.key()).copied();
        if (concerns(live) || snapshot.is_some_and(concerns)) && awaits_snapshot(live, snapshot, now) {
            pending.push(&live.metadata.name);
        }
    }
    if !pending.is_empty() {
        let message = format!("the hub agent has yet to snapshot override {}", listed_names(pending));
        return Err(Cause::HubUnavailable.because(message));
    }

    let latest = newest
        .into_values()
        .filter(|it| it.metadata.is_latest_snapshot() && stored.override_of(it).is_some() && concerns(it));
    let mut overrides: Vec<_> = latest.cloned().collect();
    overrides.sort_by_cached_key(|snapshot| snapshot.metadata.key());
    for snapshot in &overrides {
        if let Some(fault) = snapshot.rules().iter().flat_map(OverrideRule::selector_faults).next() {
            let name = quoted(&snapshot.metadata.name);
            return Err(Cause::Selection.because(format!("in override snapshot {name}, {fault}")));
        }
    }
    Ok(overrides)
}

impl Release {
    /// What a loop releases with these objects: for `run`, or with none for a rolling update.
    pub fn choose_overrides(
        run: Option<&Run>,
        model: &PlacementModel,
        objects: &Objects,
        stored: &StoredOverrides,
        now: Timestamp,
    ) -> Result<Vec<Override>, Obstacle> {
        let unrestorable = |cause| Cause::Content.because(cause);
        let origin = run.map_or(Ok(None), |run| model.history().origin(run)).map_err(unrestorable)?;
        match origin {
            Some(origin) => {
                Ok(restored(origin, &stored.snapshots).map_err(unrestorable)?.into_iter().cloned().collect())
            }
            None => snapshotted(stored, &model.key, objects, now),
        }
    }

    /// The overrides for a cluster with these labels.
    pub fn overrides_for(&self, labels: &Labels) -> Overrides {
        let mut overrides = Overrides::default();
        for snapshot in self.overrides.iter().filter(|it| it.applies_to(labels)) {
            let Key { namespace, name } = snapshot.metadata.key();
            match namespace {
                Some(namespace) => overrides.namespaced.push(NamespacedName { namespace, name }),
                None => overrides.cluster.push(name),
            }
        }
        overrides
    }
}

/// The hub agent takes the `latest` label off the old snapshot before it makes the new one. A release
/// resolved in between would lack the override, so that gap is waited out however long it lasts.
fn awaits_snapshot(live: &Override, newest: Option<&Override>, now: Timestamp) -> bool {
    match newest {
        Some(snapshot) if !snapshot.metadata.is_latest_snapshot() => true,
        Some(snapshot) if snapshot.spec == live.spec => false,
        Some(snapshot) => live.metadata.last_write().is_some_and(|changed| {
            snapshot.metadata.creation_timestamp < Some(changed)
                || now.duration_since(changed) < SNAPSHOT_PATIENCE
        }),
        // The name must fit a label for there to be one.
        None => live.metadata.name.len() <= LABEL_LENGTH,
    }
}

/// The override snapshots that `origin` released, in the order in which they are applied.
pub fn restored<'a>(
    origin: &StoredRun,
    stored: impl IntoIterator<Item = &'a Override>,
) -> Result<Vec<&'a Override>, String> {
    let mut wanted: BTreeSet<Key> = origin.override_snapshots();
    let kept = stored.into_iter().filter(|it| !postdates(&it.metadata, origin));
    let mut found: Vec<_> = kept.filter(|it| wanted.remove(&it.metadata.key())).collect();
    found.sort_by_cached_key(|it| it.metadata.key());
    if wanted.is_empty() {
        return Ok(found);
    }
    Err(format!(
        "run {} released override snapshot {}, which the hub no longer has",
        quoted(origin.name()),
        listed_names(wanted.iter().map(ToString::to_string))
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    use crate::api::keys::{OVERRIDE_INDEX, PARENT_OVERRIDE};

    const LATER: SignedDuration = SNAPSHOT_PATIENCE;
    const AT_ONCE: SignedDuration = SignedDuration::ZERO;

    fn spec(placement: &str, object: &str, version: &str) -> Value {
        let selector = json!({"group": "", "version": "v1", "kind": "ClusterRole", "name": object});
        let rule = json!({"jsonPatchOverrides": [{"op": "add", "path": "/version", "value": version}]});
        json!({"placement": {"name": placement}, "clusterResourceSelectors": [selector], "policy": {"overrideRules": [rule]}})
    }

    /// Resolves a release of placement `web`, whose content is the object `app`, beside one override.
    fn resolve(
        live: Option<Value>,
        snapshots: &[(Value, bool)],
        age: SignedDuration,
    ) -> Result<Vec<String>, Cause> {
        let live = live.map(|spec| {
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
            serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
        });
        let stored =
            StoredOverrides { live: live.into_iter().collect::<Vec<_>>(), snapshots: snapshots.collect() };
        let content =
            [Manifest(json!({"apiVersion": "v1", "kind": "ClusterRole", "metadata": {"name": "app"}}))];
        let release = snapshotted(
            &stored,
            &Key::parse("web"),
            &content.into_iter().collect::<Objects>(),
            Timestamp::UNIX_EPOCH + age,
        );
        let overrides = release.map_err(|obstacle| obstacle.cause)?;
        Ok(overrides.into_iter().map(|snapshot| snapshot.metadata.name).collect())
    }

    #[test]
    fn a_release_waits_for_the_snapshot_of_a_changed_override() {
        let old = spec("web", "app", "1");
        let new = spec("web", "app", "2");
        let stale = [(old.clone(), true)];
        assert_eq!(resolve(Some(old.clone()), &stale, AT_ONCE), Ok(vec!["o-9".into()]));
        assert_eq!(resolve(Some(new.clone()), &stale, AT_ONCE), Err(Cause::HubUnavailable));
        assert_eq!(resolve(Some(new.clone()), &[], AT_ONCE), Err(Cause::HubUnavailable));
        assert_eq!(resolve(Some(new.clone()), &stale, LATER * 100), Err(Cause::HubUnavailable));
        assert_eq!(resolve(Some(new.clone()), &[], LATER * 100), Err(Cause::HubUnavailable));
        assert_eq!(
            resolve(Some(new.clone()), &[(old, false), (new, true)], AT_ONCE),
            Ok(vec!["o-10".into()])
        );
    }

    #[test]
    fn a_snapshot_that_is_as_new_as_its_override_is_taken_after_a_while_however_it_is_spelt() {
        let dated = |version| {
            let metadata = json!({"creationTimestamp": Timestamp::UNIX_EPOCH, "labels": {crate::api::keys::IS_LATEST_SNAPSHOT: "true"}});
            serde_json::from_value::<Override>(
                json!({"metadata": metadata, "spec": spec("web", "app", version)}),
            )
            .unwrap()
        };
        let awaits = |age| awaits_snapshot(&dated("1"), Some(&dated("1.0")), Timestamp::UNIX_EPOCH + age);
        assert_eq!([awaits(AT_ONCE), awaits(LATER)], [true, false]);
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
