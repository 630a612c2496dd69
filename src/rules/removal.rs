//! What placements and runs have in common when they take something off clusters.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::api::{Manifest, Placement, Shared};
use crate::content::changes::is_bookkeeping;
use crate::content::{Gap, Objects, Shelf};
use crate::fleet::Fleet;
use crate::rollout::plan::check_snapshot;
use crate::text::{counted, listed};

/// The clusters that have some object of the placement.
pub fn occupied(fleet: &Fleet) -> Vec<&str> {
    let clusters = fleet.occupying_bindings().map(|binding| binding.spec.target_cluster.as_str());
    Vec::from_iter(BTreeSet::from_iter(clusters))
}

/// The stored snapshot that most clusters have.
pub fn prevailing_snapshot(fleet: &Fleet) -> Option<u64> {
    let mut counts = BTreeMap::new();
    for index in fleet.occupying_bindings().filter_map(|binding| binding.snapshot_index()) {
        *counts.entry(index).or_insert(0) += 1;
    }
    counts.retain(|index, _| check_snapshot(&index.to_string(), fleet).is_ok());
    counts.into_iter().max_by_key(|(_, count)| *count).map(|(index, _)| index)
}

/// Such as "2 objects (ConfigMap shop/a, Secret shop/b)". `None` if all of `before` are kept.
pub fn lost_objects(before: &Objects, kept: &Objects) -> Option<String> {
    let (before, kept) = (before.unwrapped(), kept.unwrapped());
    let kept: HashSet<_> = kept.iter().map(|object| object.identity()).collect();
    let is_lost = |object: &&Shared<Manifest>| !kept.contains(&object.identity()) && !is_bookkeeping(object);
    let lost = Vec::from_iter(before.iter().filter(is_lost));
    let titles = listed(lost.iter().map(|object| object.title()));
    (!lost.is_empty()).then(|| format!("{} ({titles})", counted(lost.len(), "object")))
}

/// Selectors of whole namespaces are settled by the namespaces alone, which guard mode may read too.
pub fn selects_nothing(placement: &Placement, shelf: &Shelf) -> Result<bool, Gap> {
    let selectors = &placement.spec.resource_selectors;
    if !selectors.iter().all(|selector| selector.is_namespace() && !selector.is_selector_mode()) {
        return shelf.selected(placement).map(|objects| objects.all.is_empty() && !objects.is_partial);
    }
    for selector in selectors {
        let finds_one = match selector.name.as_str() {
            "" => shelf.namespaces()?.iter().any(|it| selector.takes(&it.name, &it.labels)),
            name => shelf.has_namespace(name)?,
        };
        if finds_one {
            return Ok(false);
        }
    }
    Ok(true)
}
