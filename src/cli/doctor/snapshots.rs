//! Bindings whose snapshots are gone, and finalizers that nobody will remove.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::examination::Examination;
use crate::api::keys::KEPT_FINALIZER;
use crate::api::{Binding, FleetObject, Key, Kind, Meta, ResourceSnapshot};
use crate::check::Inventory;
use crate::check::audit::Topic;
use crate::hub::{Hub, snapshots};
use crate::text::{counted, counted_names, quoted};

pub async fn examine(hub: &Hub, stored: &Inventory, is_installed: bool, found: &mut Examination) {
    let bindings: Vec<Binding> = decoded(stored);
    let bindings: Vec<_> = bindings.iter().filter(|it| !it.metadata.is_deleting()).collect();
    let mut all: Vec<Meta> = decoded::<ResourceSnapshot>(stored).into_iter().map(|it| it.metadata).collect();
    let named = |it: &Binding| {
        Vec::from_iter(
            it.snapshot_index().map(|_| it.metadata.key().sibling(&it.spec.resource_snapshot_name)),
        )
    };
    report_missing(Kind::ResourceSnapshot, &all, &bindings, named, found);

    match snapshots::every(hub, Kind::OverrideSnapshot).await {
        Ok(overrides) => {
            report_missing(
                Kind::OverrideSnapshot,
                &overrides,
                &bindings,
                |it| it.spec.overrides.keys().collect(),
                found,
            );
            all.extend(overrides);
        }
        Err(error) if bindings.iter().any(|it| it.spec.overrides.keys().next().is_some()) => {
            found.unchecked(
                Topic::Objects,
                format!("whether the bindings' override snapshots exist: {error}"),
            );
        }
        Err(_) => {}
    }

    let kept = all.iter().filter(|meta| meta.is_kept()).count();
    if kept > 0 && !is_installed {
        let message = format!(
            "fleetgate is not installed, so nothing removes their finalizer {KEPT_FINALIZER}, and they cannot be deleted"
        );
        found.warning(
            Topic::Objects,
            &counted(kept, "snapshot").to_string(),
            &message,
            "fleetgate remove-finalizers",
        );
    }
}

pub fn decoded<T: FleetObject>(stored: &Inventory) -> Vec<T> {
    let own = stored.objects.iter().filter(|(kind, _)| *kind == T::KIND);
    own.filter_map(|(_, raw)| serde_json::from_str(raw.get()).ok()).collect()
}

fn report_missing(
    kind: Kind,
    stored: &[Meta],
    bindings: &[&Binding],
    named: impl Fn(&Binding) -> Vec<Key>,
    found: &mut Examination,
) {
    let stored: HashSet<Key> = stored.iter().map(Meta::key).collect();
    let mut missing: BTreeMap<(Option<Key>, Key), BTreeSet<&str>> = BTreeMap::new();
    for binding in bindings {
        for snapshot in named(binding).into_iter().filter(|key| !stored.contains(key)) {
            missing
                .entry((binding.placement_key(), snapshot))
                .or_default()
                .insert(&binding.spec.target_cluster);
        }
    }
    for ((placement, snapshot), clusters) in missing {
        let placement = placement.unwrap_or_default();
        let message = format!(
            "{} {} is gone, and is named by the binding of {}. What runs there stays, but KubeFleet cannot apply it again, and no rollback can return to it",
            kind.name(snapshot.scope()),
            quoted(&snapshot.to_string()),
            counted_names(&Vec::from_iter(clusters), "cluster")
        );
        let object = format!("{} {placement}", Kind::Placement.name(placement.scope()));
        found.error(Topic::Objects, &object, &message, "Bring a new release to those clusters.");
    }
}
