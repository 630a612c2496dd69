//! Every write that KubeFleet's hub agent and Kubernetes' own controllers make to the kinds that fleetgate
//! reviews. None may be refused or altered. There are 32: 1 to 7 by the scheduler, 8 to 12 by the rollout
//! controller, 13 to 15 and 22 to 27 by the run controller, 16 to 18 by the work generator, 19 by eviction,
//! 20 and 32 by the namespace controller, 21 by the garbage collector, 28 by an approver, and 29 to 31 to placements.

use std::cell::RefCell;
use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{
    Client, Reply, SCOPES, Scope, World, condition, find_condition, guarded, items, merged, name_of, path_of,
    text,
};

const SCHEDULER_FINALIZER: &str = "kubernetes-fleet.io/scheduler-crb-cleanup";
const WORK_FINALIZER: &str = "kubernetes-fleet.io/work-cleanup";
const RUN_FINALIZER: &str = "kubernetes-fleet.io/stagedupdaterun-finalizer";
const PLACEMENT_FINALIZERS: [(u8, &str); 2] =
    [(29, "kubernetes-fleet.io/crp-cleanup"), (30, "kubernetes-fleet.io/scheduler-cleanup")];

struct Replay<'a> {
    world: World<'static>,
    agent: &'a Client,
    done: &'a RefCell<BTreeSet<u8>>,
}

#[test]
fn the_stock_writes_pass_unaltered_whether_or_not_the_hub_agent_is_trusted() {
    let hub = guarded();
    let untrusted = hub
        .admin
        .acting_as("system:serviceaccount:elsewhere:hub-agent-sa", &["system:serviceaccounts:elsewhere"]);
    for (label, agent) in [("trusted", hub.hub_agent()), ("untrusted", untrusted)] {
        let done = RefCell::default();
        for scope in SCOPES {
            let replay = |test: &str| Replay {
                world: World::with_clusters(hub, scope, &format!("{label}-{test}"), &[("a", 1), ("b", 1)]),
                agent: &agent,
                done: &done,
            };
            replay("rolling").rolling_life();
            replay("staged").staged_life();
        }
        assert_eq!(done.into_inner(), (1..=32).collect());
    }
}

impl Replay<'_> {
    #[track_caller]
    fn passes(&self, write: u8, reply: Reply) -> Value {
        assert!(reply.is_ok(), "write {write} was refused: {}", reply.body["message"]);
        self.done.borrow_mut().insert(write);
        reply.body
    }

    /// A full update, whose result must be what was sent.
    #[track_caller]
    fn put(&self, write: u8, object: &Value, subresource: &str, patch: Value) -> Value {
        let sent = merged(&self.agent.get(object), patch.clone());
        let stored = self.passes(
            write,
            self.agent.update(object, subresource, |stored| json_patch::merge(stored, &patch)),
        );
        assert_eq!(
            (&stored["spec"], &stored["metadata"]["annotations"]),
            (&sent["spec"], &sent["metadata"]["annotations"]),
            "write {write} was altered"
        );
        assert_eq!(stored["status"]["conditions"], sent["status"]["conditions"], "write {write} was altered");
        stored
    }

    #[track_caller]
    fn patch(&self, write: u8, object: &Value, spec: Value) {
        let sent = merged(&self.agent.get(object)["spec"], spec.clone());
        assert_eq!(
            self.passes(write, self.agent.patch(object, json!({"spec": spec})))["spec"],
            sent,
            "write {write} was altered"
        );
    }

    #[track_caller]
    fn finalizer(&self, write: u8, object: &Value, finalizer: &str, wanted: bool) {
        let stored = self.agent.get(object);
        let others =
            items(&stored["metadata"]["finalizers"]).iter().map(text).filter(|other| *other != finalizer);
        let finalizers: Vec<_> = others.chain(wanted.then_some(finalizer)).collect();
        let written = self.put(write, object, "", json!({"metadata": {"finalizers": finalizers}}));
        assert_eq!(
            written["metadata"]["generation"], stored["metadata"]["generation"],
            "write {write} raised the generation"
        );
    }

    #[track_caller]
    fn binding_status(&self, write: u8, binding: &Value, names: &[&str]) {
        let generation = &self.agent.get(binding)["metadata"]["generation"];
        let conditions: Vec<_> =
            names.iter().map(|name| condition(name, "True", generation.clone())).collect();
        self.put(write, binding, "/status", json!({"status": {"conditions": conditions}}));
    }

    fn controller(&self, name: &str) -> Client {
        self.world.hub.admin.acting_as(
            &format!("system:serviceaccount:kube-system:{name}"),
            &["system:serviceaccounts:kube-system"],
        )
    }

    fn place(&self, rollout: &str) -> Value {
        let by_hand = json!({"metadata": {"labels": {"sandbox.fleetgate.dev/simulate": "false"}}, "spec": {"strategy": {"type": rollout}}});
        let placement = self.world.alice.create(&merged(&self.world.placement(), by_hand)).ok();
        for (write, finalizer) in PLACEMENT_FINALIZERS {
            self.finalizer(write, &placement, finalizer, true);
        }
        self.put(
            31,
            &placement,
            "/status",
            json!({"status": {"conditions": [condition("Scheduled", "True", 1)]}}),
        );
        placement
    }

    fn schedule(&self, short: &str) -> Value {
        let binding = merged(
            &self.world.new_binding(short),
            json!({"metadata": {"finalizers": [SCHEDULER_FINALIZER]}}),
        );
        let stored = self.passes(1, self.agent.create(&binding));
        assert_eq!(merged(&stored["spec"], json!({"applyStrategy": null})), binding["spec"]);
        stored
    }

    fn unschedule(&self, binding: &Value, previous: &str) {
        let annotations = json!({"kubernetes-fleet.io/previous-binding-state": previous});
        self.put(
            4,
            binding,
            "",
            json!({"metadata": {"annotations": annotations}, "spec": {"state": "Unscheduled"}}),
        );
    }

    fn rolling_life(&self) {
        let world = &self.world;
        let agent = self.agent;
        let placement = self.place("RollingUpdate");
        let a = self.schedule("a-1");
        let b = self.schedule("b-1");
        let repicked = |index: &str, state: &str| json!({"state": state, "schedulingPolicySnapshotName": world.named(index), "clusterDecision": {"reason": index}});
        self.patch(2, &a, repicked("1", "Scheduled"));
        world
            .alice
            .patch(&placement, json!({"spec": {"strategy": {"applyStrategy": {"type": "ServerSideApply"}}}}))
            .ok();
        self.patch(8, &a, json!({"applyStrategy": world.apply_strategy()}));
        self.put(9, &a, "", json!({"spec": {"state": "Bound", "resourceSnapshotName": world.snapshot_name(1), "clusterResourceOverrideSnapshots": ["o-0"]}}));
        self.binding_status(11, &a, &["RolloutStarted"]);
        self.finalizer(16, &a, WORK_FINALIZER, true);
        self.binding_status(17, &a, &["RolloutStarted", "Applied", "Available"]);
        self.put(10, &a, "", json!({"spec": {"resourceSnapshotName": world.snapshot_name(0), "clusterResourceOverrideSnapshots": null}}));

        self.unschedule(&a, "Bound");
        self.patch(3, &a, repicked("2", "Bound"));
        self.unschedule(&b, "Scheduled");
        self.patch(8, &b, json!({"applyStrategy": world.apply_strategy()}));
        self.patch(3, &b, repicked("2", "Scheduled"));
        self.unschedule(&b, "Scheduled");
        self.unschedule(&b, "Unscheduled");
        self.passes(12, agent.delete(&b));
        self.finalizer(5, &b, SCHEDULER_FINALIZER, false);

        let preconditions =
            json!({"preconditions": {"resourceVersion": agent.get(&a)["metadata"]["resourceVersion"]}});
        self.passes(19, agent.send("DELETE", &path_of(&a), Some(&preconditions)));
        let replacement = self.schedule("a-1");
        self.put(10, &a, "", json!({"spec": {"resourceSnapshotName": world.snapshot_name(2)}}));
        self.finalizer(5, &a, SCHEDULER_FINALIZER, false);
        self.finalizer(18, &a, WORK_FINALIZER, false);

        let orphaned = self.schedule("b-1");
        world.alice.send("DELETE", &path_of(&orphaned), Some(&json!({"propagationPolicy": "Orphan"}))).ok();
        self.passes(
            21,
            self.controller("generic-garbage-collector")
                .patch(&orphaned, json!({"metadata": {"finalizers": [SCHEDULER_FINALIZER]}})),
        );

        world.alice.delete(&placement).ok();
        self.finalizer(6, &replacement, SCHEDULER_FINALIZER, false);
        self.passes(7, agent.delete(&replacement));
        for (write, finalizer) in PLACEMENT_FINALIZERS {
            self.finalizer(write, &placement, finalizer, false);
        }
        self.finalizer(5, &orphaned, SCHEDULER_FINALIZER, false);
    }

    fn staged_life(&self) {
        let world = &self.world;
        let agent = self.agent;
        let placement = self.place("External");
        let a = self.schedule("a-1");
        let b = self.schedule("b-1");
        let gone = self.schedule("gone-1");
        self.unschedule(&gone, "Scheduled");
        world
            .alice
            .patch(&placement, json!({"spec": {"strategy": {"applyStrategy": {"type": "ReportDiff"}}}}))
            .ok();
        world.alice.create(&world.strategy()).ok();
        let after =
            json!({"afterStageTasks": [{"type": "Approval"}, {"type": "TimedWait", "waitTime": "1h"}]});
        world.set_stages(&[
            world.stage("a", after),
            world.stage("b", json!({"beforeStageTasks": [{"type": "Approval"}]})),
        ]);

        // The finalizer goes on before any check, so on invalid runs too.
        let invalid =
            merged(&world.run_of("invalid", "Initialize", "latest"), json!({"spec": {"placementName": ""}}));
        world.hub.break_glass().create(&invalid).ok();
        self.finalizer(22, &invalid, RUN_FINALIZER, true);
        let run = world.hub.break_glass().create(&world.run("one", "Run")).ok();
        self.put(
            22,
            &run,
            "",
            json!({"metadata": {"finalizers": [RUN_FINALIZER]}, "spec": {"resourceSnapshotIndex": ""}}),
        );
        let labels = json!({
            "kubernetes-fleet.io/parent-CRP": world.name,
            "kubernetes-fleet.io/policy-index": "0",
            "kubernetes-fleet.io/is-latest-snapshot": "true",
        });
        let scheduled =
            world.object("SchedulingPolicySnapshot", &world.named("0"), json!({"policyHash": "aGFzaA=="}));
        agent.create(&merged(&scheduled, json!({"metadata": {"labels": labels}}))).ok();
        let mut plan = world.initial_status(&run);
        plan["deletionStageStatus"]["clusters"] = json!([{"clusterName": world.named("gone-1")}]);
        self.put(23, &run, "/status", json!({"status": plan}));
        let progress = |pointer: &str, value: Value| {
            self.passes(
                23,
                agent.update(&run, "/status", |run| {
                    json_patch::merge(run["status"].pointer_mut(pointer).unwrap(), &value)
                }),
            );
        };
        let holding = |name| json!({"conditions": [condition(name, "True", 2)]});
        progress("/stagedUpdateStrategySnapshot/stages/0/afterStageTasks/1", json!({"waitTime": "1h0m0s"}));

        self.put(13, &a, "", world.binding_to(0));
        self.binding_status(14, &a, &["RolloutStarted"]);
        progress("/stagesStatus/0/clusters/0", holding("Started"));
        self.binding_status(17, &a, &["RolloutStarted", "DiffReported"]);
        self.pass_gate(&world.request(&run, "after", "a"));
        progress("/stagesStatus/0", holding("Succeeded"));
        self.pass_gate(&world.request(&run, "before", "b"));
        self.put(13, &b, "", world.binding_to(0));
        self.passes(15, agent.delete(&gone));
        self.passes(15, agent.delete(&gone));

        world.alice.delete(&run).ok();
        let any_request = world.request(&run, "after", "a");
        self.passes(
            27,
            agent.delete_all(&any_request, &format!("kubernetes-fleet.io/targetUpdateRun={}", name_of(&run))),
        );
        self.finalizer(24, &run, RUN_FINALIZER, false);
        if world.scope == Scope::Namespaced {
            let sweeper = self.controller("namespace-controller");
            for like in [&placement, &run, &world.strategy(), &any_request] {
                self.passes(32, sweeper.delete_all(like, ""));
            }
            self.passes(20, sweeper.delete_all(&a, ""));
            self.finalizer(24, &invalid, RUN_FINALIZER, false);
        }
    }

    /// All of this happens before the run's status shows the stage as waiting.
    fn pass_gate(&self, request: &Value) {
        let repeat = || {
            let reply = self.agent.create(request);
            assert_eq!((reply.code, text(&reply.body["reason"])), (409, "AlreadyExists"), "{reply:?}");
        };
        self.passes(25, self.agent.create(request));
        repeat();
        let add = |name: &'static str| {
            move |request: &mut Value| {
                let others = items(&request["status"]["conditions"])
                    .iter()
                    .filter(|condition| condition["type"] != name)
                    .cloned();
                request["status"] =
                    json!({"conditions": others.chain([condition(name, "True", 1)]).collect::<Vec<_>>()});
            }
        };
        self.passes(28, self.world.alice.update(request, "/status", add("Approved")));
        repeat();
        self.passes(26, self.agent.update(request, "/status", add("ApprovalAccepted")));
        let stored = self.passes(28, self.world.alice.update(request, "/status", add("Approved")));
        let [approved, accepted, by] = ["Approved", "ApprovalAccepted", "fleetgate.dev/ApprovedBy"]
            .map(|name| find_condition(&stored["status"], name));
        assert_eq!([&approved["status"], &accepted["status"], &by["message"]], ["True", "True", "alice"]);
    }
}
