//! The levels that the docs tell an operator to set.

use serde_json::{Value, json};

use super::{answer, review};
use crate::admission::claim::claim_of;
use crate::admission::soon_denied;
use crate::support::{Gate, Hub, SCOPES, Scope, World, merged, wait_until};

#[test]
fn raised_levels_refuse_what_they_name_and_a_lowered_run_conflict_takes_no_claim() {
    let hub = Hub::borrowed();
    let raised = "--rule=placement-delete-during-run=deny,actor-unrecorded=deny";
    let gate = Gate::start(&hub, &[raised, "--rule=run-conflict=warn,stage-no-selector=deny"]);
    let worlds = SCOPES.map(|scope| World::staged(&hub, scope, "raised", &[("a", 1)]));
    for world in &worlds {
        let run = world.start_first("one");
        assert_eq!(claim_of(world), None);
        let delete = || world.alice.dry_run().delete(&world.placement());
        soon_denied("placement-delete-during-run", "metadata.name", delete);
        world.set_state(&run, "Stop").ok();
        delete().ok();
    }

    let unselective = merged(&worlds[0].strategy(), json!({"spec": {"stages": [{"name": "a"}]}}));
    let (_, report) = gate.post(&hub, "/v1/check", unselective.to_string().as_bytes());
    assert_eq!(serde_json::from_str::<Value>(&report).unwrap()["verdict"], "denied");

    hub.admin.delete(&Gate::configuration("Mutating")).ok();
    for world in &worlds {
        let start = || world.alice.dry_run().create(&world.run_of_first("two", "Run"));
        soon_denied("actor-unrecorded", "metadata.annotations[fleetgate.dev/started-by]", start);
    }
}

#[test]
fn observing_tells_the_audit_log_what_it_would_deny_and_every_hook_fails_open() {
    let hub = Hub::borrowed();
    let gate = Gate::start(&hub, &["--observe"]);
    let world = World::empty(&hub, Scope::Cluster, "audited");
    let dotted = merged(&world.placement(), json!({"metadata": {"name": "a.b"}}));
    let response = answer(&hub, &gate, "/validate", &review(&dotted, json!({})));
    assert_eq!(
        (&response["allowed"], &response["auditAnnotations"]["would-deny"]),
        (&json!(true), &json!("name-has-dot"))
    );
    for kind in ["Validating", "Mutating"] {
        let hooks = wait_until(
            "the hooks",
            || hub.admin.get(&Gate::configuration(kind))["webhooks"].take(),
            Value::is_array,
        );
        assert!(hooks.as_array().unwrap().iter().all(|hook| hook["failurePolicy"] == "Ignore"), "{hooks:#}");
    }
}
