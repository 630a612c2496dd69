//! The policy itself: its faults, its reach, and a hub without its CRD.

use serde_json::{Value, json};

use super::{freeze, policy};
use crate::admission::{assert_says, soon_denied, soon_warned};
use crate::support::{Gate, Hub, Printed, Scope, World, driven, guarded, merged, wait_until};

#[test]
fn every_fault_of_a_policy_is_named_with_its_field() {
    let world = World::empty(guarded(), Scope::Cluster, "bad-policy");
    let windows = json!([{"name": "a", "from": "Fri 16:00", "until": "2030-01-01 00:00"}, {"name": "b", "from": "Friday", "until": "Mon 08:00"}]);
    let reply = world.alice.create(&policy(
        &world,
        json!({
            "placements": [{"name": "web-.*"}, {"namespace": "Team"}],
            "approvals": [{"users": ["*"]}, {"requiredBefore": {"matchLabels": {"a b": "c"}}}],
            "freeze": {"timeZone": "Europe/Berlim", "windows": windows},
            "health": {"clusterDeadline": "15", "failureBudget": "ten"},
        }),
    ));
    for (field, says) in [
        ("placements[0].name", "no regular expression"),
        ("placements[1].namespace", "\"Team\""),
        ("approvals[0]", "either stage"),
        ("approvals[0].users", "named in full"),
        ("freeze.timeZone", "did you mean \"Europe/Berlin\""),
        ("freeze.windows[0]", "a weekday at one end"),
        ("freeze.windows[1].from", "is no time"),
        ("health.clusterDeadline", "is not a duration"),
        ("health.failureBudget", "is no budget"),
    ] {
        assert_says(&reply.denied("rollout-policy-field", &format!("spec.{field}")), &[says]);
    }
    reply.denied("label-selector", "spec.approvals[1].requiredBefore");
    world
        .alice
        .dry_run()
        .create(&policy(&world, freeze(-20, -10)))
        .warned("rollout-policy-idle", "spec.freeze.windows[0]");
}

#[test]
fn a_policy_says_what_this_hub_cannot_enforce() {
    let world = World::with_clusters(guarded(), Scope::Namespaced, "unheld", &[("prod", 1)]);
    let asks_loop = policy(&world, json!({"health": {"clusterDeadline": "1m"}, "fleetChanges": "Tolerate"}));
    let reply = world.alice.dry_run().create(&asks_loop);
    ["spec.health", "spec.fleetChanges"]
        .into_iter()
        .for_each(|field| drop(reply.warned("rollout-policy-needs-loop", field)));
    driven().admin.dry_run().create(&asks_loop).clean();

    world.alice.create(&merged(&world.placement(), json!({"spec": {"strategy": null}}))).ok();
    let both = policy(
        &world,
        merged(
            &freeze(100, 200),
            json!({"approvals": [{"requiredBefore": {"matchLabels": {"stage": "prod"}}}]}),
        ),
    );
    for field in ["spec.freeze", "spec.approvals"] {
        assert_says(
            &soon_warned("rollout-policy-cannot-hold", field, || world.alice.dry_run().create(&both)),
            &[&world.name],
        );
    }
    let misspelt =
        policy(&world, json!({"approvals": [{"requiredBefore": {"matchLabels": {"stage": "production"}}}]}));
    world.alice.dry_run().create(&misspelt).warned("rollout-policy-idle", "spec.approvals[0].requiredBefore");
    world.alice.create(&both).ok();
    // What was stored before the policy stays editable.
    world.alice.patch(&world.placement(), json!({"spec": {"revisionHistoryLimit": 5}})).ok();
}

#[test]
fn without_the_crd_nothing_changes_and_one_installed_later_is_found() {
    let hub = Hub::start();
    let name = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "rolloutpolicies.fleetgate.dev"}});
    hub.admin.delete(&name).ok();
    wait_until("the CRD to go", || hub.admin.get(&name), Value::is_null);
    let gate = Gate::start(&hub, &["--loops=staged"]);
    let world = World::staged(&hub, Scope::Cluster, "no-crd", &[("a", 1)]);
    world.succeeds(&world.start("one"));
    assert_says(&world.cli(&["status", &world.name]).ok(), &["Succeeded"]);
    world.cli(&["plan", "--placement", &world.name, "--strategy", &world.name]).ok();
    assert!(!gate.log().contains("rolloutpolicies"), "{}", gate.log());

    let crd = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/chart/crds/rolloutpolicies.yaml");
    assert!(hub.kubectl(&["apply", "-f", crd], &Value::Null).0);
    wait_until("the CRD", || hub.admin.create(&policy(&world, freeze(-10, 600))), |reply| reply.is_ok()).ok();
    soon_denied("freeze", "spec.state", || world.alice.dry_run().create(&world.run("two", "Run")));
    let planned = world.cli(&["plan", "--placement", &world.name, "--strategy", &world.name]);
    assert!(planned.code == Some(1) && planned.out.contains("freezes rollouts"), "{planned:#?}");
}

#[test]
fn check_and_plan_honour_a_policy_among_the_files() {
    let run = |command: &str, files: &[&str]| {
        let mut fleetgate = std::process::Command::new(crate::support::FLEETGATE);
        let base = [command, "--loops=staged", "clusters.yaml", "placement.yaml", "policy.yaml"];
        Printed::of(
            fleetgate.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples")).args(base).args(files),
        )
    };
    let [monday, sunday] = ["28", "27"].map(|day| format!("--at=2026-12-{day}T12:00:00Z"));
    assert_says(
        &run("check", &["strategy.yaml", "run-v1.yaml", &monday]).ok(),
        &["whether it is applied during a freeze"],
    );
    let frozen = run("check", &["strategy.yaml", "run-v1.yaml", &sunday]);
    assert!(
        frozen.code == Some(1) && frozen.out.contains("until Mon 2026-12-28 08:00 Europe/Berlin"),
        "{frozen:#?}"
    );
    let plan = run("plan", &["strategy.yaml", "run-v1.yaml", &monday]).ok();
    assert_says(&plan, &["Policy production", "members of \"release-managers\"", "0 may fail"]);
    let refused = run("check", &["refused/run-ungated.yaml", &monday]);
    assert!(refused.code == Some(1) && refused.out.contains("required-gate"), "{refused:#?}");
}
