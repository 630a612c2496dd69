//! Drives a released build into each state, and writes down what the hub then holds.

use std::process::Command;

use serde_json::{Value, json};

use super::Mode;
use crate::admission::{soon_denied, soon_warned};
use crate::policy::{policy, wait_for_state};
use crate::release::restore::from_backup;
use crate::release::{annotated, linked, soaking_world, wait_until_held};
use crate::staged::{approval, message, wait_for_event};
use crate::support::{
    Gate, Hub, Printed, SCOPES, Scope, World, free_address, merged, name_of, text, version_of, wait_until,
};

/// Each refers by name only to those before it.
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
#[ignore = "rewrites tests/released with the binary that FLEETGATE_RELEASED names"]
fn what_the_released_build_stores() {
    let binary = std::env::var("FLEETGATE_RELEASED").expect("FLEETGATE_RELEASED names a fleetgate binary");
    for mode in Mode::BOTH {
        let (hub, listen) = (Hub::start(), free_address());
        let url = format!("https://{listen}");
        let arguments = [&["serve", "--lease-duration=5s", "--register-url", &url], mode.flags()].concat();
        let gate = Gate::run_build(&binary, &hub.dir.join("fleetgate-drive.kubeconfig"), listen, &arguments);
        gate.wait_until_ready();
        hub.wait_until_consulted();
        let mut worlds = Vec::new();
        for scope in SCOPES {
            worlds.extend(Recording { hub: &hub, binary: &binary, mode, scope }.worlds());
        }
        // Killed, so that the Lease still names it.
        drop(gate);
        let mut lines = String::new();
        for object in everything_stored(&hub, &worlds) {
            lines += &format!("{object}\n");
        }
        std::fs::write(mode.fixture(), lines).unwrap();
    }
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
            // They are long, and fleetgate reads only those of runs.
            if !text(&like["kind"]).ends_with("StagedUpdateRun") {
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
        let mut worlds = vec![self.gate(), self.stopped(), self.superseded(), self.restored(), self.exempt()];
        match self.mode {
            Mode::Drive => worlds.push(self.line()),
            Mode::Guard => worlds.extend([self.claimed(), self.frozen(), self.ungated(), self.not_resumed()]),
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
        let world = World::staged(self.hub, self.scope, name, &[("prod", 1)]);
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
        let world = World::staged(self.hub, self.scope, "gate", &[("a", 1), ("prod", 1)]);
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
        let world = soaking_world(self.hub, self.scope, "line");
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
