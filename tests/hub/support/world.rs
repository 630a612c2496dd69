//! One test's own corner of a hub: a placement with its clusters and strategy, in either scope.

use serde_json::{Value, json};

use super::{Client, GROUP, Hub, Reply, condition, find_condition, items, merged, name_of, text, wait_until};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Cluster,
    Namespaced,
}

pub const SCOPES: [Scope; 2] = [Scope::Cluster, Scope::Namespaced];

/// Side by side, for a test that spends most of its time waiting.
pub fn in_both_scopes<T: Send>(test: impl Fn(Scope) -> T + Sync) -> [T; 2] {
    let test = &test;
    std::thread::scope(|threads| {
        SCOPES.map(|scope| threads.spawn(move || test(scope))).map(|thread| thread.join().unwrap())
    })
}

pub struct World<'h> {
    pub hub: &'h Hub,
    pub scope: Scope,
    /// Of the placement, the strategy and the namespace. Clusters and runs begin with it.
    pub name: String,
    /// An ordinary, untrusted user.
    pub alice: Client,
    pub stages: Vec<(&'static str, usize)>,
}

/// On the sandbox's etcd, the API server decodes every object of a kind for each list. What earlier tests left behind
/// would make each later one slower.
impl Drop for World<'_> {
    fn drop(&mut self) {
        if !self.hub.is_shared || std::thread::panicking() {
            return;
        }
        let client = self.hub.break_glass();
        let policy = json!({"apiVersion": "fleetgate.dev/v1alpha1", "kind": "RolloutPolicy", "metadata": {"name": self.name}});
        // The simulated scheduler removes the placement's bindings and snapshots.
        for object in [policy, self.placement(), self.strategy()] {
            let reply = client.delete(&object);
            assert!(reply.is_ok() || reply.code == 404, "{reply:?}");
        }
        if !self.stages.is_empty() {
            client.delete_all(&self.cluster("any-1"), &format!("world={}", self.name)).ok();
        }
    }
}

impl<'h> World<'h> {
    /// Only the namespace.
    pub fn empty(hub: &'h Hub, scope: Scope, test: &str) -> Self {
        let name = format!("{test}-{}", if scope == Scope::Cluster { 'c' } else { 'n' });
        hub.create_namespace(&name);
        Self { hub, scope, name, alice: hub.user("alice"), stages: Vec::new() }
    }

    /// Clusters `<name>-<stage>-<n>`, a strategy with those stages, and a scheduled `External` placement.
    pub fn staged(hub: &'h Hub, scope: Scope, test: &str, stages: &[(&'static str, usize)]) -> Self {
        let world = Self::with_clusters(hub, scope, test, stages);
        world.alice.create(&world.strategy()).ok();
        world.alice.create(&world.placement()).ok();
        world.wait_until_scheduled(stages.iter().map(|(_, size)| size).sum());
        world
    }

    pub fn with_clusters(hub: &'h Hub, scope: Scope, test: &str, stages: &[(&'static str, usize)]) -> Self {
        let mut world = Self::empty(hub, scope, test);
        world.stages = stages.to_vec();
        for (stage, size) in stages {
            (1..=*size).for_each(|number| {
                drop(hub.hub_agent().create(&world.cluster(&format!("{stage}-{number}"))).ok())
            });
        }
        world
    }

    pub fn wait_until_scheduled(&self, clusters: usize) {
        let selected =
            || self.bindings().iter().filter(|binding| binding["spec"]["state"] != "Unscheduled").count();
        wait_until("bindings", selected, |&selected| selected == clusters);
        let latest = format!("{},kubernetes-fleet.io/is-latest-snapshot=true", self.parent_label());
        let snapshots =
            || self.hub.admin.list(&self.object("SchedulingPolicySnapshot", "", json!({})), &latest);
        wait_until("scheduling", snapshots, |found| {
            found.iter().any(|s| find_condition(&s["status"], "Scheduled")["status"] == "True")
        });
    }

    /// Leaves the placement and its bindings to the test.
    pub fn stop_simulating(&self) {
        self.alice
            .patch(
                &self.placement(),
                json!({"metadata": {"labels": {"sandbox.fleetgate.dev/simulate": "false"}}}),
            )
            .ok();
    }

    /// A manifest in this world's scope. `kind` is the namespaced name.
    pub fn object(&self, kind: &str, name: &str, spec: Value) -> Value {
        let object = json!({"apiVersion": format!("{GROUP}/v1beta1"), "kind": kind, "metadata": {"name": name}, "spec": spec});
        match self.scope {
            Scope::Cluster => merged(&object, json!({"kind": format!("Cluster{kind}")})),
            Scope::Namespaced => merged(&object, json!({"metadata": {"namespace": self.name}})),
        }
    }

    pub fn named(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.name)
    }

    /// `short` is `<stage>-<n>`.
    pub fn cluster(&self, short: &str) -> Value {
        let (stage, order) = short.split_once('-').unwrap();
        json!({
            "apiVersion": "cluster.kubernetes-fleet.io/v1beta1",
            "kind": "MemberCluster",
            "metadata": {
                "name": self.named(short),
                "labels": {"world": self.name, "stage": stage, "order": order},
                "annotations": {"sandbox.fleetgate.dev/delay": "10ms"},
            },
            "spec": {"identity": {"kind": "ServiceAccount", "name": "member", "namespace": "fleet-system"}},
        })
    }

    /// A policy that takes this world's clusters, but for those of the stage `except`.
    pub fn policy(&self, except: &str) -> Value {
        let selector = json!({"matchLabels": {"world": self.name}, "matchExpressions": [{"key": "stage", "operator": "NotIn", "values": [except]}]});
        let required = json!({"clusterSelectorTerms": [{"labelSelector": selector}]});
        json!({"affinity": {"clusterAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}})
    }

    pub fn placement(&self) -> Value {
        let selector = match self.scope {
            Scope::Cluster => json!({"group": "", "version": "v1", "kind": "Namespace", "name": self.name}),
            Scope::Namespaced => json!({"group": "", "version": "v1", "kind": "ConfigMap"}),
        };
        let spec = json!({"resourceSelectors": [selector], "policy": self.policy("none"), "strategy": {"type": "External"}});
        self.object("ResourcePlacement", &self.name, spec)
    }

    pub fn stage(&self, name: &str, extra: Value) -> Value {
        merged(&json!({"name": name, "labelSelector": {"matchLabels": {"stage": name}}}), extra)
    }

    pub fn strategy(&self) -> Value {
        let stages: Vec<_> = self.stages.iter().map(|(name, _)| self.stage(name, json!({}))).collect();
        self.object("StagedUpdateStrategy", &self.name, json!({"stages": stages}))
    }

    pub fn set_stages(&self, stages: &[Value]) {
        self.hub.break_glass().patch(&self.strategy(), json!({"spec": {"stages": stages}})).ok();
    }

    pub fn run(&self, suffix: &str, state: &str) -> Value {
        let spec =
            json!({"placementName": self.name, "stagedRolloutStrategyName": self.name, "state": state});
        self.object("StagedUpdateRun", &self.named(suffix), spec)
    }

    pub fn run_of(&self, suffix: &str, state: &str, index: &str) -> Value {
        merged(&self.run(suffix, state), json!({"spec": {"resourceSnapshotIndex": index}}))
    }

    pub fn set_state(&self, run: &Value, state: &str) -> Reply {
        self.alice.patch(run, json!({"spec": {"state": state}}))
    }

    pub fn parent_label(&self) -> String {
        format!("kubernetes-fleet.io/parent-CRP={}", self.name)
    }

    pub fn any_binding(&self) -> Value {
        self.object("ResourceBinding", "", json!({}))
    }

    pub fn bindings(&self) -> Vec<Value> {
        self.hub.admin.list(&self.any_binding(), &self.parent_label())
    }

    /// The binding on a cluster that is not being deleted, or null.
    pub fn binding(&self, short: &str) -> Value {
        let is_it = |binding: &Value| {
            binding["spec"]["targetCluster"] == self.named(short)
                && binding["metadata"]["deletionTimestamp"].is_null()
        };
        self.bindings().into_iter().find(is_it).unwrap_or_default()
    }

    /// A binding as the scheduler creates it.
    pub fn new_binding(&self, short: &str) -> Value {
        let cluster = self.named(short);
        let spec = json!({
            "state": "Scheduled",
            "targetCluster": cluster,
            "schedulingPolicySnapshotName": self.named("0"),
            "resourceSnapshotName": "",
            "clusterDecision": {"clusterName": cluster, "selected": true, "reason": "picked"},
        });
        let binding = self.object("ResourceBinding", &format!("{cluster}-{:08x}", fastrand::u32(..)), spec);
        merged(&binding, json!({"metadata": {"labels": {"kubernetes-fleet.io/parent-CRP": self.name}}}))
    }

    pub fn snapshot_name(&self, index: u32) -> String {
        self.named(&format!("{index}-snapshot"))
    }

    pub fn add_snapshot(&self, index: u32) -> Value {
        let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings", "namespace": self.name}});
        self.add_snapshot_of(index, &[settings])
    }

    pub fn add_snapshot_of(&self, index: u32, objects: &[Value]) -> Value {
        let snapshot = self.object(
            "ResourceSnapshot",
            &self.snapshot_name(index),
            json!({"selectedResources": objects}),
        );
        let metadata = json!({
            "labels": {"kubernetes-fleet.io/parent-CRP": self.name, "kubernetes-fleet.io/resource-index": index.to_string()},
            "annotations": {"kubernetes-fleet.io/resource-hash": format!("hash{index}"), "kubernetes-fleet.io/number-of-resource-snapshots": "1"},
        });
        self.hub.hub_agent().create(&merged(&snapshot, json!({"metadata": metadata}))).ok()
    }

    /// An approval request as a run controller creates it. `side` is "before" or "after".
    pub fn request(&self, run: &Value, side: &str, stage: &str) -> Value {
        let run = name_of(run);
        let request = self.object(
            "ApprovalRequest",
            &format!("{run}-{side}-{stage}"),
            json!({"parentStageRollout": run, "targetStage": stage}),
        );
        let labels = json!({
            "kubernetes-fleet.io/targetUpdateRun": run,
            "kubernetes-fleet.io/targetUpdatingStage": stage,
            "kubernetes-fleet.io/taskType": format!("{side}Stage"),
            "kubernetes-fleet.io/isLatestUpdateRunApproval": "true",
        });
        merged(&request, json!({"metadata": {"labels": labels}}))
    }

    pub fn approve(&self, approver: &Client, request: &Value) -> Reply {
        approver.patch_status(request, json!({"conditions": [condition("Approved", "True", 1)]}))
    }

    pub fn apply_strategy(&self) -> Value {
        self.hub.admin.get(&self.placement())["spec"]["strategy"]["applyStrategy"].clone()
    }

    /// The status with which a run controller initializes `run` on the stored strategy.
    pub fn initial_status(&self, run: &Value) -> Value {
        let strategy = self.hub.admin.get(&self.strategy())["spec"].clone();
        let stages = items(&strategy["stages"]).iter().map(|stage| {
            let name = text(&stage["name"]);
            let size = self.stages.iter().find(|(known, _)| *known == name).map_or(0, |(_, size)| *size);
            let clusters: Vec<_> = (1..=size).map(|number| json!({"clusterName": self.named(&format!("{name}-{number}"))})).collect();
            let tasks = |side: &str| -> Vec<_> {
                let request = |task: &Value| (task["type"] == "Approval").then(|| format!("{}-{side}-{name}", name_of(run)));
                items(&stage[format!("{side}StageTasks")]).iter().map(|task| json!({"type": task["type"], "approvalRequestName": request(task)})).collect()
            };
            json!({"stageName": name, "clusters": clusters, "beforeStageTaskStatus": tasks("before"), "afterStageTaskStatus": tasks("after")})
        });
        json!({
            "policySnapshotIndexUsed": "0",
            "policyObservedClusterCount": self.stages.iter().map(|(_, size)| size).sum::<usize>(),
            "resourceSnapshotIndexUsed": run["spec"]["resourceSnapshotIndex"].as_str().unwrap_or("0"),
            "appliedStrategy": self.apply_strategy(),
            "stagesStatus": stages.collect::<Vec<_>>(),
            "stagedUpdateStrategySnapshot": strategy,
            "deletionStageStatus": {"stageName": "kubernetes-fleet.io/deleteStage", "clusters": []},
            "conditions": [condition("Initialized", "True", 1)],
        })
    }

    /// Creates a run of snapshot `index` and initializes it, as the hub agent would.
    pub fn initialized_run(&self, suffix: &str, state: &str, index: &str) -> Value {
        let run = self.run_of(suffix, state, index);
        self.alice.create_patiently(&run).ok();
        self.hub.hub_agent().patch_status(&run, self.initial_status(&run)).ok();
        wait_until("the leader to start it", || self.alice.get(&run), |run| run["spec"]["state"] == state)
    }

    /// Runs a command that returns only once `run` is initialized, and does that as the hub agent would.
    pub fn initializing<T: Send>(&self, run: &Value, command: impl FnOnce() -> T + Send) -> T {
        self.run_of_first("any", "Run");
        std::thread::scope(|threads| {
            let command = threads.spawn(command);
            let is_started = |run: &Value| {
                run["spec"]["state"] == "Run"
                    || text(&run["metadata"]["annotations"]["fleetgate.dev/hold"]).starts_with("starting: ")
            };
            let stored = wait_until(
                "the run to start",
                || self.alice.get(run),
                |run| is_started(run) || command.is_finished(),
            );
            if is_started(&stored) && find_condition(&stored["status"], "Initialized")["status"] != "True" {
                self.hub.hub_agent().patch_status(run, self.initial_status(&stored)).ok();
            }
            command.join().unwrap()
        })
    }

    /// Stores an override with its first snapshot, as the hub agent would make it. Returns both.
    pub fn add_override(&self, scope: Scope, name: &str, spec: Value) -> [Value; 2] {
        let prefix = if scope == Scope::Cluster { "Cluster" } else { "" };
        let namespace = (scope == Scope::Namespaced).then_some(&self.name);
        let live = json!({"apiVersion": format!("{GROUP}/v1beta1"), "kind": format!("{prefix}ResourceOverride"), "metadata": {"name": name, "namespace": namespace}});
        let labels = json!({"kubernetes-fleet.io/is-latest-snapshot": "true", "kubernetes-fleet.io/parent-resource-override": name, "kubernetes-fleet.io/override-index": "0"});
        let stored = self.hub.break_glass().create(&merged(&live, json!({"spec": spec}))).ok();
        let snapshot = json!({
            "kind": format!("{prefix}ResourceOverrideSnapshot"),
            "metadata": {"name": format!("{name}-0"), "labels": labels},
            "spec": {"overrideHash": "aGFzaA==", "overrideSpec": stored["spec"]},
        });
        [stored, self.hub.hub_agent().create(&merged(&live, snapshot)).ok()]
    }

    /// Deletes a snapshot for good, whoever needs it.
    pub fn lose(&self, snapshot: &Value) {
        self.hub.admin.delete(snapshot).ok();
        let freed = self.hub.admin.patch(snapshot, json!({"metadata": {"finalizers": null}}));
        assert!(freed.is_ok() || freed.code == 404, "{freed:?}");
    }

    pub fn confirm_deletion(&self) -> Value {
        let reason = json!({"metadata": {"annotations": {"fleetgate.dev/confirm-deletion": "retired"}}});
        self.alice.patch(&self.placement(), reason).ok()
    }

    /// Adds a true condition to a part of a run's status, as the hub agent would.
    pub fn mark(&self, run: &Value, pointer: &str, name: &str) {
        let add = |run: &mut Value| {
            let holder = run["status"].pointer_mut(pointer).unwrap();
            holder["conditions"] =
                [items(&holder["conditions"]), &[condition(name, "True", 1)]].concat().into();
        };
        self.hub.hub_agent().update(run, "/status", add).ok();
    }

    /// The patch by which a run binds a cluster.
    pub fn binding_to(&self, index: u32) -> Value {
        json!({"spec": {"state": "Bound", "resourceSnapshotName": self.snapshot_name(index), "applyStrategy": self.apply_strategy()}})
    }
}
