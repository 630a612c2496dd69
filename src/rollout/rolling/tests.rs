//! The planner's vectors, and seeded rollouts from any mix of bindings.

use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::api::{ApplyStrategy, Key, MemberCluster, keys};
use crate::model::PlacementObjects;
use crate::rollout::step::BoundContent;

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
const RELEASE: Release = Release { index: 1, overrides: Vec::new() };

#[derive(Clone, Deserialize)]
struct Sketch {
    state: BindingState,
    current: bool,
    health: String,
    deleting: bool,
}

fn sketch(state: BindingState, health: &str) -> Sketch {
    Sketch { state, current: false, health: health.into(), deleting: false }
}

fn ago(seconds: i64) -> Timestamp {
    NOW - SignedDuration::from_secs(seconds)
}

fn report(binding: &mut Binding, health: &str) {
    let untrackable = "NotAllWorkAreAvailabilityTrackable";
    let (name, status, reason, age) = match health {
        "ready" => ("Available", Truth::True, "AllWorkAreAvailable", 0),
        "untrackableElapsed" => ("Available", Truth::True, untrackable, 61),
        "untrackableWaiting" => ("Available", Truth::True, untrackable, 30),
        "diffReported" => ("DiffReported", Truth::True, "AllWorkHaveDiffReported", 0),
        "diffFailed" => ("DiffReported", Truth::False, "NotAllWorkHaveDiffReported", 0),
        "failed" | "starting" => ("Applied", Truth::False, "NotAllWorkHaveBeenApplied", 0),
        "pending" => ("Applied", Truth::True, "AllWorkHaveBeenApplied", 0),
        other => panic!("no health {other}"),
    };
    binding.status.conditions = Conditions::default();
    binding.status.conditions = Mover::rolling_update(&binding.spec.resource_snapshot_name)
        .started(binding, ago(if health == "starting" { 10 } else { 100 }));
    let stamp = Stamp { generation: binding.metadata.generation, now: ago(age) };
    binding.status.conditions.set(stamp.condition(name, status, reason, ""));
}

struct Rollout {
    placement: Placement,
    model: PlacementModel,
}

impl Rollout {
    /// Binding `bNN` is on cluster `cNN`.
    fn new(wanted: Option<usize>, unavailable: Value, surge: Value, sketches: &[Sketch]) -> Self {
        let limits = json!({"maxUnavailable": unavailable, "maxSurge": surge}).to_string();
        let policy = wanted.map(|count| json!({"placementType": "PickN", "numberOfClusters": count}));
        let placement = json!({
            "metadata": {"name": "p", "annotations": {keys::ROLLING_UPDATE: limits}},
            "spec": {"resourceSelectors": [], "policy": policy, "strategy": {"type": "External"}},
        });
        let mut model =
            PlacementModel::from(PlacementObjects { key: Key::parse("p"), ..PlacementObjects::default() });
        for (at, sketch) in sketches.iter().enumerate() {
            let mut cluster = MemberCluster::default();
            let mut binding = Binding::default();
            cluster.metadata.name = format!("c{at:02}");
            binding.spec.target_cluster = format!("c{at:02}").into();
            binding.metadata.name = format!("b{at:02}");
            binding.metadata.uid = at.to_string();
            binding.metadata.deletion_timestamp = sketch.deleting.then_some(NOW);
            binding.spec.state = sketch.state.clone();
            binding.spec.apply_strategy = Some(ApplyStrategy::default());
            if sketch.state != BindingState::Scheduled {
                binding.spec.resource_snapshot_name = master_name("p", u8::from(sketch.current)).into();
                report(&mut binding, &sketch.health);
            }
            model.objects_mut().clusters.insert(cluster);
            model.objects_mut().bindings.insert(binding);
        }
        Self { placement: serde_json::from_value(placement).unwrap(), model }
    }

    fn step(&self) -> Step {
        step(&self.placement, &self.model, Some(&RELEASE), &FirstSeen::default(), NOW)
    }

    /// How many bindings the next pass binds, updates and removes.
    fn moves(&self) -> [usize; 3] {
        let mut moves = [0; 3];
        for write in self.step().writes {
            match write {
                Write::Bind(meta, ..) => {
                    moves[usize::from(
                        self.model.bindings.get(&meta.name).unwrap().spec.state == BindingState::Bound,
                    )] += 1
                }
                Write::DeleteBinding(_) => moves[2] += 1,
                _ => {}
            }
        }
        moves
    }

    fn edit(&mut self, name: &str, edit: impl FnOnce(&mut Binding)) {
        let mut binding = self.model.bindings.get(name).unwrap().clone();
        edit(&mut binding);
        self.model.objects_mut().bindings.insert(binding);
    }

    fn count(&self, wanted: impl Fn(&Binding, Health) -> bool) -> usize {
        let of = |binding| health::health(binding, &FirstSeen::default(), SignedDuration::from_mins(1), NOW);
        let bound =
            self.model.bindings.iter().filter(|binding| binding.spec.state != BindingState::Scheduled);
        bound.filter(|binding| wanted(binding, of(binding))).count()
    }

    fn ready(&self) -> usize {
        self.count(|binding, health| health.is_ready() && !binding.metadata.is_deleting())
    }

    fn limits(&self) -> Limits {
        limits(&self.placement, &self.placement.rolling_update().unwrap(), &self.model)
    }

    /// Makes the writes of one pass, but for some that are lost, and checks both limits. Returns how many
    /// there were.
    fn pass(&mut self, random: &mut fastrand::Rng) -> usize {
        let before = Self { placement: self.placement.clone(), model: self.model.clone() };
        let limits = before.limits();
        let writes = before.step().writes;
        let binds = before.moves()[0];
        for write in writes.iter().filter(|_| random.u8(..5) > 0) {
            match write {
                Write::Bind(meta, BoundContent { snapshot, .. }, _) => self.edit(&meta.name, |binding| {
                    binding.spec.state = BindingState::Bound;
                    binding.spec.resource_snapshot_name = snapshot.into();
                    binding.metadata.generation += 1;
                }),
                Write::DeleteBinding(meta) => {
                    self.edit(&meta.name, |binding| binding.metadata.deletion_timestamp = Some(NOW))
                }
                Write::SetBindingConditions(meta, conditions) => {
                    self.edit(&meta.name, |binding| binding.status.conditions = conditions.clone())
                }
                other => panic!("nothing here calls for {other:?}"),
            }
        }
        assert!(self.ready() >= before.ready().min(limits.floor()), "below the floor");
        let occupied = self.count(|_, health| health.occupies_surge());
        assert!(binds == 0 || occupied <= limits.ceiling(), "above the surge");
        writes.len()
    }

    /// Members turn healthy one by one, in any order, until nothing more happens.
    fn settle(&mut self, random: &mut fastrand::Rng) -> Option<StallReason> {
        for _ in 0..2000 {
            let writes = self.pass(random);
            let is_served = |binding: &Binding| {
                binding.is_unscheduled()
                    || binding.status.conditions.fresh(ROLLOUT_STARTED, binding.metadata.generation).is_some()
            };
            let is_healthy = |binding: &Binding| {
                binding.is_done()
                    && binding.status.conditions.0.iter().all(|said| !said.reason.starts_with("NotAll"))
            };
            let owing = self.model.bindings.iter().filter(|binding| {
                binding.metadata.is_deleting()
                    || (binding.spec.state != BindingState::Scheduled
                        && is_served(binding)
                        && !is_healthy(binding))
            });
            match random.choice(owing.map(|binding| binding.metadata.clone()).collect::<Vec<_>>()) {
                Some(meta) if meta.is_deleting() => self.model.objects_mut().bindings.remove(&meta.name),
                Some(meta) => self.edit(&meta.name, |binding| report(binding, "ready")),
                None if writes == 0 => return self.step().stall.map(|stall| stall.reason),
                None => {}
            }
        }
        panic!("the rollout never ends");
    }

    fn is_finished(&self) -> bool {
        self.model.bindings.iter().all(|binding| {
            binding.is_selected()
                && binding.is_done()
                && binding.spec.resource_snapshot_name == "p-1-snapshot"
        })
    }
}

#[test]
fn the_planner_vectors() {
    let vectors = include_str!("../../../tests/cases/rolling.jsonl").lines();
    let vectors: Vec<Value> = vectors.map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(vectors.len(), 34);
    for vector in vectors {
        let wanted = Option::deserialize(&vector["numberOfClusters"]).unwrap();
        let sketches = Vec::deserialize(&vector["bindings"]).unwrap();
        let mut rollout =
            Rollout::new(wanted, vector["maxUnavailable"].clone(), vector["maxSurge"].clone(), &sketches);
        if vector["placementType"] == "PickFixed" {
            let policy = json!({"placementType": "PickFixed", "clusterNames": rollout.model.clusters.names().take(wanted.unwrap()).collect::<Vec<_>>()});
            rollout.placement.spec.policy = serde_json::from_value(policy).unwrap();
        }
        let [bind, update, remove] = rollout.moves();
        assert_eq!(
            json!({"bind": bind, "update": update, "remove": remove}),
            vector["expect"],
            "{}",
            vector["id"]
        );
    }
}

#[test]
fn any_mix_keeps_both_limits_and_finishes_or_says_why_it_never_can() {
    const HEALTHS: [&str; 8] = [
        "ready",
        "untrackableElapsed",
        "untrackableWaiting",
        "diffReported",
        "diffFailed",
        "failed",
        "starting",
        "pending",
    ];
    let mut endings = Vec::new();
    for seed in 0..1000 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let states = [BindingState::Scheduled, BindingState::Bound, BindingState::Unscheduled];
        let sketches: Vec<_> = (0..random.usize(..14))
            .map(|_| Sketch {
                current: random.bool(),
                deleting: random.u8(..6) == 0,
                ..sketch(random.choice(&states).unwrap().clone(), random.choice(HEALTHS).unwrap())
            })
            .collect();
        let selected =
            sketches.iter().filter(|one| one.state != BindingState::Unscheduled && !one.deleting).count();
        let wanted = random.bool().then(|| selected + random.usize(..3));
        let mut limit =
            || if random.bool() { json!(random.u8(..5)) } else { json!(format!("{}%", random.u8(..=100))) };
        let mut rollout = Rollout::new(wanted, limit(), limit(), &sketches);
        let ending = rollout.settle(random);
        let limits = rollout.limits();
        match ending {
            None => assert!(rollout.is_finished(), "seed {seed}"),
            Some(StallReason::ZeroUnavailable) => assert_eq!(limits.unavailable, 0, "seed {seed}"),
            Some(StallReason::TooFewClusters) => assert!(selected <= limits.floor(), "seed {seed}"),
            Some(other) => panic!("seed {seed} stalls with {other:?}"),
        }
        endings.push(ending);
    }
    assert!(
        [None, Some(StallReason::ZeroUnavailable), Some(StallReason::TooFewClusters)]
            .iter()
            .all(|one| endings.contains(one))
    );
}

#[test]
fn ten_wanted_without_surge_get_past_seven_dropped_bindings() {
    let dropped = sketch(BindingState::Unscheduled, "ready");
    let groups = [
        vec![sketch(BindingState::Scheduled, "pending"); 5],
        vec![sketch(BindingState::Bound, "ready"); 5],
        vec![dropped.clone(); 4],
        vec![Sketch { deleting: true, ..dropped }; 3],
    ];
    for seed in 0..50 {
        let mut rollout = Rollout::new(Some(10), json!(4), json!(0), &groups.concat());
        assert_eq!(rollout.moves(), [0, 0, 3]);
        assert_eq!(
            (rollout.settle(&mut fastrand::Rng::with_seed(seed)), rollout.is_finished()),
            (None, true)
        );
    }
}

#[test]
fn a_starting_binding_keeps_its_surge_slot_and_is_not_repaired_until_its_period_ends() {
    let with = |health| {
        let sketches = [
            sketch(BindingState::Bound, health),
            sketch(BindingState::Unscheduled, "ready"),
            sketch(BindingState::Scheduled, ""),
        ];
        Rollout::new(Some(2), json!(0), json!(0), &sketches)
    };
    assert_eq!((with("starting").moves(), with("starting").step().wake), ([0, 0, 0], Some(ago(-51))));
    assert_eq!([with("failed").moves(), with("diffFailed").moves()], [[0, 1, 0]; 2]);
}

#[test]
fn removing_what_serves_nobody_needs_no_budget() {
    let dropped = |health| [sketch(BindingState::Unscheduled, health)];
    let removed =
        |wanted, health| Rollout::new(Some(wanted), json!("25%"), json!(0), &dropped(health)).moves()[2];
    assert_eq!([removed(0, "pending"), removed(4, "failed"), removed(4, "pending")], [1, 1, 0]);
    let mut departed = Rollout::new(Some(4), json!(0), json!(0), &dropped("pending"));
    departed.model.objects_mut().clusters.remove("c00");
    assert_eq!(departed.moves(), [0, 0, 1]);
}

#[test]
fn a_deleting_binding_holds_up_only_its_own_cluster_and_no_sync() {
    let new = sketch(BindingState::Scheduled, "");
    let old = Sketch { deleting: true, ..sketch(BindingState::Bound, "ready") };
    let mut rollout = Rollout::new(
        Some(2),
        json!(0),
        json!(2),
        &[new.clone(), new, old, sketch(BindingState::Unscheduled, "pending")],
    );
    rollout.edit("b02", |binding| binding.spec.target_cluster = "c00".into());
    let [Write::SetBindingConditions(held, said), Write::Bind(bound, ..)] = &rollout.step().writes[..] else {
        panic!("{:?}", rollout.step())
    };
    assert_eq!((&*held.name, &*bound.name), ("b00", "b01"));
    assert_eq!(said.0[0].message, "Held back: another binding of this placement is still on the cluster");

    rollout.placement.spec.strategy.apply_strategy.allow_co_ownership = true;
    let synced = rollout.step().writes.into_iter().map(|write| match write {
        Write::SetApplyStrategy(meta, strategy) if strategy.allow_co_ownership => meta.name,
        other => panic!("{other:?}"),
    });
    assert_eq!(synced.into_iter().collect::<Vec<_>>(), ["b00", "b01", "b03"]);
}

#[test]
fn a_repeated_report_does_not_restart_the_wait_for_untrackable_resources() {
    let mut rollout =
        Rollout::new(None, json!(1), json!(0), &[sketch(BindingState::Bound, "untrackableElapsed")]);
    let mut first = FirstSeen::default();
    first.observe(&rollout.model.bindings);
    rollout.edit("b00", |binding| report(binding, "untrackableWaiting"));
    first.observe(&rollout.model.bindings);
    let binding = rollout.model.bindings.get("b00").unwrap();
    let of = |first| health::health(binding, first, SignedDuration::from_mins(1), NOW);
    assert_eq!([of(&first), of(&FirstSeen::default())], [Health::Ready, Health::Pending(Some(ago(-31)))]);
}

#[test]
fn holding_a_starting_binding_back_does_not_restart_its_period() {
    let mut rollout = Rollout::new(None, json!(0), json!(0), &[sketch(BindingState::Bound, "starting")]);
    let mut first = FirstSeen::default();
    first.observe(&rollout.model.bindings);
    rollout.edit("b00", |binding| {
        binding.status.conditions = marked(binding, Truth::False, "Held", String::new(), NOW)
    });
    first.observe(&rollout.model.bindings);
    assert_eq!(step(&rollout.placement, &rollout.model, Some(&RELEASE), &first, NOW).wake, Some(ago(-51)));
}

#[test]
fn an_unhealthy_cluster_does_not_hide_limits_that_can_never_move() {
    for health in ["pending", "failed"] {
        let sketches = [
            Sketch { current: true, ..sketch(BindingState::Bound, health) },
            sketch(BindingState::Bound, "ready"),
        ];
        let reason = |wanted, unavailable| {
            Rollout::new(Some(wanted), json!(unavailable), json!(1), &sketches).step().stall.unwrap().reason
        };
        assert_eq!([reason(2, 0), reason(4, 1)], [StallReason::ZeroUnavailable, StallReason::TooFewClusters]);
    }
}
