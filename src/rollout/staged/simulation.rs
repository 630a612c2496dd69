//! Seeded histories of [`step`] on a small hub in memory.
//!
//! The controller reads each kind from its own moment in the past, loses writes, has them land late, and
//! crashes between them. Meanwhile users stop, resume, approve and evict, and members succeed and flap.
//! The hub checks each write against what has really happened, and at the end the run must succeed.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;
use crate::api::approval::{APPROVED, Approval};
use crate::api::binding::{AVAILABLE, Binding, BindingState, ROLLOUT_STARTED};
use crate::api::cluster::MemberCluster;
use crate::api::condition::Truth;
use crate::api::keys;
use crate::api::meta::{HasMeta, Key, Meta};
use crate::api::run::SUCCEEDED;
use crate::api::strategy::{Side, Stage};
use crate::fleet::Named;

const HISTORIES: u64 = 1000;
const CHAOTIC_TURNS: usize = 120;
const WAIT: SignedDuration = SignedDuration::from_secs(30);

struct Hub {
    rng: Rng,
    now: Timestamp,
    version: u64,
    fleet: Fleet,
    past: Vec<Fleet>,
    late: Vec<(Run, Write)>,
    /// Each stage with its clusters.
    stages: Vec<(Stage, Vec<String>)>,
    /// When each cluster first succeeded on the run's snapshot.
    done: HashMap<String, Timestamp>,
    /// Requests that the run made and a user then approved.
    approved: HashSet<String>,
}

fn object<T: DeserializeOwned>(name: &str, labels: Value, mut rest: Value) -> T {
    rest["metadata"] = json!({"name": name, "uid": name, "generation": 1, "labels": labels, "creationTimestamp": Timestamp::UNIX_EPOCH});
    serde_json::from_value(rest).unwrap()
}

fn binding(name: &str, cluster: &str, state: &str) -> Binding {
    let decision = json!({"clusterName": cluster, "selected": true, "reason": ""});
    let snapshot = if state == "Scheduled" { "" } else { "p-0-snapshot" };
    let spec = json!({"state": state, "targetCluster": cluster, "schedulingPolicySnapshotName": "p-0", "resourceSnapshotName": snapshot, "clusterDecision": decision});
    object(name, json!({}), json!({"spec": spec}))
}

fn request(stage: &str, side: Side) -> Approval {
    object(
        &side.request_name("r", stage),
        json!({}),
        json!({"spec": {"parentStageRollout": "r", "targetStage": stage}}),
    )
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

fn is_as_read(stored: &Meta, read: &Meta) -> bool {
    (&stored.uid, &stored.resource_version) == (&read.uid, &read.resource_version)
}

impl Hub {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut fleet = Fleet { key: Key::parse("p"), ..Fleet::default() };
        let mut stages = Vec::new();
        for name in ["a", "b", "c"].into_iter().take(rng.usize(1..=3)) {
            let tasks = [json!({"type": "Approval"}), json!({"type": "TimedWait", "waitTime": "30s"})];
            let stage: Stage = serde_json::from_value(json!({
                "name": name,
                "labelSelector": {"matchLabels": {"stage": name}},
                "maxConcurrency": rng.choice([json!(1), json!(2), json!("50%")]),
                "beforeStageTasks": tasks[..rng.usize(..2)],
                "afterStageTasks": Vec::from_iter(tasks.iter().filter(|_| rng.bool())),
            }))
            .unwrap();
            let clusters: Vec<String> =
                (0..rng.usize(usize::from(name == "a")..=4)).map(|n| format!("{name}{n}")).collect();
            for cluster in &clusters {
                fleet.clusters.insert(object::<MemberCluster>(
                    cluster,
                    json!({"stage": name}),
                    json!({"spec": {}}),
                ));
                fleet.bindings.insert(binding(
                    cluster,
                    cluster,
                    if rng.bool() { "Bound" } else { "Scheduled" },
                ));
            }
            stages.push((stage, clusters));
        }
        (0..rng.usize(..3)).for_each(|n| {
            fleet.bindings.insert(binding(&format!("old{n}"), &format!("old{n}"), "Unscheduled"))
        });
        let stamp = Stamp { generation: 1, now: Timestamp::UNIX_EPOCH };
        // Approved and accepted in advance, to be ignored.
        for (stage, _) in stages.iter().filter(|_| rng.u8(..4) == 0) {
            let mut planted = request(&stage.name, Side::After);
            planted.status.conditions.0 = [APPROVED, "ApprovalAccepted"]
                .map(|name| stamp.condition(name, Truth::True, "Early", ""))
                .into();
            fleet.approvals.insert(planted);
        }
        let strategy = Vec::from_iter(stages.iter().map(|(stage, _)| stage));
        let latest = json!({keys::IS_LATEST_SNAPSHOT: "true", keys::POLICY_INDEX: "0"});
        let scheduled = json!({"spec": {"policyHash": ""}, "status": {"conditions": [stamp.condition("Scheduled", Truth::True, "Done", "")]}});
        let run = json!({"spec": {"placementName": "p", "stagedRolloutStrategyName": "s", "state": "Run"}});
        fleet.strategies =
            [object("s", json!({}), json!({"spec": {"stages": strategy}}))].into_iter().collect();
        fleet.placements = [object(
            "p",
            json!({}),
            json!({"spec": {"resourceSelectors": [], "strategy": {"type": "External"}}}),
        )]
        .into_iter()
        .collect();
        fleet.policy_snapshots = [object("p-0", latest, scheduled)].into_iter().collect();
        fleet.runs = [object("r", json!({}), run)].into_iter().collect();
        let now = Timestamp::UNIX_EPOCH + SignedDuration::from_secs(1);
        Self {
            rng,
            now,
            version: 0,
            past: vec![fleet.clone()],
            fleet,
            late: Vec::new(),
            stages,
            done: HashMap::new(),
            approved: HashSet::new(),
        }
    }

    fn run(&self) -> &Run {
        self.fleet.runs.get("r").unwrap()
    }

    fn stale_fleet(&mut self) -> Fleet {
        let mut moment = || &self.past[self.past.len().saturating_sub(self.rng.usize(1..12))];
        Fleet {
            runs: moment().runs.clone(),
            bindings: moment().bindings.clone(),
            approvals: moment().approvals.clone(),
            ..self.fleet.clone()
        }
    }

    /// One turn of the controller, as `controller::worker` takes it. Returns its step.
    fn control(&mut self, is_faulty: bool) -> Step {
        let clock = Clock { now: self.now, stuck_after: SignedDuration::from_hours(1) };
        let mut view = if is_faulty && self.rng.bool() { self.stale_fleet() } else { self.fleet.clone() };
        let mut next = step(view.runs.get("r").unwrap(), &view, clock);
        if next.needs_live_fleet {
            view = self.fleet.clone();
            next = step(self.run(), &view, clock);
        }
        let run = view.runs.get("r").unwrap();
        if next.writes == [Write::Initialize] {
            next = initialize(run, &view, Ok(Release { index: 1, overrides: Vec::new() }), clock);
        }
        let is_overtaken = next.writes.iter().any(Write::moves_a_cluster)
            && self.run().metadata.generation != run.metadata.generation;
        for write in next.writes.iter().filter(|_| !is_overtaken) {
            assert!(
                !write.moves_a_cluster() || self.run().spec.state == RunState::Run,
                "a stopped run moves a cluster"
            );
            match self.rng.u8(..10) {
                0 if is_faulty => return next,
                1 if is_faulty => self.late.push((run.clone(), write.clone())),
                _ => self.apply(run, write, is_faulty),
            }
        }
        if let Some(status) = next.status.clone().filter(|_| !is_faulty || self.rng.u8(..4) > 0) {
            let stored =
                update(&mut self.fleet.runs, &mut self.version, &run.metadata, |run| run.status = status);
            if stored.as_ref().is_some_and(Run::is_finished) {
                self.check_end();
            }
            if stored.is_some()
                && Mark::RUN_STOPPED.is_in(&self.run().status.conditions)
                && !Mark::RUN_STOPPED.is_in(&run.status.conditions)
            {
                assert_eq!(self.in_flight(), 0, "the run says that it has stopped");
            }
        }
        next
    }

    fn apply(&mut self, run: &Run, write: &Write, may_crash: bool) {
        let (fleet, version, now) = (&mut self.fleet, &mut self.version, self.now);
        match write {
            Write::AddFinalizer => drop(update(&mut fleet.runs, version, &run.metadata, |run| {
                run.metadata.finalizers = vec![RUN_FINALIZER.into()]
            })),
            Write::Bind(read, _) => {
                let bind = |binding: &mut Binding| {
                    binding.spec.state = BindingState::Bound;
                    (binding.spec.resource_snapshot_name, binding.spec.apply_strategy) =
                        (run.snapshot_name(), run.status.applied_strategy);
                    binding.metadata.generation += 1;
                    binding.metadata.annotations.insert(keys::RUN_UID.into(), run.metadata.uid.clone());
                };
                let Some(bound) = update(&mut fleet.bindings, version, read, bind) else { return };
                self.check_bind(&bound.spec.target_cluster);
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
                drop(update(&mut fleet.bindings, version, read, |b| b.status.conditions = conditions.clone()))
            }
            Write::DeleteBinding(read) => {
                if let Some(deleted) = update(&mut fleet.bindings, version, read, |binding| {
                    binding.metadata.deletion_timestamp = Some(now)
                }) {
                    assert!(deleted.is_unscheduled());
                    self.check_passed(self.stages.len());
                }
            }
            Write::CreateRequest { stage, side } => {
                let mut created = request(stage, *side);
                created.metadata.uid = format!("asked{version}");
                created.metadata.annotations.insert(keys::RUN_UID.into(), run.metadata.uid.clone());
                if fleet.approvals.get(&created.metadata.name).is_none() {
                    fleet.approvals.insert(created);
                }
            }
            Write::SetRequestConditions(read, conditions) => {
                drop(update(&mut fleet.approvals, version, read, |r| {
                    r.status.conditions = conditions.clone()
                }))
            }
            Write::DeleteRequest(read)
                if fleet
                    .approvals
                    .get(&read.name)
                    .is_some_and(|stored| is_as_read(&stored.metadata, read)) =>
            {
                assert!(!self.approved.contains(&read.name), "a valid approval is deleted");
                fleet.approvals.remove(&read.name);
            }
            Write::DeleteRequest(_) => {}
            Write::ReleaseRun | Write::Initialize | Write::Reword(..) => {
                panic!("nothing here calls for {write:?}")
            }
        }
    }

    fn in_flight(&self) -> usize {
        let moved = self
            .fleet
            .bindings
            .iter()
            .filter(|b| b.is_selected() && b.spec.resource_snapshot_name == "p-1-snapshot");
        moved.filter(|binding| !self.done.contains_key(&binding.spec.target_cluster)).count()
    }

    fn check_gate(&self, stage: &Stage, side: Side) {
        let name = side.request_name("r", &stage.name);
        assert!(!stage.has_approval(side) || self.approved.contains(&name), "{name} is skipped");
    }

    /// The first `count` stages are wholly behind the run.
    fn check_passed(&self, count: usize) {
        for (stage, clusters) in &self.stages[..count] {
            Side::BOTH.into_iter().for_each(|side| self.check_gate(stage, side));
            let waits = stage.after_stage_tasks.iter().any(|task| task.wait_time.is_some());
            for cluster in clusters {
                let done = self.done.get(cluster).unwrap_or_else(|| panic!("{cluster} is skipped"));
                assert!(
                    !waits || self.now.duration_since(*done) >= WAIT,
                    "the wait after {cluster} is cut short"
                );
            }
        }
    }

    fn check_end(&self) {
        assert!(self.run().status.conditions.is_true(SUCCEEDED), "{:#?}", self.run().status.conditions);
        self.check_passed(self.stages.len());
        let released =
            self.fleet.bindings.iter().filter(|binding| {
                binding.is_selected() && binding.spec.resource_snapshot_name == "p-1-snapshot"
            });
        assert_eq!(released.count(), self.fleet.clusters.iter().count(), "a cluster is left empty or behind");
        assert!(!self.fleet.bindings.iter().any(Binding::is_unscheduled), "a dropped cluster is not emptied");
    }

    fn check_bind(&self, cluster: &String) {
        let at = self.stages.iter().position(|(_, clusters)| clusters.contains(cluster)).unwrap();
        let (stage, clusters) = &self.stages[at];
        self.check_passed(at);
        self.check_gate(stage, Side::Before);
        assert!(
            self.done.contains_key(cluster) || self.in_flight() <= stage.concurrency(clusters.len()),
            "maxConcurrency is exceeded"
        );
        assert_eq!(
            self.fleet.bindings.iter().filter(|binding| binding.spec.target_cluster == *cluster).count(),
            1,
            "bound beside a deleting binding"
        );
    }

    /// Members and the scheduler act on one binding. Returns whether they had anything to do.
    fn serve(&mut self, binding: &Binding, succeeds: bool) -> bool {
        let (cluster, stamp) =
            (&binding.spec.target_cluster, Stamp { generation: binding.metadata.generation, now: self.now });
        if binding.metadata.is_deleting() {
            self.fleet.bindings.remove(&binding.metadata.name);
            return true;
        }
        if !binding.holds(ROLLOUT_STARTED) || binding.is_done() == succeeds {
            return false;
        }
        let available =
            stamp.condition(AVAILABLE, if succeeds { Truth::True } else { Truth::False }, "Reported", "");
        update(&mut self.fleet.bindings, &mut self.version, &binding.metadata, |binding| {
            binding.status.conditions.set(available)
        });
        if succeeds {
            self.done.entry(cluster.clone()).or_insert(self.now);
        }
        true
    }

    /// Returns whether the scheduler had a binding to replace.
    fn reschedule(&mut self) -> bool {
        let bound = self.fleet.selected_bindings();
        let Some(bare) = self.fleet.clusters.names().find(|cluster| !bound.contains_key(cluster)) else {
            return false;
        };
        self.version += 1;
        let mut replacement = binding(&format!("{bare}-{}", self.version), bare, "Scheduled");
        replacement.metadata.creation_timestamp = Some(Stamp { generation: 1, now: self.now }.time());
        self.fleet.bindings.insert(replacement);
        true
    }

    /// Returns whether there was a request to approve.
    fn approve(&mut self) -> bool {
        let Some(open) = self.fleet.approvals.iter().find(|request| !request.is_approved()).cloned() else {
            return false;
        };
        let approved = Stamp { generation: 1, now: self.now }.condition(APPROVED, Truth::True, "Fine", "");
        update(&mut self.fleet.approvals, &mut self.version, &open.metadata, |request| {
            request.status.conditions.set(approved)
        });
        self.approved.insert(open.metadata.name)
    }

    fn set_state(&mut self, state: RunState) {
        let read = self.run().metadata.clone();
        update(&mut self.fleet.runs, &mut self.version, &read, |run| {
            (run.spec.state, run.metadata.generation) = (state, read.generation + 1)
        });
    }

    fn chaotic_turn(&mut self) {
        let bindings: Vec<Binding> = self.fleet.bindings.iter().cloned().collect();
        let (some, now) = (self.rng.choice(&bindings), self.now);
        match (self.rng.u8(..100), some) {
            (..45, _) => drop(self.control(true)),
            (45..65, Some(binding)) => _ = self.serve(binding, true),
            (65..68, Some(binding)) => _ = self.serve(binding, false),
            (68, Some(binding)) if self.run().is_initialized() && self.run().is_open() => {
                update(&mut self.fleet.bindings, &mut self.version, &binding.metadata, |evicted| {
                    evicted.metadata.deletion_timestamp = Some(now)
                });
            }
            // The scheduler restamps a binding, which makes every condition on it stale.
            (69, Some(binding)) => {
                update(&mut self.fleet.bindings, &mut self.version, &binding.metadata, |binding| {
                    binding.metadata.generation += 1
                });
            }
            (70..75, _) => _ = self.reschedule(),
            (75..82, _) => _ = self.approve(),
            (82..84, _) => self.set_state(RunState::Stop),
            (84..89, _) => self.set_state(RunState::Run),
            (89..93, _) if !self.late.is_empty() => {
                let (run, write) = self.late.swap_remove(self.rng.usize(..self.late.len()));
                self.apply(&run, &write, true);
            }
            _ => self.now += SignedDuration::from_millis(self.rng.i64(0..20_000)),
        }
        self.past.push(self.fleet.clone());
    }

    /// Time moves only to where the step asks to be woken, so a forgotten timer stalls the run.
    fn settle(&mut self) {
        self.set_state(RunState::Run);
        for _ in 0..200 {
            let next = self.control(false);
            if self.run().is_finished() {
                return;
            }
            let bindings: Vec<Binding> = self.fleet.bindings.iter().cloned().collect();
            let others_acted = bindings.iter().any(|binding| self.serve(binding, true))
                || self.reschedule()
                || self.approve();
            if next.writes.is_empty() && next.status.is_none() && !others_acted {
                self.now = next.wake.expect("the run waits for nothing");
            }
        }
        panic!("the run does not end: {:#?}", self.run().status);
    }
}

#[test]
fn every_history_keeps_the_invariants_and_ends_in_success() {
    for seed in 0..HISTORIES {
        let history = || {
            let mut hub = Hub::new(seed);
            (0..hub.rng.usize(..CHAOTIC_TURNS)).for_each(|_| hub.chaotic_turn());
            hub.settle();
        };
        assert!(std::panic::catch_unwind(history).is_ok(), "seed {seed} fails");
    }
}
