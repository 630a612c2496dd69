//! Bringing a hub's objects back from a backup, or from Git.

use serde_json::{Value, json};

use super::{annotation, soaking_world, sync, wait_until_held};
use crate::admission::assert_says;
use crate::policy::policy;
use crate::staged::message;
use crate::support::{Gate, Hub, SCOPES, World, driven, merged, name_of, stated_settings, wait_until};

/// As Velero creates an object: without status and identity, with its finalizers, and labelled.
pub fn from_backup(object: &Value) -> Value {
    let gone = json!({"uid": null, "resourceVersion": null, "generation": null, "creationTimestamp": null, "managedFields": null, "ownerReferences": null});
    merged(
        &merged(object, json!({"status": null, "metadata": gone})),
        json!({"metadata": {"labels": {"velero.io/restore-name": "nightly"}}}),
    )
}

fn specs(world: &World) -> Vec<(Value, Value)> {
    world
        .bindings()
        .into_iter()
        .map(|mut binding| (binding["spec"].take(), binding["metadata"]["generation"].take()))
        .collect()
}

#[test]
fn restoring_five_finished_runs_and_one_from_mid_flight_moves_no_binding() {
    for scope in SCOPES {
        let world = soaking_world(driven(), scope, "restore");
        let mut runs = Vec::new();
        for n in 0..6 {
            world.edit_app(&n.to_string());
            let run = world.start(&format!("v{n}"));
            let request = world.asks(&run, "after", "b");
            if n < 5 {
                world.approve(&world.alice, &request).ok();
                world.succeeds(&run);
            }
            runs.push(world.alice.get(&run));
        }
        let bindings = world.bindings();
        world.stop_simulating();
        runs.iter().for_each(|run| drop(world.alice.delete(run).ok()));
        for binding in &bindings {
            world.hub.hub_agent().patch(binding, json!({"metadata": {"finalizers": null}})).ok();
            world.hub.hub_agent().delete(binding).ok();
        }
        wait_until(
            "an empty hub",
            || runs.iter().chain(&bindings).all(|object| world.alice.get(object).is_null()),
            |gone| *gone,
        );

        let velero = world.hub.user("velero");

        velero.create(&from_backup(&bindings[0])).denied("binding-state", "spec.state");
        // `--restoring` would let them in, and also pause the loop, which is to be seen leaving them alone.
        for binding in &bindings {
            world.hub.hub_agent().create(&from_backup(binding)).ok();
        }
        let before = specs(&world);
        assert_eq!(
            (world.on_snapshot(5), world.on_snapshot(4)),
            (vec!["a-1".into(), "b-1".into()], vec!["c-1".into()])
        );
        for (at, run) in runs.iter().enumerate() {
            // One comes from `kubectl get -o yaml`, which leaves no label.
            let restored = merged(
                &from_backup(run),
                if at == 0 { json!({"metadata": {"labels": null}}) } else { json!({}) },
            );
            assert_says(&velero.create(&restored).warned("run-restored", "spec.state"), &["held in Stop"]);
        }
        for run in &runs {
            assert_eq!(annotation(&wait_until_held(&world, run), "hold"), "restored");
            assert_says(
                message(&world.reaches(run, "Progressing", "UpdateRunStopped"), "Initialized"),
                &["the run is held"],
            );
        }
        assert_eq!(specs(&world), before);
    }
}

#[test]
fn while_restoring_every_run_from_git_is_held_and_stays_so_afterwards() {
    let hub = Hub::start();
    let restoring = Gate::start(&hub, &["--loops=staged", "--restoring", "--lease-duration=4s"]);
    let worlds = SCOPES.map(|scope| World::staged(&hub, scope, "rebuilt", &[("a", 1)]));
    let in_git =
        |world: &World| [world.run_of("v1", "Run", "7"), world.run("v2", "Run"), world.run("v3", "Run")];
    let sync_all = |rule: &str| {
        for run in worlds.iter().flat_map(in_git) {
            let (passed, printed) = sync(&hub, &run, false);
            assert!(passed && printed.contains(rule), "{printed}");
        }
    };
    sync_all("[run-restored]");
    drop(restoring);
    let enforcing = Gate::start(&hub, &["--loops=staged", "--lease-duration=4s"]);
    sync_all("[run-held]");
    for world in &worlds {
        in_git(world).iter().for_each(|run| drop(world.reaches(run, "Progressing", "UpdateRunStopped")));
        assert_eq!(world.binding("a-1")["spec"]["state"], "Scheduled");
        world.cli(&["start", &world.named("v3")]).ok();
        world.succeeds(&world.run("v3", "Run"));
    }
    no_automatic_rollback_is_promised_while_restoring(&hub, enforcing, &worlds);
}

/// Each world has had a good release. This goes on from the test above, to spare a hub.
fn no_automatic_rollback_is_promised_while_restoring(hub: &Hub, enforcing: Gate, worlds: &[World]) {
    for world in worlds {
        world.alice.create(&policy(world, json!({"health": {"clusterDeadline": "4s"}}))).ok();
        world.tell("a-1", "fail");
        world.edit_app("bad");
        world.start("v4");
    }
    for world in worlds {
        world.reaches(&world.run("v4", "Run"), "Succeeded", "UpdateRunFailed");
    }
    let stated_before = stated_settings(hub);
    drop(enforcing);
    let restoring = Gate::start(hub, &["--loops=staged", "--restoring", "--lease-duration=4s"]);
    wait_until("a leader", || restoring.leads(), |&leads| leads);

    for world in worlds {
        // Only now, or the last leader would have rolled the run back.
        let rolls_back = json!({"spec": {"rollback": {"onFailedRun": true}}});
        world.alice.patch(&policy(world, json!({})), rolls_back).ok();
        let shown = world.cli(&["status", name_of(&world.run("v4", "Run"))]).ok();
        assert_says(&shown, &["Failed"]);
        assert!(!shown.contains("which is being prepared"), "{shown}");
    }
    let stated = stated_settings(hub);
    assert_eq!([&stated_before["mode"], &stated["mode"]], ["enforce", "restoring"]);
    assert_eq!(stated.get("holder"), None);
}
