//! What happens to a run when others change things under it.

use serde_json::{Value, json};

use super::{approval, message, wait_for_bound, wait_for_event};
use crate::admission::assert_says;
use crate::support::{Recorder, SCOPES, World, driven, name_of, reason, wait_until};

#[test]
fn a_change_that_outdates_the_plan_aborts_the_run_with_the_cause() {
    type Change<'a> = &'a dyn Fn(&World) -> Value;
    let edit = |world: &World, spec: Value| {
        world.hub.break_glass().patch(&world.placement(), json!({"spec": spec})).ok()
    };
    let changes: [(&str, Change); 7] = [
        ("the apply strategy", &|world| {
            edit(world, json!({"strategy": {"applyStrategy": {"type": "ReportDiff"}}}))
        }),
        ("the scheduling policy", &|world| edit(world, json!({"policy": world.policy("other")}))),
        ("now also selects", &|world| world.alice.create(&world.cluster("b-2")).ok()),
        ("no longer selects", &|world| world.alice.delete(&world.cluster("b-1")).ok()),
        ("the order of stage", &|world| {
            world.alice.patch(&world.cluster("a-1"), json!({"metadata": {"labels": {"stage": "b"}}})).ok()
        }),
        ("to other content", &|world| {
            world.hub.break_glass().patch(&world.binding("a-1"), world.binding_to(7)).ok()
        }),
        ("placement", &|world| world.alice.delete(&world.confirm_deletion()).ok()),
    ];
    for scope in SCOPES {
        for (n, (cause, change)) in changes.iter().enumerate() {
            let world = World::staged(driven(), scope, &format!("abort{n}"), &[("a", 1), ("b", 1)]);
            world.set_stages(&[
                world.stage("a", json!({"afterStageTasks": approval()})),
                world.stage("b", json!({})),
            ]);
            let run = world.start("one");
            world.asks(&run, "after", "a");
            change(&world);
            let status = world.reaches(&run, "Succeeded", "UpdateRunFailed");
            // A departure may be seen before the scheduler has acted on it.
            let said = message(&status, "Succeeded").replace("with no MemberCluster", "no longer selects");
            assert_says(&said, &[cause]);
            assert_eq!(reason(&status, "Progressing"), "UpdateRunFailed");
        }
    }
}

#[test]
fn an_evicted_cluster_is_bound_again_once_its_old_binding_is_gone_and_the_run_waits_for_it() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "evicted", &[("a", 1), ("b", 1)]);
        world.set_stages(&[
            world.stage("a", json!({})),
            world.stage("b", json!({"beforeStageTasks": approval()})),
        ]);
        let run = world.start("one");
        let request = world.asks(&run, "before", "b");
        for short in ["a-1", "b-1"] {
            world.tell(short, "hang");
            // Unlike the simulated member's finalizer, this one does not depend on how soon it hears of the hang.
            world
                .hub
                .hub_agent()
                .update(&world.binding(short), "", |binding| {
                    binding["metadata"]["finalizers"] = json!(["example.com/held"])
                })
                .ok();
        }
        let old = ["a-1", "b-1"].map(|short| world.hub.hub_agent().delete(&world.binding(short)).ok());
        world.approve(&world.alice, &request).ok();

        for (short, old) in ["a-1", "b-1"].into_iter().zip(&old) {
            let held_up = |status: &Value| {
                message(status, "Progressing").contains(&format!("{} is still being deleted", name_of(old)))
            };
            wait_until("the run to name the old binding", || world.alice.get(&run)["status"].take(), held_up);
            assert_eq!(
                wait_until("a new binding", || world.binding(short), Value::is_object)["spec"]["state"],
                "Scheduled"
            );
            world.hub.hub_agent().patch(old, json!({"metadata": {"finalizers": null}})).ok();
            wait_until(
                "it to be bound",
                || world.binding(short),
                |binding| binding["spec"]["state"] == "Bound",
            );
            world.set_state(&run, "Stop").ok();
            world.reaches(&run, "Progressing", "UpdateRunStopping");
            world.tell(short, "succeed");
            world.reaches(&run, "Progressing", "UpdateRunStopped");
            world.set_state(&run, "Run").ok();
        }
        world.succeeds(&run);
        assert_eq!(world.on_snapshot(0), ["a-1", "b-1"]);
    }
}

#[test]
fn a_run_whose_evicted_cluster_is_not_picked_again_waits_and_then_aborts() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "drained", &[("a", 1), ("b", 1)]);
        world.set_stages(&[
            world.stage("a", json!({})),
            world.stage("b", json!({"beforeStageTasks": approval()})),
        ]);
        let run = world.start("one");
        world.asks(&run, "before", "b");
        world
            .hub
            .hub_agent()
            .patch(
                &world.cluster("b-1"),
                json!({"spec": {"taints": [{"key": "drain", "effect": "NoSchedule"}]}}),
            )
            .ok();
        // The simulated scheduler may replace the binding once before it hears of the taint.
        wait_until(
            "the cluster to stay unbound",
            || {
                let binding = world.binding("b-1");
                binding.is_object().then(|| world.hub.hub_agent().delete(&binding).is_ok());
                world.alice.get(&run)["status"].take()
            },
            |status| reason(status, "Succeeded") == "UpdateRunFailed",
        );
        assert_says(&wait_for_event(&world, &run, "WaitingForScheduler"), &[&world.named("b-1")]);
        assert_says(
            &wait_for_event(&world, &run, "UpdateRunFailed"),
            &["has not replaced", "after waiting 5s"],
        );
    }
}

#[test]
fn of_two_runs_stored_while_the_webhook_was_off_the_one_under_way_proceeds_and_the_other_waits() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "rivals", &[("a", 2)]);
        let older = world.alice.create(&world.run("a-older", "Initialize")).ok();
        world.reaches(&older, "Initialized", "UpdateRunInitializedSuccessfully");
        world.edit_app("2");
        world.tell("a-1", "hang");
        let recorder = Recorder::start(&world);
        let under_way = world.start("b-under-way");
        wait_for_bound(&world, 1, &["a-1"]);

        world.hub.break_glass().patch(&older, json!({"spec": {"state": "Run"}})).ok();
        let newest = world.hub.break_glass().create(&world.run_of("c-newest", "Run", "1")).ok();
        for waiting in [&older, &newest] {
            assert_says(
                message(&world.reaches(waiting, "Progressing", "UpdateRunWaiting"), "Progressing"),
                &[name_of(&under_way)],
            );
        }
        world.alice.delete(&newest).ok();
        world.tell("a-1", "succeed");
        [&under_way, &older].into_iter().for_each(|run| drop(world.succeeds(run)));
        assert!(recorder.spans(&world, 1)["a-2"].done.0 < recorder.spans(&world, 0)["a-1"].bound.0);
    }
}

#[test]
fn the_loop_stands_down_while_another_controller_writes_the_run_and_takes_over_once_that_has_gone() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "two-drivers", &[("a", 1), ("b", 1)]);
        world.set_stages(&[
            world.stage("a", json!({"afterStageTasks": approval()})),
            world.stage("b", json!({})),
        ]);
        let run = world.start("one");
        let request = world.asks(&run, "after", "a");
        let before = driven().metric(&["fleetgate_loop_stand_downs_total"]);
        let theirs = world
            .hub
            .hub_agent()
            .update(&run, "/status", |run| run["status"]["conditions"][1]["message"] = "theirs".into())
            .ok();
        world.approve(&world.alice, &request).ok();

        assert_says(
            &wait_for_event(&world, &run, "AnotherController"),
            &["--enable-staged-update-run-apis=false"],
        );
        let stored = world.alice.get(&run);
        let bound = world.on_snapshot(0);
        let has_taken_over = !world.alice.events(&run, "TakingOver").is_empty();
        assert!(has_taken_over || (stored == theirs && bound == ["a-1"]), "it wrote while standing down");
        assert!(driven().metric(&["fleetgate_loop_stand_downs_total"]) > before);
        assert!(driven().replicas.iter().any(|replica| replica.log().contains("stands down")));
        wait_for_event(&world, &run, "TakingOver");
        world.succeeds(&run);
    }
}
