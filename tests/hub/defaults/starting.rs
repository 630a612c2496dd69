//! In guard mode a run waits for fresh content, and moves nothing before that is judged.

use serde_json::{Value, json};

use super::{from_stdin, initialize, released_world};
use crate::admission::{assert_says, soon_denied};
use crate::policy::{freeze, policy, wait_for_state};
use crate::release::{annotated, annotation, linked, wait_for_the_leader_to_look};
use crate::staged::wait_for_event;
use crate::support::{Gate, Hub, World, guarded, in_both_scopes, name_of, text, wait_until};

const STARTING: &str = "starting: once its content is checked";

#[track_caller]
fn wait_for_hold(world: &World, run: &Value, start: &str) -> Value {
    wait_until(start, || world.alice.get(run), |run| text(annotation(run, "hold")).starts_with(start))
}

#[test]
fn kubectl_and_start_wait_until_kubefleet_would_make_a_new_snapshot() {
    let hub = Hub::borrowed();
    let _gate = Gate::start(&hub, &["--snapshot-interval=12s"]);
    in_both_scopes(|scope| {
        let world = released_world(&hub, scope, "fresh");
        let latest = json!({"metadata": {"labels": {"kubernetes-fleet.io/is-latest-snapshot": "true"}}});
        let with_kubectl = |verb: &[&str], run: &Value| {
            let (is_ok, said) = hub.kubectl(&from_stdin(verb), run);
            assert!(is_ok, "{said}");
        };
        world.edit_app("changed");
        for (index, client) in (1..).zip(["apply", "server-side apply", "start"]) {
            let snapshot = hub.hub_agent().patch(&world.add_snapshot(index), latest.clone()).ok();
            let run = world.run(&index.to_string(), "Run");
            let field = "spec.resourceSnapshotIndex";
            let dry_run = || world.alice.dry_run().create(&run);
            wait_until("the cache", || dry_run().warnings.concat(), |said| said.contains("for another"));
            world.alice.create(&run).deferred("run-stale-content", field);
            world.alice.dry_run().create(&world.run_of("named", "Run", "0")).passes("run-stale-content");

            match client {
                "apply" => with_kubectl(&["apply"], &run),
                "server-side apply" => with_kubectl(&["apply", "--server-side"], &run),
                _ => {
                    let start = ["start", &world.name, "--strategy", &world.name, "--name", name_of(&run)];
                    let printed = world.initializing(&run, || world.cli(&start));
                    assert_says(&printed.err, &["makes no new snapshot for another", "waiting for that"]);
                    printed.ok();
                }
            }
            let created =
                |it: &Value| text(&it["metadata"]["creationTimestamp"]).parse::<jiff::Timestamp>().unwrap();
            let waited = created(&world.alice.get(&run)).duration_since(created(&snapshot));
            assert!(waited.as_secs() >= 11, "{waited:?}");
            world.alice.delete(&run).ok();
        }
    });
}

#[test]
fn a_run_is_stored_as_starting_and_the_leader_lets_it_go_under_its_creators_name() {
    in_both_scopes(|scope| {
        let world = released_world(guarded(), scope, "judged");
        let run = world.run("one", "Run");
        let apply = |flags: &[&str]| {
            let (is_ok, said) = world.hub.kubectl(
                &from_stdin(&[&["apply", "--as=alice", "--as-group=system:masters"], flags].concat()),
                &run,
            );
            assert!(is_ok && !said.contains("[run-"), "{said}");
            world.alice.get(&run)
        };
        for flags in [&["--server-side"][..], &["--server-side"], &[]] {
            let stored = apply(flags);
            assert_eq!(
                (text(&stored["spec"]["state"]), text(annotation(&stored, "hold"))),
                ("Initialize", STARTING)
            );
        }
        world.alice.create(&world.run_of("rival", "Run", "0")).denied("run-conflict", "spec.state");
        let status = world.cli(&["status", name_of(&run), "-o", "json"]).json();
        assert_eq!(status["phase"], "Initializing");

        world.add_snapshot(1);
        initialize(&world, &run, "1");
        let started = wait_for_state(&world, &run, "Run");
        assert_eq!(
            (annotation(&started, "hold"), text(annotation(&started, "started-by"))),
            (&Value::Null, "alice")
        );
        assert_eq!(apply(&["--server-side"])["spec"]["state"], "Run");
    });
}

#[test]
fn a_run_whose_content_is_refused_is_never_in_state_run_and_supersedes_nothing() {
    in_both_scopes(|scope| {
        let world = released_world(guarded(), scope, "harmful");
        let old = world.initialized_run("old", "Run", "0");
        let new = world.alice.create(&linked(&world.run("new", "Run"), "supersedes", &old)).ok();
        let versions = world.alice.versions_after(&new);
        world.add_snapshot_of(1, &[]);
        initialize(&world, &new, "1");

        let held = wait_for_hold(&world, &new, "content refused: ");
        assert_says(text(annotation(&held, "hold")), &["remove every object from 3 clusters"]);
        assert_says(&wait_for_event(&world, &new, "HeldForContent"), &["it releases no object"]);
        let needs_attention =
            || guarded().metric(&["fleetgate_run_needs_attention", name_of(&new), "state=\"Held\""]);
        wait_until("the metric", needs_attention, |&shown| shown == 1.0);
        world.set_state(&new, "Run").warned("run-held", "spec.state");
        wait_for_the_leader_to_look(&world);
        assert!(versions.try_iter().all(|version| version["spec"]["state"] == "Initialize"));
        assert_eq!(world.alice.get(&old)["spec"]["state"], "Run");

        world.cli(&["start", name_of(&new)]).fails_with(&["run-removes-everything"]);
        world.cli(&["start", name_of(&new), "--confirm-removal=retired"]).ok();
        wait_for_state(&world, &old, "Stop");

        // Whoever stops a run knows of it, so their hold raises no alert.
        world.cli(&["stop", name_of(&new), "-m", "lunch"]).ok();
        wait_for_the_leader_to_look(&world);
        assert_eq!(needs_attention(), 0.0);
    });
}

#[test]
fn a_run_whose_content_cannot_be_read_stays_held_with_the_cause() {
    in_both_scopes(|scope| {
        let world = released_world(guarded(), scope, "unread");
        let run = world.start("one");
        initialize(&world, &run, "7");
        let held = wait_for_hold(&world, &run, "content refused: it could not be checked");
        assert_eq!(held["spec"]["state"], "Initialize");
    });
}

#[test]
fn a_run_that_is_starting_can_be_stopped_either_way_and_meets_a_freeze() {
    in_both_scopes(|scope| {
        let world = released_world(guarded(), scope, "halted");
        let by_state = world.start("by-state");
        for _ in 0..2 {
            let stored = world.set_state(&by_state, "Stop").ok();
            assert_eq!(
                (text(&stored["spec"]["state"]), annotation(&stored, "hold")),
                ("Initialize", &Value::Null)
            );
        }
        initialize(&world, &by_state, "0");
        let by_command = world.start("by-command");
        world.cli(&["stop", &world.name, "-m", "typo"]).ok();
        initialize(&world, &by_command, "0");
        wait_for_the_leader_to_look(&world);
        for run in [&by_state, &by_command] {
            assert_eq!(world.cli(&["status", name_of(run), "-o", "json"]).json()["phase"], "Stopped");
            assert_says(text(annotation(&world.alice.get(run), "stops")), &["user"]);
        }

        let overtaken = world.start("overtaken");
        let frozen = world.alice.create(&policy(&world, freeze(-60, 3600))).ok();
        let forged = annotated(&world.run("forged", "Initialize"), "hold", STARTING);
        soon_denied("freeze", "spec.state", || world.alice.dry_run().create(&forged));
        initialize(&world, &overtaken, "0");
        assert_eq!(wait_for_hold(&world, &overtaken, "policy: ")["spec"]["state"], "Initialize");
        world.alice.delete(&frozen).ok();
        wait_for_state(&world, &overtaken, "Run");
    });
}

#[test]
fn without_mutation_a_run_of_unknown_content_is_refused_and_a_replace_lifts_no_hold() {
    let hub = Hub::borrowed();
    let _gate = Gate::start(&hub, &[]);
    let worlds = in_both_scopes(|scope| released_world(&hub, scope, "unmutated"));
    for world in &worlds {
        world.alice.create(&world.run_of("held", "Run", "0")).ok();
        world.cli(&["stop", &world.name]).ok();
    }
    hub.admin.delete(&Gate::configuration("Mutating")).ok();
    for world in &worlds {
        let create = || world.alice.dry_run().create(&world.run("one", "Run"));
        wait_until("the mutator to go", create, |reply| !reply.is_ok())
            .deferred("run-unjudged", "spec.state");
        world.alice.dry_run().create(&world.run_of("one", "Run", "0")).ok();
        let replace = |stored: &mut Value| stored["metadata"]["annotations"] = Value::Null;
        let refused = world.alice.update(&world.run("held", "Stop"), "", replace);
        refused.denied("run-held", "metadata.annotations[fleetgate.dev/hold]");
    }
}
