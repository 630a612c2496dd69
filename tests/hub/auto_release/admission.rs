//! Who may turn it on, and where.

use serde_json::{Value, json};

use super::{at_gate, gated, not_starting, released, releasing, run, turn_on};
use crate::admission::assert_says;
use crate::policy::policy;
use crate::release::{annotated, annotation};
use crate::support::{GROUP, World, guarded, in_both_scopes};

const FIELD: &str = "metadata.annotations[fleetgate.dev/auto-release]";

#[test]
fn it_takes_the_servers_permissions_a_strategy_and_the_right_to_create_runs() {
    in_both_scopes(|scope| {
        let patch = |strategy: &str| annotated(&json!({}), "auto-release", strategy);
        let off = World::staged(guarded(), scope, "auto-off", &[("a", 1)]);
        assert_says(
            &off.alice.patch(&off.placement(), patch(&off.name)).denied("auto-release-off", FIELD),
            &["autoRelease"],
        );

        let world = gated(releasing(), scope, "auto-rights");
        world.alice.patch(&world.placement(), patch("nowhere")).denied("auto-release-strategy", FIELD);
        let user = world.named("dev");
        let grant = |resources: [&str; 2], verb: &str| {
            world.hub.grant(&user, json!([{"apiGroups": [GROUP], "resources": resources, "verbs": [verb]}]))
        };
        grant(["clusterresourceplacements", "resourceplacements"], "patch");
        let write = || world.hub.admin.limited_to(&user).patch(&world.placement(), patch(&world.name));
        write().denied("auto-release-forbidden", FIELD);
        grant(["clusterstagedupdateruns", "stagedupdateruns"], "create");
        write().clean();
        at_gate(&world, 1);
    });
}

#[test]
fn a_later_policy_with_a_lone_approver_keeps_changes_waiting_until_it_takes_two() {
    in_both_scopes(|scope| {
        let world = gated(releasing(), scope, "auto-lone");
        turn_on(&world, "0s");
        at_gate(&world, 1);
        let rules = world.alice.create(&policy(&world, json!({"approvals": [{"stage": "prod"}]}))).ok();
        world.edit_app("2");
        assert_says(
            &not_starting(&world, "Refused"),
            &["count of 2", "allowStarter", "[auto-release-approver]"],
        );
        world.alice.patch(&rules, json!({"spec": {"approvals": [{"stage": "prod", "count": 2}]}})).ok();
        at_gate(&world, 2);
    });
}

/// With them, a copy of the leader's run would be cleaned up, or count as the release that it was copied from.
#[test]
fn only_the_leader_marks_a_run_as_automatic_or_as_a_copy() {
    in_both_scopes(|scope| {
        let world = released(scope, "auto-marks", "0s");
        let copy = annotated(&world.run_of("copy", "Initialize", "0"), "automatic", "mine");
        let stored = world.alice.create(&annotated(&copy, "copy-of", "0")).ok();
        assert_eq!(["automatic", "copy-of"].map(|key| annotation(&stored, key)), [&Value::Null; 2]);

        let own = world.alice.get(&run(&world, 1));
        assert!(annotation(&own, "automatic").is_string(), "{own}");
        let edit = world.alice.patch(&own, annotated(&json!({}), "copy-of", "0"));
        edit.denied("actor-forged", "metadata.annotations[fleetgate.dev/copy-of]");
    });
}
