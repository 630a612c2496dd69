//! `status`, `start`, `stop`, `approve` and `rollback`.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::{annotation, soaking_world, wait_until_held};
use crate::admission::assert_says;
use crate::staged::wait_for_bound;
use crate::support::{FLEETGATE, GROUP, Printed, SCOPES, Scope, World, driven, name_of, wait_until};

fn status(world: &World) -> Value {
    world.cli(&["status", &world.name, "-o", "json"]).json()
}

/// A good release, a bad one on which a-2 hangs, and the rollback.
pub fn roll_back_past_a_hung_cluster(world: &World) {
    world.edit_app("good");
    world.succeeds(&world.start("good"));
    world.add_snapshot(1);
    world.tell("a-2", "hang");
    let broken = world.alice.create(&world.run_of("bad", "Run", "1")).ok();
    wait_for_bound(world, 1, &["a-1", "a-2"]);

    let roll_back =
        |more: &[&str]| world.cli(&[&["rollback", &world.name, "--from", name_of(&broken)], more].concat());
    roll_back(&["--snapshot", "9"]).fails_with(&["has no snapshot 9 to go back to"]);
    roll_back(&["--strategy", "fsat"]).fails_with(&["strategy \"fsat\" does not exist"]);
    world.cli(&["rollback", name_of(&broken)]).fails_with(&["is a run. Name its placement"]);
    assert_says(&roll_back(&["--dry-run"]).ok(), &["stopped and held (dry run)"]);
    assert_eq!(world.alice.get(&broken)["spec"]["state"], "Run");
    let shown = roll_back(&[]).ok();
    assert_says(
        &shown,
        &[
            "2 clusters on snapshot 1",
            &format!("run {}", name_of(&broken)),
            "snapshot 0, which run",
            "rollback-1 started",
        ],
    );
    wait_for_bound(world, 0, &["a-1", "a-2"]);
    // The old version works there.
    world.tell("a-2", "succeed");
    world.cli(&["status", &world.name, "--watch", "--timeout=90s"]).ok();
    world.succeeds(&world.run("rollback-1", "Run"));
    wait_until_held(world, &broken);
}

#[test]
fn a_rollback_finishes_although_a_cluster_hangs_on_the_broken_version() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "rollback", &[("a", 2)]);
        roll_back_past_a_hung_cluster(&world);
        world
            .cli(&["rollback", &world.name])
            .fails_with(&["no earlier release is stored", "with --snapshot (it has indexes 1, 0)"]);
    }
}

#[test]
fn a_release_is_started_approved_stopped_and_watched_by_name_of_its_placement() {
    for scope in SCOPES {
        let world = soaking_world(driven(), scope, "cli");
        let name = world.name.as_str();
        let run = world.run("run-1", "Run");
        assert_eq!(status(&world)["phase"], "NotStarted");
        world.tell("b-1", "fail");
        let started = world.cli(&["start", name, "--strategy", name, "--follow", "-o", "json"]).json();
        assert_eq!(started["items"][0]["name"], name_of(&run));
        let failing =
            wait_until("the failure", || status(&world), |status| status["clusters"]["failing"] == 1);
        assert_eq!(failing["failing"][0]["cluster"], world.named("b-1"));
        assert_says(&world.cli(&["status", name]).ok(), &["told to fail", "fleetgate stop"]);
        world.cli(&["start", name]).fails_with(&["[run-conflict]"]);
        world.cli(&["approve", name]).fails_with(&["nothing waits for an approval", "stage b, 0 of 1"]);
        assert_eq!(world.cli(&["status", name, "-w", "--timeout=1s"]).code, Some(4));

        world.tell("b-1", "succeed");
        world.asks(&run, "after", "b");
        let waiting = wait_until("the gate", || status(&world), |status| status["phase"] == "Waiting");
        let pasted: Vec<&str> = waiting["next"][0]["command"].as_str().unwrap().split(' ').skip(1).collect();
        world.cli(&["stop", name]).ok();
        assert_eq!(world.cli(&["status", name, "--watch"]).code, Some(3));
        world.cli(&["approve", name_of(&run), "--stage", "a"]).fails_with(&["at stage \"a\""]);
        Printed::of(world.hub.command(&pasted).args(["--as", "carol", "--as-group", "system:masters"])).ok();
        assert_says(&world.cli(&["start", name_of(&run)]).ok(), &["resumed"]);
        assert_says(
            &world.cli(&["status", name_of(&run), "--watch"]).ok(),
            &["Succeeded", "approved by carol"],
        );
        assert_says(&world.cli(&["status"]).ok(), &["PLACEMENT", name_of(&run), "3/3"]);
        world.cli(&["stop", name_of(&run)]).fails_with(&["has already ended"]);

        let second = world.run("run-2", "Run");
        assert_says(&world.cli(&["start", name]).ok(), &[&format!("goes by strategy {name}")]);
        world.cli(&["start", name, "--supersede"]).ok();
        assert_eq!(annotation(&world.alice.get(&world.run("run-3", "Run")), "supersedes"), name_of(&second));
        wait_until_held(&world, &second);
        world.asks(&world.run("run-3", "Run"), "after", "b");
        world.alice.delete(&world.confirm_deletion()).ok();
        let failed = world.cli(&["status", &world.named("run-3"), "--watch"]);
        assert!(failed.code == Some(1) && failed.out.contains("Placement deleted"), "{failed:#?}");
    }
}

#[test]
fn kubectls_habits_hold() {
    let world = soaking_world(driven(), Scope::Namespaced, "habits");
    let hub = world.hub;
    let name = world.name.as_str();
    let run = world.start("one");
    world.asks(&run, "after", "b");
    let bare = |arguments: &[&str]| {
        Printed::of(Command::new(FLEETGATE).env("KUBECONFIG", "/nonexistent").args(arguments))
    };
    let config = hub.edited_kubeconfig("kubeconfig", "/current-context", "gone");
    let context = hub.kubectl(&["config", "current-context"], &Value::Null).1;
    let flags = ["status", name, "-n", name, "--kubeconfig", config.to_str().unwrap()];
    bare(&flags).fails_with(&["no usable kubeconfig", "gone"]);
    let shown = bare(&[&flags[..], &["--context", context.trim()]].concat()).ok();
    assert_says(&shown, &["needs approval", &format!("--context {}", context.trim())]);
    assert!(!shown.contains('\u{1b}'), "colour in a pipe");
    Printed::of(&mut hub.command(&["status", name]))
        .fails_with(&["at cluster scope or in namespace \"default\"", "use -n"]);
    world.cli(&["status", &world.named("onw")]).fails_with(&["did you mean", name_of(&run)]);

    // Someone who may read nothing but runs still gets the view, and cannot stop anything.
    hub.grant("viewer", json!([{"apiGroups": [GROUP], "resources": ["stagedupdateruns"], "verbs": ["get"]}]));
    assert_says(&world.cli(&["status", name_of(&run), "--as", "viewer"]).ok(), &["needs approval"]);
    world.cli(&["stop", name_of(&run), "--as", "viewer"]).fails_with(&["cannot patch"]);

    let plugins = hub.dir.join("plugins");
    std::fs::create_dir(&plugins).unwrap();
    std::os::unix::fs::symlink(FLEETGATE, plugins.join("kubectl-fleetgate")).unwrap();
    let plugin = |arguments: &[&str]| {
        let mut kubectl = Command::new(hub.dir.join("bin/kubectl"));
        Printed::of(
            kubectl
                .env("PATH", &plugins)
                .env("KUBECONFIG", hub.dir.join("kubeconfig"))
                .arg("fleetgate")
                .args(arguments),
        )
        .ok()
    };
    assert_says(&plugin(&["status", "-n", name]), &[name_of(&run)]);
    assert_says(&plugin(&["stop", "--help"]), &["Usage: kubectl fleetgate stop"]);
    assert_says(
        &Printed::of(&mut hub.command(&["-n", name, "--as=viewer", "status", name_of(&run)])).ok(),
        &["Waiting"],
    );
    assert_says(&bare(&["completions", "bash"]).ok(), &["--supersede"]);

    for arguments in [&["completions", "zsh"][..], &["status"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let closed = Printed::of(hub.command(arguments).stdout(writer).stderr(Stdio::piped()));
        assert_eq!((closed.code, &*closed.err), (Some(0), ""));
    }
}

#[test]
fn hurrying_a_rollback_keeps_its_target_and_leaves_the_next_release_its_gates() {
    let world = soaking_world(driven(), Scope::Cluster, "hurry");
    let name = world.name.as_str();
    for version in ["good", "bad"] {
        world.edit_app(version);
        let run = world.start(version);
        world.approve(&world.alice, &world.asks(&run, "after", "b")).ok();
        world.succeeds(&run);
    }
    let fast = world.named("fast");
    world
        .alice
        .create(&world.object(
            "StagedUpdateStrategy",
            &fast,
            json!({"stages": [{"name": "all", "labelSelector": {}}]}),
        ))
        .ok();
    world.cli(&["rollback", name]).ok();
    world.asks(&world.run("rollback-1", "Run"), "after", "b");
    world.cli(&["rollback", name, "--strategy", &fast]).ok();
    world.succeeds(&world.run("rollback-2", "Run"));
    assert_eq!(world.on_snapshot(0), ["a-1", "b-1", "c-1"]);

    world.edit_app("fixed");
    world.cli(&["start", name]).ok();
    world.asks(&world.run("run-1", "Run"), "after", "b");
    world.cli(&["start", name, "--follow"]).ok();
    let hint = format!("fleetgate approve {}", world.named("run-1"));
    assert_says(&world.cli(&["status", name]).ok(), &[&hint]);
    world.cli(&["start", name, "--supersede"]).ok();
    for replaced in ["run-1", "run-2"] {
        assert_eq!(
            world.cli(&["status", &world.named(replaced), "-o", "json"]).json()["phase"],
            "Superseded"
        );
    }
}
