//! Which clusters have had a label changed that their release's overrides read.
//!
//! KubeFleet renders a cluster when it is given other snapshots, with the labels of that moment, and notes
//! nothing about them. So the leader keeps a digest, and such a change is released with a new snapshot.

use std::collections::HashSet;

use serde_json::json;

use super::content::{Destination, ReleaseContent};
use crate::api::names::sha256_hex;
use crate::api::{LabelDigests, LastRun};
use crate::content::Envelopes;
use crate::model::PlacementModel;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Relabelling {
    pub clusters: Vec<String>,
    /// What to keep with the run's record.
    pub digests: LabelDigests,
}

/// `released` is the content of the run that `record` stands for.
pub fn since(
    record: &LastRun,
    released: &ReleaseContent,
    destinations: &[Destination],
    model: &PlacementModel,
    version: Envelopes,
) -> Relabelling {
    let mut found = Relabelling::default();
    if released.overrides.is_empty() {
        return found;
    }
    let renderer = released.renderer(version);
    let deployed = model.deployed();
    let reached: HashSet<&str> = deployed
        .selected()
        .filter(|(_, binding)| binding.snapshot_index() == record.release.snapshot)
        .map(|(cluster, _)| cluster)
        .collect();
    for Destination { member, .. } in destinations {
        let key = short_digest(member.name);
        let today = short_digest(&json!(renderer.cases(*member)).to_string());
        // A cluster that the run has yet to reach will be rendered with today's labels.
        match record.label_digests.get(&key).filter(|_| reached.contains(member.name)) {
            Some(rendered) if *rendered != today => {
                found.clusters.push(member.name.to_owned());
                found.digests.insert(key, rendered.clone());
            }
            _ => _ = found.digests.insert(key, today),
        }
    }
    found
}

/// Short enough for an annotation to hold one of each cluster that a run can have.
fn short_digest(text: &str) -> String {
    sha256_hex(text.as_bytes())[..8].to_owned()
}
