//! A RolloutPolicy's own fields, and whether this hub can enforce it.

use serde_json::{Value, json};

use super::hub::*;
use super::objects::*;
use super::table::*;

const FIELD: &str = "rollout-policy-field";
const IDLE: &str = "rollout-policy-idle";

pub fn pairs(t: &mut Table) {
    lists_and_names(t);
    freezes(t);
    health(t);
    reach(t);
}

fn create(spec: Value) -> Write {
    hub().create(rollout_policy(spec))
}

fn freeze() -> Value {
    json!({"timeZone": "UTC", "windows": [{"name": "weekend", "from": "Fri 16:00", "until": "Mon 08:00"}]})
}

fn lists_and_names(t: &mut Table) {
    let placements = |patterns| create(json!({"placements": patterns, "fleetChanges": "Abort"}));
    let many = |count| placements(vec![json!({}); count]);
    t.denies(FIELD, "spec.placements", "0 entries. List 1 to 100").when(many(0)).but_not(many(1));
    t.denies(FIELD, "spec.placements", "101 entries").when(many(101)).but_not(many(100));
    for (part, bad, good) in [
        ("name", "web.*", "web*"),
        ("name", "", "*"),
        ("name", "Web", "web.v-1"),
        ("namespace", "shop.eu", "shop-eu"),
        ("namespace", " ", ""),
    ] {
        t.denies(FIELD, &format!("spec.placements[0].{part}"), "no regular expression")
            .when(placements(vec![json!({part: bad})]))
            .but_not(placements(vec![json!({part: good})]));
    }

    let approvals = |count| create(json!({"approvals": vec![json!({"stage": "*"}); count]}));
    t.denies(FIELD, "spec.approvals", "List 0 to 100").when(approvals(101)).but_not(approvals(100));
    t.warns(IDLE, "spec", "asks nothing").when(approvals(0)).but_not(approvals(1));

    let entry = |entry| create(json!({"approvals": [entry]}));
    for unclear in [json!({}), json!({"stage": "prod", "requiredBefore": {}})] {
        t.denies(FIELD, "spec.approvals[0]", "give either stage")
            .when(entry(unclear))
            .but_not(entry(json!({"stage": "prod"})));
    }
    for (part, says, bad, good) in [
        ("count", "at least 1", json!(0), json!(1)),
        ("count", "at most 20", json!(21), json!(20)),
        ("stage", "would not match", json!("pre-prod"), json!("pre*")),
        ("users", r#""*" is nobody"#, json!(["*"]), json!(["bob"])),
        ("groups", r#""" is nobody"#, json!([""]), json!(["sre"])),
    ] {
        t.denies(FIELD, &format!("spec.approvals[0].{part}"), says)
            .when(entry(json!({"stage": "*"}).set(part, bad)))
            .but_not(entry(json!({"stage": "*"}).set(part, good)));
    }

    let two_of = |users: &[&str]| entry(json!({"stage": "*", "count": 2, "users": users}));
    t.warns("rollout-policy-unmeetable", "spec.approvals[0].count", "names only 1 user")
        .when(two_of(&["bob", "bob"]))
        .but_not(two_of(&["bob", "carol"]));

    let field = "spec.approvals[0].requiredBefore";
    let protect =
        |hub: Hub, name| hub.create(rollout_policy(json!({"approvals": [{"requiredBefore": env(name)}]})));
    t.denies("label-selector", field, "not a label value")
        .when(protect(empty_hub(), "a b"))
        .but_not(protect(empty_hub(), "a-b"));
    t.warns(IDLE, field, "nothing is protected")
        .when(protect(hub(), "production"))
        .but_not(protect(hub(), "prod"));
}

fn freezes(t: &mut Table) {
    let with = |path, value| create(json!({"freeze": freeze().set(path, value)}));
    for (field, says, bad, good) in [
        ("timeZone", r#"did you mean "Europe/Berlin""#, json!("Europe/Berlim"), json!("Europe/Berlin")),
        ("timeZone", r#"did you mean "America/Los_Angeles""#, json!("PST"), json!("America/Los_Angeles")),
        ("timeZone", "such as America/New_York", json!("EST"), json!("America/New_York")),
        ("exemptGroups", "is nobody", json!(["sre-*"]), json!(["sre"])),
        ("windows", "0 entries", json!([]), freeze()["windows"].clone()),
    ] {
        t.denies(FIELD, &format!("spec.freeze.{field}"), says)
            .when(with(field, bad))
            .but_not(with(field, good));
    }

    let window = |from, until| with("windows.0", json!({"name": "w", "from": from, "until": until}));
    let field = "spec.freeze.windows[0]";
    t.denies(FIELD, &format!("{field}.from"), r#""Fri" is no time"#)
        .and(denial(FIELD, &format!("{field}.until"), r#""Fri 25:00" is no time"#))
        .when(window("Fri", "Fri 25:00"))
        .but_not(window("Fri 9:30", "Fri 24:00"));
    t.denies(FIELD, field, "Write the year first and in full")
        .when(window("26-12-24 00:00", "2026-12-27 00:00"))
        .but_not(window("2026-12-24 00:00", "2026-12-27 00:00"));
    t.denies(FIELD, field, "a day at only one end")
        .when(window("18:00", "Mon 08:00"))
        .but_not(window("18:00", "08:00"));
    let nights =
        |days| with("windows.0", json!({"name": "w", "from": "18:00", "until": "08:00", "days": days}));
    t.denies(FIELD, &format!("{field}.days"), r#""Mon-Fri" is no day"#)
        .when(nights(["Mon-Fri"]))
        .but_not(nights(["monday"]));
    t.warns(IDLE, "spec.freeze.clusters", "nothing is frozen")
        .when(with("clusters", env("production")))
        .but_not(with("clusters", env("prod")));
    for (says, until) in [
        (r#"window "w" ends when it begins"#, "2026-12-24 00:00"),
        ("ends before it begins", "2026-12-23 23:59"),
        ("a weekday at one end and a date at the other", "Mon 08:00"),
    ] {
        t.denies(FIELD, field, says)
            .when(window("2026-12-24 00:00", until))
            .but_not(window("2026-12-24 00:00", "2026-12-24 00:01"));
    }
    t.warns(IDLE, field, r#"window "w" is over"#)
        .when(window("2026-03-01 00:00", "2026-03-04 12:00"))
        .but_not(window("2026-03-01 00:00", "2026-03-04 12:01"));
}

fn health(t: &mut Table) {
    if !t.has_loops {
        t.warns("rollout-policy-needs-loop", "spec.health", "--loops staged")
            .when(create(json!({"health": {}, "fleetChanges": "Abort"})))
            .but_not(create(json!({"fleetChanges": "Abort"})));
        t.warns("rollout-policy-needs-loop", "spec.fleetChanges", "ignores this")
            .when(create(json!({"fleetChanges": "Tolerate"})))
            .but_not(create(json!({"fleetChanges": "Abort"})));
        return;
    }
    let with = |path, value| create(json!({"health": json!({"clusterDeadline": "15m"}).set(path, value)}));
    for (field, says, bad, good) in [
        ("clusterDeadline", "would fail every cluster", json!("0s"), json!("1s")),
        ("clusterDeadline", "is not a duration", json!("1d"), json!("24h")),
        ("failureBudget", "-1 is no budget", json!(-1), json!(0)),
        ("failureBudget", "without quotes", json!("5"), json!("5%")),
    ] {
        t.denies(FIELD, &format!("spec.health.{field}"), says)
            .when(with(field, bad))
            .but_not(with(field, good));
    }
    t.warns(IDLE, "spec.health.failureBudget", "Set clusterDeadline")
        .when(create(json!({"health": {"failureBudget": 1}})))
        .but_not(create(json!({"health": {"failureBudget": 1, "watchFinishedClusters": true}})));
}

fn reach(t: &mut Table) {
    let rule = "rollout-policy-cannot-hold";
    let rolling = hub().with(rolling_placement());
    let freezing = rollout_policy(json!({"freeze": freeze()}));
    let for_others = freezing.set("spec.placements.0.name", "db");
    for holds in [hub().create(freezing.clone()), rolling.create(for_others)] {
        t.warns(rule, "spec.freeze", "no freeze can hold these placements")
            .when(rolling.create(freezing.clone()))
            .but_not(holds);
    }
    let protecting = rollout_policy(json!({"approvals": [{"requiredBefore": env("prod")}]}));
    t.warns(rule, "spec.approvals", "roll out with no approval")
        .when(rolling.create(protecting.clone()))
        .but_not(rolling.update(&protecting, protecting.label("team", "sre")));
    let during = |strategy| hub().with(planned(&run("first", "Run"), &strategy)).create(protecting.clone());
    t.warns(rule, "spec.approvals", "will be held short of those clusters")
        .when(during(ungated_strategy()))
        .but_not(during(strategy()));
}
