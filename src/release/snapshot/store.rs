//! The writes that make some content a placement's newest snapshot.

use serde_json::{Value, json};

use super::Content;
use crate::api::{Kind, Meta, Placement, ResourceSnapshot, keys, parse_index, part_name};
use crate::model::PlacementModel;

pub enum SnapshotWrite<'a> {
    /// A merge patch of the metadata.
    Patch(&'a Meta, Value),
    Create {
        name: String,
        body: Value,
    },
    Delete(&'a Meta),
}

/// Which snapshot may serve again if it holds the same.
#[derive(Clone, Copy, PartialEq)]
pub enum Reuse {
    Latest,
    /// Unless it has this index.
    LatestUnless(u64),
}

/// Returns the index that holds `content`, and writes to make in order. After an interruption, call it again.
pub fn record<'a>(
    content: &Content,
    reuse: Reuse,
    placement: &Placement,
    model: &'a PlacementModel,
) -> (u64, Vec<SnapshotWrite<'a>>) {
    let masters = model.snapshot_masters();
    let latest = masters.iter().rfind(|(_, master)| master.metadata.is_latest_snapshot());
    let reused = latest.or(masters.last_key_value()).filter(|(index, master)| {
        master.hash() == Some(&content.hash) && reuse != Reuse::LatestUnless(**index)
    });

    // An index whose snapshot was deleted is not given to other content while anything still names it.
    let stored = model.resource_snapshots.iter().filter_map(ResourceSnapshot::index);
    let next = stored.chain(named_indexes(model)).max().map_or(0, |highest| highest + 1);
    let index = reused.map_or(next, |(index, _)| *index);

    let mislabelled =
        masters.iter().filter(|(at, master)| master.metadata.is_latest_snapshot() != (**at == index));
    let mut writes: Vec<_> = mislabelled
        .map(|(at, master)| SnapshotWrite::Patch(&master.metadata, latest_patch(*at == index)))
        .collect();
    for at in 0..content.parts.len() {
        let (name, body) = part_object(content, placement, index, at);
        if model.resource_snapshots.get(&name).is_none() {
            writes.push(SnapshotWrite::Create { name, body });
        }
    }

    (index, writes)
}

pub fn latest_patch(is_latest: bool) -> Value {
    json!({"metadata": {"labels": {keys::IS_LATEST_SNAPSHOT: is_latest.to_string()}}})
}

fn named_indexes(model: &PlacementModel) -> impl Iterator<Item = u64> {
    let bound = model.bindings.iter().filter_map(|binding| binding.snapshot_index());
    let open = model.full_runs().filter(|run| run.is_open());
    bound.chain(open.filter_map(|run| parse_index(run.snapshot_index())))
}

/// The name and body of the object that stores part `at`. Part 0 is the master.
fn part_object(content: &Content, placement: &Placement, index: u64, at: usize) -> (String, Value) {
    let Meta { name, uid, .. } = &placement.metadata;
    let owner = json!({
        "apiVersion": Kind::Placement.api_version(),
        "kind": Kind::Placement.name(placement.metadata.key().scope()),
        "name": name,
        "uid": uid,
        "controller": true,
        "blockOwnerDeletion": true,
    });
    let mut labels = json!({keys::PARENT_PLACEMENT: name, keys::RESOURCE_INDEX: index.to_string()});
    let annotations = match at.checked_sub(1) {
        Some(subindex) => json!({keys::SUBINDEX: subindex.to_string()}),
        None => {
            labels[keys::IS_LATEST_SNAPSHOT] = "true".into();
            let envelopes = content.parts.iter().flatten().filter(|object| object.is_envelope()).count();
            json!({ keys::RESOURCE_HASH: content.hash,
                keys::NUMBER_OF_SNAPSHOTS: content.parts.len().to_string(),
                keys::NUMBER_OF_ENVELOPES: envelopes.to_string(),
            })
        }
    };
    let metadata = json!({"labels": labels, "annotations": annotations, "ownerReferences": [owner]});
    (
        part_name(name, index, at),
        json!({"metadata": metadata, "spec": {"selectedResources": content.parts[at]}}),
    )
}
