//! Seeded histories of the reconcile loop on a small hub in memory.
//!
//! The controller reads each kind from its own moment in the past, loses writes, has them land late, and
//! crashes between them. Meanwhile users start followers, stop, resume, approve and evict, and members
//! succeed and flap. The hub checks each write against what has really happened, and at the end every run
//! must succeed.

mod checks;
mod metrics;
mod on_change;
mod others;
mod policy;
mod release_days;
mod setup;
mod stream;

use std::collections::{HashMap, HashSet};

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::*;
use crate::api::{
    APPROVED, Approval, Binding, BindingState, ClusterStatus, Meta, RunState, Side, Stage, Stamp, Truth, keys,
};
use crate::model::{Named, PlacementObjects};
use crate::rollout::memory_hub::{MemoryHub, is_as_read};
use crate::rollout::step::{Step, Write};
use checks::Ledger;

const HISTORIES: u64 = 1000;
const CHAOTIC_TURNS: usize = 120;

struct Hub {
    rng: Rng,
    api: MemoryHub,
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

impl Hub {
    fn stale_model(&mut self) -> PlacementModel {
        let mut moment = || &self.past[self.past.len().saturating_sub(self.rng.usize(1..12))];
        PlacementModel::from(PlacementObjects {
            runs: moment().runs.clone(),
            bindings: moment().bindings.clone(),
            approvals: moment().approvals.clone(),
            ..PlacementObjects::clone(&self.api.model)
        })
    }

    /// One turn of the leader on one run. Returns its step.
    fn control(&mut self, name: &str, is_faulty: bool) -> Step {
        // With no run ahead to compare with, a plan made between an eviction and its replacement lacks that
        // cluster.
        let plans_alone = |run: &Run| {
            !run.is_initialized() && succession::runs_ahead(run, &self.api.model).next().is_none()
        };
        if self.api.model.full_run(name).is_some_and(plans_alone) {
            while self.reschedule() {}
        }
        let view = if is_faulty && self.rng.bool() { self.stale_model() } else { self.api.model.clone() };
        let Some((run, step)) = self.api.reconcile_run(name, view, |_, run| number(run)) else {
            return Step::default();
        };
        let Some(stored) = self.api.model.full_run(name).cloned() else { return step };
        let is_overtaken =
            step.writes.iter().any(Write::moves_a_cluster) && !stored.metadata.has_spec_of(&run.metadata);
        for write in step.writes.iter().filter(|_| !is_overtaken) {
            self.check_sent(&stored, write);
            match self.rng.u8(..10) {
                0 if is_faulty => return step,
                1 if is_faulty => self.late.push((run.clone(), write.clone())),
                _ => self.apply(&run, write, is_faulty),
            }
        }
        if let Some(status) = step.status.clone().filter(|_| !is_faulty || self.rng.u8(..4) > 0)
            && let Some(written) = self.api.write_status(&run.metadata, status)
        {
            self.check_status(&run, &written);
        }
        step
    }

    /// Lands a write of `run`, and checks it against what has really happened.
    fn apply(&mut self, run: &Run, write: &Write, may_crash: bool) {
        let before = self.api.model.clone();
        let follow_up = self.api.apply(write);
        let hit =
            |read: &Meta| before.bindings.get(&read.name).filter(|stored| is_as_read(&stored.metadata, read));
        match write {
            Write::Bind(read, ..) if let Some(binding) = hit(read) => {
                self.check_bind_under_check(run, binding, &binding.spec.target_cluster);
                self.check_bind(run, &binding.spec.target_cluster.to_string());
            }
            Write::DeleteBinding(read) if let Some(binding) = hit(read) => {
                assert!(binding.is_unscheduled());
                self.check_passed(number(run), self.stages.len());
            }
            Write::DeleteRequest(read) if before.approvals.len() > self.api.model.approvals.len() => {
                assert!(!self.ledger.approved.contains(&read.name), "a valid approval is deleted");
            }
            _ => {}
        }
        if let Some(write) = follow_up.filter(|_| !may_crash || self.rng.u8(..5) > 0) {
            self.api.apply(&write);
        }
    }

    /// Time moves only to where a step asks to be woken, so a forgotten timer stalls the run.
    fn settle(&mut self) {
        (self.created..self.runs).for_each(|_| self.create_run());
        let names: Vec<String> = self.api.model.runs.names().map(Into::into).collect();
        names.iter().for_each(|name| self.set_state(name, RunState::Run));
        let is_rejected = self.ledger.days.as_ref().is_some_and(|days| days.rejected.is_some());
        for _ in 0..200 * self.runs {
            let steps: Vec<Step> = names.iter().map(|name| self.control(name, false)).collect();
            if self.api.model.full_runs().all(Run::is_finished) {
                return;
            }
            let bindings: Vec<Binding> = self.api.model.bindings.iter().cloned().collect();
            let others_acted = bindings.iter().any(|binding| self.serve(binding, true))
                || self.reschedule()
                || self.approve();
            if steps.iter().all(|step| step.writes.is_empty() && step.status.is_none()) && !others_acted {
                match steps.iter().filter_map(|step| step.wake).min() {
                    None if is_rejected => return,
                    wake => self.api.now = wake.expect("the runs wait for nothing"),
                }
            }
        }
        panic!("the runs do not end: {:#?}", self.api.model.runs);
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
