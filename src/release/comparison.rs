//! Whether the hub would give any cluster something other than the newest run does.

use std::collections::HashMap;

use serde_json::json;

use super::content::{Destination, ReleaseContent};
use super::relabelling::{self, Relabelling};
use crate::api::names::sha256_hex;
use crate::api::{ApplyStrategy, Overrides, ReleaseId};
use crate::content::changes::Changes;
use crate::content::{ContentCache, Envelopes, Member, Unavailable};
use crate::model::PlacementModel;

#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    /// Both sides are rendered with today's labels, so a new label shows only in `relabelling`.
    pub differs: bool,
    /// Of all that decides what the hub would give.
    pub digest: String,
    pub relabelling: Relabelling,
}

impl Comparison {
    pub fn has_change(&self) -> bool {
        self.differs || self.relabelling.needs_run
    }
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
    let mut comparison =
        Comparison { differs: true, digest, relabelling: relabelling::find(model, &hub, content)? };

    let Some(baseline) = model.history().baseline() else { return Ok(comparison) };
    let given = baseline.overrides_by_cluster(model);
    let Some(released) = released(&baseline.record.release, &given, model, content)? else {
        return Ok(comparison);
    };
    let version = hub.assumed_version(envelopes).0;
    comparison.differs = baseline.record.apply_strategy.map(ApplyStrategy::defaulted) != apply
        || renders_otherwise(&released, &given, &hub, &destinations, version);
    Ok(comparison)
}

/// `None` if some part of it is no longer stored.
fn released<'a>(
    release: &ReleaseId,
    given: &HashMap<&str, &Overrides>,
    model: &PlacementModel,
    content: &'a ContentCache,
) -> Result<Option<ReleaseContent<'a>>, Unavailable> {
    let Some(index) = release.snapshot.filter(|index| model.snapshot_masters().contains_key(index)) else {
        return Ok(None);
    };
    let mut override_snapshots = release.override_snapshots.clone();
    override_snapshots.extend(given.values().flat_map(|overrides| overrides.keys()));
    let (released, gone) = ReleaseContent::stored(&model.key, index, override_snapshots, content)?;
    Ok(gone.is_empty().then_some(released))
}

fn renders_otherwise(
    released: &ReleaseContent,
    given: &HashMap<&str, &Overrides>,
    hub: &ReleaseContent,
    destinations: &[Destination],
    version: Envelopes,
) -> bool {
    let mut before = released.renderer(version);
    let mut after = hub.renderer(version);
    let mut changes = Changes::default();
    destinations.iter().any(|Destination { member, .. }| {
        let pinned = given.get(member.name).copied();
        match (before.render(Member { pinned, ..*member }), after.render(*member)) {
            (Ok(before), Ok(after)) => !changes.between(&before, &after).is_empty(),
            // Another run would fail there in the same way.
            (Err(before), Err(after)) => before != after,
            _ => true,
        }
    })
}
