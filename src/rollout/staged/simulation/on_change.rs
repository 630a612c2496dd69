//! Release on change under a leader that is killed at each of its writes in turn, and reads a stale cache.

use jiff::SignedDuration;
use serde_json::json;

use super::Hub;
use super::setup::{binding, object};
use crate::api::keys::{AUTO_RELEASE, RESOURCE_HASH, RESOURCE_INDEX};
use crate::api::{Binding, MemberCluster, ResourceSnapshot, parse_index};
use crate::rollout::memory_hub::MemoryHub;
use crate::rollout::mode::{Loops, Mode};
use crate::rollout::step::Write;

const CHANGES: u64 = 3;

struct Day {
    hub: Hub,
    /// What the hub has.
    content: u64,
    writes: usize,
    fatal_write: usize,
}

/// Returns the index, and whether that took a write.
fn snapshot_of(api: &mut MemoryHub, hash: &str) -> (u64, bool) {
    let index = match api.model.snapshot_masters().last_key_value() {
        Some((index, newest)) if newest.hash() == Some(hash) => return (*index, false),
        Some((index, _)) => index + 1,
        None => 1,
    };
    let metadata = json!({"name": format!("p-{index}-snapshot"), "labels": {RESOURCE_INDEX: index.to_string()}, "annotations": {RESOURCE_HASH: hash}});
    api.model
        .objects_mut()
        .resource_snapshots
        .insert(serde_json::from_value::<ResourceSnapshot>(json!({"metadata": metadata})).unwrap());
    (index, true)
}

impl Day {
    fn new(seed: u64, fatal_write: usize) -> Self {
        let mut hub = Hub::new(seed, 1);
        hub.api.mode = Mode::Enforce(Loops { staged: true, rolling: None, auto_release: true });
        let mut placement = hub.api.model.placement().unwrap().clone();
        placement.metadata.annotations.insert(AUTO_RELEASE.into(), "s".into());
        let objects = hub.api.model.objects_mut();
        objects.placements.insert(placement);
        objects.runs = Default::default();
        objects.approvals = Default::default();
        hub.past = vec![hub.api.model.clone()];
        Self { hub, content: 0, writes: 0, fatal_write }
    }

    /// Counts a write that has landed.
    fn survives(&mut self) -> bool {
        self.writes += 1;
        self.writes != self.fatal_write
    }

    fn release(&mut self) {
        let view = if self.hub.rng.bool() { self.hub.stale_model() } else { self.hub.api.model.clone() };
        let hash = format!("content-{}", self.content);
        let mut has_stored = false;
        let step = self.hub.api.reconcile_change(view, &hash, |api, run| {
            let named = parse_index(&run.spec.resource_snapshot_index).map(|index| (index, false));
            let (index, is_new) = named.unwrap_or_else(|| snapshot_of(api, &hash));
            has_stored |= is_new;
            Ok(index)
        });
        if has_stored && !self.survives() {
            return;
        }
        for write in &step.writes {
            let follow_up = self.hub.api.apply(write);
            if !self.survives() {
                return;
            }
            follow_up.iter().for_each(|write: &Write| _ = self.hub.api.apply(write));
        }
    }

    fn drive(&mut self) {
        let open: Vec<String> = self
            .hub
            .api
            .model
            .full_runs()
            .filter(|run| run.is_open())
            .map(|run| run.metadata.name.clone())
            .collect();
        for name in open {
            let api = &mut self.hub.api;
            let Some((run, step)) = api
                .reconcile_run(&name, api.model.clone(), |_, run| parse_index(run.snapshot_index()).unwrap())
            else {
                continue;
            };
            for write in &step.writes {
                api.apply(write).and_then(|write| api.apply(&write));
            }
            step.status.and_then(|status| api.write_status(&run.metadata, status));
        }
    }

    fn has_settled(&self) -> bool {
        let model = &self.hub.api.model;
        let newest = model
            .snapshot_masters()
            .pop_last()
            .filter(|(_, it)| it.hash() == Some(&format!("content-{}", self.content)));
        let has_it = |binding: &Binding| {
            binding.is_done() && binding.snapshot_index() == newest.map(|(index, _)| index)
        };
        newest.is_some()
            && model.bindings.iter().all(has_it)
            && model.runs.iter().all(|run| run.has_succeeded())
    }

    /// Goes on for some turns after the clusters have the content, so that a run too many would show.
    fn settle(&mut self) {
        let mut calm_turns = 0;
        for _ in 0..400 {
            self.release();
            self.drive();
            for binding in self.hub.api.model.bindings.clone().iter() {
                self.hub.serve(binding, true);
            }
            self.hub.approve();
            self.hub.api.now += SignedDuration::from_secs(7);
            self.hub.past.push(self.hub.api.model.clone());
            calm_turns += usize::from(self.has_settled());
            if calm_turns == 12 {
                return;
            }
        }
        panic!("change {} is lost: {:#?}", self.content, self.hub.api.model.placement());
    }

    /// Returns how many writes the leader made.
    fn run(mut self) -> usize {
        for change in 1..=CHANGES {
            self.content = change;
            self.settle();
            if change == 2 {
                let objects = self.hub.api.model.objects_mut();
                objects.clusters.insert(object::<MemberCluster>(
                    "late",
                    json!({"stage": "a"}),
                    json!({"spec": {}}),
                ));
                objects.bindings.insert(binding("late", "late", "Scheduled"));
                self.settle();
            }
            assert_eq!(
                self.hub.api.model.runs.len() as u64,
                change,
                "with the leader killed at write {}",
                self.fatal_write
            );
        }
        self.writes
    }
}

#[test]
fn whichever_write_the_leader_dies_at_each_change_gets_one_run_and_a_joining_cluster_none() {
    for seed in 0..4 {
        let writes = Day::new(seed, 0).run();
        assert!(writes >= 10, "seed {seed} has only {writes} writes");
        for fatal_write in 1..=writes {
            Day::new(seed, fatal_write).run();
        }
    }
}
