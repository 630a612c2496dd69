//! One placement's objects in memory, which take a step's writes as the API server would. For seeded tests.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::auto_release::questions::{Answers, Question};
use super::mode::Mode;
use super::reconcile::{Subject, reconcile};
use super::step::{Clock, Mover, Need, Observations, Step, Write};
use crate::api::keys::{FOLLOWS_UIDS, RUN_UID, SUPERSEDES, SUPERSEDES_UID};
use crate::api::{
    Approval, ApprovalSpec, Binding, BindingState, HasMeta, Meta, Overrides, Run, RunStatus, Stamp,
    StoredRun, UnreleasedReason,
};
use crate::model::proposal::ProposedRun;
use crate::model::{Named, PlacementModel, PlacementObjects};
use crate::release::comparison::Comparison;
use crate::release::overrides::Release;

pub struct MemoryHub {
    pub model: PlacementModel,
    pub now: Timestamp,
    /// The last resourceVersion given out.
    pub version: u64,
    pub mode: Mode,
    pub stuck_after: SignedDuration,
}

pub fn is_as_read(stored: &Meta, read: &Meta) -> bool {
    stored.uid == read.uid && stored.resource_version == read.resource_version
}

impl MemoryHub {
    pub fn clock(&self) -> Clock {
        Clock { now: self.now, stuck_after: self.stuck_after }
    }

    /// Reconciles a run on `view`, which may be stale, and answers the needs of its steps. `take_snapshot`
    /// gives the index of its release. Returns the run as it was last read.
    pub fn reconcile_run(
        &mut self,
        name: &str,
        mut view: PlacementModel,
        take_snapshot: impl Fn(&mut Self, &Run) -> u64,
    ) -> Option<(Run, Step)> {
        let mut observed = Observations::default();
        loop {
            let stored = view.runs.get(name)?;
            let step = reconcile(&view, Subject::Run(stored, &observed), self.mode, self.clock());
            let run = stored.full()?;
            match step.need {
                None => return Some((run.clone(), step)),
                Some(Need::ContentVerdict) => observed.content_verdict = Some(Ok(())),
                Some(Need::Release) => {
                    observed.release =
                        Some(Ok(Release { index: take_snapshot(self, run), overrides: Vec::new() }));
                }
                Some(Need::LiveRead) => {
                    view = self.model.clone();
                    observed.is_live = true;
                }
            }
        }
    }

    /// The same for release on change, with the hash of what the hub has. Nothing here has an override.
    pub fn reconcile_change(
        &mut self,
        mut view: PlacementModel,
        hash: &str,
        mut take_snapshot: impl FnMut(&mut Self, &ProposedRun) -> Result<u64, String>,
    ) -> Step {
        let mut answers = Answers::default();
        loop {
            let mut step = reconcile(&view, Subject::AutoRelease(&answers), self.mode, self.clock());
            match step.question.take() {
                None => return step,
                Some(Question::LiveRead) if baseline_of(&view) != baseline_of(&self.model) => {
                    return Step::default();
                }
                Some(Question::LiveRead) => (view, answers.is_live) = (self.model.clone(), true),
                Some(Question::Comparison) => {
                    let index = view.history().baseline().and_then(|it| it.record.release.snapshot);
                    let released = index.and_then(|index| view.snapshot_masters().remove(&index)?.hash());
                    answers.comparison = Some(Ok(Comparison {
                        differs: released != Some(hash),
                        digest: format!("{hash}-{}", self.version),
                        relabelling: Default::default(),
                    }));
                }
                Some(Question::Snapshot(run)) => {
                    answers.snapshot =
                        Some(take_snapshot(self, &run).map_err(|cause| (UnreleasedReason::Refused, cause)));
                }
                Some(Question::Overrides) => {
                    for (run, cluster) in
                        view.runs.iter().flat_map(|run| view.clusters.names().map(move |name| (run, name)))
                    {
                        answers
                            .overrides
                            .insert((cluster.into(), run.metadata().uid.clone()), Ok(Overrides::default()));
                    }
                }
            }
        }
    }

    /// Changes a stored object, if it is still as it was read.
    fn update<T: HasMeta + Clone>(
        &mut self,
        kind: fn(&mut PlacementObjects) -> &mut Named<T>,
        read: &Meta,
        change: impl FnOnce(&mut T),
    ) -> Option<T> {
        let objects = kind(self.model.objects_mut());
        let mut object = objects.get(&read.name).filter(|stored| is_as_read(stored.meta(), read))?.clone();
        change(&mut object);
        self.version += 1;
        object.meta_mut().resource_version = self.version.to_string();
        objects.insert(object.clone());
        Some(object)
    }

    pub fn update_binding(&mut self, read: &Meta, change: impl FnOnce(&mut Binding)) -> Option<Binding> {
        self.update(|objects| &mut objects.bindings, read, change)
    }

    pub fn update_request(&mut self, read: &Meta, change: impl FnOnce(&mut Approval)) -> Option<Approval> {
        self.update(|objects| &mut objects.approvals, read, change)
    }

    pub fn update_run(&mut self, read: &Meta, change: impl FnOnce(&mut Run)) -> Option<Run> {
        let change = |stored: &mut StoredRun| match stored {
            StoredRun::Full(run) => change(run),
            StoredRun::Summary(_) => panic!("this hub keeps every run in full"),
        };
        self.update(|objects| &mut objects.runs, read, change)?.full().cloned()
    }

    pub fn write_status(&mut self, read: &Meta, status: RunStatus) -> Option<Run> {
        self.update_run(read, |run| run.status = status)
    }

    pub fn patch_run(&mut self, read: &Meta, patch: &Value) {
        self.update_run(read, |run| {
            let metadata =
                json!({"annotations": *run.metadata.annotations, "finalizers": *run.metadata.finalizers});
            let mut raw = json!({"metadata": metadata, "spec": run.spec});
            json_patch::merge(&mut raw, patch);
            let patched: Run = serde_json::from_value(raw).unwrap();
            if patched.spec != run.spec {
                run.metadata.generation += 1;
            }
            run.metadata.annotations = patched.metadata.annotations;
            run.metadata.finalizers = patched.metadata.finalizers;
            run.spec = patched.spec;
        });
    }

    /// Makes the write's first call. Returns the second, if there is one to make: a leader may die in between.
    pub fn apply(&mut self, write: &Write) -> Option<Write> {
        let now = self.now;
        match write {
            Write::PatchRun(run, patch) => self.patch_run(run, patch),
            Write::StopRun(stop) => self.patch_run(&stop.run, &stop.patch),
            Write::LiftHold(run) => self.patch_run(run, &Run::start_patch()),
            Write::Bind(read, content, mover) => {
                return self.move_binding(read, Some(mover), |binding| {
                    binding.spec.state = BindingState::Bound;
                    binding.spec.resource_snapshot_name = content.snapshot.as_str().into();
                    binding.spec.overrides = content.overrides.clone().into();
                    binding.spec.apply_strategy = content.apply_strategy;
                });
            }
            Write::SetApplyStrategy(read, strategy) => {
                return self
                    .move_binding(read, None, |binding| binding.spec.apply_strategy = Some(*strategy));
            }
            Write::SetBindingConditions(read, conditions) => {
                self.update_binding(read, |binding| binding.status.conditions = conditions.clone());
            }
            Write::DeleteBinding(read) => {
                self.update_binding(read, |binding| binding.metadata.deletion_timestamp = Some(now));
            }
            Write::CreateRequest { run, stage, side } => {
                self.create_request(run, stage, side.request_name(&run.name, stage))
            }
            Write::SetRequestConditions(read, conditions) => {
                self.update_request(read, |request| request.status.conditions = conditions.clone());
            }
            Write::DeleteRequest(read) => {
                if self
                    .model
                    .approvals
                    .get(&read.name)
                    .is_some_and(|stored| is_as_read(&stored.metadata, read))
                {
                    self.model.objects_mut().approvals.remove(&read.name);
                }
            }
            Write::CreateRun(proposed) if self.model.runs.get(&proposed.key.name).is_none() => {
                self.create_run(proposed.run())
            }
            Write::CreateRun(_) => {}
            Write::DeleteRun(read) => self.model.objects_mut().runs.remove(&read.name),
            Write::SetArchived(read, is_archived) => {
                assert!(is_archived, "only the leader labels a run here");
                let objects = self.model.objects_mut();
                objects.archived_runs.insert(Arc::clone(objects.runs.shared(&read.name).unwrap()));
                objects.runs.remove(&read.name);
            }
            Write::PatchPlacement(read, patch) => {
                self.update(
                    |objects| &mut objects.placements,
                    read,
                    |placement| {
                        let mut annotations = json!(*placement.metadata.annotations);
                        json_patch::merge(&mut annotations, &patch["metadata"]["annotations"]);
                        placement.metadata.annotations = serde_json::from_value(annotations).unwrap();
                    },
                );
            }
            Write::CleanUpRun(_) | Write::Reword(..) | Write::AnnotateSnapshot(..) => {
                panic!("nothing here calls for {write:?}")
            }
        }
        None
    }

    fn move_binding(
        &mut self,
        read: &Meta,
        mover: Option<&Mover>,
        change: impl FnOnce(&mut Binding),
    ) -> Option<Write> {
        let moved = self.update_binding(read, |binding| {
            change(binding);
            binding.metadata.generation += 1;
            let Some(mover) = mover else { return };
            for (key, value) in [(RUN_UID, &mover.run_uid), (FOLLOWS_UIDS, &mover.runs_ahead)] {
                match value {
                    Some(value) => binding.metadata.annotations.insert(key.into(), value.clone()),
                    None => binding.metadata.annotations.remove(key),
                };
            }
        })?;
        Some(Write::SetBindingConditions(moved.metadata.clone(), mover?.started(&moved, self.now)))
    }

    /// With the record of what it supersedes, as mutation makes it.
    fn create_run(&mut self, mut run: Run) {
        self.version += 1;
        run.metadata.uid = format!("made-{}", self.version);
        run.metadata.generation = 1;
        run.metadata.creation_timestamp = Some(Stamp { generation: 1, now: self.now }.time());
        if let Some(old) = run.metadata.annotation(SUPERSEDES).and_then(|name| self.model.runs.get(name)) {
            run.metadata.annotations.insert(SUPERSEDES_UID.into(), old.metadata().uid.clone());
        }
        self.model.objects_mut().runs.insert(run);
    }

    fn create_request(&mut self, run: &Meta, stage: &str, name: String) {
        if self.model.approvals.get(&name).is_some() {
            return;
        }
        self.version += 1;
        let mut metadata = Meta {
            name,
            uid: format!("asked-{}", self.version),
            generation: 1,
            creation_timestamp: Some(Stamp { generation: 1, now: self.now }.time())
                .max(run.creation_timestamp),
            ..Meta::default()
        };
        metadata.annotations.insert(RUN_UID.into(), run.uid.clone());
        let spec = ApprovalSpec { run: run.name.clone(), stage: stage.into() };
        self.model.objects_mut().approvals.insert(Approval { metadata, spec, status: Default::default() });
    }
}

fn baseline_of(model: &PlacementModel) -> Option<String> {
    model.history().baseline().map(|it| it.record.uid)
}
