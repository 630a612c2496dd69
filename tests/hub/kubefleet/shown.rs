//! What people are shown in guard mode, where KubeFleet's own controllers move the clusters.

use serde_json::json;

use super::guard_mode;
use super::releases::{on_real_member, settings};
use crate::admission::assert_says;
use crate::content::tuning;
use crate::shown::prints;
use crate::support::*;
use crate::ui::browser::Browser;
use crate::ui::gated_world;
use crate::ui::release::follow_a_release;
use crate::ui::served::Served;

#[test]
#[ignore = "needs KubeFleet's hub agent, chromium and chromedriver"]
fn a_browser_follows_a_release_and_sees_that_a_run_has_to_abort() {
    let hub = guard_mode();
    let browser = Browser::start();
    let ui = Served::start(&hub.dir.join("kubeconfig"), &[]);
    for scope in SCOPES {
        let world = gated_world(hub, scope, "browsed");
        let name = world.name.as_str();
        follow_a_release(&browser, &ui, &world);

        world.edit_app("2");
        world.cli(&["start", name]).ok();
        world.asks(&world.run("run-2", "Run"), "before", "prod");
        hub.hub_agent().create(&world.cluster("prod-4")).ok();
        world.wait_until_scheduled(5);
        let joined = world.named("prod-4");
        browser.shows("#notices", &["Has to abort", &joined]);
        let offered = browser.shows("#next", &["--supersede"]);
        assert!(!offered.contains("approve"), "{offered}");
        prints(&world, &["status", name], &["Outdated", &joined]);
        world.cli(&["approve", name]).fails_with(&["has to abort", &joined, "--supersede"]);

        world.cli(&["start", name, "--strategy", name, "--supersede"]).ok();
        let run = world.run("run-3", "Run");
        world.approve(&world.alice, &world.asks(&run, "before", "prod")).ok();
        world.succeeds(&run);
        browser.shows("#holdings", &["Snapshot 1", "5 clusters"]);
    }
}

#[test]
#[ignore = "needs KubeFleet's hub agent"]
fn a_run_that_was_rolled_back_keeps_the_errors_of_the_clusters_that_it_broke() {
    let world = super::real_world(guard_mode(), Scope::Cluster, "broke", &[("a", 6)]);
    world.set_stages(&[world.stage("a", json!({"maxConcurrency": "100%"}))]);
    world.succeeds(&world.start("good"));
    world.edit_app("2");
    world.tell("a-3", "fail");
    world.cli(&["start", &world.name]).ok();
    let bad = world.named("run-1");
    let failure = format!("{}: ConfigMap", world.named("a-3"));
    prints(&world, &["status", &bad], &["5/6", &failure, "fleetgate rollback"]);
    world.cli(&["rollback", &world.name]).ok();
    wait_until("the rollback", || world.on_snapshot(0).len(), |count| *count == 6);
    prints(&world, &["status", &bad], &[&failure, "it has had another release since"]);
}

#[test]
#[ignore = "needs KubeFleet's hub agent and member agent"]
fn render_has_the_override_that_kubefleet_finds_by_a_placements_bare_name() {
    let (world, member) = on_real_member(guard_mode(), Scope::Namespaced, "bare-name", json!([]));
    let patch = json!({"op": "add", "path": "/data/mood", "value": "calm"});
    let rule = json!({"clusterSelector": {"clusterSelectorTerms": []}, "jsonPatchOverrides": [patch]});
    let unscoped = merged(&tuning(&world, &[rule]), json!({"spec": {"placement": {"scope": null}}}));
    world.hub.break_glass().create(&unscoped).ok();
    assert_says(&world.cli(&["render", &world.name, "--cluster", "real-1"]).ok(), &["mood: calm"]);
    prints(&world, &["diff", &world.name], &["mood: calm"]);
    world.succeeds(&world.start("one"));
    assert_eq!(member.get(&settings(&world))["data"]["mood"], "calm");
}
