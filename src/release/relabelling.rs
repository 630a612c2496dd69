//! Which clusters have had a label changed that their overrides read.
//!
//! KubeFleet renders a cluster when it is given other snapshots, with the labels of that moment, and notes
//! nothing about them. So the leader keeps a digest, and such a change is released with a new snapshot.

use serde_json::json;

use super::content::{Destination, ReleaseContent};
use crate::api::names::sha256_hex;
use crate::api::{LabelDigests, MemberCluster, Overrides, StoredRun};
use crate::content::{ContentCache, Envelopes, Member, Renderer, Unavailable};
use crate::model::PlacementModel;

// Short enough for an annotation to hold three entries for each cluster that a run can have.
const KEY_LENGTH: usize = 10;
const VALUE_LENGTH: usize = 6;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Relabelling {
    /// Those that were rendered with other labels than they have now.
    pub clusters: Vec<String>,
    /// Those of them whose labels are still the ones that the newest run was rejected with.
    pub rejected: Vec<String>,
    /// Some cluster's new labels are in no run yet.
    pub needs_run: bool,
    /// What to store for the next time.
    pub digests: LabelDigests,
    /// What to store as well with a new run, which may render a cluster before the next time.
    pub at_start: LabelDigests,
}

/// A resource snapshot's index, and the override snapshots that go with it on one cluster.
type Snapshots<'a> = (u64, &'a Overrides);

pub fn find(
    model: &PlacementModel,
    hub: &ReleaseContent,
    content: &ContentCache,
) -> Result<Relabelling, Unavailable> {
    let stored = model.placement().map(|it| it.auto_release_state().label_digests).unwrap_or_default();
    let at_start = start_entries(model, hub);
    let baseline = model.history().baseline();
    let index = baseline.as_ref().and_then(|it| it.record.release.snapshot);
    let index = index.filter(|index| model.snapshot_masters().contains_key(index));
    let (Some(baseline), Some(index)) = (baseline, index) else {
        return Ok(Relabelling { digests: stored, at_start, ..Relabelling::default() });
    };
    let is_going_on = baseline.run.is_some_and(StoredRun::is_going_on);
    let is_rejected = baseline.run.is_some_and(|run| run.rejection().is_some());

    let deployed = model.deployed();
    let given = baseline.overrides_by_cluster(model);
    let bound = deployed.selected().map(|(_, binding)| &*binding.spec.overrides);
    let (in_use, _) =
        ReleaseContent::pinned(&model.key, index, bound.chain(given.values().copied()), content)?;
    // The version decides what an override patches, and not what it reads.
    let mut ledger =
        Ledger { renderer: in_use.renderer(Envelopes::Wrapper), stored, at_start, next: LabelDigests::new() };
    if baseline.run.is_some_and(|run| !run.is_initialized()) {
        ledger.keep_start_entries();
    }

    let mut found = Relabelling::default();
    for (name, binding) in deployed.selected() {
        let Some(cluster) = model.clusters.get(name) else { continue };
        let has = binding.snapshot_index().map(|index| (index, &*binding.spec.overrides));
        let is_relabelled = has.is_some_and(|has| ledger.has_changed(cluster, has));
        let still_to_get = given.get(name).map(|&overrides| (index, overrides)).filter(|&it| Some(it) != has);
        let mut needs_run = false;
        match still_to_get {
            None => needs_run = is_relabelled && binding.snapshot_index() == Some(index),
            Some(snapshots) if is_going_on => ledger.expect(cluster, snapshots),
            // Labels that a run has ended with are not tried again unasked.
            Some(snapshots) if ledger.has_changed(cluster, snapshots) => needs_run = is_relabelled,
            Some(_) if is_relabelled && is_rejected => found.rejected.push(name.to_owned()),
            Some(_) => {}
        }
        if is_relabelled && model.maintenance(name).is_none() {
            found.clusters.push(name.to_owned());
            found.needs_run |= needs_run;
        }
    }
    Ok(Relabelling { digests: ledger.next, at_start: ledger.at_start, ..found })
}

/// A run's override snapshots are not known before it is initialized, so these go by the cluster alone.
fn start_entries(model: &PlacementModel, hub: &ReleaseContent) -> LabelDigests {
    let renderer = hub.renderer(Envelopes::Wrapper);
    let mut entries = LabelDigests::new();
    for Destination { member, .. } in Destination::of_placement(model) {
        let read = renderer.what_is_read(member);
        if !read.is_empty() {
            entries.insert(start_key(member.name), digest(&json!(read), VALUE_LENGTH));
        }
    }
    entries
}

fn start_key(cluster: &str) -> String {
    digest(&json!([cluster]), KEY_LENGTH)
}

/// Only the entries that are asked about go into `next`, so the record does not grow.
struct Ledger<'a> {
    renderer: Renderer<'a>,
    stored: LabelDigests,
    /// What a run that started now would get.
    at_start: LabelDigests,
    next: LabelDigests,
}

impl<'a> Ledger<'a> {
    /// Without an entry, it counts as rendered with the labels of the last start, or else with today's.
    fn has_changed(&mut self, cluster: &'a MemberCluster, snapshots: Snapshots<'a>) -> bool {
        let Some((key, today)) = self.entry(cluster, snapshots) else { return false };
        let rendered =
            self.stored.get(&key).or_else(|| self.outdated_start(cluster)).unwrap_or(&today).clone();
        let has_changed = rendered != today;
        self.next.insert(key, rendered);
        has_changed
    }

    /// The cluster's entry from the last start, unless a start would store the same now.
    fn outdated_start(&self, cluster: &MemberCluster) -> Option<&String> {
        let key = start_key(&cluster.metadata.name);
        self.stored.get(&key).filter(|&then| Some(then) != self.at_start.get(&key))
    }

    fn keep_start_entries(&mut self) {
        self.next.extend(
            self.at_start.keys().filter_map(|key| Some((key.clone(), self.stored.get(key)?.clone()))),
        );
    }

    /// A cluster that a run has yet to reach will be rendered with today's labels.
    fn expect(&mut self, cluster: &'a MemberCluster, snapshots: Snapshots<'a>) {
        self.next.extend(self.entry(cluster, snapshots));
    }

    /// These digests are stored. If their form changed, an upgrade would start a run of every placement.
    fn entry(&self, cluster: &'a MemberCluster, snapshots: Snapshots<'a>) -> Option<(String, String)> {
        let (index, overrides) = snapshots;
        let names: Vec<String> = overrides.keys().map(|key| key.to_string()).collect();
        if names.is_empty() {
            return None;
        }
        let meta = &cluster.metadata;
        let member = Member { name: &meta.name, labels: &meta.labels, pinned: Some(overrides) };
        let key = json!([meta.name, index, names]);
        let value = json!(self.renderer.what_is_read(member));
        Some((digest(&key, KEY_LENGTH), digest(&value, VALUE_LENGTH)))
    }
}

fn digest(value: &serde_json::Value, length: usize) -> String {
    sha256_hex(value.to_string().as_bytes())[..length].to_owned()
}
