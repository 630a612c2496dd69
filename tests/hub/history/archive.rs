//! Old runs get a label, by which the commands and the leader pass them over.

use serde_json::{Value, json};

use super::relay::{Answer, Relay};
use super::{clear, count, gated_world, store_run};
use crate::admission::assert_says;
use crate::support::{
    Gate, Hub, Printed, World, in_both_scopes, merged, name_of, wait_for_next_second, wait_until,
};

const LABEL: &str = "fleetgate.dev/archived";
const RECENT: usize = 20;

fn archived(world: &World) -> Vec<String> {
    let runs = world.alice.list(&world.run("", "Run"), LABEL);
    runs.iter().map(|run| name_of(run).to_owned()).filter(|name| name.starts_with(&world.name)).collect()
}

fn labelled(value: &Value) -> Value {
    json!({"metadata": {"labels": {LABEL: value}}})
}

/// Returns a stopped run and two releases, which twenty later releases have left behind.
fn store_history(world: &World) -> [Value; 3] {
    world.add_snapshot(1);
    // Releases 1 and 2 are kept. Snapshot 0 stays all the same, since only two are stored.
    world.alice.patch(&world.placement(), json!({"spec": {"revisionHistoryLimit": 2}})).ok();
    let release = |name: &str, index| store_run(world, &world.run_of(name, "Run", index), Some("True"));
    let stopped = store_run(world, &world.run_of("old-stopped", "Stop", "1"), None);
    // It never began, so its name is not noted, and it has to stay in sight.
    world.hub.break_glass().create(&world.run_of("rollback-1", "Stop", "0")).ok();
    let old = [stopped, release("old-done", "0"), release("run-41", "1")];
    wait_for_next_second();
    for number in 0..RECENT {
        release(&format!("recent-{number:02}"), if number == 0 { "2" } else { "1" });
    }
    old
}

#[test]
fn old_runs_are_passed_over_found_by_name_and_seen_again_once_they_are_resumed() {
    let hub = Hub::borrowed();
    let worlds = in_both_scopes(|scope| gated_world(&hub, scope, "archive"));
    let histories = worlds.each_ref().map(store_history);
    let gate = Gate::start(&hub, &[]);
    let relay = Relay::start(&hub, "kubeconfig");
    for (world, [stopped, done, numbered]) in worlds.iter().zip(&histories) {
        let names = [done, stopped, numbered].map(name_of);
        wait_until("the old runs to be archived", || archived(world), |found| *found == names);

        let through_relay = |arguments: &[&str]| {
            Printed::of(world.command(arguments).env("KUBECONFIG", &relay.kubeconfig)).ok()
        };
        let reads = relay.reads_of(|| drop(through_relay(&["status", &world.name])));
        assert_eq!(count(&reads, "-old-"), 0, "{reads:#?}");
        let tables: Vec<_> = reads.iter().filter(|path| path.contains("includeObject=Metadata")).collect();
        assert!(tables.len() == 1 && tables[0].contains("labelSelector"), "{reads:#?}");
        assert_says(&world.cli(&["status", name_of(done)]).ok(), &[name_of(done), "Succeeded"]);
        assert_says(&world.cli(&["history", &world.name, "--limit=30"]).ok(), &names);
        assert_says(&world.cli(&["start", &world.name, "--dry-run"]).ok(), &[&world.named("run-42")]);
        for (flag, old) in [("--supersede", stopped), ("--follow", done)] {
            let start = world.cli(&["start", &world.name, &format!("{flag}={}", name_of(old)), "--dry-run"]);
            assert!(!start.err.contains("has no run"), "{start:?}");
            match flag {
                "--supersede" => assert_says(&start.ok(), &[&world.named("run-42")]),
                _ => assert_says(&start.err, &["run-follows-needs-loop"]),
            }
        }

        let back = world.cli(&["rollback", &world.name, "--snapshot=0", "--dry-run"]).ok();
        assert_says(&back, &[&format!("which run {} released", name_of(done)), &world.named("rollback-2")]);

        // Nobody else can hide a run, whether by an edit or with a copy of an archived one.
        let recent = world.alice.get(&world.run("recent-00", "Run"));
        let forged = world.alice.patch(&recent, labelled(&recent["metadata"]["uid"]));
        forged.denied("actor-forged", &format!("metadata.labels[{LABEL}]"));
        let copy = merged(&world.run_of("copy", "Initialize", "0"), labelled(&done["metadata"]["uid"]));
        assert_eq!(world.alice.dry_run().create(&copy).ok()["metadata"]["labels"][LABEL], Value::Null);

        // Admission takes the label off a run that is resumed, and the leader does if admission is passed by.
        let resume = json!({"spec": {"state": "Run"}});
        let resumed = world.alice.dry_run().patch(stopped, resume.clone()).ok();
        assert_eq!(resumed["metadata"]["labels"][LABEL], Value::Null);
        hub.break_glass().patch(stopped, resume).ok();
        assert_says(&world.cli(&["stop", &world.name, "--dry-run"]).ok(), &[name_of(stopped)]);
        wait_until(
            "the label to go",
            || archived(world),
            |found| !found.iter().any(|it| it == name_of(stopped)),
        );
        world.alice.dry_run().create(&world.run_of("rival", "Run", "0")).denied("run-conflict", "spec.state");

        // An API server whose cache is from before these runs hides none of them.
        let version = &stopped["metadata"]["resourceVersion"];
        let behind = json!({"metadata": {"resourceVersion": version}, "columnDefinitions": [], "rows": []});
        relay.answer(move |path| path.contains("labelSelector=%21").then(|| Answer::Body(behind.clone())));
        assert_says(&through_relay(&["status", &world.name]), &[name_of(stopped)]);
        relay.answer(|_| None);
    }
    drop(gate);
    worlds.iter().for_each(clear);
}
