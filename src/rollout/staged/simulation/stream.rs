//! Histories in which CI keeps releasing, while people approve, reject and roll back, and snapshots are pruned.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use serde_json::json;

use super::Hub;
use super::checks::snapshot_of;
use crate::api::keys::{self, ALL_ACTIVE, SUPERSEDES, SUPERSEDES_UID};
use crate::api::{APPROVED, Binding, Kind, Manifest, Meta, ResourceSnapshot, Run, Stamp, Truth};
use crate::content::{Answer, ContentCache, Need, Objects, Unavailable};
use crate::model::history::{Undo, succession};
use crate::model::{PartialModel, PlacementModel};
use crate::release::content::ReleaseContent;
use crate::release::snapshot::SnapshotWrite;
use crate::release::withdrawn;
use crate::rollout::mode::Mode;
use crate::rollout::requests::{EarlierRun, NewRun, Reasons, RollbackOptions, RunOptions};
use crate::rollout::{archive, retention};

const LIMIT: usize = 3;

/// The values of an application's fields. No value is used twice.
type Content = [u32; 3];

/// What a person has decided against, as the test itself has seen it.
struct Verdict {
    bad: u64,
    good: u64,
    is_confirmed: bool,
}

struct Stream {
    hub: Hub,
    on_hub: Content,
    /// By snapshot index, also of those that are pruned.
    contents: Vec<Content>,
    verdicts: Vec<Verdict>,
    /// By the name of each rollback that has yet to move.
    intended: BTreeMap<String, Verdict>,
    last_release: Option<Run>,
    turn: u32,
    seen: BTreeSet<&'static str>,
}

fn objects(content: Content) -> Objects {
    let [a, b, c] = content;
    [Manifest(json!({"kind": "App", "metadata": {"name": "app"}, "spec": {"a": a, "b": b, "c": c}}))]
        .into_iter()
        .collect()
}

fn index_of(run: &Run) -> u64 {
    run.snapshot_index().parse().unwrap()
}

impl Stream {
    fn new(seed: u64) -> Self {
        let mut hub = Hub::new(seed, 1);
        let objects = hub.api.model.objects_mut();
        objects.runs.remove("r1");
        objects.approvals = Default::default();
        let mut placement = objects.placement().unwrap().clone();
        placement.spec.revision_history_limit = LIMIT.try_into().unwrap();
        objects.placements.insert(placement);
        let (contents, verdicts, intended, seen) = Default::default();
        let mut stream =
            Self { hub, on_hub: [0; 3], contents, verdicts, intended, last_release: None, turn: 0, seen };
        stream.take_snapshot();
        stream
    }

    fn take_snapshot(&mut self) -> u64 {
        self.contents.push(self.on_hub);
        let index = self.contents.len() as u64 - 1;
        let metadata = json!({
            "name": format!("p-{index}-snapshot"),
            "labels": {keys::RESOURCE_INDEX: index.to_string()},
            "annotations": {keys::RESOURCE_HASH: "h"},
            "creationTimestamp": self.hub.api.now,
        });
        let snapshot: ResourceSnapshot = serde_json::from_value(json!({"metadata": metadata})).unwrap();
        self.hub.api.model.objects_mut().resource_snapshots.insert(snapshot);
        self.keep();
        index
    }

    /// As the API server would: an object that is being deleted goes with its last finalizer.
    fn edit_snapshot(&mut self, name: &str, edit: impl FnOnce(&mut Meta)) {
        let snapshots = &mut self.hub.api.model.objects_mut().resource_snapshots;
        let mut snapshot = snapshots.get(name).unwrap().clone();
        edit(&mut snapshot.metadata);
        if snapshot.metadata.is_deleting() && !snapshot.metadata.is_kept() {
            snapshots.remove(name);
        } else {
            snapshots.insert(snapshot);
        }
    }

    /// The leader looks after the snapshots, as it does beside KubeFleet's run controller.
    fn keep(&mut self) {
        let now = self.hub.api.now;
        for _ in 0..5 {
            let model = self.hub.api.model.clone();
            let writes = retention::snapshot_writes(&model, &model.history().kept(), Mode::default());
            if writes.is_empty() {
                return self.check_snapshots();
            }
            for write in writes {
                match write {
                    SnapshotWrite::Delete(read) => {
                        self.edit_snapshot(&read.name, |it| it.deletion_timestamp = Some(now))
                    }
                    SnapshotWrite::Patch(read, patch) => self.edit_snapshot(&read.name, |meta| {
                        let mut raw =
                            json!({"annotations": *meta.annotations, "finalizers": *meta.finalizers});
                        json_patch::merge(&mut raw, &patch["metadata"]);
                        let patched: Meta = serde_json::from_value(raw).unwrap();
                        (meta.annotations, meta.finalizers) = (patched.annotations, patched.finalizers);
                    }),
                    SnapshotWrite::Create { .. } => panic!("retention makes no snapshot"),
                }
            }
        }
        panic!("retention does not come to rest");
    }

    fn check_snapshots(&self) {
        let model = &self.hub.api.model;
        let stored: BTreeSet<u64> = model.snapshot_masters().into_keys().collect();
        let mut in_use: BTreeSet<u64> = model.bindings.iter().filter_map(snapshot_of).collect();
        in_use.extend(model.active_runs().map(index_of));
        assert!(in_use.is_subset(&stored), "of {in_use:?}, only {stored:?} are stored");
        in_use.extend(self.verdicts.iter().chain(self.intended.values()).flat_map(|it| [it.bad, it.good]));
        in_use.extend(stored.last());
        assert!(stored.difference(&in_use).count() <= LIMIT, "{stored:?} are stored, and {in_use:?} in use");
    }

    /// KubeFleet deletes any snapshot but the newest.
    fn prune_blindly(&mut self) {
        let mut masters = self.hub.api.model.snapshot_masters();
        masters.pop_last();
        if let Some(name) = self.hub.rng.choice(masters.into_values().map(|it| it.metadata.name.clone())) {
            let now = self.hub.api.now;
            self.edit_snapshot(&name, |meta| meta.deletion_timestamp = Some(now));
        }
    }

    fn partial(&self) -> PartialModel {
        PartialModel::new(self.hub.api.model.clone(), Kind::ALL.into())
    }

    /// The run as admission completes it.
    fn admitted(&self, new: &NewRun) -> Run {
        let model = &self.hub.api.model;
        let mut run = new.proposed.run();
        run.metadata.uid.clone_from(&run.metadata.name);
        run.metadata.generation = 1;
        run.metadata.creation_timestamp = Some(self.hub.api.now);
        let replaced: Vec<&str> = match run.metadata.annotation(SUPERSEDES) {
            Some(ALL_ACTIVE) => {
                succession::meant_by_all(&run, model).iter().map(|it| &*it.metadata.uid).collect()
            }
            named => named.into_iter().collect(),
        };
        let replaced = replaced.join(",");
        run.metadata.annotations.insert(SUPERSEDES_UID.into(), replaced);
        run
    }

    fn is_refused(&self, run: &Run) -> bool {
        let released = objects(self.contents[index_of(run) as usize]);
        let answer = |need: &Need| match need {
            Need::Snapshot(_, index) => Ok(Answer::Objects(objects(self.contents[*index as usize]))),
            _ => Err(Unavailable::Withheld),
        };
        let comebacks = ContentCache::default().resolve(answer, |content| {
            let release = ReleaseContent { objects: &released, overrides: Vec::new() };
            withdrawn::comebacks(&release, run, &self.hub.api.model, content, None)
        });
        !comebacks.unwrap().is_empty()
    }

    fn has_withdrawn_value(&self, content: Content, verdict: &Verdict) -> bool {
        let [bad, good] = [verdict.bad, verdict.good].map(|index| self.contents[index as usize]);
        (0..content.len()).any(|field| content[field] == bad[field] && bad[field] != good[field])
    }

    /// CI changes a field, and starts a run in the place of any other.
    fn bump(&mut self) {
        self.on_hub[self.hub.rng.usize(..3)] = self.turn;
        let snapshot = Some(self.take_snapshot());
        let reason = (self.hub.rng.u8(..6) == 0).then(|| format!("reason {}", self.turn));
        let reasons = Reasons { rolled_back: reason.clone(), ..Reasons::default() };
        let options = RunOptions {
            name: Some(format!("b{}", self.turn)),
            strategy: Some("s".into()),
            snapshot,
            reasons,
        };
        let partial = self.partial();
        let has_rollback = partial.seen().active_runs().any(Run::claims_rollback);
        let Ok(new) = NewRun::start(&partial, options, None, Some(EarlierRun::Current)) else {
            assert!(has_rollback, "a bump is refused for no rollback");
            self.seen.insert("rollback goes first");
            return;
        };
        assert!(!has_rollback, "a bump replaces a rollback");
        let run = self.admitted(&new);
        if self.is_refused(&run) {
            assert!(reason.is_none(), "a confirmed run is refused");
            assert!(
                self.verdicts.iter().any(|it| self.has_withdrawn_value(self.on_hub, it)),
                "a sound run is refused"
            );
            self.seen.insert("kept out");
            return;
        }
        for verdict in &mut self.verdicts {
            verdict.is_confirmed |= reason.is_some();
        }
        self.store(run);
    }

    /// As the commands do, this stops the runs that are replaced.
    fn store(&mut self, run: Run) {
        let replaced: Vec<String> = run.metadata.annotation_list(SUPERSEDES_UID).map(Into::into).collect();
        self.hub.api.model.objects_mut().runs.insert(run);
        for name in replaced {
            self.control(&name);
        }
    }

    fn roll_back(&mut self) {
        let partial = self.partial();
        let model = partial.seen();
        let newest =
            model.history().by_creation().next_back().map(|run| run.name().to_owned()).unwrap_or_default();
        let stage = self.hub.stages[self.hub.rng.usize(..self.hub.stages.len())].0.name.clone();
        let undo = if self.hub.rng.bool() { Undo::Stage(&stage) } else { Undo::Run(&newest) };
        let options = RunOptions {
            name: Some(format!("u{}", self.turn)),
            strategy: Some("s".into()),
            ..RunOptions::default()
        };
        let rollback =
            match NewRun::rollback(&partial, options, RollbackOptions { undo, ..RollbackOptions::default() })
            {
                Ok(rollback) => rollback,
                Err(refusal) => {
                    // Only after a rollback can the release before the last be beyond the limit.
                    let goes_far = self.last_release.as_ref().is_none_or(Run::claims_rollback)
                        || matches!(undo, Undo::Stage(_));
                    return assert!(
                        goes_far || !refusal.message.contains("has no snapshot"),
                        "{}",
                        refusal.message
                    );
                }
            };
        let run = self.admitted(&rollback.run);
        if !self.is_refused(&run) {
            let bad = rollback.undone.unwrap().snapshot().unwrap();
            self.intended.insert(
                run.metadata.name.clone(),
                Verdict { bad, good: rollback.index, is_confirmed: false },
            );
            self.store(run);
        }
    }

    fn reject(&mut self) {
        let model = &self.hub.api.model;
        let Some(run) = model.active_runs().find(|run| !run.claims_rollback()).cloned() else { return };
        let open = model.approvals.iter().find(|it| it.spec.run == run.metadata.name && !it.is_approved());
        let (Some(open), Some(last)) = (open.cloned(), &self.last_release) else { return };
        let refusal =
            Stamp { generation: 1, now: self.hub.api.now }.condition(APPROVED, Truth::False, "No", "");
        self.hub.api.update_request(&open.metadata, |it| it.status.conditions.set(refusal));
        self.verdicts.push(Verdict { bad: index_of(&run), good: index_of(last), is_confirmed: false });
        self.control(&run.metadata.name);
        self.seen.insert("rejected");
    }

    /// Git prunes a run that was rolled back or rejected.
    fn delete_bad_run(&mut self) {
        let is_bad = |run: &&Run| {
            !run.is_active()
                && !run.claims_rollback()
                && self.verdicts.iter().any(|it| it.bad == index_of(run))
        };
        let bad = self.hub.api.model.full_runs().filter(|run| !run.has_succeeded()).find(is_bad);
        if let Some(name) = bad.map(|run| run.metadata.name.clone()) {
            self.hub.api.model.objects_mut().runs.remove(&name);
            self.seen.insert("bad run deleted");
        }
    }

    fn control(&mut self, name: &str) {
        let view = self.hub.api.model.clone();
        let Some((run, step)) = self.hub.api.reconcile_run(name, view, |_, run| index_of(run)) else {
            return;
        };
        let content = self.contents[index_of(&run) as usize];
        for write in &step.writes {
            let returns = |it: &Verdict| !it.is_confirmed && self.has_withdrawn_value(content, it);
            let may_move = run.claims_rollback() || !self.verdicts.iter().any(returns);
            assert!(may_move || !write.moves_a_cluster(), "run {name} brings a withdrawn value back");
            if let Some(second) = self.hub.api.apply(write) {
                self.hub.api.apply(&second);
            }
        }
        let Some(run) = step.status.and_then(|status| self.hub.api.write_status(&run.metadata, status))
        else {
            return;
        };
        if run.has_moved() {
            self.verdicts.extend(self.intended.remove(name));
        }
        assert!(
            !run.claims_rollback() || run.is_superseded() || run.failure().is_none(),
            "{:#?}",
            run.status.conditions
        );
        if run.has_succeeded() {
            let snapshots: BTreeSet<_> =
                self.hub.api.model.bindings.iter().filter(|it| it.is_selected()).map(snapshot_of).collect();
            assert_eq!(snapshots, [Some(index_of(&run))].into(), "run {name} has not reached every cluster");
            if run.claims_rollback() {
                self.seen.insert("rolled back");
            } else {
                self.verdicts.clear();
            }
            self.last_release = Some(run);
        }
    }

    /// The loop, the members and the approvers each do what is next.
    fn work(&mut self) {
        let active: Vec<String> =
            self.hub.api.model.active_runs().map(|run| run.metadata.name.clone()).collect();
        for name in active {
            self.control(&name);
        }
        for binding in self.hub.api.model.bindings.iter().cloned().collect::<Vec<Binding>>() {
            self.hub.serve(&binding, true);
        }
        if self.hub.rng.u8(..3) == 0 {
            self.hub.approve();
        }
    }

    fn play(&mut self) {
        self.turn += 1;
        self.hub.api.now += SignedDuration::from_secs(10);
        match self.hub.rng.u8(..100) {
            ..22 => self.bump(),
            22..28 => self.roll_back(),
            28..36 => self.reject(),
            36..39 => self.delete_bad_run(),
            39..50 => self.prune_blindly(),
            _ => (0..self.hub.rng.u8(1..20)).for_each(|_| self.work()),
        }
        self.keep();
        self.archive();
    }

    /// The leader archives what it can, and no answer may differ for that.
    fn archive(&mut self) {
        for write in archive::step(&self.hub.api.model, self.hub.api.now).writes {
            self.hub.api.apply(&write);
            self.seen.insert("archived");
        }
        let answers = |model: &PlacementModel| {
            let history = model.history();
            let stored = model.snapshot_masters();
            let stages = self.hub.stages.iter().map(|stage| Undo::Stage(&stage.0.name));
            let ways_back: Vec<_> = stages
                .chain([Undo::Unnamed])
                .map(|undo| {
                    history.way_back(undo).ok().map(|way| way.index).filter(|to| stored.contains_key(to))
                })
                .collect();
            let mut holders: Vec<String> =
                model.deployed().clusters_by_run().into_keys().map(Into::into).collect();
            holders.sort();
            (ways_back, holders, history.kept().snapshots, json!(history.withdrawals()))
        };
        assert_eq!(answers(&self.hub.api.model), answers(&self.hub.api.model.with_archive()));
    }
}

#[test]
fn under_a_stream_of_bumps_rollbacks_arrive_withdrawn_values_stay_out_and_snapshots_stay_few() {
    let mut seen = BTreeSet::new();
    for seed in 0..30 {
        let history = || {
            let mut stream = Stream::new(seed);
            (0..200).for_each(|_| stream.play());
            for _ in 0..600 {
                stream.hub.api.now += SignedDuration::from_secs(10);
                stream.work();
            }
            assert_eq!(stream.hub.api.model.active_runs().count(), 0, "a run does not end");
            stream.seen
        };
        seen.extend(std::panic::catch_unwind(history).unwrap_or_else(|_| panic!("seed {seed} fails")));
    }
    assert_eq!(
        Vec::from_iter(seen),
        ["archived", "bad run deleted", "kept out", "rejected", "rollback goes first", "rolled back"]
    );
}
