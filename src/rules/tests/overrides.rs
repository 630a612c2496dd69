//! Overrides: their shape, their aim and their effect.

use serde_json::{Value, json};

use super::hub::*;
use super::objects::*;
use super::table::*;
use crate::api::Scope;
use crate::api::keys::IS_LATEST_SNAPSHOT;

const RULES: &str = "spec.policy.overrideRules";
const RULE: &str = "spec.policy.overrideRules.0";
const PATCH: &str = "spec.policy.overrideRules[0].jsonPatchOverrides[0]";

pub fn pairs(t: &mut Table) {
    shape(t);
    aim(t);
    effect(t);
}

/// Widget `a` is on the hub, and in every snapshot.
pub fn stocked() -> Hub {
    let snapshot =
        |index| snapshot_of(index, &[widget("a")]).label(IS_LATEST_SNAPSHOT, (index == 2).to_string());
    hub().with(widget("a")).with_all((0..3).map(snapshot))
}

pub fn sound() -> Value {
    tuning("canary", "replace", "/spec/size", 2)
}

fn selectors(t: &Table) -> &'static str {
    if t.scope == Scope::Cluster { "spec.clusterResourceSelectors" } else { "spec.resourceSelectors" }
}

fn shape(t: &mut Table) {
    let create = |op, path, value: Value| stocked().create(tuning("canary", op, path, value));
    let edited = |path: &str, value: Value| stocked().create(sound().set(path, value));
    let named = |length| edited("metadata.name", json!("o".repeat(length)));
    t.denies("name-too-long", "metadata.name", "63").when(named(64)).but_not(named(63));
    for (path, says) in [
        ("/metadata/annotations/example.com/team", "example.com~1team"),
        ("/spec/template/metadata/labels/a/b", "a~1b"),
        ("/metadata/name", "cannot be overridden"),
        ("/status/ready", "cannot be overridden"),
        ("spec/size", "Begin it with /"),
        ("/spec//size", "an empty step"),
    ] {
        t.denies("override-path", &format!("{PATCH}.path"), says)
            .when(create("add", path, json!("x")))
            .but_not(create("add", "/spec/a~1b", json!("x")));
    }
    let value = &format!("{PATCH}.value");
    t.denies("override-value", value, "in quotes")
        .when(create("add", "/metadata/labels", json!({"tier": 1})))
        .but_not(create("add", "/metadata/labels", json!({"tier": "1"})));
    t.denies("override-value", value, "takes no value")
        .when(create("remove", "/spec/size", json!(1)))
        .but_not(create("remove", "/spec/size", NULL));
    let writing = |text| create("add", "/spec/note", json!(text));
    t.denies("override-value", value, "closing brace")
        .when(writing("${MEMBER-CLUSTER-LABEL-KEY-env"))
        .but_not(writing("${MEMBER-CLUSTER-LABEL-KEY-env}"));
    for misspelt in ["${MEMBER_CLUSTER_NAME}", "$(MEMBER-CLUSTER-NAME)", "${MEMBER-CLUSTER-LABEL-env}"] {
        t.warns("override-suspect", value, "ships as text")
            .when(writing(misspelt))
            .but_not(writing("${HOME}/${MEMBER-CLUSTER-NAME}"));
    }
    t.warns("override-suspect", value, "writes null")
        .when(create("add", "/spec/note", NULL))
        .but_not(writing(""));
    let clusters = &format!("{RULE}.clusterSelector");
    t.warns("override-suspect", &format!("{RULES}[0]"), "matches no cluster")
        .when(edited(clusters, NULL))
        .but_not(edited(clusters, json!({"clusterSelectorTerms": []})));

    let a = widgets().set("name", "a");
    let list = selectors(t);
    t.denies("override-shape", &format!("{list}[1]"), "selected twice")
        .when(edited("spec.resourceSelectors", json!([a, a])))
        .but_not(edited("spec.resourceSelectors", json!([a])));
    t.denies("override-shape", &format!("{list}[0]"), "by name alone")
        .when(edited("spec.resourceSelectors.0.labelSelector", env("x")))
        .but_not(stocked().create(sound()));
    let rules = |count| edited(RULES, json!(vec![&sound()["spec"]["policy"]["overrideRules"][0]; count]));
    t.denies("override-shape", RULES, "List 1 to 20").when(rules(21)).but_not(rules(20));
    let deleting = sound().set(&format!("{RULE}.overrideType"), "Delete");
    t.denies("override-shape", &format!("{RULES}[0].jsonPatchOverrides"), "takes no patches")
        .when(stocked().create(deleting.clone()))
        .but(
            stocked().create(deleting.set(&format!("{RULE}.jsonPatchOverrides"), NULL)),
            [warning("placement-removes", RULES, "deletes 1 object")],
        );
}

fn aim(t: &mut Table) {
    // Naming a staged ResourcePlacement has a warning of its own in guard mode.
    let stocked = || stocked().with(rolling_placement());
    let list = selectors(t);
    let scope = format!("{:?}", t.scope);
    let edited = |path: &str, value: Value| stocked().create(sound().set(path, value));
    let naming = |name| sound().set("spec.placement", json!({"name": name, "scope": scope}));
    t.denies("override-placement-change", "spec.placement", "Create a new one")
        .when(stocked().update(&sound(), naming("web")))
        .but_not(stocked().edit(&naming("web"), "metadata.labels.team", "a"));
    t.warns("override-ignored", "spec.placement.name", r#"did you mean "web"?"#)
        .when(stocked().create(naming("wep")))
        .but_not(stocked().create(naming("web")));
    if t.scope == Scope::Namespaced {
        t.warns("override-misaimed", "spec.placement.scope", "scope: Namespaced")
            .when(edited("spec.placement.name", json!("web")))
            .but_not(stocked().create(naming("web")));
    }
    let first = &format!("{list}[0]");
    for (rule, field, path, wrong, says) in [
        ("override-misaimed", first, "kind", "Gadget", "so KubeFleet ignores this. Use a"),
        ("override-ignored", first, "kind", "Widgit", r#"did you mean "Widget"?"#),
        ("override-ignored", first, "name", "b", r#"no placement has "Widget b" yet"#),
        ("override-misaimed", &format!("{first}.version"), "version", "v1beta1", r#"in version "v1""#),
    ] {
        t.warns(rule, field, says)
            .when(stocked().create(naming("web").set(&format!("spec.resourceSelectors.0.{path}"), wrong)))
            .but_not(stocked().create(naming("web")));
    }
    let second = sound()
        .set("metadata.name", "other")
        .set(&format!("{RULE}.jsonPatchOverrides.0.path"), "/spec/paint");
    t.denies("override-conflict", first, r#"override "other" selects"#)
        .when(stocked().with(second.clone()).create(sound()))
        .but_not(stocked().with(second.deleting()).create(sound()));
    t.warns("override-overwrites", RULES, "and the second wins")
        .and(denial("override-conflict", first, "selects"))
        .when(stocked().with(sound().set("metadata.name", "other")).create(sound()))
        .but_not(stocked().with(sound()).edit(&sound(), &format!("{RULE}.jsonPatchOverrides.0.value"), 3));
}

fn effect(t: &mut Table) {
    let create = |env, op, path, value: Value| stocked().create(tuning(env, op, path, value));
    t.warns("override-ignored", &format!("{RULES}[0].clusterSelector"), "matches no cluster")
        .when(create("Prod", "add", "/spec/size", json!(2)))
        .but_not(create("prod", "add", "/spec/size", json!(2)));
    t.warns("override-fails", RULES, r#"cannot replace "/spec/height" in Widget"#)
        .when(create("prod", "replace", "/spec/height", json!(2)))
        .but_not(create("prod", "add", "/spec/height", json!(2)));
    t.warns("override-overwrites", RULES, "replaces the whole mapping")
        .when(create("prod", "add", "/spec/paint", json!({"gloss": true})))
        .but_not(create("prod", "add", "/spec/paint/gloss", json!(true)));

    let zoned = tuning("prod", "add", "/spec/zone", "${MEMBER-CLUSTER-LABEL-KEY-zone}");
    let in_zone = member("prod-1").label("zone", "a");
    t.warns("override-fails", &format!("{RULES}[0]"), r#"for want of label "zone""#)
        .when(stocked().create(zoned.clone()))
        .but_not(stocked().with(in_zone.clone()).create(zoned.clone()));
    let relabel = |zone: Value| stocked().with(zoned.clone()).update(&in_zone, in_zone.label("zone", zone));
    t.warns("override-fails", "metadata.labels", r#"needs its label "zone""#)
        .when(relabel(NULL))
        .but_not(relabel(json!("b")));
}
