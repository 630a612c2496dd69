//! What reaches a real member, release after release, in both modes.

use serde_json::{Value, json};

use super::{drive_mode, guard_mode, in_both_scopes, with_hub_agent};
use crate::admission::assert_says;
use crate::content::tuning;
use crate::staged::approval;
use crate::support::{Client, Gate, Guarded, Hub, Scope, World, merged, wait_until};

/// A simulated canary in stage `a`, and then the real member. Returns a client of that member.
pub fn on_real_member<'h>(hub: &'h Hub, scope: Scope, test: &str, before_it: Value) -> (World<'h>, Client) {
    let world = World::with_clusters(hub, scope, test, &[("a", 1)]);
    let member = Client::from_kubeconfig(&hub.dir.join("member-kubeconfig"));
    if scope == Scope::Namespaced {
        member
            .create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": world.name}}))
            .ok();
    }
    world.edit_app("0");
    let fixed = json!({"affinity": null, "placementType": "PickFixed", "clusterNames": [world.named("a-1"), "real-1"]});
    world.alice.create(&merged(&world.placement(), json!({"spec": {"policy": fixed}}))).ok();
    let real = json!({"name": "real", "labelSelector": {"matchLabels": {"env": "staging"}}, "beforeStageTasks": before_it});
    world
        .alice
        .create(&merged(&world.strategy(), json!({"spec": {"stages": [world.stage("a", json!({})), real]}})))
        .ok();
    world.wait_until_scheduled(2);
    (world, member)
}

pub fn settings(world: &World) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings", "namespace": world.name}})
}

pub fn in_both_modes(test: impl Fn(&'static Guarded, bool) + Sync) {
    std::thread::scope(|threads| {
        threads.spawn(|| test(guard_mode(), true));
        test(drive_mode(), false);
    });
}

/// Each straight after the last has ended.
fn twelve_releases(hub: &Hub, scope: Scope, by_command: bool) {
    let (world, member) =
        on_real_member(hub, scope, if by_command { "twelve-s" } else { "twelve-k" }, json!([]));
    for release in 1..=12 {
        let version = release.to_string();
        world.edit_app(&version);
        let run = world.run(&version, "Run");
        if by_command {
            world
                .cli(&["start", &world.name, "--strategy", &world.name, "--name", &world.named(&version)])
                .ok();
        } else {
            let side = format!("--server-side={}", release % 2 == 0);
            let (is_ok, said) = hub.kubectl(&["apply", &side, "-f", "-"], &run);
            assert!(is_ok && !said.contains("[run-stale-content]"), "{said}");
        }
        world.succeeds(&run);
        assert_eq!(member.get(&settings(&world))["data"]["version"], version, "{}", world.name);
    }
}

#[test]
#[ignore = "needs KubeFleet's hub agent and member agent"]
fn twelve_releases_in_a_row_each_ship_what_the_hub_has() {
    in_both_modes(|hub, _| {
        std::thread::scope(|threads| {
            for by_command in [true, false] {
                threads.spawn(move || in_both_scopes(|scope| twelve_releases(hub, scope, by_command)));
            }
        });
    });
}

#[test]
#[ignore = "needs KubeFleet's hub agent and member agent"]
fn a_mistyped_label_empties_no_cluster_and_neither_does_a_forced_apply() {
    let (world, member) = on_real_member(guard_mode(), Scope::Namespaced, "mistyped", json!([]));
    let label = |value: &str| json!({"metadata": {"labels": {"app": value}}});
    world.alice.patch(&settings(&world), label("shop")).ok();
    let by_label = json!({"group": "", "version": "v1", "kind": "ConfigMap", "labelSelector": {"matchLabels": {"app": "shop"}}});
    world.alice.patch(&world.placement(), json!({"spec": {"resourceSelectors": [by_label]}})).ok();
    world.succeeds(&world.start("one"));

    world.alice.patch(&settings(&world), label("shpo")).ok();
    let run = world.run("two", "Run");
    assert!(world.hub.kubectl(&["apply", "-f", "-"], &run).0);
    let hold = || crate::release::annotation(&world.alice.get(&run), "hold").to_string();
    wait_until("the hold", hold, |hold| {
        hold.contains("content refused") && hold.contains("remove every object")
    });

    let mut picking_all = world.placement();
    picking_all["spec"]["policy"] = json!({"placementType": "PickAll"});
    let (is_ok, said) = world.hub.kubectl(&["apply", "--force", "-f", "-"], &picking_all);
    assert!(!is_ok, "{said}");
    let snapshots: Vec<_> =
        world.bindings().into_iter().map(|mut it| it["spec"]["resourceSnapshotName"].take()).collect();
    assert_eq!(snapshots, vec![world.snapshot_name(0); 2]);
    assert_eq!(member.get(&settings(&world))["metadata"]["labels"]["app"], "shop");
}

#[test]
#[ignore = "needs KubeFleet's hub agent"]
fn a_run_waits_for_a_hub_agent_with_a_longer_interval() {
    let hub = with_hub_agent(&["--resource-snapshot-creation-minimum-interval=45s"], |_| {});
    let _gate = Gate::start(&hub, &["--snapshot-interval=45s"]);
    let world = super::real_world(&hub, Scope::Cluster, "patient", &[("a", 1)]);
    world.succeeds(&world.start("one"));
    world.edit_app("2");
    assert_says(&world.cli(&["start", &world.name]).err, &["makes no new snapshot for another"]);
    assert_eq!(world.succeeds(&world.run("run-1", "Run"))["resourceSnapshotIndexUsed"], "1");
}

#[test]
#[ignore = "needs KubeFleet's hub agent and member agent"]
fn a_bad_override_that_was_stopped_at_the_gate_reaches_the_member_by_no_rollback() {
    in_both_modes(|hub, is_guarded| {
        in_both_scopes(|scope| {
            let (world, member) = on_real_member(hub, scope, "kept-out", approval());
            let tune = |mood: &str, index: usize| {
                let patch = json!({"op": "add", "path": "/data/mood", "value": mood});
                let it = tuning(
                    &world,
                    &[
                        json!({"clusterSelector": {"clusterSelectorTerms": []}, "jsonPatchOverrides": [patch]}),
                    ],
                );
                let it = merged(&it, json!({"spec": {"placement": null}}));
                if index == 0 { world.alice.create(&it) } else { world.alice.patch(&it, it.clone()) }.ok();
                let snapshot = merged(
                    &it,
                    json!({"kind": "ResourceOverrideSnapshot", "metadata": {"name": format!("tune-{index}")}}),
                );
                wait_until("its snapshot", || world.alice.get(&snapshot), Value::is_object);
            };
            tune("calm", 0);
            let good = world.start("good");
            world.approve(&world.alice, &world.asks(&good, "before", "real")).ok();
            world.succeeds(&good);
            let before = member.get(&settings(&world));
            assert_eq!(before["data"]["mood"], "calm");
            tune("angry", 1);
            world.asks(&world.start("bad"), "before", "real");

            let bad = world.named("bad");
            if is_guarded {
                for more in [["--from", &bad], ["--snapshot", "0"]] {
                    let refused = world.cli(&[&["rollback", &world.name], &more[..]].concat());
                    refused.fails_with(&["/tune", "real-1", "--current-overrides"]);
                }
                let by_hand = crate::release::annotated(
                    &world.run_of("back", "Run", "0"),
                    "restores",
                    world.named("good"),
                );
                let by_hand = crate::release::annotated(&by_hand, "supersedes", "*");
                world
                    .alice
                    .create(&by_hand)
                    .denied("run-restore", "metadata.annotations[fleetgate.dev/restores]");
                tune("calm", 2);
            }
            world.cli(&["rollback", &world.name, "--from", &bad]).ok();
            let back = world.run("rollback-1", "Run");
            if is_guarded {
                world.approve(&world.alice, &world.asks(&back, "before", "real")).ok();
            }
            world.succeeds(&back);
            let canary = world.binding("a-1");
            assert_ne!(canary["spec"]["resourceOverrideSnapshots"][0]["name"], "tune-1");
            let after = member.get(&settings(&world));
            assert_eq!(after["data"], before["data"]);
        });
    });
}

#[test]
#[ignore = "needs KubeFleet's hub agent and member agent"]
fn a_deleted_override_is_gone_from_the_next_run_and_is_still_there_for_a_rollback() {
    in_both_modes(|hub, is_guarded| {
        in_both_scopes(|scope| {
            let (world, member) = on_real_member(hub, scope, "untuned", json!([]));
            let patch = json!({"op": "add", "path": "/data/mood", "value": "calm"});
            let rule =
                json!({"clusterSelector": {"clusterSelectorTerms": []}, "jsonPatchOverrides": [patch]});
            let it = merged(&tuning(&world, &[rule]), json!({"spec": {"placement": null}}));
            let snapshot =
                merged(&it, json!({"kind": "ResourceOverrideSnapshot", "metadata": {"name": "tune-0"}}));
            let release = |name: &str, more: &[&str]| {
                world
                    .cli(
                        &[
                            &["start", &world.name, "--strategy", &world.name, "--name", &world.named(name)],
                            more,
                        ]
                        .concat(),
                    )
                    .ok();
                world.succeeds(&world.run(name, "Run"));
                member.get(&settings(&world))["data"]["mood"].take()
            };
            let delete = || assert!(hub.kubectl(&["delete", "-f", "-"], &it).0);
            world.alice.create(&it).ok();
            wait_until("its snapshot", || world.alice.get(&snapshot), Value::is_object);
            assert_eq!(release("with", &[]), "calm");
            wait_until(
                "the finalizer",
                || world.alice.get(&snapshot),
                |it| it["metadata"]["finalizers"].is_array(),
            );

            delete();
            assert_eq!(release("without", &[]), Value::Null);
            if is_guarded {
                world.cli(&["rollback", &world.name]).fails_with(&["create override", "tune-0"]);
                world.alice.create(&it).ok();
            }
            world.cli(&["rollback", &world.name]).ok();
            world.succeeds(&world.run("rollback-1", "Run"));
            assert_eq!(member.get(&settings(&world))["data"]["mood"], "calm");

            // KubeFleet takes the kept snapshot for the new override's, and makes none.
            if is_guarded {
                delete();
            }
            world.alice.create(&it).ok();
            assert_eq!(release("again", &[]), "calm");
            delete();
            assert_eq!(release("at-last", &["--confirm-rolled-back", "it was the database"]), Value::Null);
        });
    });
}
