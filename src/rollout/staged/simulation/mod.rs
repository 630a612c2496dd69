//! Seeded histories of [`step`] on a small hub in memory.
//!
//! The controller reads each kind from its own moment in the past, loses writes, has them land late, and
//! crashes between them. Meanwhile users start followers, stop, resume, approve and evict, and members
//! succeed and flap. The hub checks each write against what has really happened, and at the end every run
//! must succeed.

mod checks;
mod metrics;
mod others;
mod policy;
mod release_days;
mod setup;

use std::collections::{HashMap, HashSet};

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::*;
use crate::api::{
    APPROVED, Approval, Binding, BindingState, ClusterStatus, HasMeta, Meta, RunState, Side, Stage, Stamp,
    StoredRun, Truth, keys,
};
use crate::model::{Named, PlacementObjects};
use crate::release::overrides::Release;
use checks::Ledger;

const HISTORIES: u64 = 1000;
const CHAOTIC_TURNS: usize = 120;

struct Hub {
    rng: Rng,
    now: Timestamp,
    version: u64,
    model: PlacementModel,
    past: Vec<PlacementModel>,
    late: Vec<(Run, Write)>,
    /// Each stage with its clusters.
    stages: Vec<(Stage, Vec<String>)>,
    /// Run `rN` releases snapshot N, and follows the one before it.
    runs: u64,
    created: u64,
    ledger: Ledger,
}

/// An automatic rollback has another name, and goes back to snapshot 0.
fn number(run: &Run) -> u64 {
    if run.metadata.name.starts_with("p-undo-") { 0 } else { run.metadata.name[1..].parse().unwrap() }
}

fn clusters(run: &Run) -> impl Iterator<Item = &ClusterStatus> {
    run.status.updated_clusters()
}

/// Changes a stored object, if it is still as it was read.
fn update<T: HasMeta + Clone>(
    objects: &mut Named<T>,
    version: &mut u64,
    read: &Meta,
    change: impl FnOnce(&mut T),
) -> Option<T> {
    let mut object = objects.get(&read.name).filter(|stored| is_as_read(stored.meta(), read))?.clone();
    change(&mut object);
    *version += 1;
    object.meta_mut().resource_version = version.to_string();
    objects.insert(object.clone());
    Some(object)
}

fn update_run(
    runs: &mut Named<StoredRun>,
    version: &mut u64,
    read: &Meta,
    change: impl FnOnce(&mut Run),
) -> Option<Run> {
    let change = |stored: &mut StoredRun| {
        if let StoredRun::Full(run) = stored {
            change(run)
        }
    };
    update(runs, version, read, change)?.full().cloned()
}

fn is_as_read(stored: &Meta, read: &Meta) -> bool {
    (&stored.uid, &stored.resource_version) == (&read.uid, &read.resource_version)
}

impl Hub {
    fn stale_model(&mut self) -> PlacementModel {
        let mut moment = || &self.past[self.past.len().saturating_sub(self.rng.usize(1..12))];
        PlacementModel::from(PlacementObjects {
            runs: moment().runs.clone(),
            bindings: moment().bindings.clone(),
            approvals: moment().approvals.clone(),
            ..PlacementObjects::clone(&self.model)
        })
    }

    /// One turn of the controller on one run, as `controller::worker` takes it. Returns its step.
    fn control(&mut self, name: &str, is_faulty: bool) -> Step {
        let clock = Clock { now: self.now, stuck_after: SignedDuration::from_hours(100) };
        // With no run ahead to compare with, a plan made between an eviction and its replacement lacks that
        // cluster.
        let plans_alone =
            |run: &Run| !run.is_initialized() && succession::runs_ahead(run, &self.model).next().is_none();
        if self.model.full_run(name).is_some_and(plans_alone) {
            while self.reschedule() {}
        }
        let mut view = if is_faulty && self.rng.bool() { self.stale_model() } else { self.model.clone() };
        let mut observed = Observations::default();
        let (run, next) = loop {
            let Some(run) = view.full_run(name) else { return Step::default() };
            let next = step(run, &view, &observed, clock);
            match next.need {
                None => break (run, next),
                Some(Need::Release) => {
                    observed.release = Some(Ok(Release { index: number(run), overrides: Vec::new() }))
                }
                Some(Need::LiveRead) => {
                    view = self.model.clone();
                    observed.is_live = true;
                }
            }
        };
        let Some(stored) = self.model.full_run(name).cloned() else { return next };
        let is_overtaken =
            next.writes.iter().any(Write::moves_a_cluster) && !stored.metadata.has_spec_of(&run.metadata);
        for write in next.writes.iter().filter(|_| !is_overtaken) {
            self.check_sent(&stored, write);
            match self.rng.u8(..10) {
                0 if is_faulty => return next,
                1 if is_faulty => self.late.push((run.clone(), write.clone())),
                _ => self.apply(run, write, is_faulty),
            }
        }
        if let Some(status) = next.status.clone().filter(|_| !is_faulty || self.rng.u8(..4) > 0)
            && let Some(written) =
                update_run(&mut self.model.objects_mut().runs, &mut self.version, &run.metadata, |run| {
                    run.status = status
                })
        {
            self.check_status(run, &written);
        }
        next
    }

    fn apply(&mut self, run: &Run, write: &Write, may_crash: bool) {
        let model = &mut self.model;
        let version = &mut self.version;
        let now = self.now;
        match write {
            Write::AddFinalizer => {
                drop(update_run(&mut model.objects_mut().runs, version, &run.metadata, |run| {
                    *run.metadata.finalizers = vec![RUN_FINALIZER.into()]
                }))
            }
            Write::Bind(read, _) => {
                let bind = |binding: &mut Binding| {
                    binding.spec.state = BindingState::Bound;
                    binding.spec.resource_snapshot_name = run.snapshot_name().into();
                    binding.spec.apply_strategy = run.status.applied_strategy;
                    binding.metadata.generation += 1;
                    let line = run.metadata.annotation(keys::FOLLOWS_UIDS).unwrap_or_default();
                    let notes = [(keys::RUN_UID, &*run.metadata.uid), (keys::FOLLOWS_UIDS, line)];
                    binding.metadata.annotations.extend(notes.map(|(key, value)| (key.into(), value.into())));
                };
                let before = model.bindings.get(&read.name).cloned().unwrap_or_default();
                let Some(bound) = update(&mut model.objects_mut().bindings, version, read, bind) else {
                    return;
                };
                self.check_bind_under_check(run, &before, &bound.spec.target_cluster);
                self.check_bind(run, &bound.spec.target_cluster.to_string());
                if !may_crash || self.rng.u8(..5) > 0 {
                    self.apply(
                        run,
                        &Write::SetBindingConditions(
                            bound.metadata.clone(),
                            rollout_started(run, &bound, now),
                        ),
                        false,
                    );
                }
            }
            Write::SetBindingConditions(read, conditions) => {
                drop(update(&mut model.objects_mut().bindings, version, read, |b| {
                    b.status.conditions = conditions.clone()
                }))
            }
            Write::DeleteBinding(read) => {
                if let Some(deleted) = update(&mut model.objects_mut().bindings, version, read, |binding| {
                    binding.metadata.deletion_timestamp = Some(now)
                }) {
                    assert!(deleted.is_unscheduled());
                    self.check_passed(number(run), self.stages.len());
                }
            }
            Write::CreateRequest { stage, side } => {
                let mut created = setup::request(&run.metadata.name, stage, *side);
                created.metadata.uid = format!("asked{version}");
                created.metadata.creation_timestamp = run.metadata.creation_timestamp;
                created.metadata.annotations.insert(keys::RUN_UID.into(), run.metadata.uid.clone());
                if model.approvals.get(&created.metadata.name).is_none() {
                    model.objects_mut().approvals.insert(created);
                }
            }
            Write::SetRequestConditions(read, conditions) => {
                drop(update(&mut model.objects_mut().approvals, version, read, |r| {
                    r.status.conditions = conditions.clone()
                }))
            }
            Write::DeleteRequest(read)
                if model
                    .approvals
                    .get(&read.name)
                    .is_some_and(|stored| is_as_read(&stored.metadata, read)) =>
            {
                assert!(!self.ledger.approved.contains(&read.name), "a valid approval is deleted");
                model.objects_mut().approvals.remove(&read.name);
            }
            Write::DeleteRequest(_) => {}
            Write::CleanUp | Write::Reword(..) => {
                panic!("nothing here calls for {write:?}")
            }
        }
    }

    /// Time moves only to where a step asks to be woken, so a forgotten timer stalls the run.
    fn settle(&mut self) {
        (self.created..self.runs).for_each(|_| self.create_run());
        let names: Vec<String> = self.model.runs.names().map(Into::into).collect();
        names.iter().for_each(|name| self.set_state(name, RunState::Run));
        let is_rejected = self.ledger.days.as_ref().is_some_and(|days| days.rejected.is_some());
        for _ in 0..200 * self.runs {
            let steps: Vec<Step> = names.iter().map(|name| self.control(name, false)).collect();
            if self.model.full_runs().all(Run::is_finished) {
                return;
            }
            let bindings: Vec<Binding> = self.model.bindings.iter().cloned().collect();
            let others_acted = bindings.iter().any(|binding| self.serve(binding, true))
                || self.reschedule()
                || self.approve();
            if steps.iter().all(|step| step.writes.is_empty() && step.status.is_none()) && !others_acted {
                match steps.iter().filter_map(|step| step.wake).min() {
                    None if is_rejected => return,
                    wake => self.now = wake.expect("the runs wait for nothing"),
                }
            }
        }
        panic!("the runs do not end: {:#?}", self.model.runs);
    }
}

/// Returns what each history recorded.
fn histories(count: u64, start: impl Fn(u64) -> Hub + std::panic::RefUnwindSafe) -> Vec<Ledger> {
    let history = |seed| {
        let mut hub = start(seed);
        (0..hub.rng.usize(..CHAOTIC_TURNS * hub.runs.pow(2) as usize)).for_each(|_| hub.chaotic_turn());
        hub.settle();
        hub.ledger
    };
    (0..count)
        .map(|seed| {
            std::panic::catch_unwind(|| history(seed)).unwrap_or_else(|_| panic!("seed {seed} fails"))
        })
        .collect()
}

#[test]
fn every_history_keeps_the_invariants_and_ends_in_success() {
    histories(HISTORIES, |seed| Hub::new(seed, 1));
}

#[test]
fn three_runs_follow_each_other_and_no_cluster_goes_back_a_version() {
    let ledgers = histories(HISTORIES / 4, |seed| Hub::new(seed, 3));
    let overlapping = ledgers.iter().filter(|ledger| ledger.most_versions >= 3).count();
    assert!(overlapping > 10, "only {overlapping} histories had three versions out at once");
}
