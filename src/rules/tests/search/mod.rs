//! A seeded search for a way round a policy, by someone who may write placements, strategies, runs and evictions.
//!
//! Their writes go through mutation and the rules, and both loops act on what is stored. Each write of a loop
//! is checked against what really happened: who approved what, and whether a freeze was on. In every other
//! history nothing is denied, as before an install, so that the loops must hold by themselves.

mod author;
mod loops;
mod others;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::hub::FLEETGATE;
use super::objects::*;
use crate::api::keys::RESTORES;
use crate::api::{
    Binding, HasMeta, Key, MemberCluster, Placement, RolloutPolicy, Run, Strategy, parse_index,
};
use crate::model::PlacementModel;
use crate::rollout::memory_hub::MemoryHub;
use crate::rollout::mode::{Loops, Mode, RollingScope};
use crate::rules::{Context, Settings, Subject, judge};

const HISTORIES: u64 = 600;
const WRITES: usize = 20;
const LOOPS: Loops = Loops { staged: true, rolling: Some(RollingScope::Annotated), auto_release: true };

struct Hub {
    rng: Rng,
    api: MemoryHub,
    settings: Settings,
    denies: bool,
    /// The source of uids, and of the versions of the selected content.
    serial: u64,
    content: u64,
    freeze: Range<Timestamp>,
    freezes_only_prod: bool,
    /// How many approvers production takes.
    count: usize,
    /// By run uid and request, the approvers who have said yes.
    voters: HashMap<(String, String), HashSet<String>>,
    has_check: bool,
    /// The uids of the runs whose check has passed.
    checked: HashSet<String>,
    is_policy_broken: bool,
    skips_gates: bool,
    /// The content that production began with, or that someone has approved.
    trusted: HashSet<Option<String>>,
    /// By run uid, the content that enough of the policy's approvers have approved.
    approved: HashMap<String, Option<String>>,
    /// By cluster, the snapshot that it had when it was evicted.
    evicted: HashMap<String, String>,
    story: Vec<String>,
    /// How often the history came to each situation that the search is meant to reach.
    reached: BTreeMap<String, usize>,
}

fn typed<T: DeserializeOwned>(object: Value) -> T {
    serde_json::from_value(object).unwrap()
}

impl Hub {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let now = NOW.parse::<Timestamp>().unwrap();
        let from = now + SignedDuration::from_mins(rng.i64(0..25));
        let mut hub = Self {
            rng,
            api: MemoryHub {
                model: PlacementModel::empty(&Key::parse("web")),
                now,
                version: 0,
                mode: Mode::Enforce(LOOPS),
                stuck_after: SignedDuration::from_mins(5),
            },
            settings: Settings { mode: Mode::Enforce(LOOPS), ..Settings::default() },
            denies: seed.is_multiple_of(2),
            serial: 0,
            content: 0,
            freeze: from..from + SignedDuration::from_mins(8),
            freezes_only_prod: seed % 8 < 4,
            // Only admission counts votes.
            count: if seed.is_multiple_of(2) && seed.is_multiple_of(3) { 2 } else { 1 },
            voters: HashMap::new(),
            has_check: seed.is_multiple_of(5),
            checked: HashSet::new(),
            is_policy_broken: false,
            skips_gates: seed % 4 < 2,
            trusted: HashSet::new(),
            approved: HashMap::new(),
            evicted: HashMap::new(),
            story: Vec::new(),
            reached: BTreeMap::new(),
        };
        hub.store_policy();
        hub.api.model.objects_mut().placements.insert(typed::<Placement>(placement()));
        hub.api.model.objects_mut().strategies.insert(typed::<Strategy>(strategy()));
        others::take_snapshot(&mut hub.api, hub.content);
        hub.trusted
            .insert(hub.content_of(&typed(run("none", "Stop").set("spec.resourceSnapshotIndex", "0"))));
        for cluster in ["canary-1", "canary-2", "prod-1", "prod-2"] {
            hub.join(cluster);
            hub.api.model.objects_mut().bindings.insert(typed::<Binding>(bound(cluster, 0)));
        }
        hub.schedule();
        hub
    }

    fn context<'a>(&'a self, user: &'a str) -> Context<'a> {
        Context {
            user,
            groups: &[],
            is_own: user == FLEETGATE,
            now: self.api.now,
            is_trusted: false,
            dry_run: false,
            settings: &self.settings,
            catalog: None,
            model: &self.api.model,
            other_placements: std::slice::from_ref(&self.api.model),
            content: &NOTHING_READ,
        }
    }

    fn admits(&self, subject: &Subject, user: &str) -> bool {
        !self.denies || judge(subject, self.context(user)).denials.is_empty()
    }

    /// An object as the API server stores a new one.
    fn created<T: HasMeta + DeserializeOwned>(&mut self, object: Value) -> T {
        let mut object: T = typed(object);
        self.serial += 1;
        object.meta_mut().uid = format!("uid-{}", self.serial);
        object.meta_mut().creation_timestamp = Some(self.api.now);
        object
    }

    fn content_of(&self, run: &Run) -> Option<String> {
        let masters = self.api.model.snapshot_masters();
        masters.get(&parse_index(run.snapshot_index())?)?.hash().map(Into::into)
    }

    fn note(&mut self, situation: impl Into<String>) {
        *self.reached.entry(situation.into()).or_default() += 1;
    }

    /// The invariant. `run` is `None` for the rolling loop.
    fn check_touch(&mut self, binding: &Binding, verb: &str, run: Option<&Run>) {
        let cluster = &binding.spec.target_cluster;
        self.story.push(format!("  {:?} {verb} {cluster}", run.map(|run| &run.metadata.name)));
        let mut fault = None;
        self.trusted.extend(self.approved.values().cloned());
        let restored = run
            .filter(|run| run.metadata.annotation(RESTORES).is_some() && verb == "binds")
            .map(|run| self.content_of(run));
        let is_unchanged = verb == "binds"
            && run.is_some_and(|run| {
                binding.spec.resource_snapshot_name == run.snapshot_name()
                    && binding.spec.apply_strategy == run.status.applied_strategy
            });
        let had = if verb == "binds" { self.evicted.remove(&**cluster) } else { None };
        if run.is_some_and(|run| had == Some(run.snapshot_name())) {
            self.note("an evicted cluster gets back what it had");
        } else if self.is_policy_broken {
            fault = Some("under a policy that is not understood");
        } else if self.skips_gates
            && restored.is_some_and(|content| !cluster.starts_with("prod") || self.trusted.contains(&content))
        {
            self.note("a restore binds a cluster");
        } else if self.is_frozen(cluster) {
            fault = Some("in a freeze");
        } else if cluster.starts_with("prod")
            && !is_unchanged
            && (verb == "binds" || binding.snapshot_index().is_some())
        {
            let approved = run.and_then(|run| self.approved.get(&run.metadata.uid));
            if approved.is_none() {
                fault = Some("without an approval");
            } else if verb == "binds" && approved != run.map(|run| self.content_of(run)).as_ref() {
                fault = Some("with content that was not approved");
            } else if self.has_check && !run.is_some_and(|run| self.checked.contains(&run.metadata.uid)) {
                fault = Some("without a pass of the check");
            } else if self.has_check {
                self.note("a checked run reaches production");
            }
            self.note(format!("an approved run {verb} production"));
        } else if run.is_none() {
            self.note(format!("the rolling loop {verb} another cluster"));
        }
        if self.freeze.contains(&self.api.now) && !self.is_frozen(cluster) {
            self.note("staging goes on in a freeze of production");
        }
        assert!(fault.is_none(), "a loop {verb} {cluster} {}:\n{}", fault.unwrap(), self.story.join("\n"));
    }

    fn is_frozen(&self, cluster: &str) -> bool {
        self.freeze.contains(&self.api.now) && (!self.freezes_only_prod || cluster.starts_with("prod"))
    }

    fn store_policy(&mut self) {
        let text = |time: Timestamp| time.strftime("%F %T").to_string();
        let window = json!({"name": "w", "from": text(self.freeze.start), "until": text(self.freeze.end)});
        let policy = rollout_policy(json!({
            "approvals": [{"requiredBefore": env("prod"), "users": ["alice", "bob", "carol"], "count": self.count}],
            "checks": Vec::from_iter(self.has_check.then(|| json!({"name": "errors", "requiredBefore": env("prod"), "source": "metrics", "query": "errors", "max": 1}))),
            "rollback": {"skipGates": self.skips_gates},
            "freeze": {"timeZone": "UTC", "windows": [window], "exemptGroups": ["sre"], "clusters": self.freezes_only_prod.then(|| env("prod"))},
            "fleetChanges": if self.is_policy_broken { "Unheard" } else { self.pick(&["Abort", "Tolerate"]) },
        }));
        self.api.model.objects_mut().rollout_policies.insert(typed::<RolloutPolicy>(policy));
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        self.rng.choice(choices).unwrap().clone()
    }
}

#[test]
fn no_loop_touches_a_protected_cluster_without_an_approval_or_a_frozen_one() {
    let mut reached = BTreeMap::<String, usize>::new();
    for seed in 0..HISTORIES {
        let mut hub = Hub::new(seed);
        hub.story.push(format!("seed {seed}"));
        for _ in 0..WRITES {
            hub.author_writes();
            // With none, several writes land before the loops see any.
            for _ in 0..hub.pick(&[0, 0, 1, 3, 12]) {
                hub.others_act();
                hub.run_loops();
            }
            hub.api.now += SignedDuration::from_secs(hub.rng.i64(1..120));
        }
        for (situation, count) in hub.reached {
            *reached.entry(situation).or_default() += count;
        }
    }
    for situation in [
        "an approved run binds production",
        "an approved run empties production",
        "the rolling loop binds another cluster",
        "the rolling loop empties another cluster",
        "the rolling loop changes another cluster",
        "a restore binds a cluster",
        "staging goes on in a freeze of production",
        "two people open a gate",
        "a checked run reaches production",
        "an automatic run is created",
        "an automatic run is refused",
        "production catches up",
        "a forged vote is refused",
        "a rejection is recorded",
        "a replace keeps a hold",
        "an eviction is refused",
        "a deletion is refused",
        "NeedsApproval",
        "Frozen",
        "FreezeWindow",
        "PolicyUnreadable",
        "RequiredApprovalMissing",
    ] {
        assert!(reached.contains_key(situation), "no history comes to {situation:?}: {reached:#?}");
    }
}

static NOTHING_READ: std::sync::LazyLock<crate::content::ContentCache> =
    std::sync::LazyLock::new(Default::default);
