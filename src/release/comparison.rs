//! Whether the hub would give any cluster something other than the newest run does.

use serde_json::json;

use super::content::{Destination, ReleaseContent};
use crate::api::names::sha256_hex;
use crate::content::changes::Changes;
use crate::content::{ContentCache, Envelopes, Member, Unavailable};
use crate::model::PlacementModel;
use crate::model::history::Baseline;

#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    pub differs: bool,
    /// Of all that decides what the hub would give.
    pub digest: String,
}

/// `objects_hash` is that of a snapshot of what the placement selects now.
pub fn compare(
    objects_hash: &str,
    model: &PlacementModel,
    content: &ContentCache,
    envelopes: Option<Envelopes>,
) -> Result<Comparison, Unavailable> {
    let hub = ReleaseContent::next(model, None, content)?;
    let destinations = Destination::of_placement(model);
    let versions: Vec<_> =
        hub.overrides.iter().map(|it| (it.own_key(), it.metadata.generation, &it.metadata.uid)).collect();
    let labels: Vec<_> = destinations.iter().map(|it| (it.member.name, it.member.labels)).collect();
    let apply = model.placement().map(|placement| placement.spec.apply_strategy());
    let digest =
        sha256_hex(json!([objects_hash, versions, labels, apply]).to_string().as_bytes())[..16].to_owned();
    let differs = match model.history().baseline() {
        Some(baseline) => differs(&hub, &baseline, &destinations, model, content, envelopes)?,
        None => true,
    };
    Ok(Comparison { differs, digest })
}

fn differs(
    hub: &ReleaseContent,
    baseline: &Baseline,
    destinations: &[Destination],
    model: &PlacementModel,
    content: &ContentCache,
    envelopes: Option<Envelopes>,
) -> Result<bool, Unavailable> {
    let release = &baseline.record.release;
    let Some(index) = release.snapshot.filter(|index| model.snapshot_masters().contains_key(index)) else {
        return Ok(true);
    };
    let applied = baseline.record.apply_strategy.map(|strategy| strategy.defaulted());
    if applied != model.placement().map(|placement| placement.spec.apply_strategy()) {
        return Ok(true);
    }
    let given = baseline.overrides_by_cluster(model);
    let mut override_snapshots = release.override_snapshots.clone();
    override_snapshots.extend(given.values().flat_map(|overrides| overrides.keys()));
    let (released, gone) = ReleaseContent::stored(&model.key, index, override_snapshots, content)?;
    if !gone.is_empty() {
        return Ok(true);
    }

    let version = hub.assumed_version(envelopes).0;
    let mut before = released.renderer(version);
    let mut after = hub.renderer(version);
    let mut changes = Changes::default();
    Ok(destinations.iter().any(|Destination { member, .. }| {
        let pinned = given.get(member.name).copied();
        match (before.render(Member { pinned, ..*member }), after.render(*member)) {
            (Ok(before), Ok(after)) => !changes.between(&before, &after).is_empty(),
            // Another run would fail there in the same way.
            (Err(before), Err(after)) => before != after,
            _ => true,
        }
    }))
}
