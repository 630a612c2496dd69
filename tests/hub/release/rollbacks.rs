//! A rollback restores a release, and waits only where that protects something.

use serde_json::{Value, json};

use super::{annotated, annotation, wait_until_held};
use crate::admission::{assert_says, soon_denied};
use crate::content::{rule, store_with_snapshot, tuning};
use crate::policy::{freeze, policy};
use crate::staged::approval;
use crate::support::{Hub, Scope, World, driven, in_both_scopes, merged, name_of, wait_until};

/// Stage `a`, then an approval, then stage `prod`. Run `good` has released version 1 with override snapshot
/// 0.
fn released<'h>(hub: &'h Hub, scope: Scope, test: &str) -> World<'h> {
    let world = World::staged(hub, scope, test, &[("a", 1), ("prod", 1)]);
    world.set_stages(&[
        world.stage("a", json!({})),
        world.stage("prod", json!({"beforeStageTasks": approval()})),
    ]);
    world.edit_app("1");
    tune(&world, "calm");
    release(&world, "good");
    world
}

fn tune(world: &World, mood: &str) -> Value {
    let rules = ["a", "prod"].map(|stage| rule(stage, "add", "/data/mood", json!(mood)));
    store_with_snapshot(world, &tuning(world, &rules))
}

fn release(world: &World, name: &str) {
    let run = world.start(name);
    world.approve(&world.hub.user("bob"), &world.asks(&run, "before", "prod")).ok();
    world.succeeds(&run);
}

fn override_on(world: &World, cluster: &str) -> Value {
    world.binding(cluster)["spec"]["resourceOverrideSnapshots"][0]["name"].take()
}

#[test]
fn an_override_that_waits_at_the_gate_is_taken_back_without_an_approval_and_never_reaches_production() {
    in_both_scopes(|scope| {
        let world = released(driven(), scope, "gatekept");
        let production = world.binding("prod-1")["metadata"]["generation"].take();
        tune(&world, "angry");
        let bad = world.start("bad");
        world.asks(&bad, "before", "prod");

        let shown = world
            .cli(&["rollback", &world.name, "--from", name_of(&bad)])
            .ok()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        assert_says(
            &shown,
            &["- mood: angry + mood: calm", "It changes 1 cluster", "still holds what is being rolled back"],
        );
        assert_says(
            &shown,
            &["does not wait for an approval before prod, because the rollback changes no later cluster"],
        );
        world.succeeds(&world.run("rollback-1", "Run"));
        assert_eq!(override_on(&world, "a-1"), "tune-0");
        assert_eq!(world.binding("prod-1")["metadata"]["generation"], production);

        let again = || world.alice.dry_run().create(&world.run("again", "Run"));
        assert_says(
            &soon_denied("run-rolled-back", "spec.placementName", again),
            &[name_of(&bad), "rollback-1"],
        );
        tune(&world, "glad");
        again().passes("run-rolled-back");
    });
}

#[test]
fn a_release_of_only_an_override_is_undone_without_the_objects_and_needs_the_old_override_snapshot() {
    in_both_scopes(|scope| {
        let world = released(driven(), scope, "tuned");
        world.edit_app("2");
        release(&world, "newer");
        let angry = tune(&world, "angry");
        release(&world, "bad");

        world.cli(&["rollback", &world.name]).ok();
        let back = world.run("rollback-1", "Run");
        let request = world.asks(&back, "before", "prod");
        assert_eq!(annotation(&world.alice.get(&back), "restores"), &world.named("newer"));
        assert_eq!([override_on(&world, "a-1"), override_on(&world, "prod-1")], ["tune-0", "tune-1"]);
        world.approve(&world.alice, &request).ok();
        world.succeeds(&back);
        assert_eq!((world.on_snapshot(1).len(), override_on(&world, "prod-1")), (2, "tune-0".into()));

        world.lose(&merged(&angry, json!({"metadata": {"name": "tune-0"}})));
        let further = ["rollback", &world.name, "--from", name_of(&back)];
        world.cli(&further).fails_with(&["tune-0", "no longer has", "--current-overrides"]);
        world
            .cli(&[&further[..], &["--current-overrides"]].concat())
            .fails_with(&["data.mood", "[run-rolled-back]"]);
        tune(&world, "glad");
        assert_says(
            &world.cli(&[&further[..], &["--current-overrides", "--dry-run"]].concat()).ok(),
            &["snapshot 0", "today's overrides"],
        );
    });
}

#[test]
fn skip_gates_takes_a_restore_through_an_approval_and_a_freeze_and_nothing_else() {
    in_both_scopes(|scope| {
        let world = released(driven(), scope, "skipping");
        world.edit_app("2");
        release(&world, "bad");
        let terms = json!({"approvals": [{"requiredBefore": {"matchLabels": {"stage": "prod"}}}], "rollback": {"skipGates": true}});
        world.alice.create(&policy(&world, merged(&freeze(-60, 3600), terms))).ok();

        let pinned = world.run_of("claimed", "Run", "0");
        soon_denied("freeze", "spec.state", || {
            world.alice.dry_run().create(&annotated(&pinned, "rollback", "true"))
        });
        let field = "metadata.annotations[fleetgate.dev/restores]";
        world.alice.create(&annotated(&pinned, "restores", world.named("bad"))).denied("run-restore", field);
        world.cli(&["rollback", &world.name, "--current-overrides"]).fails_with(&["[freeze]"]);

        world.cli(&["rollback", &world.name]).ok();
        world.succeeds(&world.run("rollback-1", "Run"));
        assert_eq!(world.on_snapshot(0), ["a-1", "prod-1"]);
        assert_says(
            &world.cli(&["status", &world.name]).ok(),
            &["no approval needed: a policy lets rollbacks pass"],
        );
    });
}

#[test]
fn a_cluster_in_maintenance_lets_nothing_past_its_approval_and_is_caught_up_by_the_same_rollback() {
    in_both_scopes(|scope| {
        let world = released(driven(), scope, "unrested");
        let maintain = |reason: Value| {
            let patch = json!({"metadata": {"annotations": {"fleetgate.dev/maintenance": reason}}});
            world.alice.patch(&world.cluster("prod-1"), patch).ok();
        };
        world.edit_app("2");
        release(&world, "bad");
        world.edit_app("unapproved");
        let probe = world.alice.create(&world.run("probe", "Initialize")).ok();
        world.reaches(&probe, "Initialized", "UpdateRunInitializedSuccessfully");
        maintain("new disks".into());
        let claimed =
            world.alice.create(&annotated(&world.run_of("claimed", "Run", "2"), "rollback", "true")).ok();
        world.asks(&claimed, "before", "prod");

        let shown = world.cli(&["rollback", &world.name, "--snapshot", "0"]).ok();
        assert_says(
            &shown.split_whitespace().collect::<Vec<_>>().join(" "),
            &["It changes 1 cluster", "Runs are refused while"],
        );
        world.succeeds(&world.run("rollback-1", "Run"));
        assert_eq!(world.on_snapshot(1), ["prod-1"]);
        maintain(Value::Null);
        assert_says(
            &world.cli(&["status", &world.named("rollback-1")]).ok(),
            &["that lack its release: fleetgate rollback"],
        );
        world.cli(&["rollback", &world.name]).ok();
        let again = world.run("rollback-2", "Run");
        world.approve(&world.alice, &world.asks(&again, "before", "prod")).ok();
        world.succeeds(&again);
        assert_eq!(world.on_snapshot(0), ["a-1", "prod-1"]);
    });
}

#[test]
fn a_run_that_supersedes_all_replaces_a_whole_line_for_someone_who_may_stop_each() {
    in_both_scopes(|scope| {
        let world = released(driven(), scope, "hotfix");
        let first = world.start("first");
        world.asks(&first, "before", "prod");
        let second = world.alice.create(&super::linked(&world.run("second", "Run"), "follows", &first)).ok();
        let hotfix = annotated(&world.run("fix", "Run"), "supersedes", "*");

        let user = world.named("dev");
        let runs = ["clusterstagedupdateruns", "stagedupdateruns"];
        let may = |verb, names: &[&str]| json!({"apiGroups": [crate::support::GROUP], "resources": runs, "verbs": [verb], "resourceNames": names});
        world.hub.grant(&user, json!([may("patch", &[name_of(&first)]), may("create", &[])]));
        let refusal = world
            .hub
            .admin
            .limited_to(&user)
            .create(&hotfix)
            .denied("run-supersede-forbidden", super::SUPERSEDES);
        assert_says(&refusal, &[name_of(&second)]);

        world.edit_app("fixed");
        world.alice.create(&hotfix).ok();
        for replaced in [&first, &second] {
            wait_until_held(&world, replaced);
        }
        world.asks(&hotfix, "before", "prod");
        wait_until("the fix", || world.on_snapshot(1), |clusters| clusters == &["a-1"]);
    });
}

#[test]
fn the_shortcut_of_a_rollback_from_git_is_passed_on_to_no_later_run() {
    in_both_scopes(|scope| {
        let world = World::staged(driven(), scope, "shortcut", &[("a", 1), ("prod", 1)]);
        for version in ["v0", "v1", "v2"] {
            world.edit_app(version);
            world.succeeds(&world.start(version));
        }
        let fast = world.named("fast");
        let all_at_once = json!({"stages": [{"name": "all", "labelSelector": {}}]});
        let shortcut = world.alice.create(&world.object("StagedUpdateStrategy", &fast, all_at_once)).ok();
        // Its name sorts last, which makes it the latest run even if all were created within one second.
        let mut from_git = annotated(&world.run_of("v3", "Run", "1"), "restores", world.named("v1"));
        from_git["spec"]["stagedRolloutStrategyName"] = fast.into();
        world.succeeds(&world.alice.create(&from_git).ok());

        world.cli(&["rollback", &world.name, "--snapshot", "0"]).ok();
        let rollback = world.alice.get(&world.run("rollback-1", "Run"));
        assert_eq!(rollback["spec"]["stagedRolloutStrategyName"], world.name);
        world.succeeds(&rollback);

        world.edit_app("fixed");
        world.cli(&["start", &world.name]).ok();
        let release = world.alice.get(&world.run("run-1", "Run"));
        assert_eq!(release["spec"]["stagedRolloutStrategyName"], world.name);
        world.succeeds(&release);
        world.alice.delete(&shortcut).ok();
    });
}
