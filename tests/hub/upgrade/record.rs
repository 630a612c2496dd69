//! Drives a released build into each state, and writes down what the hub then holds.

use std::process::Command;

use serde_json::{Value, json};

use super::{Build, Mode, SINK};
use crate::admission::{soon_denied, soon_warned};
use crate::checks::rollback::spoil;
use crate::checks::{check, set_error_rate, wait_for_annotation};
use crate::policy::{policy, wait_for_state};
use crate::release::out_of_service::maintain;
use crate::release::restore::from_backup;
use crate::release::{annotated, linked, soaking_world, wait_until_held};
use crate::staged::{approval, message, wait_for_event};
use crate::support::{
    Answer, Endpoint, Gate, Hub, Printed, Scope, World, free_address, in_both_scopes, merged, name_of, now,
    stated_endpoints, text, version_of, wait_until,
};

/// The files of earlier builds are never recorded again.
const BUILD: Build = Build::AtFb976e1;

const PLACEMENT_KINDS: [&str; 7] = [
    "StagedUpdateStrategy",
    "ResourcePlacement",
    "SchedulingPolicySnapshot",
    "ResourceSnapshot",
    "StagedUpdateRun",
    "ApprovalRequest",
    "ResourceBinding",
];

struct Recording<'h> {
    hub: &'h Hub,
    binary: &'h str,
    mode: Mode,
    scope: Scope,
}

#[test]
#[ignore = "rewrites the last build's files in tests/released with the binary that FLEETGATE_RELEASED names"]
fn what_the_released_build_stores() {
    let binary = std::env::var("FLEETGATE_RELEASED").expect("FLEETGATE_RELEASED names a fleetgate binary");
    for mode in Mode::BOTH {
        let hub = Hub::start_with(|sandbox| _ = sandbox.arg("--metrics"));
        let sink = Endpoint::start(Answer::status(200));
        let gate = start_released(&binary, &hub, mode, &sink);
        let worlds = in_both_scopes(|scope| Recording { hub: &hub, binary: &binary, mode, scope }.worlds());
        let worlds: Vec<World> = worlds.into_iter().flatten().collect();
        if mode == Mode::Drive {
            let are_usable = |stated: &Value| {
                stated["sources"]["metrics"] == "Usable" && stated["sinks"][SINK] == "Usable"
            };
            wait_until("the leader to state its endpoints", || stated_endpoints(&hub), are_usable);
        }
        // Killed, so that the Lease still names it.
        drop(gate);
        let mut lines = String::new();
        for object in everything_stored(&hub, &worlds) {
            lines += &format!("{object}\n");
        }
        std::fs::write(BUILD.recording(mode), lines).unwrap();
    }
}

fn start_released(binary: &str, hub: &Hub, mode: Mode, sink: &Endpoint) -> Gate {
    let file = hub.dir.join("endpoints.yaml");
    let mut endpoints: Value = serde_saphyr::from_str(&std::fs::read_to_string(&file).unwrap()).unwrap();
    endpoints["sinks"] = json!({SINK: {"format": "cloudevents", "url": sink.url}});
    std::fs::write(&file, endpoints.to_string()).unwrap();

    let listen = free_address();
    let url = format!("https://{listen}");
    let mut arguments = vec!["serve", "--lease-duration=5s", "--register-url", &url];
    // The rule's level bears on no world. It is there to be stated on the Lease.
    arguments.extend(["--endpoints", file.to_str().unwrap(), "--rule=run-empty-gate=deny"]);
    arguments.extend(mode.flags());
    // The released build does not start its loops without this right.
    let reads = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get"]}]);
    hub.grant("system:serviceaccount:fleet-gate:fleetgate", reads);
    let gate = Gate::run_build(binary, &hub.dir.join("fleetgate-drive.kubeconfig"), listen, &arguments);
    gate.wait_until_ready();
    hub.wait_until_consulted();
    gate
}

fn everything_stored(hub: &Hub, worlds: &[World]) -> Vec<Value> {
    let kind = |version: &str, kind: &str, namespace: Option<&str>| json!({"apiVersion": version, "kind": kind, "metadata": {"namespace": namespace}});
    let mut kinds = vec![
        kind("cluster.kubernetes-fleet.io/v1beta1", "MemberCluster", None),
        kind("fleetgate.dev/v1alpha1", "RolloutPolicy", None),
        kind("coordination.k8s.io/v1", "Lease", Some("fleet-gate")),
    ];
    for world in worlds {
        kinds.push(kind("v1", "ConfigMap", Some(&world.name)));
        for name in PLACEMENT_KINDS {
            let like = world.object(name, "", json!({}));
            if !kinds.contains(&like) {
                kinds.push(like);
            }
        }
    }
    let mut objects = Vec::new();
    for like in kinds {
        let mut listed = hub.admin.list(&like, "");
        listed.sort_by_key(|object| {
            (text(&object["metadata"]["creationTimestamp"]).to_owned(), version_of(object))
        });
        for object in listed {
            let mut patch = json!({"apiVersion": like["apiVersion"], "kind": like["kind"]});
            // They are long, and fleetgate reads only those of runs and policies.
            if !text(&like["kind"]).ends_with("StagedUpdateRun") && like["kind"] != "RolloutPolicy" {
                patch["metadata"] = json!({"managedFields": null});
            }
            objects.push(merged(&object, patch));
        }
    }
    objects
}

fn endless_freeze(world: &World) -> Value {
    let window = json!({"name": "sale", "from": "2020-01-01 00:00", "until": "2999-01-01 00:00"});
    policy(
        world,
        json!({"freeze": {"timeZone": "Europe/Berlin", "windows": [window], "exemptGroups": ["commanders"]}}),
    )
}

fn managers_approve_prod(world: &World) -> Value {
    let clusters = json!({"matchLabels": {"world": world.name, "stage": "prod"}});
    policy(world, json!({"approvals": [{"requiredBefore": clusters, "groups": ["managers"]}]}))
}

impl<'h> Recording<'h> {
    fn worlds(&self) -> Vec<World<'h>> {
        let mut worlds = vec![
            self.gate(),
            self.stopped(),
            self.superseded(),
            self.restored(),
            self.exempt(),
            self.rejected(),
        ];
        match self.mode {
            Mode::Drive => worlds.extend([
                self.line(),
                self.history(),
                self.rolling_back(),
                self.maintenance(),
                self.check_failed("check-failed"),
                self.check_exempt(),
                self.not_rolled_back(),
                self.notified(),
            ]),
            Mode::Guard => worlds.extend([
                self.claimed(),
                self.frozen(),
                self.ungated(),
                self.not_resumed(),
                self.emptying(),
                self.protected(),
            ]),
        }
        worlds
    }

    fn cli(&self, world: &World, arguments: &[&str]) {
        let mut command = Command::new(self.binary);
        command.env("KUBECONFIG", self.hub.dir.join("kubeconfig")).args(arguments);
        if self.scope == Scope::Namespaced {
            command.args(["-n", &world.name]);
        }
        Printed::of(&mut command).ok();
    }

    fn world(&self, name: &str) -> World<'h> {
        let world = World::staged(self.hub, self.scope, &BUILD.world_name(name), &[("prod", 1)]);
        world.add_snapshot(0);
        world
    }

    /// A run that waits for an approval before its only stage. In guard mode this plays the hub agent.
    fn at_gate(&self, name: &str) -> (World<'h>, Value) {
        let world = self.world(name);
        world.set_stages(&[world.stage("prod", json!({"beforeStageTasks": approval()}))]);
        let run = world.alice.create(&world.run_of("one", "Run", "0")).ok();
        if self.mode == Mode::Guard {
            self.hub.hub_agent().patch_status(&run, world.initial_status(&run)).ok();
            self.hub.hub_agent().create(&world.request(&run, "before", "prod")).ok();
            world.mark(&run, "/stagesStatus/0/beforeStageTaskStatus/0", "ApprovalRequestCreated");
        }
        world.asks(&run, "before", "prod");
        (world, run)
    }

    fn gate(&self) -> World<'h> {
        if self.mode == Mode::Guard {
            let (world, _) = self.at_gate("gate");
            world.alice.create(&managers_approve_prod(&world)).ok();
            return world;
        }
        let world = World::staged(self.hub, self.scope, &BUILD.world_name("gate"), &[("a", 1), ("prod", 1)]);
        world.set_stages(&[
            world.stage("a", json!({})),
            world.stage("prod", json!({"beforeStageTasks": approval()})),
        ]);
        let tolerant =
            json!({"health": {"clusterDeadline": "1h", "failureBudget": "10%"}, "fleetChanges": "Tolerate"});
        world.alice.create(&merged(&managers_approve_prod(&world), json!({"spec": tolerant}))).ok();
        world.edit_app("1");
        world.asks(&world.start("one"), "before", "prod");
        world
    }

    fn line(&self) -> World<'h> {
        let world = soaking_world(self.hub, self.scope, &BUILD.world_name("line"));
        let first = world.start("one");
        world.asks(&first, "after", "b");
        world.edit_app("2");
        let second = world.alice.create(&linked(&world.run("two", "Run"), "follows", &first)).ok();
        wait_until(
            "the follower to catch up",
            || world.alice.get(&second)["status"].take(),
            |status| {
                message(status, "Progressing").starts_with("waiting behind")
                    && world.on_snapshot(1) == ["a-1"]
            },
        );
        world
    }

    fn settles_held(&self, world: &World, run: &Value) {
        wait_until_held(world, run);
        if self.mode == Mode::Drive {
            world.reaches(run, "Progressing", "UpdateRunStopped");
        }
    }

    fn stopped(&self) -> World<'h> {
        let (world, run) = self.at_gate("stopped");
        self.cli(&world, &["stop", name_of(&run), "--reason", "error rate"]);
        self.settles_held(&world, &run);
        world
    }

    /// The new run is stopped too, so that nothing but its hold keeps the old one back.
    fn superseded(&self) -> World<'h> {
        let (world, old) = self.at_gate("superseded");
        let new = world.alice.create(&linked(&world.run_of("two", "Run", "0"), "supersedes", &old)).ok();
        self.settles_held(&world, &old);
        self.cli(&world, &["stop", name_of(&new)]);
        self.settles_held(&world, &new);
        world
    }

    fn restored(&self) -> World<'h> {
        let world = self.world("restored");
        let backup = annotated(&world.run_of("one", "Run", "0"), "started-by", "alice");
        let run = self.hub.user("velero").create(&from_backup(&backup)).ok();
        self.settles_held(&world, &run);
        world
    }

    fn exempt(&self) -> World<'h> {
        let (world, run) = self.at_gate("exempt");
        self.cli(&world, &["stop", name_of(&run)]);
        world.alice.create(&endless_freeze(&world)).ok();
        soon_denied("freeze", "spec.state", || world.alice.dry_run().create(&world.run("probe", "Run")));
        let as_carol = ["--as=carol", "--as-group=commanders", "--as-group=system:masters"];
        self.cli(&world, &[&["start", name_of(&run), "--exempt", "outage"], &as_carol[..]].concat());
        if self.mode == Mode::Drive {
            world.reaches(&run, "Progressing", "UpdateRunWaiting");
        }
        world
    }

    /// A claim whose run is not on the hub.
    fn claimed(&self) -> World<'h> {
        let world = self.world("claimed");
        world.alice.delete(&world.start("one")).ok();
        world
    }

    fn frozen(&self) -> World<'h> {
        let (world, run) = self.at_gate("frozen");
        world.alice.create(&endless_freeze(&world)).ok();
        wait_for_state(&world, &run, "Stop");
        world
    }

    fn ungated(&self) -> World<'h> {
        let world = self.world("ungated");
        let run = world.initialized_run("one", "Run", "0");
        world.alice.create(&managers_approve_prod(&world)).ok();
        wait_for_state(&world, &run, "Stop");
        world
    }

    /// The cause is mended afterwards, so that nothing but its hold keeps the run back.
    fn not_resumed(&self) -> World<'h> {
        let world = self.world("not-resumed");
        let run = world.start("one");
        let rules = world.alice.create(&endless_freeze(&world)).ok();
        wait_for_state(&world, &run, "Stop");
        world.alice.delete(&world.strategy()).ok();
        let probe = || world.alice.dry_run().create(&world.run("probe", "Initialize"));
        soon_warned("run-strategy-missing", "spec.stagedRolloutStrategyName", probe);
        world.alice.delete(&rules).ok();
        wait_for_event(&world, &run, "NotResumed");
        world.alice.create(&world.strategy()).ok();
        world
    }
}

/// The worlds for what 85205b3 did not store.
impl<'h> Recording<'h> {
    fn cli_as(&self, user: &str, world: &World, arguments: &[&str]) {
        self.cli(world, &[arguments, &["--as", user, "--as-group=system:masters"]].concat());
    }

    /// One cluster in each of the stages `a` and `prod`, with these tasks for the second.
    fn two_stages(&self, name: &str, tasks: Value) -> World<'h> {
        let world = World::staged(self.hub, self.scope, &BUILD.world_name(name), &[("a", 1), ("prod", 1)]);
        world.set_stages(&[world.stage("a", json!({})), world.stage("prod", tasks)]);
        world.edit_app("1");
        world
    }

    fn approve_prod(&self, world: &World, run: &Value, side: &str) {
        world.asks(run, side, "prod");
        self.cli_as("carol", world, &["approve", name_of(run), "-m", "looks fine"]);
    }

    fn rejected(&self) -> World<'h> {
        let (world, run) = self.at_gate("rejected");
        self.cli_as("carol", &world, &["reject", name_of(&run), "-m", "too slow"]);
        self.settles_held(&world, &run);
        wait_for_annotation(&world, &run, "fleetgate.dev/rejected", "");
        world
    }

    fn emptying(&self) -> World<'h> {
        let world = self.world("emptying");
        let agent = self.hub.hub_agent();
        agent.patch(&world.binding("prod-1"), world.binding_to(0)).ok();
        let run = world.start("one");
        world.add_snapshot_of(1, &[]);
        let status = merged(&world.initial_status(&run), json!({"resourceSnapshotIndexUsed": "1"}));
        agent.patch_status(&run, status).ok();
        wait_for_event(&world, &run, "HeldForContent");
        world
    }

    fn protected(&self) -> World<'h> {
        let world = self.world("protected");
        self.hub.hub_agent().patch(&world.binding("prod-1"), world.binding_to(0)).ok();
        let protection = json!({"spec": {"protectDeletion": true}});
        world.alice.create(&merged(&managers_approve_prod(&world), protection)).ok();
        world.alice.patch(&world.placement(), annotated(&json!({}), "confirm-removal", "retired")).ok();
        world
    }

    /// Two releases, a rollback that waited at no gate, and a run that was deleted.
    fn history(&self) -> World<'h> {
        let world = self
            .two_stages("history", json!({"beforeStageTasks": approval(), "afterStageTasks": approval()}));
        world.alice.create(&policy(&world, json!({"rollback": {"skipGates": true}}))).ok();
        let finish = |run: &Value| {
            self.approve_prod(&world, run, "before");
            self.approve_prod(&world, run, "after");
            world.succeeds(run);
        };
        let good = world.run("run-1", "Run");
        self.cli_as(
            "alice",
            &world,
            &["start", &world.name, "--strategy", &world.name, "-m", "new checkout"],
        );
        world.asks(&good, "before", "prod");
        self.cli_as("bob", &world, &["stop", name_of(&good), "-m", "lunch"]);
        self.settles_held(&world, &good);
        self.cli_as("bob", &world, &["start", name_of(&good)]);
        finish(&good);

        world.edit_app("2");
        wait_for_a_new_second();
        self.cli_as("alice", &world, &["start", &world.name]);
        finish(&world.run("run-2", "Run"));
        wait_for_a_new_second();
        self.cli_as("dave", &world, &["rollback", &world.name, "-m", "checkout is down"]);
        world.succeeds(&world.run("rollback-1", "Run"));

        let deleted = world.alice.create(&world.run("run-3", "Initialize")).ok();
        let newest = world.object("ResourceSnapshot", &world.snapshot_name(1), json!({}));
        wait_for_annotation(&world, &newest, "fleetgate.dev/last-run-names", name_of(&deleted));
        delete_run(&world, &deleted);
        world
    }

    /// The rollback waits for `a-1`, which never answers.
    fn rolling_back(&self) -> World<'h> {
        let world = self.two_stages("rolling-back", json!({"beforeStageTasks": approval()}));
        world.alice.create(&policy(&world, json!({"rollback": {"skipGates": true}}))).ok();
        for version in ["good", "bad"] {
            world.edit_app(version);
            let run = world.start(version);
            self.approve_prod(&world, &run, "before");
            world.succeeds(&run);
            wait_for_a_new_second();
        }
        world.tell("a-1", "hang");
        self.cli(&world, &["rollback", &world.name]);
        world.starts_cluster(&world.run("rollback-1", "Run"), "a-1");
        world
    }

    /// The run that stood in the way is deleted afterwards, so that nothing but the record keeps the leader back.
    fn not_rolled_back(&self) -> World<'h> {
        let world = self.two_stages("not-rolled-back", json!({}));
        world.succeeds(&world.start("good"));
        wait_for_a_new_second();
        world.edit_app("2");
        spoil(&world, "bad", 1);
        let run = world.start("bad");
        world.starts_cluster(&run, "a-1");
        wait_for_a_new_second();
        let other = world.alice.create(&world.run("other", "Initialize")).ok();
        let terms = json!({"health": {"clusterDeadline": "30s"}, "rollback": {"onFailedRun": true}});
        world.alice.create(&policy(&world, terms)).ok();
        wait_for_annotation(&world, &run, "fleetgate.dev/not-rolled-back", "");
        delete_run(&world, &other);
        world
    }

    fn maintenance(&self) -> World<'h> {
        let world = self.two_stages("maintenance", json!({}));
        world.succeeds(&world.start("one"));
        wait_for_a_new_second();
        maintain(&world, "prod-1", "new disks".into());
        world.edit_app("2");
        let run = world.run("two", "Run");
        soon_warned("cluster-maintenance", "spec.placementName", || world.alice.dry_run().create(&run));
        world.succeeds(&world.start("two"));
        world
    }

    /// A run that a failed check has stopped at the gate before `prod`.
    fn check_failed(&self, name: &str) -> World<'h> {
        let world = self.two_stages(name, json!({"beforeStageTasks": approval()}));
        world
            .alice
            .create(&policy(&world, json!({"checks": [check(json!({"exemptGroups": ["sre"]}))]})))
            .ok();
        set_error_rate(&world, "a-1", "0.2");
        self.settles_held(&world, &world.start("one"));
        world
    }

    fn check_exempt(&self) -> World<'h> {
        let world = self.check_failed("check-exempt");
        let run = world.run("one", "Run");
        self.cli_as(
            "carol",
            &world,
            &["start", name_of(&run), "--exempt-checks", "known noise", "--as-group=sre"],
        );
        world.reaches(&run, "Progressing", "UpdateRunWaiting");
        world
    }

    /// The sink has been told that the run needs an approval.
    fn notified(&self) -> World<'h> {
        let world = self.two_stages("notified", json!({"beforeStageTasks": approval()}));
        world.alice.create(&policy(&world, json!({"notify": [{"to": SINK}]}))).ok();
        wait_for_annotation(&world, &world.start("one"), "fleetgate.dev/notified", "");
        world
    }
}

/// Stored times count whole seconds, so runs within one second have no order.
fn wait_for_a_new_second() {
    let second = now();
    wait_until("a later second", now, |now| *now > second);
}

fn delete_run(world: &World, run: &Value) {
    world.alice.delete(run).ok();
    wait_until("the run to go", || world.alice.get(run), Value::is_null);
}
