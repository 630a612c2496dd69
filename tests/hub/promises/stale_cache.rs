//! Which verdicts come from the cache, which from live reads, and what those read.

use serde_json::json;

use super::tap::Tapped;
use crate::admission::soon_denied;
use crate::policy::policy;
use crate::staged::approval;
use crate::support::{Hub, SCOPES, World, merged, wait_until};

const STRATEGY: &str = "spec.stagedRolloutStrategyName";

#[test]
fn a_yes_may_come_from_a_stale_cache_but_not_a_no_nor_a_yes_under_a_policy_nor_a_second_run() {
    let hub = Hub::borrowed();
    let worlds = SCOPES.map(|scope| {
        let [fixed, doomed, ungated, asking] = ["fixed", "doomed", "ungated", "asking"]
            .map(|test| World::staged(&hub, scope, test, &[("a", 1)]));
        fixed.set_stages(&[fixed.stage("other", json!({}))]);
        for world in [&ungated, &asking] {
            world.set_stages(&[world.stage("a", json!({"beforeStageTasks": approval()}))]);
            let rule = json!({"requiredBefore": {"matchLabels": {"world": world.name}}, "users": ["bob"]});
            world.alice.create(&policy(world, json!({"approvals": [rule]}))).ok();
        }
        asking.add_snapshot(0);
        [fixed, doomed, ungated, asking]
    });
    let replica = Tapped::start(&hub);
    let start = |world: &World| world.alice.dry_run().create(&world.run("one", "Run"));
    let requests = worlds.each_ref().map(|[fixed, _, ungated, asking]| {
        soon_denied("run-cluster-unstaged", STRATEGY, || start(fixed));
        start(ungated).ok();
        // The placement is older than fleetgate, and a run controller would record its defaults.
        asking.alice.patch(&asking.placement(), json!({})).ok();
        let run = asking.initialized_run("one", "Run", "0");
        let request = hub.hub_agent().create(&asking.request(&run, "before", "a")).ok();
        asking.approve(&hub.user("bob").dry_run(), &request).ok();
        request
    });
    // An approval that the cache knows nothing of would be denied at first, and so read live for that reason.
    for request in &requests {
        wait_until("the watch", || replica.has_watched(request), |&seen| seen);
    }

    replica.stall_watches();
    for ([fixed, doomed, ungated, asking], request) in worlds.iter().zip(&requests) {
        doomed.set_stages(&[doomed.stage("other", json!({}))]);
        start(doomed).ok();
        fixed.set_stages(&[fixed.stage("a", json!({}))]);
        fixed.start("one");
        fixed.alice.create(&fixed.run("two", "Run")).denied("run-conflict", "spec.state");

        ungated.set_stages(&[ungated.stage("a", json!({}))]);
        start(ungated).denied("required-gate", STRATEGY);
        hub.admin
            .patch(
                &policy(asking, json!({})),
                json!({"spec": {"approvals": [{"stage": "a", "users": ["carol"]}]}}),
            )
            .ok();
        asking.approve(&hub.user("bob"), request).denied("approver", "status.conditions");
    }
    for world in worlds.iter().flat_map(|worlds| &worlds[2..]) {
        hub.admin.delete(&policy(world, json!({}))).ok();
    }
}

#[test]
fn in_guard_mode_the_content_of_a_resource_snapshot_is_neither_listed_nor_watched_nor_read_live() {
    const CONTENT: &str = "cGxhY2VkIHNlY3JldA==";
    let hub = Hub::borrowed();
    let worlds = SCOPES.map(|scope| World::staged(&hub, scope, "contents", &[("a", 1)]));
    let add_snapshot = |world: &World, index: u32| {
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"a": CONTENT}});
        let empty = world.add_snapshot(index);
        hub.admin.delete(&empty).ok();
        let identity = json!({"uid": null, "resourceVersion": null, "managedFields": null});
        let filled = merged(&empty, json!({"metadata": identity, "spec": {"selectedResources": [secret]}}));
        hub.hub_agent().create(&filled).ok()
    };
    for world in &worlds {
        add_snapshot(world, 0);
    }
    let replica = Tapped::start(&hub);
    for world in &worlds {
        let watched = add_snapshot(world, 1);
        wait_until("the watch", || replica.has_watched(&watched), |&seen| seen);
        world
            .alice
            .create(&world.run_of("one", "Run", "7"))
            .denied("run-snapshot-missing", "spec.resourceSnapshotIndex");
    }
    assert!(!replica.has_received(CONTENT));
}
