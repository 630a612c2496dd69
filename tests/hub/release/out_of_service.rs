//! Clusters in maintenance, and those that have stopped sending heartbeats.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::admission::{assert_says, soon_warned};
use crate::rolling::{rolled, rolling_world, settles};
use crate::staged::{message, wait_for_bound};
use crate::support::{Printed, World, driven, in_both_scopes, items};

pub fn maintain(world: &World, cluster: &str, reason: Value) {
    world
        .alice
        .patch(
            &world.cluster(cluster),
            json!({"metadata": {"annotations": {"fleetgate.dev/maintenance": reason}}}),
        )
        .ok();
}

#[test]
fn a_run_goes_past_clusters_in_maintenance_and_the_next_catches_them_up() {
    in_both_scopes(|scope| {
        let world = World::staged(driven(), scope, "resting", &[("a", 2), ("b", 2)]);
        world.edit_app("1");
        world.succeeds(&world.start("one"));
        world.edit_app("2");
        maintain(&world, "b-1", "new disks".into());
        world.tell("a-1", "hang");
        let run = world.run("two", "Run");
        soon_warned("cluster-maintenance", "spec.placementName", || world.alice.dry_run().create(&run));
        world.alice.create(&run).ok();
        world.starts_cluster(&run, "a-1");
        maintain(&world, "a-1", "it hangs".into());

        let passed_over =
            format!("passed over for maintenance: {}, {}", world.named("a-1"), world.named("b-1"));
        assert_says(message(&world.succeeds(&run), "Succeeded"), &[&passed_over]);
        assert_eq!(world.on_snapshot(0), ["b-1"]);
        assert_says(
            &world.cli(&["status", &world.name]).ok(),
            &["Maintenance", "b-1: new disks", "1 skipped"],
        );
        assert_says(&world.cli(&["rollback", &world.name, "--dry-run"]).ok(), &["snapshot 0, which run"]);

        world.tell("a-1", "succeed");
        ["a-1", "b-1"].into_iter().for_each(|cluster| maintain(&world, cluster, Value::Null));
        world.succeeds(&world.start("three"));
        assert_eq!(world.on_snapshot(1), ["a-1", "a-2", "b-1", "b-2"]);
    });
}

#[test]
fn a_rolling_update_goes_past_a_cluster_in_maintenance_and_comes_back_to_it() {
    in_both_scopes(|scope| {
        let world = rolling_world(rolled(), scope, "rolls-past", 3, json!({"maxUnavailable": 1}));
        maintain(&world, "a-1", "new disks".into());
        world.tell("a-1", "fail");
        world.edit_app("2");
        wait_for_bound(&world, 1, &["a-2", "a-3"]);
        assert_says(
            &world.cli(&["status", &world.name, "--watch", "--timeout=90s"]).ok(),
            &["2 of 3 clusters up to date"],
        );
        world.tell("a-1", "succeed");
        maintain(&world, "a-1", Value::Null);
        settles(&world, 3, 1, "Available");
    });
}

#[test]
fn every_command_names_a_member_without_heartbeats() {
    in_both_scopes(|scope| {
        let world = World::staged(driven(), scope, "silent", &[("a", 2)]);
        let name = world.name.as_str();
        let silent = world.named("a-2");
        world.edit_app("1");
        for (cluster, minutes) in [("a-1", -30), ("a-2", 6)] {
            let last = (Timestamp::now() - SignedDuration::from_mins(minutes)).strftime("%FT%TZ").to_string();
            let status = json!({"agentStatus": [{"type": "MemberAgent", "lastReceivedHeartbeat": last}]});
            world.hub.hub_agent().patch_status(&world.cluster(cluster), status).ok();
        }
        let says = format!("heartbeats have stopped coming from 1 cluster (\"{silent}\")");
        soon_warned("cluster-silent", "spec.placementName", || {
            world.alice.dry_run().create(&world.run("one", "Run"))
        });
        assert_says(&world.cli(&["plan", name, "--strategy", name]).ok(), &[&says]);
        assert_says(&world.cli(&["start", name, "--strategy", name]).err, &[&says]);
        assert_says(&world.cli(&["status", name]).ok(), &[&format!("No heartbeat  {silent} (6m")]);
        let doctor = Printed::of(&mut world.hub.command(&["doctor", "-n", name, "-o", "json"])).out;
        let doctor: Value = serde_json::from_str(&doctor).unwrap();
        let members =
            items(&doctor["checks"]).iter().find(|it| it["check"] == "members").unwrap().to_string();
        assert!(members.contains(&silent) && !members.contains(&world.named("a-1")), "{members}");
    });
}
