//! Histories under a check, with a good or a bad version, outages of the source, and automatic rollback.
//!
//! People approve past admission here, and lift holds, so the step alone has to keep the gate shut.

use std::collections::BTreeSet;

use super::checks::snapshot_of;
use super::setup::{add_past_release, object};
use super::*;
use crate::api::{AVAILABLE, Kind, ROLLOUT_STARTED, Verdict};
use crate::model::PartialModel;
use crate::rollout::checks::gate::OpenGate;
use crate::rollout::checks::step as judging;
use crate::rollout::checks::step::open_gates;
use crate::rollout::checks::verdict::{Assessment, Samples, Series, Window, assess};
use crate::rollout::mode::Loops;
use crate::rollout::requests::auto_rollback;

const PASS_AFTER: SignedDuration = SignedDuration::from_secs(40);
const INTERVAL: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
enum World {
    Sound,
    BadVersion,
    /// Every cluster has errors, whatever it runs.
    Outage,
}

pub struct Metrics {
    world: World,
    protected_stage: String,
    /// It has content that `r0` did not release.
    has_stray_cluster: bool,
    changed_by_the_run: HashSet<String>,
    rollbacks: usize,
    seen: BTreeSet<&'static str>,
}

impl Hub {
    /// Every cluster has `r0`'s release. `None` if the seed's fleet has nothing to protect.
    fn under_check(seed: u64) -> Option<Self> {
        let mut hub = Self::new(seed, 1);
        let rng = &mut hub.rng;
        let model = &mut hub.api.model;
        let (protected, _) = hub.stages[1..].iter_mut().rfind(|(_, clusters)| !clusters.is_empty())?;
        protected.before_stage_tasks = serde_json::from_value(json!([{"type": "Approval"}])).unwrap();
        let protected_stage = protected.name.clone();
        let stages: Vec<_> = hub.stages.iter().map(|(stage, _)| stage).collect();
        model.objects_mut().strategies.insert(object::<crate::api::Strategy>(
            "s",
            json!({}),
            json!({"spec": {"stages": stages}}),
        ));
        model.objects_mut().approvals = Named::default();

        let stamp = Stamp { generation: 1, now: Timestamp::UNIX_EPOCH };
        let has_stray_cluster = rng.u8(..6) == 0;
        let apply_strategy = Some(model.placement().unwrap().spec.apply_strategy());
        let bound = model.clusters.names().map(|cluster| {
            let mut binding = setup::binding(cluster, cluster, "Bound");
            binding.metadata.labels.insert(keys::PARENT_PLACEMENT.into(), "p".into());
            let is_stray = has_stray_cluster && cluster.starts_with(&protected_stage);
            binding.spec.apply_strategy = apply_strategy.filter(|_| !is_stray);
            binding.status.conditions.0 =
                [ROLLOUT_STARTED, AVAILABLE].map(|name| stamp.condition(name, Truth::True, "", "")).into();
            binding
        });
        model.objects_mut().bindings = bound.collect();
        add_past_release(model, 0);
        let mut run = model.full_run("r1").unwrap().clone();
        run.metadata.creation_timestamp = Some(hub.api.now);
        model.objects_mut().runs.insert(run);

        let check = json!({
            "name": "errors", "requiredBefore": {"matchLabels": {"stage": protected_stage}}, "source": "s", "query": "q",
            "max": 0.5, "for": "40s", "failAfter": "10s", "approves": rng.bool(), "onFailure": "RollBack",
        });
        let policy =
            json!({"spec": {"placements": [{}], "checks": [check], "rollback": {"skipGates": rng.bool()}}});
        model.objects_mut().rollout_policies = [object("rules", json!({}), policy)].into_iter().collect();
        let world = rng.choice([World::Sound, World::BadVersion, World::BadVersion, World::Outage])?;
        let (changed_by_the_run, rollbacks, seen) = Default::default();
        hub.ledger.metrics =
            Some(Metrics { world, protected_stage, has_stray_cluster, changed_by_the_run, rollbacks, seen });
        hub.past = vec![hub.api.model.clone()];
        Some(hub)
    }

    fn metrics(&mut self) -> &mut Metrics {
        self.ledger.metrics.as_mut().unwrap()
    }

    fn samples(&mut self, window: Window, is_faulty: bool) -> Samples {
        let world = self.metrics().world;
        let mut series = HashMap::new();
        for (cluster, binding) in self.api.model.deployed().selected() {
            let is_bad =
                world == World::Outage || (world == World::BadVersion && snapshot_of(binding) == Some(1));
            let values = match self.rng.u8(..20) {
                0 if is_faulty && world != World::Outage => continue,
                1 if is_faulty && world != World::Outage => Series::Several,
                2 if is_faulty && world != World::Outage => Series::One(vec![f64::NAN]),
                _ => Series::One(vec![f64::from(u8::from(is_bad)); window.steps as usize + 1]),
            };
            series.insert(cluster.into(), values);
        }
        Samples { window, series, strangers: Default::default() }
    }

    /// One reading, as `controller::checker` takes it.
    fn judge(&mut self, is_faulty: bool) {
        let view = if is_faulty && self.rng.bool() { self.stale_model() } else { self.api.model.clone() };
        for (run, gate) in open_gates(&view) {
            let check = gate.checks.0[0].check;
            let samples = self.samples(Window::of(check, INTERVAL, self.api.now), is_faulty);
            let assessment = match self.rng.u8(..5) {
                0 if is_faulty => Assessment::waiting("the source is down".into()),
                _ => assess(check, &judging::subjects(run, &view), &samples),
            };
            let step = judging::step((run, &gate), &view, &[assessment], "", true, self.api.now);
            if let Some((patch, _)) = step.hold.filter(|_| !is_faulty || self.rng.u8(..4) > 0) {
                assert_ne!(self.metrics().world, World::Sound, "a sound version is held");
                self.api.patch_run(&run.metadata, &patch);
            }
            if is_faulty && self.rng.u8(..5) == 0 {
                continue;
            }
            let request = &gate.request.metadata;
            let conditions = step.conditions.unwrap();
            let write = |stored: &mut Approval| stored.status.conditions = conditions;
            let Some(stored) = self.api.update_request(request, write) else {
                continue;
            };
            if stored.is_approved_by_checks() {
                self.metrics().seen.insert("approved by the check");
                self.ledger.approved.insert(request.name.clone());
            }
        }
    }

    /// As `controller::auto_rollback` does. A crash may come after any write.
    fn answer_failure(&mut self) {
        let live = PartialModel::new(self.api.model.clone(), Kind::ALL.into());

        let Some(failure) = auto_rollback::due(live.seen(), self.api.now) else { return };
        let new = failure
            .rollback(&live, Loops { staged: true, rolling: None, auto_release: false })
            .map(|new| new.proposed.run());
        match new.and_then(|new| failure.excess(&new, &[], live.seen()).map_or(Ok(new), Err)) {
            Ok(mut new) => {
                new.metadata.uid = format!("undo{}", self.api.version);
                new.metadata.generation = 1;
                new.metadata.creation_timestamp = Some(Stamp { generation: 1, now: self.api.now }.time());
                new.metadata
                    .annotations
                    .insert(keys::SUPERSEDES_UID.into(), failure.run.metadata.uid.clone());
                self.api.model.objects_mut().runs.insert(new);
                let metrics = self.metrics();
                metrics.rollbacks += 1;
                assert_eq!(
                    (metrics.rollbacks, metrics.world, metrics.has_stray_cluster),
                    (1, World::BadVersion, false)
                );
            }
            Err(cause) => {
                let kind = ["as bad", "would also change"].into_iter().find(|kind| cause.contains(kind));
                self.metrics().seen.insert(kind.unwrap_or_else(|| panic!("not rolled back: {cause}")));
                self.api.patch_run(
                    &failure.run.metadata,
                    &json!({"metadata": {"annotations": {keys::NOT_ROLLED_BACK: cause}}}),
                );
            }
        }
    }

    pub fn check_bind_under_check(&mut self, run: &Run, before: &Binding, cluster: &str) {
        let Some(metrics) = &mut self.ledger.metrics else { return };
        if number(run) == 0 {
            let was_changed = metrics.changed_by_the_run.contains(cluster);
            return assert!(was_changed, "the rollback changes {cluster}, which has {:?}", before.spec);
        }
        metrics.changed_by_the_run.insert(cluster.into());
        if cluster.starts_with(&metrics.protected_stage) {
            assert_eq!(metrics.world, World::Sound, "{cluster} moves without a pass");
            let earlier = self
                .ledger
                .done
                .iter()
                .filter(|((_, other), _)| !other.starts_with(&metrics.protected_stage));
            let last =
                earlier.filter(|((snapshot, _), _)| *snapshot == 1).map(|(_, time)| time.as_second()).max();
            assert!(
                self.api.now.as_second() - last.unwrap() >= PASS_AFTER.as_secs(),
                "{cluster} moves too soon"
            );
        }
    }

    fn turn_under_check(&mut self, is_faulty: bool) {
        let names: Vec<String> = self.api.model.runs.names().map(Into::into).collect();
        let name = self.rng.choice(names).unwrap();
        let run = self.api.model.full_run("r1").unwrap().clone();
        let binding = self.rng.choice(self.api.model.bindings.iter().cloned().collect::<Vec<_>>()).unwrap();
        match self.rng.u8(..100) {
            ..35 => drop(self.control(&name, is_faulty)),
            35..60 => _ = self.serve(&binding, true),
            60..75 => self.judge(is_faulty),
            75..82 => self.answer_failure(),
            82..85 => _ = self.approve(),
            85 if is_faulty && !run.is_superseded() && self.metrics().rollbacks == 0 => {
                self.api.patch_run(&run.metadata, &Run::start_patch())
            }
            // Someone tidies up, which must not bring a second rollback.
            86 if run.is_superseded()
                && name != "r0"
                && self.api.model.full_run(&name).unwrap().has_succeeded() =>
            {
                self.api.model.objects_mut().runs.remove(&name);
            }
            _ => self.api.now += SignedDuration::from_millis(self.rng.i64(0..10_000)),
        }
        self.past.push(self.api.model.clone());
    }

    fn has_come_to_rest(&self) -> bool {
        let run = self.api.model.full_run("r1").unwrap();
        let is_answered = run.is_superseded() || run.metadata.annotation(keys::NOT_ROLLED_BACK).is_some();
        self.api.model.active_runs().next().is_none() && (run.has_succeeded() || is_answered)
    }
}

#[test]
fn no_protected_cluster_moves_without_a_pass_and_one_rollback_undoes_only_what_the_run_did() {
    let history = |seed| {
        let mut hub = Hub::under_check(seed)?;
        (0..hub.rng.usize(..500)).for_each(|_| hub.turn_under_check(true));
        let turns = (0..5000).take_while(|_| {
            hub.turn_under_check(false);
            !hub.has_come_to_rest()
        });
        assert!(turns.count() < 5000, "the runs do not come to rest: {:#?}", hub.api.model.runs);
        let snapshots: BTreeSet<_> = hub.api.model.bindings.iter().filter_map(snapshot_of).collect();
        let mut metrics = hub.ledger.metrics?;
        let (end, expected) = match metrics.world {
            World::Sound => ("released", &[1][..]),
            World::BadVersion if !metrics.has_stray_cluster => ("rolled back", &[0][..]),
            World::BadVersion | World::Outage => ("held", &[0, 1][..]),
        };
        let runs: Vec<_> = hub
            .api
            .model
            .full_runs()
            .map(|run| (&run.metadata.annotations, &run.status.conditions))
            .collect();
        assert_eq!(snapshots.into_iter().collect::<Vec<_>>(), expected, "{end}: {runs:?}");
        metrics.seen.insert(end);
        Some(metrics.seen)
    };
    let outcomes = (0..HISTORIES / 4).map(|seed| {
        std::panic::catch_unwind(|| history(seed)).unwrap_or_else(|_| panic!("seed {seed} fails"))
    });
    let seen: Vec<_> = outcomes.flatten().flatten().collect::<BTreeSet<_>>().into_iter().collect();
    assert_eq!(
        seen,
        ["approved by the check", "as bad", "held", "released", "rolled back", "would also change"]
    );
}

#[test]
fn a_failure_that_is_found_as_the_run_goes_on_still_holds_it_and_is_answered() {
    let is_sound = |hub: &Hub| hub.ledger.metrics.as_ref().is_some_and(|it| it.world == World::Sound);
    let mut hub = (0..).filter_map(Hub::under_check).find(is_sound).unwrap();
    let mut place = None;
    while place.is_none() || !open_gates(&hub.api.model).is_empty() {
        place = open_gates(&hub.api.model).pop().map(|(_, gate)| (gate.stage.id, gate.side)).or(place);
        hub.turn_under_check(false);
    }
    let view = hub.api.model.clone();
    let run = view.full_run("r1").unwrap();
    let gate = OpenGate::at(run, &view, place.unwrap()).unwrap();
    let failure = Assessment { verdict: Verdict::Failed, ..Assessment::waiting("too many errors".into()) };
    let step = judging::step((run, &gate), &view, &[failure], "", true, hub.api.now);
    hub.api.patch_run(&run.metadata, &step.hold.unwrap().0);
    hub.api.update_request(&gate.request.metadata, |it| it.status.conditions = step.conditions.unwrap());
    assert_eq!(auto_rollback::due(&hub.api.model, hub.api.now).unwrap().run.metadata.name, "r1");
}
