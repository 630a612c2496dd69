//! Stored policies and runs that this version cannot understand.

use serde_json::{Value, json};

use super::hub::*;
use super::objects::Progress::*;
use super::objects::*;
use super::table::*;
use crate::api::keys::{FREEZE_EXEMPTED, FREEZE_EXEMPTION};

const STATE: &str = "spec.state";
const RULE: &str = "rollout-policy-unreadable";

pub fn pairs(t: &mut Table) {
    policies(t);
    repairs(t);
    runs(t);
}

/// Each with the field at fault.
fn faulty_policies() -> [(Value, &'static str); 7] {
    let freeze = |zone, from| json!({"freeze": {"timeZone": zone, "windows": [{"name": "w", "from": from, "until": "Sun 08:00"}]}});
    let lower_case = json!({"matchExpressions": [{"key": "env", "operator": "in", "values": ["prod"]}]});
    [
        (json!({"fleetChanges": "Pause"}), "spec.fleetChanges"),
        (json!({"protectEverything": true}), "spec.protectEverything"),
        (json!({"health": {"onFailure": "Hold"}}), "spec.health.onFailure"),
        (freeze("Europe/Berln", "Sat 08:00"), "spec.freeze.timeZone"),
        (freeze("UTC", "Saturday"), "spec.freeze.windows[0].from"),
        (json!({"approvals": [{"requiredBefore": lower_case}]}), "spec.approvals[0].requiredBefore"),
        (json!({"approvals": [{"users": ["bob"]}]}), "spec.approvals[0]"),
    ]
    .map(|(spec, field)| (rollout_policy(spec), field))
}

fn policies(t: &mut Table) {
    for (policy, field) in faulty_policies() {
        let says = &format!(r#"policy "rules" cannot be understood ({field}: "#);
        let elsewhere = policy.set("spec.placements", json!([{"name": "db"}]));
        let under = |policy: &Value| hub().with(policy.clone());
        t.denies(RULE, STATE, says)
            .when(under(&policy).create(run("first", "Run")))
            .but_not(under(&elsewhere).create(run("first", "Run")));
        t.denies(RULE, STATE, says)
            .when(under(&policy).start(&run("first", "Stop")))
            .but_not(under(&policy).edit(&run("first", "Run"), STATE, "Stop"));

        let approve = |policy: &Value| {
            hub_with_run("Run", AtGate)
                .with(policy.clone())
                .update_status(&request(), approved_by("bob"))
                .by("bob")
        };
        t.denies(RULE, "status.conditions", says).when(approve(&policy)).but_not(approve(&elsewhere));
    }

    let unknown = hub().with(rollout_policy(json!({"fleetChanges": "Pause"})));
    let record = json!([{"policy": "rules", "user": "carol", "reason": "outage"}]).to_string();
    let exempt = run("first", "Stop").annotate(FREEZE_EXEMPTION, "outage").annotate(FREEZE_EXEMPTED, &record);
    t.denies(
        RULE,
        STATE,
        "Upgrade fleetgate, or repair or delete the policy: kubectl edit rolloutpolicy.fleetgate.dev rules",
    )
    .when(unknown.start(&exempt))
    .but_not(hub().start(&exempt));
    let orphaned = |state| run("first", state).annotate(FREEZE_EXEMPTED, &record);
    t.denies("freeze-exemption", &annotation(FREEZE_EXEMPTED), "")
        .when(hub().start(&orphaned("Stop")))
        .but_not(hub().edit(&orphaned("Run"), STATE, "Stop"));
    t.denies(RULE, "spec.policy", "KubeFleet is given no clusters")
        .when(unknown.create(rolling_placement()))
        .but_not(unknown.edit(&rolling_placement(), "spec.revisionHistoryLimit", 5));
}

fn repairs(t: &mut Table) {
    let twice_faulty = rollout_policy(json!({"fleetChanges": "Pause", "protectEverything": true}));
    let half_repaired = twice_faulty.set("spec.fleetChanges", NULL);
    let rule = "object-undecodable";
    let field = "spec.protectEverything";
    let says = "unknown field";
    let sound = rollout_policy(json!({"fleetChanges": "Abort"}));
    t.denies(rule, field, says)
        .when(hub().update(&sound, half_repaired.clone()))
        .but(hub().update(&twice_faulty, half_repaired.clone()), [warning(rule, field, says)]);
    t.denies(rule, field, says).when(hub().create(half_repaired)).but_not(hub().update(&twice_faulty, sound));
}

fn runs(t: &mut Table) {
    let rule = "object-undecodable";
    let field = "status.appliedStrategy.type";
    let unknown = |state| first_run(state, AtGate).set(field, "Teleport");
    let paused = first_run("Run", AtGate).set(STATE, "Pause");
    for active in [unknown("Run"), paused.clone()] {
        t.denies("run-conflict", STATE, "this fleetgate cannot read the run")
            .when(hub().with(active.clone()).create(run("second", "Run")))
            .but_not(hub().with(active.set(STATE, "Stop")).create(run("second", "Run")));
    }
    t.denies(rule, field, "unknown variant `Teleport`")
        .when(hub().start(&unknown("Stop")))
        .but(hub().edit(&unknown("Run"), STATE, "Stop"), [warning(rule, field, "Teleport")]);
    t.denies(rule, STATE, "unknown variant `Pause`")
        .when(hub().update(&first_run("Run", AtGate), paused.clone()))
        .but_not(hub().edit(&paused, STATE, "Stop"));
    t.denies(rule, field, "unknown variant `Teleport`")
        .when(hub().update_status(&unknown("Run"), first_run("Run", InProd)))
        .but_not(hub().update_status(&first_run("Run", Planned), first_run("Run", InCanary)));

    let at_gate = hub_with_run("Run", AtGate);
    let approve = |hub: Hub| hub.update_status(&request(), approved_by("bob")).by("bob");
    t.denies("approval-early", "status.conditions", "cannot read the run")
        .when(approve(at_gate.with(unknown("Run"))))
        .but_not(approve(at_gate.clone()));

    // Leaving an unknown state for `Run` is a start like any other.
    t.denies("run-conflict", STATE, r#"run "second" is still rolling out"#)
        .when(at_gate.with(run("second", "Run")).start(&paused))
        .but_not(at_gate.start(&paused));
}
