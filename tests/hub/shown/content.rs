//! What an approver is told of a run's content.

use serde_json::json;

use super::prints;
use super::states::{gated, released};
use crate::admission::assert_says;
use crate::content::in_namespace;
use crate::support::*;

#[test]
fn an_approver_gets_values_by_stage_the_note_and_what_the_hub_has_done_since() {
    let world = gated(Scope::Cluster, "briefed");
    let name = world.name.as_str();
    let job = |image: &str| {
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "m", "image": image}]});
        in_namespace(&world, "batch/v1", "Job", "migrate", json!({"spec": {"template": {"spec": pod}}}))
    };
    let secret = in_namespace(&world, "v1", "Secret", "db", json!({"stringData": {"password": "old"}}));
    world.alice.create(&job("migrate:9")).ok();
    world.alice.create(&secret).ok();
    released(&world, "one");

    world.alice.send("DELETE", &(path_of(&job("")) + "?propagationPolicy=Background"), None).ok();
    world.alice.create(&job("migrate:10")).ok();
    let unawaited = format!("KubeFleet applies Job {name}/migrate and does not wait");
    assert_says(&world.cli(&["start", name, "-m", "sha 4f2"]).ok(), &["migrate:9 → migrate:10", &unawaited]);
    let run = world.run("run-1", "Run");
    world.asks(&run, "before", "prod");
    assert!(!world.cli(&["approve", name, "--dry-run"]).ok().contains("has changed since"));

    world.alice.patch(&secret, json!({"stringData": {"password": "rotated"}})).ok();
    let approved = world.cli(&["approve", name]).ok();
    assert_says(
        &approved,
        &[
            "Note: sha 4f2",
            "canary, 1 cluster: no change; prod, 2 clusters: image migrate:9 → migrate:10",
            "The hub has changed since this run began (3 clusters: db.password)",
        ],
    );
    world.succeeds(&run);
    prints(&world, &["status", name], &["migrate:9 → migrate:10", &unawaited]);
}

#[test]
fn what_a_rejected_or_unstarted_run_would_bring_is_still_unreleased() {
    let world = gated(Scope::Namespaced, "still-unreleased");
    let name = world.name.as_str();
    released(&world, "one");
    world.edit_app("2");
    let unstarted = world.alice.create_patiently(&world.run("two", "Initialize")).ok();
    world.reaches(&unstarted, "Initialized", "UpdateRunInitializedSuccessfully");
    prints(&world, &["status", name], &["Unreleased 3 clusters: settings.version"]);

    world.cli(&["start", name_of(&unstarted)]).ok();
    world.asks(&unstarted, "before", "prod");
    assert!(!world.cli(&["status", name]).ok().contains("Unreleased"));
    world.cli(&["reject", name, "-m", "no"]).ok();
    prints(&world, &["status", name], &["Unreleased", "2 clusters: settings.version"]);
}

#[test]
fn diff_shows_a_new_apply_strategy_and_leaves_out_clusters_in_maintenance() {
    for scope in SCOPES {
        let world = gated(scope, "switched");
        let switch = |to: &str| {
            let patch = json!({"spec": {"strategy": {"applyStrategy": {"type": to}}}});
            world.alice.patch(&world.placement(), patch).ok();
        };
        switch("ReportDiff");
        released(&world, "one");
        switch("ClientSideApply");
        prints(&world, &["diff", &world.name], &["3 clusters: apply strategy ReportDiff → ClientSideApply"]);
        assert_eq!(world.cli(&["diff", &world.name]).code, Some(1));

        let resting = json!({"metadata": {"annotations": {"fleetgate.dev/maintenance": "new disks"}}});
        world.hub.admin.patch(&world.cluster("prod-2"), resting).ok();
        let passed_over = format!("Passed over for maintenance: {}", world.named("prod-2"));
        prints(&world, &["diff", &world.name], &["2 clusters: apply strategy", &passed_over]);
    }
}
