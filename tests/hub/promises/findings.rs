//! Where findings go, and how many.

use serde_json::{Value, json};

use super::{answer, bystander, review};
use crate::staged::wait_for_event;
use crate::support::{SCOPES, Scope, World, condition, guarded, items, merged, text, wait_until};

fn with_stages(strategy: &Value, stages: impl Iterator<Item = Value>) -> Value {
    merged(strategy, json!({"spec": {"stages": stages.into_iter().collect::<Vec<_>>()}}))
}

/// Each stage draws one warning, for its missing selector.
fn warned(strategy: &Value, names: std::ops::Range<usize>) -> Value {
    with_stages(strategy, names.map(|n| json!({"name": format!("s{n}")})))
}

#[test]
fn one_answer_has_up_to_twenty_denials_and_ten_warnings_and_each_reaches_the_log_and_the_audit_log() {
    let hub = guarded();
    let gate = &guarded().replicas[0];
    let world = World::empty(hub, Scope::Namespaced, "many-findings");
    let faulty = with_stages(&world.strategy(), (0..25).map(|n| json!({"name": format!("Bad{n}")})));
    let response = answer(hub, gate, "/validate", &review(&faulty, json!({})));

    let causes = items(&response["status"]["details"]["causes"]);
    let warnings = items(&response["warnings"]);
    assert_eq!((causes.len(), text(&causes[20]["message"])), (21, "and 5 more findings"));
    assert_eq!((warnings.len(), text(&warnings[10])), (11, "and 15 more warnings"));
    assert_eq!(response["auditAnnotations"], json!({"denied": "stage-name", "warned": "stage-no-selector"}));
    let log = gate.log();
    for rule in ["stage-name", "stage-no-selector"] {
        let is_it = |line: &&str| line.contains(&world.name) && line.contains(&format!("rule={rule:?}"));
        assert_eq!(log.lines().filter(is_it).count(), 20);
    }
}

#[test]
fn a_replica_repeats_no_warning_event_writes_none_for_another_uid_and_stops_at_three_hundred() {
    let hub = guarded();
    let gate = bystander(guarded(), &[]);
    let world = World::staged(hub, Scope::Namespaced, "event-limits", &[("a", 1)]);
    let stored = hub.admin.get(&world.strategy());
    let warn = |strategy: &Value, names: std::ops::Range<usize>| {
        let response = answer(hub, &gate, "/validate", &review(&warned(strategy, names.clone()), json!({})));
        assert_eq!(items(&response["warnings"]).len(), names.len());
    };
    warn(&stored, 0..1);
    warn(&stored, 0..1);
    for batch in 0..30 {
        let stranger = merged(&stored, json!({"metadata": {"uid": format!("other-{batch}")}}));
        warn(&stranger, 0..if batch == 0 { 8 } else { 10 });
    }
    // The first of these is the 300th.
    warn(&stored, 1..3);

    let events = || world.alice.events(&stored, "AdmissionWarning");
    wait_until("the 300th warning", events, |events| events.concat().contains("\"s1\""));
    // A 301st would follow at once, long before the leader has seen a run fail.
    let run = world.start("one");
    let failed = merged(&condition("Succeeded", "False", 1), json!({"reason": "UpdateRunFailed"}));
    let status = merged(
        &world.initial_status(&run),
        json!({"conditions": [condition("Initialized", "True", 1), failed]}),
    );
    hub.hub_agent().patch_status(&run, status).ok();
    wait_for_event(&world, &run, "UpdateRunFailed");
    assert_eq!(events().len(), 2, "{:#?}", events());
}

#[test]
fn a_write_through_v1_is_judged_like_one_through_v1beta1() {
    for scope in SCOPES {
        let world = World::staged(guarded(), scope, "through-v1", &[("a", 1)]);
        let create = |object: Value, patch| {
            let version = text(&object["apiVersion"]).replace("v1beta1", "v1");
            world.alice.dry_run().create(&merged(&merged(&object, patch), json!({"apiVersion": version})))
        };
        create(world.placement(), json!({"metadata": {"name": "a.b"}}))
            .denied("name-has-dot", "metadata.name");
        let stage = json!({"name": "a", "labelSelector": {"matchLabels": {"no key": "a"}}});
        create(world.strategy(), json!({"metadata": {"name": "other"}, "spec": {"stages": [stage]}}))
            .denied("label-selector", "spec.stages[0].labelSelector");
        create(world.run_of("one", "Run", "7"), json!({}))
            .denied("run-snapshot-missing", "spec.resourceSnapshotIndex");
    }
}

#[test]
fn a_run_that_is_created_held_is_only_warned_about_what_is_missing_until_it_is_started() {
    for scope in SCOPES {
        let world = World::empty(guarded(), scope, "held-early");
        let held = crate::release::annotated(&world.run("one", "Initialize"), "hold", "later");
        world.alice.create(&held).warned("run-placement-missing", "spec.placementName");
        world.cli(&["start", &world.named("one")]).fails_with(&["[run-placement-missing]"]);
    }
}
