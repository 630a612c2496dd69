//! Who may do what to a run, and the record of who did.

use serde_json::{Value, json};

use super::{annotation, linked, soaking_world, sync, wait_until_held};
use crate::admission::{assert_says, soon_denied};
use crate::policy::{freeze, policy};
use crate::support::{
    GROUP, Gate, Hub, Printed, Scope, World, condition, driven, guarded, in_both_scopes, items, merged,
    name_of, text, wait_until,
};

fn by(world: &World, user: &str, arguments: &[&str]) -> Printed {
    world.cli(&[arguments, &["--as", user, "--as-group", "system:masters"]].concat())
}

#[test]
fn a_rejection_stops_the_run_for_good_under_either_controller() {
    in_both_scopes(|scope| {
        let world = soaking_world(driven(), scope, "rejected");
        let run = world.start("one");
        let request = world.asks(&run, "after", "b");
        assert_eq!(world.cli(&["reject", &world.name]).code, Some(2));
        by(&world, "carol", &["reject", &world.name, "-m", "error rate"]).ok();
        wait_until_held(&world, &run);
        let watched = world.cli(&["status", &world.name, "--watch"]);
        assert_eq!(watched.code, Some(3));
        assert_says(&watched.out, &[r#"Rejected by "carol" at stage "b": "error rate""#]);

        world.approve(&world.alice, &request).denied("run-rejected", "status.conditions");
        world.alice.delete(&request).ok();
        world.cli(&["start", name_of(&run)]).fails_with(&["[run-rejected]", "error rate"]);
        assert_says(&sync(world.hub, &world.run("one", "Run"), false).1, &["That is final"]);
        let bare = |run: &mut Value| run["metadata"]["annotations"] = json!({});
        assert!(annotation(&world.alice.update(&run, "", bare).ok(), "rejected").is_string());
        assert_eq!(world.on_snapshot(0), ["a-1", "b-1"]);

        let world = soaking_world(guarded(), scope, "refused");
        world.set_stages(&[world.stage(
            "a",
            json!({"beforeStageTasks": [{"type": "Approval"}], "labelSelector": {"matchLabels": null}}),
        )]);
        world.add_snapshot(0);
        let run = world.initialized_run("one", "Run", "0");
        let request = world.hub.hub_agent().create(&world.request(&run, "before", "a")).ok();
        world.alice.patch_status(&request, json!({"conditions": [condition("Approved", "False", 1)]})).ok();
        assert_eq!(annotation(&wait_until_held(&world, &run), "hold"), r#"rejected by "alice" at stage "a""#);
    });
}

#[test]
fn the_creator_stays_on_record_and_history_tells_who_did_what() {
    in_both_scopes(|scope| {
        let world = soaking_world(driven(), scope, "deeds");
        let name = world.name.as_str();
        let first = world.run("run-1", "Run");
        let second = world.run("run-2", "Run");
        world.alice.create(&policy(&world, json!({"approvals": [{"stage": "b"}]}))).ok();
        by(&world, "alice", &["start", name, "--strategy", name, "-m", "new checkout"]).ok();
        let watched = world.cli(&["status", name, "--watch", "--until", "gate"]);
        assert_eq!((watched.code, watched.out.matches("Created").count()), (Some(5), 1), "{watched:#?}");
        by(&world, "bob", &["stop", name, "--reason", "lunch"]).ok();
        by(&world, "bob", &["start", name_of(&first)]).ok();
        by(&world, "alice", &["approve", name]).fails_with(&[r#""alice" created this run"#]);
        by(&world, "carol", &["approve", name, "-m", "looks fine"]).ok();
        world.cli(&["status", name, "--watch", "--until", "gate"]).ok();

        world.edit_app("2");
        by(&world, "bob", &["start", name]).ok();
        world.asks(&second, "after", "b");
        world.set_state(&second, "Stop").ok();
        by(&world, "carol", &["reject", name_of(&second), "-m", "too slow"]).ok();

        let history = world.cli(&["history", name, "-o", "json"]).json();
        let [newer, older] = items(&history["items"]) else { panic!("{history:#}") };
        let deeds = |release: &Value| {
            let words = |deed: &Value| ["action", "user", "note"].map(|field| text(&deed[field])).join(" ");
            std::collections::BTreeSet::from_iter(items(&release["deeds"]).iter().map(words))
                .into_iter()
                .collect::<Vec<_>>()
        };
        assert_eq!(
            deeds(older),
            ["Approved carol looks fine", "Created alice new checkout", "Resumed bob ", "Stopped bob lunch"]
        );
        assert_eq!(deeds(newer), ["Rejected carol too slow", "Started bob ", "Stopped alice "]);
        assert_eq!(
            (&newer["phase"], &newer["changes"]),
            (&json!("Rejected"), &json!("3 clusters: settings.version"))
        );
        assert_eq!(newer["clusters"], json!([world.named("a-1"), world.named("b-1")]));
        assert_eq!(
            (&older["phase"], &older["clusters"]),
            (&json!("Succeeded"), &json!([world.named("c-1")]))
        );
        assert_says(
            &world.cli(&["history", name, "--limit", "1"]).ok(),
            &["by carol at stage b", "Now on", "1 older run left out"],
        );

        world.alice.delete(&second).ok();
        wait_until("the run to go", || world.alice.get(&second), Value::is_null);
        assert_says(
            &world.cli(&["start", name, "--confirm-rolled-back", "fast enough"]).ok(),
            &["run-3 started"],
        );
    });
}

#[test]
fn stop_goes_on_past_a_run_that_it_may_not_stop_and_reports_each() {
    in_both_scopes(|scope| {
        let world = soaking_world(driven(), scope, "stop-rest");
        let first = world.start("one");
        world.asks(&first, "after", "b");
        let second = world.alice.create(&linked(&world.run("two", "Run"), "follows", &first)).ok();
        let third = world.alice.create(&linked(&world.run("three", "Run"), "follows", &second)).ok();
        let user = world.named("dev");
        let runs = ["clusterstagedupdateruns", "stagedupdateruns"];
        let followers = [name_of(&second), name_of(&third)];
        let rules = json!([
            {"apiGroups": [GROUP], "resources": runs, "verbs": ["patch"], "resourceNames": followers},
            {"apiGroups": [GROUP], "resources": ["*"], "verbs": ["get", "list"]},
        ]);
        world.hub.grant(&user, rules);

        let printed = world.cli(&["stop", &world.name, "--as", &user]);
        for follower in [&second, &third] {
            let stored = world.alice.get(follower);
            assert_eq!(stored["spec"]["state"], "Stop", "{printed:#?}");
            assert_eq!(annotation(&stored, "hold"), &format!("stopped by {user}"));
            assert_says(&printed.out, &[&format!("{} stopped and held", name_of(follower))]);
        }
        assert_eq!(world.alice.get(&first)["spec"]["state"], "Run");
        assert!(!printed.out.contains(&format!("{} stopped", name_of(&first))), "{printed:#?}");
        printed.fails_with(&[name_of(&first), "cannot patch"]);
    });
}

#[test]
fn a_run_from_before_creators_were_recorded_keeps_its_first_starter_in_that_place() {
    in_both_scopes(|scope| {
        let world = World::staged(guarded(), scope, "first-known", &[("a", 1)]);
        let run = world
            .hub
            .break_glass()
            .create(&super::annotated(&world.run("one", "Run"), "started-by", "alice"))
            .ok();
        by(&world, "bob", &["stop", name_of(&run)]).ok();
        world.initializing(&run, || by(&world, "bob", &["start", name_of(&run)])).ok();
        let run = world.alice.get(&run);
        assert_eq!([annotation(&run, "created-by"), annotation(&run, "started-by")], ["alice", "bob"]);
    });
}

#[test]
fn plan_goes_by_the_rule_levels_of_the_leader_that_stated_them() {
    let hub = Hub::borrowed();
    let world = World::staged(&hub, Scope::Cluster, "stated", &[("a", 1)]);
    world.set_stages(&[
        world.stage("none", json!({"afterStageTasks": [{"type": "Approval"}]})),
        world.stage("a", json!({})),
    ]);
    let plan =
        |more: &[&str]| world.cli(&[&["plan", &world.name, "--strategy", &world.name], more].concat()).code;
    let gate = Gate::start(&hub, &["--rule=run-empty-gate=deny", "--lease-duration=4s"]);
    wait_until("a leader", || gate.leads(), |&leads| leads);
    assert_eq!([plan(&[]), plan(&["--rule=run-empty-gate=warn"])], [Some(1), Some(0)]);
}

#[test]
fn a_policy_leaves_out_the_placements_that_it_excepts() {
    in_both_scopes(|scope| {
        let world = World::staged(guarded(), scope, "excepted", &[("a", 1)]);
        let rules = policy(&world, freeze(-60, 3600));
        let start = || world.alice.dry_run().create(&world.run("one", "Run"));
        world
            .alice
            .create(&merged(&rules, json!({"spec": {"exceptPlacements": [{"name": "other-*"}]}})))
            .ok();
        soon_denied("freeze", "spec.state", start);
        world.alice.patch(&rules, json!({"spec": {"exceptPlacements": [{"name": "excepted-*"}]}})).ok();
        start().ok();
    });
}

#[test]
fn commands_take_a_name_learn_the_mode_and_name_every_missing_permission() {
    let world = soaking_world(driven(), Scope::Namespaced, "newcomer");
    let name = world.name.as_str();
    world.set_stages(&[
        world.stage("none", json!({"afterStageTasks": [{"type": "Approval"}]})),
        json!({"name": "all", "labelSelector": {}}),
    ]);
    let plan = world.cli(&["plan", name]).ok();
    assert_says(&plan, &["2. all: 3 clusters", "the run will wait there all the same"]);
    assert!(!plan.contains("proposed run") && !plan.contains("fleetgate-plan"), "{plan}");
    world.start("one");
    assert_says(&world.cli(&["plan", name]).out, &["start the new run with --supersede"]);
    world.cli(&["start", name]).fails_with(&["start the new run with --follow"]);

    world.hub.grant("newcomer", json!([{"apiGroups": [GROUP], "resources": ["resourceplacements", "stagedupdateruns"], "verbs": ["get", "list"]}]));
    let refused = world.cli(&["plan", name, "--as", "newcomer"]);
    assert_says(
        &refused.err,
        &[
            "stagedupdatestrategies",
            "resourcebindings",
            "resourcesnapshots",
            "memberclusters",
            "rolloutpolicies",
        ],
    );
    world
        .cli(&["start", name, "--as", "newcomer"])
        .fails_with(&["create stagedupdateruns in namespace", "patch stagedupdateruns"]);
    let table = Printed::of(&mut world.hub.command(&["status", "--as", "newcomer"])).ok();
    assert_says(&table, &["Not read", "clusterresourceplacements", "memberclusters"]);
}
